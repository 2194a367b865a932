"""Which summaries are sparse background rather than part of their cluster."""

import numpy as np

from dbcluster.arrays import Bools, Floats, Ints
from dbcluster.clustering.chameleon.graph import Neighborhoods, neighborhoods
from dbcluster.summaries import Summaries

SPARSER = 0.43  # the log of how much further apart background rows lie than their cluster's: about 1.5 times
DEVIATIONS = 2.5  # a peaked cluster keeps its slopes: its own rows vary by this many deviations
ROUNDS = 7  # each widens a cluster's body, from its denser half outwards
NEIGHBORS_SAY = 0.8  # a summary's own closeness alone would mark every chance hole and every rim
SCATTERED_SHARE = 0.2  # a cluster under this share that is sparse and surrounds the others is background too


def background(summaries: Summaries, labels: Ints) -> Bools:
    mass, closeness = summaries.weight, _smoothed(neighborhoods(summaries))

    def mean(values: Floats, weight: Floats) -> Floats:
        return (np.bincount(labels, weight * values) / np.bincount(labels, weight).clip(1e-300))[labels]

    usual = mean(closeness, mass)
    body = closeness >= usual - 1e-9
    for _ in range(ROUNDS):
        usual = mean(closeness, mass * body)
        deviation = np.sqrt(mean((closeness - usual) ** 2, mass * body))
        body = closeness > usual - np.maximum(SPARSER, DEVIATIONS * deviation)
    clusters = summaries.pooled(labels)
    surrounds = (clusters.weight < SCATTERED_SHARE * mass.sum()) & (clusters.radius > clusters.total().radius)
    return ~body | (surrounds[labels] & (usual < np.average(usual, weights=mass) - SPARSER))


def _smoothed(around: Neighborhoods) -> Floats:
    start, target, weight = around.graph
    say = around.votes * weight**0.25  # nearly even, except across gaps
    nearby = np.add.reduceat(say * around.closeness[target], start[:-1]) / np.add.reduceat(say, start[:-1])
    return around.closeness + NEIGHBORS_SAY * (nearby - around.closeness)
