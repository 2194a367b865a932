"""The lightest cut that parts a cluster into two roughly equal halves."""

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.clustering.chameleon.graph import Graph, Neighborhoods
from dbcluster.clustering.chameleon.partition import contracted, partition, refine

COARSEST = 96  # vertices; few enough for a dense eigenvector
LEAST_HALF = 0.25  # of the rows, as in Karypis, Han and Kumar


def bisection(around: Neighborhoods, vertices: Ints) -> tuple[float, float]:
    """The weight of the cut edges, and their number in rows. Both are 0 if there is nothing to cut."""
    start, target, weight = around.graph
    start = start.astype(np.int64)
    vertices = np.sort(vertices)
    count, degree = len(vertices), start[vertices + 1] - start[vertices]
    source = np.repeat(np.arange(count), degree)
    edge = np.arange(len(source)) + (start[vertices] - degree.cumsum() + degree)[source]
    place = np.full(len(start), count, np.uint32)
    place[vertices] = np.arange(count)
    inside = place[target[edge]] < count
    source, edge = source[inside], edge[inside]
    if not len(edge):
        return 0.0, 0.0
    graph = Graph(
        np.searchsorted(source, np.arange(count + 1)).astype(np.uint32), place[target[edge]], weight[edge]
    )
    mass = around.mass[vertices]
    volume = np.bincount(source, graph.weight, count).astype(np.float64)
    group = partition(graph, mass, volume, COARSEST)
    groups = int(group.max()) + 1
    side = _spectral_halves(contracted(graph, group, groups), np.bincount(group, mass).astype(np.float64))[
        group
    ]
    refine(graph, mass, side, LEAST_HALF * mass.sum())
    cut = side[source] < side[graph.target]
    rows = around.votes[edge] * np.sqrt(mass[source] * mass[graph.target])
    return float(graph.weight[cut].sum()), float(rows[cut].sum())


def _spectral_halves(graph: Graph, mass: Floats) -> Ints:
    """The lightest balanced cut along the Fiedler vector."""
    count = len(mass)
    weights = np.zeros((count, count))
    weights[np.repeat(np.arange(count), np.diff(graph.start)), graph.target] = graph.weight
    laplacian = np.diag(weights.sum(axis=1)) - weights
    fiedler = np.linalg.eigh(laplacian / np.sqrt(np.outer(mass, mass)))[1][:, 1] / np.sqrt(mass)
    order = np.argsort(fiedler, kind="stable")
    cuts = laplacian[np.ix_(order, order)].cumsum(axis=0).cumsum(axis=1).diagonal()[:-1]
    share = mass[order].cumsum()[:-1] / mass.sum()
    imbalance = np.maximum(LEAST_HALF - np.minimum(share, 1 - share), 0)
    return (np.argsort(order) > np.lexsort((cuts, imbalance))[0]).astype(np.int64)
