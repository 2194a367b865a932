"""The two scans, and the metrics and profiles that come of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.errors import ClusterError
from dbcluster.summaries import Summaries
from dbcluster.validity.density import dbcv
from dbcluster.validity.external import Contingency
from dbcluster.validity.moments import Moments, add_deviations, calinski_harabasz, davies_bouldin
from dbcluster.validity.pairwise import Pairwise, compare_pairs
from dbcluster.validity.sample import Sample, Sampler, oversampling, scored_clusters

EXACT_ROWS = 10_000  # up to here, pairwise metrics use every row
SAMPLE_ROWS = 8_000
# The silhouette takes the minimum of estimated mean distances, which is biased low if they are many and
# noisy. So the sample grows with the clusters, up to MAX_GROWTH times SAMPLE_ROWS, and less for wide rows.
ROWS_PER_CLUSTER, MAX_GROWTH = 64, 3
DENSITY_ROWS = 3_000  # for DBCV, which is slower for each pair of rows
SCORED_CLUSTERS = 2_000  # of more, only so many are compared with all others, so that time grows linearly
MAX_PAIRED_CLUSTERS = 20_000  # beyond this, whatever compares all pairs of clusters is left undefined

_CHANGED = "The source gave other rows on its second scan, so it cannot be assessed. Store it in a table."


class Metric(NamedTuple):
    metric: str
    value: float | None  # None if undefined
    rows_used: int


@dataclass(frozen=True)
class ClusterProfile:
    cluster: int
    size: float
    share: float
    centroid: Floats  # in the original units
    spread: float  # the root mean square distance to the centroid; scaled, as is the SSE
    sse: float
    silhouette: float | None
    entropy: float | None
    purity: float | None
    truth: int | None  # the most common class
    contrast: Floats  # the centroid minus the overall mean, in overall standard deviations


class Assessment:
    """Call `survey` with every batch, then `settle`, then `measure` with the same rows, then read results.

    Clusters and classes are codes from 0. A row of weight 3 counts as three rows.
    """

    def __init__(self) -> None:
        self.rows = 0
        self._moments = Moments()
        self._classes: Contingency | None = None
        self._second: _SecondScan | None = None

    def survey(
        self, points: Floats, cluster: Ints, weights: Floats | None = None, truth: Ints | None = None
    ) -> None:
        """Scan 1. A batch may have more dimensions than earlier ones. A class of -1 is unknown."""
        if truth is not None:
            self._classes = self._classes or Contingency()
        if not len(points):
            return
        weights = _ones(len(points)) if weights is None else weights
        self.rows += len(points)
        self._moments.add(points, cluster, weights)
        if self._classes and truth is not None:
            self._classes.add(cluster, truth, weights)

    def summaries(self) -> Summaries:
        """After scan 1, a summary of each code in the original units. An unused code has weight 0."""
        return self._moments.summaries()

    def settle(self, scale: Floats) -> None:
        """End scan 1. Distances will be Euclidean on points / scale."""
        self._moments.reserve(0, len(scale))
        self._second = _SecondScan(self.summaries(), scale, self.rows)

    def measure(self, points: Floats, cluster: Ints, weights: Floats | None = None) -> None:
        """Scan 2."""
        if len(points):
            self._settled.add(points, cluster, _ones(len(points)) if weights is None else weights)

    def merge(self, other: Assessment) -> None:
        """Before `settle`, add the rows that `other` surveyed. After it, add those that a copy measured."""
        if self._second:
            self._second.merge(other._settled)
            return
        self.rows += other.rows
        self._moments.merge(other._moments)
        if other._classes:
            self._classes = self._classes or Contingency()
            self._classes.merge(other._classes)

    def metrics(self) -> list[Metric]:
        """The internal metrics, and the external ones if classes were given."""
        scan, classes = self._settled.finished(), self._classes
        clusters, (distance, sse) = scan.clusters[scan.codes], scan.sums[scan.codes].T
        scatter = davies_bouldin(clusters.mean, distance / clusters.weight) if scan.paired else None
        sample = scan.sample(DENSITY_ROWS) if scan.paired else None
        found = [
            Metric("sse", float(sse.sum()) if len(clusters) else None, self.rows),
            Metric("silhouette", scan.pairwise.silhouette, scan.pairwise.rows),
            Metric("correlation", scan.pairwise.correlation, scan.pairwise.rows),
            Metric("davies_bouldin", scatter, self.rows),
            Metric("calinski_harabasz", calinski_harabasz(clusters, sse.sum()), self.rows),
            Metric("dbcv", dbcv(sample, scan.factor), len(sample)) if sample else Metric("dbcv", None, 0),
        ]
        if classes:
            found += [Metric(name, value, classes.rows) for name, value in classes.metrics().items()]
        return found

    def profile(self) -> list[ClusterProfile]:
        """Each cluster that has rows, in the order of the codes."""
        scan = self._settled.finished()
        if not len(scan.codes):
            return []
        clusters = self.summaries()[scan.codes]
        total = clusters.total()
        deviation = np.sqrt(total.ssd / total.weight)
        contrast = (clusters.mean - total.mean) / np.where(deviation > 0, deviation, np.inf)
        classes = self._classes.by_cluster() if self._classes else {}
        profiles = []
        for i, code in enumerate(scan.codes.tolist()):
            size, sse = float(clusters.weight[i]), float(scan.sums[code, 1])
            entropy, purity, truth = classes.get(code, (None, None, None))
            profiles.append(
                ClusterProfile(
                    cluster=code,
                    size=size,
                    share=size / float(total.weight[0]),
                    centroid=clusters.mean[i],
                    spread=(sse / size) ** 0.5,
                    sse=sse,
                    silhouette=scan.pairwise.by_cluster.get(code),
                    entropy=entropy,
                    purity=purity,
                    truth=truth,
                    contrast=contrast[i],
                )
            )
        return profiles

    @property
    def _settled(self) -> _SecondScan:
        assert self._second, "settle() comes after the first scan and before the second"
        return self._second


@lru_cache(1)
def _ones(count: int) -> Floats:
    return np.ones(count)


class _SecondScan:
    """Each cluster's distances to its centroid, and the rows kept for pairwise metrics."""

    def __init__(self, clusters: Summaries, scale: Floats, rows: int) -> None:
        self.clusters = clusters.scaled(scale)
        self.codes = np.flatnonzero(clusters.weight)
        self.paired = 2 <= len(self.codes) <= MAX_PAIRED_CLUSTERS
        self.sums = np.zeros((len(clusters), 2))
        self._mean, self._per_unit = clusters.mean, 1 / scale
        self._rows, self._read = rows, 0
        self._kept: list[Sample] = []
        most = SAMPLE_ROWS * min(MAX_GROWTH, oversampling(len(scale)))
        self._sample_rows = min(max(SAMPLE_ROWS, ROWS_PER_CLUSTER * len(self.codes)), most)
        self._sampler = None
        if self.paired and rows > EXACT_ROWS:
            self._sampler = Sampler(self.clusters, SAMPLE_ROWS, oversampling(len(scale)))

    def add(self, points: Floats, cluster: Ints, weights: Floats) -> None:
        self._read += len(points)
        if (
            self._read > self._rows
            or cluster.max() >= len(self.sums)
            or points.shape[1] != len(self._per_unit)
        ):
            raise ClusterError(_CHANGED)
        squared = np.empty(len(points))
        add_deviations(points, cluster, weights, self._mean, self._per_unit, squared, self.sums)
        if not self.paired:
            return
        if self._sampler:
            chosen, stands_for = self._sampler.draw(cluster, weights, squared)
        else:
            chosen, stands_for = np.flatnonzero(weights), weights[weights != 0]
        if len(chosen):
            scaled = points[chosen] * self._per_unit
            self._kept.append(Sample(scaled, cluster[chosen], weights[chosen], stands_for, squared[chosen]))

    def merge(self, other: _SecondScan) -> None:
        self._read += other._read
        self.sums += other.sums
        self._kept += other._kept

    def finished(self) -> _SecondScan:
        if self._read != self._rows:
            raise ClusterError(_CHANGED)
        return self

    def sample(self, rows: int) -> Sample:
        """About so many rows, sorted by cluster, or all rows of a small source."""
        return self._pool.thinned(self.clusters, rows) if self._sampler else self._pool

    @cached_property
    def pairwise(self) -> Pairwise:
        if not self.paired:
            return Pairwise(None, None, {}, 0)
        sample = self.sample(self._sample_rows)
        return compare_pairs(sample, self.clusters, self.factor, exact=self._sampler is None)

    @cached_property
    def factor(self) -> Floats:
        """How many times each cluster counts in the pairwise metrics: 0 if it is not scored."""
        return scored_clusters(self.clusters, SCORED_CLUSTERS if self._sampler else len(self.codes))

    @cached_property
    def _pool(self) -> Sample:
        pool, self._kept = Sample.concatenate(self._kept), []
        return pool.in_spatial_order() if self._sampler else pool.by_cluster()
