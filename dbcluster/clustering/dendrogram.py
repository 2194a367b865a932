"""Building, cutting and measuring a hierarchy."""

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.clustering.result import Hierarchy
from dbcluster.jit import inlined, kernel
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


def paired(first: Ints, second: Ints) -> Ints:
    """A number from 0 for each pair that occurs."""
    return np.unique(first.astype(np.int64) * (second.max(initial=0) + 1) + second, return_inverse=True)[1]


def roots(parent: Ints) -> Ints:
    """The root of each node of a forest, in which a root is its own parent."""
    while not np.array_equal(parent, above := parent[parent]):
        parent = above
    return parent


def dense(labels: Ints) -> Ints:
    """The same partition, numbered from 0 without holes."""
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]


def cut(hierarchy: Hierarchy, k: int) -> Ints:
    """Each summary's cluster, from 0, once the last k - 1 merges are undone. At most one cluster a part."""
    parts = len(hierarchy.height) + 1
    merges = max(parts - k, 0)
    top = np.arange(parts + merges)
    _hand_down(_children(hierarchy)[:merges], parts, top)
    return dense(top[:parts])[hierarchy.part]


def conformed(hierarchy: Hierarchy, labels: Ints) -> Hierarchy:
    """The hierarchy rearranged so that one cut gives the labels: merges inside clusters, then between them.

    Leaves that a border runs through are split. Pieces of a cluster meet at the height where they did.
    """
    count = int(labels.max()) + 1
    pairs, part = np.unique(hierarchy.part * count + labels, return_inverse=True)
    if (
        len(pairs) == len(hierarchy.height) + 1
        and len(np.unique(cut(hierarchy, count) * count + labels)) == count
    ):
        return hierarchy
    # For each node, one new leaf of each cluster below it.
    below: list[dict[int, int]] = [{} for _ in range(len(hierarchy.height) + 1)]
    inside, between, group = [], [], list(range(count))
    for leaf, pair in enumerate(pairs.tolist()):
        below[pair // count][pair % count] = leaf
    for (a, b), height in zip(hierarchy.children.tolist(), hierarchy.height.tolist(), strict=True):
        fewer, more = sorted((below[a], below[b]), key=len)
        between.append((*next(iter(fewer.items())), *next(iter(more.items())), height))
        for label, leaf in fewer.items():
            if more.setdefault(label, leaf) != leaf:
                inside.append((leaf, more[label], height))
        below.append(more)
    shared = np.flatnonzero(np.diff(pairs // count) == 0).tolist()
    within_leaves = [(pairs[i] % count, i, pairs[i + 1] % count, i + 1, 0.0) for i in shared]
    top = inside[-1][2] if inside else 0.0
    for one, leaf, other, other_leaf, height in within_leaves + between:
        if (one := root.py_func(group, one)) != (other := root.py_func(group, other)):  # type: ignore[attr-defined]
            group[one] = other
            inside.append((leaf, other_leaf, top + max(height, top / 8) if top else height))
    joins = np.array(inside).reshape(-1, 3)
    tree = from_joins(joins[:, :2].astype(np.int64), joins[:, 2])
    return Hierarchy(part, tree.children, tree.height)


def level_hierarchy(part: Ints, height: float = 0.0) -> Hierarchy:
    """A balanced hierarchy whose leaves all meet at one height."""
    merges = int(part.max(initial=0))
    return Hierarchy(part, np.arange(2 * merges).reshape(-1, 2), np.full(merges, height))


def node_totals(hierarchy: Hierarchy, of_parts: Floats) -> Floats:
    """For every node, leaves first, the sum of a quantity over the parts below it."""
    totals = np.concatenate([of_parts, np.zeros((len(hierarchy.height), *of_parts.shape[1:]))])
    _add_up(_children(hierarchy), totals.reshape(len(totals), -1))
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


@inlined
def root(parent: Ints, node: int) -> int:
    """The root of a node in a union-find forest."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@kernel
def _name_nodes(joins: Ints, parent: Ints, children: Ints) -> None:
    for merge in range(len(joins)):
        for side in range(2):
            children[merge, side] = root(parent, joins[merge, side])
        parent[children[merge, 0]] = parent[children[merge, 1]] = len(joins) + 1 + merge


@kernel
def _hand_down(children: Ints, parts: int, top: Ints) -> None:
    for merge in range(len(children) - 1, -1, -1):
        top[children[merge, 0]] = top[children[merge, 1]] = top[parts + merge]


@kernel
def _add_up(children: Ints, totals: Floats) -> None:
    for merge in range(len(children)):
        for k in range(totals.shape[1]):
            totals[len(children) + 1 + merge, k] = (
                totals[children[merge, 0], k] + totals[children[merge, 1], k]
            )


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
