"""Prim's minimum spanning tree, for single linkage and for DBCV."""

from typing import NamedTuple

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.jit import kernel
from dbcluster.parallel import slices
from dbcluster.spatial.distances import steps_per_call

TIE_BREAK = 1e-9  # of two edges that one core distance makes equal, the really shorter one wins


class _Frontier(NamedTuple):
    """Points outside the tree come first, and the one that joined it last comes right after them."""

    columns: Floats  # (dimensions, points)
    point: Ints  # the number that each point came with
    core: Floats  # its squared core distance
    link: Ints  # its nearest point in the tree
    squared: Floats  # and the squared distance to that
    scratch: Floats


def spanning_joins(points: Floats, core: Floats | None = None) -> tuple[Ints, Floats]:
    """The tree's edges and their lengths, shortest first. No edge is shorter than the `core` of an end."""
    count = len(points)
    frontier = _Frontier(
        points.T.copy(),
        np.arange(count),
        np.zeros(count) if core is None else core**2,
        np.zeros(count, np.int64),
        np.full(count, np.inf),
        np.empty(count),
    )
    for part in slices(count - 1, steps_per_call(points.size)):
        _grow(frontier, frontier.squared.view(np.int64), part.start, part.stop)
    order = np.argsort(frontier.squared[:-1], kind="stable")
    return np.column_stack([frontier.point, frontier.link])[order], np.sqrt(frontier.squared[order])


@kernel
def _grow(frontier: _Frontier, bits: Ints, start: int, stop: int) -> None:
    """`bits` is `squared` seen as integers, which sort alike and whose minimum vectorises."""
    columns, point, core, link, squared, scratch = frontier
    for step in range(start, stop):
        outside = len(point) - 1 - step
        for j in range(outside):
            scratch[j] = 0.0
        for k in range(len(columns)):
            column, own = columns[k], columns[k, outside]
            for j in range(outside):
                scratch[j] += (column[j] - own) ** 2
        newest, own_core = point[outside], core[outside]
        for j in range(outside):
            reach = max(scratch[j], core[j], own_core)
            reach -= TIE_BREAK * (reach - scratch[j])
            if reach < squared[j]:
                squared[j], link[j] = reach, newest
        least = bits[0]
        for j in range(outside):
            least = min(least, bits[j])
        last = nearest = outside - 1
        while bits[nearest] != least:
            nearest -= 1
        for k in range(len(columns)):
            columns[k, nearest], columns[k, last] = columns[k, last], columns[k, nearest]
        point[nearest], point[last] = point[last], point[nearest]
        core[nearest], core[last] = core[last], core[nearest]
        link[nearest], link[last] = link[last], link[nearest]
        squared[nearest], squared[last] = squared[last], squared[nearest]
