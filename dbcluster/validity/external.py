"""Agreement with known classes, from a sparse table of clusters against classes."""

from __future__ import annotations

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.jit import kernel

CLASS_BITS = 32  # a cell's key is its cluster code, followed by this many bits of class code
EXTERNAL_METRICS = ("entropy", "purity", "ari", "nmi")


class Contingency:
    """The weight of each pair of a cluster and a class that occurs."""

    def __init__(self) -> None:
        self.rows = 0
        self._pieces: list[tuple[Ints, Floats]] = [(np.zeros(0, np.int64), np.zeros(0))]
        self._pending = 0  # cells in all pieces but the first

    def add(self, cluster: Ints, truth: Ints, weights: Floats) -> None:
        """Rows whose class is negative are left out."""
        shape = int(cluster.max()) + 1, int(truth.max()) + 1
        if shape[0] * shape[1] <= len(cluster):
            table = np.zeros(shape)
            self.rows += _tabulate(cluster, truth, weights, table)
            codes, classes = np.nonzero(table)
            self._append(codes << CLASS_BITS | classes, table[codes, classes])
        else:
            known = truth >= 0
            self.rows += int(known.sum())
            known &= weights > 0
            self._append(cluster[known] << CLASS_BITS | truth[known], weights[known])

    def merge(self, other: Contingency) -> None:
        self.rows += other.rows
        self._append(*other._compact())

    def metrics(self) -> dict[str, float | None]:
        cluster, truth, weight = self._cells()
        if not len(weight):
            return dict.fromkeys(EXTERNAL_METRICS)
        sizes, class_sizes, total = _totals(cluster, weight), _totals(truth, weight), weight.sum()
        entropy = float(weight @ np.log2(sizes[cluster] / weight) / total)
        purity = float(weight[_heaviest(cluster, weight)].sum() / total)
        mean_bits = (_bits(sizes) + _bits(class_sizes)) / 2
        nmi = float(np.clip((_bits(class_sizes) - entropy) / mean_bits, 0, 1)) if mean_bits else None
        ari = _adjusted_rand(weight, sizes, class_sizes)
        return dict(zip(EXTERNAL_METRICS, (entropy, purity, ari, nmi), strict=True))

    def by_cluster(self) -> dict[int, tuple[float, float, int]]:
        """Entropy, purity and the most common class of each cluster in which some class is known."""
        cluster, truth, weight = self._cells()
        share = weight / _totals(cluster, weight)[cluster]
        entropy = _totals(cluster, share * np.log2(1 / share))
        return {
            int(cluster[cell]): (float(entropy[cluster[cell]]), float(share[cell]), int(truth[cell]))
            for cell in _heaviest(cluster, weight)
        }

    def _append(self, keys: Ints, weight: Floats) -> None:
        self._pieces.append((keys, weight))
        self._pending += len(keys)
        if self._pending > 8 * len(self._pieces[0][0]):
            self._compact()

    def _compact(self) -> tuple[Ints, Floats]:
        if len(self._pieces) > 1:
            keys, weight = map(np.concatenate, zip(*self._pieces, strict=True))
            keys, cell = np.unique(keys, return_inverse=True)
            self._pieces, self._pending = [(keys, _totals(cell, weight))], 0
        return self._pieces[0]

    def _cells(self) -> tuple[Ints, Ints, Floats]:
        keys, weight = self._compact()
        return keys >> CLASS_BITS, keys & (1 << CLASS_BITS) - 1, weight


def _totals(group: Ints, values: Floats) -> Floats:
    return np.bincount(group, values).astype(np.float64)


def _heaviest(cluster: Ints, weight: Floats) -> Ints:
    """The heaviest cell of each cluster."""
    order = np.lexsort((-weight, cluster))
    return order[np.unique(cluster[order], return_index=True)[1]]


def _bits(sizes: Floats) -> float:
    share = sizes[sizes > 0] / sizes[sizes > 0].sum()
    return float(share @ np.log2(1 / share))


def _adjusted_rand(cells: Floats, sizes: Floats, class_sizes: Floats) -> float | None:
    both, clustered, classed, every = (
        (weight * np.maximum(weight - 1, 0)).sum() for weight in (cells, sizes, class_sizes, sizes.sum())
    )
    room = clustered * (every - classed) + classed * (every - clustered)
    return float(2 * (both * every - clustered * classed) / room) if room > 0 else None


@kernel
def _tabulate(cluster: Ints, truth: Ints, weights: Floats, table: Floats) -> int:
    known = 0
    for i in range(len(cluster)):
        if truth[i] >= 0:
            table[cluster[i], truth[i]] += weights[i]
            known += 1
    return known
