"""The parts and the links between them, as sums that stay valid when clusters merge."""

from typing import NamedTuple

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.clustering.chameleon.graph import Neighborhoods
from dbcluster.clustering.chameleon.partition import members, partition
from dbcluster.clustering.tuning import TUNING, Tuning
from dbcluster.jit import lean_kernel

PARTS_A_CLUSTER = 3

# The columns of a cluster's totals. A column's name ends in what it is weighted by.
ROWS, DENSITY_BY_ROWS, SQUARED_DENSITY_BY_ROWS, VOLUME, DENSITY_BY_VOLUME = range(5)
SAMPLE_SIZE, MEMBERS, THINNESS_BY_MEMBERS, INNER_WEIGHT, INNER_EDGES, COLUMNS = range(5, 11)
# The columns of a link. EDGES counts in rows, and CONTACT and OVERLAP in effective sample size.
WEIGHT, DENSITY_BY_WEIGHT, EDGES, CONTACT, OVERLAP = range(5)


class Parts(NamedTuple):
    part: Ints  # of each summary
    totals: Floats  # (parts, COLUMNS)
    ends: Ints  # (links, 2)
    links: Floats  # (links, 5)


def split(around: Neighborhoods, most: int, n_clusters: int | None, tuning: Tuning = TUNING) -> Parts:
    """Chameleon's first phase: many small parts, each within one cluster."""
    graph, mass = around.graph, around.mass
    wanted = max(min(most, int(np.minimum(mass / tuning.part_rows, 1).sum())), 4)
    wanted = max(wanted, PARTS_A_CLUSTER * (n_clusters or 0))
    volume = np.add.reduceat(graph.weight, graph.start[:-1]) + _inner_volume(around)
    part = partition(graph, np.sqrt(mass), volume, wanted, tuning.weak_edge)
    return summed(around, part)


def summed(around: Neighborhoods, part: Ints) -> Parts:
    count, mass = int(part.max()) + 1, around.mass
    room = min(len(around.votes), count * count) // 2
    totals, ends, links = np.zeros((count, COLUMNS)), np.empty((room, 2), np.int64), np.empty((room, 5))
    sample_size = around.sample_size
    vertices = np.empty((len(mass), 4))
    vertices[:, 0], vertices[:, 1] = around.log_density, np.sqrt(mass)
    vertices[:, 2] = np.sqrt(sample_size * (2 / around.neighbors))
    vertices[:, 3] = vertices[:, 2] * np.sqrt(around.bandwidth / mass)
    found = _sum(
        *around.graph, around.votes, vertices, mass, sample_size, around.thinness, _inner_volume(around),
        part, *members(part, count), np.full(count, -1), totals, ends, links,
    )  # fmt: skip
    return Parts(part, totals, ends[:found], links[:found])


def _inner_volume(around: Neighborhoods) -> Floats:
    """The weight of the edges among each summary's own rows."""
    return (around.mass - 1) / around.bandwidth


@lean_kernel
def _sum(
    start: Ints,
    target: Ints,
    weight: Floats,
    votes: Floats,
    vertices: Floats,
    mass: Floats,
    sample_size: Floats,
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
    """`vertices` holds the log density, then the factors that turn votes and weights into a link's counts."""
    found = 0
    for a in range(len(first)):
        v, own_links = first[a], found
        while v >= 0:
            log_density = vertices[v, 0]
            volume, density_by_volume = inner_volume[v], inner_volume[v] * log_density
            for edge in range(start[v], start[v + 1]):
                u = target[edge]
                b, edges = part[u], votes[edge] * vertices[v, 1] * vertices[u, 1]
                density_by_weight = weight[edge] * (log_density + vertices[u, 0]) / 2
                volume += weight[edge]
                density_by_volume += density_by_weight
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
                    links[link, DENSITY_BY_WEIGHT] += density_by_weight
                    links[link, EDGES] += edges
                    links[link, CONTACT] += votes[edge] * vertices[v, 2] * vertices[u, 2]
                    links[link, OVERLAP] += weight[edge] * vertices[v, 3] * vertices[u, 3]
            totals[a, ROWS] += mass[v]
            totals[a, DENSITY_BY_ROWS] += mass[v] * log_density
            totals[a, SQUARED_DENSITY_BY_ROWS] += mass[v] * log_density * log_density
            totals[a, VOLUME] += volume
            totals[a, DENSITY_BY_VOLUME] += density_by_volume
            totals[a, SAMPLE_SIZE] += sample_size[v]
            totals[a, MEMBERS] += 1
            totals[a, THINNESS_BY_MEMBERS] += thinness[v]
            v = following[v]
    return found
