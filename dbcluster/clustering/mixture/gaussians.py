"""Gaussian mixtures on summaries, by expectation maximisation (EM).

A summary's rows go together, by their mean log density. Only components near its own compete for it, so a
step takes time in proportion to the summaries, however many components there are.
"""

from typing import NamedTuple

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.jit import lean_kernel
from dbcluster.spatial.neighbors import nearest_neighbors
from dbcluster.summaries import Summaries

STEPS = 8
RIVALS = 7
NEGLIGIBLE = 1e-3  # a responsibility that is not worth adding up
LEAST_RIDGE = 1e-6  # keeps a covariance invertible


class Moments(NamedTuple):
    """Of each component, about the origin. The summaries should be centred."""

    weight: Floats
    first: Floats
    second: Floats  # (components, dimensions, dimensions)

    @classmethod
    def of(cls, summaries: Summaries, component: Ints, share: Floats | None = None) -> "Moments":
        """Summary i gives share[i, j] of its rows to component[i, j]. Without shares it has one component."""
        component = component.reshape(len(summaries), -1)
        count, dimensions = int(component.max()) + 1, summaries.dimensions
        sums = cls(np.zeros(count), np.zeros((count, dimensions)), np.zeros((count, dimensions, dimensions)))
        share = np.ones(component.shape) if share is None else share
        _add_moments(summaries.weight, summaries.mean, summaries.ssd, component, share, *sums)
        return sums

    @property
    def mean(self) -> Floats:
        return self.first / self.weight.clip(1e-300)[:, None]

    @property
    def scatter(self) -> Floats:
        """The sums of the outer products of the deviations from each mean."""
        return self.second - self.first[:, :, None] * self.mean[:, None]


class Mixture(NamedTuple):
    labels: Ints  # each summary's likeliest component. Some components may have no summary.
    mahalanobis: Floats  # the mean squared distance of each summary's rows from that component
    mean: Floats
    covariance: Floats


def fit_mixture(summaries: Summaries, labels: Ints, ridge: float, family: Ints | None = None) -> Mixture:
    """EM from these labels. With `family`, a summary moves only between components of one family."""
    moments, labels = Moments.of(summaries, labels), labels.copy()
    count, mahalanobis = len(moments.weight), np.empty(len(summaries))
    rivals = _rivals(moments.mean, family)
    share = np.empty((len(summaries), rivals.shape[1]))
    for step in range(STEPS):
        mean, covariance = moments.mean, covariances(moments, ridge)
        log_scale = np.log(moments.weight.clip(1e-300)) - np.linalg.slogdet(covariance)[1] / 2
        contenders = rivals[labels]
        _expect(
            summaries.weight, summaries.mean, summaries.ssd, mean, np.linalg.inv(covariance), log_scale,
            contenders, np.empty(summaries.dimensions), share, mahalanobis, labels,
        )  # fmt: skip
        if step == STEPS - 1 or contenders.max() < count - 1:
            break
        moments = Moments.of(summaries, contenders, share)
    return Mixture(labels, mahalanobis, mean, covariance)


def covariances(moments: Moments, ridge: float) -> Floats:
    """Shrunk towards the pooled one as by one row for each dimension, and then towards a sphere."""
    scatter, dimensions = moments.scatter, moments.first.shape[1]
    pooled = scatter.sum(axis=0) / moments.weight.sum()
    own = (scatter + dimensions * pooled) / (moments.weight + dimensions)[:, None, None]
    rounding = np.trace(moments.second.sum(axis=0)) / moments.weight.sum() * 1e-14 or 1.0
    sphere = np.eye(dimensions) * (max(ridge, LEAST_RIDGE) * max(np.trace(pooled), 0) / dimensions + rounding)
    return (1 - ridge) * own + sphere


def _rivals(mean: Floats, family: Ints | None) -> Ints:
    """Each component and then those nearest to it. -1 stands for one of another family."""
    own = np.arange(len(mean))[:, None]
    if len(mean) <= RIVALS + 1:
        rivals = (own + own.T) % len(mean)
    else:
        rivals = np.c_[own, nearest_neighbors(mean, RIVALS)[1]]
    return rivals if family is None else np.where(family[rivals] == family[own], rivals, -1)


@lean_kernel
def _add_moments(
    weight: Floats,
    mean: Floats,
    ssd: Floats,
    component: Ints,
    share: Floats,
    to_weight: Floats,
    first: Floats,
    second: Floats,
) -> None:
    for i in range(len(weight)):
        for j in range(component.shape[1]):
            if share[i, j] > NEGLIGIBLE:
                to, rows = np.uint64(component[i, j]), share[i, j] * weight[i]
                to_weight[to] += rows
                for a in range(mean.shape[1]):
                    along = rows * mean[i, a]
                    first[to, a] += along
                    for b in range(mean.shape[1]):
                        second[to, a, b] += along * mean[i, b]
                    second[to, a, a] += share[i, j] * ssd[i, a]


@lean_kernel
def _expect(
    weight: Floats,
    points: Floats,
    ssd: Floats,
    mean: Floats,
    precision: Floats,
    log_scale: Floats,
    contenders: Ints,
    gap: Floats,
    share: Floats,
    mahalanobis: Floats,
    labels: Ints,
) -> None:
    for i in range(len(points)):
        best, for_a_row = -np.inf, 1 / weight[i]
        for j in range(contenders.shape[1]):
            share[i, j] = -np.inf
            if contenders[i, j] < 0:
                continue
            component, squared = np.uint64(contenders[i, j]), 0.0
            for a in range(len(gap)):
                gap[a] = points[i, a] - mean[component, a]
            for a in range(len(gap)):
                below = 0.0
                for b in range(a):
                    below += precision[component, a, b] * gap[b]
                squared += 2 * below * gap[a] + precision[component, a, a] * (
                    gap[a] ** 2 + ssd[i, a] * for_a_row
                )
            share[i, j] = log_scale[component] - squared / 2
            if share[i, j] > best:
                best, labels[i], mahalanobis[i] = share[i, j], contenders[i, j], squared
        total = 0.0
        for j in range(contenders.shape[1]):
            behind = share[i, j] - best
            share[i, j] = np.exp(behind) if behind > np.log(NEGLIGIBLE) else 0.0
            total += share[i, j]
        for j in range(contenders.shape[1]):
            share[i, j] /= total
