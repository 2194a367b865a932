"""The rows on which pairwise metrics are computed, and how many rows each stands for.

The sample is stratified by cluster. A row's inclusion probability grows with its weight and with its squared
distance from the centroid, so that outliers, which sway a mean distance, are not missed. Selection is
systematic: the probabilities are added up in row order, and a row is drawn when the sum passes a mark, of
which one lies at random in every unit interval. So the sample does not depend on where batches end.
"""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.jit import inlined, kernel
from dbcluster.summaries import Summaries

EQUAL_SHARE = 0.25  # of the sample is split equally between the clusters, and the rest by size
FAR_SHARE = 0.2  # of a quota goes by squared distance, and the rest by weight alone
LEAST_QUOTA = 4
MAX_OVERSAMPLING = 8  # the scan draws up to this many times the rows needed, to be thinned evenly in space
OVERSAMPLED_VALUES = 200  # and fewer for wide rows: that factor times the dimensions stays within this


@dataclass(frozen=True)
class Sample:
    points: Floats  # scaled
    cluster: Ints
    weight: Floats  # the row's own
    stands_for: Floats  # the weight of the rows that it represents, its own included
    squared: Floats  # its squared distance to the centroid

    @classmethod
    def concatenate(cls, parts: Sequence[Sample]) -> Sample:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.cluster)

    def __getitem__(self, chosen: Ints) -> Sample:
        return Sample(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def by_cluster(self) -> Sample:
        """Sorted by cluster, and otherwise in the same order."""
        return self[np.argsort(self.cluster, kind="stable")]

    def bounds(self) -> Ints:
        """Where each cluster starts in a sorted sample, and where the last one ends."""
        return np.concatenate([[0], np.flatnonzero(self.cluster[1:] != self.cluster[:-1]) + 1, [len(self)]])

    def scored_first(self, factor: Floats) -> Sample:
        """With the clusters whose factor is 0 moved to the end."""
        return self[np.argsort(factor[self.cluster] == 0, kind="stable")]

    def in_spatial_order(self) -> Sample:
        """Near rows next to each other, so that a systematic sample of them covers the space evenly."""
        from scipy.spatial import KDTree

        return self[KDTree(self.points, balanced_tree=False, compact_nodes=False).indices]

    def thinned(self, clusters: Summaries, rows: int) -> Sample:
        """About `rows` of these rows, sorted by cluster, that together weigh what each cluster weighs."""
        chosen, stands_for = Sampler(clusters, rows).draw(self.cluster, self.stands_for, self.squared)
        kept = self[chosen]
        drawn = np.bincount(kept.cluster, stands_for)
        return replace(
            kept, stands_for=stands_for / drawn[kept.cluster] * clusters.weight[kept.cluster]
        ).by_cluster()


def oversampling(dimensions: int) -> int:
    return max(1, min(MAX_OVERSAMPLING, OVERSAMPLED_VALUES // dimensions))


def scored_clusters(clusters: Summaries, most: int) -> Floats:
    """Draws up to `most` clusters, with probability proportional to size.

    Gives each the inverse of its probability, by which its score counts, and the others 0.
    """
    weight = clusters.weight
    if np.count_nonzero(weight) <= most:
        return (weight > 0).astype(np.float64)
    falling = np.sort(weight)[::-1]
    # The largest clusters are certain, and the others share the remaining draws.
    rates = (most - np.arange(most)) / np.cumsum(falling[::-1])[::-1][:most]
    chance = np.minimum(weight * rates[np.argmax(rates * falling[:most] <= 1)], 1)
    order = np.argsort(clusters.sse / np.where(weight > 0, weight, 1), kind="stable")  # tight to loose
    drawn = order[np.diff(np.floor(np.cumsum(chance[order]) + 0.5), prepend=0) > 0]
    factor = np.zeros(len(weight))
    factor[drawn] = 1 / chance[drawn]
    return factor


class Sampler:
    """Draws about `rows * oversampling` of the rows that `clusters` summarise, as they stream by."""

    def __init__(self, clusters: Summaries, rows: int, oversampling: int = 1) -> None:
        weight, sse = clusters.weight, clusters.sse
        share = EQUAL_SHARE / np.count_nonzero(weight) + (1 - EQUAL_SHARE) * weight / weight.sum()
        quota = oversampling * np.maximum(rows * share, LEAST_QUOTA)
        far_quota = FAR_SHARE * quota * (sse > 0)
        self._per_weight = (quota - far_quota) / np.where(weight > 0, weight, 1)
        self._per_square = far_quota / np.where(sse > 0, sse, 1)
        self._length = np.zeros(len(clusters))
        self._mark = np.full(len(clusters), -1.0)  # the next one, or -1 before the cluster's first row
        self._seed: int | None = None

    def draw(self, cluster: Ints, weights: Floats, squared: Floats) -> tuple[Ints, Floats]:
        """The chosen rows of a batch, and the weight that each stands for."""
        if self._seed is None:  # from the first row, so that copies given other files draw independently
            self._seed = zlib.crc32(squared[:1].astype(np.float32).tobytes())
        chosen, stands_for = np.empty(len(cluster), np.int64), np.empty(len(cluster))
        rates, progress = (self._per_weight, self._per_square), (self._length, self._mark)
        count = _draw(cluster, weights, squared, *rates, *progress, self._seed, chosen, stands_for)
        return chosen[:count], stands_for[:count].copy()


@kernel
def _draw(
    cluster: Ints,
    weights: Floats,
    squared: Floats,
    per_weight: Floats,
    per_square: Floats,
    length: Floats,
    mark: Floats,
    seed: int,
    chosen: Ints,
    stands_for: Floats,
) -> int:
    count = 0
    for i in range(len(cluster)):
        code = np.uint64(cluster[i])
        chance = weights[i] * (per_weight[code] + per_square[code] * squared[i])
        marks = 0.0
        if chance >= 1:
            marks = chance  # always drawn, so it stands only for itself
        else:
            length[code] += chance
            while mark[code] < length[code]:
                marks += mark[code] >= 0
                unit = np.floor(mark[code]) + 1
                mark[code] = unit + _uniform(seed + (cluster[i] << 32), int(unit))
        if marks > 0:
            chosen[count], stands_for[count] = i, weights[i] * (marks / chance)
            count += 1
    return count


@inlined
def _uniform(stream: int, position: int) -> float:
    """A number in [0, 1) from the SplitMix64 generator (Steele, Lea and Flood 2014)."""
    bits = np.uint64(stream) + np.uint64(position + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(bits >> np.uint64(40)) / 2**24
