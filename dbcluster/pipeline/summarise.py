"""The BIRCH phase for one group: batches of rows in, a digest out. Digests can be merged."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dbcluster.arrays import Floats
from dbcluster.birch.grain import count_groups
from dbcluster.birch.tree import WIDE, CFTree
from dbcluster.errors import ClusterError, Option
from dbcluster.features.canonical import canonical_order
from dbcluster.features.intake import Intake, alike
from dbcluster.features.rows import Batcher, Rows
from dbcluster.features.scaling import choose_scaling, needs_survey
from dbcluster.features.space import Category, Feature, Space, in_order, moved
from dbcluster.features.survey import Survey
from dbcluster.model import Digest
from dbcluster.options import MAX_CELLS, MAX_SUMMARIES, Options, folded
from dbcluster.parallel import slices
from dbcluster.summaries import Summaries, systematic_sample

# So many of the first rows are sorted, so that their order does not matter.
ORDERED_ROWS, ORDERED_NUMBERS = 250_000, 8_000_000
FADED = 0.01  # of a row: a summary with less weight is dropped
ARRIVALS = 4096  # the most new rows that an update keeps as a sample
FINENESS = 3  # with max_distance, summaries are this many times narrower than that


class Summariser:
    """Summarises rows in bounded memory. The result does not depend on how they are cut into calls.

    The space is learnt on the way: summaries are held unscaled, so a change of scale only re-indexes
    them. With `start` it goes on from those summaries, and with `space` it keeps those scales.
    """

    def __init__(
        self,
        features: Sequence[Feature],
        options: Options,
        vocabulary: Sequence[Category] = (),
        start: Digest | None = None,
        space: Space | None = None,
    ) -> None:
        self.intake = Intake(features, vocabulary, options, start.space if start and start.n_rows else space)
        self.options = options = self.intake.options
        self._space = self.intake.space  # that the summaries are in
        options.budget(self._space.numbers)  # refuse at once what is past the limits
        self._batcher = Batcher(features)
        numbers = sum(feature.width or 1 for feature in features)
        self._first: list[Rows] | None = []  # rows that wait to be sorted
        # In whole batches, so that the later ones need not be cut and joined again.
        batches = -(-min(ORDERED_ROWS, ORDERED_NUMBERS // numbers) // self._batcher.size)
        self._first_rows, self._most_first_rows = 0, batches * self._batcher.size
        self._tight_groups = 1
        self._rows: Summaries | None = None  # a whole table within the budget needs no tree
        self._arrivals: list[Summaries] | None = [] if start else None
        self._tree: CFTree | None = None
        self._left_out = start.left_out if start else ()
        if start:
            self.intake.rows, self.intake.skipped = start.n_rows, start.n_skipped
            self.intake.gaps.update(start.gaps)
            if len(start.summaries):
                self.intake.resume(start.summaries)
                pressed = start.threshold > (options.threshold or 0)
                self._plant(
                    start.space.scale, start.summaries, max(start.threshold, options.threshold or 0), pressed
                )

    @property
    def cells(self) -> int:
        """Roughly the numbers held."""
        width, waiting = len(self._space.scale) + 2, self._batcher.waiting + self._first_rows
        return width * (waiting + 4 * len(self._tree or ()))

    @property
    def is_ordering(self) -> bool:
        return self._first is not None

    def add(self, rows: Rows) -> None:
        if self._first is not None:
            room = self._most_first_rows - self._first_rows
            self._first.append(rows[:room].copy())  # a view would keep its whole array alive
            self._first_rows += min(room, len(rows))
            if len(rows) <= room:
                return
            self.stop_ordering()
            rows = rows[room:]
        for batch in self._batcher.add(rows):
            self._insert(*self.intake.admit(batch)[:2])

    def digest(self) -> Digest:
        """The summaries of all rows so far."""
        self.stop_ordering(last=True)
        for batch in self._batcher.rest():
            self._insert(*self.intake.admit(batch)[:2])
        summaries = self._rows
        space = self.intake.settled()
        threshold = self.options.threshold or 0.0
        if self._tree is not None:
            summaries = self._tree.summaries
            threshold = max(threshold, self._tree.threshold * (space.logs == self._space.logs))
        elif summaries is None:
            summaries = Summaries.of_rows(np.empty((0, len(self._space.scale))))
        sorted_space = space.with_categories(in_order(space.categories, space.features))
        summaries = moved(summaries, self._space, sorted_space)
        digest = Digest.of(sorted_space, summaries, threshold, self.intake.rows, self.intake.skipped)
        arrivals = moved(self._sample(), self._space, sorted_space) if self._arrivals else None
        return replace(
            digest,
            gaps=dict(self.intake.gaps),
            left_out=self._left_out,
            tight_groups=self._tight_groups,
            arrivals=arrivals,
        )

    def stop_ordering(self, last: bool = False) -> None:
        """Summarise the first rows, in an order of their own. Categories make rows wide, so go in batches."""
        first, self._first, self._first_rows, options = self._first, None, 0, self.options
        if not (first and any(map(len, first))):
            return
        rows = Rows.concatenate(first)
        first.clear()
        rows = rows[
            canonical_order(rows, self.intake.vocabulary, len(rows) > options.budget(self._space.numbers))
        ]
        size = len(rows) if rows.codes is None else max(self._batcher.size, 8192)
        for part in slices(len(rows), size):
            points, weights, _ = self.intake.admit(rows[part])
            few = len(points) <= options.budget(points.shape[1])
            if last and few and len(rows) <= size and self._tree is None and not options.threshold:
                self._rows, self._space = Summaries.of_rows(points, weights), self.intake.space
                return
            self._insert(points, weights)
            if not (few or part.start or options.n_clusters or options.max_distance or options.threshold):
                assert self._tree
                self._tight_groups = count_groups(points, self._tree.scale)

    def _insert(self, points: Floats, weights: Floats | None) -> None:
        if not len(points):
            return
        tree = self._review()
        # A wide tree picks its leaves best from many rows at once, and a narrow one settles batch by batch.
        for part in slices(len(points), len(points) if points.shape[1] > WIDE else self._batcher.size):
            tree.add_rows(points[part], None if weights is None else weights[part])
        if self._arrivals is not None:
            self._arrivals.append(_thinned(Summaries.of_rows(points, weights), ARRIVALS))
            if sum(map(len, self._arrivals)) > 4 * ARRIVALS:
                self._arrivals = [self._sample()]

    def _sample(self) -> Summaries:
        return _thinned(Summaries.concatenate(self._arrivals or ()), ARRIVALS)

    def _review(self) -> CFTree:
        """The tree, rebuilt if the rows so far call for other scales, logarithms or categories."""
        tree, before, space = self._tree, self._space, self.intake.space
        if tree is not None and space is before:
            return tree
        self._space = space
        if self._arrivals:
            self._arrivals = [moved(each, before, space) for each in self._arrivals]
        if not tree:
            return self._plant(space.scale, None, self.options.threshold or 0.0, False)
        same = space.logs == before.logs and alike(space.scale[: len(tree.scale)], tree.scale)
        if same and len(tree.scale) == len(space.scale):
            return tree
        # Under other scales a threshold that the budget forced means nothing, and is found again.
        threshold = tree.threshold if same else self.options.threshold or 0.0
        return self._plant(space.scale, moved(tree.summaries, before, space), threshold, tree.pressed)

    def _plant(self, scale: Floats, summaries: Summaries | None, threshold: float, pressed: bool) -> CFTree:
        self._tree = _new_tree(scale, self.options, threshold, pressed)
        if summaries:
            self._tree.restore(summaries)
        return self._tree


def faded(digest: Digest, decay: float) -> Digest:
    """With all weights multiplied by `decay`, and without the summaries that have faded to nothing."""
    summaries = digest.summaries
    if decay == 1 or not len(summaries):
        return digest
    summaries = Summaries(summaries.weight * decay, summaries.mean, summaries.ssd * decay)
    # Relative to the heaviest too, since weights may be shares, and a model is never left without summaries.
    summaries = summaries[summaries.weight >= FADED * min(1.0, summaries.weight.max())]
    # The threshold is found anew, or it could only rise through the years.
    fading = Digest.of(digest.space, summaries, 0.0, digest.n_rows, digest.n_skipped)
    return replace(fading, gaps=digest.gaps, left_out=digest.left_out)


def _new_tree(scale: Floats, options: Options, threshold: float, pressed: bool = False) -> CFTree:
    """With `max_distance` the summaries must stay fine, so the budget gives way and not the threshold."""
    if not options.max_distance:
        return CFTree(scale, threshold, options.budget(len(scale)), pressed)
    budget = options.max_summaries or min(MAX_SUMMARIES, MAX_CELLS // len(scale))
    full = ClusterError(
        f"The rows need over {budget:,} summaries at this ",
        Option("max_distance"),
        *([". Raise it, or ", Option("max_summaries")] if options.max_summaries else [". Raise it"]),
        ", or cluster a part of the rows at a time.",
    )
    return CFTree(scale, options.threshold or options.radius / FINENESS, budget, on_full=full)


def _thinned(rows: Summaries, most: int) -> Summaries:
    if len(rows) <= most:
        return rows[np.arange(len(rows))]
    return Summaries.of_rows(
        rows.mean[systematic_sample(rows.weight, most)], np.full(most, rows.weight.sum() / most)
    )


def merge_digests(digests: Sequence[Digest], options: Options, space: Space | None = None) -> Digest:
    """One digest of all their rows, in `space` or else with scales chosen anew. The order matters."""
    n_rows, n_skipped = sum(each.n_rows for each in digests), sum(each.n_skipped for each in digests)
    filled = [digest for digest in digests if len(digest.summaries)] or digests[:1]
    filled = [_aligned(digest, filled[0].space) for digest in filled]
    spelling, gaps = {folded(each.name): each.name for each in filled[0].space.features}, Counter[str]()
    for digest in digests:
        gaps.update({spelling.get(folded(name), name): count for name, count in digest.gaps.items()})
    if len(filled) == 1:
        return replace(filled[0], n_skipped=n_skipped, gaps=gaps)
    space = space or _common_space(filled, options)
    # Under a threshold that a budget forced, the fine summaries of dense regions would be merged away.
    tree = _new_tree(space.scale, options, options.threshold or 0.0)
    tree.add_summaries(Summaries.concatenate([moved(each.summaries, each.space, space) for each in filled]))
    merged = Digest.of(space, tree.summaries, tree.threshold, n_rows, n_skipped)
    return replace(
        merged, gaps=gaps, left_out=filled[0].left_out, tight_groups=max(each.tight_groups for each in filled)
    )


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
    if space.metric == "cosine" and space.logs != like.logs:
        raise ClusterError("The models have different logarithms. Fit all without ", Option("log_scale"), ".")
    place = {folded(name): i for i, name in enumerate(space.dimension_names[: space.numbers])}
    order = [place[folded(name)] for name in like.dimension_names[: like.numbers]]
    order += range(space.numbers, len(space.scale))
    spelling = {folded(feature.name): feature.name for feature in like.features}
    space = replace(
        space,
        features=like.features,
        categories=tuple((spelling[folded(name)], value) for name, value in space.categories),
        scale=space.scale[order],
        logs={spelling[folded(name)]: unit for name, unit in space.logs.items()},
        muted=tuple(spelling[folded(name)] for name in space.muted),
        spreads=tuple(space.spreads[k] for k in order[: len(space.spreads)]),
        levels={spelling[folded(name)]: levels for name, levels in space.levels.items()},
    )
    return replace(digest, space=space, summaries=digest.summaries.along(order))


def _common_space(digests: Sequence[Digest], options: Options) -> Space:
    categories = list({each for digest in digests for each in digest.space.categories})
    first = digests[0].space.with_categories(in_order(categories, digests[0].space.features))
    if first.metric != "euclidean" or not needs_survey(first.features, options):
        return first
    survey = Survey(first.numbers)
    for digest in digests:
        survey.recall(digest.space, digest.summaries)
    decided = first.standardized if options.threshold else None
    return choose_scaling(survey, first, options, decided).space
