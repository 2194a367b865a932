"""The CF-tree's arrays, and the kernels that insert into them.

The leaves are exact float64 summaries in the rows' own units. The nodes above them are a height-balanced
index in a Frame, which only suggests where a row goes. Invariants:

- every leaf hangs from one lane, and all hang at the same depth;
- every node but the root has MIN_FILL to LANES - 1 children;
- a row joins a leaf only within `reach` of its mean, which keeps the leaf's diameter within sqrt(2) * reach.
"""

from typing import NamedTuple

import numpy as np

from dbcluster.arrays import Bools, Floats, Ints
from dbcluster.jit import inlined, lean_kernel
from dbcluster.spatial.lanes import BLOCK, LANES, clamped, descend, unsigned

MIN_FILL = 4
REFRESH = 1.25  # a leaf's lane catches up with its mean whenever its weight has grown by this factor
ROOT, HEIGHT, NODES, LEAVES = range(4)


class Nodes(NamedTuple):
    lanes: Floats  # (nodes, dimensions, 16)
    child: Ints  # (nodes, 16)
    size: Ints
    slot: Ints  # 16 * parent + lane
    leaf_slot: Ints  # the same for each leaf
    state: Ints  # indexed by ROOT, HEIGHT, NODES and LEAVES


class Leaves(NamedTuple):
    weight: Floats
    mean: Floats
    ssd: Floats
    gap: Floats  # the squared distance to the nearest leaf when this one was inserted
    refresh_at: Floats  # the weight at which its lane is next moved
    bud_at: Floats  # the least weight at which it may next bud


class Scratch(NamedTuple):
    placed: Floats  # (BLOCK, dimensions): rows in the frame
    at: Ints
    squared: Floats
    halves: Floats  # (2, 16): work space for a split


@inlined
def _attach(nodes: Nodes, node: int, child: int) -> int:
    lane = nodes.size[node]
    nodes.size[node] += 1
    nodes.child[node, lane] = child
    if child < 0:
        nodes.leaf_slot[~child] = node * LANES + lane
    else:
        nodes.slot[child] = node * LANES + lane
    return lane


@inlined
def _new_node(nodes: Nodes) -> int:
    node = nodes.state[NODES]
    nodes.state[NODES] += 1
    nodes.size[node] = 0
    for k in range(nodes.lanes.shape[1]):
        for lane in range(LANES):
            nodes.lanes[node, k, lane] = np.inf
    return node


@inlined
def _two_means(lanes: Floats, node: int, score: Floats, side: Floats) -> None:
    """Set side[lane] to 0 or 1, starting from the direction of the first lane."""
    width = lanes.shape[2]  # as a run-time number, so that the loops vectorise instead of unrolling
    for lane in range(width):
        side[lane] = lane == 0
    count = 1
    for step in range(3):
        for lane in range(width):
            score[lane] = 0
        for k in range(lanes.shape[1]):
            chosen = total = 0.0
            for lane in range(width):
                chosen += side[lane] * lanes[node, k, lane]
                total += lanes[node, k, lane]
            one, other = chosen / count, (total - chosen) / (LANES - count)
            for lane in range(width):
                score[lane] += (one - other) * (lanes[node, k, lane] - (one + other) / 2)
        count = 0
        for lane in range(width):
            count += score[lane] > 0
        count = min(max(count, MIN_FILL), LANES - MIN_FILL) if step else LANES // 2
        for lane in range(width):
            rank = 0
            for rival in range(width):
                rank += (score[rival] > score[lane]) | ((score[rival] == score[lane]) & (rival < lane))
            side[lane] = rank < count


@inlined
def _split(nodes: Nodes, node: int, halves: Floats) -> None:
    """Split a full node, and then its ancestors while they are full. Inner lanes move only here."""
    lanes, side = nodes.lanes, halves[1]
    while nodes.size[node] == LANES:
        _two_means(lanes, node, halves[0], side)
        sibling = _new_node(nodes)
        nodes.size[node] = 0
        for old in range(LANES):
            to = sibling if side[old] else node
            new = _attach(nodes, to, nodes.child[node, old])
            for k in range(lanes.shape[1]):
                position = lanes[node, k, old]
                lanes[node, k, old] = np.inf
                lanes[to, k, new] = position
        if node == nodes.state[ROOT]:
            nodes.state[ROOT] = _new_node(nodes)
            nodes.state[HEIGHT] += 1
            _attach(nodes, nodes.state[ROOT], node)
        parent = nodes.slot[node] // LANES
        _attach(nodes, parent, sibling)
        for half in (node, sibling):
            for k in range(lanes.shape[1]):
                total = 0.0
                for lane in range(nodes.size[half]):
                    total += lanes[half, k, lane]
                lanes[parent, k, nodes.slot[half] % LANES] = total / nodes.size[half]
        node = parent


