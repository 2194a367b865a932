"""Chameleon's second phase: merge the pair of clusters that is best connected and closest, until one is left."""

from typing import NamedTuple

import numpy as np

from dbcluster.arrays import Floats, Ints

CLOSENESS, DENSITY = 5.0, 13.0  # the weights of these terms beside interconnectivity
LARGE, WIDEST_STEP = 0.3, 0.7  # the density term counts fully from this share, up to this difference
APART = 15.0  # the height at which unconnected clusters merge


class Tree(NamedTuple):
    children: Ints  # the heavier child first
    height: Floats
    valley: Floats  # how much sparser the boundary is than the clusters on either side
    share: Floats  # of the rows, for each node


def merge(cut: Floats, cut_closeness: Floats, distance: Floats, totals: Floats) -> Tree:
    """`totals` has the rows: share, volume, volume * closeness, share * closeness, summaries."""
    cut, cut_closeness, distance, totals = (x.copy() for x in (cut, cut_closeness, distance, totals))
    share, volume, volume_closeness, share_closeness, members = totals
    count = len(cut)
    node, alive, shares = np.arange(count), np.ones(count, bool), list(share)

    def heights(a: int) -> Floats:
        small, own, density = np.minimum(share[a], share), volume_closeness / volume, share_closeness / share
        inside = (
            np.minimum(own[a], own) + 2 * (volume_closeness[a] + volume_closeness) / (volume[a] + volume)
        ) / 3
        step = np.minimum(1, small / LARGE) * np.minimum(WIDEST_STEP, abs(density[a] - density))
        with np.errstate(all="ignore"):
            joined = (
                np.log(small / cut[a]) + CLOSENESS * (inside - cut_closeness[a] / cut[a]) + DENSITY * step
            )
        row = np.where(cut[a] > 0, joined, 1e3 + np.log(distance[a] + 1e-300) + np.log(small) / 2)
        row[a] = np.inf
        return np.where(alive, row, np.inf)

    table = np.array([heights(a) for a in range(count)])
    children, height, valley = np.empty((count - 1, 2), np.int64), np.empty(count - 1), np.zeros(count - 1)
    for step in range(count - 1):
        a, b = sorted(divmod(int(table.argmin()), count), key=lambda i: -share[i])
        children[step], height[step], node[a] = (node[a], node[b]), min(table[a, b], APART), count + step
        if cut[a, b] > 0:
            depth = (volume_closeness / volume)[[a, b]].min() - cut_closeness[a, b] / cut[a, b]
            valley[step] = 1.25 * min(2, depth * np.sqrt(cut[a, b] / (volume / members)[[a, b]].min()))
        totals[:, a] += totals[:, b]
        shares.append(share[a])
        for links in (cut, cut_closeness):
            links[a] = links[:, a] = links[a] + links[b]
        distance[a] = distance[:, a] = np.minimum(distance[a], distance[b])
        alive[b], table[b], table[:, b] = False, np.inf, np.inf
        table[a] = table[:, a] = heights(a)
    return Tree(children, height, valley, np.array(shares))
