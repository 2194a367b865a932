"""A forest of static 16-way ball trees, each over its own run of points."""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from dbcluster.arrays import Floats, Ints
from dbcluster.jit import inlined, lean_kernel
from dbcluster.spatial.lanes import ALL_LANES, FARTHEST, LANES, empty_lanes, nearest_lane, unsigned

MIXED = -2  # the tag of a subtree whose points have different tags
PRUNABLE = 8  # from this many dimensions up, balls rule out little of a query's own cluster
LLOYD_ROUNDS = 2


class BallTree(NamedTuple):
    """Node t is the root of tree t. A node's children are all nodes or all points."""

    lanes: Floats  # (nodes, dimensions, 16): the children's centres
    radius: Floats  # (nodes, 16): each child's points are this near its centre
    child: Ints  # (nodes, 16)
    tag: Ints  # (nodes, 16): the tag that all the child's points share, or MIXED
    size: Ints  # (nodes,)
    points: Floats  # (points, dimensions), in float64
    order: Ints  # the points, subtree by subtree
    height: int


def build(points: Floats, tags: Ints, precision: type[np.floating], sizes: Ints | None = None) -> BallTree:
    """Index points that stand in a Frame. `sizes` cuts them into one tree for each run; none may be empty."""
    count, dimensions = points.shape
    ends = np.cumsum([count] if sizes is None else sizes)
    rounded = np.clip(points, -FARTHEST, FARTHEST).astype(precision)
    capacity = count // 5 + len(ends) + LANES
    while True:
        tree = BallTree(
            empty_lanes(capacity, dimensions, precision),
            np.zeros((capacity, LANES), precision),
            np.zeros((capacity, LANES), np.int32),
            np.zeros((capacity, LANES), np.int32),
            np.zeros(capacity, np.int32),
            points,
            np.arange(count, dtype=np.int32),
            0,
        )
        spans = np.zeros((capacity, 3), np.int64)
        spans[: len(ends), 1], spans[1 : len(ends), 0] = ends, ends[:-1]
        scratch = np.empty((2, count), np.int32), np.empty((LANES, dimensions)), np.empty(LANES, np.int64)
        if height := _grow(tree, rounded, tags.astype(np.int32), spans, len(ends), *scratch):
            return tree._replace(height=height)
        capacity *= 2


@inlined
def _fill(dimensions: int) -> int:
    """Points aimed at for a bottom node. Spare lanes make tighter balls, which pays only if those prune."""
    return 12 if dimensions < PRUNABLE else LANES


@inlined
def _share_out(
    lanes: Floats,
    node: int,
    rounded: Floats,
    members: Ints,
    ways: int,
    side: Ints,
    sums: Floats,
    counts: Ints,
) -> None:
    """Split the members by k-means, with a limit on each lane's share that bounds the tree's height."""
    count, dimensions = len(members), rounded.shape[1]
    most = LANES if count <= ways * _fill(dimensions) else count * 3 // 4
    for k in range(dimensions):
        sums[0, k] = 0
    for i in range(count):
        for k in range(dimensions):
            sums[0, k] += rounded[unsigned(members[i]), k]
    # In many dimensions the most central seed would win nearly all points, unless all start near the middle.
    pull = max(0.0, 1 - 3 / dimensions)
    for lane in range(ways):
        seed = members[(2 * lane + 1) * count // (2 * ways)]
        for k in range(dimensions):
            lanes[node, k, lane] = rounded[seed, k] + pull * (sums[0, k] / count - rounded[seed, k])
    for _ in range(LLOYD_ROUNDS + 1):
        for lane in range(ways):
            counts[lane] = 0
            for k in range(dimensions):
                sums[lane, k] = 0
        allowed = np.int64(ALL_LANES >> (LANES - ways))
        for i in range(count):
            point = unsigned(members[i])
            lane = nearest_lane(lanes, node, rounded, point, allowed)[1]
            side[i] = lane
            counts[lane] += 1
            if counts[lane] == most:
                allowed &= ~(1 << np.int64(lane))
            for k in range(dimensions):
                sums[lane, k] += rounded[point, k]
        for lane in range(ways):
            if counts[lane]:
                for k in range(dimensions):
                    lanes[node, k, lane] = sums[lane, k] / counts[lane]


@lean_kernel
def _grow(
    tree: BallTree,
    rounded: Floats,
    tags: Ints,
    spans: Ints,
    nodes: int,
    scratch: Ints,
    sums: Floats,
    counts: Ints,
) -> int:
    """Fill nodes breadth first from their (start, stop, depth). Returns the height, or 0 if out of nodes."""
    lanes, order, points, dimensions = tree.lanes, tree.order, tree.points, rounded.shape[1]
    side, members = scratch[0], scratch[1]
    node = depth = 0
    while node < nodes:
        start, count, depth = spans[node, 0], spans[node, 1] - spans[node, 0], spans[node, 2]
        used = 0
        for i in range(count):
            members[i] = order[start + i]
        if count <= LANES:
            for used in range(count):
                point = members[used]
                tree.child[node, used], tree.tag[node, used] = ~point, tags[point]
                for k in range(dimensions):
                    lanes[node, k, used] = rounded[point, k]
            used = count
        else:
            ways = min(LANES, (count + _fill(dimensions) - 1) // _fill(dimensions))
            if nodes + ways > len(spans):
                return 0
            _share_out(lanes, node, rounded, members[:count], ways, side, sums, counts)
            for lane in range(ways):
                if counts[lane]:
                    spans[nodes, 0], spans[nodes, 1], spans[nodes, 2] = start, start, depth + 1
                    start += counts[lane]
                    for k in range(dimensions):
                        lanes[node, k, used] = lanes[node, k, lane]
                        sums[used, k] = lanes[node, k, used]
                    tree.child[node, used], counts[lane] = nodes, used
                    nodes += 1
                    used += 1
            for i in range(count):
                point, lane = members[i], counts[side[i]]
                below = tree.child[node, lane]
                alike = spans[below, 0] == spans[below, 1] or tree.tag[node, lane] == tags[point]
                tree.tag[node, lane] = tags[point] if alike else MIXED
                order[spans[below, 1]] = point
                spans[below, 1] += 1
                squared = 0.0
                for k in range(dimensions):
                    gap = points[point, k] - sums[lane, k]
                    squared += gap * gap
                tree.radius[node, lane] = max(tree.radius[node, lane], np.sqrt(squared) * slack(dimensions))
        tree.size[node] = used
        for k in range(dimensions):
            for lane in range(used, LANES):
                lanes[node, k, lane] = np.inf
        node += 1
    return depth + 1


@register_jitable
def slack(dimensions: int) -> float:
    """A factor that covers the rounding of a distance summed in float32."""
    return 1 + (dimensions + 32) * 1.2e-7
