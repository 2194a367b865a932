"""The published merge scores, on the default method's graph, partitioner and merge loop."""

from collections.abc import Callable

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.clustering.chameleon.bisection import bisection
from dbcluster.clustering.chameleon.borders import disputed, settle
from dbcluster.clustering.chameleon.cut import evident, highest
from dbcluster.clustering.chameleon.evidence import split_terms
from dbcluster.clustering.chameleon.graph import Graph, Neighborhoods, neighborhoods
from dbcluster.clustering.chameleon.merge import Tree, components, merge
from dbcluster.clustering.chameleon.parts import (
    INNER_EDGES,
    INNER_WEIGHT,
    ROWS,
    VOLUME,
    WEIGHT,
    Parts,
    split,
    summed,
)
from dbcluster.clustering.chameleon.scores import DEFAULT, KARYPIS, ROCK, SHATOVSKA
from dbcluster.clustering.result import Partition, Request
from dbcluster.clustering.view import graph_view
from dbcluster.jit import lean_kernel
from dbcluster.summaries import Summaries

PARTS = 200  # Karypis, Han and Kumar advise 1% to 5% of the rows each, but such parts straddled close shapes
STRAY = 0.1  # a piece under this share of an average cluster does not count as one of the n_clusters
NO_LINKS = 1e-3  # neighbours that share no others still merge in the end


def karypis(summaries: Summaries, request: Request, *, mutual: bool = False) -> Partition:
    """Merge by relative interconnectivity and log_density, both measured against each cluster's bisection."""
    around, parts = _first_phase(summaries, request, mutual)
    held = dict(enumerate(np.split(parts.part.argsort(kind="stable"), np.bincount(parts.part).cumsum()[:-1])))

    def bisect(totals: Floats, node: int) -> None:
        weight, edges = bisection(around, held[node])
        if edges:
            totals[node, INNER_WEIGHT], totals[node, INNER_EDGES] = weight, edges

    def review(tree: Tree, node: int) -> None:
        held[node] = np.concatenate([held.pop(child) for child in tree.children[node - len(parts.totals)]])
        bisect(tree.totals, node)

    for part in range(len(parts.totals)):
        bisect(parts.totals, part)
    return _second_phase(summaries, request, around, parts, KARYPIS, review)


def shatovska(summaries: Summaries, request: Request, *, mutual: bool = False) -> Partition:
    """Merge by the modified score, which compares edge counts and mean weights and needs no bisection."""
    return _second_phase(summaries, request, *_first_phase(summaries, request, mutual), SHATOVSKA)


def rock(summaries: Summaries, request: Request, *, mutual: bool = False) -> Partition:
    """Merge by links, the neighbours that two neighbours share, against the number expected for the sizes."""
    around, parts = _first_phase(summaries, request, mutual)
    start, target, weight = around.graph
    shared = np.empty_like(weight)
    _count_shared(start, target, around.votes, np.sqrt(around.mass), np.zeros(len(summaries)), shared)
    links = summed(around._replace(graph=Graph(start, target, shared)), parts.part).links[:, WEIGHT]
    return _second_phase(summaries, request, around, parts._replace(links=np.c_[parts.links, links]), ROCK)


def _first_phase(summaries: Summaries, request: Request, mutual: bool) -> tuple[Neighborhoods, Parts]:
    around = neighborhoods(graph_view(summaries, request), request.n_neighbors, mutual)
    parts = split(around, PARTS, request.n_clusters)
    lone = parts.totals[:, INNER_EDGES] == 0  # one summary, whose inner edges are those among its rows
    parts.totals[lone, INNER_WEIGHT], parts.totals[lone, INNER_EDGES] = parts.totals[lone][
        :, [VOLUME, ROWS]
    ].T
    return around, parts


def _second_phase(
    summaries: Summaries,
    request: Request,
    around: Neighborhoods,
    parts: Parts,
    rule: int,
    review: Callable[[Tree, int], None] | None = None,
) -> Partition:
    """The last merges are undone, as in the papers, but not those that only took in a stray piece."""
    n_clusters = request.n_clusters or _evident_count(summaries, request, around, parts)
    tree = merge(summaries, parts, rule, review)
    share = tree.totals[tree.children[:, 1], ROWS] / tree.totals[-1, ROWS]
    rank = np.where(share >= STRAY / n_clusters, 1 + np.arange(len(share)), share)
    labels = components(tree.joins, highest(rank, n_clusters), len(parts.totals))[parts.part]
    settle(around, labels)
    return Partition(labels, tree.hierarchy(parts.part), disputed(around, labels))


def _evident_count(summaries: Summaries, request: Request, around: Neighborhoods, parts: Parts) -> int:
    """The papers leave the number of clusters to the user. This is the graph's evidence, without strays."""
    tree, tuning = merge(summaries, parts, DEFAULT), request.tuning
    undone = evident(tree, split_terms(tree, around) @ tuning.split, parts.totals[:, ROWS], tuning)
    shares = tree.totals[tree.children[undone, 1], ROWS] / tree.totals[-1, ROWS]
    return 1 + int(np.count_nonzero(shares >= STRAY / (1 + len(shares))))


@lean_kernel
def _count_shared(
    start: Ints, target: Ints, votes: Floats, size: Floats, chosen: Floats, shared: Floats
) -> None:
    for v in range(len(size)):
        for edge in range(start[v], start[v + 1]):
            chosen[target[edge]] = votes[edge]
        for edge in range(start[v], start[v + 1]):
            u, links = target[edge], NO_LINKS
            for other in range(start[u], start[u + 1]):
                links += chosen[target[other]] * votes[other]
            shared[edge] = links * size[v] * size[u]
        for edge in range(start[v], start[v + 1]):
            chosen[target[edge]] = 0.0
