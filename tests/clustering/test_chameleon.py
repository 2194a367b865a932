"""The default method finds the right clusters in each kind of table, and the others keep their promises."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from benchmarks import generators as shapes
from dbcluster.clustering.chameleon import published
from dbcluster.clustering.methods import cluster
from dbcluster.clustering.prototypes import labels_of as labels_by
from dbcluster.clustering.result import Request
from dbcluster.features.rows import Rows
from dbcluster.features.space import Feature
from dbcluster.options import GRAPH_METHODS, Options
from dbcluster.pipeline.summarise import Summariser
from dbcluster.summaries import Summaries


def summarise(points, **options):
    fit = Summariser([Feature(f"x{i}") for i in range(points.shape[1])], Options(**options))
    fit.add(Rows(np.ascontiguousarray(points, float)))
    return fit.digest().scaled


def labels_of(points, **options):
    options["standardize"] = False
    summaries = summarise(points, **options)
    scale = np.ones(points.shape[1])
    return labels_by(cluster(summaries, scale, Options(**options)).prototypes, points, scale)


def score(table, **options):
    points, truth = table
    return adjusted_rand_score(truth[truth >= 0], labels_of(points, **options)[truth >= 0])


def count(table):
    return int(table[1].max()) + 1


def seeded(seed=0):
    return np.random.default_rng(seed)


def shuffled(table):
    order = seeded().permutation(len(table[1]))
    return table[0][order], table[1][order]


def noisy_rings(rows):
    rng = seeded()
    truth, angle = rng.integers(3, size=rows), rng.uniform(0, 2 * np.pi, rows)
    return rng.normal((1 + truth)[:, None] * np.c_[np.cos(angle), np.sin(angle)], 0.1), truth


@pytest.mark.parametrize("rows", [5000, 40_000])
@pytest.mark.parametrize(
    "family",
    [
        shapes.rings,
        shapes.moons,
        shapes.waves,
        shapes.spirals,
        shapes.noisy_shapes,
        shapes.touching_densities,
        shapes.blobs,
        shapes.close_blobs,
        shapes.stretched_blobs,
        shapes.sorted_with_outliers,
    ],
)
def test_each_kind_of_shape_is_found_with_and_without_its_count(family, rows):
    tables = [family(seeded(seed), rows) for seed in range(3)]
    assert np.mean([score(table, n_clusters=count(table)) for table in tables]) > 0.94
    assert np.median([score(table) for table in tables]) > 0.95


@pytest.mark.parametrize("rows", [100, 1000, 12_000])
@pytest.mark.parametrize("family", list(shapes.SINGLE_CLUSTERS))
def test_one_cluster_stays_whole(family, rows):
    assert sum(labels_of(family(seeded(seed), rows)[0]).max() > 0 for seed in range(20)) <= 2


def test_a_skewed_cloud_is_not_cut_into_core_and_tail():
    assert sum(labels_of(seeded(seed).lognormal(0, 0.8, (5000, 2))).max() > 0 for seed in range(10)) <= 1


@pytest.mark.parametrize("options", [{}, {"threshold": 0.2}, {"max_summaries": 500}])
def test_noisy_rings_need_no_count(options):
    assert score(noisy_rings(100_000), **options) > 0.99


@pytest.mark.parametrize(("groups", "rows_each"), [(500, 60), (1000, 100), (600, 7)])
def test_hundreds_of_separated_groups(groups, rows_each):
    rng, truth = seeded(), seeded().permutation(np.arange(groups * rows_each) % groups)
    points = rng.normal(np.c_[truth % 32, truth // 32], 0.1 if rows_each > 10 else 0.02)
    assert score((points, truth)) > 0.95


@pytest.mark.parametrize("given_count", [False, True])
def test_a_separated_cluster_with_a_two_thousandth_of_the_rows(given_count):
    points, truth = table = shapes.tiny_cluster(seeded(), 100_000)
    labels = labels_of(points, n_clusters=count(table) if given_count else None)
    assert np.array_equal(labels == labels.max(), truth == truth.max())


@pytest.mark.parametrize("budget", [20, 50, 200])
def test_few_summaries_still_show_separated_groups(budget):
    assert score(shuffled(shapes.gaussians(seeded(), 20_000, 4, 2, 12)), max_summaries=budget) > 0.99


@pytest.mark.parametrize("dimensions", [8, 64, 768])
def test_separated_blobs_in_many_dimensions(dimensions):
    assert (
        score(shuffled(shapes.gaussians(seeded(), 3000, 6, dimensions, 10 + np.sqrt(dimensions) / 2))) > 0.99
    )


def test_digits():
    assert score(load_digits(return_X_y=True), n_clusters=10) > 0.75  # k-means has 0.66


@pytest.mark.parametrize("method", ["chameleon", "rock"])
def test_latent_classes_behind_categories(method):
    assert score(shapes.latent_classes(seeded(), 5000), method=method) > 0.9


@pytest.mark.parametrize(
    "strays",
    [np.full((20, 2), 999_999.0), seeded().uniform(-300, 300, (200, 2))],
    ids=["sentinels", "scattered"],
)
def test_far_rows_do_not_take_a_cluster_that_was_asked_for(strays):
    points, truth = noisy_rings(20_000)
    assert score((np.r_[points, strays], np.r_[truth, np.full(len(strays), -1)]), n_clusters=3) > 0.99


def test_a_few_outliers_make_no_cluster():
    points, _ = shapes.gaussians(seeded(), 1000, 3, 2, 12)
    assert labels_of(np.r_[points, [[300, 40], [-80, 500]]]).max() == 2


@pytest.mark.parametrize("distinct", [2, 3, 5])
def test_a_few_repeated_rows_are_a_cluster_each(distinct):
    truth = np.arange(100 * distinct) % distinct
    assert score((seeded().normal(size=(distinct, 2))[truth], truth)) == 1


@pytest.mark.parametrize(("values", "dimensions"), [(10, 2), (50, 2), (5, 3), (30, 1)])
def test_a_lattice_is_not_sliced(values, dimensions):
    assert labels_of(seeded().integers(values, size=(10_000, dimensions)).astype(float)).max() == 0


def test_rounded_blobs_and_near_duplicates_keep_their_clusters():
    points, truth = shapes.gaussians(seeded(), 1000, 3, 2, 12)
    assert score((points.round(), truth)) > 0.99
    assert score((seeded().normal(points.repeat(3, axis=0), 1e-3), truth.repeat(3))) > 0.99


@pytest.mark.parametrize("scale", [1e-25, 1e25])
@pytest.mark.parametrize("method", GRAPH_METHODS)
def test_the_scale_does_not_matter(method, scale):
    points, _ = shapes.gaussians(seeded(), 1000, 4, 2, 8)
    assert np.array_equal(labels_of(points, method=method), labels_of(points * scale, method=method))


def test_noise_is_the_background_and_not_the_shapes():
    rng = seeded()
    boxes = rng.random((6000, 2)) + np.c_[2 * rng.integers(3, size=6000), np.zeros(6000)]
    scattered = rng.uniform([-1, -1], [6, 2], (700, 2))
    noise = labels_of(np.r_[boxes, scattered], noise=True) < 0
    assert noise[6000:].mean() > 0.7
    assert noise[6000:].sum() > 0.9 * noise.sum()


def test_noise_spares_the_slopes_of_a_peak_but_not_a_far_cloud():
    points, _ = shapes.gaussians(seeded(), 6000, 3, 2, 12)
    noise = labels_of(np.r_[points, seeded().uniform(-900, 900, (100, 2))], noise=True) < 0
    assert noise[:6000].mean() < 0.2
    assert noise[6000:].mean() > 0.95


@pytest.mark.parametrize("n_neighbors", [5, 15, 40])
@pytest.mark.parametrize("mutual", [False, True])
@pytest.mark.parametrize("method", [published.karypis, published.shatovska])
def test_the_published_scores_follow_shapes(method, mutual, n_neighbors):
    points, truth = noisy_rings(3000)
    labels = method(Summaries.of_rows(points), Request(3, n_neighbors), mutual=mutual).labels
    assert adjusted_rand_score(truth, labels) > 0.98


@given(
    seed=st.integers(0, 10**6),
    size=st.sampled_from([2, 3, 4, 5, 9, 30, 200]),
    dimensions=st.sampled_from([1, 2, 20]),
    heaviest=st.sampled_from([1, 10, 10**6]),
    clumps=st.sampled_from([0, 1e3, 1e9]),
    n_clusters=st.none() | st.integers(1, 40),
    n_neighbors=st.none() | st.integers(1, 200),
)
@pytest.mark.parametrize("method", GRAPH_METHODS)
def test_any_summaries_get_sound_labels_and_a_sound_hierarchy(
    method, seed, size, dimensions, heaviest, clumps, n_clusters, n_neighbors
):
    rng = seeded(seed)
    mean = rng.normal(size=(size, dimensions)) + clumps * rng.integers(4, size=(size, 1))
    weight = np.round(heaviest ** rng.random(size))
    summaries = Summaries(weight, mean, (weight - 1)[:, None] * rng.random(mean.shape) * rng.choice([0, 0.1]))
    options = Options(method=method, n_clusters=n_clusters, n_neighbors=n_neighbors)
    found = cluster(summaries, np.ones(dimensions), options)

    assert np.array_equal(found.labels, cluster(summaries, np.ones(dimensions), options).labels)
    assert np.array_equal(np.unique(found.labels), np.arange(found.labels.max() + 1))
    if n_clusters:
        assert found.labels.max() + 1 == min(n_clusters, size)
    part, children, height = found.hierarchy.part, found.hierarchy.children, found.hierarchy.height
    parts = len(height) + 1
    assert np.array_equal(np.unique(part), np.arange(parts))
    assert np.array_equal(np.sort(children, axis=None), np.arange(2 * parts - 2))
    assert (children < parts + np.arange(parts - 1)[:, None]).all()
    assert np.isfinite(height).all()
    assert (np.diff(height, prepend=0) >= 0).all()
