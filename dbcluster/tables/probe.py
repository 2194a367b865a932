"""Finding the text columns that hold numbers, from their first values."""

from collections.abc import Sequence

import pyarrow as pa

from dbcluster.errors import ClusterError
from dbcluster.options import Roles
from dbcluster.tables.columns import Column, candidates, features_option, listed
from dbcluster.tables.text import TextNumbers, has_values, holds_vectors

ENOUGH_VALUES = 200
MOST_ROWS = 2**17  # to take at a time from a table in memory


class TextProbe:
    """Takes struct arrays whose first fields are these text columns."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._texts = {column: TextNumbers(column.name) for column in columns}

    @property
    def numeric(self) -> list[Column]:
        """Digits with a leading zero among them are codes, such as postcodes."""
        return [
            column
            for column, text in self._texts.items()
            if text.numbers and text.mostly_numbers and not text.codes
        ]

    def add(self, chunk: pa.StructArray) -> bool:
        """Returns whether it has seen enough. A column may be empty for any number of rows."""
        for place, text in enumerate(self._texts.values()):
            if text.present < ENOUGH_VALUES and has_values(values := chunk.field(place)):
                if not text.present and holds_vectors(values):
                    raise ClusterError(
                        f'"{text.name}" holds vectors as text. Cast it to DOUBLE[] to cluster by it, '
                        "or name other columns in features."
                    )
                text.inspect(values.cast(pa.large_string()))
        return all(text.present >= ENOUGH_VALUES for text in self._texts.values())

    def features(self, columns: Sequence[Column], roles: Roles) -> list[str]:
        """The default features of a source with these columns, if its numbers in text were numbers."""
        numeric = self.numeric
        return [column.name for column in candidates(columns, roles) if column.is_number or column in numeric]

    def refuse_numbers(self, columns: Sequence[Column], roles: Roles) -> None:
        """The features are fixed before any value is seen, so numbers in text can only be pointed out."""
        if numeric := self.numeric:
            raise ClusterError(
                f"Numbers are stored as text in {listed(column.name for column in numeric)}. Say which "
                "columns to use, and text among them is read as numbers: "
                + features_option(self.features(columns, roles))
            )
