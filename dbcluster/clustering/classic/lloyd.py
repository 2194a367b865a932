"""Weighted k-means: Lloyd's iteration, started from Ward's clusters and from k-means++ seeds."""

from dataclasses import replace

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.clustering.classic.agglomerative import ward
from dbcluster.clustering.classic.closest_pair import ward_joins
from dbcluster.clustering.dendrogram import from_joins
from dbcluster.clustering.result import Clustering, Hierarchy, Request
from dbcluster.errors import ClusterError
from dbcluster.jit import kernel
from dbcluster.parallel import slices
from dbcluster.spatial.distances import steps_per_call
from dbcluster.summaries import Summaries

PIECES = 1024  # when Ward on all summaries would be slow, it runs on this many groups of them
SEEDING_WORK = 5e10  # or on fewer, if summaries · groups · dimensions would pass this
QUICK_WARD = 1e9  # summaries² · dimensions
MAX_RESTARTS = 10
RESTART_WORK = 500_000  # summaries · clusters · dimensions, shared by the restarts
MAX_WORK = 5e9  # the same product: a few seconds for each iteration
MAX_ITERATIONS = 100
TOLERANCE = 1e-5  # stop when an iteration lowers the SSE by a smaller share


def kmeans(summaries: Summaries, request: Request) -> Clustering:
    """The lowest SSE of several starts. Without `n_clusters`, Ward's method gives the count."""
    _check_size(summaries, request.n_clusters or 1)
    random = np.random.default_rng(0)
    piece: Ints = np.arange(len(summaries))
    pieces = max(min(PIECES, int(SEEDING_WORK / summaries.mean.size)), 2 * (request.n_clusters or 1))
    if len(summaries) * summaries.mean.size > QUICK_WARD and pieces < len(summaries):
        piece = _seed(summaries, pieces, random)
    if not piece.any():  # all the means are equal
        return Clustering(piece, Hierarchy(piece, np.empty((0, 2), np.int64), np.empty(0)))
    starts = [ward(summaries.pooled(piece), request).labels[piece]]
    count = int(starts[0].max()) + 1
    if request.n_clusters:  # a restart may spend a cluster on an outlier, which Ward's count leaves out
        restarts = min(MAX_RESTARTS, RESTART_WORK // (count * summaries.mean.size))
        starts += [_seed(summaries, count, random) for _ in range(restarts)]
    labels = min(
        (_iterate(summaries, start) for start in starts if start.max() + 1 == count),
        key=lambda labels: summaries.pooled(labels).sse.sum(),
    )
    return Clustering(labels, _hierarchy(summaries, labels, piece))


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
        _claim(summaries.mean, summaries.mean[seed : seed + 1], label, labels, squared)
    return labels


def _iterate(summaries: Summaries, labels: Ints) -> Ints:
    """Lloyd's iteration. It stops short of a step that would empty a cluster."""
    sse = np.inf
    for _ in range(MAX_ITERATIONS):
        centres = summaries.pooled(labels).mean
        moved, squared = np.zeros_like(labels), np.full(len(labels), np.inf)
        for part in slices(len(labels), steps_per_call(centres.size)):
            _claim(summaries.mean[part], centres, 0, moved[part], squared[part])
        if not np.bincount(moved, minlength=len(centres)).all():
            break
        labels, before, sse = moved, sse, (summaries.weight * squared).sum()
        if sse >= (1 - TOLERANCE) * before:
            break
    return labels


def _hierarchy(summaries: Summaries, labels: Ints, piece: Ints) -> Hierarchy:
    """Ward's merges inside each cluster and then between them, so that one cut gives the clusters."""
    _, member, part = np.unique(labels * len(piece) + piece, return_index=True, return_inverse=True)
    parts, clusters = summaries.pooled(part), summaries.pooled(labels)
    # One more coordinate sets the clusters farther apart than any merge inside one can be high.
    apart = 2 * np.sqrt(summaries.total().sse[0] / parts.weight.min()) or 1.0
    lifted = np.column_stack([parts.mean, apart * labels[member]])
    joins, height = ward_joins(Summaries.of_rows(lifted, parts.weight))
    inside = len(parts) - len(clusters)
    upper_joins, height[inside:] = ward_joins(clusters)
    joins[inside:] = np.searchsorted(labels[member], upper_joins)
    return replace(from_joins(joins, height), part=part)


@kernel
def _claim(points: Floats, centres: Floats, first_label: int, labels: Ints, squared: Floats) -> None:
    """Relabel each point that is nearer to one of the centres than `squared` says."""
    for i in range(len(points)):
        best, label = squared[i], labels[i]
        for centre in range(len(centres)):
            distance = 0.0
            for k in range(points.shape[1]):
                distance += (points[i, k] - centres[centre, k]) ** 2
            if distance < best:
                best, label = distance, first_label + centre
        squared[i], labels[i] = best, label
