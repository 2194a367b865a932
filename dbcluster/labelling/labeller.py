"""Gives each row exactly the cluster of its nearest summary.

Only the cluster has to be exact. A row descends to a summary that is probably near. If it is nearer to that
one than half the summary's distance to any other cluster, no other cluster can be nearer. Only the remaining
rows are searched.
"""

from collections.abc import Sequence

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.features.rows import Rows, finite_rows, to_points
from dbcluster.features.space import Category, moved
from dbcluster.jit import lean_kernel, read_only
from dbcluster.labelling.outliers import ORDINARY, neighbourhoods
from dbcluster.model import Model
from dbcluster.spatial.balltree import build, slack
from dbcluster.spatial.frame import Frame
from dbcluster.spatial.lanes import BLOCK, FARTHEST, clamped, descend, unsigned
from dbcluster.spatial.search import NO_TAG, Queries, search

UNLABELLED = -2  # a row with a missing feature, or without a model
SAFE_TOLERANCE = 0.9  # safe radii may fall this short, which lets their search skip most of the tree

_ONE_TREE = np.empty(0, np.int32)


class Labeller:
    """Labels rows under one model, or under one for each group. Threads may share it.

    The rows' codes refer to `categories`, which must include those of all the models.
    `expected_rows` only decides whether finding the safe radii pays.
    """

    def __init__(
        self,
        models: Sequence[Model],
        categories: Sequence[Category] = (),
        scores: bool = False,
        expected_rows: float = np.inf,
    ) -> None:
        self._space, self._categories = models[0].digest.space, len(categories)
        self._root = np.full(len(models) + 1, -1, np.int32)  # the last stands for an unknown group
        self._root[:-1][[len(model.digest.summaries) > 0 for model in models]] = 0
        self._root[self._root == 0] = np.arange(np.count_nonzero(self._root == 0))
        models = [model for model in models if len(model.digest.summaries)]
        self._empty = not models
        if self._empty:
            return
        spaces = [model.digest.space.with_categories(categories) for model in models]
        means = [
            moved(m.digest.summaries, m.digest.space, to).mean for m, to in zip(models, spaces, strict=True)
        ]
        frames = [Frame.around(mean, space.scale) for mean, space in zip(means, spaces, strict=True)]
        self._origin = np.stack([frame.origin for frame in frames])
        self._gain = np.stack([frame.gain for frame in frames])
        self._label = np.concatenate([model.clustering.labels for model in models]).astype(np.int32)
        points = np.concatenate([frame.place(mean) for frame, mean in zip(frames, means, strict=True)])
        sizes = np.array([len(mean) for mean in means])
        precision = np.result_type(*{frame.precision for frame in frames}).type
        self._tree = build(points, self._label, precision, sizes)

        safe = np.full(len(points), 0.0)
        if scores or expected_rows > 2 * len(points):
            safe = self._safe_radii(np.repeat(np.arange(len(models)), sizes))
        if scores:
            units = np.repeat([frame.unit for frame in frames], sizes)
            self._core, self._typical = np.concatenate([neighbourhoods(m) for m in models], axis=1) / units
            safe = np.minimum(
                safe, ORDINARY * self._typical
            )  # a high score rests on the truly nearest summary
        self._safe_squared = (safe**2).astype(precision)

    def labels(self, rows: Rows, model: Ints | None = None) -> Ints:
        """Each row's cluster. `model` gives each row's place among the models, or -1."""
        return self._nearest(rows, model)[0]

    def labels_and_scores(self, rows: Rows, model: Ints | None = None) -> tuple[Ints, Floats]:
        """Also the outlier scores, which mean nothing where the label is UNLABELLED."""
        labels, summary, squared = self._nearest(rows, model)
        if not self._empty:
            _to_scores(squared, summary, self._core, self._typical)
        return labels, squared

    def _safe_radii(self, root: Ints) -> Floats:
        tree = self._tree
        order = tree.order
        queries = Queries(tree.points[order], root, self._label[order], np.empty((len(order), 0), np.int32))
        half = np.empty(len(order))
        half[order] = np.sqrt(search(tree, queries, tolerance=SAFE_TOLERANCE)[0][:, 0]) * SAFE_TOLERANCE / 2
        half = np.minimum(half, FARTHEST / 4)  # so that a clamped value, such as NaN, is never safe
        rounding = 2 * np.finfo(tree.lanes.dtype).eps * (np.linalg.norm(tree.points, axis=1) + half) + 1e-18
        return np.maximum(half - rounding, 0) / slack(tree.points.shape[1])

    def _nearest(self, rows: Rows, model: Ints | None) -> tuple[Ints, Ints, Floats]:
        """Each row's label, a near summary with that label, and their squared distance."""
        count = len(rows)
        labels, summary, hard = np.empty((3, count), np.int32)
        squared = np.empty(count)
        if self._empty:
            return np.full(count, UNLABELLED, np.int32), summary, squared
        points, tree = to_points(rows, self._space.metric, self._categories), self._tree
        root = _ONE_TREE if model is None else self._root[model]
        scratch = np.empty((BLOCK, points.shape[1]), tree.lanes.dtype), np.empty(BLOCK, tree.lanes.dtype)
        unsure, odd = _descend_rows(
            tree.lanes, tree.child, tree.height, self._label, self._safe_squared, self._origin, self._gain,
            read_only(points), root, labels, summary, squared, hard, *scratch,
        )  # fmt: skip
        if odd:
            finite_rows(rows.numbers, self._space.features)
        if unsure:
            hard = hard[:unsure]
            if model is None:
                frame, root = 0, np.zeros(unsure, np.int32)
            else:
                hard = hard[np.argsort(root[hard], kind="stable")]
                frame = root = root[hard]
            placed = (points.take(hard, axis=0) - self._origin[frame]) * self._gain[frame]
            if odd:
                placed = placed.clip(-1e150, 1e150)
            queries = Queries(placed, root, np.full(unsure, NO_TAG, np.int32), summary[hard].reshape(-1, 1))
            distances, found = search(tree, queries)
            squared[hard], summary[hard], labels[hard] = (
                distances[:, 0],
                found[:, 0],
                self._label[found[:, 0]],
            )
        return labels, summary, squared


