"""Finding the text columns that hold numbers, from their first values."""

from collections.abc import Sequence

import pyarrow as pa

from dbcluster.tables.columns import Column
from dbcluster.tables.text import TextNumbers

ENOUGH_VALUES = 200
MOST_ROWS = 2**17  # a column that is empty this long is taken for text


class TextProbe:
    """Takes struct arrays whose first fields are these text columns."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._texts = {column: TextNumbers(column.name) for column in columns}
        self._rows = 0

    @property
    def numeric(self) -> list[Column]:
        return [column for column, text in self._texts.items() if text.numbers and text.mostly_numbers]

    def add(self, chunk: pa.StructArray) -> bool:
        """Returns whether it has seen enough."""
        self._rows += len(chunk)
        for place, text in enumerate(self._texts.values()):
            if text.present < ENOUGH_VALUES and len(values := chunk.field(place).drop_null()):
                text.inspect(values.cast(pa.large_string()))
        return self._rows >= MOST_ROWS or all(text.present >= ENOUGH_VALUES for text in self._texts.values())
