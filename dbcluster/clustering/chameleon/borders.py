"""Redraw the borders between clusters one summary at a time, since parts straddle them."""

import numpy as np

from dbcluster.arrays import Bools, Floats, Ints
from dbcluster.clustering.chameleon.graph import Neighborhoods
from dbcluster.jit import lean_kernel

ROUNDS = 12  # a border moves about one neighbourhood in each
FIT = 2.0  # the weight of how well a summary's density fits a cluster, beside its neighbours' votes
MOST_FIT = 3.0  # however good, a fit must not carry a summary across a gap
MOST_SAY = 2.0  # nor must the votes of much denser neighbours
DISTINCT = 2.0  # densities tell clusters apart once their squared difference is this many variances
LEAST_VARIANCE = 0.01  # of closeness: its error, which even a perfectly even cluster has


def settle(around: Neighborhoods, labels: Ints) -> None:
    """Denser neighbours have more say, which draws borders into valleys. Clusters keep half their rows."""
    mass, closeness = around.mass, around.closeness
    rows = np.bincount(labels, mass)
    mean = np.bincount(labels, mass * closeness) / rows
    variance = np.bincount(labels, mass * (closeness - mean[labels]) ** 2) / rows + LEAST_VARIANCE
    pull, unsettled = np.zeros(len(rows)), np.ones(len(mass), np.bool_)
    _settle(
        *around.graph, mass, closeness, np.exp(closeness), mean, variance, rows / 2, pull, unsettled, labels
    )


@lean_kernel
def _settle(
    start: Ints,
    target: Ints,
    weight: Floats,
    mass: Floats,
    closeness: Floats,
    say: Floats,
    mean: Floats,
    variance: Floats,
    spare: Floats,
    pull: Floats,
    unsettled: Bools,
    labels: Ints,
) -> None:
    for _ in range(ROUNDS):
        for v in range(len(labels)):
            if not unsettled[v]:
                continue
            unsettled[v], home, foreign = False, labels[v], 0
            for edge in range(start[v], start[v + 1]):
                foreign += labels[target[edge]] != home
            if not foreign or spare[home] < mass[v]:
                continue
            for edge in range(start[v], start[v + 1]):
                pull[labels[target[edge]]] += np.sqrt(weight[edge]) * min(
                    say[target[edge]], MOST_SAY * say[v]
                )
            best, staying = 0.0, pull[home]
            for edge in range(start[v], start[v + 1]):
                other = labels[target[edge]]
                if pull[other] > 0 and other != home:
                    gain = np.log(pull[other] / staying)
                    step, scatter = mean[other] - mean[home], variance[other] + variance[home]
                    if step * step > DISTINCT * scatter:
                        gain += min(FIT * step * (closeness[v] - mean[home] - step / 2) / scatter, MOST_FIT)
                    if gain > best:
                        best, labels[v] = gain, other
                pull[other] = 0.0
            if labels[v] != home:
                spare[home] -= mass[v]
                spare[labels[v]] += mass[v]
                for edge in range(start[v], start[v + 1]):
                    unsettled[target[edge]] = True
