"""Which summaries are no part of any cluster: sparse background, and pieces that are too small."""

import numpy as np

from dbcluster.arrays import NOISE, Bools, Floats, Ints
from dbcluster.clustering.chameleon.graph import neighborhoods
from dbcluster.clustering.chameleon.parts import VOLUME, WEIGHT, summed
from dbcluster.clustering.dendrogram import roots
from dbcluster.clustering.result import Request
from dbcluster.clustering.view import graph_view
from dbcluster.spatial.neighbors import nearest_neighbors
from dbcluster.summaries import Summaries, quantiles

SPARSER = 0.43  # the log of how much further apart background rows lie than their cluster's: about 1.5 times
SLOPES = 3.0  # or, so that a peak keeps its slopes, this many times its ninth decile less its median
FAR_SPARSER = 1.0  # the same log beside the table's lower quartile, from which no cluster saves a row
NEIGHBORS_SAY = 0.8  # a summary's own density alone would mark every chance hole and every rim
MANY_DIMENSIONS = 16  # from here on, a summary's rows are about as far apart as its diameter


def background(summaries: Summaries, labels: Ints, request: Request) -> Bools:
    """Sparse beside the body of its cluster and the table's median row, or far sparser than most rows."""
    mass, density = summaries.weight, _log_density(summaries, request)

    usual, high = (quantiles(density, labels, mass, share)[labels] for share in (0.5, 0.9))
    quartile, median = (quantiles(density, np.zeros_like(labels), mass, share)[0] for share in (0.25, 0.5))
    own_bar = usual - np.maximum(SPARSER, SLOPES * (high - usual))
    far = FAR_SPARSER if summaries.dimensions < MANY_DIMENSIONS else SPARSER
    return np.asarray(density < np.clip(own_bar, quartile - far, median))


def without_small(summaries: Summaries, weight: Floats, labels: Ints, least: float, request: Request) -> Ints:
    """Smallest first, a cluster of less weight joins the one that it touches most, or else is noise."""
    size = np.bincount(labels + 1, weight)[1:]
    small = np.flatnonzero((size > 0) & (size < least))
    if not len(small):
        return labels
    links: list[dict[int, float]] = [{} for _ in size]
    if len(summaries) > 1:
        around = neighborhoods(graph_view(summaries, request), request.n_neighbors)
        totals, ends, between = summed(around, labels + 1)[1:]
        a_summary = totals[:, VOLUME] / np.bincount(labels + 1).clip(1)
        touch = (between[:, WEIGHT] > request.tuning.weak_edge * a_summary[ends].max(axis=1)) & ends.all(
            axis=1
        )
        for (a, b), link in zip((ends[touch] - 1).tolist(), between[touch, WEIGHT].tolist(), strict=True):
            links[a][b] = links[b][a] = link
    home = np.append(np.arange(len(size)), NOISE)
    waiting = small[np.argsort(size[small], kind="stable")].tolist()
    for piece in waiting:
        if size[piece] >= least or home[piece] != piece:
            continue
        host = home[piece] = max(links[piece], key=links[piece].__getitem__, default=NOISE)
        for other, link in links[piece].items():
            del links[other][piece]
            if other != host:
                links[host][other] = links[other][host] = links[host].get(other, 0) + link
        if host != NOISE:
            size[host] += size[piece]
            waiting.append(host)
    return roots(home)[labels]


def _log_density(summaries: Summaries, request: Request) -> Floats:
    """Minus the log of the distance between rows."""
    if summaries.dimensions >= MANY_DIMENSIONS:
        distance, near = nearest_neighbors(
            summaries.mean, min(int(request.tuning.least_group), len(summaries) - 1)
        )
        spread = summaries.radius**2
        between = (distance**2 + spread[near]).mean(axis=1) + spread
        inside = np.where(summaries.weight >= request.tuning.least_group, summaries.diameter**2, np.inf)
        return -np.log(np.minimum(between, inside).clip(1e-12 * between.max())) / 2
    around = neighborhoods(graph_view(summaries, request))
    start, target, weight = around.graph
    say = around.votes * weight**0.25  # nearly even, except across gaps
    total = np.add.reduceat(say, start[:-1])
    nearby = np.add.reduceat(say * around.log_density[target], start[:-1]) / total
    # A summary of many rows knows its density, and one that is far from all others has no neighbours to ask.
    overlapping = np.minimum(np.add.reduceat(weight, start[:-1]) * around.bandwidth / around.mass, 1)
    return around.log_density + NEIGHBORS_SAY * overlapping * (nearby - around.log_density)
