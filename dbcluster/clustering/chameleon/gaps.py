"""Groups that are too small for a neighbour graph to show, but far apart against their own size."""

import numpy as np

from dbcluster.arrays import Ints
from dbcluster.clustering.chameleon.merge import components
from dbcluster.spatial.spanning_tree import spanning_joins
from dbcluster.summaries import Summaries

FEW_SUMMARIES = 128


def with_plain_gaps(summaries: Summaries, found: Ints, gap: float) -> Ints:
    """The finest such groups in place of what was found, if they are more and hold most rows.

    All steps inside a group are `gap` times shorter than those between groups.
    """
    count = len(summaries)
    if count > FEW_SUMMARIES:
        return found
    joins, length = spanning_joins(summaries.mean)
    within = np.maximum(np.append(0, length[:-1]), summaries.diameter.max())
    for first in np.flatnonzero((within > 0) & (length > gap * within)):
        labels = components(joins, np.arange(count - 1) >= first, count)
        rows = np.bincount(labels, summaries.weight)
        real = rows[rows >= 2]
        if len(real) > found.max() + 1 and real.sum() > rows.sum() / 2:
            return labels
    return found
