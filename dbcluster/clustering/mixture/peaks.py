"""Overlapping peaks in few dimensions, whose valleys are too shallow for the graph to be sure of.

Each of the graph's clusters is modelled as a mixture. Any shape can be tiled with Gaussians, so two
touching components stay apart only if there is some valley and a weighted sum of TERMS is positive.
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
from dbcluster.clustering.tuning import SIGMAS, Tuning
from dbcluster.jit import lean_kernel
from dbcluster.summaries import Summaries

TERMS = (
    "valley",  # fewer rows lie halfway between them than around either mean
    "peakedness",  # the cluster's components are denser in their cores, which tiles of a shape are not
    "roundness",  # and they are not the arcs of a curve
    "thinness",  # nor do their rows lie along one
    "regularity",  # evenly spaced rows make no peaks by chance
    "prior",
)
TUBE = 2  # the radius, in standard deviations, within which rows are counted along a line


class Peaks(NamedTuple):
    component: Ints  # of each summary
    joins: Ints  # (joins, 2): touching components, which span each of the graph's clusters
    terms: Floats  # (joins, TERMS)
    sure: Bools  # the valley is too deep for chance, however often it is looked for

    @property
    def dips(self) -> Bools:
        return self.terms[:, TERMS.index("valley")] > 0

    def labels(self, weights: tuple[float, ...], known: int | None = None) -> Ints:
        """Beyond `known` clusters it takes a sure valley, or one of many updates would split by chance."""
        score = self.terms @ weights
        apart = self.dips & (score > 0)
        if known is not None:
            doubtful = np.flatnonzero(apart & ~self.sure)
            excess = self.component.max() + 1 - np.count_nonzero(~apart) - known
            apart[doubtful[np.argsort(score[doubtful])[: max(excess, 0)]]] = False
        return components(self.joins, apart, int(self.component.max()) + 1)[self.component]


def find_peaks(
    summaries: Summaries, around: Neighborhoods, part: Ints, labels: Ints, tuning: Tuning
) -> Peaks:
    """Each part lies within one of the clusters that `labels` gives."""
    component = _likeliest_cut(summaries, part, labels, around.sample_size, tuning)
    if component.max() == labels.max():
        return Peaks(labels, np.empty((0, 2), np.int64), np.empty((0, len(TERMS))), np.empty(0, bool))
    family = np.empty(component.max() + 1, np.int64)
    family[component] = labels
    mixture = fit_mixture(summaries, component, 0.0, family)
    kept, component = np.unique(mixture.labels, return_inverse=True)
    mixture = Mixture(component, mixture.mahalanobis, mixture.mean[kept], mixture.covariance[kept])
    joins = _spanning_joins(around, component, family[kept])
    return Peaks(component, joins, *_terms(summaries, around, mixture, family[kept], joins))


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
    # BIC's would let the tiles of a large cluster win, so from about a thousand rows it grows faster.
    size = np.bincount(labels, sample_size)
    price = (
        np.bincount(cluster, parts.weight)
        / size
        * np.maximum(np.log(size) * 0.5, tuning.penalty * np.sqrt(size))
    )
    penalty = node_totals(tree, parts.weight * price[cluster]) / nodes.weight
    penalty *= (dimensions + 1) * (dimensions + 2) / 2
    cost = nodes.weight * (volume - tuning.entropy * np.log(nodes.weight)) + penalty
    cost = np.where(nodes.weight < tuning.least_group, np.inf, cost).tolist()

    children, split = tree.children.tolist(), [False] * (2 * count - 1)
    for node, (a, b) in enumerate(children, count):
        split[node] = cost[a] + cost[b] < cost[node] or node >= 2 * count - 1 - labels.max()
        cost[node] = min(cost[node], cost[a] + cost[b])
    for node, (a, b) in reversed(list(enumerate(children, count))):
        split[a], split[b] = split[a] and split[node], split[b] and split[node]
    return dense(components(joins, np.array(split[count:], np.bool_), count)[part])


def _spanning_joins(around: Neighborhoods, component: Ints, family: Ints) -> Ints:
    """A spanning forest of each family's components, along their densest borders."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import minimum_spanning_tree

    _, _, ends, links = summed(around, component)
    within = family[ends[:, 0]] == family[ends[:, 1]]
    density = links[within, DENSITY_BY_WEIGHT] / links[within, WEIGHT]
    length = 1 + density.max(initial=0) - density
    forest = minimum_spanning_tree(coo_array((length, ends[within].T.astype(np.int32)), (len(family),) * 2))
    return np.column_stack(forest.nonzero()).astype(np.int64)


