"""How good a partition of the summaries is, by compactness, by likelihood and by the graph."""

from typing import NamedTuple

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.clustering.chameleon.graph import Neighborhoods
from dbcluster.clustering.dendrogram import paired
from dbcluster.clustering.mixture.gaussians import Moments, covariances
from dbcluster.jit import lean_kernel
from dbcluster.spatial.centres import nearest_centre
from dbcluster.summaries import Summaries


def silhouette(summaries: Summaries, labels: Ints) -> float:
    """The rows' mean silhouette on squared distances, which clustering features give exactly.

    A row is not compared with its own summary, whose rows are close by construction.
    """
    clusters, weight = summaries.pooled(labels), summaries.weight
    inner, outer = summaries.sse / weight, clusters.sse / clusters.weight
    gap = summaries.mean - clusters.mean[labels]
    size = clusters.weight[labels]
    own = (np.einsum("ij,ij->i", gap, gap) + inner + outer[labels]) * size - 2 * summaries.sse
    # A cluster's radius is one more coordinate, in which all rows are 0.
    lifted = np.c_[summaries.mean, np.zeros(len(weight))], np.c_[clusters.mean, np.sqrt(outer)]
    other = nearest_centre(*lifted, np.c_[labels, labels + 1])[0] + inner
    own = np.where(size - weight > 1e-9 * size, own / (size - weight).clip(1e-300), other)
    return float(np.average((other - own) / np.maximum(own, other).clip(1e-300), weights=weight))


def beats_one_cloud(summaries: Summaries, labels: Ints) -> bool:
    """Whether Gaussians for these clusters, of one covariance or each of its own, beat a single one by BIC.

    The cost of saying which cluster a row is in counts against them. So the tiles of an even density gain
    exactly nothing, and the pieces of one Gaussian lose.
    """
    moments, (count, dimensions) = Moments.of(summaries, labels), summaries.mean.shape
    share = moments.weight / moments.weight.sum()
    total = Moments.of(summaries, np.zeros_like(labels)).scatter[0] / moments.weight.sum()
    ridge = np.eye(dimensions) * 1e-9 * np.trace(total)
    gain = _log_volume(total + ridge) + share @ np.log(share) - 1 / np.sqrt(count)
    shared = _log_volume(moments.scatter.sum(axis=0) / moments.weight.sum() + ridge)
    own = share @ _log_volume(covariances(moments, 0.0) + ridge)
    # Each mean is estimated from its own cluster's share of the summaries.
    price = labels.max() * dimensions * (1 + np.log(count / len(share))) / 2 / count
    return bool(gain > min(shared + price, own + price * (dimensions + 3) / 2))


def are_spherical(summaries: Summaries, labels: Ints) -> bool:
    """Whether equal spheres of equal weight model the clusters as well as any Gaussians do, by AIC."""
    moments, (count, dimensions) = Moments.of(summaries, labels), summaries.mean.shape
    share, own = moments.weight / moments.weight.sum(), covariances(moments, 0.0)
    sphere = dimensions / 2 * np.log(share @ np.trace(own, axis1=1, axis2=2) / dimensions)
    gain = sphere - share @ _log_volume(own) + share @ np.log(share * len(share))
    return bool(gain < len(share) * (dimensions + 1) * (dimensions + 2) / 2 / count)


def _log_volume(covariance: Floats) -> Floats:
    return np.asarray(np.linalg.slogdet(covariance)[1] / 2)


class Cut(NamedTuple):
    """The edges between clusters, beside those that random labels for as many rows would cut."""

    ratio: float  # never quite 0, so that two clean cuts compare as equals
    by_chance: float  # the share of all pairs of rows that lie in different clusters

    @classmethod
    def of(cls, around: Neighborhoods, weight: Floats, labels: Ints) -> "Cut":
        volume, share = np.zeros(labels.max() + 1), np.bincount(labels, weight) / weight.sum()
        between = _between(*around.graph, labels, volume) / volume.sum() + 1 / len(around.votes)
        expected = max(1 - volume @ volume / volume.sum() ** 2, between)
        return cls(float(between / expected), float(1 - share @ share))

    @property
    def modularity(self) -> float:
        return (1 - self.ratio) * self.by_chance


def agreement(weight: Floats, one: Ints, other: Ints) -> float:
    """The adjusted Rand index of two partitions of many rows."""
    share, changed = weight / weight.sum(), one != other
    kept = np.bincount(one, share * ~changed)
    pairs = paired(one[changed], other[changed])
    both = kept @ kept + np.sum(np.bincount(pairs, share[changed]) ** 2)
    first, second = (np.sum(np.bincount(labels, share) ** 2) for labels in (one, other))
    return float((both - first * second) / max((first + second) / 2 - first * second, 1e-300))


@lean_kernel
def _between(start: Ints, target: Ints, weight: Floats, labels: Ints, volume: Floats) -> float:
    between = 0.0
    for v in range(len(labels)):
        total = 0.0
        for edge in range(start[v], start[v + 1]):
            total += weight[edge]
            between += weight[edge] * (labels[target[edge]] != labels[v])
        volume[labels[v]] += total
    return between
