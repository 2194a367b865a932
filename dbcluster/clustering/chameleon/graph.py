"""The neighbour graph of the summaries, weighted so that it stands for a graph of their rows."""

import math
from typing import NamedTuple

import numpy as np

from dbcluster.arrays import Bools, Floats, Ints
from dbcluster.clustering.tuning import SIGMAS, TUNING, Tuning
from dbcluster.jit import lean_kernel
from dbcluster.spatial.neighbors import nearest_neighbors
from dbcluster.summaries import Summaries

FLAT = 3  # up to this many dimensions, a few thousand summaries show the density
MOST_WIDENING = 4  # the most by which rows that come in clumps multiply the neighbour count
PROBES = 64  # summaries that are sampled for the typical distance to each neighbour
TAIL = 20.0  # past exp(-TAIL) overlaps fall by a power law, so that wide gaps stay comparable
NEAREST = 1e-3  # of the typical spacing: nearer summaries would have unbounded weights


class Graph(NamedTuple):
    """Vertex v's edges are start[v] to start[v + 1]. Each edge is listed from both ends.

    The indices are unsigned, which spares every look-up numba's test for a negative one.
    """

    start: Ints
    target: Ints
    weight: Floats


class Neighborhoods(NamedTuple):
    """The graph, and what each summary's neighbours say about it. Lengths are in typical spacings."""

    graph: Graph
    votes: Floats  # for each edge: 1 if both ends chose it, and less if only one did
    mass: Floats
    sample_size: Floats  # the rows that a summary is worth as evidence, since it blurs them
    bandwidth: Floats
    log_density: Floats  # for each dimension: minus the log of the distance between rows
    thinness: Floats  # 1 / the intrinsic dimension: 1 on a curve, 1/2 on a surface
    neighbors: int
    regularity: float  # 0 for rows that fell at random, up to 1 for evenly spaced ones


def neighborhoods(
    summaries: Summaries, n_neighbors: int | None = None, mutual: bool = False, tuning: Tuning = TUNING
) -> Neighborhoods:
    """With `mutual`, an edge that only one end chose counts only where there is no other."""
    count, mass = len(summaries), summaries.weight
    distance, index, near, profile = _neighbors(summaries, n_neighbors, tuning)
    unit = profile[near - 1]
    dimension = float(np.clip(1 / max(unit / profile[:near].mean() - 1, 1e-9), 1, summaries.dimensions))
    extent = SIGMAS**2 * summaries.sse / unit / unit / dimension / mass
    bandwidth, log_density, thinness, rough, nearest = np.empty((5, count))
    _measure(distance, index, near, unit, mass, extent, bandwidth, thinness, nearest)
    overlap = np.empty(index.shape)
    _overlap(distance, index, unit, dimension, tuning.sharpness, mass, bandwidth, overlap, rough, log_density)
    overlap *= overlap  # a broad kernel steadies the density, and a sharp one shows narrow gaps

    start, both = np.zeros(count + 2, np.uint32), np.empty(index.shape, np.bool_)
    edges = _count_edges(index, both, start)
    target, weight, votes = np.empty(edges, np.uint32), np.empty(edges), np.empty(edges, np.float32)
    _list_edges(
        index, both, overlap, np.sqrt(mass / bandwidth), 1e-6 if mutual else 0.5, start, target, weight, votes
    )
    graph = Graph(start[:-1], target, weight)
    regularity = _regularity(nearest[mass == 1], count, summaries.dimensions)
    sample_size = mass / (1 + (mass - 1) / tuning.part_rows)
    return Neighborhoods(
        graph, votes, mass, sample_size, bandwidth, log_density, thinness, index.shape[1], regularity
    )