def _terms(
    summaries: Summaries, around: Neighborhoods, mixture: Mixture, family: Ints, joins: Ints
) -> tuple[Floats, Bools]:
    """One border has few rows, so it is judged half by itself and half by all borders of its cluster."""
    component, mass, owner = mixture.labels, around.mass, family[joins[:, 0]]
    rows = np.bincount(component, mass)

    def mean_by(group: Ints, weight: np.ndarray, values: Floats) -> Floats:
        return np.bincount(group, weight * values) / np.bincount(group, weight).clip(1e-300)

    gap = mixture.mean[joins[:, 1]] - mixture.mean[joins[:, 0]]
    precision = np.linalg.inv(mixture.covariance[joins].mean(axis=1))
    core = mean_by(component, mass * np.exp(-mixture.mahalanobis / 2).clip(1e-100), around.log_density)
    counts = np.zeros((len(joins), 3))
    draws = mass * (around.sample_size.sum() / mass.sum())
    # Rows that are spread evenly reach the root of three times their variance.
    reach = 3 * summaries.ssd / summaries.weight[:, None]
    lines = mixture.mean[joins[:, 0]], gap, precision
    _count_along(summaries.mean, reach, draws, *lines, np.empty(summaries.dimensions), counts)
    ends, middle = counts[:, ::2].min(axis=1), counts[:, 1]
    valley = np.add(_dip(ends, middle), _dip(np.bincount(owner, ends), np.bincount(owner, middle))[owner])
    peakedness = core - mean_by(component, mass, around.log_density)
    widest = np.log(np.linalg.eigvalsh(mixture.covariance)[:, -2:].clip(1e-300))
    roundness = (widest[:, 0] - widest[:, -1]) / 2
    thinness = mean_by(component, mass, around.thinness.clip(max=1))
    terms = np.column_stack(
        [
            valley / 2,
            *(mean_by(family, rows, each)[owner] for each in (peakedness, roundness, thinness)),
            np.full(len(joins), around.regularity),
            np.ones(len(joins)),
        ]
    )
    return terms, _dip(ends, middle, SIGMAS) > 0


def _dip(ends: np.ndarray, middle: np.ndarray, errors: float = 1) -> Floats:
    """The log of the ratio of two counts, less so many standard errors. A deeper dip says little more."""
    return np.tanh(np.log((ends + 1) / (middle + 1)) - errors * np.sqrt(1 / (ends + 1) + 1 / (middle + 1)))


@lean_kernel
def _count_along(
    points: Floats,
    reach: Floats,
    weight: Floats,
    start: Floats,
    gap: Floats,
    precision: Floats,
    offset: Floats,
    counts: Floats,
) -> None:
    """The rows in a tube around each line: near its start, its middle and its end."""
    for join in range(len(gap)):
        squared_length = 0.0
        for a in range(len(offset)):
            offset[a] = 0.0
            for b in range(len(offset)):
                offset[a] += precision[join, a, b] * gap[join, b]
            squared_length += offset[a] * gap[join, a]
        for i in range(len(points)):
            along = squared = blur = 0.0
            for a in range(len(offset)):
                along += offset[a] * (points[i, a] - start[join, a]) / squared_length
                blur += (offset[a] / squared_length) ** 2 * reach[i, a]
            blur = 1 + 80 * blur  # by so much a summary widens the kernel, whose own variance is 1 / 80
            if (along - 0.5) ** 2 > 0.5 + blur / 8:
                continue
            for a in range(len(offset)):
                for b in range(len(offset)):
                    squared += (
                        precision[join, a, b]
                        * (points[i, a] - start[join, a])
                        * (points[i, b] - start[join, b])
                    )
            if squared - along * along * squared_length < TUBE**2:
                for place in range(3):
                    counts[join, place] += (
                        weight[i] * max(1 - (4 * along - 2 * place) ** 2 / blur, 0.0) / np.sqrt(blur)
                    )
