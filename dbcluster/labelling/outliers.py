"""How far a row lies from the bulk of a cluster, against how far that cluster's rows usually do.

Landmarks of about equal weight follow each cluster's shape. The distance to the nearest one alone would not
do, since a sparse fringe has landmarks too. So each also has a core distance, to the nearest few percent of
its cluster's rows, and

    score = sqrt(distance to the landmark^2 + its core distance^2) / the median of that in the cluster
"""

from typing import NamedTuple

import numpy as np

from dbcluster.arrays import NOISE, Bools, Floats, Ints
from dbcluster.clustering.dendrogram import dense
from dbcluster.model import Model
from dbcluster.spatial.balltree import build
from dbcluster.spatial.frame import Frame
from dbcluster.spatial.search import Queries, search
from dbcluster.summaries import quantiles

SAMPLE = 256  # evenly weighted rows that stand for each cluster
CORE_SAMPLE = 8  # the core distance is to these nearest ones: 3% of a cluster
MOST_LANDMARKS = 64  # for each cluster
LANDMARK_CELLS = 1024  # landmarks times dimensions: in many dimensions, more would tell little more
LEAST_CLUSTER = 10  # rows, or more beside large clusters; fewer are outliers of the nearest real cluster
WILD = 4  # a summary this many times further from its seed than is usual does not move a landmark


class Landmarks(NamedTuple):
    point: Floats  # in the summaries' units
    cluster: Ints
    core: Floats  # in the clustered space
    typical: Floats


def landmarks(model: Model) -> Landmarks:
    summaries, labels, scale = model.digest.scaled, model.clustering.labels, model.digest.space.scale
    weight = summaries.weight / min(1.0, summaries.weight.max())  # shares count as rows
    size = np.bincount(labels + 1, weight)[labels + 1]
    solid = (labels != NOISE) & (size >= max(LEAST_CLUSTER, np.sqrt(np.average(size, weights=weight)) / 2))
    if not solid.any():
        labels, size, solid = np.zeros_like(labels), np.full_like(size, weight.sum()), np.ones_like(solid)
    bulk, labels, weight, size = summaries[solid], dense(labels[solid]), weight[solid], size[solid]
    frame = Frame.around(bulk.mean, np.ones(bulk.dimensions))
    points, spread = frame.place(bulk.mean), bulk.sse / bulk.weight

    def nearest(among: Floats, to: Floats, k: int = 1) -> tuple[Floats, Ints]:
        squared, found = search(build(among, np.arange(len(among)), frame.precision), Queries.plain(to), k)
        return squared * frame.unit**2, found

    each = int(np.clip(LANDMARK_CELLS / bulk.dimensions / (labels.max() + 1), 1, MOST_LANDMARKS))
    seeds = np.flatnonzero(_draws(labels, weight * np.minimum(each / size, 1 / CORE_SAMPLE).clip(1 / size)))
    squared, cell = (found[:, 0] for found in nearest(points[seeds], points))
    tame = _tame(squared + spread, labels, weight)
    cell = np.unique((labels * len(seeds) + cell)[tame], return_inverse=True)[1]
    mean = bulk[tame].means(cell)
    cluster = np.empty(len(mean), np.int64)
    cluster[cell] = labels[tame]

    copies = np.minimum(_draws(labels, weight * np.minimum(SAMPLE / size, 1)), CORE_SAMPLE)
    sample = np.repeat(np.arange(len(bulk)), copies)
    squared, found = nearest(points[sample], frame.place(mean), min(CORE_SAMPLE, len(sample)))
    core = (squared + spread[sample[found]]).mean(axis=1)
    squared, home = (found[:, 0] for found in nearest(frame.place(mean), points))
    usual = np.sqrt(squared + spread + core[home])
    typical = quantiles(usual, labels, weight, 0.5)
    # Where most rows of a cluster are equal, the finest spacing of the data has to serve.
    rounding = 1e-9 * frame.unit
    typical[typical <= rounding] = usual.min(where=usual > rounding, initial=frame.unit)
    return Landmarks(mean * scale, cluster, np.sqrt(core), typical[cluster])


def _draws(labels: Ints, expected: Floats) -> Ints:
    """How often a systematic sample draws each summary, going cluster by cluster."""
    order, draws = np.argsort(labels, kind="stable"), np.empty(len(labels), np.int64)
    draws[order] = np.diff(np.floor(np.cumsum(expected[order]) + 0.5), prepend=0)
    return draws


def _tame(squared: Floats, labels: Ints, weight: Floats) -> Bools:
    return (
        squared <= WILD**2 * np.maximum(quantiles(squared, labels, weight, 0.5), np.median(squared))[labels]
    )
