"""The CF-tree's invariants, on generated streams."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbcluster.birch.insertion import HEIGHT, MIN_FILL, NODES, ROOT
from dbcluster.birch.tree import CFTree
from dbcluster.parallel import thread_limit
from dbcluster.spatial.lanes import LANES
from dbcluster.summaries import Summaries


@st.composite
def streams(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows, dimensions = draw(st.integers(1, 4000)), draw(st.sampled_from([1, 2, 3, 9, 20]))
    points = random.normal(size=(rows, dimensions)) + 8 * random.integers(3, size=(rows, 1))
    if draw(st.booleans()):
        points = points.round()
    if draw(st.booleans()):
        points = points[np.argsort(points[:, 0])]
    size = draw(st.sampled_from([1.0, 1e-25, 1e25]))
    weights = random.integers(1, 5, rows).astype(float) if draw(st.booleans()) else None
    return (points + draw(st.sampled_from([0, 1e6]))) * size, weights, size


def grown(points, weights=None, threshold=0.0, budget=100, batch=300):
    tree = CFTree(np.ones(points.shape[1]), threshold, budget)
    for start in range(0, len(points), batch):
        part = slice(start, start + batch)
        tree.add_rows(points[part], None if weights is None else weights[part])
    return tree


def leaves_under(nodes, node, height):
    children = nodes.child[node, : nodes.size[node]]
    assert (1 if node == nodes.state[ROOT] else MIN_FILL) <= len(children) < LANES
    assert np.all((children < 0) == (height == 1))
    if height == 1:
        return list(~children)
    return [leaf for child in children for leaf in leaves_under(nodes, child, height - 1)]


@given(streams(), st.sampled_from([0, 0.3, 2, 1000]), st.sampled_from([8, 50, 400]))
def test_invariants(stream, threshold, budget):
    points, weights, size = stream
    tree = grown(points, weights, threshold * size, budget)
    nodes, leaves = tree._nodes, tree.summaries

    assert 1 <= len(leaves) <= budget
    assert sorted(leaves_under(nodes, nodes.state[ROOT], nodes.state[HEIGHT])) == list(range(len(leaves)))
    assert nodes.state[NODES] <= len(nodes.size)
    assert leaves.diameter.max() <= tree.threshold * (1 + 1e-6)
    assert tree.threshold >= threshold * size * (1 - 1e-12)

    total, mean = leaves.total(), np.average(points, axis=0, weights=weights)
    counts = np.ones(len(points)) if weights is None else weights
    assert total.weight[0] == counts.sum()
    np.testing.assert_allclose(total.mean[0], mean, rtol=1e-12, atol=1e-9 * size)
    np.testing.assert_allclose(total.ssd[0], counts @ (points - mean) ** 2, rtol=1e-6, atol=1e-9 * size**2)


@given(streams())
def test_threads_make_no_difference(stream):
    found = []
    for threads in 1, 3:
        with thread_limit(threads):
            found.append(grown(*stream[:2]).summaries)
    np.testing.assert_array_equal(found[0].mean, found[1].mean)
    np.testing.assert_array_equal(found[0].weight, found[1].weight)


def test_the_threshold_stays_while_the_budget_allows():
    points = np.random.default_rng(0).random((5000, 2))
    tree = grown(points, threshold=0.2, budget=1000)
    assert tree.threshold == 0.2
    assert 20 < len(tree) < 200


@pytest.mark.parametrize("dimensions", [1, 2, 8, 64])
@pytest.mark.parametrize("order", ["shuffled", "sorted", "tied", "widening"])
def test_a_rebuild_keeps_most_of_the_budget(dimensions, order):
    points = np.random.default_rng(1).normal(size=(20_000, dimensions))
    if order == "sorted":
        points = points[np.argsort(points[:, 0])]
    elif order == "tied":
        points = (points * 300 ** (1 / dimensions)).round()
    elif order == "widening":
        points *= np.geomspace(1, 1e6, len(points))[:, None]
    tree = CFTree(np.ones(dimensions), 0.0, 300)
    for batch in np.split(points, 100):
        tree.add_rows(batch)
        assert not tree.pressed or len(tree) >= 0.7 * 300
    assert tree.pressed


def test_no_few_summaries_swallow_many_dimensions():
    random = np.random.default_rng(2)
    points = (
        random.normal(size=(60_000, 64)) + 3 * random.normal(size=(10, 64))[random.integers(10, size=60_000)]
    )
    weight = np.sort(grown(points, budget=1000, batch=4096).summaries.weight)
    assert weight[-50:].sum() < 0.35 * len(points)


@given(streams())
def test_summaries_merge_down_to_the_budget(stream):
    points, weights, size = stream
    parts = grown(points, weights, budget=400).summaries
    tree = CFTree(np.ones(points.shape[1]), 0.0, 20)
    tree.restore(parts)
    assert len(tree) <= 20
    whole, merged = Summaries.of_rows(points, weights).total(), tree.summaries.total()
    assert merged.weight == whole.weight
    np.testing.assert_allclose(merged.ssd, whole.ssd, rtol=1e-6, atol=1e-9 * size**2)
