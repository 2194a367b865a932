"""Building, cutting and measuring a hierarchy."""

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.clustering.result import Hierarchy
from dbcluster.jit import kernel
from dbcluster.spatial.distances import ROUNDING, distance_tiles
from dbcluster.summaries import Summaries

EXACT_LEAVES = 10_000  # the cophenetic correlation of a larger hierarchy comes from a sample


def from_joins(joins: Ints, height: Floats) -> Hierarchy:
    """The hierarchy over single summaries in which merge i unites the clusters of the summaries joins[i].

    A merge that is lower than an earlier one is raised to that height.
    """
    children = np.empty((len(joins), 2), np.int64)
    _name_nodes(joins, np.arange(2 * len(joins) + 1), children)
    return Hierarchy(np.arange(len(joins) + 1), children, np.maximum.accumulate(height))


def cut(hierarchy: Hierarchy, k: int) -> Ints:
    """Each summary's cluster, from 0, once the last k - 1 merges are undone. At most one cluster a part."""
    parts = len(hierarchy.height) + 1
    merges = max(parts - k, 0)
    top = np.arange(parts + merges)
    _hand_down(_children(hierarchy)[:merges], parts, top)
    return np.unique(top[:parts], return_inverse=True)[1][hierarchy.part]


def node_totals(hierarchy: Hierarchy, of_parts: Floats) -> Floats:
    """For every node, leaves first, the sum of a quantity over the parts below it."""
    totals = np.concatenate([of_parts, np.zeros(len(hierarchy.height))])
    _add_up(_children(hierarchy), totals)
    return totals


def leaf_spans(hierarchy: Hierarchy) -> tuple[Ints, Ints]:
    """Where each node's leaves start and end, in the order in which a dendrogram draws them."""
    leaves = node_totals(hierarchy, np.ones(len(hierarchy.height) + 1))
    start = np.zeros(len(leaves), np.int64)
    _place(_children(hierarchy), leaves, start)
    return start, start + leaves.astype(np.int64)


def merge_sizes(hierarchy: Hierarchy, summaries: Summaries) -> tuple[Ints, Floats]:
    """The number of leaves and the weight of the rows under each merge."""
    parts = len(hierarchy.height) + 1
    leaves = node_totals(hierarchy, np.ones(parts))
    weight = node_totals(hierarchy, summaries.pooled(hierarchy.part).weight)
    return leaves[parts:].astype(np.int64), weight[parts:]


def sse_curve(hierarchy: Hierarchy, summaries: Summaries) -> Floats:
    """Entry k - 1 is the SSE of the rows when the hierarchy is cut into k clusters."""
    parts = summaries.pooled(hierarchy.part)
    if not len(parts):
        return np.empty(0)
    rise = np.zeros(len(parts))
    weight = node_totals(hierarchy, parts.weight)
    _sse_rises(_children(hierarchy), weight, parts.mean - parts.mean[0], np.arange(len(weight)), rise[1:])
    return parts.sse.sum() + np.cumsum(rise)[::-1]


def cpcc(hierarchy: Hierarchy, summaries: Summaries) -> float | None:
    """The correlation, over pairs of parts, of their centroids' distance with the height where they meet.

    A pair counts by the product of its weights. None if either quantity is constant.
    """
    if len(hierarchy.height) < 2 or hierarchy.height[0] == hierarchy.height[-1]:
        return None
    parts = summaries.pooled(hierarchy.part)
    order, step = _leaf_order(hierarchy)
    weight = parts.weight[order] / parts.weight.sum()
    if len(order) > EXACT_LEAVES:
        drawn, weight = _draw(weight, parts.mean[order])
        order, step = order[drawn], np.maximum.reduceat(step[: drawn[-1] + 1], np.r_[0, drawn[:-1] + 1])
    sums, meet = np.zeros(6), np.full(len(order), np.inf)
    for start, tile in distance_tiles(parts.mean[order], upper=True):
        _add_moments(tile, weight[start:], step[start:], meet[start:], sums)
    distance, height, distance_squared, height_squared, product = sums[1:] / sums[0]
    distance_variance, height_variance = distance_squared - distance**2, height_squared - height**2
    if distance_variance <= ROUNDING * distance_squared or height_variance <= ROUNDING * height_squared:
        return None
    spread = np.sqrt(distance_variance) * np.sqrt(height_variance)
    return float(np.clip((product - distance * height) / spread, -1, 1))


