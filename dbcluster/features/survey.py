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
        mean, ssd = np.zeros((2, 1, numbers.shape[1]))
        weight = len(numbers) if weights is None else weights.sum()
        _moments(
            read_only(numbers),
            read_only(np.empty(0) if weights is None else weights),
            weight,
            mean[0],
            ssd[0],
        )
        self._include(len(numbers), Summaries(np.array([weight], float), mean, ssd), numbers, 1.0)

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


@lean_kernel
def _moments(numbers: Floats, weights: Floats, weight: float, mean: Floats, ssd: Floats) -> None:
    """Two passes, the first from the first row, so that a constant column has exactly no spread."""
    rows, columns = numbers.shape
    for start in range(0, rows, 256):  # column by column within a block, so that sums stay in registers
        for k in range(columns):
            total, first = 0.0, np.float64(numbers[0, k])
            for i in range(np.uint64(start), np.uint64(min(start + 256, rows))):
                total += (numbers[i, k] - first) * (weights[i] if len(weights) else 1.0)
            mean[k] += total / weight
    for k in range(columns):
        mean[k] += numbers[0, k]
    for start in range(0, rows, 256):
        for k in range(columns):
            total = 0.0
            for i in range(np.uint64(start), np.uint64(min(start + 256, rows))):
                gap = numbers[i, k] - mean[k]
                total += gap * gap * (weights[i] if len(weights) else 1.0)
            ssd[k] += total
