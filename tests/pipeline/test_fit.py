"""Degenerate tables, extreme values, row orders, options and limits."""

import numpy as np
import pytest
from sql_support import NULL, ari, blobs, column, create, labels, records, refused, rings, value

from dbcluster.options import METHODS

GRID = 10 * np.c_[np.divmod(np.arange(10_000), 100)]


@pytest.mark.parametrize("method", METHODS)
def test_tables_of_up_to_five_rows(con, method):
    for rows in range(6):
        create(con, "t", blobs(5)[0][:rows])
        found = labels(con, f"birch_cluster('t', method := '{method}')")
        assert (len(found), set(found)) == (rows, set(range(len(set(found)))))
        assert len(set(labels(con, f"birch_cluster('t', method := '{method}', n_clusters := 3)"))) == min(
            rows, 3
        )


@pytest.mark.parametrize(
    ("columns", "options", "sizes"),
    [
        ("1.5 AS x, 2 AS y", "", [200]),
        ("0 AS x, 0 AS y", ", standardize := true, noise := true", [200]),
        ("1.5 AS x, 2 AS y", ", n_clusters := 3", [200]),
        ("i % 2 AS x, i % 2 AS y", ", 0", [100, 100]),
        ("i % 2 AS x, 0 AS y", ", 0", [100, 100]),
        ("i % 4 AS x", ", n_clusters := 9", [50] * 4),
        ("i AS x, -i AS y", ", 1e6", [200]),
        ("i AS x, -i AS y", ", 1e6, n_clusters := 3", [200]),
        ("i % 4 + 50 * (i // 100) AS x, i // 4 % 5 AS y", "", [100, 100]),
        ("i % 4 + 50 * (i // 100) AS x, i // 4 % 5 + 50 * (i // 100) AS y", "", [100, 100]),
    ],
)
def test_degenerate_tables(con, columns, options, sizes):
    con.execute(f"CREATE TABLE t AS SELECT {columns} FROM range(200) r(i)")
    assert np.bincount(labels(con, f"birch_cluster('t'{options})")).tolist() == sizes


@pytest.mark.parametrize("spread", [1.0, 2.0, 4.0])
def test_heavily_tied_integers(con, spread):
    points, truth = blobs(50_000)
    create(con, "t", np.round(points * spread).astype(int))
    assert ari(truth, labels(con)) > 0.99


def test_rows_that_are_all_unusable(con):
    con.execute(
        "CREATE TABLE t AS SELECT if(i = 0, 1, NULL) AS x, if(i = 1, 1, NULL) AS y FROM range(2) r(i)"
    )
    assert labels(con).tolist() == [NULL, NULL]


@pytest.mark.parametrize("rows", [600, 30_000])
@pytest.mark.parametrize(
    ("factor", "shift", "options"),
    [(1e-25, 0, ""), (1e25, 0, ""), (1, 1e9, ""), (1e-25, 0, ", standardize := true"), (1e90, 0, "")],
)
def test_scale_and_shift_keep_the_partition(con, rows, factor, shift, options):
    points, truth = blobs(rows)
    create(con, "t", points * factor + shift, "ab")
    assert ari(truth, labels(con, f"birch_cluster('t'{options})")) > 0.999


@pytest.mark.parametrize("rows", [1200, 30_000])
@pytest.mark.parametrize("apart", [(1e8, 0), (1e8, 1e8)])
def test_two_groups_far_apart_keep_their_partition(con, rows, apart):
    points, truth = blobs(rows)
    far = np.arange(rows) % 2
    create(con, "t", points + far[:, None] * apart, "ab")
    assert ari(truth + 3 * far, labels(con)) > 0.999


