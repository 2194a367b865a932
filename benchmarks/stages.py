"""What each stage of the default method has to decide on a table, and what each answer would score."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numba import njit

from benchmarks.fitting import Candidates, Decisions
from benchmarks.sets import KnownSet
from dbcluster import BirchChameleon
from dbcluster.arrays import Bools, Floats, Ints
from dbcluster.clustering.chameleon.cut import evident, highest, rank_terms
from dbcluster.clustering.default import candidates_for, peaks_of
from dbcluster.clustering.dendrogram import node_totals, root
from dbcluster.clustering.mixture.segments import ladder
from dbcluster.clustering.result import Prototypes, Request
from dbcluster.clustering.scene import PARTS, Scene
from dbcluster.clustering.tuning import Tuning
from dbcluster.summaries import Summaries

SCORED_ROWS = 20_000
SPLIT_SINGLE = 0.2  # the most that a table of one cluster scores when it is split
LEFT_TO_PEAKS = 0.15  # what a missed split still costs where the mixtures find it anyway


@dataclass(frozen=True)
class Example:
    source: KnownSet
    weight: float
    summaries: Summaries
    summary: Ints  # the nearest to each of some rows
    truth: Ints  # of those rows, from 0

    @classmethod
    def of(cls, source: KnownSet, weight: float) -> "Example":
        estimator = BirchChameleon(method="kmeans", n_clusters=1, compute_labels=False, **source.options)
        model = estimator.fit(source.rows).model_
        each_alone = Prototypes.unbounded(model.digest.summaries.mean, np.arange(len(model.digest.summaries)))
        estimator.model_ = replace(model, clustering=replace(model.clustering, prototypes=each_alone))
        rows = np.random.default_rng(0).permutation(np.flatnonzero(source.truth >= 0))[:SCORED_ROWS]
        truth = np.unique(source.truth[rows], return_inverse=True)[1]
        summaries = model.digest.scaled.along(model.digest.space.counted)
        return cls(source, weight, summaries, estimator.predict(source.rows.take(rows)), truth)

    @property
    def classes(self) -> int:
        return int(self.truth.max()) + 1

    def scene(self, tuning: Tuning, n_clusters: int | None = None) -> Scene:
        scene = Scene(self.summaries, Request(n_clusters, None, self.source.kind == "embeddings", tuning))
        if 4 * self.classes > PARTS:  # as the method does once it has found that many
            scene.partition(4 * PARTS, n_clusters)
        return scene

    def counts(self, labels: Ints) -> Floats:
        cells = labels[self.summary] * self.classes + self.truth
        return np.bincount(cells, minlength=(labels.max() + 1) * self.classes).reshape(-1, self.classes) * 1.0

    def ari(self, labels: Ints) -> float:
        return _ari(np.empty((0, 2), np.int64), np.empty(0, bool), self.counts(labels))


def splits(example: Example, tuning: Tuning) -> Decisions | None:
    scene = example.scene(tuning)
    if not scene.is_flat and (
        example.classes == 1 or example.source.kind != "generated" or "overlap" in example.source.name
    ):
        return None  # the graph is not what decides these
    tree, linked, counts = scene.tree, len(scene.evidence), example.counts(scene.parts.part)
    allowed = evident(tree, np.ones(linked), example.summaries.pooled(scene.parts.part).weight, tuning)
    totals = node_totals(tree.hierarchy(scene.parts.part), counts)
    share = totals[tree.children].sum(axis=2).min(axis=1) / counts.sum()
    right = allowed & (np.ptp(totals.argmax(axis=1)[tree.children], axis=1) > 0)
    best, cost = _improve(
        tree.joins, right, counts, np.flatnonzero(right | (allowed & (share > 0.004)))[::-1]
    )
    if example.classes == 1:
        cost = np.minimum(2 * share + 0.02, 1) * allowed
    left = 1.0
    if scene.is_flat and example.classes > 1:
        peaks = peaks_of(scene, np.zeros(len(example.summaries), np.int64))
        left = LEFT_TO_PEAKS if example.ari(peaks.labels(tuning.peak)) > best - 0.05 else 1.0
    doubtful = (cost[:linked] > 2e-3) | (np.argsort(np.argsort(-scene.evidence)) < 30)
    asked = np.flatnonzero(allowed[:linked] & doubtful)

    def outcome(answers: Bools) -> float:
        undone = allowed & (np.arange(len(allowed)) >= linked)
        undone[asked] = answers
        return left * _ari(tree.joins, undone, counts) + (1 - left) * _ari(tree.joins, undone | right, counts)

    cost = np.where(right, left * cost, cost)
    return Decisions(scene.terms[asked], right[asked], cost[asked], _remembered(outcome), example.weight)


def peaks(example: Example, tuning: Tuning) -> Decisions | None:
    if not (scene := example.scene(tuning)).is_flat:
        return None
    found = peaks_of(scene, scene.labels(scene.evident, settled=False))
    counts = example.counts(found.component)
    asked = np.flatnonzero(found.dips)
    right = found.dips & (np.ptp(counts.argmax(axis=1)[found.joins], axis=1) > 0)
    cost = _improve(found.joins, right, counts, asked)[1]

    def outcome(answers: Bools) -> float:
        return _ari(found.joins, np.isin(np.arange(len(right)), asked[answers]), counts)

    return Decisions(found.terms[asked], right[asked], cost[asked], _remembered(outcome), example.weight)


def ranks(example: Example, tuning: Tuning) -> Callable[[Floats], float] | None:
    """The ARI of the graph's clusters, with their number given, under any weights."""
    if example.classes == 1:
        return None
    scene = example.scene(tuning, example.classes)
    terms, counts = rank_terms(scene.tree, scene.evidence), example.counts(scene.parts.part)
    joins = scene.tree.joins
    return lambda weights: _ari(joins, highest(terms @ weights, example.classes), counts)


