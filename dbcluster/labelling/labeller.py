"""Gives each row exactly the cluster of its nearest summary.

Only the cluster has to be exact. If a row is nearer to a summary than half that summary's distance to any
other cluster, no other cluster can be nearer. A row descends a tree of the summaries until it is inside such
a safe ball, which for separated clusters happens at the top. Only the remaining rows are searched.
"""

from collections.abc import Sequence

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.features.rows import Rows, finite_rows, to_points
from dbcluster.features.space import Category, moved
from dbcluster.jit import lean_kernel, read_only
from dbcluster.labelling.outliers import ORDINARY, neighbourhoods
from dbcluster.labelling.safe_balls import safe_balls
from dbcluster.model import Model
from dbcluster.spatial.balltree import build
from dbcluster.spatial.frame import Frame
from dbcluster.spatial.lanes import ALL_LANES, BLOCK, FARTHEST, clamped, nearest_lane, unsigned
from dbcluster.spatial.search import NO_TAG, Queries, search

UNLABELLED = -2  # a row with a missing feature, or without a model
PRUNABLE = 8  # in fewer dimensions than this, a search passes over most of a row's own cluster anyway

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
        self._empty, self._scores = not models, scores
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

        farthest = np.full(len(points), FARTHEST / 4)  # so that a clamped value, such as NaN, is never safe
        if scores:
            units = np.repeat([frame.unit for frame in frames], sizes)
            self._core, self._typical = np.concatenate([neighbourhoods(m) for m in models], axis=1) / units
            farthest = np.minimum(farthest, ORDINARY * self._typical)  # a high score needs the true nearest
            self._ordinary_squared = farthest**2
        worthwhile = scores or expected_rows > 4 * len(points)
        self._safe = safe_balls(self._tree, self._label, len(models), farthest if worthwhile else None)

    def labels(self, rows: Rows, model: Ints | None = None) -> Ints:
        """Each row's cluster. `model` gives each row's place among the models, or -1."""
        return self._nearest(rows, model)[0]

    def labels_and_scores(self, rows: Rows, model: Ints | None = None) -> tuple[Ints, Floats]:
        """Also the outlier scores, which mean nothing where the label is UNLABELLED."""
        labels, summary, squared = self._nearest(rows, model)
        if not self._empty:
            _to_scores(squared, summary, self._core, self._typical)
        return labels, squared

    def _nearest(self, rows: Rows, model: Ints | None) -> tuple[Ints, Ints, Floats]:
        """Each row's label, a near summary with that label, and their squared distance."""
        count = len(rows)
        labels, summary, hard = np.empty((3, count), np.int32)
        squared = np.empty(count)
        if self._empty:
            return np.full(count, UNLABELLED, np.int32), summary, squared
        points, tree = to_points(rows, self._space.metric, self._categories), self._tree
        root = _ONE_TREE if model is None else self._root[model]
        scratch = np.empty((BLOCK, points.shape[1]), tree.lanes.dtype), np.empty((2, BLOCK), np.int32)
        unsure, odd = _descend_rows(
            tree.lanes, tree.child, self._label, *self._safe, self._origin, self._gain,
            read_only(points), root, labels, summary, squared, hard, *scratch,
        )  # fmt: skip
        if odd:
            finite_rows(rows.numbers, self._space.features)
        if unsure:
            hard = hard[:unsure]
            if model is None:
                origin, gain, root = self._origin[0], self._gain[0], np.zeros(unsure, np.int32)
            else:
                hard = hard[np.argsort(root[hard], kind="stable")]
                root = root[hard]
                origin, gain = self._origin[root], self._gain[root]
            placed = (points.take(hard, axis=0) - origin) * gain
            if odd:
                placed = placed.clip(-1e150, 1e150)
            summary[hard], squared[hard] = self._search(placed, root, summary[hard], squared[hard])
            labels[hard] = self._label[summary[hard]]
        return labels, summary, squared

    def _search(self, placed: Floats, root: Ints, guess: Ints, squared: Floats) -> tuple[Ints, Floats]:
        """A summary of the nearest cluster, and its squared distance."""
        avoid = np.full(len(guess), NO_TAG, np.int32)
        if placed.shape[1] < PRUNABLE:
            distances, found = search(self._tree, Queries(placed, root, avoid, guess.reshape(-1, 1)))
            return found[:, 0], distances[:, 0]
        # A row is about equally far from all summaries of its own cluster, so none of those could be pruned.
        # They only matter if another cluster has a summary nearer than the guess.
        rough = squared < self._ordinary_squared[guess] if self._scores else np.ones(len(guess), bool)
        own = np.where(rough, self._label[guess], avoid)
        distances, found = search(self._tree, Queries(placed, root, own, guess.reshape(-1, 1)))
        if len(contested := np.flatnonzero(rough & (found[:, 0] != guess))):
            again = Queries(placed[contested], root[contested], self._label[found[contested, 0]], found[contested])
            distances[contested], found[contested] = search(self._tree, again)
        return found[:, 0], distances[:, 0]


@lean_kernel
def _descend_rows(
    lanes: Floats,
    child: Ints,
    label: Ints,
    safe_squared: Floats,
    stand_in: Ints,
    origin: Floats,
    gain: Floats,
    points: Floats,
    root: Ints,
    labels: Ints,
    summary: Ints,
    squared: Floats,
    hard: Ints,
    placed: Floats,
    descending: Ints,
) -> tuple[int, int]:
    """Label the safe rows and list the others in `hard`. Returns their count, and that of very far rows."""
    unsure = odd = 0
    which, at = descending[0], descending[1]
    for start in range(0, len(points), BLOCK):
        count = 0
        for i in range(min(BLOCK, len(points) - start)):
            row = unsigned(start + i)
            tree = root[row] if len(root) else 0
            if tree < 0:
                labels[row], summary[row], squared[row] = UNLABELLED, 0, 0.0
                continue
            for k in range(points.shape[1]):
                placed[i, k] = clamped((points[row, k] - origin[unsigned(tree), k]) * gain[unsigned(tree), k])
            which[unsigned(count)], at[unsigned(count)] = i, tree
            count += 1
        while count:  # a level at a time and without branches, so that the processor overlaps the rows
            going = 0
            for j in range(unsigned(count)):
                i, node = which[j], unsigned(at[j])
                distance, lane = nearest_lane(lanes, node, placed, i, ALL_LANES)
                row, below, unsafe = unsigned(start + i), child[node, lane], distance >= safe_squared[node, lane]
                summary[row], squared[row] = stand_in[node, lane], distance
                labels[row] = unsafe
                which[unsigned(going)], at[unsigned(going)] = i, below
                going += unsafe & (below >= 0)
            count = going
        for row in range(unsigned(start), unsigned(min(start + BLOCK, len(points)))):
            if labels[row] == 0:
                labels[row] = label[unsigned(summary[row])]
            elif labels[row] == 1:
                odd += squared[row] > FARTHEST
                total = 0.0
                for k in range(points.shape[1]):
                    total += abs(points[row, k])
                if total < np.inf:
                    hard[unsure] = row
                    unsure += 1
                else:
                    labels[row] = UNLABELLED
    return unsure, odd


@lean_kernel
def _to_scores(squared: Floats, summary: Ints, core: Floats, typical: Floats) -> None:
    for i in range(len(squared)):
        near = unsigned(summary[i])
        squared[i] = np.sqrt(squared[i] + core[near] * core[near]) / typical[near]
