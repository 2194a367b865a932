"""With missing := 'use', a row is fitted and labelled from the features that it has."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import nan_euclidean_distances
from sql_support import NULL, ari, blobs, create, labels, records, refused, value

import dbcluster

USE = "missing := 'use'"
NAMES = [f"c{i}" for i in range(20)]


def with_gaps(points, share=0.05):
    return np.where(np.random.default_rng(5).random(points.shape) < share, np.nan, points)


@pytest.mark.parametrize(("rows", "apart"), [(1500, 1), (1500, 30), (20_000, 3)])
@pytest.mark.parametrize("options", ["", ", n_clusters := 5"])
def test_a_few_gaps_cost_no_label_and_little_accuracy(con, rows, apart, options):
    points, truth = blobs(rows, np.random.default_rng(1).normal(50, apart, (5, 20)))
    points *= 10.0 ** (np.arange(20) % 3)
    create(con, "whole", points, NAMES)
    create(con, "t", with_gaps(points), NAMES)
    found = labels(con, f"birch_cluster('t', {USE}{options})")
    assert found.min() >= 0
    assert ari(truth, found) > ari(truth, labels(con, f"birch_cluster('whole'{options})")) - 0.03


def test_the_label_is_that_of_the_prototype_nearest_in_the_present_features(con):
    random = np.random.default_rng(0)
    create(con, "t", random.uniform(1, 2, (900, 3)) * [1, 50, 900])
    con.execute(f"CREATE TABLE m AS FROM birch_fit('t', n_clusters := 8, method := 'kmeans', {USE})")
    new = with_gaps(random.uniform(1, 2, (2000, 3)) * [1, 50, 900], 0.4)
    create(con, "new", new)
    scales, prototypes = con.sql("SELECT scales, prototypes FROM m").fetchall()[0]
    centroids, ids = (np.array([each[name] for each in prototypes]) for name in ("centroid", "cluster_id"))
    nearest = ids[nan_euclidean_distances(new / scales, centroids / scales).argmin(axis=1)]
    expected = np.where(np.isnan(new).all(axis=1), NULL, nearest)
    assert np.array_equal(labels(con, "birch_predict('new', 'm')"), expected)
    assert value(con, "SELECT bool_and(isfinite(outlier_score)) FROM birch_predict('new', 'm')")


def test_a_category_alone_labels_a_row_and_nothing_does_not(con):
    points, truth = blobs()
    points[:20], kind = np.nan, np.array(["a", "b", "c"], object)[truth]
    kind[:5] = None
    create(con, "t", points, kind=kind)
    call = f"('t', features := ['x', 'y', 'kind'], {USE})"
    found = labels(con, "birch_cluster" + call)
    assert (set(found[:5]), ari(truth[5:], found[5:])) == ({NULL}, 1)
    assert records(con, f"SELECT n_rows, n_skipped FROM birch_fit{call}") == [{"n_rows": 595, "n_skipped": 5}]


@pytest.mark.parametrize("options", ["", ", metric := 'cosine'", ", group_by := 'g'"])
def test_elements_of_a_vector_may_be_missing(con, options):
    points, truth = blobs(1200, np.random.default_rng(1).normal(0, 5, (3, 12)))
    create(con, "t", v=with_gaps(points), g=np.arange(1200) // 600)
    assert ari(truth[:600], labels(con, f"birch_cluster('t', {USE}{options})")[:600]) > 0.97


def test_an_update_fills_a_lone_row_from_the_model(con):
    create(con, "t", blobs()[0] + 100)
    con.execute(f"CREATE TABLE m AS FROM birch_fit('t', {USE})")
    con.execute("CREATE TABLE new AS SELECT NULL::DOUBLE AS x, 110.0 AS y")
    con.execute("CREATE TABLE later AS FROM birch_update('m', 'new')")
    assert value(con, "SELECT [n_rows, n_clusters] FROM later") == [601, 3]
    assert value(con, "SELECT min(centroid[1]) FROM birch_summaries('later')") > 90


def test_the_job_and_the_estimator_agree_with_sql(con):
    points = with_gaps(blobs(900, np.random.default_rng(1).normal(0, 5, (3, 6)))[0])
    create(con, "t", points, NAMES)
    expected = labels(con, f"birch_cluster('t', {USE})")
    dbcluster.label(con, "t", "job", missing="use")
    assert np.array_equal(labels(con, "job"), expected)
    assert value(con, "SELECT sum(size) FROM job_clusters") == 900
    assert np.array_equal(dbcluster.BirchChameleon(missing="use").fit_predict(points), expected)
    refused(con, "FROM birch_cluster('t', missing := 'drop')", "missing must be one of 'skip', 'use'")
