"""Which flags, ratings and categories bear on the structure of a table.

Every such column cuts the rows into a slice for each value. So it counts only if it is related to the
structure that the other columns show, or if they show none.
"""

from collections.abc import Sequence
from itertools import combinations
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from dbcluster.arrays import Bools, Floats, Ints
from dbcluster.features.valleys import has_valley

FEW_VALUES, MOST_VALUES = 12, 60  # ratings and months; hours, years and codes, if they are evenly used
FEWEST_ROWS = 30  # in a smaller table, any column may have few values
MOST_COLUMNS = 64  # among more, one column slices nothing
BINS, AXES = 8, 4  # a measure is cut into so many bins, and so many principal axes join the measures
RELATED = 0.02  # the least mean square contingency, beyond chance, of two related columns
EXPLAINED = (
    0.5  # beside measures with valleys, the share of a column's variance that one of them must explain
)
TREND = 3.5  # standard errors of a correlation
DETERMINED = 0.98  # a column so well explained by another only recodes it


class Relevance(NamedTuple):
    counts: Bools  # for each discrete column
    alone: bool  # whether those that count hold the only structure


class _Associations(NamedTuple):
    related: Bools  # by Pearson's chi-square
    explained: Floats  # the share of the first's variance
    confined: Bools  # whether one of the first's common values is absent from a whole part of the second


def levels_of(columns: dict[str, Floats]) -> dict[str, Floats]:
    """Of the sorted columns that are flags, ratings or codes and no measures, the distinct values."""
    counts = {name: 1 + int(np.count_nonzero(each[1:] != each[:-1])) for name, each in columns.items()}
    few = [name for name, count in counts.items() if 2 <= count <= MOST_VALUES]
    if len(few) > MOST_COLUMNS:  # none will be muted, so only flags need to be known
        few = [name for name in few if counts[name] == 2]
    return {name: np.unique(columns[name]) for name in few if _is_discrete(columns[name], counts[name])}


def _is_discrete(ordered: Floats, count: int) -> bool:
    if len(ordered) < max(FEWEST_ROWS, 3 * count):
        return False
    if count > FEW_VALUES and (np.any(ordered % 1) or np.ptp(ordered) > 2 * count or not is_even(ordered)):
        return False
    return count <= FEW_VALUES / 2 or not has_valley(ordered)


def is_even(ordered: Floats) -> bool:
    """Whether the values fill their range, where those of a rounded measure thin out towards its ends."""
    return bool(np.sqrt(12) * ordered.std() >= 0.9 * (ordered[-1] - ordered[0]))


