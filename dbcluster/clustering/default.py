"""The default method: Chameleon's graph where it shows valleys and gaps, and mixtures where it does not."""

from typing import NamedTuple

import numpy as np

from dbcluster.arrays import Ints
from dbcluster.clustering.chameleon.borders import disputed, settle
from dbcluster.clustering.chameleon.gaps import with_plain_gaps
from dbcluster.clustering.chameleon.graph import FLAT
from dbcluster.clustering.classic.lloyd import iterate
from dbcluster.clustering.dendrogram import dense
from dbcluster.clustering.mixture.choice import LLOYD_STEPS, Candidates, candidates
from dbcluster.clustering.mixture.gaussians import Moments
from dbcluster.clustering.mixture.measures import Cut, beats_one_cloud
from dbcluster.clustering.mixture.peaks import Peaks, find_peaks
from dbcluster.clustering.mixture.segments import ladder
from dbcluster.clustering.result import Partition, Request
from dbcluster.clustering.scene import MIXTURE_AXES, Scene
from dbcluster.clustering.view import principal, winsorized
from dbcluster.summaries import Summaries

CROWDED = 4  # clusters with fewer parts each may have been missed, so the parts are made this much finer


class _Answer(NamedTuple):
    labels: Ints
    by_graph: bool = True  # whether the graph drew the borders


def chameleon(summaries: Summaries, request: Request, *, mutual: bool = False) -> Partition:
    scene = Scene(summaries, request, mutual)
    labels, by_graph = _with_count(scene, request.n_clusters) if request.n_clusters else _without_count(scene)
    on_border = disputed(scene.around, labels)
    if not by_graph:  # the borders of compact clusters are uncertain far into them
        on_border = np.bincount(labels, on_border)[labels] > 0
    return Partition(labels, scene.tree.hierarchy(scene.parts.part), on_border)


def candidates_for(scene: Scene, n_clusters: int) -> Candidates:
    labels, evident = scene.labels(scene.strongest(n_clusters)), scene.labels(scene.evident)
    return candidates(scene, labels, evident, scene.ward_labels(n_clusters))


def peaks_of(scene: Scene, labels: Ints) -> Peaks:
    summaries = winsorized(scene.view.along(scene.columns), scene.tuning.tails)
    return find_peaks(summaries, scene.around, scene.parts.part, labels, scene.tuning)


def _with_count(scene: Scene, n_clusters: int) -> _Answer:
    if n_clusters == 1:
        return _Answer(np.zeros(len(scene.summaries), np.int64))
    shapes = scene.labels(scene.strongest(n_clusters))
    # In few dimensions any border cuts few edges, so the graph must have found that many by itself.
    if not (scene.is_flat and scene.evident.sum() < n_clusters - 1) and _are_shapes(scene, shapes):
        return _Answer(shapes)
    return _chosen(scene, candidates_for(scene, n_clusters))


def _without_count(scene: Scene) -> _Answer:
    while True:
        labels, by_graph = _by_density(scene) if scene.is_flat else _by_compactness(scene)
        if labels.max() * CROWDED < scene.most_parts or scene.most_parts >= len(scene.summaries):
            return _Answer(with_plain_gaps(scene.view, labels, scene.tuning.gap), by_graph)
        scene.partition(CROWDED * scene.most_parts)


def _chosen(scene: Scene, found: Candidates) -> _Answer:
    best = found.labels[found.best(scene.tuning.choice)]
    return _Answer(best, scene.is_flat and best is found.graph)


def _by_density(scene: Scene) -> _Answer:
    """The graph's clusters, each split further where it is made of overlapping peaks."""
    undone = scene.evident
    peaks = peaks_of(scene, scene.labels(undone, settled=False))
    labels = peaks.labels(scene.tuning.peak, scene.request.known)
    if labels.max() == undone[len(scene.evidence) :].sum():
        return _Answer(labels)  # no two clusters touch
    settle(scene.around, labels)
    return _chosen(scene, candidates(scene, labels, scene.labels(undone)))


def _by_compactness(scene: Scene) -> _Answer:
    """The best count of compact segments, unless the graph shows shapes that no such segments can follow."""
    undone = scene.evident
    shapes = scene.labels(undone)
    if shapes.any() and _are_shapes(scene, shapes):
        return _Answer(shapes)
    rungs, count = ladder(scene), 1
    if rungs.labels:
        best = rungs.labels[rungs.best(scene.tuning.ladder)]
        # Wide summaries mix rows of several clusters, and that spread would hide what their means show.
        seen = principal(scene.view, MIXTURE_AXES) if scene.is_projected else scene.narrow
        if any(beats_one_cloud(seen, labels) for labels in (best, *rungs.labels[:2])):
            count = int(best.max()) + 1
    islands = scene.labels(undone & (np.arange(len(undone)) >= len(scene.evidence)), settled=False)
    if 2 * count > len(scene.parts.totals):
        scene.partition(scene.most_parts, count)
    labels, by_graph = _with_count(scene, count)
    return _Answer(_with_islands(labels, islands), by_graph)


def _are_shapes(scene: Scene, labels: Ints) -> bool:
    """Whether the graph parts large clusters cleanly, and they are flat or wind around each other."""
    weight, tuning = scene.compact.weight, scene.tuning
    cut = Cut.of(scene.around, weight, labels)
    if cut.ratio > tuning.negligible * cut.by_chance:
        return False
    variance = np.linalg.eigvalsh(Moments.of(scene.narrow, labels).scatter.sum(axis=0))[::-1]
    if scene.is_flat or variance[0] > tuning.gap * variance[2:].sum():
        return True
    # What fills many dimensions is clumps and no shape, and the graph may have seen only some of them.
    by_means = Cut.of(scene.around, weight, iterate(scene.compact, labels, LLOYD_STEPS))
    return bool(variance[:FLAT].sum() > 2 * variance[FLAT:].sum() and by_means.ratio > tuning.gap * cut.ratio)


def _with_islands(labels: Ints, island: Ints) -> Ints:
    """No cluster spans two islands: groups that no edge links, however small beside the rest."""
    if not island.any():
        return labels
    pair = labels * (island.max() + 1) + island
    shared = np.bincount(pair, minlength=(labels.max() + 1) * (island.max() + 1)).reshape(
        labels.max() + 1, -1
    )
    # What is left of a cluster on another's island joins that island's main cluster.
    sliver = (shared.argmax(axis=1)[labels] != island) & (shared.argmax(axis=0)[island] != labels)
    return dense(np.where(sliver, shared.argmax(axis=0)[island] * (island.max() + 1) + island, pair))
