"""Filling a row's missing numbers from the rows, or the prototypes, that it is nearest to in the others."""

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.jit import lean_kernel

DONORS = 1024
UNKNOWN_COST = 0.25  # of a number that a donor lacks: about that of two unrelated rows


class Donors:
    """Hot-deck imputation. Means would put rows between the clusters, where they would form new ones."""

    def __init__(self, numbers: int) -> None:
        self._numbers = numbers
        self._rows: Floats = np.empty((0, 0))

    def offer(self, rows: Floats) -> None:
        """The columns after the numbers hold the codes of categories. Newer donors replace older ones."""
        drawn = rows[np.random.default_rng(0).choice(len(rows), min(len(rows), DONORS), replace=False)]
        self._rows = np.concatenate([drawn, self._rows.reshape(-1, rows.shape[1])])[:DONORS]

    def filled(self, rows: Floats) -> Floats:
        """The numbers of the rows, in which NaN is missing. A column that no donor has becomes 0."""
        self.offer(rows)
        donors = np.ascontiguousarray(self._rows.T)
        known, ordered = ~np.isnan(donors), np.sort(donors, axis=1)
        tail, last = known.sum(axis=1) // 10, known.sum(axis=1) - 1
        low, high, least, most = (ordered[np.arange(len(donors)), at] for at in (tail, last - tail, 0, last))
        width = np.where(high > low, high - low, np.where(most > least, most - least, 1))
        width[self._numbers :] = 1e-9  # other codes are as far as can be
        filled = rows[:, : self._numbers].copy()
        _donate(rows, np.nan_to_num(donors), known * 1.0, 1 / width, np.empty(len(self._rows)), filled)
        return filled


def completed(points: Floats, rows: Ints, prototypes: Floats, scale: Floats) -> None:
    """Give these rows the missing numbers of the prototype that is nearest in the others.

    That prototype is then the nearest in all of them, and at the same distance.
    """
    _complete(points, rows, np.ascontiguousarray(prototypes.T), 1 / scale, np.empty(len(prototypes)))


@lean_kernel
def _donate(rows: Floats, donors: Floats, known: Floats, gain: Floats, cost: Floats, filled: Floats) -> None:
    for i in range(len(rows)):
        lacks = False
        for k in range(filled.shape[1]):
            lacks |= np.isnan(rows[i, k])
        if not lacks:
            continue
        cost[:] = 0
        for k in range(rows.shape[1]):
            value = rows[i, k]
            if not np.isnan(value):
                for j in range(len(cost)):
                    squared = min(((donors[k, j] - value) * gain[k]) ** 2, 1.0)
                    cost[j] += UNKNOWN_COST + known[k, j] * (squared - UNKNOWN_COST)
        first = i % len(cost)  # so that ties do not all go to one donor
        for k in range(filled.shape[1]):
            if np.isnan(rows[i, k]):
                filled[i, k], least = 0, np.inf
                for start, end in (first, len(cost)), (0, first):
                    for j in range(start, end):
                        if cost[j] < least and known[k, j]:
                            filled[i, k], least = donors[k, j], cost[j]


@lean_kernel
def _complete(points: Floats, rows: Ints, prototypes: Floats, gain: Floats, squared: Floats) -> None:
    for i in rows:
        squared[:] = 0
        for k in range(len(gain)):
            value = points[i, k]
            if np.isfinite(value):
                for j in range(len(squared)):
                    squared[j] += ((prototypes[k, j] - value) * gain[k]) ** 2
        nearest = 0
        for j in range(len(squared)):
            if squared[j] < squared[nearest]:
                nearest = j
        for k in range(len(gain)):
            if not np.isfinite(points[i, k]):
                points[i, k] = prototypes[k, nearest]
