"""Complete and average linkage by a nearest-neighbour chain, without the distance matrix.

A fixed number of the matrix's rows is cached and kept current by the Lance-Williams formulas. Any other
row is computed from the cluster's members. Eviction (GreedyDual) spares the rows that cost most to compute.
Complete linkage only compares distances, so it works on their squares.
"""

from typing import NamedTuple

import numpy as np

from dbcluster.arrays import Bools, Floats, Ints
from dbcluster.jit import inlined, lean_kernel
from dbcluster.spatial.distances import SLICE_WORK
from dbcluster.summaries import Summaries

CACHED_ROWS = 128
BLOCK = 256


class _Clusters(NamedTuple):
    """A cluster has the number of one of its members."""

    columns: Floats  # (dimensions, summaries)
    weight: Floats  # of each summary
    owner: Ints  # each summary's cluster
    following: Ints  # the next member of its cluster, in a ring
    size: Ints  # of each cluster, in summaries
    row_share: Floats  # that one row has of each cluster
    squared: Floats  # scratch


class _Cache(NamedTuple):
    rows: Floats  # (lines, summaries): distances to each cluster; infinite to itself and to those gone
    cluster: Ints  # of each line, or -1
    credit: Ints  # of each line; the poorest is evicted
    line: Ints  # of each cluster, or -1


class _Chain(NamedTuple):
    cluster: Ints
    link: Floats  # the distance to the cluster before; strictly falling
    holds: Bools  # for each cluster


def chain_joins(summaries: Summaries, *, farthest: bool) -> tuple[Ints, Floats]:
    """The merges of complete linkage if `farthest`, else of average linkage, and their heights."""
    count, lines = len(summaries), min(len(summaries), CACHED_ROWS)
    clusters = _Clusters(
        summaries.mean.T.copy(),
        summaries.weight.copy(),
        np.arange(count),
        np.arange(count),
        np.ones(count, np.int64),
        1 / summaries.weight,
        np.zeros(count),
    )
    cache = _Cache(
        np.zeros((lines, count)), np.full(lines, -1), np.zeros(lines, np.int64), np.full(count, -1)
    )
    chain = _Chain(np.zeros(count, np.int64), np.full(count, np.inf), np.arange(count) == 0)
    joins, height = np.empty((2, count - 1), np.int64), np.empty(count - 1)
    done = top = 0
    while done < count - 1:
        done, top = _follow(clusters, cache, chain, farthest, joins, height, done, top, SLICE_WORK)
    order = np.argsort(height, kind="stable")
    return joins.T[order].copy(), np.sqrt(height[order]) if farthest else height[order]


@lean_kernel
def _follow(
    clusters: _Clusters,
    cache: _Cache,
    chain: _Chain,
    farthest: bool,
    joins: Ints,
    height: Floats,
    done: int,
    top: int,
    work: int,
) -> tuple[int, int]:
    """Extend the chain to each end's nearest cluster, and merge the last two when they are each other's."""
    while done < len(height) and work > 0:
        end, before = chain.cluster[top], chain.cluster[max(top - 1, 0)]
        for cluster, spared in ((end, before), (before, end)):
            if cache.line[cluster] < 0:
                _measure(
                    clusters, joins[1, :done], cluster, farthest, cache.rows[_claim(cache, cluster, spared)]
                )
                work -= clusters.size[cluster] * clusters.columns.size
            cache.credit[cache.line[cluster]] = _least(cache.credit) + clusters.size[cluster]
        work -= len(height)
        row = cache.rows[cache.line[end]]
        nearest = _position_of_least(row.view(np.int64))
        if row[nearest] < chain.link[top] and not chain.holds[nearest]:
            top += 1
            chain.cluster[top], chain.link[top], chain.holds[nearest] = nearest, row[nearest], True
        else:
            joins[0, done], joins[1, done], height[done] = before, end, chain.link[top]
            _merge(clusters, cache, before, end, farthest)
            done += 1
            chain.holds[before] = top == 1  # an emptied chain starts again from the merged cluster
            top = max(top - 2, 0)
    return done, top


@inlined
def _least(values: Ints) -> int:
    least = values[0]
    for j in range(len(values)):
        least = min(least, values[j])
    return least


@inlined
def _position_of_least(values: Ints) -> int:
    """By blocks, whose minima vectorise. Non-negative floats, seen as integers, keep their order."""
    least, position = values[0], 0
    for start in range(0, len(values), BLOCK):
        found = _least(values[start : start + BLOCK])
        if found < least:
            least, position = found, start
    for j in range(position, len(values)):
        if values[j] == least:
            return j
    return position


@inlined
def _claim(cache: _Cache, cluster: int, spared: int) -> int:
    poorest = -1
    for line in range(len(cache.credit)):
        if cache.cluster[line] < 0:
            poorest = line
            break
        if cache.cluster[line] != spared and (poorest < 0 or cache.credit[line] < cache.credit[poorest]):
            poorest = line
    if cache.cluster[poorest] >= 0:
        cache.line[cache.cluster[poorest]] = -1
    cache.cluster[poorest], cache.line[cluster] = cluster, poorest
    return poorest


@inlined
def _measure(clusters: _Clusters, merged: Ints, cluster: int, farthest: bool, row: Floats) -> None:
    """A cluster's distances to all others: first to each summary, then the `merged` go to their owners."""
    columns, weight, owner, following, size, row_share, squared = clusters
    member, last = cluster, columns[len(columns) - 1]
    for turn in range(size[cluster]):
        for k in range(len(columns) - 1):
            column, own = columns[k], columns[k, member]
            for j in range(len(row)):
                squared[j] = (squared[j] if k else 0.0) + (column[j] - own) ** 2
        share, own = weight[member] * row_share[cluster], last[member]
        if farthest:
            for j in range(len(row)):
                row[j] = max(row[j] if turn else 0.0, squared[j] + (last[j] - own) ** 2)
        else:
            for j in range(len(row)):
                row[j] = (row[j] if turn else 0.0) + share * weight[j] * np.sqrt(
                    squared[j] + (last[j] - own) ** 2
                )
        member = following[member]
    for i in range(len(merged)):
        gone = np.uint64(merged[i])
        to = np.uint64(owner[gone])
        row[to] = max(row[to], row[gone]) if farthest else row[to] + row[gone]
        row[gone] = np.inf
    if not farthest:
        for j in range(len(row)):
            row[j] *= row_share[j]
    row[cluster] = np.inf


@inlined
def _merge(clusters: _Clusters, cache: _Cache, kept: int, gone: int, farthest: bool) -> None:
    _, _, owner, following, size, row_share, _ = clusters
    total = row_share[kept] + row_share[gone]
    share, other_share = row_share[gone] / total, row_share[kept] / total
    row, other = cache.rows[cache.line[kept]], cache.rows[cache.line[gone]]
    for j in range(len(row)):
        row[j] = max(row[j], other[j]) if farthest else share * row[j] + other_share * other[j]
    cache.cluster[cache.line[gone]] = -1
    for line in range(len(cache.rows)):
        if cache.cluster[line] >= 0:
            cache.rows[line, kept], cache.rows[line, gone] = row[cache.cluster[line]], np.inf
    member = gone
    for _ in range(size[gone]):
        owner[member], member = kept, following[member]
    following[kept], following[gone] = following[gone], following[kept]
    size[kept] += size[gone]
    row_share[kept] *= share