def choices(example: Example, tuning: Tuning) -> Candidates | None:
    if example.classes == 1:
        return None
    found = candidates_for(example.scene(tuning, example.classes), example.classes)
    return Candidates(found.terms, np.array([example.ari(each) for each in found.labels]), example.weight)


def rungs(example: Example, tuning: Tuning) -> Candidates | None:
    if example.classes == 1 or (scene := example.scene(tuning)).is_flat or "embedded" in example.source.name:
        return None
    found, scores = ladder(scene), []
    for labels in found.labels:
        if example.source.kind == "tables" and labels.max() < 24:  # elsewhere k-means is what is chosen
            final = candidates_for(scene, int(labels.max()) + 1)
            labels = final.labels[final.best(tuning.choice)]
        scores.append(example.ari(labels))
    return Candidates(found.terms, np.array(scores), example.weight)


def _remembered(outcome: Callable[[Bools], float]) -> Callable[[Bools], float]:
    by_bytes = cache(lambda key: outcome(np.frombuffer(key, bool).copy()))
    return lambda answers: by_bytes(answers.tobytes())


def _improve(joins: Ints, undone: Bools, counts: Floats, changeable: Ints) -> tuple[float, Floats]:
    """Flip answers while that raises the ARI. Returns it, and what flipping each then costs."""
    best, cost = _ari(joins, undone, counts), np.zeros(len(undone))
    if counts.shape[1] > 60:  # each answer is plain, and trying them all would be slow
        return best, np.full(len(undone), 1 / counts.shape[1])
    for join in np.tile(changeable, 2):
        undone[join] ^= True
        if (found := _ari(joins, undone, counts)) > best + 1e-9:
            best = found
        else:
            undone[join], cost[join] = not undone[join], best - found
    return best, cost


@njit
def _ari(joins: Ints, undone: Bools, counts: Floats) -> float:
    """Of the clusters that the other joins make, from each leaf's rows in each class."""
    parent, pooled = np.arange(len(counts)), np.zeros_like(counts)
    for join in range(len(joins)):
        if not undone[join]:
            parent[root(parent, joins[join, 0])] = root(parent, joins[join, 1])
    for leaf in range(len(counts)):
        pooled[root(parent, leaf)] += counts[leaf]
    rows, clusters, classes = pooled.sum(), pooled.sum(axis=1), pooled.sum(axis=0)
    both, first, second = (pooled**2).sum() - rows, (clusters**2).sum() - rows, (classes**2).sum() - rows
    if len(classes) == 1:
        return 1.0 if first == second else SPLIT_SINGLE * first / second
    expected = first * second / (rows * (rows - 1))
    return (both - expected) / ((first + second) / 2 - expected)
