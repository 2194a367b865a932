"""The CF-tree under a budget: when it is full, the threshold rises and it is rebuilt from its own leaves."""

from itertools import pairwise

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.birch.condense import condensed
from dbcluster.birch.insertion import (
    HEIGHT,
    LEAVES,
    MIN_FILL,
    Leaves,
    Nodes,
    Scratch,
    absorb_routed,
    insert,
    route,
)
from dbcluster.jit import read_only
from dbcluster.parallel import in_parallel, slices, thread_count
from dbcluster.spatial.frame import Frame
from dbcluster.spatial.lanes import BLOCK, FARTHEST, LANES, empty_lanes
from dbcluster.summaries import Summaries

KEEP = 0.8  # a rebuild keeps this share of the budget in use
MISS_QUANTILE = 0.8  # a rebuild's threshold would have let in this share of the rows that missed
FORESIGHT = 4  # but its square is at most this many times what the rebuild itself needs
GROWTH = 1.02  # the least rise of the squared threshold in a rebuild, so that rebuilding ends
CROWDING = 4  # under pressure, a leaf buds when it holds this many times its fair share of the weight
LEAST_CROWD = 32  # rows; fewer say nothing about how a leaf should be divided
SETTLED = 4  # a batch this many times smaller than all rows so far changes the tree little
WIDE_ENOUGH_TO_SHARE = 16
WIDE = 32  # in more dimensions, a descent is too rough to rebuild by
CONDENSED_ROWS = 12  # for each leaf of the budget: the most rows that such a rebuild picks its leaves from

_NO_WEIGHTS, _NO_SSDS = np.empty(0), np.empty((0, 0))


