"""Says in a sentence how distinct a model's clusters are, and what to try if they are of no use.

A row's margin is how much nearer it is to its own cluster than to the next. It is on a border if that is
under a quarter of its cluster's median one. Where a cut goes through even density, that holds for an eighth
of the rows or more. Between two Gaussians it holds for 7% at four standard deviations, and for 1% at six.
"""

import numpy as np

from dbcluster.arrays import NOISE, Floats, Ints
from dbcluster.jit import kernel
from dbcluster.model import Model
from dbcluster.spatial.distances import distance_tiles
from dbcluster.summaries import Summaries, systematic_sample

BORDER = 0.25  # of the median margin
APART = 0.035  # of the rows on a border, as between Gaussians at nearly five standard deviations
SLICED = 0.105, 0.08  # a little under what even density gives, by centroids and by neighbours
DOMINANT = 0.95  # a cluster with this share of the rows leaves only outliers to the others
MOST_SUMMARIES = 1500  # that are compared

VERDICT = "Verdict: "  # how the note starts


def verdict(model: Model) -> str | None:
    """None for a model without rows."""
    if not len(model.digest.summaries):
        return None
    sizes, total = model.cluster_weights, model.digest.summaries.weight.sum()
    count, options = model.n_clusters, model.options
    if options.max_distance:  # gaps part these clusters by definition, and their sizes are the user's choice
        if count < 2 or sizes.max() >= DOMINANT * total:
            step = "lower" if sizes.sum() >= total / 2 else "higher"
            return VERDICT + f"there are hardly two clusters. Try a {step} max_distance."
        return VERDICT + "the clusters are plainly apart, by the gaps that max_distance asks for."
    if sizes.sum() < total / 2:
        return (
            VERDICT + "most rows are noise. Try without noise and min_cluster_size, or with fewer features."
        )
    if count == 1 and options.n_clusters == 1:
        return VERDICT + "there is one cluster, as n_clusters asks. Leave that out to look for more."
    if count == 1:
        return VERDICT + f"the rows are one cloud, with no distinct clusters. {_remedy(model)}"
    if sizes.max() >= DOMINANT * sizes.sum():
        return VERDICT + f"one cluster holds nearly all rows, and the others only a few. {_remedy(model)}"
    if 2 * count > model.digest.n_rows:
        return VERDICT + "most clusters are single rows. Try a lower n_clusters."
    shares = border_shares(model.digest.scaled, model.clustering.labels)
    if min(shares) < APART:
        return VERDICT + "the clusters are plainly apart."
    chance = np.sqrt(count / model.digest.n_rows) / 6  # among few rows, the borders find chance gaps
    if np.any(np.add(shares, chance) < SLICED):
        return VERDICT + "the clusters are overlapping: they have dense centres, but rows lie between them."
    return VERDICT + (
        "the clusters are slices of one cloud, with no valley between neighbours. They can serve as "
        "segments, but another border would do as well. For natural groups, try fewer or other features"
        + (", or leave out n_clusters." if options.n_clusters else ".")
    )


def is_verdict(note: str) -> bool:
    return note.startswith(VERDICT)


def _remedy(model: Model) -> str:
    space = model.digest.space
    if space.metric == "euclidean" and any(each.width > 16 for each in space.features):
        return "If the vectors are embeddings, try the cosine metric. Or give n_clusters."
    if model.options.n_clusters:
        return "For segments of useful sizes, try the method kmeans, or leave out extreme rows."
    return "Give n_clusters to cut it into segments, or try fewer or other features."


def border_shares(summaries: Summaries, labels: Ints) -> list[float]:
    """Two estimates: by centroids, which suits many dimensions, and by neighbours, which suits any shape."""
    summaries, labels = summaries[labels != NOISE], np.unique(labels[labels != NOISE], return_inverse=True)[1]
    clusters, weight = summaries.pooled(labels), summaries.weight
    if len(labels) > MOST_SUMMARIES:
        chosen, draws = np.unique(systematic_sample(weight, MOST_SUMMARIES), return_counts=True)
        summaries, labels, weight = summaries[chosen], labels[chosen], draws.astype(np.float64)
    present, labels = np.unique(labels, return_inverse=True)
    if len(present) < 2:
        return [0.0, 0.0]
    margins = _centroid_margins(summaries, labels, clusters[present]), _neighbour_margins(summaries, labels)
    return [_share_on_border(margin, spread, labels, weight) for margin, spread in margins]


def _centroid_margins(summaries: Summaries, labels: Ints, clusters: Summaries) -> tuple[Floats, Floats]:
    """Each summary's distance to the plane between its centroid and the next, and its spread across that."""
    middle = clusters.mean.mean(axis=0)
    points, centroids = summaries.mean - middle, clusters.mean - middle
    farness = (centroids**2).sum(axis=1) - 2 * points @ centroids.T
    farness[np.arange(len(labels)), labels] = np.inf
    rival = centroids[farness.argmin(axis=1)]
    # In many dimensions a row is near any mean that it is part of, so it is left out of its own centroid.
    part = np.minimum(summaries.weight, 1) / np.maximum(clusters.weight[labels], 2)
    own = centroids[labels] + (centroids[labels] - points) * (part / (1 - part))[:, None]
    axis = own - rival
    length = np.linalg.norm(axis, axis=1, keepdims=True)
    axis /= np.where(length > 0, length, 1)
    margin = np.einsum("ij,ij->i", points - (own + rival) / 2, axis)
    return margin, np.sqrt(np.einsum("ij,ij->i", summaries.ssd, axis**2) / summaries.weight)


def _neighbour_margins(summaries: Summaries, labels: Ints) -> tuple[Floats, Floats]:
    """The distance to the nearest summary of another cluster, less that to the nearest of its own."""
    margin = np.empty(len(labels))
    for start, tile in distance_tiles(summaries.mean):
        _nearest_difference(tile, start, labels, margin)
    return margin, summaries.radius / np.sqrt(summaries.dimensions)


def _share_on_border(margin: Floats, spread: Floats, labels: Ints, weight: Floats) -> float:
    from scipy.special import ndtr

    order = np.lexsort((margin, labels))
    sizes = np.bincount(labels, weight)
    median = margin[order][np.searchsorted(np.cumsum(weight[order]), np.cumsum(sizes) - sizes / 2)]
    room = BORDER * np.abs(median[labels]) - margin
    return float(np.average(ndtr(room / np.maximum(spread, 1e-150)), weights=weight))


@kernel
def _nearest_difference(tile: Floats, start: int, labels: Ints, margin: Floats) -> None:
    for i in range(len(tile)):
        own = other = np.inf
        for j in range(len(labels)):
            if labels[j] != labels[start + i]:
                other = min(other, tile[i, j])
            elif j != start + i:
                own = min(own, tile[i, j])
        margin[start + i] = other - own if own < np.inf else other
