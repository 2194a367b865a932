"""ORDER BY outlier_score finds the anomalies."""

import numpy as np
import pytest
from sql_support import blobs, column, create, refused, rings


def scores(con, points, new=None, options=""):
    create(con, "t", v=points)
    create(con, "new", v=points if new is None else new)
    query = f"WITH m AS (FROM birch_fit('t'{options})) SELECT outlier_score FROM birch_predict('new', 'm')"
    return column(con, query)


def dense_and_sparse(rows, dimensions):
    points, sparse = blobs(rows, np.zeros((2, dimensions)))
    return np.where(sparse[:, None], 5 * points + 100, 0.1 * points), sparse.astype(bool)


SHAPES = [(1000, 2), (40_000, 2), (1000, 64), (12_000, 64)]


@pytest.mark.parametrize(("rows", "dimensions"), SHAPES)
@pytest.mark.parametrize("rows_are_new", [False, True])
def test_dense_and_sparse_clusters_score_alike(con, rows, dimensions, rows_are_new):
    points, sparse = dense_and_sparse(2 * rows, dimensions)
    asked = slice(rows, None) if rows_are_new else slice(rows)
    found, sparse = scores(con, points[:rows], points[asked]), sparse[asked]
    assert 0.7 < np.median(found) < 1.6
    assert np.quantile(found[sparse], [0.5, 0.95]) == pytest.approx(
        np.quantile(found[~sparse], [0.5, 0.95]), rel=0.3
    )


@pytest.mark.parametrize(("rows", "dimensions"), SHAPES)
@pytest.mark.parametrize("fitted", [False, True])
def test_anomalies_come_first(con, rows, dimensions, fitted):
    """The last lies nearer to the dense cluster than the sparse one's rows do to their own centre."""
    points, _ = dense_and_sparse(rows, dimensions)
    odd = np.outer([-5000, 135, 1], np.ones(dimensions))
    everything = np.r_[odd, points]
    order = np.argsort(-scores(con, everything if fitted else points, everything))
    assert (order[0], set(order[:3])) == (0, {0, 1, 2})


def test_a_far_row_scores_highest_on_either_side(con):
    """Beyond the sparse cluster, it is still far from everything."""
    points, _ = dense_and_sparse(2000, 2)
    assert scores(con, points, np.r_[[[1e4, 1e4], [1, 1]], points]).argmax() == 0


@pytest.mark.parametrize("options", ["", ", noise := true", ", method := 'single', n_clusters := 4"])
@pytest.mark.parametrize("copies", [1, 15])
def test_a_few_fitted_outliers_together_do_not_hide_each_other(con, options, copies):
    odd = np.random.default_rng(1).normal(60, 0.01, (copies, 2))
    order = np.argsort(-scores(con, np.r_[odd, blobs(20_000)[0]], options=options))
    assert set(order[:copies]) == set(range(copies))


def test_the_hole_of_a_ring_is_unusual(con):
    points = rings(5000, [3])[0]
    assert scores(con, points, np.r_[[[0, 0]], points]).argmax() == 0


@pytest.mark.parametrize("distinct", [1, 2, 30])
def test_repeated_rows_have_finite_scores_that_rise_with_distance(con, distinct):
    points = np.repeat(np.c_[np.arange(distinct), np.zeros(distinct)], 200, axis=0)
    found = scores(con, points, np.array([[0, 0], [0, 1], [0, 50.0]]))
    assert 0 <= found[0] < found[1] < found[2] < np.inf


def test_scores_do_not_depend_on_the_unit(con):
    points = blobs()[0]
    assert scores(con, points * 2.0**-60) == pytest.approx(scores(con, points), rel=1e-4)


@pytest.mark.parametrize("options", ["", ", group_by := 'shop'", ", missing := 'use'"])
def test_explain_names_the_feature_that_makes_a_row_an_outlier(con, options):
    points, truth = blobs(1200)
    pair = np.random.default_rng(1).normal(size=(1200, 2))
    plan, shop = np.array(list("abc"))[truth], np.arange(1200) % 2
    create(con, "t", points * [1, 1000], v=pair, plan=plan, shop=shop)
    con.execute(f"""
        CREATE TABLE model AS FROM birch_fit('t', features := ['x', 'y', 'v', 'plan']{options});
        CREATE TABLE odd AS FROM (VALUES
            (-40, 3000, [0, 0], 'a', 0), (3, -40000, [0, 0], 'a', 1), (12, 0, [0, 30], 'b', 1),
            (0, 0, [0, 0], 'new', 0), (NULL, NULL, NULL, NULL, 0)
        ) odd(x, y, v, plan, shop)
    """)
    explained = con.sql("FROM birch_predict('odd', 'model', explain := true)").fetchall()
    assert [row[-1] for row in explained] == ["x", "y", "v[2]", "plan", None]
    assert [row[:-1] for row in explained] == con.sql("FROM birch_predict('odd', 'model')").fetchall()


def test_explain_on_the_sphere_compares_metres(con):
    create(con, "t", blobs(centres=[(180, 80)], spread=0.01)[0], names=["lon", "lat"])
    create(con, "odd", lon=[-177.0, -170.0], lat=[79.0, 79.0])
    con.execute("CREATE TABLE model AS FROM birch_fit('t', metric := 'haversine')")
    query = "SELECT outlier_feature FROM birch_predict('odd', 'model', explain := true)"
    assert con.sql(query).fetchall() == [("lat",), ("lon",)]


def test_a_column_named_outlier_feature_passes_unless_it_would_be_hidden(con):
    create(con, "t", blobs()[0], outlier_feature=["mine"] * 600)
    con.execute("CREATE TABLE model AS FROM birch_fit('t')")
    assert con.sql("SELECT DISTINCT outlier_feature FROM birch_predict('t', 'model')").fetchall() == [
        ("mine",)
    ]
    refused(con, "FROM birch_predict('t', 'model', explain := true)", "already has")