class CFTree:
    """Summarises rows within `budget` leaves. The threshold is a diameter, once divided by `scale`.

    The same rows in the same batches give the same summaries, on any number of threads. With `on_full`, the
    threshold must not rise, and that error is raised instead.
    """

    def __init__(
        self,
        scale: Floats,
        threshold: float,
        budget: int,
        pressed: bool = False,
        on_full: Exception | None = None,
    ) -> None:
        self.scale, self.budget, self._on_full = scale, budget, on_full
        self.pressed = pressed  # whether the budget has ever been the limit
        self._first_threshold, self._reach_squared = threshold, threshold**2 / 2
        self._frame: Frame | None = None
        self._total_weight = 0.0
        self._first_since_rebuild = budget // 2
        self._nodes: Nodes
        self._leaves: Leaves
        self._allocate(0, np.float32)

    def __len__(self) -> int:
        return int(self._nodes.state[LEAVES])

    @property
    def threshold(self) -> float:
        return float(np.sqrt(2 * self._reach_squared)) if self.pressed else self._first_threshold

    @property
    def summaries(self) -> Summaries:
        """A view of the leaves, valid until the next insertion."""
        return Summaries(*self._leaves[:3])[: len(self)]

    def add_rows(self, rows: Floats, weights: Floats | None = None) -> None:
        most = CONDENSED_ROWS * self.budget if len(self.scale) > WIDE else len(rows)
        for part in slices(len(rows), most):
            self._add_batch(rows[part], None if weights is None else weights[part])

    def _add_batch(self, rows: Floats, weights: Floats | None) -> None:
        added = len(rows) if weights is None else float(weights.sum())
        self._total_weight += added
        crowded = max(CROWDING * self._total_weight / self.budget, LEAST_CROWD * added / len(rows))
        weights = _NO_WEIGHTS if weights is None else weights
        if self._total_weight >= SETTLED * added:
            left = self._absorb_in_parallel(rows, weights, crowded)
            rows, weights = rows.take(left, axis=0), weights[left] if len(weights) else weights
        self._add(rows, weights, _NO_SSDS, crowded)

    def add_summaries(self, summaries: Summaries) -> None:
        self._total_weight += float(summaries.weight.sum())
        heaviest_first = summaries[np.argsort(-summaries.weight, kind="stable")]
        self._add(heaviest_first.mean, heaviest_first.weight, heaviest_first.ssd, np.inf)

    def restore(self, summaries: Summaries) -> None:
        """Start from these leaves as they are, or merge down to the budget if they are too many."""
        if len(summaries) > self.budget:
            return self.add_summaries(summaries)
        self._total_weight = float(summaries.weight.sum())
        self._plant(summaries, len(summaries), np.inf)

    def _absorb_in_parallel(self, rows: Floats, weights: Floats, crowded: float) -> Ints:
        """Let the present leaves take what rows they can, and return the numbers of the others."""
        frame, threads = self._frame, thread_count()
        assert frame is not None
        rows, weights = read_only(rows), read_only(weights)
        routed, left = np.empty(len(rows), np.int32), np.zeros(len(rows), bool)
        limits = self._reach_squared / frame.unit**2, crowded if self.pressed else np.inf

        def route_rows(part: slice) -> None:
            route(self._nodes, rows[part], frame.origin, frame.gain, self._scratch(), routed[part])

        def fill_leaves(span: tuple[int, int]) -> None:
            absorb_routed(
                self._nodes,
                self._leaves,
                rows,
                weights,
                frame.origin,
                frame.gain,
                *limits,
                routed,
                *span,
                np.empty(BLOCK, np.uint32),
                left,
            )

        in_parallel(route_rows, slices(len(rows), max(BLOCK, len(rows) // (4 * threads))))
        # Narrow rows are absorbed faster than threads can pick theirs out.
        shares = threads if rows.shape[1] >= WIDE_ENOUGH_TO_SHARE else 1
        probes = np.sort(routed[:: 1 + len(rows) // 256])
        bounds = [0, *probes[np.arange(1, shares) * len(probes) // shares].tolist(), len(self)]
        in_parallel(fill_leaves, list(pairwise(bounds)))
        return np.flatnonzero(left)

    def _add(self, rows: Floats, weights: Floats, ssds: Floats, crowded: float) -> None:
        if self._frame is None:
            self._reframe(rows, min(self.budget, BLOCK))
        while True:
            bud_above = crowded if self.pressed else np.inf
            done = self._insert(rows, weights, ssds, self._reach_squared, bud_above)
            if done == len(rows):
                return
            rows, weights, ssds = rows[done:], weights[done:], ssds[done:]
            if len(self) < self.budget:
                self._allocate(min(self.budget, max(2 * len(self), len(rows))), self._nodes.lanes.dtype.type)
            elif self._on_full:
                raise self._on_full
            elif len(self.scale) > WIDE:
                rest = Summaries.of_rows(rows, weights if len(weights) else None)
                return self._condense(Summaries(rest.weight, rest.mean, ssds) if len(ssds) else rest)
            else:
                self._rebuild(crowded)

    def _insert(
        self, rows: Floats, weights: Floats, ssds: Floats, reach_squared: float, crowded: float
    ) -> int:
        frame = self._frame
        assert frame is not None
        rows, weights, ssds = read_only(rows), read_only(weights), read_only(ssds)
        reach_squared = reach_squared / frame.unit**2 if reach_squared >= 0 else -1.0
        return insert(
            self._nodes, self._leaves, rows, weights, ssds, frame.origin, frame.gain, reach_squared, crowded,
            self._scratch(),
        )  # fmt: skip

    def _rebuild(self, crowded: float) -> None:
        """Raise the threshold, and merge away the leaves that are cheapest to lose."""
        assert self._frame is not None
        keep = int(KEEP * self.budget)
        precision = Frame.around(self.summaries.mean, self.scale).precision
        if (self._frame.precision, precision) == (np.float32, np.float64):
            # Rows missed because the index could not tell them apart, not because the threshold was low.
            self._plant(self.summaries[np.arange(len(self))], keep if self.pressed else 0, crowded)
        enough, first_round = (keep + self.budget) // 2, True
        while len(self) > enough:
            self.pressed = True
            weight = self.summaries.weight
            # Leaves that are near budding stay, or far outliers would take the budget from the bulk.
            gap = np.where(2 * weight > crowded, np.inf, self._gaps())
            needed = _quantile(gap, 1 - keep / len(gap))
            missed = self._gaps()[self._first_since_rebuild :]
            if first_round and len(missed):
                needed = max(needed, min(_quantile(missed, MISS_QUANTILE), FORESIGHT * needed))
            self._reach_squared = max(GROWTH * self._reach_squared, needed)
            order = np.argsort(np.where(gap > self._reach_squared, -np.inf, -gap * weight), kind="stable")
            order[:keep] = order[:keep][np.argsort(-weight[order[:keep]], kind="stable")]
            self._plant(self.summaries[order], keep, crowded)
            crowded, first_round = 2 * crowded, False
        self._first_since_rebuild = len(self)

    def _condense(self, rest: Summaries) -> None:
        """Merge the leaves and the rest of a batch into fewer leaves, and raise the threshold to fit them."""
        everything = Summaries.concatenate([self.summaries, rest])
        frame = Frame.around(everything.mean, self.scale)
        points = np.empty(everything.mean.shape, frame.precision)
        for part in slices(len(points), BLOCK):  # whole, the steps between would not fit the cache
            points[part] = frame.place(everything.mean[part]).clip(-FARTHEST, FARTHEST)
        spread = everything.ssd @ frame.gain**2 / everything.weight
        leaves, moved = condensed(everything, points, spread, int(KEEP * self.budget))
        widest = leaves.scaled(self.scale).diameter.max()
        self._reach_squared = max(self._reach_squared, moved * frame.unit**2, widest**2 / 2)
        self.pressed = True
        self._plant(leaves, len(leaves), np.inf)

    def _gaps(self) -> Floats:
        assert self._frame is not None
        return self._leaves.gap[: len(self)] * self._frame.unit**2

    def _plant(self, summaries: Summaries, apart: int, crowded: float) -> None:
        """Start again from a copy of the leaves. The first `apart` stay as they are; the others may merge."""
        self._reframe(summaries.mean, len(summaries))
        for part, reach_squared in (summaries[:apart], -1.0), (summaries[apart:], self._reach_squared):
            self._insert(part.mean, part.weight, part.ssd, reach_squared, crowded)

    def _reframe(self, points: Floats, capacity: int) -> None:
        """Empty the tree, and fit its frame to these points."""
        self._frame = Frame.around(points, self.scale)
        self._nodes.state[:] = 0
        self._nodes.state[HEIGHT] = 1
        if capacity > len(self._leaves.weight) or self._nodes.lanes.dtype != self._frame.precision:
            self._allocate(max(capacity, len(self._leaves.weight)), self._frame.precision)

    def _allocate(self, capacity: int, precision: type[np.floating]) -> None:
        """Make room for this many leaves, keeping what the tree holds. Memory follows use, not the budget."""
        dimensions, count = len(self.scale), capacity // (MIN_FILL - 1) + 8
        nodes = Nodes(
            empty_lanes(count, dimensions, precision),
            np.zeros((count, LANES), np.int32),
            np.zeros(count, np.int64),
            np.zeros(count, np.int64),
            np.zeros(capacity, np.int64),
            np.array([0, 1, 0, 0]),
        )
        leaves = Leaves(np.zeros(capacity), *np.zeros((2, capacity, dimensions)), *np.zeros((3, capacity)))
        if capacity and len(self):
            for new, old in zip((*nodes, *leaves), (*self._nodes, *self._leaves), strict=True):
                new[: len(old)] = old
        self._nodes, self._leaves = nodes, leaves

    def _scratch(self) -> Scratch:
        dimensions, precision = len(self.scale), self._nodes.lanes.dtype
        return Scratch(
            np.empty((BLOCK, dimensions), precision),
            np.empty(BLOCK, np.int32),
            np.empty(BLOCK, precision),
            np.empty((2, LANES), precision),
        )


def _quantile(values: Floats, share: float) -> float:
    rank = min(int(share * len(values)), len(values) - 1)
    return float(np.partition(values, rank)[rank])
