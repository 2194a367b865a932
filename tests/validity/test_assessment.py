"""The validity metrics against scikit-learn, SciPy and a direct DBCV."""

import pickle

import numpy as np
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist, pdist
from scipy.stats import entropy
from sklearn import metrics as reference
from sklearn.datasets import make_circles

from dbcluster.errors import ClusterError
from dbcluster.validity import Assessment, assessment


def assess(points, cluster, weights=None, truth=None, scale=None, batch=65_536):
    def batches(*columns):
        for start in range(0, len(points), batch):
            yield [None if column is None else column[start : start + batch] for column in columns]

    result = Assessment()
    for columns in batches(points, cluster, weights, truth):
        result.survey(*columns)
    result.settle(np.ones(points.shape[1]) if scale is None else scale)
    for columns in batches(points, cluster, weights):
        result.measure(*columns)
    return result


def values(result):
    return {metric: value for metric, value, _ in result.metrics()}


def blobs(rows, count=4, dimensions=2, width=6, seed=0):
    """Points, clusters, and classes that mostly agree with them."""
    random = np.random.default_rng(seed)
    cluster = random.integers(0, count, rows)
    points = random.normal(size=(rows, dimensions)) + width * random.normal(size=(count, dimensions))[cluster]
    return points, cluster, np.where(random.random(rows) < 0.8, cluster, random.integers(0, 6, rows))


def direct_dbcv(points, cluster):
    skeletons = []
    for code in np.unique(cluster):
        own = points[cluster == code]
        apart, power = cdist(own, own), points.shape[1]
        core = np.array([np.mean(row[row > 0] ** -power) ** (-1 / power) for row in apart])
        reach = np.maximum(apart, np.maximum.outer(core, core))
        tree = minimum_spanning_tree(np.triu(reach + 1e-9 * apart, 1)).toarray() > 0
        inner = (tree | tree.T).sum(axis=1) > 1
        skeletons.append((own[inner], core[inner], reach[tree & np.outer(inner, inner)].max(), len(own)))
    total = 0
    for own, core, sparseness, size in skeletons:
        separation = min(
            np.maximum(cdist(own, other), np.maximum.outer(core, other_core)).min()
            for other, other_core, _, _ in skeletons
            if other is not own
        )
        total += size * (separation - sparseness) / max(separation, sparseness)
    return total / len(points)


def expected_values(points, cluster, truth):
    table = reference.cluster.contingency_matrix(cluster, truth)
    return {
        "sse": sum(points[cluster == c].var(axis=0).sum() * (cluster == c).sum() for c in set(cluster)),
        "silhouette": reference.silhouette_score(points, cluster),
        "correlation": np.corrcoef(pdist(points), pdist(cluster[:, None]) == 0)[0, 1],
        "davies_bouldin": reference.davies_bouldin_score(points, cluster),
        "calinski_harabasz": reference.calinski_harabasz_score(points, cluster),
        "dbcv": direct_dbcv(points, cluster),
        "entropy": np.average(entropy(table, base=2, axis=1), weights=table.sum(axis=1)),
        "purity": table.max(axis=1).sum() / len(points),
        "ari": reference.adjusted_rand_score(truth, cluster),
        "nmi": reference.normalized_mutual_info_score(truth, cluster),
    }


@pytest.mark.parametrize("dimensions", [2, 5, 40])
@pytest.mark.parametrize(("unit", "shift"), [(1, 0), (1, 1e7), (1e-25, 0), (1e25, 0)])
def test_metrics_match_the_references(dimensions, unit, shift):
    points, cluster, truth = blobs(600, dimensions=dimensions)
    scale = np.linspace(1, 3, dimensions)
    found = values(assess(points * unit + shift, 3 * cluster + 1, truth=truth, scale=scale, batch=97))
    found["sse"] /= unit**2
    assert found == pytest.approx(expected_values(points / scale, cluster, truth), rel=1e-6)


