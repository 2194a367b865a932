"""The default method, and the last steps that the published ones share with it."""

import numpy as np

from dbcluster.arrays import Bools
from dbcluster.clustering.chameleon.borders import settle
from dbcluster.clustering.chameleon.cut import evident, strongest
from dbcluster.clustering.chameleon.evidence import Evidence, weigh
from dbcluster.clustering.chameleon.gaps import with_plain_gaps
from dbcluster.clustering.chameleon.graph import Neighborhoods, neighborhoods
from dbcluster.clustering.chameleon.merge import Tree, components, merge
from dbcluster.clustering.chameleon.parts import Parts, split
from dbcluster.clustering.chameleon.scores import STEPS, VALLEYS
from dbcluster.clustering.result import Clustering, Hierarchy, Request
from dbcluster.summaries import Summaries

PARTS = 400  # enough for a few in each of a hundred touching clusters
CROWDED = 4  # clusters with fewer parts each may have been missed, so the parts are made this much finer


def chameleon(summaries: Summaries, request: Request, *, mutual: bool = False) -> Clustering:
    around = neighborhoods(summaries, request.n_neighbors, mutual)
    rows, most = float(summaries.weight.sum()), PARTS
    while True:
        parts = split(around, most, request.n_clusters)
        tree, evidence = merged(summaries, around, parts)
        if request.n_clusters:
            return clustering(around, parts, tree, strongest(tree, evidence, rows, request.n_clusters))
        undone = evident(evidence, rows)
        if np.count_nonzero(undone) * CROWDED < most or len(parts.totals) < most:
            return with_plain_gaps(summaries, clustering(around, parts, tree, undone))
        most *= CROWDED


def merged(summaries: Summaries, around: Neighborhoods, parts: Parts) -> tuple[Tree, Evidence]:
    """Keeping densities apart peels the core out of a peak, so that tree stands only if it shows a step."""
    for rule in STEPS, VALLEYS:
        tree = merge(summaries, parts, rule)
        evidence = weigh(tree, around)
        if evidence.stepped:
            break
    return tree, evidence


def clustering(around: Neighborhoods, parts: Parts, tree: Tree, undone: Bools) -> Clustering:
    labels = components(tree.joins, undone, len(parts.totals))[parts.part]
    if undone[: len(tree.links)].any():
        settle(around, labels)
    return Clustering(labels, _hierarchy(parts, tree))


def _hierarchy(parts: Parts, tree: Tree) -> Hierarchy:
    """Heights from 0 that never fall. Unlinked clusters meet above all others, the farthest twice as high."""
    linked = len(tree.links)
    height = np.maximum.accumulate(tree.height[:linked] - tree.height[:1])
    if linked < len(tree.height):
        distance = tree.height[linked:]
        height = np.append(height, (height.max(initial=0) + 1) * (1 + distance / (distance[-1] or 1)))
    return Hierarchy(parts.part, tree.children, height)
