"""Gives each row exactly the cluster of its nearest summary, under one model or under one for each group."""

from collections.abc import Callable, Sequence
from functools import partial
from threading import local

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.features.rows import Rows, finite_rows, to_points
from dbcluster.features.space import Category, moved
from dbcluster.jit import compiled_for, read_only
from dbcluster.labelling.assignment import UNLABELLED, Guide, Scratch, assign
from dbcluster.labelling.outliers import ORDINARY, neighbourhoods
from dbcluster.labelling.safe_balls import safe_balls
from dbcluster.model import Model
from dbcluster.spatial.balltree import build
from dbcluster.spatial.frame import Frame
from dbcluster.spatial.lanes import FARTHEST

__all__ = ["UNLABELLED", "Labeller"]

_ONE_TREE, _NO_SCORES = np.empty(0, np.int32), np.empty(0)


class Labeller:
    """Threads may share it.

    The rows' codes refer to `categories`, which must include those of all the models.
    `expected_rows` only decides whether finding the safe balls pays.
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
        label = np.concatenate([model.clustering.labels for model in models]).astype(np.int32)
        points = np.concatenate([frame.place(mean) for frame, mean in zip(frames, means, strict=True)])
        sizes = np.array([len(mean) for mean in means])
        precision = np.result_type(*{frame.precision for frame in frames}).type
        self._tree = build(points, label, precision, sizes)

        core, typical = np.zeros(len(points)), np.full(len(points), np.inf)
        if scores:
            units = np.repeat([frame.unit for frame in frames], sizes)
            core, typical = np.concatenate([neighbourhoods(model) for model in models], axis=1) / units
        # A high score needs the true nearest summary, and a clamped value, such as NaN, is never safe.
        ordinary = np.minimum(ORDINARY * typical, FARTHEST / 4)
        worthwhile = expected_rows > 4 * len(points)
        self._guide = Guide(
            np.stack([frame.origin for frame in frames]),
            np.stack([frame.gain for frame in frames]),
            *safe_balls(self._tree, label, len(models), ordinary if worthwhile else None),
            label,
            ordinary**2,
            core,
            typical,
        )
        self._of_thread = local()

    def labels(self, rows: Rows, model: Ints | None = None) -> Ints:
        """Each row's cluster. `model` gives each row's place among the models, or -1."""
        return self._assign(rows, model, _NO_SCORES)

    def labels_and_scores(self, rows: Rows, model: Ints | None = None) -> tuple[Ints, Floats]:
        """Also the outlier scores, which mean nothing where the label is UNLABELLED."""
        scores = np.zeros(len(rows))
        return self._assign(rows, model, scores), scores

    def bound_to(self, points: Floats) -> Callable[[Ints, Floats], bool] | None:
        """For one thread, `assign` on whatever this matrix holds at the time, if rows are points as they are.

        Its types are resolved once, which takes as long as labelling a few hundred rows.
        """
        if self._empty or self._space.metric != "euclidean":
            return None
        fixed = self._tree, self._guide, Scratch.of(self._tree), read_only(points), _ONE_TREE
        return partial(compiled_for(assign, *fixed, np.empty(0, np.int32), _NO_SCORES), *fixed)

    def _assign(self, rows: Rows, model: Ints | None, scores: Floats) -> Ints:
        if self._empty:
            return np.full(len(rows), UNLABELLED, np.int32)
        if not hasattr(self._of_thread, "scratch"):
            self._of_thread.scratch = Scratch.of(self._tree)
        points = read_only(to_points(rows, self._space.metric, self._categories))
        root = _ONE_TREE if model is None else self._root[model]
        labels = np.empty(len(points), np.int32)
        if assign(self._tree, self._guide, self._of_thread.scratch, points, root, labels, scores):
            finite_rows(rows.numbers, self._space.features)
        return labels
