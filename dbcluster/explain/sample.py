"""A sample of each cluster's rows, drawn in one scan and in bounded memory.

This is priority sampling (Duffield, Lund and Thorup 2007): a row's key is a random number over its weight,
and a cluster keeps its rows with the lowest keys. All clusters share one quota, which falls as rows arrive,
so small clusters are kept whole. The sample does not depend on where batches end.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dbcluster.arrays import Floats, Ints

LEAST_QUOTA = 32


class Drawn(NamedTuple):
    rows: pa.Table  # in the source's order
    place: Ints  # of each among all the rows that were added
    cluster: Ints
    stands_for: Floats  # a cluster's rows together stand for its whole weight


class ClusterSample:
    """Keeps about `budget` rows. Clusters are codes from 0."""

    def __init__(self, budget: int) -> None:
        self.sizes, self._counts = np.zeros(0), np.zeros(0)
        self._threshold = np.zeros(0)  # the lowest key that each cluster has given up
        self._budget, self._room = budget, 2 * budget
        self._parts: list[tuple[pa.Table, Ints, Ints, Floats, Floats]] = []
        self._added = 0
        self._random = np.random.default_rng(0)

    def add(self, rows: pa.Table, cluster: Ints, weights: Floats) -> None:
        """Rows whose cluster is negative, or whose weight is not above 0, are passed over."""
        counted = np.flatnonzero((cluster >= 0) & (weights > 0))
        cluster, weights = cluster[counted], weights[counted]
        if (new := int(cluster.max(initial=-1)) + 1 - len(self.sizes)) > 0:
            self.sizes, self._counts = np.pad(self.sizes, (0, new)), np.pad(self._counts, (0, new))
            self._threshold = np.pad(self._threshold, (0, new), constant_values=np.inf)
        self.sizes += np.bincount(cluster, weights, len(self.sizes))
        self._counts += np.bincount(cluster, minlength=len(self.sizes))
        keys = self._random.random(len(cluster)) / weights
        if len(kept := np.flatnonzero(keys < self._threshold[cluster])):
            place = counted[kept]
            self._parts.append(
                (rows.take(place), self._added + place, cluster[kept], weights[kept], keys[kept])
            )
            self._room -= len(kept)
        self._added += len(rows)
        if self._room < 0:
            self._thin()

    def drawn(self) -> Drawn:
        """At least one row must have been added."""
        self._thin()
        rows, place, cluster, weights, _ = self._parts[0]
        stands_for = np.maximum(weights, 1 / self._threshold[cluster])
        stands_for *= self.sizes[cluster] / np.bincount(cluster, stands_for)[cluster]
        return Drawn(rows, place, cluster, stands_for)

    def _thin(self) -> None:
        tables, *others = zip(*self._parts, strict=True)
        place, cluster, weights, keys = map(np.concatenate, others)
        order = np.lexsort((keys, cluster))
        rank = np.arange(len(order)) - np.searchsorted(cluster[order], cluster[order])
        quota = self._quota()
        first_dropped, kept = order[rank == quota], np.sort(order[rank < quota])
        self._threshold[cluster[first_dropped]] = keys[first_dropped]
        self._parts = [
            (pa.concat_tables(tables).take(kept), place[kept], cluster[kept], weights[kept], keys[kept])
        ]
        self._room = max(self._budget, len(kept))

    def _quota(self) -> int:
        """The most rows that each cluster can keep within the budget."""
        rising = np.sort(self._counts)
        shares = (self._budget - np.cumsum(rising) + rising) / np.arange(len(rising), 0, -1)
        return max(int(shares.max()), LEAST_QUOTA)