def relevance(measures: Floats, ratings: Sequence[Floats], categories: Sequence[Floats]) -> Relevance:
    """From a sample: a matrix of the measures, and the discrete columns with and without an order."""
    count, rows = len(ratings) + len(categories), len(measures)
    if count > MOST_COLUMNS or rows < FEWEST_ROWS:
        return Relevance(np.ones(count, bool), False)
    measures = measures[:, :: 1 + measures.shape[1] // MOST_COLUMNS]
    views = [*measures.T[:: 1 + measures.shape[1] // (4 * AXES)], *_principal(measures).T]
    columns = [_codes(each) for each in (*ratings, *categories)] + [_bins(each) for each in views]
    related, explained, confined = _associations(columns, ratings, count)
    if ratings:
        places = np.r_[: len(ratings), count : len(columns)]
        related[: len(ratings), places] |= _trends(np.array([*ratings, *views]), len(ratings))
    parted = any(map(has_valley, views))

    measured = (related & (confined | (explained >= EXPLAINED) | (not parted)))[:, count:].any(axis=1)
    related, explained = related[:, :count], explained[:, :count]
    evidence = related & (np.maximum(explained, explained.T) < DETERMINED)
    in_web = evidence.sum(axis=1) >= 2  # two related columns, like sex and title, are still one fact
    counts = measured | in_web | (evidence & (in_web | measured)).any(axis=1)
    if parted or measured.any() or _are_entangled(measures):
        return Relevance(counts, False)
    choices = counts, np.asarray(related.any(axis=1)), np.ones(count, bool)
    return Relevance(next(each for each in choices if each.any()), True)


def _codes(values: Floats | Ints) -> Ints:
    """Numbers from 0. The rarest of very many values share one."""
    _, code, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.minimum(np.argsort(np.argsort(-counts, kind="stable")), MOST_VALUES)[code]


def _bins(values: Floats) -> Ints:
    bins = min(BINS, len(values) // 15)
    edges = np.sort(values)[np.arange(1, bins) * len(values) // bins]
    return _codes(np.searchsorted(edges, values) + np.searchsorted(edges, values, side="right"))


def _associations(columns: Sequence[Ints], ratings: Sequence[Floats], count: int) -> _Associations:
    """Of each of the first `count` columns with each of all. The very first ones are the `ratings`."""
    rows, sizes = len(columns[0]), np.array([each.max() + 1 for each in columns])
    starts = np.cumsum(sizes) - sizes
    marks = np.zeros((rows, sizes.sum()), np.float32)
    marks[np.arange(rows)[:, None], np.transpose(columns) + starts] = 1
    own, totals = int(sizes[:count].sum()), marks.sum(axis=0, dtype=np.float64)
    shared = (marks[:, :own].T @ marks).astype(np.float64)
    expected = np.outer(totals[:own], totals) / rows

    def by_pair(cells: Floats) -> Floats:
        return np.asarray(np.add.reduceat(np.add.reduceat(cells, starts[:count]), starts, axis=1))

    # Cells that expect under one row are damped, or two rare values in one row would look like a law.
    excess = (shared - expected) ** 2
    freedom = np.outer(sizes[:count] - 1, sizes - 1)
    chi_square = by_pair(excess / np.maximum(expected, 1))
    related = chi_square > freedom + np.maximum(5 * np.sqrt(2 * freedom) + 4, RELATED * rows)

    variance = np.add.reduceat(totals * (1 - totals / rows), starts)[:count, None]
    explained = by_pair(excess / totals) / np.maximum(variance, 1e-9)
    for place, values in enumerate(ratings):
        centred = values - values.mean()
        explained[place] = np.add.reduceat((centred / np.linalg.norm(centred) @ marks) ** 2 / totals, starts)

    # Flags that are never set together are one category, spelled out.
    flags = np.flatnonzero(sizes[:count] == 2)
    apart = shared[np.ix_(starts[flags] + 1, starts[flags] + 1)] == 0
    explained[np.ix_(flags, flags)] = np.where(apart, 1, explained[np.ix_(flags, flags)])
    np.fill_diagonal(related, False)
    common = (totals[:own, None] >= rows / FEW_VALUES * 2) & (expected >= 10)
    absent = by_pair(common * (shared <= (1 - DETERMINED) * expected) * 1.0)
    return _Associations(related, explained, (absent > 0) & (sizes[:count, None] <= FEW_VALUES))


def _trends(columns: Floats, count: int) -> Bools:
    """Which of the first columns correlate with which of all. That shows in fewer rows than chi-square."""
    centred = columns - columns.mean(axis=1, keepdims=True)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-300)
    shared = (centred[:count] @ centred.T) ** 2 * (1 - np.eye(count, len(columns)))
    return np.asarray(shared > RELATED + TREND**2 / columns.shape[1])


def _principal(measures: Floats) -> Floats:
    """The first principal components of the standardized columns, each of unit variance."""
    if measures.shape[1] < 2:
        return measures[:, :0]
    centred = measures - measures.mean(axis=0)
    centred /= np.where((spread := centred.std(axis=0)) > 0, spread, 1)
    variance, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    kept = np.flatnonzero(variance > 1e-6)[::-1][:AXES]
    return np.asarray(centred @ axes[:, kept] / np.sqrt(variance[kept]))


def _are_entangled(measures: Floats) -> bool:
    """Whether the measures depend on each other in a way that no single cloud, however skewed, explains.

    In such a cloud (a Gaussian copula) the principal components of the normal scores are independent.
    """
    rows, normal, cells = len(measures), NormalDist(), 5
    if measures.shape[1] < 2:
        return False
    shares = np.linspace(0.5 / rows, 1 - 0.5 / rows, 257)
    quantiles = np.interp(
        np.linspace(0, 256, rows), np.arange(257), [normal.inv_cdf(each) for each in shares]
    )
    scores, random = np.empty(measures.shape), np.random.default_rng(0)
    for column, values in enumerate(measures.T):
        scores[np.lexsort((random.random(rows), values)), column] = quantiles
    edges = [normal.inv_cdf(cut / cells) for cut in range(1, cells)]
    freedom, expected = cells**2 - 1, rows / cells**2
    bar = freedom + max(4 * np.sqrt(2 * freedom), RELATED * rows)
    return any(
        ((np.bincount(one * cells + other, minlength=cells**2) - expected) ** 2).sum() / expected > bar
        for one, other in combinations(np.searchsorted(edges, _principal(scores).T), 2)
    )
