"""Multilevel partitioning: coarsen the graph, then project the parts back and refine them."""

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.clustering.chameleon.graph import Graph, merged_edges
from dbcluster.jit import kernel

SHRINK = 1.7  # under 2, so that each level keeps a choice of mates
SWEEPS = 3


def partition(graph: Graph, size: Floats, parts: int) -> Ints:
    """Each vertex's part, for about `parts` well-knit parts."""
    levels, volume = [], np.bincount(graph.source, graph.weight)
    while len(size) > parts:
        start = np.searchsorted(graph.source, np.arange(len(size) + 1))
        group, order = np.full(len(size), -1), np.argsort(size, kind="stable")
        joins = len(size) - max(parts, int(len(size) / SHRINK))
        count = _coarsen(start, graph.target, graph.weight, order, volume, joins, group)
        if count == len(size):
            break
        levels.append((start, graph, size, group))
        graph = merged_edges(group[graph.source], group[graph.target], graph.weight, count)
        size, volume = np.bincount(group, size), np.bincount(group, volume)
    part = np.arange(len(size))
    for start, graph, size, group in reversed(levels):
        part = part[group]
        _refine(start, graph.target, graph.weight, size, np.bincount(part, size) / 2, part)
    return part


@kernel
def _coarsen(
    start: Ints, target: Ints, weight: Floats, order: Ints, volume: Floats, joins: int, group: Ints
) -> int:
    group_volume, count = np.zeros(len(group)), 0
    for v in order:
        if group[v] >= 0:
            continue
        mate, best = -1, 0.0
        for edge in range(start[v], start[v + 1] if joins > 0 else 0):
            u = target[edge]
            pull = weight[edge] / np.sqrt(volume[u] if group[u] < 0 else group_volume[group[u]])
            if u != v and pull > best:
                mate, best = u, pull
        if mate >= 0 and group[mate] >= 0:
            group[v] = group[mate]
        else:
            group[v] = count
            if mate >= 0:
                group[mate], group_volume[count] = count, volume[mate]
            count += 1
        group_volume[group[v]] += volume[v]
        joins -= mate >= 0
    return count


@kernel
def _refine(start: Ints, target: Ints, weight: Floats, size: Floats, spare: Floats, part: Ints) -> None:
    link = np.zeros(len(spare))
    for _ in range(SWEEPS):
        for v in range(len(part)):
            home = best = part[v]
            for edge in range(start[v], start[v + 1]):
                if target[edge] != v:
                    link[part[target[edge]]] += weight[edge]
            for edge in range(start[v], start[v + 1]):
                if link[part[target[edge]]] > link[best]:
                    best = part[target[edge]]
            for edge in range(start[v], start[v + 1]):
                link[part[target[edge]]] = 0
            if best != home and spare[home] >= size[v]:
                part[v] = best
                spare[home] -= size[v]
                spare[best] += size[v]
