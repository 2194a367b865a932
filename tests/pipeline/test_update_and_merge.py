"""Updating and merging models."""

import numpy as np
import pytest
from sql_support import TRIANGLE, ari, blobs, column, create, labels, records, refused, rings, value

UPDATE = "WITH first AS (FROM birch_fit('a'{0})) FROM birch_update('first', 'b')"
MERGE = "WITH parts AS (FROM birch_fit('a'{0}) UNION ALL FROM birch_fit('b'{0})) FROM birch_merge('parts')"
both_ways = pytest.mark.parametrize("combine", [UPDATE, MERGE], ids=["update", "merge"])


def combined(con, combine, points, first, options="", names="pq"):
    for name, rows in ("t", points), ("a", points[first]), ("b", points[~first]):
        create(con, name, rows, names)
    con.execute(f"CREATE TABLE m AS {combine.format(options)}")


@both_ways
@pytest.mark.parametrize(("rows", "budget"), [(300, 1000), (40_000, 200)])
def test_count_mean_and_sse_are_conserved(con, combine, rows, budget):
    points = blobs(rows)[0] + 1e6
    points[:10] = np.nan
    combined(con, combine, points, np.arange(rows) % 3 == 0, f", max_summaries := {budget}")
    (model,) = records(con, "FROM m")
    n, centroid, ssd = (np.array([s[name] for s in model["summaries"]]) for name in ("n", "centroid", "ssd"))
    mean = n @ centroid / n.sum()
    assert (model["n_rows"], model["n_skipped"], n.sum()) == (rows - 10, 10, rows - 10)
    assert mean == pytest.approx(points[10:].mean(axis=0), abs=1e-6)
    assert ssd.sum(axis=0) + n @ (centroid - mean) ** 2 == pytest.approx(n.sum() * points[10:].var(axis=0))
    assert min(0.7 * budget, rows - 10) <= len(n) <= budget
    assert value(con, "SELECT max(diameter) FROM birch_summaries('m')") <= model["threshold"]


@both_ways
@pytest.mark.parametrize("options", ["", ", 0.1", ", standardize := true"])
def test_halves_of_rings_become_rings(con, combine, options):
    points, truth = rings(60_000)
    combined(con, combine, points, points[:, 0] < 0, options + ", max_summaries := 3000")
    assert ari(truth, labels(con, "birch_predict('t', 'm')")) > 0.97


@both_ways
@pytest.mark.parametrize("first_rows", ["one segment", "one row", "one age"])
def test_scales_follow_all_the_rows(con, combine, first_rows):
    points, truth = blobs(4000, [(28, 40e3), (62, 40e3), (45, 110e3), (75, 110e3)], (3, 6e3))
    points = points.round()
    first = {"one segment": truth == 0, "one row": np.arange(4000) == 0, "one age": points[:, 0] == 28}
    combined(con, combine, points, first[first_rows], names=["age", "income"])
    assert value(con, "SELECT scales FROM m") == pytest.approx(points.std(axis=0), rel=0.1)
    assert ari(truth, labels(con, "birch_predict('t', 'm')")) > 0.97


@both_ways
def test_a_year_that_tells_the_parts_apart_slices_nothing(con, combine):
    points, truth = blobs(3000)
    year = 2020 + np.arange(3000) % 2
    combined(con, combine, np.c_[points / 100, year], year == 2020, names=["p", "q", "year"])
    assert ari(truth, labels(con, "birch_predict('t', 'm')")) > 0.97


@both_ways
def test_sentinels_stay_out_of_the_scales(con, combine):
    points, truth = blobs(3000)
    points *= [1, 1000]
    points[:4, 0] = 999999
    combined(con, combine, points, np.arange(3000) % 2 == 0)
    assert value(con, "SELECT scales FROM m") == pytest.approx(points[4:].std(axis=0), rel=0.1)
    assert ari(truth[4:], labels(con, "birch_predict('t', 'm')")[4:]) > 0.97


def test_an_update_keeps_the_units_of_a_threshold(con):
    points = blobs(2000)[0]
    create(con, "a", points[:1000], "pq")
    create(con, "b", points[1000:] * [1, 1000], "pq")
    for options in ", 0.2", ", 0.2, standardize := true":
        before = records(con, f"SELECT scales, threshold FROM birch_fit('a'{options})")
        assert records(con, f"SELECT scales, threshold FROM ({UPDATE.format(options)})") == before


