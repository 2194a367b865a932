"""The parts and the links between them, as sums that stay valid when clusters merge."""

from typing import NamedTuple

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.clustering.chameleon.graph import Neighborhoods
from dbcluster.clustering.chameleon.partition import members, partition
from dbcluster.jit import lean_kernel

PART_ROWS = 8.0  # fewer rows say little about a part's density
PARTS_A_CLUSTER = 3
MOST_WITNESSES = 8.0  # a summary blurs its rows, so it is never better evidence than this many of them

# The columns of a cluster's totals. A column's name ends in what it is weighted by.
ROWS, CLOSENESS_BY_ROWS, SQUARED_CLOSENESS_BY_ROWS, VOLUME, CLOSENESS_BY_VOLUME = range(5)
WITNESSES, MEMBERS, THINNESS_BY_MEMBERS, INNER_WEIGHT, INNER_EDGES = range(5, 10)
OUTER_WEIGHT, OUTER_CLOSENESS_BY_WEIGHT, COLUMNS = range(10, 13)
# The columns of a link. EDGES counts in rows, and CONTACT and OVERLAP in witnesses.
WEIGHT, CLOSENESS_BY_WEIGHT, EDGES, CONTACT, OVERLAP = range(5)


class Parts(NamedTuple):
    part: Ints  # of each summary
    totals: Floats  # (parts, COLUMNS)
    ends: Ints  # (links, 2)
    links: Floats  # (links, 5)


def split(around: Neighborhoods, most: int, n_clusters: int | None) -> Parts:
    """Chameleon's first phase: many small parts, each within one cluster."""
    graph, mass = around.graph, around.mass
    wanted = max(min(most, int(np.minimum(mass, PART_ROWS).sum() / PART_ROWS)), 4)
    volume = np.add.reduceat(graph.weight, graph.start[:-1]) + _inner_volume(around)
    part = partition(graph, np.sqrt(mass), volume, max(wanted, PARTS_A_CLUSTER * (n_clusters or 0)))
    return summed(around, part)


def summed(around: Neighborhoods, part: Ints) -> Parts:
    count, mass = int(part.max()) + 1, around.mass
    room = min(len(around.votes), count * count) // 2
    totals, ends, links = np.zeros((count, COLUMNS)), np.empty((room, 2), np.int64), np.empty((room, 5))
    witnesses = mass / (1 + (mass - 1) / MOST_WITNESSES)
    vertices = np.empty((len(mass), 4))
    vertices[:, 0], vertices[:, 1] = around.closeness, np.sqrt(mass)
    vertices[:, 2] = np.sqrt(witnesses * (2 / around.neighbors))
    vertices[:, 3] = vertices[:, 2] * np.sqrt(around.reach / mass)
    found = _sum(
        *around.graph, around.votes, vertices, mass, witnesses, around.thinness, _inner_volume(around),
        part, *members(part, count), np.full(count, -1), totals, ends, links,
    )  # fmt: skip
    return Parts(part, totals, ends[:found], links[:found])


def _inner_volume(around: Neighborhoods) -> Floats:
    """The weight of the edges among each summary's own rows."""
    return (around.mass - 1) / around.reach


@lean_kernel
def _sum(
    start: Ints,
    target: Ints,
    weight: Floats,
    votes: Floats,
    vertices: Floats,
    mass: Floats,
    witnesses: Floats,
    thinness: Floats,
    inner_volume: Floats,
    part: Ints,
    first: Ints,
    following: Ints,
    slot: Ints,
    totals: Floats,
    ends: Ints,
    links: Floats,
) -> int:
    """`vertices` holds the closeness, then the factors that turn votes and weights into the link's counts."""
    found = 0
    for a in range(len(first)):
        v, own_links = first[a], found
        while v >= 0:
            closeness = vertices[v, 0]
            volume, closeness_by_volume = inner_volume[v], inner_volume[v] * closeness
            for edge in range(start[v], start[v + 1]):
                u = target[edge]
                b, edges = part[u], votes[edge] * vertices[v, 1] * vertices[u, 1]
                closeness_by_weight = weight[edge] * (closeness + vertices[u, 0]) / 2
                volume += weight[edge]
                closeness_by_volume += closeness_by_weight
                if b == a:
                    totals[a, INNER_WEIGHT] += weight[edge] / 2
                    totals[a, INNER_EDGES] += edges / 2
                elif b > a:
                    if slot[b] < own_links:
                        slot[b], ends[found, 0], ends[found, 1] = found, a, b
                        for column in range(links.shape[1]):
                            links[found, column] = 0.0
                        found += 1
                    link = slot[b]
                    links[link, WEIGHT] += weight[edge]
                    links[link, CLOSENESS_BY_WEIGHT] += closeness_by_weight
                    links[link, EDGES] += edges
                    links[link, CONTACT] += votes[edge] * vertices[v, 2] * vertices[u, 2]
                    links[link, OVERLAP] += weight[edge] * vertices[v, 3] * vertices[u, 3]
            totals[a, ROWS] += mass[v]
            totals[a, CLOSENESS_BY_ROWS] += mass[v] * closeness
            totals[a, SQUARED_CLOSENESS_BY_ROWS] += mass[v] * closeness * closeness
            totals[a, VOLUME] += volume
            totals[a, CLOSENESS_BY_VOLUME] += closeness_by_volume
            totals[a, WITNESSES] += witnesses[v]
            totals[a, MEMBERS] += 1
            totals[a, THINNESS_BY_MEMBERS] += thinness[v]
            v = following[v]
    for link in range(found):
        for a in (ends[link, 0], ends[link, 1]):
            totals[a, OUTER_WEIGHT] += links[link, WEIGHT]
            totals[a, OUTER_CLOSENESS_BY_WEIGHT] += links[link, CLOSENESS_BY_WEIGHT]
    return found
