"""Clustering features in their stable form: weight, mean and squared deviations (Lang and Schubert 2020)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dbcluster.arrays import Bools, Floats, Ints
from dbcluster.jit import lean_kernel


@dataclass(frozen=True)
class Summaries:
    """One summary a row. Deviations are kept for each dimension, so that rescaling is exact."""

    weight: Floats  # (summaries,)
    mean: Floats  # (summaries, dimensions)
    ssd: Floats  # (summaries, dimensions): weighted sums of squared deviations from the mean

    @classmethod
    def of_rows(cls, rows: Floats, weights: Floats | None = None) -> Summaries:
        """Every row as its own summary."""
        mean = np.ascontiguousarray(rows, np.float64)
        weight = np.ones(len(mean)) if weights is None else np.ascontiguousarray(weights, np.float64)
        return cls(weight, mean, np.zeros(mean.shape))

    @classmethod
    def concatenate(cls, parts: Sequence[Summaries]) -> Summaries:
        return cls(
            np.concatenate([part.weight for part in parts]),
            np.concatenate([part.mean for part in parts]),
            np.concatenate([part.ssd for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.weight)

    def __getitem__(self, chosen: Ints | Bools | slice) -> Summaries:
        return Summaries(self.weight[chosen], self.mean[chosen], self.ssd[chosen])

    @property
    def dimensions(self) -> int:
        return self.mean.shape[1]

    @property
    def sse(self) -> Floats:
        """Each summary's sum of squared distances to its mean."""
        return self.ssd.sum(axis=1)

    @property
    def radius(self) -> Floats:
        """The root mean square distance of each summary's rows to its mean."""
        return np.sqrt(self.sse / self.weight)

    @property
    def diameter(self) -> Floats:
        """The root mean square distance between two rows of each summary."""
        other_rows = np.maximum(self.weight - 1, self.weight / 2)  # fractional weights can sum to under 2
        return np.sqrt(2 * self.sse / other_rows)

    def scaled(self, scale: Floats) -> Summaries:
        """The summaries of the same rows with each dimension divided by its scale."""
        return Summaries(self.weight, self.mean / scale, self.ssd / scale / scale)

    def along(self, dimensions: Sequence[int]) -> Summaries:
        """With only these dimensions, in this order."""
        chosen = np.array(dimensions, np.int64)
        return Summaries(self.weight, self.mean.take(chosen, axis=1), self.ssd.take(chosen, axis=1))

    def widened(self, dimensions: int) -> Summaries:
        """With more dimensions, in which all rows are 0."""
        padding = (0, 0), (0, dimensions - self.dimensions)
        return Summaries(self.weight, np.pad(self.mean, padding), np.pad(self.ssd, padding))

    def pooled(self, group: Ints) -> Summaries:
        """One summary for each of the groups 0 to max(group). A group without members has weight 0."""
        count = int(group.max(initial=-1)) + 1
        pool = Summaries(np.zeros(count), *np.zeros((2, count, self.dimensions)))
        _pool(self.weight, self.mean, self.ssd, group.astype(np.int64), pool.weight, pool.mean, pool.ssd)
        return pool

    def means(self, group: Ints) -> Floats:
        """The mean of each of the groups, none of which is empty."""
        sums = np.zeros((int(group.max()) + 1, self.dimensions))
        _add_offsets(self.weight, self.mean, group, sums)
        return self.mean[0] + sums / np.bincount(group, self.weight)[:, None]

    def distinct(self) -> Summaries:
        """A copy in which summaries with one mean are pooled, in the order of their first occurrence."""
        ordered = np.sort(self.mean[:, :1], axis=None)
        if not np.count_nonzero(ordered[1:] == ordered[:-1]):
            return Summaries(self.weight.copy(), self.mean.copy(), self.ssd.copy())
        rows = (self.mean + 0.0).view(f"V{8 * self.dimensions}").ravel()  # adding 0 turns -0 into 0
        _, first, same = np.unique(rows, return_index=True, return_inverse=True)
        return self.pooled(np.argsort(np.argsort(first))[same])

    def total(self) -> Summaries:
        """All rows in one summary."""
        return self.pooled(np.zeros(len(self), np.int64))


def as_counts(summaries: Summaries) -> Summaries:
    """For rules that read weights as row counts: shares and other fractions are scaled up to at least 1."""
    if summaries.weight.min() >= 1:
        return summaries
    # Beside whole rows, fractions are faded rows, and scaling up would overstate the evidence.
    unit = 1.0 if summaries.weight.max() >= 1 else np.median(summaries.weight)
    weight = np.maximum(summaries.weight / unit, 1.0)
    return Summaries(weight, summaries.mean, summaries.ssd * (weight / summaries.weight)[:, None])


def quantiles(values: Floats, group: Ints, weight: Floats, share: float) -> Floats:
    """For each group, the value that this share of its weight lies below."""
    order, size = np.lexsort((values, group)), np.bincount(group, weight)
    place = np.searchsorted(np.cumsum(weight[order]), np.cumsum(size) - (1 - share) * size)
    return values[order[place.clip(max=len(order) - 1)]]


def systematic_sample(weight: Floats, count: int) -> Ints:
    """The places of `count` draws that are evenly spaced by weight."""
    passed = np.cumsum(weight)
    return np.searchsorted(passed, (np.arange(count) + 0.5) / count * passed[-1])


@lean_kernel
def _add_offsets(weight: Floats, mean: Floats, group: Ints, sums: Floats) -> None:
    """Offsets from the first mean lose fewer digits than the means themselves."""
    for i in range(len(group)):
        for k in range(mean.shape[1]):
            sums[np.uint64(group[i]), k] += weight[i] * (mean[i, k] - mean[0, k])


@lean_kernel
def _pool(
    weight: Floats, mean: Floats, ssd: Floats, group: Ints, to_weight: Floats, to_mean: Floats, to_ssd: Floats
) -> None:
    for i in range(len(group)):
        to = group[i]
        before = to_weight[to]
        to_weight[to] += weight[i]
        share = weight[i] / to_weight[to]
        for k in range(mean.shape[1]):
            gap = mean[i, k] - to_mean[to, k]
            to_mean[to, k] += share * gap
            to_ssd[to, k] += ssd[i, k] + before * share * gap * gap
