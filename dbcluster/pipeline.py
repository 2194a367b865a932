"""Batches of rows in, a model out: the one path that every front end takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dbcluster.arrays import Floats
from dbcluster.birch.tree import CFTree
from dbcluster.features.intake import Intake
from dbcluster.features.rows import Rows, batch_size
from dbcluster.features.space import Category, Feature, Space, in_order
from dbcluster.model import Digest, Model
from dbcluster.options import Options
from dbcluster.summaries import Summaries

DRIFT = 1.25  # the scales are reviewed when a column's spread has changed by this factor


class Fit:
    """Summarises rows in bounded memory. The result does not depend on how they are cut into calls.

    Scales are learnt on the way: summaries stay in the features' own units, so a change of scale only
    re-indexes them. With `start`, the fit goes on from those summaries, under their scales.
    """

    def __init__(
        self,
        features: Sequence[Feature],
        options: Options,
        vocabulary: Sequence[Category] = (),
        start: Digest | None = None,
    ) -> None:
        self.options = options
        self.intake = Intake(features, vocabulary, options, start.space if start else None)
        options.budget(self.intake.numbers)  # refuse at once what is past the limits
        self._batch = batch_size(features)
        self._waiting: list[Rows] = []
        self._waiting_rows = 0
        self._tree: CFTree | None = None
        self._reviewed_spread: Floats = np.empty(0)
        if start:
            self.intake.rows, self.intake.skipped = start.n_rows, start.n_skipped
            if len(start.summaries):
                pressed = start.threshold > (options.threshold or 0)
                self._plant(start.space.scale, start.summaries, start.threshold, pressed)

    @property
    def cells(self) -> int:
        """Roughly the numbers held."""
        width = self.intake.numbers + len(self.intake.categories) + 2
        return width * (self._waiting_rows + 4 * len(self._tree or ()))

    def add(self, rows: Rows) -> None:
        while len(rows) + self._waiting_rows >= self._batch:
            missing = self._batch - self._waiting_rows
            self._insert(*self._admit(rows[:missing]))
            rows = rows[missing:]
        if len(rows):
            self._waiting.append(rows[np.arange(len(rows))])  # a copy, which keeps no larger array alive
            self._waiting_rows += len(rows)

    def digest(self) -> Digest:
        """The summaries of all rows so far."""
        summaries = Summaries.of_rows(np.empty((0, self.intake.numbers)))
        if self._waiting:
            points, weights = self._admit()
            few = len(points) <= self.options.budget(points.shape[1])
            if few and self._tree is None and not self.options.threshold:
                summaries = Summaries.of_rows(points, weights)
            else:
                self._insert(points, weights)
        space = self.intake.space(final=True)
        threshold = self.options.threshold or 0.0
        if self._tree is not None:
            summaries, threshold = self._tree.summaries, max(threshold, self._tree.threshold)
        sorted_space = replace(space, categories=tuple(in_order(space.categories, space.features)))
        summaries = _distinct(moved(summaries, space, sorted_space))
        threshold = max(threshold, float(summaries.scaled(space.scale).diameter.max(initial=0)))
        return Digest(sorted_space, summaries, threshold, self.intake.rows, self.intake.skipped)

    def model(self) -> Model:
        return Model.of(self.digest(), self.options)

    def _admit(self, *more: Rows) -> tuple[Floats, Floats | None]:
        rows = Rows.concatenate([*self._waiting, *more])
        self._waiting, self._waiting_rows = [], 0
        return self.intake.admit(rows)[:2]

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
        return self._plant(scale, _widened(tree.summaries, dimensions), threshold, tree.pressed)

    def _plant(self, scale: Floats, summaries: Summaries | None, threshold: float, pressed: bool) -> CFTree:
        self._tree = CFTree(scale, threshold, self.options.budget(len(scale)), pressed)
        if summaries:
            self._tree.restore(summaries)
        return self._tree


def moved(summaries: Summaries, source: Space, target: Space) -> Summaries:
    """The summaries in a space with the same numbers, and the same categories or more, in any order."""
    if not target.categories:
        return summaries
    place = {category: source.numbers + i for i, category in enumerate(source.categories)}
    columns = [*range(source.numbers), *(place.get(category, -1) for category in target.categories)]
    padded = _widened(summaries, len(source.scale) + 1)
    return Summaries(summaries.weight, padded.mean.take(columns, axis=1), padded.ssd.take(columns, axis=1))


def summarise(points: Floats, **options: Any) -> Summaries:
    """The summaries of an array's rows, in the clustered space."""
    fit = Fit([Feature(f"x{i}") for i in range(points.shape[1])], Options.given(**options))
    fit.add(Rows(np.ascontiguousarray(points, np.result_type(points, np.float32))))
    return fit.digest().scaled


def _widened(summaries: Summaries, dimensions: int) -> Summaries:
    padding = (0, 0), (0, dimensions - summaries.dimensions)
    return Summaries(summaries.weight, np.pad(summaries.mean, padding), np.pad(summaries.ssd, padding))


def _alike(one: Floats, other: Floats) -> bool:
    return len(one) == len(other) and bool(np.all((one <= DRIFT * other) & (other <= DRIFT * one)))


def _distinct(summaries: Summaries) -> Summaries:
    """A copy in which summaries with one mean are pooled, in the order of their first occurrence."""
    count = len(summaries)
    if len(np.unique(summaries.mean[:, :1])) == count:
        return summaries[np.arange(count)]
    rows = (summaries.mean + 0.0).view(f"V{8 * summaries.dimensions}").ravel()  # adding 0 turns -0 into 0
    _, first, same = np.unique(rows, return_index=True, return_inverse=True)
    return summaries.pooled(np.argsort(np.argsort(first))[same])
