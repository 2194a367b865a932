"""The first look at each batch: drop what cannot be used, and learn the space from the rest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dbcluster.arrays import Bools, Floats, Ints
from dbcluster.errors import ClusterError, Option
from dbcluster.features.gaps import Donors
from dbcluster.features.points import to_points
from dbcluster.features.rows import Rows, finite_rows, has_a_feature
from dbcluster.features.scaling import choose_scaling, needs_survey, spreads_in
from dbcluster.features.space import Category, Feature, Space, columns_of, number_names
from dbcluster.features.survey import Survey, stand_ins, tokens
from dbcluster.options import Options, folded, listed
from dbcluster.summaries import Summaries

SMALLEST = 1e-100  # squares of smaller values underflow
DRIFT = 1.25  # the scales are reviewed when a column's spread has changed by this factor
SHIFT = 0.2  # or its mean by this many spreads, as in a sorted table


class Intake:
    """Turns rows into points of its `space`. A category becomes a new last dimension when it first occurs.

    `vocabulary` explains the rows' codes, and may grow. A `space` that is given stays as it is. Otherwise it
    follows the rows, and with `keeps_logs` only its scales do once it has given points.
    """

    def __init__(
        self,
        features: Sequence[Feature],
        vocabulary: Sequence[Category],
        options: Options,
        space: Space | None = None,
        keeps_logs: bool = False,
    ) -> None:
        self.features, self.vocabulary = tuple(features), vocabulary
        self.options = options = resolved(options, features)
        assert options.metric
        self.space = space or Space.plain(features, options.metric)
        self.rows = self.skipped = 0
        self.gaps: Counter[str] = Counter()  # for each feature, the rows that lack it
        self.survey = Survey(self.space.numbers) if not space and needs_survey(features, options) else None
        self._keeps_logs, self._sized = keeps_logs, False
        self._own = np.empty(0, np.int64)  # for each code, its place among the categories, or -1
        self._donors = Donors(self.space.numbers) if options.missing == "use" else None
        self._decided: bool | None = False if options.threshold else None
        self._held: Space | None = None  # a model's own space, while the new rows agree with it
        self._held_rows = 0
        self._reviewed: Summaries | None = None  # the survey's total at the last review
        self._extremes: tuple[int, int] | None = None

    def resume(self, summaries: Summaries) -> None:
        """For an update: go on from a model's rows, whose space stays until the new rows call for another.

        A model that is standardized stays so. A distance that the user gave keeps the model's units.
        """
        options, space = self.options, self.space
        if self._donors and space.metric == "euclidean":
            self._donors.offer(stand_ins(space, summaries)[0])
        fixed = (options.threshold or options.max_distance) and (space.standardized or space.logs)
        if not fixed and space.metric == "euclidean" and needs_survey(self.features, options):
            self.survey = Survey(space.numbers)
            self.survey.recall(space, summaries)
            spreads = space.spreads or tuple(spreads_in(space, self.survey).tolist())
            self.space = self._held = replace(space, spreads=spreads)
            self._held_rows, self._decided = self.rows, space.standardized or self._decided

    def admit(self, rows: Rows) -> tuple[Floats, Floats | None, Bools | None]:
        """The points and weights of the usable rows, and which rows those are (None for all)."""
        count, (rows, usable) = len(rows), self._usable(rows, self.gaps)
        if self.survey and len(rows):
            self.survey.add(rows, self.space.categories)
            if not self._reviewed or _has_drifted(self._reviewed, self.survey.total):
                self._review()
        points, weights, usable = self._points(rows, usable)
        self.rows += len(points)
        self.skipped += count - len(points)
        if not self._sized and (largest := np.abs(points[:256]).max(initial=0)):
            self._sized = True
            if largest < np.float64(SMALLEST):
                raise ClusterError(
                    f'"{self.features[0].name}" has values under {SMALLEST:g}. Rescale the features.'
                )
        return points, weights, usable

    def convert(self, rows: Rows) -> tuple[Floats, Floats | None, Bools | None]:
        """As `admit`, for rows that were counted before."""
        return self._points(*self._usable(rows, Counter()))

    def settled(self) -> Space:
        """The space that all the rows so far call for. Its logarithms may differ from the earlier points'."""
        if self.survey and self.survey.total is not self._reviewed:
            self._review()
        if self._extremes and self.options.threshold and not self._held_rows:
            narrow, wide = (number_names(self.features)[column] for column in self._extremes)
            raise ClusterError(
                f'"{narrow}" and "{wide}" are in plainly different units, so a threshold is ambiguous. Set ',
                Option("standardize", True),
                " to measure it in standard deviations, or ",
                Option("standardize", False),
                " to use the raw values.",
            )
        return self.space

    def _review(self) -> None:
        survey, held, options = self.survey, self._held, self.options
        assert survey
        had_rows, self._reviewed = self._reviewed is not None, survey.total
        few_new = held and survey.rows < self._held_rows
        if held and few_new and alike(spreads_in(held, survey), np.array(held.spreads)):
            return
        self._held = None
        logs = self.space.logs if self._keeps_logs and had_rows else None
        self.space, self._extremes = choose_scaling(survey, self.space, options, self._decided, logs)

    def _usable(self, rows: Rows, gaps: Counter[str]) -> tuple[Rows, Bools | None]:
        """The rows that can be fitted, without gaps and with this group's own codes."""
        usable = complete = finite_rows(rows.numbers, self.features)
        if complete is not None:
            owners = [feature for feature in self.features if feature.width]
            starts = list(columns_of(owners).values())
            lacking = np.logical_or.reduceat(~np.isfinite(rows.numbers[~complete]), starts, axis=1).sum(
                axis=0
            )
            gaps.update({each.name: int(count) for each, count in zip(owners, lacking, strict=True) if count})
        fills = complete is not None and self._donors and self.space.metric != "haversine"
        if fills:
            usable = has_a_feature(rows, self.vocabulary)
        if rows.weights is not None:
            counts = rows.weights > 0
            usable = counts if usable is None else usable & counts
        if usable is not None:
            rows = rows[usable]
        if rows.codes is not None:
            rows = Rows(rows.numbers, self._own_codes(rows.codes), rows.weights)
        if fills and self._donors and len(rows):
            values = np.where(np.isfinite(rows.numbers), rows.numbers, np.nan).astype(np.float64)
            if rows.codes is not None:
                values = np.column_stack([values, tokens(self.space.categories)[rows.codes]])
            rows = replace(rows, numbers=self._donors.filled(values))
        return rows, usable

    def _points(self, rows: Rows, usable: Bools | None) -> tuple[Floats, Floats | None, Bools | None]:
        points, weights = to_points(rows, self.space), rows.weights
        directed = finite_rows(points, self.features) if self.space.metric == "cosine" else None
        if directed is None:
            return points, weights, usable
        usable = np.ones(len(rows), bool) if usable is None else usable.copy()
        usable[usable] = directed
        return points[directed], None if weights is None else weights[directed], usable

    def _own_codes(self, codes: Ints) -> Ints:
        """Renumber categories in the order in which this group meets them, whatever other groups have."""
        if codes.max(initial=-1) >= len(self._own):
            self._own = np.append(self._own, np.full(codes.max() + 1 - len(self._own), -1))
        own = self._own.take(codes.T).T
        if own.min(initial=0) >= 0:
            return own
        place = {category: i for i, category in enumerate(self.space.categories)}
        for code in dict.fromkeys(codes[own < 0].tolist()):
            self._own[code] = place.setdefault(self.vocabulary[code], len(place))
        self.space = self.space.with_categories(list(place))
        return self._own[codes]


