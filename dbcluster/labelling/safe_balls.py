"""Balls around a tree's lanes, inside which every row has one and the same nearest cluster.

Say that a lane's nearest prototype is at a, and the nearest of any other cluster at f. A row within
(f - a) / 2 of the lane is then nearer to the first than to any prototype of another cluster.
"""

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.spatial.balltree import BallTree, slack
from dbcluster.spatial.lanes import LANES
from dbcluster.spatial.search import NO_TAG, Queries, search

TOLERANCE = 0.97  # f may fall this short, which spares its search the many near ties


def safe_balls(tree: BallTree, label: Ints, trees: int, farthest: Floats | None) -> tuple[Floats, Ints]:
    """For each lane, its ball's squared radius and its nearest prototype.

    No ball reaches beyond `farthest` from that prototype. Without `farthest`, all balls are empty.
    """
    child = tree.child[: np.count_nonzero(tree.size)]
    safe_squared, nearest = np.zeros(child.shape, tree.lanes.dtype), np.where(child < 0, ~child, 0)
    if farthest is None:
        return safe_squared, nearest
    node, lane = np.nonzero(np.arange(LANES) < tree.size[: len(child), None])
    inner = child[node, lane] >= 0
    root = np.arange(len(child))
    for _ in range(tree.height if trees > 1 else 0):
        root[child[node, lane][inner]] = root[node[inner]]
    root = root[node] if trees > 1 else np.zeros_like(node)
    centres = tree.lanes[node, :, lane].astype(np.float64)

    no_guess = np.empty((len(node), 0), np.int32)
    queries = Queries(centres[inner], root[inner], np.full(inner.sum(), NO_TAG), no_guess[inner])
    nearest[node[inner], lane[inner]] = search(tree, queries)[1][:, 0]
    own = nearest[node, lane]
    to_own = np.linalg.norm(centres - tree.points[own], axis=1)
    to_other = TOLERANCE * np.sqrt(
        search(tree, Queries(centres, root, label[own], no_guess), 1, TOLERANCE)[0][:, 0]
    )

    radius = np.minimum((to_other - to_own) / 2, farthest[own] - to_own)
    rounding = 2 * np.finfo(tree.lanes.dtype).eps * (np.linalg.norm(centres, axis=1) + np.abs(radius)) + 1e-18
    safe_squared[node, lane] = ((radius - rounding).clip(0) / slack(centres.shape[1])) ** 2
    return safe_squared, nearest
