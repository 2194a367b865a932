"""Weighted k-means: Lloyd's iteration, started from Ward's clusters and from k-means++ seeds."""

from dataclasses import replace

import numpy as np

from dbcluster.arrays import Ints
from dbcluster.clustering.classic.agglomerative import ward
from dbcluster.clustering.classic.closest_pair import ward_joins
from dbcluster.clustering.dendrogram import from_joins, level_hierarchy
from dbcluster.clustering.result import Hierarchy, Partition, Request
from dbcluster.errors import ClusterError
from dbcluster.spatial.centres import nearest_centre
from dbcluster.summaries import Summaries

PIECES = 1024  # when Ward on all summaries would be slow, it runs on this many groups of them
SEEDING_WORK = 5e10  # or on fewer, if summaries · groups · dimensions would pass this
QUICK_WARD = 1e9  # summaries² · dimensions
MAX_RESTARTS = 10
RESTART_WORK = 500_000  # summaries · clusters · dimensions, shared by the restarts
MAX_WORK = 5e9  # the same product: a few seconds for each iteration
MAX_ITERATIONS = 100
TOLERANCE = 1e-5  # stop when an iteration lowers the SSE by a smaller share


def kmeans(summaries: Summaries, request: Request) -> Partition:
    """The lowest SSE of several starts. Without `n_clusters`, Ward's method gives the count."""
    _check_size(summaries, request.n_clusters or 1)
    random = np.random.default_rng(0)
    piece: Ints = np.arange(len(summaries))
    pieces = max(min(PIECES, int(SEEDING_WORK / summaries.mean.size)), 2 * (request.n_clusters or 1))
    if len(summaries) * summaries.mean.size > QUICK_WARD and pieces < len(summaries):
        piece = _seed(summaries, pieces, random)
    if not piece.any():  # all the means are equal
        return Partition(piece, level_hierarchy(piece))
    start = ward(summaries.pooled(piece), request).labels[piece]
    # A restart may spend a cluster on an outlier, which Ward's count leaves out.
    labels = (best_of_starts if request.n_clusters else iterate)(summaries, start, MAX_ITERATIONS)
    # The centres are the clusters, so no border needs further prototypes.
    return Partition(labels, _hierarchy(summaries, labels, piece), np.ones(len(labels), bool))


def best_of_starts(summaries: Summaries, labels: Ints, steps: int) -> Ints:
    """Lloyd's iteration from these labels and, as far as the work allows, from k-means++ seeds."""
    count, random = int(labels.max()) + 1, np.random.default_rng(0)
    restarts = min(MAX_RESTARTS, RESTART_WORK // (count * max(summaries.mean.size, 32 * len(summaries))))
    starts = [labels, *(_seed(summaries, count, random) for _ in range(restarts))]
    return min(
        (iterate(summaries, start, steps) for start in starts if start.max() + 1 == count),
        key=lambda labels: summaries.pooled(labels).sse.sum(),
    )


def iterate(summaries: Summaries, labels: Ints, steps: int, on_sphere: bool = False) -> Ints:
    """Lloyd's iteration. It stops short of a step that would empty a cluster."""
    sse = np.inf
    for _ in range(steps):
        centres = summaries.means(labels)
        if on_sphere:
            centres /= np.linalg.norm(centres, axis=1, keepdims=True).clip(1e-300)
        squared, moved = nearest_centre(summaries.mean, centres)
        if not np.bincount(moved, minlength=len(centres)).all():
            break
        labels, before, sse = moved, sse, (summaries.weight * squared).sum()
        if sse >= (1 - TOLERANCE) * before:
            break
    return labels


def _check_size(summaries: Summaries, count: int) -> None:
    if count * summaries.mean.size > MAX_WORK:
        raise ClusterError(
            f"method 'kmeans' takes at most {int(MAX_WORK / summaries.mean.size):,} clusters for "
            f"{len(summaries):,} summaries in {summaries.dimensions:,} dimensions. "
            "Lower n_clusters, or fit with a smaller max_summaries."
        )


def _seed(summaries: Summaries, count: int, random: np.random.Generator) -> Ints:
    """Each summary's nearest k-means++ seed. There are fewer seeds if the distinct means run out."""
    labels, squared = np.zeros(len(summaries), np.int64), np.full(len(summaries), np.inf)
    for label in range(count):
        reach = np.cumsum(summaries.weight * squared if label else summaries.weight)
        if reach[-1] == 0:
            break
        seed = np.searchsorted(reach, (1 - random.random()) * reach[-1])
        to_seed = nearest_centre(summaries.mean, summaries.mean[seed : seed + 1])[0]
        labels[to_seed < squared] = label
        squared = np.minimum(squared, to_seed)
    return labels


def _hierarchy(summaries: Summaries, labels: Ints, piece: Ints) -> Hierarchy:
    """Ward's merges inside each cluster and then between them, so that one cut gives the clusters."""
    _, member, part = np.unique(labels * len(piece) + piece, return_index=True, return_inverse=True)
    return replace(from_joins(*ward_joins(summaries.pooled(part), labels[member])), part=part)