def _neighbors(
    summaries: Summaries, n_neighbors: int | None, tuning: Tuning
) -> tuple[Floats, Ints, int, Floats]:
    """Distances and indices, how many of them tell the spacing, and the typical distance to each.

    Where the typical distance jumps, the rows come in tight clumps. A large clump may be a cluster, so the
    spacing is that within it. A small one is a repeated measurement, so it takes more neighbours to see past.
    """
    count = len(summaries)
    usual = max(3, round(tuning.neighbors_per_log * math.log(count)))

    def search(widening: int) -> tuple[Floats, Ints, int, Floats]:
        k = min(n_neighbors or max(usual, min(usual * widening, int(count / tuning.part_rows))), count - 1)
        distance, index = nearest_neighbors(summaries.mean, k)
        probes = np.sort(distance[:: 1 + count // PROBES], axis=0)
        profile = probes[len(probes) // 2]
        floor = NEAREST * profile[-1] or distance.max() or 1.0
        return distance, index.astype(np.uint32), k, np.maximum(profile, floor)

    if summaries.dimensions == 1:  # chance gaps are widest on a line
        return search(MOST_WIDENING)
    distance, index, k, profile = search(1)
    jumps = np.flatnonzero(profile[1:] > tuning.gap * profile[:-1])
    if n_neighbors or not len(jumps):
        return distance, index, k, profile
    clump = int(jumps[-1]) + 2
    if clump * summaries.weight.mean() >= tuning.least_group:
        return distance, index, min(clump - 1, int(tuning.least_group) - 1), profile
    return search(min(clump, MOST_WIDENING))


def _regularity(nearest: Floats, count: int, columns: int) -> float:
    """How much less the log distance to the nearest row varies than among rows that fell at random."""
    if not len(nearest):
        return 0.0
    centred = nearest - nearest.sum() / len(nearest)
    variance, by_chance = (centred @ centred + 1) / len(nearest), np.pi**2 / 6 / columns**2
    # Summaries of several rows are evenly spaced whatever the rows are, so only single rows speak.
    return float(max(0.0, 1 - variance / by_chance) * max(0.0, 2 * len(nearest) / count - 1))


@lean_kernel
def _measure(
    distance: Floats,
    index: Ints,
    near: int,
    unit: float,
    mass: Floats,
    extent: Floats,
    bandwidth: Floats,
    thinness: Floats,
    nearest: Floats,
) -> None:
    """A summary of many rows reaches no further than its rows do, or those of the summaries around it."""
    for i in range(len(mass)):
        total, widest = 0.0, extent[i]
        for rank in range(near):
            total += distance[i, rank]
            widest = max(widest, extent[index[i, rank]])
        spacing = max(total / near / unit, NEAREST)
        bandwidth[i] = min(spacing, np.sqrt(spacing * spacing / mass[i] + widest))
        # The farther neighbours of a small group lie outside it, which would pass for a curve.
        inner, total = (2 * near + 2) // 3, NEAREST * unit
        for rank in range(inner):
            total += distance[i, rank]
        thinness[i] = max(distance[i, inner - 1] * inner / total - 1, 0.0)
        nearest[i] = np.log(max(distance[i, 0] / unit, NEAREST) / spacing)


@lean_kernel
def _overlap(
    distance: Floats,
    index: Ints,
    unit: float,
    dimension: float,
    sharpness: float,
    mass: Floats,
    bandwidth: Floats,
    overlap: Floats,
    rough: Floats,
    log_density: Floats,
) -> None:
    for i in range(len(mass)):
        rows = mass[i]
        for rank in range(index.shape[1]):
            j, length = index[i, rank], distance[i, rank] / unit
            decay = sharpness * length * length / (bandwidth[i] * bandwidth[j])
            overlap[i, rank] = np.exp(-min(decay, TAIL / 2)) * np.sqrt(TAIL / max(2 * decay, TAIL))
            rows += mass[j] * overlap[i, rank]
        rough[i] = np.log(rows) / dimension - np.log(bandwidth[i])
    for i in range(len(mass)):
        total, say = rough[i], 1.0
        for rank in range(index.shape[1]):
            total += overlap[i, rank] * rough[index[i, rank]]
            say += overlap[i, rank]
        log_density[i] = total / say


@lean_kernel
def _count_edges(index: Ints, both: Bools, start: Ints) -> int:
    """Leaves vertex v's first edge in start[v + 1], from where listing its edges moves it on."""
    for i in range(len(index)):
        start[i + 2] += index.shape[1]
        for rank in range(index.shape[1]):
            j, found = index[i, rank], 0
            for other in range(index.shape[1]):
                found += index[j, other] == np.uint32(i)
            both[i, rank] = found > 0
            start[j + 2] += 1 - found
    for i in range(2, len(start)):
        start[i] += start[i - 1]
    return start[-1]


@lean_kernel
def _list_edges(
    index: Ints,
    both: Bools,
    overlap: Floats,
    pull: Floats,
    one_way: float,
    start: Ints,
    target: Ints,
    weight: Floats,
    votes: Floats,
) -> None:
    for i in range(len(index)):
        for rank in range(index.shape[1]):
            j, vote = index[i, rank], 1.0 if both[i, rank] else one_way
            edge, strength = start[i + 1], vote * pull[i] * pull[j] * overlap[i, rank]
            target[edge], weight[edge], votes[edge] = j, strength, vote
            start[i + 1] += 1
            if not both[i, rank]:
                edge = start[j + 1]
                target[edge], weight[edge], votes[edge] = i, strength, vote
                start[j + 1] += 1
