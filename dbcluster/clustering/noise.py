"""Which summaries are sparse background rather than part of their cluster."""

import numpy as np

from dbcluster.arrays import Bools, Ints
from dbcluster.clustering.chameleon.graph import neighborhoods
from dbcluster.summaries import Summaries

SPARSER = 1.7  # background rows lie this many times further apart than their cluster's


def background(summaries: Summaries, labels: Ints) -> Bools:
    closeness = neighborhoods(summaries).closeness
    usual = np.bincount(labels, summaries.weight * closeness) / np.bincount(labels, summaries.weight)
    return closeness < usual[labels] - np.log(SPARSER)
