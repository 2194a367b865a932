"""Labelled points of one or more models, arranged so that `assign` finds a row's nearest cluster quickly."""

from collections.abc import Callable, Sequence
from functools import partial
from threading import local
from typing import NamedTuple

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.jit import compiled_for
from dbcluster.labelling.assignment import Guide, Scratch, assign
from dbcluster.labelling.safe_balls import safe_balls
from dbcluster.spatial.balltree import build, slack
from dbcluster.spatial.frame import Frame
from dbcluster.spatial.lanes import FARTHEST, as_lanes

FLAT = 64  # up to this many points for each dimension, comparing with all of them beats the tree
MOST_FLAT = 2048
SPLIT = 1e-4  # (a + b)² is at most (1 + SPLIT) a² + (1 + 1 / SPLIT) b², which spares a square root

ONE_TREE, NO_SCORES = np.empty(0, np.int32), np.empty(0)


class Targets(NamedTuple):
    """One model's points. The lengths are in its clustered space."""

    scale: Floats
    point: Floats
    label: Ints
    reach: Floats
    core: Floats  # these two give the outlier score
    typical: Floats


class Index:
    """Threads may share it. `expected_rows` only decides whether finding the safe balls pays."""

    def __init__(self, targets: Sequence[Targets], expected_rows: float) -> None:
        frames = [Frame.around(each.point, each.scale) for each in targets]
        sizes = np.array([len(each.label) for each in targets])
        points = np.concatenate(
            [frame.place(each.point) for frame, each in zip(frames, targets, strict=True)]
        )
        label = np.concatenate([each.label for each in targets]).astype(np.int32)
        self._tree = build(points, label, np.result_type(*{frame.precision for frame in frames}).type, sizes)

        units = np.repeat([frame.unit for frame in frames], sizes)
        reach, core, typical = np.concatenate([each[3:] for each in targets], axis=1) / units
        # Within this distance of a point, it does not matter which of its cluster is the nearest.
        # A clamped value, such as NaN, must never be safe.
        ordinary = np.repeat(np.minimum.reduceat(reach, np.cumsum(sizes) - sizes), sizes).clip(
            max=FARTHEST / 4
        )
        flat = len(targets) == 1 and len(points) <= min(FLAT * points.shape[1], MOST_FLAT)
        worthwhile = expected_rows > 16 * len(points) and not flat
        safe_squared, stand_in = safe_balls(self._tree, label, len(targets), ordinary if worthwhile else None)
        if np.isfinite(
            typical
        ).any():  # a score needs the distance to the point itself, not to a ball's centre
            safe_squared[self._tree.child[: len(safe_squared)] >= 0] = 0
        self._guide = Guide(
            np.stack([frame.origin for frame in frames]),
            np.stack([frame.gain for frame in frames]),
            as_lanes(points[: len(points) * flat].clip(-FARTHEST, FARTHEST), self._tree.lanes.dtype),
            *_doubt(points, self._tree.lanes.dtype),
            safe_squared,
            stand_in,
            label,
            ordinary**2,
            reach**2,
            core,
            typical,
        )
        self._of_thread = local()

    def assign(self, points: Floats, root: Ints, labels: Ints, scores: Floats) -> bool:
        if not hasattr(self._of_thread, "scratch"):
            self._of_thread.scratch = Scratch.of(self._tree)
        return assign(self._tree, self._guide, self._of_thread.scratch, points, root, labels, scores)

    def bound_to(self, points: Floats) -> Callable[[Ints, Floats], bool]:
        """For one thread. It resolves the kernel's types once, which takes as long as 300 rows do."""
        fixed = self._tree, self._guide, Scratch.of(self._tree), points, ONE_TREE
        return partial(compiled_for(assign, *fixed, np.empty(0, np.int32), NO_SCORES), *fixed)


def _doubt(points: Floats, precision: np.dtype) -> tuple[float, Floats]:
    """Both of two distances may be off by their own slack, and by the rounding of the positions."""
    rounding = 8 * float(np.finfo(precision).eps) * np.linalg.norm(points.clip(-FARTHEST, FARTHEST), axis=1)
    return (1 + SPLIT) * slack(points.shape[1]) ** 4, (1 + 1 / SPLIT) * (rounding + 1e-18) ** 2
