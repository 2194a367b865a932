"""Which merges to undo. Undoing m of them leaves m + 1 clusters, wherever in the tree they are."""

import numpy as np

from dbcluster.arrays import Bools, Floats
from dbcluster.clustering.chameleon.evidence import Evidence
from dbcluster.clustering.chameleon.graph import LEAST_GROUP

CROWD = 3  # past this many clusters, another piece of their size is likely to be one more
DISCOVERY = 0.82  # the evidence that such a piece gains, for each factor e in the number of clusters
SIZE = 0.279  # with n_clusters given, the weight of a piece's log share beside its evidence
PLAINER = 0.276  # and of the log of evidence that is more than enough
STRAYS = 0.638  # and the handicap of a piece that is too small to be a cluster by itself


def evident(evidence: Evidence, rows: float) -> Bools:
    """The merges with enough evidence. As in Benjamini and Hochberg's test, each find lowers the bar."""
    strength = np.where(_strays(evidence.share, rows), -np.inf, evidence.strength)
    undone, before = strength > 0, CROWD
    while (count := 1 + np.count_nonzero(undone)) > before:
        likely = np.log(count / CROWD) - np.abs(np.log(evidence.share * count))
        undone, before = undone | (strength + DISCOVERY * likely > 0), count
    return undone


def strongest(evidence: Evidence, rows: float, n_clusters: int) -> Bools:
    """Size counts beside evidence, so that a few far rows do not take one of the clusters asked for."""
    strength, share, _ = evidence
    rank = np.minimum(strength, 0) + PLAINER * np.log1p(np.maximum(strength, 0)) + SIZE * np.log(share)
    return highest(rank - STRAYS * _strays(share, rows), n_clusters)


def highest(rank: Floats, n_clusters: int) -> Bools:
    undone = np.zeros(len(rank), np.bool_)
    undone[np.argsort(-rank, kind="stable")[: n_clusters - 1]] = True
    return undone


def _strays(share: Floats, rows: float) -> Bools:
    return share < min((LEAST_GROUP - 0.5) / rows, 1 / LEAST_GROUP)
