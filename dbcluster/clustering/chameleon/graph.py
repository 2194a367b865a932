"""The neighbour graph of the summaries, weighted by their mass and spread."""

from typing import NamedTuple

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.spatial.neighbors import nearest_neighbors
from dbcluster.summaries import Summaries

SPREAD = 3.5  # a summary's rows reach about this many standard deviations


class Graph(NamedTuple):
    """Each edge is listed from both of its ends, in order of source."""

    source: Ints
    target: Ints
    weight: Floats


def merged_edges(source: Ints, target: Ints, weight: Floats, count: int) -> Graph:
    """The graph on `count` vertices in which parallel edges are added up."""
    pair, slot = np.unique(source.astype(np.int64) * count + target, return_inverse=True)
    return Graph(pair // count, pair % count, np.bincount(slot, weight))


def neighbor_graph(summaries: Summaries, n_neighbors: int | None) -> tuple[Graph, Floats, Floats]:
    """The graph, the weight of the edges inside each summary, and each summary's log closeness."""
    count, mass = len(summaries), summaries.weight
    k = n_neighbors or max(3, round(2 * np.log(count)) * (4 if summaries.dimensions == 1 else 1))
    distance, index = nearest_neighbors(summaries.mean, min(k, count - 1))
    unit = np.median(distance[:, -1]) or distance.max() or 1.0
    distance = np.maximum(distance / unit, 1e-3)
    growth = np.median(np.log(distance[:, -1:] / distance).mean(axis=1))
    dimension = np.clip(1 / max(growth, 1e-9), 1, summaries.dimensions)
    spacing, variance = distance.mean(axis=1), (summaries.radius / unit) ** 2 / dimension
    reach = np.sqrt(spacing**2 / np.sqrt(mass) + SPREAD**2 * variance)
    reach = np.where(variance > 0, np.minimum(spacing, reach), spacing)
    pair_reach = reach[:, None] * reach[index]
    overlap = np.exp(-np.minimum(2 * distance**2 / pair_reach, 25))
    closeness = np.log(mass + (mass[index] * overlap).sum(axis=1)) / dimension - np.log(reach)
    weight = (np.median(reach) * np.sqrt(mass[:, None] * mass[index] / pair_reach) * overlap).ravel()
    source, target = np.repeat(np.arange(count), index.shape[1]), index.ravel()
    graph = merged_edges(np.r_[source, target], np.r_[target, source], np.r_[weight, weight], count)
    return graph, 2 * (mass - 1) * np.median(reach) / reach, closeness
