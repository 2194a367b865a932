"""What scaling needs to know of a stream of numbers: their exact spread, and a sample."""

from __future__ import annotations

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.features.space import Space, number_names
from dbcluster.jit import lean_kernel, read_only
from dbcluster.summaries import Summaries

SAMPLE_VALUES = 2**16
FEWEST_SAMPLED, MOST_SAMPLED = 512, 4096  # rows


class Survey:
    def __init__(self, columns: int) -> None:
        self.total = Summaries(np.zeros(1), *np.zeros((2, 1, columns)))
        self._kept: list[Floats] = []
        self._stands_for: Floats = np.empty(0)
        self._most = min(MOST_SAMPLED, max(FEWEST_SAMPLED, SAMPLE_VALUES // max(columns, 1)))

    @property
    def weight(self) -> float:
        return float(self.total.weight[0])

    @property
    def spread(self) -> Floats:
        """Each column's standard deviation."""
        return np.sqrt(self.total.ssd[0] / (self.weight or 1))

    def sample(self) -> Floats:
        """Rows that each stand for the same weight. A few rows with whole weights are repeated so often."""
        kept = np.concatenate(self._kept)
        count = self._count(len(kept), self.weight)
        if count == len(kept) and self._stands_for.min() == self._stands_for.max():
            return kept
        return kept[_evenly(self._stands_for, count)]

    def add(self, numbers: Floats, weights: Floats | None) -> None:
        total = _total(numbers, weights)
        weight = float(total.weight[0])
        count = int(self._most * weight / (self.weight + weight)) + 1
        if count >= len(numbers):
            return self._include(total, numbers, np.ones(len(numbers)) if weights is None else weights)
        random = np.random.default_rng([len(self._stands_for), count])
        if weights is None:
            drawn = random.choice(len(numbers), count, replace=False)
        else:
            drawn = random.choice(len(numbers), count, p=weights / weight)
        self._include(total, numbers[drawn], np.full(count, weight / count))

    def recall(self, space: Space, summaries: Summaries) -> None:
        """Add the rows of a model. Stand-ins for them are drawn from its summaries."""
        numbers = summaries.along(range(space.numbers))
        total = numbers.total()
        weight = float(total.weight[0])
        drawn = numbers[_evenly(numbers.weight, self._count(len(numbers), weight))]
        deviation = np.sqrt(drawn.ssd / drawn.weight[:, None])
        rows = drawn.mean + deviation * np.random.default_rng(0).standard_normal(deviation.shape)
        for column, name in enumerate(number_names(space.features)):
            if len(levels := np.array(space.levels.get(name, ()))):
                nearest = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, rows[:, column])]
                rows[:, column] = np.where(deviation[:, column] > 0, nearest, rows[:, column])
        self._include(total, rows, np.full(len(rows), weight / len(rows)))

    def merge(self, other: Survey) -> None:
        if other.weight:
            self._include(other.total, np.concatenate(other._kept), other._stands_for)

    def _count(self, rows: int, weight: float) -> int:
        return min(max(rows, round(weight)), self._most)

    def _include(self, total: Summaries, rows: Floats, stands_for: Floats) -> None:
        self.total = Summaries.concatenate([self.total, total]).total() if self.weight else total
        self._kept.append(rows.astype(np.float64))
        self._stands_for = np.append(self._stands_for, stands_for)
        if len(self._stands_for) > 2 * self._most:
            self._kept, self._stands_for = [self.sample()], np.full(self._most, self.weight / self._most)


def _evenly(weights: Floats, count: int) -> Ints:
    """A systematic sample by weight. It is shuffled first, or it could keep step with a column's period."""
    order = np.random.default_rng(len(weights)).permutation(len(weights))
    reach = np.cumsum(weights[order])
    return order[np.searchsorted(reach, (np.arange(count) + 0.5) / count * reach[-1])]


def _total(numbers: Floats, weights: Floats | None) -> Summaries:
    """In one pass. Deviations from the first row lose few digits, and give a constant column none."""
    rows, columns = numbers.shape
    fold = 16 if weights is None and rows % 16 == 0 else 1  # rows side by side make a loop worth vectorising
    first = numbers[0].astype(np.float64)
    sums = np.zeros((2, fold * columns))
    folded = read_only(numbers.reshape(rows // fold, fold * columns))
    each = read_only(np.empty(0) if weights is None else weights)
    _add_deviations(folded, each, np.tile(first, fold), *sums)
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
