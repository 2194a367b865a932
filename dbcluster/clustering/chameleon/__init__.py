"""Chameleon (Karypis, Han and Kumar 1999) on weighted summaries: graph, partition, merge, cut."""

import numpy as np

from dbcluster.clustering.chameleon.cut import attach, standing_out, strongest
from dbcluster.clustering.chameleon.graph import neighbor_graph
from dbcluster.clustering.chameleon.merge import merge
from dbcluster.clustering.chameleon.partition import partition
from dbcluster.clustering.result import Clustering, Hierarchy, Request
from dbcluster.summaries import Summaries

__all__ = ["chameleon", "karypis", "rock", "shatovska"]

PARTS = 300
PART_ROWS = 8  # fewer rows say little about a part's density


def chameleon(summaries: Summaries, request: Request) -> Clustering:
    mass = summaries.weight
    graph, loops, closeness = neighbor_graph(summaries, request.n_neighbors)
    parts = max(2, int(min(PARTS, np.minimum(mass / PART_ROWS, 1).sum())), 3 * (request.n_clusters or 0))
    part = partition(graph, np.sqrt(mass), parts)
    count = int(part.max()) + 1
    pair = part[graph.source] * count + part[graph.target]
    cut, cut_closeness = (
        np.bincount(pair, graph.weight * factor, count * count).reshape(count, count) / mass.sum()
        for factor in (1, (closeness[graph.source] + closeness[graph.target]) / 2)
    )
    columns = (mass, loops, loops * closeness, mass * closeness, np.ones(len(mass)))
    totals = np.array([np.bincount(part, column) for column in columns]) / mass.sum()
    totals[1:3] += cut.sum(axis=1), cut_closeness.sum(axis=1)
    totals[4] *= mass.sum()
    centre = summaries.pooled(part).mean
    distance = np.array([np.linalg.norm(centre - point, axis=1) for point in centre])
    tree = merge(cut, cut_closeness, distance, totals)
    if request.n_clusters:
        label = strongest(tree, request.n_clusters)
    else:
        label = standing_out(tree, np.log(totals[0] / totals[1]) + 1.7)
    height = np.maximum.accumulate(tree.height - tree.height[0])
    return Clustering(attach(label, cut, distance)[part], Hierarchy(part, tree.children, height))


karypis = shatovska = rock = chameleon