@inlined
def _squared_gap(rows: Floats, row: int, mean: Floats, leaf: int, gain: Floats) -> float:
    squared = 0.0
    for k in range(len(gain)):
        gap = (rows[row, k] - mean[leaf, k]) * gain[k]
        squared += gap * gap
    return squared


@inlined
def _merged_spread(
    leaves: Leaves, leaf: int, weight: float, ssd: Floats, squared: float, gain: Floats
) -> float:
    """Half the squared diameter of a leaf merged with a summary."""
    total = leaves.weight[leaf] + weight
    sse = squared * weight * leaves.weight[leaf] / total
    for k in range(len(gain)):
        sse += (leaves.ssd[leaf, k] + ssd[k]) * gain[k] * gain[k]
    return sse / max(total - 1, total / 2)


@inlined
def _absorb(
    nodes: Nodes,
    leaves: Leaves,
    leaf: int,
    rows: Floats,
    row: int,
    added: float,
    origin: Floats,
    gain: Floats,
) -> None:
    mean, ssd, before = leaves.mean, leaves.ssd, leaves.weight[leaf]
    leaves.weight[leaf] = before + added
    share = added / (before + added)
    for k in range(len(gain)):
        deviation = rows[row, k] - mean[leaf, k]
        mean[leaf, k] += share * deviation
        ssd[leaf, k] += before * share * deviation * deviation
    if before + added >= leaves.refresh_at[leaf]:
        leaves.refresh_at[leaf] = (before + added) * REFRESH
        node, lane = divmod(nodes.leaf_slot[leaf], LANES)
        for k in range(len(gain)):
            nodes.lanes[node, k, lane] = clamped((mean[leaf, k] - origin[k]) * gain[k])


@inlined
def _buds(leaves: Leaves, leaf: int, gap: float, crowded: float) -> bool:
    return leaves.weight[leaf] > crowded and gap > 0 and leaves.weight[leaf] >= leaves.bud_at[leaf]


@inlined
def _place(rows: Floats, start: int, count: int, origin: Floats, gain: Floats, placed: Floats) -> None:
    for i in range(count):
        for k in range(len(gain)):
            placed[i, k] = clamped((rows[unsigned(start + i), k] - origin[k]) * gain[k])


@lean_kernel
def route(nodes: Nodes, rows: Floats, origin: Floats, gain: Floats, scratch: Scratch, leaf: Ints) -> None:
    """Find a near leaf for each row. It changes nothing, so threads can share out the rows."""
    for start in range(0, len(rows), BLOCK):
        count = min(BLOCK, len(rows) - start)
        _place(rows, start, count, origin, gain, scratch.placed)
        for i in range(count):
            scratch.at[i] = nodes.state[ROOT]
        descend(
            nodes.lanes,
            nodes.child,
            nodes.state[HEIGHT],
            scratch.placed,
            0,
            count,
            scratch.at,
            scratch.squared,
        )
        for i in range(count):
            leaf[unsigned(start + i)] = ~scratch.at[i]