def resolved(options: Options, features: Sequence[Feature]) -> Options:
    """The options with their metric, once they are checked against the features."""
    is_pair = sum(feature.width for feature in features) == 2 and all(feature.width for feature in features)
    if options.metric is None:
        is_place = is_pair and all(feature.degrees for feature in features)
        on_globe = is_place and not (options.standardize or options.log_scale)
        options = replace(options, metric="haversine" if on_globe else "euclidean")
    if options.metric == "haversine" and not is_pair:
        raise ClusterError(
            Option("metric", "haversine"),
            " needs just a longitude and a latitude, and the features are "
            f"{listed(each.name for each in features)}. Name the two, as in ",
            Option("features", ["lon", "lat"]),
            ".",
        )
    if options.metric == "cosine" and (names := [each.name for each in features if each.kind == "category"]):
        raise ClusterError(
            Option("metric", "cosine"), f' needs numbers, and "{names[0]}" is text. Drop one of them.'
        )
    numbers = [feature.name for feature in features if feature.kind == "number"]
    if others := [name for name in options.log_scale or () if folded(name) not in map(folded, numbers)]:
        raise ClusterError(
            Option("log_scale"),
            f' names "{others[0]}", which is not among the features that are single numbers: ',
            f"{listed(numbers) or 'there are none'}.",
        )
    return options


def _has_drifted(before: Summaries, now: Summaries) -> bool:
    old, new = (np.sqrt(each.ssd[0] / each.weight) for each in (before, now))
    return not alike(old, new) or bool(np.any(np.abs(now.mean - before.mean) > SHIFT * new))


def alike(one: Floats, other: Floats) -> bool:
    return len(one) == len(other) and bool(np.all((one <= DRIFT * other) & (other <= DRIFT * one)))
