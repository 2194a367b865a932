"""The classic methods against SciPy, scikit-learn and a brute-force CURE."""

from itertools import combinations

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, is_valid_linkage, linkage
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import make_circles
from sklearn.metrics import adjusted_rand_score

from dbcluster.clustering import classic
from dbcluster.clustering.classic import chain, lloyd
from dbcluster.clustering.classic.count import silhouettes
from dbcluster.clustering.dendrogram import cut, merge_sizes
from dbcluster.clustering.result import Request
from dbcluster.errors import ClusterError
from dbcluster.summaries import Summaries

every_method = pytest.mark.parametrize("method", classic.__all__)


def run(method, rows, k=None, weights=None):
    return getattr(classic, method)(Summaries.of_rows(rows, weights), Request(k))


def blobs(count, each=100, dimensions=2, seed=0, apart=20):
    truth = np.repeat(np.arange(count), each)
    rows = np.random.default_rng(seed).normal(size=(len(truth), dimensions))
    rows[:, :2] += apart * np.column_stack(np.divmod(truth, int(np.ceil(np.sqrt(count)))))
    return rows, truth


def brute_force_cure(rows, k):
    """The labels at k clusters, and every merge's distance."""

    def distance(a, b):
        return cdist(*(0.7 * scattered + 0.3 * rows[members].mean(0) for members, scattered in (a, b))).min()

    clusters = {i: ([i], rows[[i]]) for i in range(len(rows))}
    apart = {(a, b): distance(clusters[a], clusters[b]) for a, b in combinations(clusters, 2)}
    labels, heights = np.empty(len(rows), int), []
    while apart:
        a, b = min(apart, key=apart.get)
        heights.append(apart[a, b])
        members, pool = clusters[a][0] + clusters[b][0], np.vstack([clusters.pop(a)[1], clusters.pop(b)[1]])
        taken = [np.linalg.norm(pool - rows[members].mean(0), axis=1).argmax()]
        while len(taken) < min(10, len(pool)):
            taken.append(cdist(pool, pool[taken]).min(1).argmax())
        apart = {pair: value for pair, value in apart.items() if not {a, b} & {*pair}}
        apart |= {(a, c): distance((members, pool[taken]), other) for c, other in clusters.items()}
        clusters[a] = (members, pool[taken])
        if len(clusters) == k:
            for label, (members, _) in clusters.items():
                labels[members] = label
    return labels, heights


@pytest.mark.parametrize("method", ["ward", "single", "complete", "average"])
@pytest.mark.parametrize("shape", [(2, 1), (3, 2), (200, 1), (1500, 2), (700, 40)])
def test_linkages_match_scipy(method, shape):
    rows = np.random.default_rng(1).normal(size=shape)
    expected, k = linkage(rows, method), min(7, len(rows) - 1)
    result = run(method, rows, k)
    np.testing.assert_allclose(result.hierarchy.height, expected[:, 2], rtol=1e-9)
    np.testing.assert_array_equal(np.sort(result.hierarchy.children), expected[:, :2])
    assert adjusted_rand_score(fcluster(expected, k, "maxclust"), result.labels) == 1


@pytest.mark.parametrize("method", ["complete", "average"])
def test_the_smallest_cache_gives_the_same_heights(method, monkeypatch):
    monkeypatch.setattr(chain, "CACHED_ROWS", 2)
    rows = np.random.default_rng(2).normal(size=(300, 3))
    np.testing.assert_allclose(run(method, rows, 2).hierarchy.height, linkage(rows, method)[:, 2])


@pytest.mark.parametrize("dimensions", [2, 6])
def test_cure_matches_brute_force(dimensions):
    rows = np.random.default_rng(3).normal(size=(120, dimensions))
    labels, heights = brute_force_cure(rows, 5)
    result = run("cure", rows, 5)
    np.testing.assert_allclose(result.hierarchy.height, np.maximum.accumulate(heights))
    assert adjusted_rand_score(labels, result.labels) == 1


@pytest.mark.parametrize(("k", "dimensions"), [(3, 2), (12, 2), (40, 2), (6, 20)])
def test_kmeans_is_as_tight_as_scikit_learn(k, dimensions):
    random = np.random.default_rng(4)
    rows, weights = random.normal(size=(1000, dimensions)), random.integers(1, 9, 1000)
    result = run("kmeans", rows, k, weights)
    inertia = KMeans(k, n_init=10, random_state=0).fit(rows, sample_weight=weights).inertia_
    assert Summaries.of_rows(rows, weights).pooled(result.labels).sse.sum() < 1.02 * inertia
    assert adjusted_rand_score(cut(result.hierarchy, k), result.labels) == 1


def test_kmeans_on_pieces_finds_the_blobs(monkeypatch):
    monkeypatch.setattr(lloyd, "QUICK_WARD", 0)
    rows, truth = blobs(9, each=300)
    result = run("kmeans", rows)
    assert adjusted_rand_score(truth, result.labels) == 1
    assert adjusted_rand_score(truth, cut(result.hierarchy, 9)) == 1
    assert result.hierarchy.part.max() < len(rows) / 2