@pytest.mark.parametrize("dirt", ["none", "outliers", "sentinels"])
@pytest.mark.parametrize("order", ["a", "b DESC", "class_id, a"])
def test_row_order_makes_no_difference(con, order, dirt):
    points, truth = rings(150_000)
    if dirt == "outliers":
        points[:1500], truth[:1500] = np.random.default_rng(1).uniform(-300, 300, (1500, 2)), -1
    elif dirt == "sentinels":
        points[:5, 0], points[5:8, 1], truth[:8] = 999999, -999999, -1
    create(con, "t", points, "ab", class_id=truth)
    con.execute(f"CREATE TABLE s AS FROM t ORDER BY {order}")
    found = con.sql("FROM birch_cluster('s', max_summaries := 4000) WHERE class_id >= 0").fetchnumpy()
    assert ari(found["class_id"], found["cluster_id"]) > 0.98


@pytest.mark.parametrize("threshold", ["NULL", "0.001"])
def test_the_threshold_rises_to_meet_the_budget(con, threshold):
    create(con, "t", blobs(50_000)[0])
    con.execute(f"CREATE TABLE m AS FROM birch_fit('t', {threshold}, max_summaries := 500)")
    (model,) = records(con, "SELECT n_summaries, threshold FROM m")
    assert 350 <= model["n_summaries"] <= 500
    assert 0.001 < value(con, "SELECT max(diameter) FROM birch_summaries('m')") <= model["threshold"]


def test_a_threshold_that_fits_the_budget_stays(con):
    create(con, "t", blobs(50_000)[0])
    con.execute("CREATE TABLE m AS FROM birch_fit('t', 0.5)")
    assert value(con, "SELECT max(diameter) FROM birch_summaries('m')") <= 0.5
    assert value(con, "SELECT threshold FROM m") == 0.5


@pytest.mark.parametrize(("rows", "spread"), [(3, 0.3), (30, 1.0)])
def test_more_groups_than_summaries_are_not_passed_off_as_one_cluster(con, rows, spread):
    create(con, "t", blobs(10_000 * rows, GRID, spread)[0])
    refused(con, "FROM birch_cluster('t')", "Raise max_summaries")


def test_an_evenly_spaced_line_is_not_taken_for_many_groups(con):
    con.execute("CREATE TABLE t AS SELECT i % 7 AS day, i::DOUBLE AS t FROM range(10_000) r(i)")
    assert value(con, "SELECT n_clusters FROM birch_fit('t', features := ['day', 't'])") < 100


def test_a_raised_budget_finds_ten_thousand_groups(con):
    points, truth = blobs(150_000, GRID, 0.3)
    create(con, "t", points)
    assert ari(truth, labels(con, "birch_cluster('t', max_summaries := 100000)")) > 0.97


@pytest.mark.parametrize("shape", ["cloud", "line", "grid"])
def test_one_cluster_is_not_taken_for_many_groups(con, shape):
    random = np.random.default_rng(0)
    points = {
        "cloud": random.normal(size=(10_000, 2)),
        "line": random.normal(size=(10_000, 1)),
        "grid": random.integers(0, 100, (200_000, 2)),
    }
    create(con, "t", points[shape])
    assert not labels(con).any()


def test_a_weight_of_three_acts_like_three_rows(con):
    points, _ = blobs()
    weights = np.arange(len(points)) % 4
    create(con, "t", points * [1, 1000], "ab", w=weights)
    create(con, "repeated", np.repeat(points * [1, 1000], weights, axis=0), "ab")
    found = labels(con, "birch_cluster('t', weight := 'w')")
    assert np.array_equal(np.repeat(found, weights), labels(con, "birch_cluster('repeated')"))
    scales = value(con, "SELECT scales FROM birch_fit('t', weight := 'w')")
    assert scales == pytest.approx(value(con, "SELECT scales FROM birch_fit('repeated')"))


@pytest.mark.parametrize("weight", [1e-6, 1e6])
def test_the_unit_of_the_weights_is_of_no_account(con, weight):
    points, truth = blobs()
    create(con, "t", points, w=np.full(len(points), weight))
    assert ari(truth, labels(con, "birch_cluster('t', weight := 'w')")) == 1


def test_cosine_ignores_length(con):
    directions, truth = blobs(900, 10 * np.eye(16)[:3])
    create(con, "t", v=directions * np.exp(np.random.default_rng(1).normal(0, 3, (900, 1))))
    assert ari(truth, labels(con, "birch_cluster('t', metric := 'cosine')")) == 1


