"""Groups that are too small for a neighbour graph to show, but far apart against their own size."""

from dataclasses import replace

import numpy as np

from dbcluster.clustering.chameleon.merge import components
from dbcluster.clustering.result import Clustering
from dbcluster.spatial.spanning_tree import spanning_joins
from dbcluster.summaries import Summaries

FEW_SUMMARIES = 128
PLAIN_GAP = 6  # times the longest step inside any group; chance parts even four rows so in few cases
GROUPED = 0.75  # of the rows must share their group with another


def with_plain_gaps(summaries: Summaries, found: Clustering) -> Clustering:
    """The finest such groups in place of what was found, if they are more."""
    count = len(summaries)
    if count > FEW_SUMMARIES:
        return found
    joins, length = spanning_joins(summaries.mean)
    within = np.maximum(np.append(0, length[:-1]), summaries.diameter.max())
    for first in np.flatnonzero((within > 0) & (length > PLAIN_GAP * within)):
        labels = components(joins, np.arange(count - 1) >= first, count)
        rows = np.bincount(labels, summaries.weight)
        real = rows[rows >= 2]
        if len(real) > found.labels.max() + 1 and real.sum() >= GROUPED * rows.sum():
            return replace(found, labels=labels)
    return found