@lean_kernel
def absorb_routed(
    nodes: Nodes,
    leaves: Leaves,
    rows: Floats,
    weights: Floats,
    origin: Floats,
    gain: Floats,
    reach_squared: float,
    crowded: float,
    routed: Ints,
    first: int,
    stop: int,
    own: Ints,
    left: Bools,
) -> None:
    """Let the leaves from first to stop take the rows routed to them, and mark those that are `left` over.

    No leaf affects another, so threads can share out the leaves. `own` is work space for a block.
    """
    for start in range(0, len(rows), BLOCK):
        count = 0
        for row in range(unsigned(start), unsigned(min(start + BLOCK, len(rows)))):
            own[unsigned(count)] = row  # without a branch, which would be mispredicted every other time
            count += (first <= routed[row]) & (routed[row] < stop)
        for i in range(unsigned(count)):
            row = unsigned(own[i])
            leaf = unsigned(routed[row])
            gap = _squared_gap(rows, row, leaves.mean, leaf, gain)
            if gap > reach_squared or _buds(leaves, leaf, gap, crowded):
                left[row] = True
            else:
                _absorb(nodes, leaves, leaf, rows, row, weights[row] if len(weights) else 1.0, origin, gain)


@lean_kernel
def insert(
    nodes: Nodes,
    leaves: Leaves,
    rows: Floats,
    weights: Floats,
    ssds: Floats,
    origin: Floats,
    gain: Floats,
    reach_squared: float,
    crowded: float,
    scratch: Scratch,
) -> int:
    """Insert rows until a new leaf is needed and none is left. Returns how many went in.

    `weights` is empty for unit weights, and `ssds` unless the rows are summaries. A block is routed against
    the tree as it stands; only the rows that miss ask again. A leaf heavier than `crowded` buds: the row
    starts a new leaf whose lane is close beside the old one, so that the two share the rows to come.
    A summary never makes a leaf that heavy.
    """
    lanes, child, state = nodes.lanes, nodes.child, nodes.state
    weight, mean, ssd = leaves.weight, leaves.mean, leaves.ssd
    placed, at, squared = scratch.placed, scratch.at, scratch.squared
    dimensions = len(gain)
    for start in range(0, len(rows), BLOCK):
        count = min(BLOCK, len(rows) - start)
        _place(rows, start, count, origin, gain, placed)
        for i in range(count):
            at[i] = state[ROOT]
        routed_with = state[LEAVES] if reach_squared >= 0 else 0
        if routed_with:
            descend(lanes, child, state[HEIGHT], placed, 0, count, at, squared)
        for i in range(count):
            row, leaf, gap = unsigned(start + i), unsigned(0), np.inf
            added = weights[row] if len(weights) else 1.0
            if routed_with:
                leaf = unsigned(~at[i])
                gap = _squared_gap(rows, row, mean, leaf, gain)
            if (gap > reach_squared or weight[leaf] > crowded) and state[LEAVES] > routed_with:
                at[i] = state[ROOT]
                descend(lanes, child, state[HEIGHT], placed, i, i + 1, at, squared)
                leaf = unsigned(~at[i])
                gap = _squared_gap(rows, row, mean, leaf, gain)
            if len(ssds) and gap <= reach_squared:
                gap = max(gap, _merged_spread(leaves, leaf, added, ssds[row], gap, gain))
            misses = gap > reach_squared or (len(ssds) > 0 and weight[leaf] + added > crowded)
            if misses or _buds(leaves, leaf, gap, crowded):
                new = state[LEAVES]
                if new == len(weight):
                    return start + i
                state[LEAVES] += 1
                weight[new], leaves.gap[new], leaves.bud_at[new] = added, gap, 0.0
                leaves.refresh_at[new] = added * REFRESH if misses else crowded / 2
                node = nodes.leaf_slot[leaf] // LANES if new else _new_node(nodes)
                lane = _attach(nodes, node, ~new)
                for k in range(dimensions):
                    mean[new, k], ssd[new, k] = rows[row, k], ssds[row, k] if len(ssds) else 0.0
                    lanes[node, k, lane] = placed[i, k]
                if not misses:
                    leaves.bud_at[leaf] = weight[leaf] + crowded / 2
                    # Farther out, in many dimensions, the old lane would stay the nearer one for every row.
                    old, step = nodes.leaf_slot[leaf] % LANES, 0.5 / np.sqrt(dimensions)
                    for k in range(dimensions):
                        lanes[node, k, lane] = lanes[node, k, old] + step * (
                            placed[i, k] - lanes[node, k, old]
                        )
                _split(nodes, node, scratch.halves)
                continue
            _absorb(nodes, leaves, leaf, rows, row, added, origin, gain)
            if len(ssds):
                for k in range(dimensions):
                    ssd[leaf, k] += ssds[row, k]
    return len(rows)
