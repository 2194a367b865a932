"""A data frame as the columns that SQL would see in it, without DuckDB."""

from collections import Counter
from typing import Any

import pyarrow as pa

from dbcluster.errors import ClusterError
from dbcluster.options import Roles
from dbcluster.parallel import slices
from dbcluster.tables.columns import Column, Selection, folded, listed, select, text_to_probe
from dbcluster.tables.probe import MOST_ROWS, TextProbe
from dbcluster.tables.reader import Arrays

_TEXT = pa.string(), pa.large_string(), pa.string_view()
_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType


def is_frame(data: Any) -> bool:
    """Whether it is an Arrow table, or a pandas or Polars frame whose columns have names."""
    names = data.column_names if isinstance(data, pa.Table) else getattr(data, "columns", ())
    return any(isinstance(name, str) for name in names)


class Frame:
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
        self._table = table
        self.columns = [Column(field.name, _sql_and_arrow_type(field.type)[0]) for field in table.schema]

    def __len__(self) -> int:
        return len(self._table)

    def select(self, roles: Roles) -> Selection:
        if texts := text_to_probe(self.columns, roles):
            probe = TextProbe(texts)
            for part in slices(len(self), MOST_ROWS):
                arrays = self.arrays(Selection(texts), part)
                if probe.add(pa.StructArray.from_arrays(arrays.values(), arrays.keys())):
                    break
            probe.refuse_numbers(self.columns, roles)
        return select(self.columns, roles)

    def arrays(self, selection: Selection, part: slice) -> Arrays:
        """Some rows of the selected columns, in the types that a RowReader takes."""
        arrays = {}
        for column in selection.columns:
            chunks = self._table[column.name][part]
            if pa.types.is_dictionary(chunks.type) and chunks.type.value_type in _TEXT:
                # Arrow cannot decode Polars' string views in one step.
                chunks = chunks.cast(pa.dictionary(chunks.type.index_type, pa.large_string()))
            if (kind := _sql_and_arrow_type(chunks.type)[1]) != chunks.type:
                chunks = chunks.cast(kind)
            arrays[column.name] = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
        return arrays


def _sql_and_arrow_type(kind: pa.DataType) -> tuple[str, pa.DataType]:
    """An SQL type that plays the same part, and the Arrow type in which to read it."""
    if pa.types.is_dictionary(kind):
        return (
            ("ENUM", pa.large_string()) if kind.value_type in _TEXT else _sql_and_arrow_type(kind.value_type)
        )
    if isinstance(kind, _LISTS):
        element = _sql_and_arrow_type(kind.value_type)[0]
        real = pa.float32() if element == "FLOAT" else pa.float64()
        if pa.types.is_fixed_size_list(kind):
            return f"{element}[{kind.list_size}]", pa.list_(real, kind.list_size)
        return f"{element}[]", pa.large_list(real)
    if kind in _TEXT:
        return "VARCHAR", pa.large_string()
    if pa.types.is_floating(kind):
        return ("DOUBLE", kind) if kind == pa.float64() else ("FLOAT", pa.float32())
    if pa.types.is_integer(kind):
        return "BIGINT", kind
    if pa.types.is_decimal(kind):
        return f"DECIMAL({kind.precision},{kind.scale})", kind
    if pa.types.is_date(kind):
        return "DATE", pa.date32()
    if pa.types.is_time(kind):
        return "TIME", pa.time64("ns")
    if pa.types.is_timestamp(kind):
        return "TIMESTAMP", kind
    return "BOOLEAN" if pa.types.is_boolean(kind) else str(kind), kind
