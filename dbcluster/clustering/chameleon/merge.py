"""Chameleon's second phase: merge the linked pair of clusters with the best score, until one is left."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dbcluster.arrays import Bools, Floats, Ints
from dbcluster.clustering.chameleon.parts import (
    EDGES,
    INNER_EDGES,
    INNER_WEIGHT,
    ROWS,
    WEIGHT,
    Parts,
)
from dbcluster.clustering.chameleon.scores import height
from dbcluster.clustering.dendrogram import root
from dbcluster.clustering.result import Hierarchy
from dbcluster.clustering.tuning import TUNING, Tuning
from dbcluster.jit import inlined, lean_kernel
from dbcluster.spatial.spanning_tree import spanning_joins
from dbcluster.summaries import Summaries

FIRST, SEEN_BY, SEEN_AT = range(3)  # a cluster's first link end, and who last found it at which link


class Tree(NamedTuple):
    """Merge i makes node parts + i. The merges along links come first, then those across empty space."""

    children: Ints  # (parts - 1, 2), the heavier first
    joins: Ints  # (parts - 1, 2): a part from each side, where the two touch most
    height: Floats  # by the method's own score; for unlinked clusters, the distance between centroids
    links: Floats  # of the merges along links
    totals: Floats  # of each node

    def hierarchy(self, part: Ints) -> Hierarchy:
        """Heights from 0 that never fall. Unlinked clusters meet on top, the farthest twice as high."""
        linked = len(self.links)
        height = np.maximum.accumulate(self.height[:linked] - self.height[:1])
        if linked < len(self.height):
            distance = self.height[linked:]
            height = np.append(height, (height.max(initial=0) + 1) * (1 + distance / (distance[-1] or 1)))
        return Hierarchy(part, self.children, height)


def merge(
    summaries: Summaries,
    parts: Parts,
    rule: int,
    review: Callable[[Tree, int], None] | None = None,
    tuning: Tuning = TUNING,
) -> Tree:
    """`review` may change the totals of each new node before its links are scored."""
    count, links = len(parts.totals), len(parts.links)
    totals = np.zeros((2 * count - 1, parts.totals.shape[1]))
    totals[:count] = parts.totals
    children, joins = np.empty((2, count - 1, 2), np.int64)
    tree = Tree(children, joins, np.empty(count - 1), np.empty((count - 1, parts.links.shape[1])), totals)
    state = (
        parts.ends.flatten(), np.empty(2 * links, np.int64), np.full((len(totals), 3), -1),
        parts.ends.copy(), parts.links.copy(), np.full(2 * links + 2, np.inf),
    )  # fmt: skip
    done, weights = 0, (float(tuning.closeness), tuning.step / float(summaries.weight.sum()))
    while done < count - 1:
        stop = done + 1 if review else count - 1
        done = _merge(rule, weights, done, stop, *state, *tree)
        if done < stop:
            _join_unlinked(summaries, parts.part, tree, done)
            break
        if review:
            review(tree, count + done - 1)
    return tree._replace(links=tree.links[:done])


def components(joins: Ints, undone: Bools, parts: int) -> Ints:
    """Each part's cluster, from 0, under the joins that are not undone."""
    label = np.arange(parts)
    _components(joins, undone, label)
    return label


def _join_unlinked(summaries: Summaries, part: Ints, tree: Tree, done: int) -> None:
    """Finish the tree by single linkage between the centroids of the clusters that no edge joins."""
    count = len(tree.children) + 1
    label = components(tree.joins[:done], np.zeros(done, np.bool_), count)
    joins, length = spanning_joins(summaries.pooled(label[part]).mean)
    a_part = np.empty(count - done, np.int64)
    a_part[label] = np.arange(count)
    tree.joins[done:], tree.height[done:] = a_part[joins], length
    _adopt(tree.joins, done, np.arange(len(tree.totals)), tree.children, tree.totals)


