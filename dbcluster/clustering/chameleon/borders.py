"""Redraw the borders between clusters one summary at a time, since parts straddle them."""

import numpy as np

from dbcluster.arrays import Bools, Floats, Ints
from dbcluster.clustering.chameleon.graph import Neighborhoods
from dbcluster.clustering.tuning import TUNING
from dbcluster.jit import lean_kernel

ROUNDS = 12  # a border moves about one neighbourhood in each


def settle(around: Neighborhoods, labels: Ints) -> None:
    """Denser neighbours have more say, which draws borders into valleys. Clusters keep half their rows."""
    mass, log_density = around.mass, around.log_density
    rows = np.bincount(labels, mass)
    mean = np.bincount(labels, mass * log_density) / rows
    variance = np.bincount(labels, mass * (log_density - mean[labels]) ** 2) / rows + 1 / around.neighbors**2
    pull, unsettled = np.zeros(len(rows)), np.ones(len(mass), np.bool_)
    _settle(
        *around.graph,
        mass,
        log_density,
        np.exp(log_density),
        mean,
        variance,
        rows / 2,
        pull,
        unsettled,
        labels,
    )


def disputed(around: Neighborhoods, labels: Ints) -> Bools:
    """The summaries that overlap one of another cluster, by more than a weak edge."""
    start, target, weight = around.graph
    source = np.repeat(np.arange(len(labels)), np.diff(start))
    foreign = np.add.reduceat(weight * (labels[source] != labels[target]), start[:-1])
    return np.asarray(foreign > TUNING.weak_edge * np.add.reduceat(weight, start[:-1]))


@lean_kernel
def _settle(
    start: Ints,
    target: Ints,
    weight: Floats,
    mass: Floats,
    log_density: Floats,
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
                pull[labels[target[edge]]] += np.sqrt(weight[edge]) / (1 + say[v] / say[target[edge]])
            best, staying = 0.0, pull[home]
            for edge in range(start[v], start[v + 1]):
                other = labels[target[edge]]
                if pull[other] > 0 and other != home:
                    gain = np.log(pull[other] / staying)
                    step, scatter = mean[other] - mean[home], variance[other] + variance[home]
                    gain += np.tanh(step * (log_density[v] - mean[home] - step / 2) / scatter) * min(
                        step * step / scatter, 2
                    )
                    if gain > best:
                        best, labels[v] = gain, other
                pull[other] = 0.0
            if labels[v] != home:
                spare[home] -= mass[v]
                spare[labels[v]] += mass[v]
                for edge in range(start[v], start[v + 1]):
                    unsettled[target[edge]] = True
