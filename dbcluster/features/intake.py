"""The first look at each batch: drop what cannot be used, and learn the space from the rest."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dbcluster.arrays import Bools, Floats
from dbcluster.errors import ClusterError, Option
from dbcluster.features.rows import Rows, finite_rows, to_points
from dbcluster.features.scaling import Scaling, choose_scaling, needs_survey
from dbcluster.features.space import Category, Feature, Space, number_names
from dbcluster.features.survey import Survey
from dbcluster.options import Options
from dbcluster.summaries import Summaries

SMALLEST = 1e-100  # squares of smaller values underflow


class Intake:
    """Turns rows into points. A category becomes a new last dimension when it first occurs.

    `vocabulary` explains the rows' codes, and may grow. With a `space`, its scales stay as they are.
    """

    def __init__(
        self,
        features: Sequence[Feature],
        vocabulary: Sequence[Category],
        options: Options,
        space: Space | None = None,
    ) -> None:
        if options.metric == "cosine" and (
            names := [each.name for each in features if each.kind == "category"]
        ):
            raise ClusterError(
                Option("metric", "cosine"), f' needs numbers, and "{names[0]}" is text. Drop one of them.'
            )
        self.features, self.vocabulary, self.options = tuple(features), vocabulary, options
        self.categories = list(space.categories) if space else []
        self.numbers = sum(feature.width for feature in features)
        self.rows = self.skipped = 0
        self.survey: Survey | None = None
        self._settled = Scaling(np.ones(self.numbers), 1.0, False)
        self._own = np.empty(0, np.int64)  # for each code, its place among the categories, or -1
        self._sized = False
        self._decided: bool | None = None
        if space:
            scale = space.scale[: self.numbers]
            self._settled = Scaling(scale, space.category_scale, space.standardized, space.levels)
        elif needs_survey(features, options.standardize, options.metric):
            self.survey = Survey(self.numbers)

    def resume(self, space: Space, summaries: Summaries) -> None:
        """For an update: learn the scales from a model's rows and the new ones together.

        A model that is standardized stays so. A threshold is in the model's units, so it keeps those.
        """
        options = self.options
        fixed = options.threshold and space.standardized
        if len(summaries) and not fixed and needs_survey(self.features, options.standardize, options.metric):
            self.survey = Survey(self.numbers)
            self.survey.recall(space, summaries)
            if options.threshold or space.standardized:
                self._decided = space.standardized

    def admit(self, rows: Rows) -> tuple[Floats, Floats | None, Bools | None]:
        """The points and weights of the usable rows, and which rows those are (None for all)."""
        points, weights, usable = self.convert(rows)
        self.rows += len(points)
        self.skipped += len(rows) - len(points)
        if self.survey and self.numbers and len(points):
            self.survey.add(np.ascontiguousarray(points[:, : self.numbers]), weights)
        if not self._sized and (largest := np.abs(points[:256]).max(initial=0)):
            self._sized = True
            if largest < np.float64(SMALLEST):
                raise ClusterError(
                    f'"{self.features[0].name}" has values under {SMALLEST:g}. Rescale the features.'
                )
        return points, weights, usable

    def convert(self, rows: Rows) -> tuple[Floats, Floats | None, Bools | None]:
        """As `admit`, for rows that were counted before."""
        usable = finite_rows(rows.numbers, self.features)
        if self.options.metric == "cosine":
            rows = Rows(to_points(rows, "cosine", 0), None, rows.weights)
            usable = finite_rows(rows.numbers, self.features)
        if rows.weights is not None:
            counts = rows.weights > 0
            usable = counts if usable is None else usable & counts
        if usable is not None:
            rows = rows[usable]
        if rows.codes is not None:
            rows = Rows(rows.numbers, self._own_codes(rows.codes), rows.weights)
        return to_points(rows, "euclidean", len(self.categories)), rows.weights, usable

    def _own_codes(self, codes: np.ndarray) -> np.ndarray:
        """Renumber categories in the order in which this group meets them, whatever other groups have."""
        if codes.max(initial=-1) >= len(self._own):
            self._own = np.append(self._own, np.full(codes.max() + 1 - len(self._own), -1))
        own = self._own.take(codes.T).T
        if own.min(initial=0) >= 0:
            return own
        place = {category: i for i, category in enumerate(self.categories)}
        for code in dict.fromkeys(codes[own < 0].tolist()):
            self._own[code] = place.setdefault(self.vocabulary[code], len(place))
        self.categories = list(place)
        return self._own[codes]

    def space(self, final: bool = False) -> Space:
        """The space as the rows so far suggest it."""
        options, scaling = self.options, self._settled
        if self.survey:
            decided = False if options.threshold else self._decided
            scaling = choose_scaling(self.survey, self.features, options.standardize, decided)
        if final and scaling.extremes and options.threshold and self._decided is None:
            narrow, wide = (number_names(self.features)[column] for column in scaling.extremes)
            raise ClusterError(
                f'"{narrow}" and "{wide}" are in plainly different units, so a threshold is ambiguous. Set ',
                Option("standardize", True),
                " to measure it in standard deviations, or ",
                Option("standardize", False),
                " to use the raw values.",
            )
        return scaling.space(self.features, self.categories, options.metric)
