"""How far a row lies from the bulk of a cluster, against how far that cluster's rows usually do.

The distance to the nearest summary alone would not do: an outlier that was fitted is its own summary. So
each summary has a core distance, to the nearest few percent of a cluster's rows, and

    score = sqrt(distance to the summary^2 + its core distance^2) / the median of that in the cluster
"""

import numpy as np

from dbcluster.arrays import Floats
from dbcluster.model import Model
from dbcluster.spatial.balltree import build
from dbcluster.spatial.frame import Frame
from dbcluster.spatial.search import Queries, search
from dbcluster.summaries import as_counts

WITNESSES = 256  # evenly weighted rows that stand for each cluster
CORE_WITNESSES = 8  # the core distance is to these nearest ones: 3% of a cluster
LEAST_CLUSTER = 10  # rows, or more beside large clusters; fewer are outliers of the nearest real cluster
ORDINARY = 1.2  # within this many typical distances, any near summary serves as the nearest


def neighbourhoods(model: Model) -> Floats:
    """Two rows: each summary's core distance, and the typical distance that it is held against."""
    summaries, labels = as_counts(model.digest.scaled), model.clustering.labels
    weight = summaries.weight
    size = np.bincount(labels + 1, weight)[labels + 1]
    usual_size = np.average(size, weights=weight)
    solid = (labels >= 0) & (size >= max(LEAST_CLUSTER, np.sqrt(usual_size) / 2))
    if not solid.any():
        labels, size, solid = np.zeros_like(labels), np.full_like(size, weight.sum()), np.ones_like(solid)

    # Systematic sampling by weight, cluster after cluster.
    members = np.flatnonzero(solid)[np.argsort(labels[solid], kind="stable")]
    passed = np.floor(np.cumsum((weight * np.minimum(WITNESSES / size, 1))[members]) + 0.5)
    copies = np.minimum(np.diff(passed, prepend=0), CORE_WITNESSES).astype(np.int64)
    witnesses = np.repeat(members, copies)

    frame = Frame.around(summaries.mean, np.ones(summaries.dimensions))
    points = frame.place(summaries.mean)
    tree = build(points[witnesses], labels[witnesses], frame.precision)
    squared, found = search(tree, Queries.plain(points), min(CORE_WITNESSES, len(witnesses)))
    radius_squared = summaries.sse / weight
    core_squared = (squared * frame.unit**2 + radius_squared[witnesses[found]]).mean(axis=1)

    usual = np.sqrt(core_squared + radius_squared)
    order = members[np.lexsort((usual[members], labels[members]))]
    clusters, first = np.unique(labels[order], return_index=True)
    before = np.cumsum(weight[order]) - weight[order]
    median = np.zeros(labels.max() + 1)
    median[clusters] = usual[
        order[np.searchsorted(before, before[first] + size[order[first]] / 2, "right") - 1]
    ]
    # Where most rows of a cluster are equal, the finest spacing of the data has to serve.
    median[median == 0] = usual.min(where=usual > 0, initial=frame.unit)
    host = np.where(solid, labels, labels[witnesses[found[:, 0]]])
    return np.stack([np.sqrt(core_squared), median[host]])
