"""DBCV, a validity index for clusters of any shape (Moulavi, Jaskowiak, Campello, Zimek and Sander 2014).

Two things that the paper leaves open are settled here. Equal rows of a cluster are one heavier point, and
ties in the spanning tree go to the shorter edge.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from dbcluster.arrays import Bools, Floats, Ints
from dbcluster.jit import kernel
from dbcluster.spatial.distances import distance_tiles
from dbcluster.spatial.spanning_tree import spanning_joins
from dbcluster.validity.sample import Sample


def dbcv(sample: Sample, factor: Floats) -> float | None:
    """From -1 to 1: each cluster's density separation from the others against its own density sparseness.

    A cluster counts `factor` times. Those with a factor of 0 serve only as neighbours.
    """
    sample = _distinct(sample).scored_first(factor)
    bounds = sample.bounds()
    size = np.add.reduceat(sample.stands_for, bounds[:-1])
    if len(size) < 2 or size.max() <= 1:
        return None
    core, inner, sparseness = np.zeros(len(sample)), np.ones(len(sample), np.bool_), np.zeros(len(size))
    for c, (start, stop) in enumerate(pairwise(bounds)):
        if stop - start > 1:
            points = sample.points[start:stop]
            core[start:stop] = _core_distances(points, sample.stands_for[start:stop])
            inner[start:stop], sparseness[c] = _inner_nodes(points, core[start:stop])

    cluster, core = np.repeat(np.arange(len(size)), np.diff(bounds))[inner], core[inner]
    separation, counts = np.full(len(size), np.inf), size * factor[sample.cluster[bounds[:-1]]]
    for start, tile in distance_tiles(sample.points[inner], upper=True):
        if not counts[cluster[start]]:
            break
        _lower_separation(tile, cluster[start:], core[start:], separation)
    larger = np.maximum(separation, sparseness)
    score = (separation - sparseness) / np.where((size > 1) & (larger > 0), larger, np.inf)
    return float(counts @ score / counts.sum())


def _distinct(sample: Sample) -> Sample:
    """Equal rows of a cluster pooled, sorted by cluster and then in a way that ignores the given order."""
    as_bytes = (sample.points + 0.0).view(f"V{sample.points[0].nbytes}")  # adding 0 turns -0.0 into 0.0
    sample = sample[np.argsort(as_bytes.ravel())].by_cluster()
    differs = (sample.points[1:] != sample.points[:-1]).any(axis=1) | (np.diff(sample.cluster) != 0)
    first = np.flatnonzero(np.concatenate([[True], differs]))
    return replace(sample[first], stands_for=np.add.reduceat(sample.stands_for, first))


def _core_distances(points: Floats, weight: Floats) -> Floats:
    """The power mean of each point's distances to the others, with exponent minus the dimension count."""
    core, dimensions = np.empty(len(points)), points.shape[1]
    for start, tile in distance_tiles(points):
        rows = slice(start, start + len(tile))
        np.fill_diagonal(tile[:, start:], np.inf)
        core[rows] = tile.min(axis=1)
        np.divide(core[rows, None], tile, out=tile)  # at most 1, so that the power cannot overflow
        tile **= dimensions
        core[rows] *= (tile @ weight / (weight.sum() - weight[rows])) ** (-1 / dimensions)
    return core


def _inner_nodes(points: Floats, core: Floats) -> tuple[Bools, float]:
    """The spanning tree's inner nodes, or all if it has none, and the longest edge between two of them."""
    edges, length = spanning_joins(points, core)
    inner = np.bincount(edges.ravel()) > 1
    between = length[inner[edges].all(axis=1)]
    return inner if inner.any() else ~inner, float((between if len(between) else length)[-1])


@kernel
def _lower_separation(tile: Floats, cluster: Ints, core: Floats, separation: Floats) -> None:
    """Lowers each cluster's separation to its least mutual reachability distance to another in the tile."""
    for i in range(len(tile)):
        least = separation[cluster[i]]
        for j in range(len(cluster) - 1, i, -1):
            if cluster[j] == cluster[i]:
                break
            reachability = max(tile[i, j], core[i], core[j])
            least = min(least, reachability)
            if reachability < separation[cluster[j]]:
                separation[cluster[j]] = reachability
        separation[cluster[i]] = least
