"""Chooses the rows that show a cluster best."""

import numpy as np

from dbcluster.arrays import Floats
from dbcluster.spatial.distances import distance_tiles

CANDIDATES = 1_000  # rows of a cluster that are compared with each other
NEAR_COPY = 0.05  # of the median distance to the first example


def choose_examples(points: Floats, weight: Floats, count: int) -> list[int]:
    """The row nearest to the centroid, and then up to `count` - 1 others, none a near copy of an earlier one.

    Each next row is the one that most lowers the rows' mean distance to their nearest example, as k-medoids
    starts. So it stands for a well-filled part of the cluster that has none yet, and is no outlier.
    """
    first = int(((points - np.average(points, 0, weight)) ** 2).sum(axis=1).argmin())
    others = np.random.default_rng(0).permutation(np.delete(np.arange(len(points)), first))
    rows = np.append(first, others[: CANDIDATES - 1])
    apart, weight = np.empty((len(rows), len(rows))), weight[rows]
    for start, tile in distance_tiles(points[rows]):
        apart[start : start + len(tile)] = tile
    chosen, nearest = [0], apart[0]
    near_copy = NEAR_COPY * float(np.median(nearest))
    while len(chosen) < count and nearest.max() > near_copy:
        remaining = np.where(nearest > near_copy, np.minimum(apart, nearest) @ weight, np.inf)
        chosen.append(int(remaining.argmin()))
        nearest = np.minimum(nearest, apart[chosen[-1]])
    return rows[chosen].tolist()