def _children(hierarchy: Hierarchy) -> Ints:
    return np.ascontiguousarray(hierarchy.children, np.int64).reshape(-1, 2)


def _leaf_order(hierarchy: Hierarchy) -> tuple[Ints, Floats]:
    """The leaves as a dendrogram draws them, and the height at which each meets the one before it.

    Any two leaves meet at the highest step between them.
    """
    parts, position = len(hierarchy.height) + 1, leaf_spans(hierarchy)[0]
    step = np.zeros(parts)
    step[position[_children(hierarchy)[:, 1]]] = hierarchy.height
    return np.argsort(position[:parts]), step


def _draw(share: Floats, centroids: Floats) -> tuple[Ints, Floats]:
    """Evenly spaced leaves, and the share each stands for. Far ones sway a correlation, so are favoured."""
    pull = share * ((centroids - share @ centroids) ** 2).sum(axis=1)
    chance = share + pull / (pull.sum() or 1)
    marks = (np.arange(EXACT_LEAVES) + np.random.default_rng(0).random(EXACT_LEAVES)) / EXACT_LEAVES
    reach = np.cumsum(chance)
    drawn, times = np.unique(np.searchsorted(reach, marks * reach[-1]), return_counts=True)
    return drawn, times * share[drawn] / chance[drawn]


@kernel
def _name_nodes(joins: Ints, parent: Ints, children: Ints) -> None:
    for merge in range(len(joins)):
        for side in range(2):
            node = joins[merge, side]
            while parent[node] != node:
                parent[node] = parent[parent[node]]
                node = parent[node]
            children[merge, side] = node
        parent[children[merge, 0]] = parent[children[merge, 1]] = len(joins) + 1 + merge


@kernel
def _hand_down(children: Ints, parts: int, top: Ints) -> None:
    for merge in range(len(children) - 1, -1, -1):
        top[children[merge, 0]] = top[children[merge, 1]] = top[parts + merge]


@kernel
def _add_up(children: Ints, totals: Floats) -> None:
    for merge in range(len(children)):
        totals[len(children) + 1 + merge] = totals[children[merge, 0]] + totals[children[merge, 1]]


@kernel
def _place(children: Ints, leaves: Floats, position: Ints) -> None:
    for merge in range(len(children) - 1, -1, -1):
        left, right = children[merge, 0], children[merge, 1]
        position[left] = position[len(children) + 1 + merge]
        position[right] = position[left] + int(leaves[left])


@kernel
def _sse_rises(children: Ints, weight: Floats, mean: Floats, slot: Ints, rise: Floats) -> None:
    """A node's mean overwrites that of its left child, in mean[slot[node]]."""
    for merge in range(len(children)):
        node, left, right = len(children) + 1 + merge, children[merge, 0], children[merge, 1]
        slot[node] = slot[left]
        share = weight[right] / weight[node]
        for k in range(mean.shape[1]):
            gap = mean[slot[right], k] - mean[slot[left], k]
            mean[slot[node], k] += share * gap
            rise[merge] += weight[left] * share * gap * gap


@kernel
def _add_moments(tile: Floats, weight: Floats, step: Floats, meet: Floats, sums: Floats) -> None:
    """`meet` holds the heights at which the last row's leaf met each later one. Few change between rows."""
    for i in range(len(tile)):
        highest = 0.0
        for j in range(i + 1, len(meet)):
            highest = max(highest, step[j])
            if meet[j] == highest:
                break
            meet[j] = highest
        share, distance, height = weight[i + 1 :], tile[i, i + 1 :], meet[i + 1 :]
        pairs = d = h = dd = hh = dh = 0.0
        for j in range(len(share)):
            pairs += share[j]
            d += share[j] * distance[j]
            h += share[j] * height[j]
            dd += share[j] * distance[j] * distance[j]
            hh += share[j] * height[j] * height[j]
            dh += share[j] * distance[j] * height[j]
        for moment, value in enumerate((pairs, d, h, dd, hh, dh)):
            sums[moment] += weight[i] * value
