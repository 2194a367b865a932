"""The published merge scores, on the default method's graph, partitioner and merge loop."""

from collections.abc import Callable

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.clustering.chameleon.bisection import bisection
from dbcluster.clustering.chameleon.cut import evident, highest
from dbcluster.clustering.chameleon.default import clustering, merged
from dbcluster.clustering.chameleon.graph import Graph, Neighborhoods, neighborhoods
from dbcluster.clustering.chameleon.merge import Tree, merge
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
from dbcluster.clustering.chameleon.scores import KARYPIS, ROCK, SHATOVSKA
from dbcluster.clustering.result import Clustering, Request
from dbcluster.jit import lean_kernel
from dbcluster.summaries import Summaries

PARTS = 200  # Karypis, Han and Kumar advise 1% to 5% of the rows each, but such parts straddled close shapes
STRAY = 0.1  # a piece under this share of an average cluster does not count as one of the n_clusters
NO_LINKS = 1e-3  # neighbours that share no others still merge in the end


def karypis(summaries: Summaries, request: Request, *, mutual: bool = False) -> Clustering:
    """Merge by relative interconnectivity and closeness, both measured against each cluster's bisection."""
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


def shatovska(summaries: Summaries, request: Request, *, mutual: bool = False) -> Clustering:
    """Merge by the modified score, which compares edge counts and mean weights and needs no bisection."""
    return _second_phase(summaries, request, *_first_phase(summaries, request, mutual), SHATOVSKA)


def rock(summaries: Summaries, request: Request, *, mutual: bool = False) -> Clustering:
    """Merge by links, the neighbours that two neighbours share, against the number expected for the sizes."""
    around, parts = _first_phase(summaries, request, mutual)
    start, target, weight = around.graph
    shared = np.empty_like(weight)
    _count_shared(start, target, around.votes, np.sqrt(around.mass), np.zeros(len(summaries)), shared)
    links = summed(around._replace(graph=Graph(start, target, shared)), parts.part).links[:, WEIGHT]
    return _second_phase(summaries, request, around, parts._replace(links=np.c_[parts.links, links]), ROCK)


def _first_phase(summaries: Summaries, request: Request, mutual: bool) -> tuple[Neighborhoods, Parts]:
    around = neighborhoods(summaries, request.n_neighbors, mutual)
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
) -> Clustering:
    """The last merges are undone, as in the papers, but not those that only took in a stray piece."""
    n_clusters = request.n_clusters or _default_count(summaries, around, parts)
    tree = merge(summaries, parts, rule, review)
    share = tree.totals[tree.children[:, 1], ROWS] / tree.totals[-1, ROWS]
    rank = np.where(share >= STRAY / n_clusters, 1 + np.arange(len(share)), share)
    return clustering(around, parts, tree, highest(rank, n_clusters))


def _default_count(summaries: Summaries, around: Neighborhoods, parts: Parts) -> int:
    """The papers leave the number of clusters to the user. This is the default method's, without strays."""
    evidence = merged(summaries, around, parts)[1]
    shares = evidence.share[evident(evidence, float(summaries.weight.sum()))]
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
