"""Batches of rows in, a model out: the one path that every front end takes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dbcluster.arrays import Floats
from dbcluster.birch.tree import CFTree
from dbcluster.features.intake import Intake
from dbcluster.features.rows import Batcher, Rows
from dbcluster.features.space import Category, Feature, in_order, moved
from dbcluster.model import Digest, Model
from dbcluster.options import Options
from dbcluster.summaries import Summaries

DRIFT = 1.25  # the scales are reviewed when a column's spread has changed by this factor


class Fit:
    """Summarises rows in bounded memory. The result does not depend on how they are cut into calls.

    Scales are learnt on the way: summaries stay in the features' own units, so a change of scale only
    re-indexes them. With `start`, the fit goes on from those summaries.
    """

    def __init__(
        self,
        features: Sequence[Feature],
        options: Options,
        vocabulary: Sequence[Category] = (),
        start: Digest | None = None,
    ) -> None:
        self.options = options
        self.intake = Intake(features, vocabulary, options, start.space if start and start.n_rows else None)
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

    def model(self) -> Model:
        return Model.of(self.digest(), self.options)

    def _insert(self, points: Floats, weights: Floats | None) -> None:
        if len(points):
            self._review(points.shape[1]).add_rows(points, weights)

    def _review(self, dimensions: int) -> CFTree:
        """The tree, planted anew if the rows so far call for other scales or more dimensions."""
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


def _alike(one: Floats, other: Floats) -> bool:
    return len(one) == len(other) and bool(np.all((one <= DRIFT * other) & (other <= DRIFT * one)))
