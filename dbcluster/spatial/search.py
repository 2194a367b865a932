"""Exact nearest points in a ball tree.

The vector primitives only rule points out, with room for their rounding. Every distance that decides is
computed in float64, and a tie goes to the lower point number. A block of queries walks the tree together, so
where nothing can be pruned the search runs like a matrix product.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from dbcluster.arrays import Floats, Ints
from dbcluster.jit import inlined, lean_kernel
from dbcluster.parallel import in_parallel, slices
from dbcluster.spatial.balltree import MIXED, BallTree, slack
from dbcluster.spatial.lanes import BLOCK, LANES, TILE, clamped, lanes_within, unsigned

NO_TAG = -3  # avoiding this tag avoids nothing
_SLICE_WORK = 2**29  # multiply-adds in a slice if nothing is pruned: some milliseconds


class Queries(NamedTuple):
    points: Floats  # (queries, dimensions), in the tree's frame
    root: Ints  # the tree to search; equal roots should stand together
    avoid: Ints  # points with this tag are passed over
    guesses: Ints  # (queries, 0 or k): different points, likely to be near; a sole one counts even if avoided

    @classmethod
    def plain(cls, points: Floats) -> "Queries":
        """Queries of the first tree, with nothing to avoid or to guess."""
        count = len(points)
        return cls(points, np.zeros(count, int), np.full(count, NO_TAG), np.empty((count, 0), int))


class Workspace(NamedTuple):
    rounded: Floats  # (BLOCK, dimensions): a block of queries in the lanes' precision
    bounds: Floats
    offers: Ints
    lists: Ints
    waiting: Ints
    rounding: float  # the relative error of a rounded position

    @classmethod
    def of(cls, tree: BallTree) -> "Workspace":
        precision, slots = tree.lanes.dtype, (tree.height + 1) * LANES
        return cls(
            np.empty((BLOCK, tree.points.shape[1]), precision),
            np.empty((2, BLOCK), precision),
            np.empty(BLOCK, np.int64),
            np.empty(slots * (BLOCK + TILE), np.int32),
            np.zeros((slots, 2), np.int64),
            2 * float(np.finfo(precision).eps),
        )


def search(tree: BallTree, queries: Queries, k: int = 1, tolerance: float = 1.0) -> tuple[Floats, Ints]:
    """Squared distances and numbers of the k nearest points, nearest first; infinity and -1 where none.

    With a tolerance below 1 the answer is rough: no point that was missed is nearer than that share of it.
    """
    count = len(queries.points)
    squared, found = np.empty((count, k)), np.empty((count, k), np.int32)
    numbers = [np.ascontiguousarray(array, np.int32) for array in queries[1:]]

    def search_slice(part: slice) -> None:
        some = Queries(queries.points[part], *(array[part] for array in numbers))
        find_nearest(tree, some, False, tolerance, squared[part], found[part], Workspace.of(tree))

    in_parallel(search_slice, slices(count, min(8 * BLOCK, max(BLOCK, _SLICE_WORK // tree.points.size))))
    return squared, found


@inlined
def _squared_distance(points: Floats, point: int, queries: Floats, query: int) -> float:
    distance = 0.0
    for k in range(points.shape[1]):
        gap = queries[unsigned(query), k] - points[unsigned(point), k]
        distance += gap * gap
    return distance


@inlined
def _comes_first(distance: float, point: int, squared: Floats, found: Ints, row: int, place: int) -> bool:
    theirs = squared[row, unsigned(place)]
    return (distance < theirs) | (
        (distance == theirs) & (np.uint32(point) < np.uint32(found[row, unsigned(place)]))
    )


@inlined
def _offer(distance: float, point: int, squared: Floats, found: Ints, row: int, length: int) -> None:
    """Put the point into a sorted list of this length, if it belongs there."""
    place = min(length, squared.shape[1] - 1)
    if _comes_first(distance, point, squared, found, row, place):
        while place > 0 and _comes_first(distance, point, squared, found, row, place - 1):
            squared[row, unsigned(place)] = squared[row, unsigned(place - 1)]
            found[row, unsigned(place)] = found[row, unsigned(place - 1)]
            place -= 1
        squared[row, unsigned(place)], found[row, unsigned(place)] = distance, point


@lean_kernel
def find_nearest(
    tree: BallTree,
    queries: Queries,
    inverted: bool,
    tolerance: float,
    squared: Floats,
    found: Ints,
    workspace: Workspace,
) -> None:
    """The kernel of `search`. If `inverted`, it looks only at the points that a query would avoid.

    It goes depth first. Slot 16 * depth + lane has a node in `waiting`, and its queries in `lists`.
    """
    rounded, bounds, offers, lists, waiting, rounding = workspace
    lanes, radius, child, tag, points = tree.lanes, tree.radius, tree.child, tree.tag, tree.points
    targets, root, avoid, guesses = queries
    reach, margin = bounds[0], bounds[1]
    dimensions, last, stride = points.shape[1], squared.shape[1] - 1, BLOCK + TILE
    stretch = tolerance * slack(dimensions)
    start = 0
    while start < len(targets):
        count = 0
        while count < BLOCK and start + count < len(targets) and root[start + count] == root[start]:
            query, length = start + count, 0.0
            for k in range(dimensions):
                rounded[count, k] = clamped(targets[query, k])
                length += targets[query, k] * targets[query, k]
            for j in range(last + 1):
                squared[query, j], found[query, j] = np.inf, -1
            bound = 0.0 if guesses.shape[1] else np.inf
            for j in range(guesses.shape[1]):
                bound = max(bound, _squared_distance(points, guesses[query, j], targets, query))
            if last == 0 and guesses.shape[1]:
                squared[query, 0], found[query, 0] = bound, guesses[query, 0]
            margin[count] = rounding * np.sqrt(length) + 1e-18  # below this, float32 squares underflow
            reach[count], offers[count] = np.sqrt(bound) * stretch + margin[count], 0
            lists[count] = count
            count += 1
        slot = 0
        waiting[0, 0], waiting[0, 1] = root[start], count
        while slot >= 0:
            node, listed = waiting[slot, 0], waiting[slot, 1]
            if listed == 0:
                slot -= 1
                continue
            waiting[slot, 1] = 0
            below = (slot // LANES + 1) * LANES
            size, bottom = tree.size[node], child[node, 0] < 0
            if not bottom:
                for lane in range(size):
                    waiting[below + lane, 0] = child[node, lane]
            first = slot * stride
            for j in range(TILE):
                lists[first + listed + j] = lists[first]
            filled = unsigned((1 << size) - 1) * unsigned(0x0001000100010001)
            for at in range(0, listed, TILE):
                near = lanes_within(lanes, node, rounded, lists, first + at, reach, radius) & filled
                near &= unsigned(0xFFFFFFFFFFFFFFFF) >> unsigned(LANES * max(0, at + TILE - listed))
                while near:
                    bit = np.int64(trailing_zeros(near))  # type: ignore[call-arg]
                    near &= near - unsigned(1)
                    i, lane = lists[unsigned(first + at + (bit >> 4))], bit & (LANES - 1)
                    shared = tag[unsigned(node), unsigned(lane)]
                    if (shared == avoid[unsigned(start + i)]) != inverted and shared != MIXED:
                        continue
                    if bottom:
                        point, row = ~child[unsigned(node), unsigned(lane)], unsigned(start + i)
                        distance = _squared_distance(points, point, targets, row)
                        _offer(distance, point, squared, found, row, offers[unsigned(i)])
                        offers[unsigned(i)] += 1
                        farthest = np.sqrt(squared[row, unsigned(last)]) * stretch + margin[unsigned(i)]
                        reach[unsigned(i)] = min(reach[unsigned(i)], farthest)
                    else:
                        to = unsigned(below + lane)
                        lists[unsigned((below + lane) * stride + waiting[to, 1])] = i
                        waiting[to, 1] += 1
            if not bottom:
                slot = below + size - 1
        start += count
