"""All-pairs work in pieces: memory stays flat, and Ctrl-C gets its turn between them."""

from collections.abc import Iterator

import numpy as np

from dbcluster.arrays import Floats
from dbcluster.jit import kernel

SLICE_WORK = 100_000_000  # coordinates compared in one kernel call: about a tenth of a second
WIDE = 16  # from this many dimensions a matrix product beats direct differences
NARROW_TILE, WIDE_TILE = 65_536, 2_000_000  # distances: one fits the cache, the other feeds the product
CANCELLED = 1e-6  # a squared distance this far below the squared norms has lost too many digits
ROUNDING = 1e-12  # a variance this far below the mean square is no variance


def steps_per_call(work_each: int) -> int:
    """How many steps of this much work one kernel call may take."""
    return max(1, SLICE_WORK // max(work_each, 1))


def distance_tiles(points: Floats, *, upper: bool = False) -> Iterator[tuple[int, Floats]]:
    """The distance matrix a few rows at a time, as (first row, tile). Each tile overwrites the last.

    With `upper`, a tile's columns also begin at its first row.
    """
    count, dimensions = points.shape
    wide = dimensions >= WIDE
    height = max(1, min(count, (WIDE_TILE if wide else NARROW_TILE) // count))
    buffer = np.empty(height * count)
    if wide:
        centred = points - points.mean(axis=0)
        norms = np.einsum("ij,ij->i", centred, centred)
    else:
        columns = np.ascontiguousarray(points.T)
    for start in range(0, count, height):
        rows, first = min(height, count - start), start if upper else 0
        tile = buffer[: rows * (count - first)].reshape(rows, -1)
        if wide:
            np.matmul(centred[start : start + rows], centred[first:].T, out=tile)
            _from_products(points, norms, start, first, tile)
        else:
            _from_differences(columns, start, first, tile)
        yield start, tile


@kernel
def _from_differences(columns: Floats, start: int, first: int, tile: Floats) -> None:
    for i in range(len(tile)):
        row = tile[i]
        for j in range(len(row)):
            row[j] = 0.0
        for k in range(len(columns)):
            own, others = columns[k, start + i], columns[k, first:]
            for j in range(len(row)):
                row[j] += (others[j] - own) ** 2
        for j in range(len(row)):
            row[j] = np.sqrt(row[j])


@kernel
def _from_products(points: Floats, norms: Floats, start: int, first: int, tile: Floats) -> None:
    for i in range(len(tile)):
        for j in range(tile.shape[1]):
            both = norms[start + i] + norms[first + j]
            squared = both - 2 * tile[i, j]
            if squared < CANCELLED * both:
                squared = 0.0
                for k in range(points.shape[1]):
                    squared += (points[start + i, k] - points[first + j, k]) ** 2
            tile[i, j] = np.sqrt(squared)
