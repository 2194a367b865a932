"""What the scans add up for each cluster, and the indices that need nothing else."""

from __future__ import annotations

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.jit import kernel
from dbcluster.spatial.distances import distance_tiles
from dbcluster.summaries import Summaries


class Moments:
    """Each cluster code's weight, mean and squared deviations.

    Sums are taken around the cluster's first row. They do not cancel far from the origin, and need no
    division for each row.
    """

    def __init__(self) -> None:
        self._weight: Floats = np.zeros(0)
        self._sums: Floats = np.zeros((3, 0, 0))  # the origins, the sums of offsets, and of their squares

    def add(self, points: Floats, cluster: Ints, weights: Floats) -> None:
        self.reserve(int(cluster.max()) + 1, points.shape[1])
        _add_rows(points, cluster, weights, self._weight, *self._sums)

    def reserve(self, codes: int, dimensions: int) -> None:
        """Make room. The rows so far are 0 in any new dimension."""
        _, had_codes, had_dimensions = self._sums.shape
        if codes > had_codes or dimensions > had_dimensions:
            weight = np.zeros(max(codes, had_codes))
            sums = np.zeros((3, len(weight), max(dimensions, had_dimensions)))
            weight[:had_codes], sums[:, :had_codes, :had_dimensions] = self._weight, self._sums
            self._weight, self._sums = weight, sums

    def merge(self, other: Moments) -> None:
        self.reserve(*other._sums.shape[1:])
        other.reserve(*self._sums.shape[1:])
        both = Summaries.concatenate([self.summaries(), other.summaries()])
        seen = both.weight > 0
        pool = both[seen].pooled(np.tile(np.arange(len(self._weight)), 2)[seen])
        self._weight[: len(pool)] = pool.weight
        self._sums[:, : len(pool)] = pool.mean, np.zeros_like(pool.mean), pool.ssd

    def summaries(self) -> Summaries:
        """One for each code; a code that never occurred has weight 0."""
        origin, total, squares = self._sums
        shift = total / np.where(self._weight > 0, self._weight, 1)[:, None]
        return Summaries(self._weight.copy(), origin + shift, np.maximum(squares - shift * total, 0))


def calinski_harabasz(clusters: Summaries, sse: float) -> float | None:
    """The variance between the clusters over that within them."""
    freedom = clusters.weight.sum() - len(clusters)
    if len(clusters) < 2 or sse == 0 or freedom <= 0:
        return None
    between = Summaries.of_rows(clusters.mean, clusters.weight).total().sse[0]
    return float(between / (len(clusters) - 1) / (sse / freedom))


def davies_bouldin(centroids: Floats, scatter: Floats) -> float | None:
    """The mean of each cluster's worst ratio of scatter to separation. Equal centroids are passed over."""
    if (centroids == centroids[0]).all():
        return None
    total = 0.0
    for start, apart in distance_tiles(centroids):
        total += _sum_worst_ratios(apart, start, scatter)
    return float(total / len(centroids))


@kernel
def _sum_worst_ratios(apart: Floats, start: int, scatter: Floats) -> float:
    total = 0.0
    for i in range(len(apart)):
        worst = 0.0
        for j in range(len(scatter)):
            both = scatter[start + i] + scatter[j]
            if both > worst * apart[i, j] and apart[i, j] > 0:
                worst = both / apart[i, j]
        total += worst
    return total


@kernel
def add_deviations(
    points: Floats,
    cluster: Ints,
    weights: Floats,
    mean: Floats,
    per_unit: Floats,
    squared: Floats,
    sums: Floats,
) -> None:
    """Write each row's squared distance to its centroid, and add (distance, square) to its cluster's sums."""
    for i in range(len(points)):
        code, deviation = np.uint64(cluster[i]), 0.0
        for k in range(points.shape[1]):
            deviation += ((points[i, k] - mean[code, k]) * per_unit[k]) ** 2
        squared[i] = deviation
        sums[code, 0] += weights[i] * np.sqrt(deviation)
        sums[code, 1] += weights[i] * deviation


@kernel
def _add_rows(
    points: Floats,
    cluster: Ints,
    weights: Floats,
    weight: Floats,
    origin: Floats,
    total: Floats,
    squares: Floats,
) -> None:
    for i in range(len(points)):
        code = np.uint64(cluster[i])
        if weight[code] == 0:
            for k in range(points.shape[1]):
                origin[code, k] = points[i, k]
        weight[code] += weights[i]
        for k in range(points.shape[1]):
            offset = points[i, k] - origin[code, k]
            total[code, k] += weights[i] * offset
            squares[code, k] += weights[i] * offset * offset
