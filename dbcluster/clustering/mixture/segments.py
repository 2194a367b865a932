"""The number of clusters in many dimensions, where dips in density are no evidence."""

import numpy as np

from dbcluster.arrays import Floats
from dbcluster.clustering.classic.lloyd import iterate
from dbcluster.clustering.mixture.choice import Candidates
from dbcluster.clustering.mixture.measures import Cut, silhouette
from dbcluster.clustering.scene import Scene

TERMS = (
    "silhouette",  # as a share of the best, since all are small in many dimensions
    "modularity",
    "elbow",  # Ward's next merge costs far more than the one before it
)
EVERY_COUNT_TO = 12
RUNG = 1.25  # the factor between the larger counts that are tried
ELBOWS = 2  # so many counts are tried besides, where the elbow is sharpest
LLOYD_STEPS = 4


def ladder(scene: Scene) -> Candidates:
    """Ward's clusters, improved by k-means, for a range of counts."""
    elbow, weight = _elbows(scene), scene.compact.weight
    most = min(len(elbow) - 1, max(int(weight.sum() / scene.tuning.least_group), 2))
    counts = {*range(2, EVERY_COUNT_TO), *(2 + np.argsort(-elbow[2 : most + 1])[:ELBOWS]).tolist()}
    counts |= {round(EVERY_COUNT_TO * RUNG**step) for step in range(int(np.log(most + 1) / np.log(RUNG)))}
    rungs = [iterate(scene.compact, scene.ward_labels(k), LLOYD_STEPS) for k in sorted(counts) if k <= most]
    terms = np.empty((len(rungs), len(TERMS)))
    for row, labels in zip(terms, rungs, strict=True):
        modularity = Cut.of(scene.around, weight, labels).modularity
        row[:] = silhouette(scene.compact, labels), modularity, elbow[labels.max() + 1]
    terms[:, 0] /= np.abs(terms[:, 0]).max(initial=1e-9)
    return Candidates(rungs, terms)


def _elbows(scene: Scene) -> Floats:
    """For each count, the log of that ratio. Among the lowest merges it is mostly chance."""
    height = scene.ward_tree.height[::-1]
    height = np.log(height.clip(1e-9 * height.max(initial=0) or 1.0))
    return np.r_[0, 0, -np.diff(height)][: len(height) * 2 // 3 + 2]
