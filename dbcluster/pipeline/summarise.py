"""The BIRCH phase for one group: batches of rows in, a digest out. Digests can be merged."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dbcluster.arrays import Floats
from dbcluster.birch.tree import CFTree
from dbcluster.errors import ClusterError, Option
from dbcluster.features.intake import Intake
from dbcluster.features.rows import Batcher, Rows
from dbcluster.features.scaling import choose_scaling, needs_survey
from dbcluster.features.space import Category, Feature, Space, in_order, moved
from dbcluster.features.survey import Survey
from dbcluster.model import Digest
from dbcluster.options import Options, folded
from dbcluster.summaries import Summaries

DRIFT = 1.25  # the scales are reviewed when a column's spread has changed by this factor


class Summariser:
    """Summarises rows in bounded memory. The result does not depend on how they are cut into calls.

    Scales are learnt on the way: summaries stay in the features' own units, so a change of scale only
    re-indexes them. With `start` it goes on from those summaries, and with `space` it keeps those scales.
    """

    def __init__(
        self,
        features: Sequence[Feature],
        options: Options,
        vocabulary: Sequence[Category] = (),
        start: Digest | None = None,
        space: Space | None = None,
    ) -> None:
        self.options = options
        self.intake = Intake(features, vocabulary, options, start.space if start and start.n_rows else space)
        options.budget(self.intake.numbers)  # refuse at once what is past the limits
        self._batcher = Batcher(features)
        self._tree: CFTree | None = None
        self._reviewed_spread: Floats = np.empty(0)
        if start:
            self.intake.rows, self.intake.skipped = start.n_rows, start.n_skipped
            if len(start.summaries):
                self.intake.resume(start.space, start.summaries)
                pressed = start.threshold > (options.threshold or 0)
                self._plant(start.space.scale, start.summaries, start.threshold, pressed)

    @property
    def cells(self) -> int:
        """Roughly the numbers held."""
        width = self.intake.numbers + len(self.intake.categories) + 2
        return width * (self._batcher.waiting + 4 * len(self._tree or ()))

    def add(self, rows: Rows) -> None:
        for batch in self._batcher.add(rows):
            self._insert(*self.intake.admit(batch)[:2])

    def digest(self) -> Digest:
        """The summaries of all rows so far."""
        summaries = None
        for batch in self._batcher.rest():
            points, weights, _ = self.intake.admit(batch)
            few = len(points) <= self.options.budget(points.shape[1])
            if few and self._tree is None and not self.options.threshold:
                summaries = Summaries.of_rows(points, weights)
            else:
                self._insert(points, weights)
        space = self.intake.space(final=True)
        threshold = self.options.threshold or 0.0
        if self._tree is not None:
            summaries, threshold = self._tree.summaries, max(threshold, self._tree.threshold)
        elif summaries is None:
            summaries = Summaries.of_rows(np.empty((0, self.intake.numbers)))
        sorted_space = space.with_categories(in_order(space.categories, space.features))
        summaries = moved(summaries, space, sorted_space)
        return Digest.of(sorted_space, summaries, threshold, self.intake.rows, self.intake.skipped)

    def _insert(self, points: Floats, weights: Floats | None) -> None:
        if len(points):
            self._review(points.shape[1]).add_rows(points, weights)

    def _review(self, dimensions: int) -> CFTree:
        """The tree, rebuilt if the rows so far call for other scales or more dimensions."""
        tree = self._tree
        spread = self.intake.survey.spread if self.intake.survey else self._reviewed_spread
        if tree and len(tree.scale) == dimensions and _alike(spread, self._reviewed_spread):
            return tree
        self._reviewed_spread = spread
        scale = self.intake.space().scale
        if not tree:
            return self._plant(scale, None, self.options.threshold or 0.0, False)
        if len(tree.scale) == dimensions and _alike(scale, tree.scale):
            return tree
        # Under other scales a threshold that the budget forced means nothing, and is found again.
        same = _alike(scale[: len(tree.scale)], tree.scale)
        threshold = tree.threshold if same else self.options.threshold or 0.0
        return self._plant(scale, tree.summaries.widened(dimensions), threshold, tree.pressed)

    def _plant(self, scale: Floats, summaries: Summaries | None, threshold: float, pressed: bool) -> CFTree:
        self._tree = CFTree(scale, threshold, self.options.budget(len(scale)), pressed)
        if summaries:
            self._tree.restore(summaries)
        return self._tree


def merge_digests(digests: Sequence[Digest], options: Options, space: Space | None = None) -> Digest:
    """One digest of all their rows, in `space` or else with scales chosen anew. The order matters."""
    n_rows, n_skipped = sum(each.n_rows for each in digests), sum(each.n_skipped for each in digests)
    filled = [digest for digest in digests if len(digest.summaries)] or digests[:1]
    filled = [_aligned(digest, filled[0].space) for digest in filled]
    if len(filled) == 1:
        return replace(filled[0], n_skipped=n_skipped)
    space = space or _common_space(filled, options)
    # Under a threshold that a budget forced, the fine summaries of dense regions would be merged away.
    tree = CFTree(space.scale, options.threshold or 0.0, options.budget(len(space.scale)))
    tree.add_summaries(Summaries.concatenate([moved(each.summaries, each.space, space) for each in filled]))
    return Digest.of(space, tree.summaries, tree.threshold, n_rows, n_skipped)


def _aligned(digest: Digest, like: Space) -> Digest:
    """The digest with its features in another space's order, if the two can be merged at all."""
    space = digest.space
    shapes = [
        sorted((folded(each.name), each.kind, each.width) for each in s.features) for s in (space, like)
    ]
    if shapes[0] != shapes[1]:
        one, other = (", ".join(map(str, s.features)) for s in (like, space))
        raise ClusterError(
            f"One model has the features {one}, and another {other}. Fit all with the same ",
            Option("features"),
            ".",
        )
    if space.metric != like.metric:
        raise ClusterError("The models have different metrics. Fit all with the same ", Option("metric"), ".")
    place = {folded(name): i for i, name in enumerate(space.dimension_names[: space.numbers])}
    order = [place[folded(name)] for name in like.dimension_names[: like.numbers]]
    order += range(space.numbers, len(space.scale))
    spelling = {folded(feature.name): feature.name for feature in like.features}
    space = replace(
        space,
        features=like.features,
        categories=tuple((spelling[folded(name)], value) for name, value in space.categories),
        scale=space.scale[order],
        levels={spelling[folded(name)]: levels for name, levels in space.levels.items()},
    )
    return replace(digest, space=space, summaries=digest.summaries.along(order))


def _common_space(digests: Sequence[Digest], options: Options) -> Space:
    first = digests[0].space
    if not needs_survey(first.features, options.standardize, first.metric):
        return first
    survey = Survey(first.numbers)
    for digest in digests:
        survey.recall(digest.space, digest.summaries)
    decided = first.standardized if options.threshold else None
    categories = list({each for digest in digests for each in digest.space.categories})
    scaling = choose_scaling(survey, first.features, options.standardize, decided)
    return scaling.space(first.features, in_order(categories, first.features), first.metric)


def _alike(one: Floats, other: Floats) -> bool:
    return len(one) == len(other) and bool(np.all((one <= DRIFT * other) & (other <= DRIFT * one)))
