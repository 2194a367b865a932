"""`max_distance` against scikit-learn's DBSCAN, `min_cluster_size`, and noise."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import DBSCAN
from sql_support import ari, blobs, create, labels, refused, rings

from dbcluster import BirchChameleon, ClusterError
from dbcluster.options import METHODS


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def lumpy(rows, seed=0):
    random = np.random.default_rng(seed)
    lumps = blobs(rows - rows // 20, random.uniform(0, 100, (30, 2)), seed=seed)[0]
    return random.permutation(np.r_[lumps, random.uniform(0, 100, (rows // 20, 2))])


@given(st.integers(0, 2**32), st.sampled_from([1, 2, 3, 50]), st.integers(1, 8), st.floats(0.02, 0.6))
def test_core_rows_and_noise_are_those_of_dbscan(seed, dimensions, least, share):
    random = np.random.default_rng(seed)
    points, weights = random.normal(size=(300, dimensions)), random.integers(1, 3, 300)
    distance = np.quantile(np.linalg.norm(points - points[0], axis=1), share / 8) * 1.0001 + 1e-3
    expected = DBSCAN(distance, min_samples=least).fit(points, sample_weight=weights)
    found = BirchChameleon(max_distance=distance, min_cluster_size=least).fit_predict(
        points, sample_weight=weights
    )
    core = expected.core_sample_indices_
    assert np.array_equal(found == -1, expected.labels_ == -1)
    assert ari(expected.labels_[core], found[core]) == 1  # a border row may go to either cluster


def test_it_agrees_with_dbscan_beyond_the_budget():
    points = lumpy(100_000)
    found = BirchChameleon(max_distance=0.5, min_cluster_size=20).fit(points)
    assert 8000 < len(found.subcluster_centers_) < 50_000
    assert ari(DBSCAN(0.5, min_samples=20).fit_predict(points), found.labels_) > 0.97


def test_near_copies_among_embeddings():
    random = np.random.default_rng(0)
    truth = np.r_[np.arange(3000), np.arange(400), np.arange(100)]
    rows = unit(unit(random.normal(size=(3000, 96)))[truth] + random.normal(0, 0.01, (3500, 96)))
    assert ari(truth, BirchChameleon(metric="cosine", max_distance=0.05).fit_predict(rows)) == 1


def test_a_distance_is_in_the_features_own_units_and_far_rows_are_noise(con):
    points, truth = blobs(900, [(30, 0), (30, 9000), (60, 20_000)], (3, 200))
    create(con, "t", points, ["age", "income"])
    create(con, "new", np.array([[30, 0], [30, 5000.0]]), ["age", "income"])
    con.execute("CREATE TABLE m AS FROM birch_fit('t', max_distance := 500)")
    assert ari(truth, labels(con, "birch_predict('t', 'm')")) == 1
    assert (labels(con, "birch_predict('new', 'm')") == -1).tolist() == [False, True]


def test_an_update_and_a_merge_link_rows_as_one_fit_does(con):
    points = lumpy(20_000)
    for name, rows in ("t", points), ("a", points[:9000]), ("b", points[9000:]):
        create(con, name, rows)
    fit = "FROM birch_fit('{}', max_distance := 1, min_cluster_size := 15)".format
    con.execute(f"CREATE TABLE first AS {fit('a')}; CREATE TABLE both_ AS {fit('a')} UNION ALL {fit('b')}")
    expected = DBSCAN(1, min_samples=15).fit_predict(points)
    for model in "birch_update('first', 'b')", "birch_merge('both_')":
        con.execute(f"CREATE OR REPLACE TABLE m AS FROM {model}")
        assert ari(expected, labels(con, "birch_predict('t', 'm')")) > 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("max_distance := 1, n_clusters := 3", "max_distance.*n_clusters"),
        ("max_distance := 0", "max_distance must be"),
        ("max_distance := 0.001, max_summaries := 100", "over 100 summaries.*max_summaries"),
        ("min_cluster_size := -1", "min_cluster_size must be"),
    ],
)
def test_what_cannot_be_done_is_refused(con, options, message):
    create(con, "t", blobs()[0])
    refused(con, f"FROM birch_cluster('t', {options})", message)


def test_coarse_summaries_are_not_linked_by_a_fine_distance():
    estimator = BirchChameleon(max_summaries=20).fit(blobs()[0]).set_params(max_distance=0.01)
    with pytest.raises(ClusterError, match="wider than max_distance"):
        estimator.partial_fit()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_clusters", [None, 12])
def test_no_cluster_is_smaller_than_asked_and_an_isolated_piece_is_noise(method, n_clusters):
    points = np.r_[blobs(1500)[0], blobs(20, [(60, 60)])[0]]
    found = BirchChameleon(method=method, n_clusters=n_clusters, min_cluster_size=200).fit_predict(points)
    assert np.bincount(found[found >= 0]).min() >= 200
    assert np.mean(found[:1500] >= 0) > 0.99
    assert set(found[1500:]) == {-1} or n_clusters is None


def test_one_far_row_is_the_noise_beside_many_equal_ones():
    assert BirchChameleon(noise=True).fit_predict([[3.0]] * 400 + [[90.0]]).tolist() == [0] * 400 + [-1]


@pytest.mark.parametrize("rows", [100, 1000])
def test_unrelated_vectors_among_topics_are_noise(rows):
    random = np.random.default_rng(0)
    topics = blobs(8 * rows, unit(random.normal(size=(8, 128))), 0.06)[0]
    found = BirchChameleon(metric="cosine", noise=True).fit_predict(
        np.r_[topics, random.normal(size=(40, 128))]
    )
    assert np.mean(found[-40:] == -1) > 0.9
    assert np.mean(found[:-40] == -1) < 0.05


def test_the_paths_between_dense_places_are_noise():
    random = np.random.default_rng(0)
    places = np.array([[0, 0], [900, 100], [400, 800]])
    stays = random.normal(np.repeat(places, [4000, 1500, 500], axis=0), 4)
    leg = random.integers(3, size=600)
    paths = random.normal(
        places[leg] + random.uniform(0.05, 0.95, (600, 1)) * (places[leg - 1] - places[leg]), 3
    )
    noise = BirchChameleon(noise=True).fit_predict(np.r_[stays, paths]) == -1
    assert noise[6000:].mean() > 0.9
    assert noise[:6000].mean() < 0.1


def test_a_new_row_far_from_every_cluster_is_noise():
    estimator = BirchChameleon(noise=True).fit(rings(4000, [3])[0])
    assert estimator.predict([[3, 0], [0, 0], [9, 9]]).tolist() == [0, -1, -1]
