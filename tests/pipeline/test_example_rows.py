"""cluster_examples."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sql_support import blobs, create, records, refused, value

from dbcluster.pipeline import sampling


def test_examples_are_whole_rows_with_the_most_typical_first(con):
    points, truth = blobs()
    create(con, "plain", points, row_id=np.arange(600), cluster_id=truth)
    con.execute("""
        CREATE TABLE t AS SELECT *, uuid() AS key, {'a': [row_id]} AS nested, 'r' || row_id AS "Odd ""one",
            to_days(row_id::INT) AS span, 'a'::ENUM('a', 'b') AS kind
        FROM plain;
        CREATE TABLE shown AS FROM cluster_examples('t', standardize := false);
    """)
    rows = "SELECT * EXCLUDE (example_rank) FROM shown"
    assert con.sql(rows).description == con.table("t").description
    assert value(con, f"SELECT count(*) FROM ({rows} INTERSECT FROM t)") == 15
    shown = con.sql("SELECT cluster_id, example_rank, row_id FROM shown").fetchall()
    assert [row[:2] for row in shown] == [(cluster, rank) for cluster in range(3) for rank in range(1, 6)]
    for cluster, _, row in shown[::5]:
        assert row == np.linalg.norm(points - points[truth == cluster].mean(axis=0), axis=1).argmin()


def test_examples_cover_a_cluster_without_near_copies_or_outliers(con):
    random = np.random.default_rng(0)
    parts = np.repeat([(0, 0), (3, 0), (0, 3), (-3, 0), (20, 20)], [700, 100, 100, 100, 1], axis=0)
    create(con, "t", parts + random.normal(0, 0.001, parts.shape), cluster_id=[0] * len(parts))
    shown = np.array(con.sql("SELECT x, y FROM cluster_examples('t', n := 4)").fetchall())
    assert shown[0] == pytest.approx([0, 0], abs=0.01)
    assert 2.9 < pdist(shown).min() <= pdist(shown).max() < 6.1


def test_equal_rows_give_one_example_and_always_the_same(con):
    con.execute("""
        CREATE TABLE t AS SELECT i AS row_id, i % 2 AS cluster_id, ['a', 'b', 'c', NULL][i % 4 + 1] AS kind
        FROM range(300000) t(i)
    """)
    query = "FROM cluster_examples('t', features := ['kind'])"
    shown = records(con, query)
    assert {(each["cluster_id"], each["kind"]) for each in shown} == {(0, "a"), (1, "b"), (0, "c"), (1, None)}
    assert len(shown) == 4
    assert records(con, query) == shown


def test_groups_of_a_sampled_source_whose_values_waver_between_scans(con, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 2000)
    points, truth = blobs(30_000)
    shop = np.arange(30_000) % 2
    create(con, "exact", points + 100 * shop[:, None], kind=np.where(truth == 2, -1, truth), shop=shop)
    con.execute("CREATE VIEW t AS SELECT * REPLACE (x + 1e-12 * random() AS x) FROM exact")
    shown = records(con, "FROM cluster_examples('t', 2, label := 'kind', group_by := 'shop')")
    assert [(each["shop"], each["kind"]) for each in shown[::2]] == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert [each["x"] for each in shown[::2]] == pytest.approx([0, 12, 100, 112], abs=0.4)


def test_cosine_compares_directions(con):
    angle, length = np.array([-0.3, 0, 0.3]), np.array([1, 50, 2])
    create(con, "t", v=length[:, None] * np.column_stack([np.cos(angle), np.sin(angle)]), cluster_id=[0] * 3)
    assert value(con, "SELECT v FROM cluster_examples('t', 1, metric := 'cosine')") == [50, 0]


def test_empty_sources_and_refusals(con):
    con.execute("CREATE TABLE t (x DOUBLE, cluster_id INTEGER)")
    assert records(con, "FROM cluster_examples('t')") == []
    con.execute("INSERT INTO t VALUES (1, NULL), (NULL, 0), (2, -1)")
    assert records(con, "FROM cluster_examples('t')") == []
    refused(con, "FROM cluster_examples('t', n := 0)", "n must be a whole number from 1 to 100")
    refused(con, "WITH u AS (SELECT *, 1 AS example_rank FROM t) FROM cluster_examples('u')", "already has")