@every_method
def test_a_weight_acts_like_repeated_rows(method):
    random = np.random.default_rng(5)
    rows, weights = random.normal(size=(150, 2)), random.integers(1, 4, 150)
    weighted, repeated = run(method, rows, 5, weights), run(method, rows.repeat(weights, axis=0), 5)
    assert adjusted_rand_score(weighted.labels.repeat(weights), repeated.labels) == 1
    np.testing.assert_allclose(weighted.hierarchy.height, repeated.hierarchy.height[-149:])


@every_method
@pytest.mark.parametrize(("count", "dimensions"), [(2, 2), (5, 2), (30, 2), (4, 10)])
def test_the_count_is_found_despite_outliers(method, count, dimensions):
    rows, truth = blobs(count, max(100, 1000 // count), dimensions)
    outliers = np.random.default_rng(6).normal(0, 300, (4, dimensions))
    labels = run(method, np.vstack([rows, outliers])).labels
    assert adjusted_rand_score(truth, labels[: len(rows)]) > 0.99
    assert labels.max() + 1 == count


@pytest.mark.parametrize("method", ["ward", "kmeans", "average", "complete"])
@pytest.mark.parametrize("count", [2, 4, 9])
def test_touching_blobs_are_counted(method, count):
    rows, truth = blobs(count, 300, apart=5)
    labels = run(method, rows).labels
    assert labels.max() + 1 == count
    assert adjusted_rand_score(truth, labels) > 0.8


@pytest.mark.parametrize("method", ["ward", "kmeans", "average", "complete"])
@pytest.mark.parametrize("shape", [(12, 2), (100, 1), (2000, 2), (500, 10)])
def test_one_blob_is_still_segmented(method, shape):
    assert run(method, np.random.default_rng(0).normal(size=shape)).labels.max() > 0


def test_single_linkage_keeps_rings_whole():
    rows, truth = make_circles(1000, noise=0.02, factor=0.5, random_state=0)
    assert adjusted_rand_score(truth, run("single", rows).labels) == 1


def test_silhouettes_match_brute_force():
    random = np.random.default_rng(8)
    rows, labels = random.normal(size=(60, 3)), np.arange(60) % 4
    rows[:, 0] += 2 * labels
    expected = []
    for cluster in labels // 3, np.array([0, 1, 1, 2])[labels], labels:
        apart = np.sqrt([cdist(rows, rows[cluster == each], "sqeuclidean").mean(1) for each in set(cluster)])
        own = apart[cluster, np.arange(60)] / np.sqrt(1 - 1 / np.bincount(cluster)[cluster])
        apart[cluster, np.arange(60)] = np.inf
        expected.append(np.mean((apart.min(0) - own) / np.maximum(apart.min(0), own)))
    splits = np.array([[0, 3, 4], [0, 1, 3], [1, 2, 3]])
    np.testing.assert_allclose(silhouettes(Summaries.of_rows(rows), labels, splits), expected)


@every_method
@pytest.mark.parametrize("cells", [1, 4])
def test_the_count_is_found_from_coarse_summaries(method, cells):
    rows, truth = blobs(5, each=2000)
    quadrant = ((rows + 10) % 20 > 10) @ [1, 2]
    summaries = Summaries.of_rows(rows).pooled(truth * cells + quadrant % cells)
    labels = getattr(classic, method)(summaries, Request()).labels
    assert adjusted_rand_score(np.arange(5).repeat(cells), labels) == 1


@every_method
@pytest.mark.parametrize("k", [None, 4])
def test_magnitude_does_not_matter(method, k):
    rows, truth = blobs(4)
    for moved in (rows * 1e-25, rows * 1e25, rows + 1e9, rows + 1e8 * (truth[:, None] > 1)):
        assert adjusted_rand_score(truth, run(method, moved, k).labels) == 1


@every_method
@pytest.mark.parametrize("values", [1, 2, 12])
@pytest.mark.parametrize("k", [1, 7, 400])
def test_ties_give_a_valid_hierarchy_and_exactly_k_clusters(method, values, k):
    rows = np.random.default_rng(7).integers(0, values, (400, 2)) * 0.1
    result = run(method, rows, k)
    leaves, _ = merge_sizes(result.hierarchy, Summaries.of_rows(rows))
    assert is_valid_linkage(np.column_stack([result.hierarchy.children, result.hierarchy.height, leaves]))
    assert len(set(result.labels)) == k


@every_method
def test_repeated_points_are_clusters(method):
    assert run(method, np.array([[0.0], [1.0]]), weights=np.array([100, 100])).labels.max() == 1
    assert run(method, np.ones((50, 2))).labels.max() == 0


@every_method
def test_too_much_work_is_refused_with_the_remedy(method):
    with pytest.raises(ClusterError, match="max_summaries"):
        run(method, np.zeros((200_000, 16)), 5000)
