"""The kernel that labels rows.

Only the cluster has to be exact. A row is compared with all prototypes in float32 if they are few. Otherwise
it descends a tree of them until it is inside a safe ball, which for separated clusters happens at the top.
Only the rows that this leaves in doubt are searched. It is all one call, since each return to Python must
wait for the GIL.
"""

from typing import NamedTuple

import numpy as np

from dbcluster.arrays import NOISE, UNLABELLED, Floats, Ints
from dbcluster.features.rows import LARGEST
from dbcluster.jit import inlined, lean_kernel
from dbcluster.spatial.balltree import PRUNABLE, BallTree
from dbcluster.spatial.lanes import ALL_LANES, BLOCK, clamped, nearest_lane, scan, unsigned
from dbcluster.spatial.search import NO_TAG, Queries, Workspace, find_nearest

_SQUARABLE = 1e150


class Guide(NamedTuple):
    origin: Floats  # (trees, dimensions): each tree's frame
    gain: Floats
    flat: Floats  # all the prototypes as lanes, or none if rows are to descend
    doubt_factor: float  # with the nearest one's term, it covers the rounding of two squared distances
    doubt_term: Floats
    safe_squared: Floats  # (nodes, 16): the squared radius of each lane's safe ball
    stand_in: Ints  # (nodes, 16): the prototype nearest to each lane
    label: Ints  # for each prototype, as are the rest
    ordinary_squared: Floats  # within this, the prototype need not be the nearest of its cluster
    reach_squared: Floats  # beyond this, a row is noise
    core: Floats
    typical: Floats


class Scratch(NamedTuple):
    descending: Ints  # (3, BLOCK)
    reached: Floats
    least_two: Floats  # (BLOCK, 2)
    unsure: Queries  # up to two blocks of rows that wait for a search
    unsure_rows: Ints
    squared: Floats
    found: Ints
    workspace: Workspace

    @classmethod
    def of(cls, tree: BallTree) -> "Scratch":
        most = 2 * BLOCK
        root, avoid, guess, rows, found = np.empty((5, most), np.int32)
        return cls(
            np.empty((3, BLOCK), np.int32),
            np.empty(BLOCK),
            np.empty((BLOCK, 2), tree.lanes.dtype),
            Queries(np.empty((most, tree.points.shape[1])), root, avoid, guess.reshape(-1, 1)),
            rows,
            np.empty((most, 1)),
            found.reshape(-1, 1),
            Workspace.of(tree),
        )


@inlined
def _record(guide: Guide, prototype: int, squared: float, row: int, labels: Ints, scores: Floats) -> None:
    near = unsigned(prototype)
    if len(scores):
        scores[unsigned(row)] = np.sqrt(squared + guide.core[near] ** 2) / guide.typical[near]
    labels[unsigned(row)] = NOISE if squared > guide.reach_squared[near] else guide.label[near]


@inlined
def _descend(tree: BallTree, guide: Guide, count: int, scratch: Scratch) -> None:
    """Take the listed rows down. Each ends with a near prototype, inverted bitwise unless it is safe.

    It goes a level at a time and without branches, so that the processor overlaps the rows.
    """
    which, at, prototype = scratch.descending[0], scratch.descending[1], scratch.descending[2]
    while count:
        going = 0
        for j in range(unsigned(count)):
            i, node = unsigned(which[j]), unsigned(at[j])
            distance, lane = nearest_lane(tree.lanes, node, scratch.workspace.rounded, i, ALL_LANES)
            below, unsafe = tree.child[node, lane], distance >= guide.safe_squared[node, lane]
            prototype[i], scratch.reached[i] = guide.stand_in[node, lane] ^ -np.int32(unsafe), distance
            which[unsigned(going)], at[unsigned(going)] = i, below
            going += unsafe & (below >= 0)
        count = going


