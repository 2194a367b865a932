"""What scaling needs to know of a stream of rows: the exact spread of their numbers, and a sample."""

from __future__ import annotations

from collections.abc import Sequence
from zlib import crc32

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.features.rows import Rows
from dbcluster.features.space import Category, Space, columns_of
from dbcluster.jit import lean_kernel, read_only
from dbcluster.summaries import Summaries

SAMPLE_VALUES = 2**16
FEWEST_SAMPLED, MOST_SAMPLED = 512, 4096  # rows


class Survey:
    def __init__(self, columns: int) -> None:
        self.total = Summaries(np.zeros(1), *np.zeros((2, 1, columns)))
        self._kept: list[Floats] = []
        self._stands_for: Floats = np.empty(0)
        self._most = _most_sampled(columns)
        self.rows = 0  # that were added, not recalled

    @property
    def weight(self) -> float:
        return float(self.total.weight[0])

    @property
    def spread(self) -> Floats:
        """Each column's standard deviation."""
        return np.sqrt(self.total.ssd[0] / (self.weight or 1))

    def sample(self) -> Floats:
        """Rows that each stand for the same weight. A few rows with whole weights are repeated so often.

        After its numbers, a row has a token for each of its categories.
        """
        kept = np.concatenate(self._kept)
        count = _count(len(kept), self.weight, self._most)
        if count == len(kept) and self._stands_for.min() == self._stands_for.max():
            return kept
        return kept[_evenly(self._stands_for, count)]

    def add(self, rows: Rows, categories: Sequence[Category]) -> None:
        total, weights = _total(np.ascontiguousarray(rows.numbers), rows.weights), rows.weights
        weight = float(total.weight[0])
        self.rows += len(rows)
        count = int(self._most * weight / (self.weight + weight)) + 1
        if count >= len(rows):
            stands_for = np.ones(len(rows)) if weights is None else weights
        else:
            random = np.random.default_rng([len(self._stands_for), count])
            if weights is None:
                rows = rows[random.choice(len(rows), count, replace=False)]
            else:
                rows = rows[random.choice(len(rows), count, p=weights / weight)]
            stands_for = np.full(count, weight / count)
        marks = [] if rows.codes is None else [tokens(categories)[rows.codes]]
        self._include(total, np.column_stack([rows.numbers, *marks]), stands_for)

    def recall(self, space: Space, summaries: Summaries) -> None:
        """Add the rows of a model."""
        rows, stands_for = stand_ins(space, summaries)
        total = summaries.along(range(space.numbers)).total()
        if columns := list(space.log_columns):
            drawn = _total(np.ascontiguousarray(rows[:, columns]), stands_for)
            total.mean[:, columns], total.ssd[:, columns] = drawn.mean, drawn.ssd
        self._include(total, rows, stands_for)

    def merge(self, other: Survey) -> None:
        if other.weight:
            self._include(other.total, np.concatenate(other._kept), other._stands_for)

    def _include(self, total: Summaries, rows: Floats, stands_for: Floats) -> None:
        self.total = Summaries.concatenate([self.total, total]).total() if self.weight else total
        self._kept.append(rows.astype(np.float64))
        self._stands_for = np.append(self._stands_for, stands_for)
        if len(self._stands_for) > 2 * self._most:
            self._kept, self._stands_for = [self.sample()], np.full(self._most, self.weight / self._most)


def tokens(categories: Sequence[Category]) -> Floats:
    """A number for each category that is the same wherever it is met, unlike its code."""
    return np.array([crc32(repr(value).encode()) for _, value in categories], np.float64)


def stand_ins(space: Space, summaries: Summaries) -> tuple[Floats, Floats]:
    """Rows as a survey would have sampled them, drawn from their summaries, and the weight of each."""
    weight, random = float(summaries.weight.sum()), np.random.default_rng(0)
    drawn = summaries[_evenly(summaries.weight, _count(len(summaries), weight, _most_sampled(space.numbers)))]
    mean, shares = np.split(drawn.mean, [space.numbers], axis=1)
    deviation = np.sqrt(drawn.ssd[:, : space.numbers] / drawn.weight[:, None])
    rows = space.original(mean + deviation * random.standard_normal(deviation.shape))
    starts = columns_of(space.features)
    for name, each in space.levels.items():
        column, levels = starts[name], np.array(each)
        nearest = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, rows[:, column])]
        rows[:, column] = np.where(deviation[:, column] > 0, nearest, rows[:, column])
    marks, owners = [], np.array([name for name, _ in space.categories], object)
    for own in (owners == feature.name for feature in space.features if feature.kind == "category"):
        passed = shares[:, own].cumsum(axis=1) > random.random((len(rows), 1))
        marks.append(tokens(space.categories)[own][passed.argmax(axis=1)])
    return np.column_stack([rows, *marks]), np.full(len(rows), weight / len(rows))


def _most_sampled(columns: int) -> int:
    return min(MOST_SAMPLED, max(FEWEST_SAMPLED, SAMPLE_VALUES // max(columns, 1)))


def _count(rows: int, weight: float, most: int) -> int:
    return min(max(rows, round(weight)), most)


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
