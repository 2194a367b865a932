"""All points within a distance of each other, visited without being stored."""

from typing import NamedTuple

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.jit import lean_kernel
from dbcluster.spatial.balltree import BallTree, build
from dbcluster.spatial.lanes import LANES


class RadiusIndex(NamedTuple):
    """A ball tree over a projection of the points, which is no further apart than they are."""

    tree: BallTree
    points: Floats

    @classmethod
    def of(cls, points: Floats, projected: Floats) -> "RadiusIndex":
        tree = build(np.ascontiguousarray(projected), np.zeros(len(points), np.int32), np.float64)
        return cls(tree, np.ascontiguousarray(points))


class Found(NamedTuple):
    """One thread's room for the answer to a query."""

    point: Ints
    squared: Floats
    stack: Ints
    lanes: Floats

    @classmethod
    def of(cls, index: RadiusIndex) -> "Found":
        count = len(index.points)
        stack = np.empty(LANES * (index.tree.height + 1), np.int64)
        return cls(np.empty(count, np.int64), np.empty(count), stack, np.empty(LANES))


@lean_kernel
def within(index: RadiusIndex, query: int, radius: float, found: Found) -> int:
    """List the points within `radius` of point `query`, itself included, and return their number."""
    tree, points = index.tree, index.points
    count, top, bound = 0, 1, radius * (1 + 1e-4)  # the projection was made in single precision
    found.stack[0] = 0
    while top:
        top -= 1
        node = found.stack[top]
        for lane in range(len(found.lanes)):
            found.lanes[lane] = 0.0
        for k in range(tree.points.shape[1]):
            for lane in range(len(found.lanes)):
                found.lanes[lane] += (tree.lanes[node, k, lane] - tree.points[query, k]) ** 2
        for lane in range(tree.size[node]):
            if found.lanes[lane] > (bound + tree.radius[node, lane]) ** 2:
                continue
            child = tree.child[node, lane]
            if child >= 0:
                found.stack[top] = child
                top += 1
                continue
            squared = 0.0
            for k in range(points.shape[1]):
                squared += (points[~child, k] - points[query, k]) ** 2
            if squared <= radius * radius:
                found.point[count], found.squared[count] = ~child, squared
                count += 1
    return count