@inlined
def _compare(guide: Guide, count: int, scratch: Scratch) -> None:
    """As `_descend`, for one model. A row is safe if rounding cannot have decided for its prototype."""
    prototype, least_two = scratch.descending[2], scratch.least_two
    scan(guide.flat, scratch.workspace.rounded, count, least_two, prototype)
    for i in range(unsigned(count)):
        near = unsigned(prototype[i])
        most = least_two[i, 0] * guide.doubt_factor + guide.doubt_term[near]
        scratch.reached[i] = least_two[i, 0]
        prototype[i] ^= -np.int32((most >= least_two[i, 1]) | (most >= guide.ordinary_squared[near]))


@inlined
def _settle(tree: BallTree, guide: Guide, count: int, labels: Ints, scores: Floats, scratch: Scratch) -> None:
    """Search for the unsure rows. A cluster that a row avoided is searched only if another came nearer."""
    (points, root, avoid, guess), rows, found = scratch.unsure, scratch.unsure_rows, scratch.found
    inverted = False
    while count:
        queries = Queries(points[:count], root, avoid, guess)
        find_nearest(tree, queries, inverted, 1.0, scratch.squared, found, scratch.workspace)
        contested = 0
        for i in range(count):
            _record(guide, found[i, 0], scratch.squared[i, 0], rows[i], labels, scores)
            if not inverted and avoid[i] != NO_TAG and found[i, 0] != guess[i, 0]:
                rows[contested], root[contested], avoid[contested] = rows[i], root[i], avoid[i]
                guess[contested, 0] = found[i, 0]
                for k in range(points.shape[1]):
                    points[contested, k] = points[i, k]
                contested += 1
        count, inverted = contested, True


@lean_kernel
def assign(
    tree: BallTree, guide: Guide, scratch: Scratch, points: Floats, root: Ints, labels: Ints, scores: Floats
) -> bool:
    """Label as many points as `labels` holds. Returns whether one was not finite, or past LARGEST.

    `root` is empty for one tree, and `scores` if unwanted.
    """
    origin, gain, unsure, dimensions = guide.origin, guide.gain, scratch.unsure, points.shape[1]
    placed, descending = scratch.workspace.rounded, scratch.descending
    waiting, extreme = 0, False
    for start in range(0, len(labels), BLOCK):
        size, count = min(BLOCK, len(labels) - start), 0
        for i in range(unsigned(size)):
            row = unsigned(start) + i
            own = root[row] if len(root) else 0
            descending[2, i] = -1
            if own >= 0:
                for k in range(dimensions):
                    placed[i, k] = clamped(
                        (points[row, k] - origin[unsigned(own), k]) * gain[unsigned(own), k]
                    )
                descending[0, unsigned(count)], descending[1, unsigned(count)] = i, own
                count += 1
        if len(guide.flat) and count == size:
            _compare(guide, count, scratch)
        else:
            _descend(tree, guide, count, scratch)
        for i in range(unsigned(size)):
            row, prototype, squared = unsigned(start) + i, descending[2, i], scratch.reached[i]
            if prototype >= 0:
                _record(guide, prototype, squared, row, labels, scores)
                continue
            labels[row] = UNLABELLED
            own = root[row] if len(root) else 0
            if own < 0:
                continue
            magnitude = 0.0
            for k in range(dimensions):
                magnitude += abs(points[row, k])
                position = (points[row, k] - origin[own, k]) * gain[own, k]
                unsure.points[waiting, k] = min(max(position, -_SQUARABLE), _SQUARABLE)
            extreme |= not magnitude <= LARGEST
            if magnitude < np.inf:
                # In many dimensions a row is about equally far from all prototypes of its own cluster.
                avoids = dimensions >= PRUNABLE and squared < guide.ordinary_squared[~prototype]
                unsure.avoid[waiting] = guide.label[~prototype] if avoids else NO_TAG
                scratch.unsure_rows[waiting], unsure.root[waiting], unsure.guesses[waiting, 0] = (
                    row,
                    own,
                    ~prototype,
                )
                waiting += 1
        if waiting >= BLOCK or start + BLOCK >= len(labels):
            _settle(tree, guide, waiting, labels, scores, scratch)
            waiting = 0
    return extreme