@inlined
def _unite(a: int, b: int, step: int, children: Ints, totals: Floats) -> None:
    children[step, 0], children[step, 1] = (a, b) if totals[a, ROWS] >= totals[b, ROWS] else (b, a)
    for column in range(totals.shape[1]):
        totals[len(children) + 1 + step, column] = totals[a, column] + totals[b, column]


@inlined
def _enter(lowest: Floats, link: int, value: float) -> None:
    """`lowest` is a tournament tree over the links' heights, with the winner at 1."""
    node = len(lowest) // 2 + link
    while node and lowest[node] != value:
        lowest[node] = value
        value = min(value, lowest[node ^ 1])
        node >>= 1


@lean_kernel
def _merge(
    rule: int,
    weights: tuple[float, float],
    first: int,
    stop: int,
    owner: Ints,
    following: Ints,
    nodes: Ints,
    touching: Ints,
    links: Floats,
    lowest: Floats,
    children: Ints,
    joins: Ints,
    heights: Floats,
    merged_links: Floats,
    totals: Floats,
) -> int:
    """Link i has the ends 2i and 2i + 1, each in its owner's linked list. A spent link has no weight."""
    count, leaves = len(children) + 1, len(lowest) // 2
    for end in range(0 if first else len(owner)):
        following[end] = nodes[owner[end], FIRST]
        nodes[owner[end], FIRST] = end
    for step in range(first, stop):
        top = count + step
        for node in range(top - 1 if step else 0, top):
            end = nodes[node, FIRST]
            while end >= 0:
                if owner[end ^ 1] < node:
                    _enter(
                        lowest, end >> 1, height(rule, totals, node, owner[end ^ 1], links, end >> 1, weights)
                    )
                end = following[end]
        if lowest[1] == np.inf:
            return step
        best = 1
        while best < leaves:
            best = 2 * best + (lowest[2 * best + 1] < lowest[2 * best])
        best -= leaves
        a, b = owner[2 * best], owner[2 * best + 1]
        heights[step] = lowest[1]
        joins[step, 0], joins[step, 1] = touching[best, 0], touching[best, 1]
        for column in range(links.shape[1]):
            merged_links[step, column] = links[best, column]
        _unite(a, b, step, children, totals)
        totals[top, INNER_WEIGHT] += links[best, WEIGHT]
        totals[top, INNER_EDGES] += links[best, EDGES]
        links[best, WEIGHT] = 0.0
        _enter(lowest, best, np.inf)

        for side in range(2):
            after = nodes[children[step, side], FIRST]
            while after >= 0:
                end, after = after, following[after]
                link, other = end >> 1, owner[end ^ 1]
                if links[link, WEIGHT] == 0:
                    continue
                if nodes[other, SEEN_BY] != top:
                    nodes[other, SEEN_BY], nodes[other, SEEN_AT] = top, link
                    owner[end], following[end] = top, nodes[top, FIRST]
                    nodes[top, FIRST] = end
                    continue
                twin = nodes[other, SEEN_AT]
                if links[link, WEIGHT] > links[twin, WEIGHT]:
                    touching[twin, 0], touching[twin, 1] = touching[link, 0], touching[link, 1]
                for column in range(links.shape[1]):
                    links[twin, column] += links[link, column]
                links[link, WEIGHT] = 0.0
                _enter(lowest, link, np.inf)
    return stop


@lean_kernel
def _adopt(joins: Ints, done: int, parent: Ints, children: Ints, totals: Floats) -> None:
    for step in range(len(joins)):
        if step >= done:
            _unite(root(parent, joins[step, 0]), root(parent, joins[step, 1]), step, children, totals)
        parent[children[step, 0]] = parent[children[step, 1]] = len(joins) + 1 + step


@lean_kernel
def _components(joins: Ints, undone: Bools, label: Ints) -> None:
    for step in range(len(joins)):
        if not undone[step]:
            a, b = root(label, joins[step, 0]), root(label, joins[step, 1])
            label[max(a, b)] = min(a, b)
    found = 0
    for part in range(len(label)):  # a parent comes before its children, so it has its label by then
        is_root = label[part] == part
        label[part] = found if is_root else label[label[part]]
        found += is_root
