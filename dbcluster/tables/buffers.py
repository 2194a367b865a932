"""From Arrow to NumPy, without letting go of the GIL.

Their own conversions release it for a microsecond. With another of DuckDB's threads waiting, each release
costs ten times that, for every column of every chunk.
"""

import numpy as np
import pyarrow as pa

from dbcluster.arrays import Floats
from dbcluster.jit import brief_kernel

PLAIN = {
    pa.from_numpy_dtype(kind).id: np.dtype(kind) for kind in (np.float64, np.float32, np.int64, np.int32)
}


def values_of(array: pa.Array) -> Floats:
    """A view of an array of a PLAIN type, or a copy with NaN for NULL."""
    if array.null_count or not len(array):
        return np.asarray(array.to_numpy(zero_copy_only=False))
    dtype = PLAIN[array.type.id]
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def side_by_side(blocks: list[Floats], rows: int) -> Floats:
    """Columns and matrices as one matrix."""
    if len(blocks) == 1 and blocks[0].dtype.kind == "f":
        return blocks[0].reshape(rows, -1)
    width = sum(1 if block.ndim == 1 else block.shape[1] for block in blocks)
    single = all(block.dtype == np.float32 for block in blocks)
    matrix, first = np.empty((rows, width), np.float32 if single else np.float64), 0
    for block in blocks:
        if block.ndim == 1:
            _put_column(block, matrix, first)
            first += 1
        else:
            matrix[:, first : (first := first + block.shape[1])] = block
    return matrix


@brief_kernel
def _put_column(values: Floats, matrix: Floats, column: int) -> None:
    for row in range(len(values)):
        matrix[row, np.uint64(column)] = values[row]