def test_profiles_match_the_references():
    points, cluster, truth = blobs(500)
    cluster[0] = 7
    points, scale = np.column_stack([points, np.full(500, 0.1)]), np.array([2.0, 1.0, 1.0])
    silhouettes = reference.silhouette_samples(points / scale, cluster)
    profiles = assess(points, cluster, truth=truth, scale=scale).profile()
    assert [profile.cluster for profile in profiles] == [0, 1, 2, 3, 7]
    for profile in profiles:
        own = cluster == profile.cluster
        variance, classes = (points[own] / scale).var(axis=0).sum(), np.bincount(truth[own])
        contrast = (points[own].mean(axis=0) - points.mean(axis=0))[:2] / points[:, :2].std(axis=0)
        assert (profile.size, profile.share) == pytest.approx((own.sum(), own.mean()))
        assert (profile.spread, profile.sse) == pytest.approx((variance**0.5, variance * own.sum()))
        assert profile.centroid == pytest.approx(points[own].mean(axis=0))
        assert profile.contrast == pytest.approx([*contrast, 0])
        assert profile.silhouette == pytest.approx(silhouettes[own].mean())
        assert profile.entropy == pytest.approx(entropy(classes, base=2))
        assert (profile.purity, profile.truth) == (classes.max() / own.sum(), classes.argmax())


@pytest.mark.parametrize("decimals", [0, 9])
def test_a_weight_acts_like_repeated_rows(decimals):
    points, cluster, truth = blobs(300)
    points, times = points.round(decimals), np.random.default_rng(1).integers(0, 4, 300)
    cluster[0], times[0] = 9, 3
    repeated = assess(points.repeat(times, axis=0), cluster.repeat(times), truth=truth.repeat(times))
    assert values(assess(points, cluster, times.astype(float), truth)) == pytest.approx(values(repeated))


@pytest.mark.parametrize("batch", [5, 1000])
def test_unknown_classes_are_left_out_of_external_metrics_only(batch):
    points, cluster, truth = blobs(400)
    truth[cluster == 0] = -1
    known, result = truth >= 0, assess(points, cluster, truth=truth, batch=batch)
    found = {metric.metric: metric for metric in result.metrics()}
    assert found["ari"].value == pytest.approx(reference.adjusted_rand_score(truth[known], cluster[known]))
    assert (found["ari"].rows_used, found["silhouette"].rows_used) == (known.sum(), 400)
    assert result.profile()[0].purity is None


def test_dimensions_may_grow_during_the_survey():
    points, cluster, _ = blobs(200, dimensions=4)
    points[:100, 2:] = 0
    grown = Assessment()
    grown.survey(points[:100, :2].copy(), cluster[:100])
    grown.survey(points[100:], cluster[100:])
    grown.settle(np.ones(4))
    grown.measure(points[::-1].copy(), cluster[::-1].copy())
    assert values(grown) == pytest.approx(values(assess(points, cluster)))


@pytest.mark.parametrize(
    ("points", "cluster", "defined"),
    [
        ([], [], {}),
        ([1], [0], {"sse": 0}),
        ([1, 3], [2, 2], {"sse": 2}),
        ([1, 3], [0, 1], {"sse": 0, "davies_bouldin": 0}),
        ([5, 5, 5, 5], [0, 0, 1, 1], {"sse": 0, "silhouette": 0, "dbcv": 0}),
        (
            [1, 1, 5, 5],
            [0, 0, 1, 1],
            {"sse": 0, "silhouette": 1, "correlation": -1, "davies_bouldin": 0, "dbcv": 1},
        ),
    ],
)
def test_undefined_metrics_are_none(points, cluster, defined):
    cluster = np.array(cluster, np.int64)
    result = assess(np.array(points, float).reshape(-1, 1), cluster, truth=np.full(len(cluster), -1))
    assert {name: value for name, value in values(result).items() if value is not None} == pytest.approx(
        defined
    )
    assert len(result.profile()) == len(set(cluster))


def test_a_source_that_changes_between_scans_is_refused():
    result = Assessment()
    result.survey(np.zeros((2, 1)), np.array([0, 1]))
    result.settle(np.ones(1))
    with pytest.raises(ClusterError, match="second scan"):
        result.measure(np.zeros((2, 1)), np.array([0, 2]))


def hard_table(kind, rows, seed=0):
    random = np.random.default_rng(seed)
    points, cluster, _ = blobs(
        rows, *{"many": (100, 2, 15), "wide": (5, 250, 0.5)}.get(kind, (5, 2, 3)), seed
    )
    if kind == "unequal":
        cluster[:] = 0
        cluster[:12], points[:12] = np.arange(12) % 2 + 1, points[:12] / 10 + 25
    if kind == "outliers":
        points[:3] = 999_999
    if kind == "heavy tails":
        points += random.standard_t(2, points.shape)
    if kind == "tied":
        points = (points / 3).round()
    order = np.lexsort((points[:, 0], cluster))
    return points[order], cluster[order]


