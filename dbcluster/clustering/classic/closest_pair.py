"""Ward's method and CURE: merge the closest pair, where a few points describe each cluster.

Each cluster remembers the nearest one it saw when it last searched. Of any pair, the later searcher saw the
other, so the least remembered distance is a lower bound, and is the closest pair unless that one has changed.
Clusters lie in blocks of spatial neighbours, and a search skips each block that its bounds rule out.
"""

import math
from typing import NamedTuple

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.jit import inlined, kernel
from dbcluster.spatial.distances import steps_per_call
from dbcluster.summaries import Summaries

REPRESENTATIVES = 10  # both as the CURE paper recommends
SHRINK = 0.3


class _Clusters(NamedTuple):
    """A cluster has the number of one of its members."""

    points: Floats  # the summaries' means
    weight: Floats  # 0 once merged away
    mean: Floats
    scattered: Ints  # (clusters, representatives): members, padded with -1; no columns for Ward
    reach: Floats  # from the mean to the farthest representative
    nearest: Ints
    seen_at: Ints  # the number of merges made when `nearest` was found; -1 before the first search
    changed_at: Ints


class _Blocks(NamedTuple):
    size: int
    low: Floats  # the box around the means
    high: Floats
    lightest: Floats  # infinite for an empty block
    reach: Floats


def ward_joins(summaries: Summaries, cluster: Ints | None = None) -> tuple[Ints, Floats]:
    """Ward's merges in order, and their heights on SciPy's scale. Those within a `cluster` come first."""
    if cluster is not None and cluster.any():
        # One more coordinate sets the clusters farther apart than any merge inside one can be high.
        apart = 2 * np.sqrt(summaries.total().sse[0] / summaries.weight.min()) or 1.0
        lifted = Summaries.of_rows(np.column_stack([summaries.mean, apart * cluster]), summaries.weight)
        joins, height = _joins(lifted, 0)
        inside, member = len(summaries) - cluster.max() - 1, np.unique(cluster, return_index=True)[1]
        upper_joins, height[inside:] = _joins(summaries.pooled(cluster), 0)
        joins[inside:] = member[upper_joins]
        return joins, height
    return _joins(summaries, 0)


def cure_joins(summaries: Summaries) -> tuple[Ints, Floats]:
    """CURE's merges in order, and the distances between the closest representatives."""
    return _joins(summaries, REPRESENTATIVES)


def _joins(summaries: Summaries, representatives: int) -> tuple[Ints, Floats]:
    from scipy.spatial import KDTree

    count = len(summaries)
    order = KDTree(summaries.mean).indices.astype(np.int64)
    points = summaries.mean[order] - np.median(summaries.mean, axis=0)
    scattered = np.full((count, representatives), -1)
    scattered[:, :1] = np.arange(count)[:, None]
    clusters = _Clusters(
        points,
        summaries.weight[order],
        points.copy(),
        scattered,
        np.zeros(count),
        np.arange(count),
        np.full(count, -1),
        np.zeros(count, np.int64),
    )
    size = math.isqrt(count) // 2 + 1
    starts = np.arange(0, count, size)
    blocks = _Blocks(
        size,
        np.minimum.reduceat(points, starts),
        np.maximum.reduceat(points, starts),
        np.minimum.reduceat(clusters.weight, starts),
        np.zeros(len(starts)),
    )
    squared = np.zeros(count)
    winner = np.r_[np.zeros(count, np.int64), np.arange(count)]
    _seed_tournament(winner)
    joins, height = np.empty((count - 1, 2), np.int64), np.empty(count - 1)
    steps = steps_per_call(points.size * max(representatives, 1))
    done = 0
    while done < count - 1:
        done = _advance(clusters, blocks, squared, winner, joins, height, done, steps)
    return order[joins], np.sqrt(height)


