"""Labels the chunks of a UDF with as little Python as can be, since that is most of a narrow row's cost.

Columns of plain numbers are read straight from their buffers. DuckDB's chunks are never slices, so those
start at the first row.
"""

from collections.abc import Callable, Sequence
from threading import local
from typing import Any

import numpy as np
import pyarrow as pa
from numba import types

from dbcluster.arrays import Floats, Ints
from dbcluster.features.rows import finite_rows
from dbcluster.jit import brief_kernel, primitive
from dbcluster.tables.columns import Column
from dbcluster.tables.labels import TableLabeller, as_arrow
from dbcluster.tables.models import StoredModel

CHUNK = 2048  # the most rows of a UDF call
_PLAIN = DOUBLE, FLOAT, BIGINT, INTEGER = range(4)
_KINDS = dict(zip(("DOUBLE", "FLOAT", "BIGINT", "INTEGER"), _PLAIN, strict=True))


class ChunkLabeller(TableLabeller):
    def __init__(
        self, stored: Sequence[StoredModel], carried: Sequence[Column], scores: bool = False, **others: float
    ) -> None:
        super().__init__(stored, carried, scores, **others)
        self._scored, self._features, self._of_thread = scores, self._reader.declared, local()
        kinds = [_KINDS.get(column.carried_as) for column in carried]
        plain = None not in kinds and all(feature.kind == "number" for feature in self._features)
        places = [self._places[column.name] for column in self.selection.features]
        usable = plain and not self.selection.group_by
        self._fields = np.array([(place, kinds[place]) for place in places if usable])

    def answer(self, chunk: pa.StructArray, buffers: Sequence[pa.Buffer]) -> pa.Array:
        """The labels, with the scores if those were asked for. `buffers` are the chunk's, or empty."""
        try:
            matrix, assign = self._of_thread.tools
        except AttributeError:
            matrix, assign = self._of_thread.tools = self._tools()
        count = len(chunk)
        if not (assign and buffers and count <= CHUNK):
            return self.labels_and_scores(chunk) if self._scored else self.labels(chunk)
        self.rows += count
        _gather(
            np.array([0 if each is None else each.address for each in buffers]), self._fields, count, matrix
        )
        labels, scores = np.empty(count, np.int32), np.empty(count * self._scored)
        if odd := assign(labels, scores):
            finite_rows(matrix[:count], self._features)
        return as_arrow(labels, scores if self._scored else None, odd)

    def _tools(self) -> tuple[Floats | None, Callable[[Ints, Floats], bool] | None]:
        if not len(self._fields):
            return None, None
        matrix = np.empty((CHUNK, len(self._fields)))
        return matrix, self._labeller.bound_to(matrix)


@primitive
def _at(typing_context: Any, address: Any, kind: Any) -> Any:
    pointer = types.CPointer(kind.instance_type)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(pointer))

    return pointer(address, kind), generate


@brief_kernel
def _gather(addresses: Ints, fields: Ints, count: int, matrix: Floats) -> None:
    """After the struct's own buffer, each field has one for its validity and one for its values."""
    for column in range(len(fields)):
        validity, values = addresses[2 * fields[column, 0] + 1], addresses[2 * fields[column, 0] + 2]
        kind = fields[column, 1]
        for row in range(count):
            if kind == DOUBLE:
                matrix[row, column] = _at(values, np.float64)[row]
            elif kind == FLOAT:
                matrix[row, column] = _at(values, np.float32)[row]
            elif kind == BIGINT:
                matrix[row, column] = _at(values, np.int64)[row]
            else:
                matrix[row, column] = _at(values, np.int32)[row]
        for byte in range((count + 7) // 8 if validity else 0):
            bits = _at(validity, np.uint8)[byte]
            for row in range(8 * byte, min(8 * byte + 8, count) if bits != 0xFF else 0):
                if not bits >> (row & 7) & 1:
                    matrix[row, column] = np.nan
