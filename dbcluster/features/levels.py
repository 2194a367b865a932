"""Flags, ratings and years. One that is unrelated to the other columns would only slice the clusters."""

import numpy as np

from dbcluster.arrays import Bools, Floats

FEW_VALUES = 12  # flags, ratings, months
FEWEST_ROWS = 30  # in a smaller table, any column may have few values
YEARS = 1900, 2100
DAYS = 0, 31  # and hours, if the rows are spread about evenly over them
RELATED = 0.1  # the share of a column's variance that another must explain for the two to be related
BINS = 8


def levels_of(values: Floats) -> Floats | None:
    """The distinct ones of a column's sorted values, if they are a few with no wide gap, or a calendar's."""
    count = 1 + int(np.count_nonzero(values[1:] != values[:-1]))
    if count < 2 or len(values) < max(FEWEST_ROWS, 3 * count):
        return None
    ends = values[0], values[-1]
    years, days = (least <= min(ends) and max(ends) <= most for least, most in (YEARS, DAYS))
    if count > FEW_VALUES and not (years or days):
        return None
    levels, rows = np.unique(values, return_counts=True)
    gaps, whole = np.diff(levels), not np.any(levels % 1)
    if count <= FEW_VALUES:
        found = gaps.max() <= 3 * gaps.min() or (whole and years)
    else:
        found = whole and (gaps.max() <= 5 if years else gaps.max() == 1 and 4 * rows.min() >= rows.mean())
    return levels if found else None


def unrelated(sample: Floats, candidates: Bools) -> Bools:
    """The candidate columns that no other column tells anything about, by the correlation ratio."""
    places, rows = np.flatnonzero(candidates), len(sample)
    centred = sample[:, places] - sample[:, places].mean(axis=0)
    centred /= np.linalg.norm(centred, axis=0)
    recoded = _recoded(centred)
    related = np.zeros(len(places), bool)
    for column, values in enumerate(sample.T):
        edges = np.sort(values)[np.arange(1, BINS) * rows // BINS]
        rank = np.searchsorted(edges, values) + np.searchsorted(edges, values, side="right")
        sizes = np.bincount(rank)
        explained = np.array([(np.bincount(rank, each) ** 2 / sizes.clip(1)).sum() for each in centred.T])
        by_chance = 2 * (np.count_nonzero(sizes) - 1) / rows
        itself = (places == column) | (recoded & (column in places[recoded]))
        related |= ~itself & (explained >= RELATED + by_chance)
        if related.all():
            break
    found = candidates.copy()
    found[places] = ~related
    return found


def _recoded(centred: Floats) -> Bools:
    """The columns that follow exactly from others, as one-hot flags do. None is evidence for another."""
    variance, axes = np.linalg.eigh(centred.T @ centred)
    return np.asarray((axes[:, variance < 1e-9] ** 2).sum(axis=1) > 1e-6)
