"""Gives each row exactly the cluster of its nearest prototype, under one model or one for each group."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from dbcluster.arrays import UNLABELLED, Floats, Ints
from dbcluster.features.gaps import completed
from dbcluster.features.points import to_points
from dbcluster.features.rows import Rows, finite_rows, has_a_feature
from dbcluster.features.space import Category, moved
from dbcluster.jit import read_only
from dbcluster.labelling.attribution import Attribution
from dbcluster.labelling.index import NO_SCORES, ONE_TREE, Index, Targets
from dbcluster.labelling.outliers import landmarks
from dbcluster.model import Model
from dbcluster.summaries import Summaries


class Labeller:
    """Threads may share it. The rows' codes refer to `categories`, which include those of all the models."""

    def __init__(
        self,
        models: Sequence[Model],
        categories: Sequence[Category] = (),
        scores: bool = False,
        expected_rows: float = np.inf,
    ) -> None:
        first = next((model for model in models if model.digest.n_rows), models[0])
        self._space = first.digest.space.with_categories(categories)
        filled = np.array([len(model.digest.summaries) > 0 for model in models] + [False])
        self._root = np.where(filled, np.cumsum(filled) - 1, -1).astype(
            np.int32
        )  # the last is any unknown group
        models = [model for model in models if len(model.digest.summaries)]
        logs = [model.digest.space.log_columns for model in models]
        self._logs = {k: np.array([each.get(k, 0.0) for each in logs]) for k in set().union(*logs)}
        self._fillers = {
            root: _prototypes_of(model, categories)
            for root, model in enumerate(models)
            if model.options.missing == "use" and self._space.metric != "haversine"
        }
        self._prototypes = self._landmarks = None
        if models:
            self._prototypes = Index([_prototypes_of(model, categories) for model in models], expected_rows)
        if models and scores:
            targets = [_landmarks_of(model, categories) for model in models]
            self._landmarks, self._attribution = Index(targets, np.inf), Attribution(self._space, targets)

    def labels(self, rows: Rows, model: Ints | None = None) -> Ints:
        """Each row's cluster. `model` gives each row's place among the models, or -1."""
        return self._assign(rows, model, NO_SCORES)

    def labels_and_scores(self, rows: Rows, model: Ints | None = None) -> tuple[Ints, Floats]:
        """Also the outlier scores, which mean nothing where the label is UNLABELLED."""
        scores = np.zeros(len(rows))
        return self._assign(rows, model, scores), scores

    def outlier_features(self, rows: Rows, model: Ints | None = None) -> tuple[list[str], Ints]:
        """For rows that have labels: names, and which of them contributes most to each score."""
        if not self._landmarks:
            return [], np.zeros(0, np.int64)
        root = np.zeros(len(rows), np.int32) if model is None else self._root[model]
        points, nearest = read_only(self._points(rows, root)), np.empty(len(rows), np.int32)
        self._landmarks.assign(points, root, nearest, NO_SCORES)
        return self._attribution.names, self._attribution.largest(points, rows.numbers, root, nearest)

    def bound_to(self, points: Floats) -> Callable[[Ints, Floats], bool] | None:
        """For one thread: fills in labels and scores for this matrix, if rows are points as they are.

        It returns whether any value was not finite.
        """
        if not self._prototypes or self._space.metric != "euclidean" or self._logs or self._fillers:
            return None
        label = self._prototypes.bound_to(read_only(points))
        if not self._landmarks:
            return label
        score = self._landmarks.bound_to(read_only(points))
        return lambda labels, scores: score(labels, scores) | label(labels, NO_SCORES)

    def _assign(self, rows: Rows, model: Ints | None, scores: Floats) -> Ints:
        if not self._prototypes:
            return np.full(len(rows), UNLABELLED, np.int32)
        root, labels = ONE_TREE if model is None else self._root[model], np.empty(len(rows), np.int32)
        points = read_only(self._points(rows, root))
        if self._landmarks and len(scores):
            self._landmarks.assign(points, root, labels, scores)
        if self._prototypes.assign(points, root, labels, NO_SCORES):
            finite_rows(rows.numbers, self._space.features)
        return labels

    def _points(self, rows: Rows, root: Ints) -> Floats:
        logs = {column: units[root] if len(root) else units for column, units in self._logs.items()}
        complete = finite_rows(rows.numbers, self._space.features) if self._fillers else None
        if complete is None:
            return to_points(rows, self._space, logs)
        known = np.isfinite(rows.numbers)
        points = to_points(replace(rows, numbers=np.where(known, rows.numbers, 0)), self._space, logs)
        partial = ~complete & has_a_feature(rows, self._space.categories)
        if self._space.metric == "cosine":
            partial &= np.isfinite(points[:, 0])  # zeros have no direction
        points = np.asarray(points, np.float64)
        points[:, : self._space.numbers][~known] = np.nan
        places = np.flatnonzero(partial)
        owner = root[places] if len(root) else np.zeros(len(places), np.int32)
        for each in self._fillers.keys() & set(np.unique(owner).tolist()):
            completed(points, places[owner == each], self._fillers[each].point, self._fillers[each].scale)
        return points


def _prototypes_of(model: Model, categories: Sequence[Category]) -> Targets:
    found = model.clustering.prototypes
    unscored = np.zeros(len(found)), np.full(len(found), np.inf)
    return Targets(*_placed(model, found.point, categories), found.label, found.reach, *unscored)


def _landmarks_of(model: Model, categories: Sequence[Category]) -> Targets:
    point, _, core, typical = landmarks(model)
    return Targets(
        *_placed(model, point, categories), np.arange(len(point)), np.full(len(point), np.inf), core, typical
    )


def _placed(model: Model, points: Floats, categories: Sequence[Category]) -> tuple[Floats, Floats]:
    space = model.digest.space.with_categories(categories)
    return space.scale, moved(Summaries.of_rows(points), model.digest.space, space).mean
