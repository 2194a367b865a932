"""Valleys in the density of one column, from the spacings of its sorted values."""

import numpy as np

from dbcluster.arrays import Floats

WINDOWS = 8, 24, 72, 216  # a window holds one in so many rows
FEWEST_IN_WINDOW = 6
SHALLOWEST = 1.6  # the density on both sides of a valley is at least this many times that in it


def valleys(distinct: Floats, counts: Floats | None = None) -> Floats:
    """The places where sorted values thin out between two denser stretches, by more than chance."""
    if len(distinct) < 4:
        return np.empty(0)
    if counts is None:
        counts = np.ones(len(distinct))
    else:  # a heap on one round value is no peak
        padded = np.r_[counts[1], counts, counts[-2]]
        counts = np.sort([padded[:-2], counts, padded[2:]], axis=0)[1]
    rank = np.cumsum(counts) - counts / 2
    found = []
    for windows in WINDOWS:
        if (rows := counts.sum() / windows) < FEWEST_IN_WINDOW:
            break
        knots = np.interp(np.linspace(rank[0], rank[-1], 4 * windows + 1), rank, distinct)
        width = knots[4:] - knots[:-4]
        beside = np.maximum(np.minimum.accumulate(width), np.minimum.accumulate(width[::-1])[::-1])
        # The logarithm of a width has a standard error of 1 / sqrt(rows), and two extremes are compared.
        by_chance = np.exp(2 * np.sqrt((2 * np.log(windows) + 2) / rows))
        thin = np.r_[False, width > max(SHALLOWEST, by_chance) * beside, False]
        for start, end in np.flatnonzero(np.diff(thin)).reshape(-1, 2):
            widest = start + np.diff(knots[start : end + 4]).argmax()
            found.append(knots[widest : widest + 2].mean())
    return np.unique(found)


def has_valley(values: Floats) -> bool:
    distinct, counts = np.unique(values, return_counts=True)
    return bool(len(valleys(distinct, counts.astype(np.float64))))
