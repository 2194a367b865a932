"""What scaling needs to know of a stream of numbers: their exact spread, and a uniform sample."""

from __future__ import annotations

import numpy as np

from dbcluster.arrays import Floats
from dbcluster.jit import lean_kernel, read_only
from dbcluster.summaries import Summaries

SAMPLE_VALUES = 2**16


class Survey:
    def __init__(self, columns: int) -> None:
        self.rows = 0
        self.total = Summaries(np.zeros(1), *np.zeros((2, 1, columns)))
        self.sample: Floats = np.empty((0, columns))
        self._rate = 1.0
        self._most = min(4096, max(512, SAMPLE_VALUES // max(columns, 1)))

    @property
    def spread(self) -> Floats:
        """Each column's standard deviation."""
        return np.sqrt(self.total.ssd[0] / (self.total.weight[0] or 1))

    def add(self, numbers: Floats, weights: Floats | None) -> None:
        self._include(len(numbers), _total(numbers, weights), numbers, 1.0)

    def merge(self, other: Survey) -> None:
        if other.rows:
            self._include(other.rows, other.total, other.sample, other._rate)

    def _include(self, rows: int, total: Summaries, sample: Floats, rate: float) -> None:
        self.total = Summaries.concatenate([self.total, total]).total() if self.rows else total
        self.rows += rows
        own_rate, self._rate = self._rate, min(self._rate, rate)
        while self._rate * self.rows > self._most:
            self._rate /= 2
        self.sample = np.concatenate([self._thinned(self.sample, own_rate), self._thinned(sample, rate)])

    def _thinned(self, sample: Floats, rate: float) -> Floats:
        if rate == self._rate:
            return sample
        random = np.random.default_rng([self.rows, len(sample)])
        count = int(len(sample) * self._rate / rate + random.random())
        return sample[random.choice(len(sample), count, replace=False)]


def _total(numbers: Floats, weights: Floats | None) -> Summaries:
    """In one pass. Deviations from the first row lose few digits, and give a constant column none."""
    rows, columns = numbers.shape
    fold = 16 if weights is None and rows % 16 == 0 else 1  # rows side by side make a loop worth vectorising
    first = numbers[0].astype(np.float64)
    sums = np.zeros((2, fold * columns))
    folded = read_only(numbers.reshape(rows // fold, fold * columns))
    _add_deviations(folded, read_only(np.empty(0) if weights is None else weights), np.tile(first, fold), *sums)
    linear, square = sums.reshape(2, fold, columns).sum(axis=1)
    weight = float(rows if weights is None else weights.sum())
    shift = linear / weight
    return Summaries(np.array([weight]), (first + shift)[None], np.maximum(square - shift * linear, 0)[None])


@lean_kernel
def _add_deviations(numbers: Floats, weights: Floats, first: Floats, linear: Floats, square: Floats) -> None:
    for i in range(len(numbers)):
        weight = weights[i] if len(weights) else 1.0
        for k in range(len(first)):
            gap = numbers[i, k] - first[k]
            linear[k] += weight * gap
            square[k] += weight * gap * gap
