"""A pandas, Polars or Arrow table as the columns and chunks that SQL would see in it, without DuckDB."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from dbcluster.errors import ClusterError
from dbcluster.ingest.schema import Column
from dbcluster.options import folded, listed


def is_frame(data: Any) -> bool:
    """Whether it is an Arrow table, or a pandas or Polars frame whose columns have names."""
    names = data.column_names if isinstance(data, pa.Table) else getattr(data, "columns", ())
    return any(isinstance(name, str) for name in names)


class DataFrame:
    def __init__(self, data: Any) -> None:
        try:
            # A pandas index is no column, in SQL either.
            table = (
                pa.Table.from_pandas(data, preserve_index=False) if hasattr(data, "iloc") else pa.table(data)
            )
        except (ValueError, TypeError, pa.ArrowException) as error:
            raise ClusterError(
                f"The data frame cannot be read ({error}). Give each column its own name and one type."
            ) from error
        if twice := [name for name, count in Counter(map(folded, table.column_names)).items() if count > 1]:
            raise ClusterError(f"The data frame has {listed(twice)} twice, ignoring case. Rename one.")
        self.table = table
        self.columns = [Column.of_field(field) for field in table.schema]

    def __len__(self) -> int:
        return len(self.table)

    def chunk(self, columns: Sequence[Column], part: slice) -> pa.StructArray:
        """Some rows of these columns. Those that lie in one piece are not copied."""
        names = [column.name for column in columns]
        pieces = (self.table[name][part] for name in names)
        arrays = [each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in pieces]
        return pa.StructArray.from_arrays(arrays, names)
