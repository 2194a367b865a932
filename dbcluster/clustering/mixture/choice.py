"""Several partitions into the same number of clusters, and the choice among them."""

from typing import NamedTuple

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.clustering.chameleon.graph import FLAT
from dbcluster.clustering.classic.lloyd import best_of_starts, iterate
from dbcluster.clustering.mixture.gaussians import fit_mixture
from dbcluster.clustering.mixture.measures import Cut, agreement, are_spherical
from dbcluster.clustering.scene import Scene

TERMS = (
    "modularity",  # few edges are cut, and the clusters are of usable sizes
    "support",  # its borders are those that the graph has evidence for
    "likelihood",  # it comes from the likelier model: k-means for equal spheres, and otherwise EM
    "cut",  # the edges that it cuts, against those that the other candidates do
)
LLOYD_STEPS = 12
SPECK = 0.1  # of an average cluster


class Candidates(NamedTuple):
    labels: list[Ints]
    terms: Floats  # (candidates, TERMS)
    graph: Ints | None = None  # the labels with the graph's own borders

    def best(self, weights: tuple[float, ...]) -> int:
        return int(np.argmax(self.terms @ weights))


def candidates(scene: Scene, labels: Ints, evident: Ints, segments: Ints | None = None) -> Candidates:
    """The graph's labels, and what k-means and EM make of them and of Ward's `segments`.

    `evident` are the clusters that the graph would find by itself.
    """
    count, weight = int(labels.max()) + 1, scene.compact.weight
    starts = [labels] if segments is None else [labels, best_of_starts(scene.compact, segments, LLOYD_STEPS)]
    spheres = [_converged(scene, iterate(scene.compact, start, LLOYD_STEPS)) for start in starts]
    # Directions in many dimensions differ along more axes than a mixture can model.
    spherical = (scene.is_projected and scene.request.directions) or are_spherical(scene.narrow, spheres[-1])
    # In many dimensions the graph gives good starts, but its own borders are no better than chance.
    found = [(labels, False)] * scene.is_flat + [(each, spherical) for each in spheres]
    if not spherical:
        ridge = 0.0 if scene.is_flat else scene.tuning.ridge
        found += [(fit_mixture(scene.narrow, start, ridge).labels, True) for start in starts]
    found = [each for each in found if np.count_nonzero(np.bincount(each[0])) == count]
    unfounded = segments is not None and scene.is_flat and evident.max() + 1 < count
    if unfounded and Cut.of(scene.around, weight, labels).ratio > scene.tuning.negligible:
        # Segments that the graph has no evidence for must at least be large enough to use.
        allowed = _specks(weight, evident, count)
        found = [each for each in found if _specks(weight, each[0], count) <= allowed] or found
    cuts = [Cut.of(scene.around, weight, each) for each, _ in found]
    usual = np.mean([cut.ratio for cut in cuts])
    trust = min(FLAT / len(scene.columns), 1)  # in many dimensions, mere lumps have evidence too
    terms = [
        (cut.modularity, trust * _support(weight, each, evident), likelier, cut.ratio / usual)
        for cut, (each, likelier) in zip(cuts, found, strict=True)
    ]
    return Candidates([each for each, _ in found], np.array(terms, float), labels)


def _specks(weight: Floats, labels: Ints, count: int) -> int:
    return int(np.count_nonzero(np.bincount(labels, weight) < SPECK * weight.sum() / count))


def _support(weight: Floats, labels: Ints, evident: Ints) -> float:
    """How well the labels agree with those that each evident cluster gets as a whole, by its majority."""
    count = labels.max() + 1
    shared = np.bincount(evident * count + labels, weight, (evident.max() + 1) * count).reshape(-1, count)
    return agreement(weight, labels, shared.argmax(axis=1)[evident])


def _converged(scene: Scene, labels: Ints) -> Ints:
    """k-means in all dimensions, if it has only seen a projection so far."""
    if not scene.is_projected:
        return labels
    return iterate(scene.summaries, labels, LLOYD_STEPS, scene.request.directions)
