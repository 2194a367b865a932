"""The neighbour graph of the summaries, weighted so that it stands for a graph of their rows."""

import math
from typing import NamedTuple

import numpy as np

from dbcluster.arrays import Bools, Floats, Ints
from dbcluster.jit import lean_kernel
from dbcluster.spatial.neighbors import nearest_neighbors
from dbcluster.summaries import Summaries

NEIGHBORS_PER_LOG = 2.0  # a random graph stays connected from about ln(vertices) neighbours
MOST_WIDENING = 4  # the factor by which one column, or rows that come in clumps, raise the neighbour count
PROBES = 64  # summaries that are sampled for the typical distance to each neighbour
JUMP = 3.0  # a neighbour that is typically this many times further than the last lies outside a clump
LEAST_GROUP = 5  # rows; a smaller clump is a repeated measurement, and a larger one may be a cluster
FEW_POINTS = 8  # so few distinct rows are kinds, not a lattice
SPREAD = 3.0  # a summary's rows reach about this many standard deviations
SHARPNESS = 2.0  # the overlap of two summaries falls to exp(-SHARPNESS) at one reach
TAIL = 20.0  # past exp(-TAIL) overlaps fall by a power law, so that wide gaps stay comparable
SMOOTHING = 0.3  # the say of an overlapping neighbour in a summary's closeness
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
    reach: Floats  # the kernel's bandwidth
    closeness: Floats  # minus the log of the distance between rows
    thinness: Floats  # 1 / the local dimension: 1 on a curve, 1/2 on a surface
    neighbors: int
    outline: float  # the thinness of the table as a whole: low for a cloud, high for a long and fuzzy tube
    regularity: float  # 0 for rows that fell at random, up to 1 for evenly spaced ones


def neighborhoods(
    summaries: Summaries, n_neighbors: int | None = None, mutual: bool = False
) -> Neighborhoods:
    """With `mutual`, an edge that only one end chose counts only where there is no other."""
    count, mass = len(summaries), summaries.weight
    distance, index, near, profile = _neighbors(summaries, n_neighbors)
    unit = profile[near - 1]
    dimension = float(min(summaries.dimensions, 1 / max(unit / profile[:near].mean() - 1, 1e-9)))
    dimension = max(dimension, 1.0)
    variance = np.einsum("ij->i", summaries.ssd) / unit / unit / dimension / mass
    reach, closeness, thinness, rough, nearest = np.empty((5, count))
    usual = n_neighbors or _usual_neighbors(count)
    _measure(distance, index, usual, near, unit, mass, variance, reach, thinness, nearest)
    overlap = np.empty(index.shape)
    _overlap(distance, index, unit, dimension, mass, reach, overlap, rough, closeness)

    start, both = np.zeros(count + 2, np.uint32), np.empty(index.shape, np.bool_)
    edges = _count_edges(index, both, start)
    target, weight, votes = np.empty(edges, np.uint32), np.empty(edges), np.empty(edges, np.float32)
    _list_edges(
        index, both, overlap, np.sqrt(mass / reach), 1e-6 if mutual else 0.5, start, target, weight, votes
    )
    graph = Graph(start[:-1], target, weight)
    regularity = _regularity(nearest[mass == 1], count, summaries.dimensions)
    outline = _outline(summaries.mean, unit, near)
    return Neighborhoods(graph, votes, mass, reach, closeness, thinness, index.shape[1], outline, regularity)


