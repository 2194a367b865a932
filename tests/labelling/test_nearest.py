"""Neighbours and labels against brute force."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from dbcluster.arrays import UNLABELLED
from dbcluster.clustering.result import Prototypes
from dbcluster.features.rows import Rows
from dbcluster.features.space import Feature, Space
from dbcluster.labelling.labeller import Labeller
from dbcluster.model import Digest
from dbcluster.options import METHODS, Options
from dbcluster.pipeline.global_step import cluster_digest
from dbcluster.spatial.neighbors import nearest_neighbors
from dbcluster.summaries import Summaries


@st.composite
def clouds(draw):
    """Summaries' means, rows around and far from them, and the means' true groups."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    count, dimensions = draw(st.sampled_from([2, 17, 200, 900])), draw(st.sampled_from([1, 2, 5, 8, 33]))
    centres = draw(st.sampled_from([0.5, 3, 30, 1e8])) * random.normal(size=(5, dimensions))
    group = random.integers(5, size=count + 700)
    points = centres[group] + random.normal(size=(count + 700, dimensions))
    points[-20:] *= np.geomspace(1, 1e12, 20)[:, None]
    if draw(st.booleans()):
        points = points.round()
    points = (points + draw(st.sampled_from([0, 1e9]))) * draw(st.sampled_from([1.0, 1e-25, 1e25]))
    return points[:count], points[count:], group[:count]


def model_of(means, labels):
    features = tuple(Feature(f"x{i}") for i in range(means.shape[1]))
    space = Space(features, (), np.ones(len(features)), False, "euclidean")
    digest = Digest(space, Summaries.of_rows(means), 0.0, len(means), 0)
    model = cluster_digest(digest, Options(method="kmeans", n_clusters=1))
    return replace(
        model,
        clustering=replace(model.clustering, labels=labels, prototypes=Prototypes.unbounded(means, labels)),
    )


def assert_nearest_clusters(found, rows, means, labels):
    """Where two clusters are equally near, to the last digits, either will do."""
    distances = cdist(rows, means)
    within = np.where(labels == found[:, None], distances, np.inf).min(axis=1)
    np.testing.assert_allclose(within, distances.min(axis=1), rtol=1e-12)


@given(clouds(), st.integers(1, 20))
def test_neighbours(cloud, k):
    points = cloud[0]
    k = min(k, len(points) - 1)
    distances, found = nearest_neighbors(points, k)
    exact = cdist(points, points)
    np.fill_diagonal(exact, np.inf)
    slack = 1e-15 * np.abs(points).max()
    np.testing.assert_allclose(distances, np.sort(exact)[:, :k], rtol=1e-9, atol=slack)
    np.testing.assert_allclose(distances, np.take_along_axis(exact, found, 1), rtol=1e-9, atol=slack)
    assert np.all(np.diff(np.sort(found)) > 0)


@settings(max_examples=120)
@given(clouds(), st.booleans(), st.booleans(), st.sampled_from([0, np.inf]))
def test_labels(cloud, scattered, scores, expected_rows):
    means, rows, labels = cloud
    labels = np.arange(len(means)) % 4 - 1 if scattered else labels
    labeller = Labeller([model_of(means, labels)], scores=scores, expected_rows=expected_rows)
    found = labeller.labels_and_scores(Rows(rows))[0] if scores else labeller.labels(Rows(rows))
    assert_nearest_clusters(found, rows, means, labels)


@given(clouds())
def test_each_group_has_its_own_model(cloud):
    means, rows, labels = cloud
    halves = slice(0, None, 2), slice(1, None, 2)
    group = np.arange(len(rows)) % 3 - 1
    found = Labeller([model_of(means[half], labels[half]) for half in halves]).labels(Rows(rows), group)
    assert np.all(found[group == -1] == UNLABELLED)
    for place, half in enumerate(halves):
        assert_nearest_clusters(found[group == place], rows[group == place], means[half], labels[half])


@pytest.mark.parametrize("clusters", [1, 3])
@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_rows_that_are_not_finite_get_no_label(clusters, precision):
    means = np.random.default_rng(0).normal(size=(300, 2))
    rows = np.array([[np.nan, 0], [0, np.inf], [-np.inf, np.nan], [0, 0]], precision)
    found = Labeller([model_of(means, np.arange(300) % clusters)]).labels(Rows(rows))
    assert list(found == UNLABELLED) == [True, True, True, False]


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=15)
@given(clouds(), st.sampled_from([None, 1, 3, 10_000]), st.booleans())
def test_every_method_labels_any_summaries(method, cloud, n_clusters, noise):
    digest = model_of(cloud[0], cloud[2]).digest
    digest = replace(digest, summaries=digest.summaries.distinct())
    model = cluster_digest(digest, Options(method=method, n_clusters=n_clusters, noise=noise))
    assert len(model.clustering.labels) == len(digest.summaries)
    assert np.all(np.diff(model.cluster_weights) <= 0)
    if n_clusters and not noise:
        assert model.n_clusters == min(n_clusters, len(digest.summaries))


@pytest.mark.parametrize("dimensions", [2, 40])
def test_rows_nearer_to_a_border_than_float32_can_tell(dimensions):
    random = np.random.default_rng(0)
    means, labels = random.normal(size=(20, dimensions)), np.arange(20)
    one, other = means[random.integers(20, size=(2, 2000))]
    rows = one + (other - one) * random.normal(0.5, 1e-9, (2000, 1))
    assert_nearest_clusters(Labeller([model_of(means, labels)]).labels(Rows(rows)), rows, means, labels)
