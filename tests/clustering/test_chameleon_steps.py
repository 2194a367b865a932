"""Chameleon's steps against dense, brute-force versions of themselves."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.neighbors import kneighbors_graph

from dbcluster.clustering.chameleon import scores
from dbcluster.clustering.chameleon.bisection import bisection
from dbcluster.clustering.chameleon.graph import neighborhoods
from dbcluster.clustering.chameleon.merge import merge
from dbcluster.clustering.chameleon.partition import contracted
from dbcluster.clustering.chameleon.parts import INNER_WEIGHT, WEIGHT, split
from dbcluster.summaries import Summaries

POINTS = np.random.default_rng(0).normal(size=(200, 2))
SUMMARIES = Summaries.of_rows(POINTS)


def dense(graph, values=None):
    count = len(graph.start) - 1
    data = graph.weight if values is None else values
    return csr_array((data, graph.target, graph.start), shape=(count, count)).toarray().astype(float)


def test_the_graph_joins_nearest_neighbours_from_both_ends():
    chosen = kneighbors_graph(POINTS, 7).toarray()
    around, mutual = neighborhoods(SUMMARIES, 7), neighborhoods(SUMMARIES, 7, mutual=True)
    assert np.array_equal(dense(around.graph, around.votes), (chosen + chosen.T) / 2)
    assert np.allclose(dense(mutual.graph, mutual.votes), chosen * chosen.T, atol=1e-5)
    assert np.allclose(dense(around.graph), dense(around.graph).T)


def test_parts_hold_the_weights_within_and_between_them():
    around = neighborhoods(SUMMARIES)
    parts = split(around, 20, None)
    member = np.eye(20)[parts.part]
    between = member.T @ dense(around.graph) @ member
    assert np.allclose(parts.totals[:, INNER_WEIGHT], between.diagonal() / 2)
    np.fill_diagonal(between, 0)
    assert np.allclose(parts.links[:, WEIGHT], between[tuple(parts.ends.T)])
    assert len(parts.links) == np.count_nonzero(between) / 2
    assert np.allclose(dense(contracted(around.graph, parts.part, 20)), between)


def test_the_merge_loop_follows_the_modified_score():
    around = neighborhoods(SUMMARIES)
    parts = split(around, 15, None)
    weight, edges = dense(around.graph), dense(around.graph, around.votes)

    def score(a, b):
        if not (e_ab := edges[np.ix_(a, b)].sum()):
            return 0
        e_a, e_b = (edges[np.ix_(x, x)].sum() / 2 for x in (a, b))
        s_a, s_b = (weight[np.ix_(x, x)].sum() / edges[np.ix_(x, x)].sum() for x in (a, b))
        closeness = weight[np.ix_(a, b)].sum() / e_ab / ((e_a * s_a + e_b * s_b) / (e_a + e_b))
        return e_ab / min(e_a, e_b) * closeness**scores.ALPHA * (min(s_a, s_b) / max(s_a, s_b)) ** scores.BETA

    tree = merge(SUMMARIES, parts, scores.SHATOVSKA)
    held = {part: parts.part == part for part in range(15)}
    for step in range(14):
        a, b = max(combinations(held, 2), key=lambda pair: score(held[pair[0]], held[pair[1]]))
        assert sorted(tree.children[step]) == [a, b]
        assert tree.height[step] == pytest.approx(-np.log(score(held[a], held[b])))
        held[15 + step] = held.pop(a) | held.pop(b)


def test_bisections_are_near_the_lightest_balanced_cut():
    around = neighborhoods(SUMMARIES)
    sides = np.array([side for side in product([0, 1], repeat=12) if 3 <= sum(side) <= 9])
    ratios = []
    for centre in POINTS[:20]:
        vertices = np.argsort(np.linalg.norm(POINTS - centre, axis=1))[:12]
        weight = dense(around.graph)[np.ix_(vertices, vertices)]
        ratios.append(bisection(around, vertices)[0] / ((sides @ weight) * (1 - sides)).sum(axis=1).min())
    assert np.median(ratios) == pytest.approx(1)
    assert 1 - 1e-9 < min(ratios) <= max(ratios) < 2


def test_a_large_cluster_is_bisected_at_its_neck():
    points = np.random.default_rng(0).uniform([-2, -1], [2, 1], (3000, 2))
    points = points[abs(points[:, 1]) < 0.1 + abs(points[:, 0])]
    around = neighborhoods(Summaries.of_rows(points))
    left = points[:, 0] < 0
    neck = dense(around.graph)[np.ix_(left, ~left)].sum()
    assert 0 < bisection(around, np.arange(len(points)))[0] < 1.2 * neck