@pytest.mark.parametrize("kind", ["many", "wide", "unequal", "outliers", "heavy tails", "tied"])
def test_the_sampled_silhouette_is_within_a_hundredth(kind, monkeypatch):
    monkeypatch.setattr(assessment, "EXACT_ROWS", 1000)  # a smaller sample, and a quicker reference
    monkeypatch.setattr(assessment, "SAMPLE_ROWS", 1000)
    points, cluster = hard_table(kind, 7000)
    result = assess(points, cluster)
    exact, sampled = reference.silhouette_samples(points, cluster), result.metrics()[1]
    assert sampled.rows_used < len(points) / 2
    assert sampled.value == pytest.approx(exact.mean(), abs=0.01)
    assert all(profile.silhouette is not None for profile in result.profile())
    if kind == "unequal":
        assert result.profile()[1].silhouette == pytest.approx(exact[cluster == 1].mean(), abs=0.01)


def test_a_sample_of_weighted_rows_estimates_the_exact_values(monkeypatch):
    points, cluster, _ = blobs(4000, width=2)
    weights = np.exp(points[:, 0] / 2).round() + 1
    exact = values(assess(points, cluster, weights))
    monkeypatch.setattr(assessment, "EXACT_ROWS", 0)
    monkeypatch.setattr(assessment, "SAMPLE_ROWS", 1500)
    sampled = values(assess(points, cluster, weights))
    for name in ("silhouette", "correlation"):
        assert sampled[name] == pytest.approx(exact[name], abs=0.01)


def test_of_many_clusters_a_draw_by_size_is_scored_and_estimates_all(monkeypatch):
    points, cluster, _ = blobs(7000, 1500, width=150)
    points[:700], cluster[:700] = points[:700] / 50 + 900, 1500
    exact = values(assess(points, cluster))
    monkeypatch.setattr(assessment, "EXACT_ROWS", 0)
    monkeypatch.setattr(assessment, "SCORED_CLUSTERS", 500)
    result = assess(points, cluster)
    scored = {each.cluster: each.silhouette for each in result.profile() if each.silhouette is not None}
    assert len(scored) == 500
    silhouettes = reference.silhouette_samples(points, cluster)
    for code, value in scored.items():
        assert value == pytest.approx(silhouettes[cluster == code].mean(), abs=0.02)
    assert 1500 in scored
    found = values(result)
    for name, tolerance in {"silhouette": 0.02, "correlation": 0.02, "dbcv": 0.1}.items():
        assert found[name] == pytest.approx(exact[name], abs=tolerance)


def test_ten_thousand_rows_are_all_used():
    assert {metric.rows_used for metric in assess(*blobs(10_000, 20)[:2]).metrics()} == {10_000}


def test_batch_boundaries_change_nothing():
    points, cluster, truth = blobs(150_000)
    whole, pieces = (assess(points, cluster, truth=truth, batch=batch) for batch in (150_000, 777))
    assert whole.metrics() == pieces.metrics()


@pytest.mark.parametrize("rows", [1000, 300_000])
@pytest.mark.parametrize("background", [0, 0.05])
def test_dbcv_prefers_rings_to_halves(rows, background):
    points, rings = make_circles(rows, noise=0.06, factor=0.5, random_state=0)
    stray = int(rows * background)
    points[:stray] = np.random.default_rng(0).uniform(-1.3, 1.3, (stray, 2))
    rings[:stray] = np.hypot(*points[:stray].T) < 0.75
    right, wrong = values(assess(points, rings)), values(assess(points, (points[:, 0] > 0).astype(np.int64)))
    assert right["dbcv"] > wrong["dbcv"] + 0.2
    assert right["silhouette"] < wrong["silhouette"]


@pytest.mark.parametrize("rows", [900, 120_000])
def test_parts_merge_into_the_whole(rows):
    points, cluster, truth = blobs(rows)
    files = np.array_split(np.argsort(cluster), 5)
    merged = Assessment()
    for file in files:
        part = Assessment()
        part.survey(points[file], cluster[file], None, truth[file])
        merged.merge(pickle.loads(pickle.dumps(part)))
    merged.settle(np.ones(2))
    settled = pickle.dumps(merged)
    for file in files:
        part = pickle.loads(settled)
        part.measure(points[file], cluster[file])
        merged.merge(pickle.loads(pickle.dumps(part)))
    found, whole = values(merged), values(assess(points, cluster, truth=truth))
    if rows > assessment.EXACT_ROWS:
        for name, tolerance in {"silhouette": 0.01, "correlation": 0.01, "dbcv": 0.3}.items():
            assert found.pop(name) == pytest.approx(whole.pop(name), abs=tolerance)
    assert found == pytest.approx(whole)
