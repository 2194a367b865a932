"""Rebuilding a tree of wide rows, by exact search.

In many dimensions a descent often misses the nearest leaf. A rebuild that trusted those misses would raise
the threshold until unrelated rows merged.
"""

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.summaries import Summaries

ROUNDS = 8
NARROWING = 0.7  # each round picks its seeds among this share of the last one's candidates
TILE = 2048  # summaries compared at a time


def condensed(summaries: Summaries, points: Floats, spread: Floats, keep: int) -> tuple[Summaries, float]:
    """At most `keep` summaries, and the largest squared distance that one was moved.

    `points` are the means near the origin, and `spread` their squared radii there. Seeds are picked in
    rounds, as in k-means|| (Bahmani and others 2012), and every other summary joins its nearest seed. The
    first rounds follow the weight, which evens out the sizes. The last go to whatever is still far from all.
    """
    count, weight = len(summaries), summaries.weight
    heaviest_first = np.argsort(-weight, kind="stable")
    cost, seed = np.full(count, np.inf), np.arange(count)
    others = heaviest_first
    for turn, picks in enumerate(np.diff(np.arange(ROUNDS + 1) * keep // ROUNDS)):
        dearest = np.argsort(-(weight * cost)[others], kind="stable")
        chosen = np.sort(dearest[: max(picks, int(len(others) * NARROWING**turn))])[:picks]
        seeds, others = others[chosen], np.delete(others, chosen)
        seed[seeds] = seeds
        if len(seeds):
            _offer(points, spread, seeds, others, cost, seed)
    moved = (cost - spread[seed])[others].max(initial=0)
    return summaries.pooled(np.unique(seed, return_inverse=True)[1]), float(moved)


def _offer(points: Floats, spread: Floats, seeds: Ints, others: Ints, cost: Floats, seed: Ints) -> None:
    """The cost is the mean squared distance to a seed's rows, since its mean lies nearer to everything."""
    offered = points[seeds]
    constant = np.einsum("ij,ij->i", offered, offered) + spread[seeds].astype(points.dtype)
    offered *= -2
    for start in range(0, len(others), TILE):
        some = others[start : start + TILE]
        rows = points[some]
        products = rows @ offered.T
        products += constant
        best = products.argmin(axis=1)
        found = products[np.arange(len(some)), best] + np.einsum("ij,ij->i", rows, rows)
        better = found < cost[some]
        cost[some[better]], seed[some[better]] = found[better], seeds[best[better]]