def _neighbors(summaries: Summaries, n_neighbors: int | None) -> tuple[Floats, Ints, int, Floats]:
    """Distances and indices, how many of them tell the spacing, and the typical distance to each."""
    count = len(summaries)
    usual = _usual_neighbors(count)

    def search(widening: int) -> tuple[Floats, Ints, int, Floats]:
        k = min(n_neighbors or max(usual, min(usual * widening, count // 8)), count - 1)
        distance, index = nearest_neighbors(summaries.mean, k)
        index = index.astype(np.uint32)
        probes = np.sort(distance[:: 1 + count // PROBES], axis=0)
        profile = probes[len(probes) // 2]
        return distance, index, k, np.maximum(profile, NEAREST * profile[-1] or distance.max() or 1.0)

    distance, index, k, profile = search(MOST_WIDENING if summaries.dimensions == 1 else 1)
    if count <= FEW_POINTS and summaries.weight.min() >= LEAST_GROUP:
        return distance, index, 1, profile
    jumps = np.flatnonzero(profile[1:] > JUMP * profile[:-1])
    if n_neighbors or not len(jumps) or summaries.dimensions == 1:
        return distance, index, k, profile
    clump = int(jumps[-1]) + 2
    if clump * summaries.weight.mean() > LEAST_GROUP:
        return distance, index, min(clump - 1, LEAST_GROUP), profile
    return search(min(clump, MOST_WIDENING))


def _usual_neighbors(count: int) -> int:
    return max(3, round(NEIGHBORS_PER_LOG * math.log(count)))


def _outline(points: Floats, unit: float, near: int) -> float:
    """How fast distance grows with the number of neighbours, from `near` of them to the whole table."""
    probes = points[:: 1 + len(points) // PROBES]
    # Any fixed pairing will do that does not follow the order of the rows.
    steps = (probes - probes[np.arange(len(probes)) * 7 % len(probes) - 1]) / unit
    across = np.sort(np.einsum("ij,ij->i", steps, steps))[len(steps) // 2]
    return float(np.log(max(across, 1.0)) / 2 / np.log(1 + len(points) / near))


def _regularity(nearest: Floats, count: int, columns: int) -> float:
    """How much less the log distance to the nearest row varies than among rows that fell at random."""
    if len(nearest) < 0.9 * count:  # summaries of several rows are evenly spaced whatever the rows are
        return 0.0
    centred = nearest - nearest.sum() / len(nearest)
    variance, by_chance = (centred @ centred + 1) / len(nearest), np.pi**2 / 6 / columns**2
    return float(max(0.0, 1 - 1.5 * variance / by_chance))


@lean_kernel
def _measure(
    distance: Floats,
    index: Ints,
    usual: int,
    near: int,
    unit: float,
    mass: Floats,
    variance: Floats,
    reach: Floats,
    thinness: Floats,
    nearest: Floats,
) -> None:
    for i in range(len(mass)):
        total, rows, widest, used = 0.0, 0.0, variance[i], 0
        while used < near and (used < usual or rows < near):  # only light summaries need extra neighbours
            total, rows = total + distance[i, used], rows + mass[index[i, used]]
            widest = max(widest, variance[index[i, used]])
            used += 1
        spacing = max(total / used / unit, NEAREST)
        reach[i] = spacing
        # Repeated rows with no spread around them are lattice points, each standing for its whole cell.
        if widest > 0 or len(mass) <= FEW_POINTS:
            reach[i] = min(spacing, np.sqrt(spacing * spacing / np.sqrt(mass[i]) + SPREAD * SPREAD * widest))
        thinness[i] = min(max(distance[i, used - 1] / unit / spacing - 1, 0.0), 1.5)
        nearest[i] = np.log(max(distance[i, 0] / unit, NEAREST) / spacing)


@lean_kernel
def _overlap(
    distance: Floats,
    index: Ints,
    unit: float,
    dimension: float,
    mass: Floats,
    reach: Floats,
    overlap: Floats,
    rough: Floats,
    closeness: Floats,
) -> None:
    for i in range(len(mass)):
        rows = mass[i]
        for rank in range(index.shape[1]):
            j, length = index[i, rank], distance[i, rank] / unit
            decay = SHARPNESS * length * length / (reach[i] * reach[j])
            overlap[i, rank] = np.exp(-min(decay, TAIL)) * TAIL / max(decay, TAIL)
            rows += mass[j] * overlap[i, rank]
        rough[i] = np.log(rows) / dimension - np.log(reach[i])
    for i in range(len(mass)):
        total, say = rough[i], 1.0
        for rank in range(index.shape[1]):
            total += SMOOTHING * overlap[i, rank] * rough[index[i, rank]]
            say += SMOOTHING * overlap[i, rank]
        closeness[i] = total / say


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
