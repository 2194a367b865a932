"""Exact k nearest neighbours among a set of points."""

import numpy as np
from scipy.spatial import KDTree

from dbcluster.arrays import Floats, Ints


def nearest_neighbors(points: Floats, k: int) -> tuple[Floats, Ints]:
    """Distances and indices of each point's k nearest other points, nearest first. Needs 0 < k < len(points)."""
    distance, index = KDTree(points).query(points, k + 1)
    keep = np.argsort(index == np.arange(len(points))[:, None], axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distance, keep, 1), np.take_along_axis(index, keep, 1)
