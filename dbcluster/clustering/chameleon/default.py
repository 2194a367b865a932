"""The default method, and the last steps that the published ones share with it."""

import numpy as np

from dbcluster.arrays import Bools
from dbcluster.clustering.chameleon.cut import evident, highest, judge
from dbcluster.clustering.chameleon.graph import Neighborhoods, neighborhoods
from dbcluster.clustering.chameleon.merge import Tree, components, merge
from dbcluster.clustering.chameleon.partition import refine
from dbcluster.clustering.chameleon.parts import Parts, split
from dbcluster.clustering.chameleon.scores import DEFAULT
from dbcluster.clustering.result import Clustering, Hierarchy, Request
from dbcluster.summaries import Summaries

PARTS = 500  # enough for a few in each of a hundred touching clusters


def chameleon(summaries: Summaries, request: Request, *, mutual: bool = False) -> Clustering:
    around = neighborhoods(summaries, request.n_neighbors, mutual)
    parts = split(around, PARTS, request.n_clusters)
    tree = merge(summaries, parts, DEFAULT)
    evidence, rank = judge(tree, around)
    undone = highest(rank, request.n_clusters) if request.n_clusters else evident(evidence)
    return clustering(around, parts, tree, undone)


def clustering(around: Neighborhoods, parts: Parts, tree: Tree, undone: Bools) -> Clustering:
    labels = components(tree.joins, undone, len(parts.totals))[parts.part]
    if undone[: len(tree.links)].any():
        refine(around.graph, around.mass, labels)
    return Clustering(labels, _hierarchy(parts, tree))


def _hierarchy(parts: Parts, tree: Tree) -> Hierarchy:
    """Heights from 0 that never fall. Unlinked clusters meet above all others, the farthest twice as high."""
    linked = len(tree.links)
    height = np.maximum.accumulate(tree.height[:linked] - tree.height[:1])
    if linked < len(tree.height):
        distance = tree.height[linked:]
        height = np.append(height, (height.max(initial=0) + 1) * (1 + distance / (distance[-1] or 1)))
    return Hierarchy(parts.part, tree.children, height)
