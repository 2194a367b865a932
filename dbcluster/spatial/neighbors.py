"""Exact k nearest neighbours among a set of points."""

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.spatial.balltree import build
from dbcluster.spatial.frame import Frame
from dbcluster.spatial.search import Queries, search


def nearest_neighbors(points: Floats, k: int) -> tuple[Floats, Ints]:
    """Distances and indices of each point's k nearest other points, nearest first, for 0 < k < len(points)."""
    count = len(points)
    frame = Frame.around(points, np.ones(points.shape[1]))
    tree = build(np.ascontiguousarray(frame.place(points)), np.arange(count), frame.precision)
    order, place = tree.order, np.arange(count, dtype=np.int32)
    # Points beside each other in the tree are near, so they give the search its first bound.
    window = np.clip(place - k // 2, 0, count - k - 1)[:, None] + np.arange(k, dtype=np.int32)
    window += window >= place[:, None]
    squared, found = search(tree, Queries(tree.points[order], np.zeros_like(order), order, order[window]), k)
    place[order] = place.copy()
    return np.sqrt(squared[place]) * frame.unit, found[place].astype(np.int64)


def nearest_of(points: Floats, targets: Floats, scale: Floats) -> Ints:
    """The index of the point nearest to each target."""
    frame = Frame.around(points, scale)
    tree = build(frame.place(points), np.arange(len(points)), frame.precision)
    return search(tree, Queries.plain(frame.place(targets)))[1][:, 0]
