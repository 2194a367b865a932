"""Rebuilding a tree of wide rows, by exact search.

In many dimensions a descent often misses the nearest leaf. A rebuild that trusted those misses would raise
the threshold until unrelated rows merged.
"""

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.spatial.centres import nearest_centre
from dbcluster.summaries import Summaries

ROUNDS = 8
NARROWING = 0.7  # each round picks its seeds among this share of the last one's candidates


def condensed(summaries: Summaries, points: Floats, spread: Floats, keep: int) -> tuple[Summaries, float]:
    """At most `keep` summaries, and the largest squared distance that one was moved.

    `points` are the means near the origin, and `spread` their squared radii there. Seeds are picked in
    rounds, as in k-means|| (Bahmani and others 2012), and every other summary joins its nearest seed. The
    first rounds follow the weight, which evens out the sizes. The last go to whatever is still far from all.
    """
    count, weight = len(summaries), summaries.weight
    points = np.pad(points, ((0, 0), (0, 1)))  # a seed stands off in this dimension by its radius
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
    offered[:, -1] = np.sqrt(spread[seeds])
    found, best = nearest_centre(points, offered, precision=points.dtype.type)
    better = others[found[others] < cost[others]]
    cost[better], seed[better] = found[better], seeds[best[better]]
