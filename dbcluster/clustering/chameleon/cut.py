"""Which merges to undo. Undoing m of them leaves m + 1 clusters, wherever in the tree they are."""

import numpy as np

from dbcluster.arrays import Bools, Floats
from dbcluster.clustering.chameleon.graph import TAIL
from dbcluster.clustering.chameleon.merge import Tree
from dbcluster.clustering.chameleon.parts import ROWS
from dbcluster.clustering.dendrogram import node_totals
from dbcluster.clustering.tuning import Tuning

TERMS = "evidence", "size", "height"


def evident(tree: Tree, evidence: Floats, part_rows: Floats, tuning: Tuning) -> Bools:
    """The merges with evidence, and those that crossed empty space, unless they only took in a few rows."""
    rows = node_totals(tree.hierarchy(np.arange(len(part_rows))), part_rows)
    fewest = np.clip(rows[-1] / tuning.least_group, 1.5, tuning.least_group - 0.5)
    undone = np.append(evidence > 0, np.ones(len(tree.children) - len(evidence), np.bool_))
    return undone & (rows[tree.children].min(axis=1) >= fewest)


def rank_terms(tree: Tree, evidence: Floats) -> Floats:
    """Size counts beside evidence, so that a few far rows do not take one of the clusters asked for."""
    # The merges across empty space are as high as any, and the farther are the plainer.
    distance = tree.height[len(evidence) :]
    apart = (evidence.max(initial=0) + 1) * (1 + distance / (distance.max(initial=0) or 1))
    height = np.append(np.minimum(tree.height[: len(evidence)], TAIL / 2), np.full(len(apart), TAIL / 2))
    share = tree.totals[tree.children[:, 1], ROWS] / tree.totals[-1, ROWS]
    return np.column_stack([np.arcsinh(np.append(evidence, apart)), np.log(share), height])


def strongest(tree: Tree, evidence: Floats, n_clusters: int, tuning: Tuning) -> Bools:
    return highest(rank_terms(tree, evidence) @ tuning.rank, n_clusters)


def highest(rank: Floats, n_clusters: int) -> Bools:
    undone = np.zeros(len(rank), np.bool_)
    undone[np.argsort(-rank, kind="stable")[: n_clusters - 1]] = True
    return undone
