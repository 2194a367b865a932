"""From rows to points: logarithms, the globe or unit length, and a 0 or 1 for each category."""

from collections.abc import Mapping

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.features.amounts import logged
from dbcluster.features.rows import Rows
from dbcluster.features.space import Space
from dbcluster.features.sphere import on_globe
from dbcluster.jit import lean_kernel, read_only


def to_points(rows: Rows, space: Space, logs: Mapping[int, Floats] | None = None) -> Floats:
    """The rows' codes are places in the space's categories.

    `logs` replaces the space's own with a unit for each row, by column. A unit of 0 stands for no logarithm.
    """
    numbers = rows.numbers
    if space.metric == "haversine":
        return on_globe(numbers, space.features)
    if units := space.log_columns if logs is None else logs:
        numbers = numbers.astype(np.float64)
        for column, unit in units.items():
            values = numbers[:, column]
            values[:] = logged(values, unit) if np.all(unit) else _partly_logged(values, np.asarray(unit))
    if space.metric == "cosine":
        points = np.empty_like(numbers)
        _normalise(read_only(numbers), points)
        return points
    if rows.codes is None:
        return numbers
    width = numbers.shape[1]
    points = np.zeros((len(rows), width + len(space.categories)), numbers.dtype if width else np.float32)
    points[:, :width] = numbers
    _mark(np.ascontiguousarray(rows.codes.T), width, points)
    return points


def _partly_logged(values: Floats, unit: Floats) -> Floats:
    return np.where(unit > 0, logged(values, np.where(unit > 0, unit, 1)), values)


@lean_kernel
def _mark(codes: Ints, first: int, points: Floats) -> None:
    for i in range(len(points)):
        for feature in range(len(codes)):
            points[i, np.uint64(first + codes[feature, i])] = 1


@lean_kernel
def _normalise(vectors: Floats, unit: Floats) -> None:
    """A zero vector has no direction, and becomes NaN."""
    for i in range(len(vectors)):
        squared = 0.0
        for k in range(vectors.shape[1]):
            squared += np.float64(vectors[i, k]) * vectors[i, k]
        factor = 1 / np.sqrt(squared) if squared < np.inf else np.nan
        for k in range(vectors.shape[1]):
            unit[i, k] = vectors[i, k] * factor