def test_noise_is_labelled_minus_one(con):
    background = np.random.default_rng(1).uniform(-30, 40, (200, 2))
    create(con, "t", np.concatenate([blobs(3000)[0], background]))
    noise = labels(con, "birch_cluster('t', noise := true)") == -1
    assert noise[3000:].mean() > 0.7
    assert noise[:3000].mean() < 0.15


@pytest.mark.parametrize(
    ("option", "message"),
    [
        *((f"threshold := {bad}", "threshold must") for bad in ("-1", "'nan'::DOUBLE", "'wide'", "['x']")),
        *((f"n_clusters := {bad}", "n_clusters must") for bad in ("0", "2.5", "true", "1e30")),
        ("method := 'dbscan'", "method must be one of 'chameleon'"),
        ("metric := 'manhattan'", "metric must"),
        ("standardize := 'sometimes'", "standardize must"),
        ("noise := 0.5", "noise must"),
        ("n_neighbors := 0", "n_neighbors must"),
        ("max_summaries := 1", "max_summaries must"),
        ("max_summaries := 2000000", "max_summaries must.*1,000,000"),
        ("max_summaries := 10, n_clusters := 11", "Raise max_summaries"),
        ("metric := 'cosine', standardize := true", "Drop one"),
        ("weight := 3", "weight must"),
        ("group_by := 3", "group_by must"),
        ("clusters := 3", "clusters"),
        ("features := ['wide']", "9,000 dimensions"),
        ("features := ['long'], max_summaries := 200000", "set max_summaries to 16,384 or less"),
    ],
)
def test_bad_options_and_limits_are_refused_before_any_row_is_read(con, option, message):
    con.execute(
        "CREATE VIEW t AS SELECT ('a' || range)::DOUBLE AS x, [x]::FLOAT[9000] AS wide, "
        "[x]::FLOAT[4096] AS long "
        "FROM range(3)"
    )
    features = "" if "features" in option else ", features := ['x']"
    refused(con, f"FROM birch_cluster('t', {option}{features})", message)


def test_the_stated_limits_are_usable(con):
    points, truth = blobs(90, 5 * np.repeat(np.eye(3), 1400, axis=1))
    create(con, "t", v=points.astype(np.float32))
    assert ari(truth, labels(con)) == 1
    create(con, "t", points[:, ::2000])
    assert column(con, "SELECT max_summaries FROM birch_fit('t', max_summaries := 1000000)") == [1_000_000]


def test_a_table_of_many_columns(con):
    points, truth = blobs(300, 5 * np.repeat(np.eye(3), 100, axis=1))
    create(con, "t", points, [f"c{i}" for i in range(300)])
    assert ari(truth, labels(con)) == 1


@pytest.mark.parametrize("rows", [600, 10_000])
@pytest.mark.parametrize(
    "source",
    [
        "SELECT x, y, truth, 10 AS n FROM t",
        "SELECT x, y, truth, 1 + hash(x) % 100 AS n FROM t",
        "SELECT x, y, truth, 1 AS n FROM t, range(20) ORDER BY range, x + hash(x) % 1000",
    ],
    ids=["one weight", "any weights", "copies"],
)
def test_repeats_do_not_shatter_clusters(con, rows, source):
    points, truth = rings(rows, radii=(1, 2))
    create(con, "t", points, truth=truth)
    con.execute(f"CREATE TABLE s AS {source}")
    found = labels(con, "birch_cluster('s', features := ['x', 'y'], weight := 'n')")
    assert ari(column(con, "SELECT truth FROM s"), found) > 0.97


@pytest.mark.parametrize("threshold", ["NULL", 0.5, 3])
@pytest.mark.parametrize(("groups", "each"), [(2, 2), (2, 3), (3, 4), (10, 3)])
def test_tiny_groups_far_apart(con, groups, each, threshold):
    points, truth = blobs(groups * each, [(30 * i, 30 * (i * i % 3)) for i in range(groups)], spread=0.3)
    create(con, "t", points)
    assert ari(truth, labels(con, f"birch_cluster('t', {threshold})")) == 1
