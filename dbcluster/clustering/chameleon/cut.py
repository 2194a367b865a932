"""Which merges to undo. Undoing m of them leaves m + 1 clusters, wherever in the tree they are."""

import numpy as np

from dbcluster.arrays import Bools, Floats
from dbcluster.clustering.chameleon.evidence import Evidence
from dbcluster.clustering.chameleon.graph import LEAST_GROUP
from dbcluster.clustering.chameleon.merge import Tree

# Beside a far plainer split, one with hardly any evidence to spare is a chance dent in a curve.
DWARFED, MARGIN = 0.1, 0.5
CROWD = 3  # past this many clusters, another piece of their size is likely to be one more
MOST_LIKELY = 2.5  # the most evidence that it gains, or a thousand clusters would vouch for any piece

# With n_clusters given, the weights in a merge's rank, beside any evidence that it lacks:
PLAINER = 0.5  # the log of the evidence that it has to spare
SIZE = 0.6  # the log of its smaller side's share
HEIGHT = 0.55  # its height, which parts the large divisions from the lumps within them
HIGHEST = 8.5  # from this height it is a gap
STRAYS = 0.55  # the handicap of a side that is too small to be a cluster by itself


def evident(evidence: Evidence, rows: float) -> Bools:
    """The merges with enough evidence. As in Benjamini and Hochberg's test, each find lowers the bar."""
    strength = np.where(_strays(evidence.share, rows), -np.inf, evidence.strength)
    undone, before = strength > min(DWARFED * strength.max(initial=0), MARGIN), CROWD
    while (count := 1 + int(np.count_nonzero(undone))) > before:
        likely = min(np.log(count / CROWD), MOST_LIKELY) - np.abs(np.log(evidence.share * count))
        undone, before = undone | (strength + likely > 0), count
    return undone


def strongest(tree: Tree, evidence: Evidence, rows: float, n_clusters: int) -> Bools:
    """Size counts beside evidence, so that a few far rows do not take one of the clusters asked for."""
    strength, share, _ = evidence
    rank = np.minimum(strength, 0) + PLAINER * np.log1p(np.maximum(strength, 0)) + SIZE * np.log(share)
    linked = len(tree.links)
    rank[:linked] -= HEIGHT * np.maximum(HIGHEST - tree.height[:linked], 0)
    return highest(rank - STRAYS * _strays(share, rows), n_clusters)


def highest(rank: Floats, n_clusters: int) -> Bools:
    undone = np.zeros(len(rank), np.bool_)
    undone[np.argsort(-rank, kind="stable")[: n_clusters - 1]] = True
    return undone


def _strays(share: Floats, rows: float) -> Bools:
    return share < min((LEAST_GROUP - 0.5) / rows, 1 / LEAST_GROUP)
