"""Between Arrow and NumPy, without letting go of the GIL.

Their own conversions release it for a microsecond. With another of DuckDB's threads waiting, each release
costs ten times that, for every column of every chunk.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from dbcluster.arrays import Floats, Ints
from dbcluster.jit import brief_kernel

Buffers = Sequence[pa.Buffer]  # of a struct array in which nothing is sliced

_ALL_VALID = b"\xff" * 256
_DOUBLE = np.dtype(np.float64)
_DTYPES = {"DOUBLE": _DOUBLE, "FLOAT": np.dtype("f4"), "BIGINT": np.dtype("i8"), "INTEGER": np.dtype("i4")}
PLAIN = {pa.from_numpy_dtype(dtype).id: dtype for dtype in _DTYPES.values()}


class PlainFields:
    """Reads some fields of a struct straight from its buffers, where all its fields are of PLAIN types."""

    def __init__(self, sql_types: Sequence[str], places: Sequence[int]) -> None:
        self._fields = []
        if all(name in _DTYPES for name in sql_types):
            self._fields = [(2 * place + 1, _DTYPES[sql_types[place]]) for place in places]
        self._precision = _precision(dtype for _, dtype in self._fields)

    def matrix(self, buffers: Buffers, rows: int) -> Floats | None:
        """None if the fields have to be read one by one, as when one has a NULL."""
        if not (buffers and self._fields):
            return None
        matrix = np.empty((rows, len(self._fields)), self._precision)
        for column, (first, dtype) in enumerate(self._fields):
            validity, values = buffers[first], buffers[first + 1]
            if validity is not None and not _ALL_VALID.startswith(validity):
                return None
            _put_column(np.frombuffer(values, dtype, rows), matrix, column)
        return matrix


def values_of(array: pa.Array) -> Floats:
    """A view of an array of a PLAIN type, or a copy with NaN for NULL."""
    if array.null_count or not len(array):
        return np.asarray(array.to_numpy(zero_copy_only=False))
    dtype = PLAIN[array.type.id]
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def array_of(kind: pa.DataType, values: Ints | Floats, validity: pa.Buffer | None) -> pa.Array:
    return pa.Array.from_buffers(kind, len(values), [validity, pa.py_buffer(values)])


def side_by_side(blocks: list[Floats], rows: int) -> Floats:
    """Columns and matrices as one matrix."""
    if len(blocks) == 1 and blocks[0].dtype.kind == "f":
        return blocks[0].reshape(rows, -1)
    width = sum(1 if block.ndim == 1 else block.shape[1] for block in blocks)
    matrix, first = np.empty((rows, width), _precision(block.dtype for block in blocks)), 0
    for block in blocks:
        if block.ndim == 1:
            _put_column(block, matrix, first)
            first += 1
        else:
            matrix[:, first : (first := first + block.shape[1])] = block
    return matrix


def _precision(dtypes: Iterable[np.dtype]) -> np.dtype:
    return _DTYPES["FLOAT"] if set(dtypes) == {_DTYPES["FLOAT"]} else _DOUBLE


@brief_kernel
def _put_column(values: Floats, matrix: Floats, column: int) -> None:
    for row in range(len(values)):
        matrix[row, np.uint64(column)] = values[row]
