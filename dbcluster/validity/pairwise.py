"""The silhouette and the correlation, from each row's summed distance to each cluster."""

from dataclasses import dataclass

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.jit import kernel
from dbcluster.spatial.distances import ROUNDING, distance_tiles
from dbcluster.summaries import Summaries
from dbcluster.validity.sample import Sample


@dataclass(frozen=True)
class Pairwise:
    silhouette: float | None
    correlation: float | None
    by_cluster: dict[int, float]  # the mean silhouette
    rows: int


def compare_pairs(sample: Sample, clusters: Summaries, factor: Floats, *, exact: bool) -> Pairwise:
    """The sample is sorted by cluster. `clusters` are the scaled summaries of all rows, one for each code.

    The rows of a cluster count `factor` times. Those with a factor of 0 serve only as neighbours.
    """
    sample = sample.scored_first(factor)
    bounds = sample.bounds()
    codes = sample.cluster[bounds[:-1]]
    clusters = clusters[codes]
    if len(codes) < 2 or (len(sample) == len(codes) and clusters.weight.max() <= 1):
        return Pairwise(None, None, {}, len(sample))
    own, sse = np.repeat(np.arange(len(codes)), np.diff(bounds)), clusters.sse
    scored = np.count_nonzero(factor[sample.cluster])
    sums = np.zeros((4, scored))
    for start, tile in distance_tiles(np.concatenate([sample.points, clusters.mean])):
        if start >= scored:
            break
        rows = tile[: scored - start]
        _sum_distances(
            rows, start, own, bounds, sample.weight, sample.stands_for, clusters.weight, sse, exact, sums
        )
    to_own, to_all, squares, to_nearest = sums
    own, stands_for = own[:scored], sample.stands_for[:scored]
    counts = stands_for * factor[codes[own]]

    itself = np.minimum(sample.weight[:scored], 1)  # a row of weight 3 has two copies at distance 0
    others_in_cluster = clusters.weight[own] - itself
    within = to_own / np.where(others_in_cluster > 0, others_in_cluster, 1)
    larger = np.maximum(within, to_nearest)
    score = (to_nearest - within) / np.where((others_in_cluster > 0) & (larger > 0), larger, np.inf)
    means = np.bincount(own, stands_for * score) / clusters.weight[: own[-1] + 1]

    pairs = counts @ (clusters.weight.sum() - itself)
    moments = (float(counts @ each / pairs) for each in (others_in_cluster, to_all, squares, to_own))
    return Pairwise(
        float(counts @ score / counts.sum()),
        _correlation(*moments),
        dict(zip(codes.tolist(), means.tolist(), strict=False)),
        len(sample),
    )


def _correlation(same: float, distance: float, square: float, product: float) -> float | None:
    """Pearson's r of distance with being in the same cluster, from their means over all pairs."""
    variance = square - distance**2
    if variance <= ROUNDING * square or not 0 < same < 1:
        return None
    return float(np.clip((product - distance * same) / np.sqrt(variance * same * (1 - same)), -1, 1))


@kernel
def _sum_distances(
    tile: Floats,
    start: int,
    own: Ints,
    bounds: Ints,
    weight: Floats,
    stands_for: Floats,
    size: Floats,
    sse: Floats,
    exact: bool,
    sums: Floats,
) -> None:
    """For each row: summed distances to its cluster and to all rows, their squares, and the least mean
    distance to another cluster. The tile's last columns are the centroids.

    The root mean square distance to a cluster follows exactly from its centroid and SSE. A sample need only
    estimate the ratio of the mean distance to that, which varies far less than either.
    """
    for i in range(len(tile)):
        row = start + i
        sums[3, row] = np.inf
        for c in range(len(size)):
            distance, mass = tile[i, bounds[c] : bounds[c + 1]], stands_for[bounds[c] : bounds[c + 1]]
            total = squares = 0.0
            for j in range(len(mass)):
                total += mass[j] * distance[j]
                squares += mass[j] * distance[j] * distance[j]
            if not exact:
                others = size[c] - (weight[row] if c == own[row] else 0.0)
                sampled = size[c] - (stands_for[row] if c == own[row] else 0.0)
                ratio = total / np.sqrt(squares * sampled) if squares * sampled > 0 else 1.0
                squares = size[c] * tile[i, len(own) + c] ** 2 + sse[c]
                total = ratio * np.sqrt(squares * max(others, 0.0))
            sums[1, row] += total
            sums[2, row] += squares
            if c == own[row]:
                sums[0, row] = total
            else:
                sums[3, row] = min(sums[3, row], total / size[c])
