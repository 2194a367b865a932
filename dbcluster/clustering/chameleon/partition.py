"""Multilevel partitioning: coarsen the graph, then project the parts back and refine them."""

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.clustering.chameleon.graph import Graph
from dbcluster.jit import lean_kernel

SHRINK = 3.0  # the factor by which each level has fewer vertices
SWEEPS = 2  # a third round of moves changes next to nothing


def partition(graph: Graph, size: Floats, volume: Floats, parts: int, weak: float = 0.0) -> Ints:
    """Each vertex's part. There are about `parts` well-knit ones, or more where only weak edges join them.

    An edge is weak if it has less than that share of the volume at both of its ends.
    """
    levels = []
    while len(size) > parts:
        count = len(size)
        group, grouped = np.full(count, -1), np.zeros((2, count))
        joins = count - max(parts, int(count / SHRINK))
        groups = _match(*graph, size.argsort(kind="stable"), size, volume, weak, joins, group, grouped)
        if groups == count:
            break
        levels.append((graph, size, group))
        size, volume = grouped[0, :groups], grouped[1, :groups]
        if groups > parts:
            graph = contracted(graph, group, groups)
    part = np.arange(len(size))
    for graph, size, group in reversed(levels):
        part = part[group]
        refine(graph, size, part)
    return part


def refine(graph: Graph, size: Floats, part: Ints, least: float = 0.0) -> None:
    """Move vertices to the part that they are most linked to. Parts keep `least`, or else half their size."""
    held = np.bincount(part, size)
    spare = held - least if least else held / 2
    _move(*graph, size, spare, np.zeros(len(spare)), part)


def contracted(graph: Graph, group: Ints, groups: int) -> Graph:
    """The graph between the groups."""
    start, target, weight = (
        np.zeros(groups + 1, np.uint32),
        np.empty_like(graph.target),
        np.empty_like(graph.weight),
    )
    _contract(*graph, group, *members(group, groups), np.full(groups, -1), start, target, weight)
    return Graph(start, target[: start[-1]], weight[: start[-1]])


def members(group: Ints, groups: int) -> tuple[Ints, Ints]:
    """Linked lists: each group's first vertex and each vertex's follower, with -1 at the end."""
    first, following = np.full(groups, -1), np.empty_like(group)
    _chain(group, first, following)
    return first, following


@lean_kernel
def _chain(group: Ints, first: Ints, following: Ints) -> None:
    for v in range(len(group)):
        following[v] = first[group[v]]
        first[group[v]] = v


@lean_kernel
def _match(
    start: Ints,
    target: Ints,
    weight: Floats,
    order: Ints,
    size: Floats,
    volume: Floats,
    weak: float,
    joins: int,
    group: Ints,
    grouped: Floats,
) -> int:
    """Smallest first, each vertex joins the neighbour or group with the heaviest edge for its volume."""
    groups = 0
    for v in order:
        if group[v] >= 0:
            continue
        mate, best = -1, 0.0
        for edge in range(start[v], start[v + 1] if joins > 0 else 0):
            u = target[edge]
            pull = weight[edge] * weight[edge] / (volume[u] if group[u] < 0 else grouped[1, group[u]])
            if pull > best and weight[edge] > weak * min(volume[u], volume[v]):
                mate, best = u, pull
        home = groups
        if mate >= 0:
            joins -= 1
            if group[mate] >= 0:
                home = group[mate]
            else:
                group[mate], grouped[0, home], grouped[1, home] = home, size[mate], volume[mate]
        group[v] = home
        grouped[0, home] += size[v]
        grouped[1, home] += volume[v]
        groups += home == groups
    return groups


@lean_kernel
def _contract(
    start: Ints,
    target: Ints,
    weight: Floats,
    group: Ints,
    first: Ints,
    following: Ints,
    slot: Ints,
    new_start: Ints,
    new_target: Ints,
    new_weight: Floats,
) -> None:
    edges = 0
    for a in range(len(first)):
        v = first[a]
        while v >= 0:
            for edge in range(start[v], start[v + 1]):
                b = group[target[edge]]
                if b != a:
                    if slot[b] < new_start[a]:
                        slot[b], new_target[edges], new_weight[edges] = edges, b, 0.0
                        edges += 1
                    new_weight[slot[b]] += weight[edge]
            v = following[v]
        new_start[a + 1] = edges


@lean_kernel
def _move(
    start: Ints, target: Ints, weight: Floats, size: Floats, spare: Floats, link: Floats, part: Ints
) -> None:
    for _ in range(SWEEPS):
        for v in range(len(part)):
            home = best = part[v]
            staying = leaving = 0.0
            for edge in range(start[v], start[v + 1]):
                same = part[target[edge]] == home
                staying += weight[edge] if same else 0.0
                leaving += 0.0 if same else weight[edge]
            if leaving <= staying or spare[home] < size[v]:
                continue
            for edge in range(start[v], start[v + 1]):
                link[part[target[edge]]] += weight[edge]
            for edge in range(start[v], start[v + 1]):
                other = part[target[edge]]
                if other != home and link[other] > staying:
                    best, staying = other, link[other]
                link[other] = 0.0
            part[v] = best
            spare[home] -= size[v]
            spare[best] += size[v]
