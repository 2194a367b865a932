"""Few points that draw the clusters: a row has the cluster of its nearest prototype.

It starts from one mean for each cluster. Where summaries then fall on the wrong side of a border, they get a
prototype of their own, and the others move to the means of what they keep. So a round cluster ends with one
prototype, and a spiral with as many as it takes.
"""

import numpy as np

from dbcluster.arrays import NOISE, Bools, Floats, Ints
from dbcluster.clustering.dendrogram import dense, paired
from dbcluster.clustering.result import Prototypes
from dbcluster.clustering.tuning import SIGMAS, TUNING
from dbcluster.clustering.view import directions
from dbcluster.spatial.balltree import build
from dbcluster.spatial.centres import nearest_centre
from dbcluster.spatial.frame import Frame
from dbcluster.spatial.search import Queries, search
from dbcluster.summaries import Summaries

ROUNDS = 12  # each can double the prototypes
MOST_WORK = 1e10  # coordinates compared in a round: a second or so


def labels_of(prototypes: Prototypes, points: Floats, scale: Floats) -> Ints:
    distance, nearest = _nearest(points, prototypes.point, scale)
    return np.where(distance > prototypes.reach[nearest], NOISE, prototypes.label[nearest])


def draw(
    summaries: Summaries,
    scale: Floats,
    labels: Ints,
    disputed: Bools | None = None,
    on_sphere: bool = False,
    start: Ints | None = None,
) -> Prototypes:
    """Prototypes that give every summary its label, or nearly every one where a border is `disputed`.

    With `start`, cells of summaries, they begin as the means of those and not of whole clusters.
    """
    weight, cluster = summaries.weight, labels - labels.min()
    firm = np.ones(len(labels), bool) if disputed is None else ~disputed
    placed = (summaries.mean - summaries.mean[0]) / scale
    margin = firm * SIGMAS * np.sqrt(summaries.ssd @ scale**-2.0 / weight / summaries.dimensions)
    worthwhile = TUNING.negligible * np.bincount(cluster, weight)[cluster]
    cell = paired(cluster, np.zeros_like(cluster) if start is None else start)
    for turn in range(ROUNDS):
        point, owner = summaries.means(cell), np.empty(cell.max() + 1, np.int64)
        owner[cell] = cluster  # cells are numbered cluster by cluster
        if on_sphere:
            point = directions(Summaries.of_rows(point)).mean
        if not cluster.any() or len(point) * placed.size > MOST_WORK:
            break
        centres = (point - summaries.mean[0]) / scale
        squared, nearest = nearest_centre(placed, centres)
        wrong, rival = owner[nearest] != cluster, nearest
        if margin.any() and turn < ROUNDS * 2 // 3:
            # A summary's rows should be on its side too. The last rounds give up on that.
            own = np.searchsorted(owner, np.arange(owner[-1] + 2))
            further, rival = nearest_centre(placed, centres, np.c_[own[cluster], own[cluster + 1]])
            step = centres.take(rival, axis=0) - centres.take(nearest, axis=0)
            close = further - squared < 2 * margin * np.sqrt(np.einsum("ij,ij->i", step, step))
            wrong = wrong | (close & (squared > margin**2))
        if not len(lost := np.flatnonzero(wrong)):
            break
        group = paired(cluster[lost], rival[lost])
        counts = (np.bincount(group, weight[lost])[group] >= worthwhile[lost]) | (
            np.bincount(group, firm[lost])[group] > 0
        )
        if not counts.any():
            break
        nearest[lost] = np.where(counts, len(point) + group, cell[lost])
        cell = _by_cluster(dense(nearest), cluster)
    return completed(Prototypes.unbounded(point, owner + labels.min()), summaries.mean, scale, labels, firm)


def _by_cluster(cell: Ints, cluster: Ints) -> Ints:
    owner = np.empty(cell.max() + 1, np.int64)
    owner[cell] = cluster
    return np.argsort(np.argsort(owner, kind="stable"))[cell]


def completed(prototypes: Prototypes, points: Floats, scale: Floats, labels: Ints, firm: Bools) -> Prototypes:
    """As in Hart's condensing (1968), a firm point that is still lost becomes a prototype itself.

    So does one of each cluster that has lost them all. Prototypes that win no point are dropped.
    """
    point, label, added = prototypes.point, prototypes.label, np.zeros(len(points), bool)
    while True:
        nearest = _nearest(points, point, scale)[1]
        wrong = label[nearest] != labels
        vanished = np.bincount(labels + 1, ~wrong)[labels + 1] == 0
        if not len(lost := np.flatnonzero(wrong & ~added & (firm | vanished))):
            return Prototypes.unbounded(point, label)[np.bincount(nearest, minlength=len(label)) > 0]
        lost = lost[np.unique(paired(nearest[lost], labels[lost] + 1), return_index=True)[1]]
        added[lost] = True
        point, label = np.r_[points[lost], point], np.r_[labels[lost], label]  # the first wins a tie


def bounded(prototypes: Prototypes, summaries: Summaries, scale: Floats) -> Prototypes:
    """Each cluster's prototypes reach as far as any of its rows lies from one, and a little further."""
    distance, nearest = _nearest(summaries.mean, prototypes.point, scale)
    radius, cluster = summaries.scaled(scale).radius, prototypes.label + 1
    farthest = np.hypot(distance, radius)
    farthest += SIGMAS / np.sqrt(summaries.dimensions) * np.maximum(radius, farthest / TUNING.gap)
    reach = np.zeros(cluster.max() + 1)
    np.maximum.at(reach, cluster[nearest], farthest)
    return Prototypes(prototypes.point, prototypes.label, reach[cluster])


def _nearest(points: Floats, point: Floats, scale: Floats) -> tuple[Floats, Ints]:
    """Searches as the labelling of rows does, so that ties fall the same way."""
    frame = Frame.around(point, scale)
    tree = build(frame.place(point), np.arange(len(point)), frame.precision)
    squared, found = search(tree, Queries.plain(frame.place(points)))
    return np.sqrt(squared[:, 0]) * frame.unit, found[:, 0].astype(np.int64)