def test_merging_matches_features_by_name(con):
    points, truth = blobs(1200)
    create(con, "a", points[:600], "xy")
    create(con, "b", points[600:, ::-1], "YX")
    con.execute(f"CREATE TABLE m AS {MERGE.format(', n_clusters := 3')}")
    assert ari(truth[600:], labels(con, "birch_predict('b', 'm')")) == 1


@pytest.mark.parametrize(
    ("one", "other", "message"),
    [
        ("features := ['x']", "features := ['y']", "same features"),
        ("metric := 'cosine'", "metric := 'euclidean'", "same metric"),
        ("standardize := true", "standardize := false", "standardize := true"),
        ("threshold := 0.1, standardize := true", "threshold := 0.1", "standardize := true"),
    ],
)
def test_merging_refuses(con, one, other, message):
    create(con, "t", blobs()[0])
    parts = f"FROM birch_fit('t', {one}) UNION ALL FROM birch_fit('t', {other})"
    refused(con, f"WITH parts AS ({parts}) FROM birch_merge('parts')", message)


def test_merging_one_model_or_adding_no_rows_changes_nothing(con):
    create(con, "t", blobs(5000)[0] * [1, 1000], "pq")
    con.execute("CREATE TABLE m AS FROM birch_fit('t', max_summaries := 200); DELETE FROM t")
    assert (
        records(con, "FROM birch_merge('m')")
        == records(con, "FROM birch_update('m', 't')")
        == records(con, "FROM m")
    )


def test_an_update_reads_the_weight_of_the_fit(con):
    create(con, "t", blobs()[0], w=np.full(600, 2), other_key=np.full(600, 5))
    con.execute("CREATE TABLE m AS FROM birch_fit('t', weight := 'w')")
    for option, total in ("", 2400), (", weight := 'other_key'", 4200):
        query = f"WITH u AS (FROM birch_update('m', 't'{option})) SELECT sum(n) FROM birch_summaries('u')"
        assert value(con, query) == total


class Nightly:
    """A model that is updated, and asked for the ids at some places."""

    def __init__(self, con, points):
        self.con = con
        create(con, "t", points)
        con.execute("CREATE TABLE m AS FROM birch_fit('t', max_summaries := 1000)")

    def add(self, points):
        create(self.con, "t", points)
        self.con.execute("CREATE OR REPLACE TABLE m AS FROM birch_update('m', 't')")

    def ids(self, *places):
        create(self.con, "places", np.array(places, float))
        return labels(self.con, "birch_predict('places', 'm')").tolist()


def test_clusters_keep_their_ids_as_sizes_change_and_new_ones_come(con):
    model = Nightly(con, blobs(3000)[0])
    before = model.ids(*TRIANGLE)
    model.add(blobs(5000, [TRIANGLE[np.argmax(before)]], seed=1)[0])
    model.add(blobs(9000, [(30, 30)], seed=2)[0])
    assert model.ids(*TRIANGLE, (30, 30)) == [*before, 3]


def test_an_id_is_never_used_again(con):
    random = np.random.default_rng(0)
    model = Nightly(
        con, np.r_[random.uniform(0, [4, 4], (2000, 2)), random.uniform([6, 0], [8, 4], (1000, 2))]
    )
    assert model.ids((2, 2), (7, 2)) == [0, 1]
    model.add(random.uniform([4, 0], [6, 4], (1000, 2)))
    assert model.ids((2, 2), (7, 2)) == [0, 0]
    model.add(random.uniform(20, 24, (2000, 2)))
    assert model.ids((2, 2), (22, 22)) == [0, 2]


def test_many_updates_keep_the_detail_of_one_fit(con):
    points, truth = rings(30_000)
    model = Nightly(con, points[:1000])
    for part in np.split(points[1000:], 29):
        model.add(part)
    create(con, "t", points)
    assert ari(truth, labels(con, "birch_predict('t', 'm')")) > 0.97
    (single,) = column(con, "SELECT threshold FROM birch_fit('t', max_summaries := 1000)")
    assert value(con, "SELECT threshold FROM m") < 1.5 * single
