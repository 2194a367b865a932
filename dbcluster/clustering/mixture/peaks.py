"""Overlapping peaks in few dimensions, whose valleys are too shallow for the graph to be sure of.

Each of the graph's clusters is modelled as a mixture. Any shape can be tiled with Gaussians, so two
touching components stay apart only if a weighted sum of TERMS is positive.
"""

from typing import NamedTuple

import numpy as np

from dbcluster.arrays import Bools, Floats, Ints
from dbcluster.clustering.chameleon.graph import Neighborhoods
from dbcluster.clustering.chameleon.merge import components
from dbcluster.clustering.chameleon.parts import DENSITY_BY_WEIGHT, WEIGHT, summed
from dbcluster.clustering.classic.closest_pair import ward_joins
from dbcluster.clustering.dendrogram import dense, from_joins, node_totals
from dbcluster.clustering.mixture.gaussians import Mixture, Moments, fit_mixture
from dbcluster.clustering.tuning import Tuning
from dbcluster.summaries import Summaries

TERMS = (
    "separation",  # the log of the Mahalanobis distance between the two components
    "valley",  # their border is sparser than the core of either
    "peakedness",  # the cluster's components are denser in their cores, which tiles of a shape are not
    "roundness",  # and they are not the arcs of a curve
    "prior",
)


class Peaks(NamedTuple):
    component: Ints  # of each summary
    joins: Ints  # (joins, 2): touching components, which span each of the graph's clusters
    terms: Floats  # (joins, TERMS)

    def labels(self, apart: Bools) -> Ints:
        return components(self.joins, apart, int(self.component.max()) + 1)[self.component]


def find_peaks(
    summaries: Summaries, around: Neighborhoods, part: Ints, labels: Ints, tuning: Tuning
) -> Peaks:
    """Each part lies within one of the clusters that `labels` gives."""
    component = _likeliest_cut(summaries, part, labels, around.sample_size, tuning)
    if component.max() == labels.max():
        return Peaks(labels, np.empty((0, 2), np.int64), np.empty((0, len(TERMS))))
    family = np.empty(component.max() + 1, np.int64)
    family[component] = labels
    mixture = fit_mixture(summaries, component, 0.0, family)
    kept, component = np.unique(mixture.labels, return_inverse=True)
    mixture = Mixture(component, mixture.mahalanobis, mixture.mean[kept], mixture.covariance[kept])
    joins, border = _spanning_joins(around, component, family[kept])
    return Peaks(component, joins, _terms(around, mixture, family[kept], joins, border))


def _likeliest_cut(
    summaries: Summaries, part: Ints, labels: Ints, sample_size: Floats, tuning: Tuning
) -> Ints:
    """The cut through Ward's tree of the parts with the best penalised classification likelihood.

    Halving an even density gains exactly what it costs to say which half a row is in. Halving a Gaussian
    gains less, and parting two Gaussians more.
    """
    parts, dimensions = summaries.pooled(part), summaries.dimensions
    count, rows, cluster = len(parts), parts.weight.sum(), np.empty(len(parts), np.int64)
    cluster[part] = labels
    joins, height = ward_joins(parts, cluster)
    tree = from_joins(joins, height)
    leaves = Moments.of(summaries, part)
    nodes = Moments(*(node_totals(tree, each) for each in leaves))
    rounding = 1e-14 * np.trace(nodes.second[-1]) or 1.0
    prior = (parts.sse.sum() / rows + rounding) * np.eye(dimensions)
    volume = np.linalg.slogdet((nodes.scatter + prior) / nodes.weight[:, None, None])[1] / 2
    # The penalty follows the size of each cluster, so that other clusters make no difference to it.
    size = np.bincount(cluster, parts.weight) / np.sqrt(np.bincount(labels, sample_size))
    penalty = node_totals(tree, parts.weight * size[cluster]) / nodes.weight
    penalty *= tuning.penalty * (dimensions + 1) * (dimensions + 2) / 2
    cost = nodes.weight * (volume - tuning.entropy * np.log(nodes.weight)) + penalty
    cost = np.where(nodes.weight < tuning.least_group, np.inf, cost).tolist()

    children, split = tree.children.tolist(), [False] * (2 * count - 1)
    for node, (a, b) in enumerate(children, count):
        split[node] = cost[a] + cost[b] < cost[node] or node >= 2 * count - 1 - labels.max()
        cost[node] = min(cost[node], cost[a] + cost[b])
    for node, (a, b) in reversed(list(enumerate(children, count))):
        split[a], split[b] = split[a] and split[node], split[b] and split[node]
    return dense(components(joins, np.array(split[count:], np.bool_), count)[part])


def _spanning_joins(around: Neighborhoods, component: Ints, family: Ints) -> tuple[Ints, Floats]:
    """A spanning forest of each family's components along the densest borders, and their log densities."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import minimum_spanning_tree

    _, _, ends, links = summed(around, component)
    within = family[ends[:, 0]] == family[ends[:, 1]]
    density = links[within, DENSITY_BY_WEIGHT] / links[within, WEIGHT]
    length = 1 + density.max(initial=0) - density
    forest = minimum_spanning_tree(coo_array((length, ends[within].T.astype(np.int32)), (len(family),) * 2))
    return np.column_stack(forest.nonzero()).astype(np.int64), 1 + density.max(initial=0) - forest.data


def _terms(around: Neighborhoods, mixture: Mixture, family: Ints, joins: Ints, border: Floats) -> Floats:
    """One border has few rows, so it is judged half by itself and half by all borders of its cluster."""
    component, mass, owner = mixture.labels, around.mass, family[joins[:, 0]]
    rows = np.bincount(component, mass)
    smaller = rows[joins].min(axis=1)

    def mean_by(group: Ints, weight: np.ndarray, values: Floats) -> Floats:
        return np.bincount(group, weight * values) / np.bincount(group, weight).clip(1e-300)

    gap, pooled = (
        mixture.mean[joins[:, 0]] - mixture.mean[joins[:, 1]],
        mixture.covariance[joins].mean(axis=1),
    )
    separation = np.log(np.einsum("ia,iab,ib->i", gap, np.linalg.inv(pooled), gap).clip(1e-300)) / 2
    core = mean_by(component, mass * np.exp(-mixture.mahalanobis / 2).clip(1e-100), around.log_density)
    valley = core[joins].min(axis=1) - border
    peakedness = core - mean_by(component, mass, around.log_density)
    widest = np.log(np.linalg.eigvalsh(mixture.covariance)[:, -2:].clip(1e-300))
    roundness = (widest[:, 0] - widest[:, -1]) / 2
    return np.column_stack(
        [
            *((each + mean_by(owner, smaller, each)[owner]) / 2 for each in (separation, valley)),
            *(mean_by(family, rows, each)[owner] for each in (peakedness, roundness)),
            np.ones(len(joins)),
        ]
    )
