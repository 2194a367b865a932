"""Cuts and measures of a hierarchy against SciPy and direct computation."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import cophenet, fcluster, linkage
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score

from dbcluster.clustering import dendrogram
from dbcluster.clustering.dendrogram import cpcc, cut, merge_sizes, sse_curve
from dbcluster.clustering.result import Hierarchy
from dbcluster.summaries import Summaries


def hierarchy_of(matrix, part=None):
    part = np.arange(len(matrix) + 1) if part is None else part
    return Hierarchy(part, matrix[:, :2].astype(np.int64), matrix[:, 2])


@pytest.fixture
def parted():
    """300 rows in 60 summaries in 20 parts: the rows, their summaries' numbers, and a hierarchy."""
    rows, summary = np.random.default_rng(0).normal(size=(300, 3)) + 1e7, np.arange(300) % 60
    matrix = linkage(rows[:20], "average")
    return rows, summary, matrix, hierarchy_of(matrix, np.arange(60) % 20)


def test_cuts_match_scipy(parted):
    _, _, matrix, hierarchy = parted
    for k in range(1, 23):
        labels = cut(hierarchy, k)
        assert set(labels) == set(range(min(k, 20)))
        assert adjusted_rand_score(fcluster(matrix, k, "maxclust")[hierarchy.part], labels) == 1


def test_merge_sizes_count_leaves_and_rows(parted):
    rows, summary, matrix, hierarchy = parted
    leaves, weight = merge_sizes(hierarchy, Summaries.of_rows(rows).pooled(summary))
    np.testing.assert_array_equal(leaves, matrix[:, 3])
    np.testing.assert_array_equal(weight, 15 * matrix[:, 3])


def test_the_sse_curve_is_that_of_the_rows(parted):
    rows, summary, _, hierarchy = parted
    expected = []
    for k in range(1, 21):
        labels = cut(hierarchy, k)[summary]
        expected.append(sum(rows[labels == c].var(axis=0).sum() * (labels == c).sum() for c in range(k)))
    np.testing.assert_allclose(sse_curve(hierarchy, Summaries.of_rows(rows).pooled(summary)), expected, 1e-6)


@pytest.mark.parametrize("dimensions", [2, 40])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-25, 0), (1e25, 0), (1, 1e9)])
def test_cpcc_matches_scipy(dimensions, scale, shift):
    rows = np.random.default_rng(1).normal(size=(600, dimensions)) * scale + shift
    matrix = linkage(rows, "average")
    expected = cophenet(matrix, pdist(rows))[0]
    assert cpcc(hierarchy_of(matrix), Summaries.of_rows(rows)) == pytest.approx(expected, abs=1e-9)


def test_cpcc_weighs_pairs_by_mass():
    random = np.random.default_rng(2)
    rows, weights = random.normal(size=(50, 2)), random.integers(1, 30, 50)
    matrix = linkage(rows, "ward")
    covariance = np.cov(
        pdist(rows), cophenet(matrix), fweights=np.outer(weights, weights)[np.triu_indices(50, 1)]
    )
    expected = covariance[0, 1] / np.sqrt(covariance.diagonal().prod())
    assert cpcc(hierarchy_of(matrix), Summaries.of_rows(rows, weights)) == pytest.approx(expected)


def test_sampled_cpcc_is_close_even_with_outliers(monkeypatch):
    monkeypatch.setattr(dendrogram, "EXACT_LEAVES", 600)
    rows = np.random.default_rng(3).normal(size=(2000, 2))
    rows[:3] *= 100
    matrix = linkage(rows, "average")
    expected = cophenet(matrix, pdist(rows))[0]
    assert cpcc(hierarchy_of(matrix), Summaries.of_rows(rows)) == pytest.approx(expected, abs=0.01)


def test_tiny_and_flat_hierarchies():
    lone = Hierarchy(np.zeros(2, np.int64), np.empty((0, 2), np.int64), np.empty(0))
    pair = Summaries.of_rows(np.array([[0.0], [2.0]]))
    assert cut(lone, 3).tolist() == [0, 0]
    assert sse_curve(lone, pair).tolist() == [2]
    assert cpcc(lone, pair) is None
    rising = hierarchy_of(linkage([[0.0], [1.0], [5.0]]))
    assert cpcc(rising, Summaries.of_rows(np.ones((3, 1)))) is None