@lean_kernel
def _descend_rows(
    lanes: Floats,
    child: Ints,
    height: int,
    label: Ints,
    safe_squared: Floats,
    origin: Floats,
    gain: Floats,
    points: Floats,
    root: Ints,
    labels: Ints,
    summary: Ints,
    squared: Floats,
    hard: Ints,
    placed: Floats,
    block_squared: Floats,
) -> tuple[int, int]:
    """Label the safe rows and list the others in `hard`. Returns their count, and that of very far rows."""
    unsure = odd = 0
    for start in range(0, len(points), BLOCK):
        count = min(BLOCK, len(points) - start)
        at = summary[start : start + count]
        for i in range(unsigned(count)):
            row = unsigned(start) + i
            tree = unsigned(max(root[row], 0) if len(root) else 0)
            at[i] = tree
            for k in range(points.shape[1]):
                placed[i, k] = clamped((points[row, k] - origin[tree, k]) * gain[tree, k])
        descend(lanes, child, height, placed, 0, count, at, block_squared)
        for i in range(unsigned(count)):
            row, near = unsigned(start) + i, unsigned(~at[i])
            at[i], squared[row], labels[row] = near, block_squared[i], label[near]
            if len(root) and root[row] < 0:
                labels[row] = UNLABELLED
            elif not block_squared[i] < safe_squared[near]:
                if block_squared[i] > FARTHEST:
                    odd += 1
                for k in range(points.shape[1]):
                    if not np.isfinite(points[row, k]):
                        labels[row] = UNLABELLED
                if labels[row] != UNLABELLED:
                    hard[unsure] = row
                    unsure += 1
    return unsure, odd


@lean_kernel
def _to_scores(squared: Floats, summary: Ints, core: Floats, typical: Floats) -> None:
    for i in range(len(squared)):
        near = unsigned(summary[i])
        squared[i] = np.sqrt(squared[i] + core[near] * core[near]) / typical[near]
