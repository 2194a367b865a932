"""Exact k nearest neighbours among a set of points."""

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.jit import lean_kernel
from dbcluster.spatial.balltree import build
from dbcluster.spatial.frame import Frame
from dbcluster.spatial.search import Queries, search

SCOUTS = 6  # one point in this many is searched for first


def nearest_neighbors(points: Floats, k: int) -> tuple[Floats, Ints]:
    """Distances and indices of each point's k nearest others, nearest first, for 0 < k < len(points)."""
    count = len(points)
    frame = Frame.around(points, np.ones(points.shape[1]))
    tree = build(np.ascontiguousarray(frame.place(points)), np.arange(count), frame.precision)
    order, ordered, first_tree = tree.order, tree.points.take(tree.order, axis=0), np.zeros(count, np.int32)

    # A search is only as fast as its first bound is tight. Scouts take theirs from the points beside them in
    # the tree, and all others a better one from a scout's neighbours.
    scouts = np.arange(0, count, SCOUTS)
    beside = np.minimum(np.maximum(scouts - k // 2, 0), count - k - 1)[:, None] + np.arange(k)
    beside += beside >= scouts[:, None]
    theirs = search(tree, Queries(ordered[scouts], first_tree[scouts], order[scouts], order[beside]), k)[1]
    guesses = np.empty((count, k), np.int32)
    _borrow(ordered, order, theirs, guesses)
    squared, found = search(tree, Queries(ordered, first_tree, order, guesses), k)
    place = np.empty(count, np.int64)
    place[order] = np.arange(count)
    return np.sqrt(squared.take(place, axis=0)) * frame.unit, found.take(place, axis=0).astype(np.int64)


@lean_kernel
def _borrow(ordered: Floats, order: Ints, theirs: Ints, guesses: Ints) -> None:
    """Give each point the neighbours of the nearer scout beside it, with that scout in place of itself."""
    for i in range(len(order)):
        before, after = i // SCOUTS, min(i // SCOUTS + 1, len(theirs) - 1)
        lead = 0.0
        for k in range(ordered.shape[1]):
            lead += (ordered[i, k] - ordered[before * SCOUTS, k]) ** 2 - (
                ordered[i, k] - ordered[after * SCOUTS, k]
            ) ** 2
        scout = after if lead > 0 else before
        for j in range(theirs.shape[1]):
            guesses[i, j] = order[scout * SCOUTS] if theirs[scout, j] == order[i] else theirs[scout, j]


def nearest_of(points: Floats, targets: Floats, scale: Floats) -> Ints:
    """The index of the point nearest to each target."""
    frame = Frame.around(points, scale)
    tree = build(frame.place(points), np.arange(len(points)), frame.precision)
    return search(tree, Queries.plain(frame.place(targets)))[1][:, 0]