@kernel
def _seed_tournament(winner: Ints) -> None:
    for node in range(len(winner) // 2 - 1, 0, -1):
        winner[node] = winner[2 * node]


@kernel
def _advance(
    clusters: _Clusters,
    blocks: _Blocks,
    squared: Floats,
    winner: Ints,
    joins: Ints,
    height: Floats,
    done: int,
    steps: int,
) -> int:
    """`squared` holds the remembered distances, and winner[1] is the cluster with the least."""
    for _ in range(steps):
        if done == len(height):
            break
        cluster = winner[1]
        other = clusters.nearest[cluster]
        if clusters.changed_at[other] <= clusters.seen_at[cluster]:
            joins[done, 0], joins[done, 1], height[done] = cluster, other, squared[cluster]
            done += 1
            clusters.changed_at[cluster] = clusters.changed_at[other] = done
            _merge(clusters, cluster, other)
            for changed in (cluster, other):
                _bound(clusters, blocks, changed // blocks.size)
            _enter(squared, winner, other, np.inf)
        clusters.seen_at[cluster] = done
        _enter(squared, winner, cluster, _search(clusters, blocks, cluster))
    return done


@inlined
def _enter(squared: Floats, winner: Ints, cluster: int, value: float) -> None:
    squared[cluster] = value
    node = (len(squared) + cluster) // 2
    while node:
        left, right = winner[2 * node], winner[2 * node + 1]
        winner[node] = left if squared[left] <= squared[right] else right
        node //= 2


@inlined
def _search(clusters: _Clusters, blocks: _Blocks, a: int) -> float:
    """Find the nearest cluster to `a`, starting in its own block. Returns the squared distance."""
    points, weight, mean, scattered, reach, nearest, _, _ = clusters
    size, low, high, lightest, block_reach = blocks
    is_ward = scattered.shape[1] == 0
    best, block = np.inf, a // size - 1
    for _ in range(len(low)):
        block = block + 1 if block + 1 < len(low) else 0
        if lightest[block] == np.inf:
            continue
        apart = 0.0
        for k in range(mean.shape[1]):
            apart += max(low[block, k] - mean[a, k], mean[a, k] - high[block, k], 0.0) ** 2
        if _at_least(is_ward, apart, weight[a], lightest[block], reach[a] + block_reach[block]) >= best:
            continue
        for b in range(block * size, min((block + 1) * size, len(weight))):
            if b == a or weight[b] == 0:
                continue
            apart = _squared_distance(mean, a, mean, b)
            distance = _at_least(is_ward, apart, weight[a], weight[b], reach[a] + reach[b])
            if distance < best and not is_ward:
                distance = _between_representatives(points, mean, scattered, a, b)
            if distance < best:
                best, nearest[a] = distance, b
    return best


@inlined
def _at_least(is_ward: bool, apart: float, weight: float, other_weight: float, reach: float) -> float:
    """A bound on the squared distance of two clusters, from that of their means. Exact for Ward."""
    if is_ward:
        return apart * (2 * weight * other_weight / (weight + other_weight))
    return max(np.sqrt(apart) - reach, 0.0) ** 2


@inlined
def _squared_distance(these: Floats, i: int, those: Floats, j: int) -> float:
    squared = 0.0
    for k in range(these.shape[1]):
        squared += (these[i, k] - those[j, k]) ** 2
    return squared


@inlined
def _between_representatives(points: Floats, mean: Floats, scattered: Ints, a: int, b: int) -> float:
    best = np.inf
    for i in range(scattered.shape[1]):
        for j in range(scattered.shape[1]):
            p, q = scattered[a, i], scattered[b, j]
            if p < 0 or q < 0:
                break
            squared = 0.0
            for k in range(points.shape[1]):
                gap = (1 - SHRINK) * (points[p, k] - points[q, k]) + SHRINK * (mean[a, k] - mean[b, k])
                squared += gap * gap
            best = min(best, squared)
    return best


@inlined
def _merge(clusters: _Clusters, kept: int, gone: int) -> None:
    """Pool two clusters. Of their scattered points, take in turn the farthest from those already taken."""
    points, weight, mean, scattered, reach, _, _, _ = clusters
    weight[kept] += weight[gone]
    for k in range(mean.shape[1]):
        mean[kept, k] += weight[gone] / weight[kept] * (mean[gone, k] - mean[kept, k])
    weight[gone] = 0.0
    width = scattered.shape[1]
    candidate, room = np.empty(2 * width, np.int64), np.empty(2 * width)
    for i in range(2 * width):
        candidate[i] = scattered[kept, i] if i < width else scattered[gone, i - width]
        room[i] = _squared_distance(points, candidate[i], mean, kept) if candidate[i] >= 0 else -1.0
    for taken in range(width):
        far = 0
        for i in range(2 * width):
            if room[i] > room[far]:
                far = i
        if taken == 0:
            reach[kept] = (1 - SHRINK) * np.sqrt(room[far])
        scattered[kept, taken] = candidate[far] if room[far] >= 0 else -1
        room[far] = -1.0
        for i in range(2 * width):
            if room[i] >= 0:
                apart = _squared_distance(points, candidate[i], points, candidate[far])
                room[i] = min(room[i], apart) if taken else apart


@inlined
def _bound(clusters: _Clusters, blocks: _Blocks, block: int) -> None:
    size, low, high, lightest, reach = blocks
    weight, mean, own_reach = clusters.weight, clusters.mean, clusters.reach
    lightest[block], reach[block] = np.inf, 0.0
    for k in range(mean.shape[1]):
        low[block, k], high[block, k] = np.inf, -np.inf
    for b in range(block * size, min((block + 1) * size, len(weight))):
        if weight[b] > 0:
            lightest[block], reach[block] = min(lightest[block], weight[b]), max(reach[block], own_reach[b])
            for k in range(mean.shape[1]):
                low[block, k], high[block, k] = (
                    min(low[block, k], mean[b, k]),
                    max(high[block, k], mean[b, k]),
                )
