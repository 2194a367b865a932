"""The functions work wherever a table can stand."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sql_support import ari, blobs, column, create, labels, refused, rings, value

import dbcluster
from dbcluster.db.functions import FUNCTIONS

POINTS, TRUTH = blobs()


@pytest.fixture
def con():
    """These tests change settings and open transactions."""
    with dbcluster.connect() as connection:
        yield connection


@pytest.fixture
def expected(con):
    create(con, "t", POINTS, id=np.arange(len(POINTS)))
    found = labels(con)
    assert ari(TRUTH, found) == 1
    return found


@pytest.mark.parametrize("threshold", ["", ", 0.1"])
def test_large_rings_need_no_cluster_count(con, threshold):
    points, truth = rings(500_000)
    create(con, "t", points)
    assert ari(truth, con.sql(f"FROM birch_cluster('t'{threshold})").fetchnumpy()["cluster_id"]) > 0.97


def test_the_model_is_the_same_for_any_thread_count(con):
    create(con, "t", rings(300_000)[0])
    found = set()
    for threads in 1, 2, 8:
        con.execute(f"SET threads = {threads}")
        found.add(value(con, "SELECT hash(m) FROM birch_fit('t', max_summaries := 1000) m"))
    assert len(found) == 1


@pytest.mark.parametrize(
    ("setup", "source"),
    [
        ("CREATE TEMP TABLE s AS FROM t", "s"),
        ("CREATE VIEW s AS FROM t", "s"),
        ("BEGIN; CREATE TABLE s AS FROM t LIMIT 0; INSERT INTO s FROM t", "s"),
        ("CREATE SCHEMA shop; CREATE TABLE shop.s AS FROM t", "shop.s"),
        ("ATTACH ':memory:' AS other; CREATE TABLE other.s AS FROM t", "other.main.s"),
        ('CREATE TABLE "my table" AS FROM t', '"my table"'),
        ("CREATE TABLE source AS FROM t", "source"),
        ("CREATE TABLE x AS FROM t", "x"),
        ("COPY t TO 's.csv'", "s.csv"),
        ("COPY t TO 's.json'", "s.json"),
        ("COPY t TO 's.parquet'", "s.parquet"),
        ("COPY (FROM t LIMIT 9) TO 's1.parquet'; COPY (FROM t OFFSET 9) TO 's2.parquet'", "s*.parquet"),
    ],
)
def test_source_kinds(con, expected, setup, source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    con.execute(setup)
    assert np.array_equal(labels(con, f"birch_cluster('{source}')"), expected)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_registered_frames(con, expected, frame):
    con.register("frame", frame({"x": POINTS[:, 0], "y": POINTS[:, 1]}))
    assert np.array_equal(labels(con, "birch_cluster('frame')"), expected)


@pytest.mark.parametrize(
    "query",
    [
        "WITH s AS (FROM t) SELECT cluster_id FROM birch_cluster('s')",
        "WITH s AS MATERIALIZED (FROM t) SELECT cluster_id FROM birch_cluster('s')",
        "SELECT cluster_id FROM birch_cluster(t)",
        "SELECT cluster_id FROM t JOIN birch_cluster('t') USING (id) ORDER BY id",
        "SELECT b.cluster_id FROM birch_cluster('t', n_clusters := 1) a JOIN birch_cluster('t') b USING (id) "
        "WHERE a.cluster_id = 0 ORDER BY id",
        "WITH m AS (FROM birch_fit('t')) SELECT cluster_id FROM birch_predict('t', 'm')",
        "WITH a AS (FROM birch_cluster('t', n_clusters := 1)), b AS (SELECT x, y FROM a) "
        "SELECT cluster_id FROM birch_cluster('b')",
        "CREATE TABLE r AS FROM birch_cluster('t'); SELECT cluster_id FROM r",
        "CREATE VIEW r AS FROM birch_cluster('t'); SELECT cluster_id FROM r",
        "CREATE OR REPLACE TABLE t AS FROM birch_cluster('t'); SELECT cluster_id FROM t",
        "COPY (FROM birch_cluster('t')) TO 'r.parquet'; SELECT cluster_id FROM 'r.parquet'",
        "ALTER TABLE t ADD cluster INT; UPDATE t SET cluster = r.cluster_id "
        "FROM birch_cluster('t', features := ['x', 'y']) r WHERE r.id = t.id; SELECT cluster FROM t",
        "SET VARIABLE f = ['x', 'y']; "
        "SELECT cluster_id FROM birch_cluster('t', features := getvariable('f'))",
        "SELECT cluster_id FROM birch_cluster('t', n_clusters := (SELECT 3))",
        "SELECT cluster_id FROM birch_cluster('t', n_clusters => 3)",
        "SET preserve_insertion_order = false; SELECT cluster_id FROM birch_cluster('t') ORDER BY id",
    ],
)
def test_places_in_a_query(con, expected, query, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert np.array_equal(column(con, query), expected)


def test_rows_come_back_whole_and_in_order(con):
    create(con, "s", blobs(300_000)[0])
    con.execute("CREATE TABLE t AS SELECT rowid AS id, *, {'a': ['é', NULL]} AS extra FROM s")
    con.execute("CREATE TABLE r AS FROM birch_cluster('t', max_summaries := 200)")
    assert con.table("r").columns == ["id", "x", "y", "extra", "cluster_id"]
    assert str(con.table("r").types[-1]) == "INTEGER"
    assert value(con, "SELECT count(*) FROM r POSITIONAL JOIN t WHERE r.id = t.id AND r.x = t.x") == 300_000


def test_the_largest_cluster_comes_first(con):
    create(con, "t", blobs(900, [(0, 0), (20, 0), (20, 0), (0, 20), (0, 20), (0, 20)])[0])
    assert np.bincount(labels(con)).tolist() == [450, 300, 150]


@pytest.mark.parametrize("condition", ["x > 3", "id < 5", "id = 7", "cluster_id = 2"])
def test_a_filter_on_the_result_leaves_the_fit_alone(con, expected, condition):
    con.execute("CREATE TABLE whole AS FROM birch_cluster('t')")
    found = labels(con, f"birch_cluster('t') WHERE {condition}")
    assert np.array_equal(found, labels(con, f"whole WHERE {condition}"))


def test_parameters(con, expected):
    query = "SELECT cluster_id FROM birch_cluster(?, ?, features := ?, n_clusters := ?)"
    assert ari(con.execute(query, ["t", 0.2, ["x", "y"], 3]).fetchnumpy()["cluster_id"], expected) == 1


def test_a_prepared_statement_fits_anew_each_time(con, expected):
    con.execute("PREPARE q AS SELECT count(DISTINCT cluster_id) FROM birch_cluster('t', n_clusters := $1)")
    con.execute("PREPARE plain AS SELECT count(DISTINCT cluster_id) FROM birch_cluster('t')")
    assert [value(con, f"EXECUTE q({k})") for k in (2, 3, 2)] == [2, 3, 2]
    assert value(con, "EXECUTE plain") == 3
    con.execute("DELETE FROM t WHERE y > 5")
    assert value(con, "EXECUTE plain") == 2


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(DISTINCT cluster_id) FROM range(1, 5) r(k), birch_cluster('t', n_clusters := k) "
        "GROUP BY k ORDER BY k",
        "SELECT (SELECT n_clusters FROM birch_fit('t', n_clusters := k)) FROM range(1, 5) r(k) ORDER BY k",
        "WITH m AS (FROM birch_fit('t')) "
        "SELECT n_clusters FROM range(1, 5) r(k), birch_recluster('m', n_clusters := k) ORDER BY k",
    ],
)
def test_correlated_calls(con, expected, query):
    assert column(con, query).tolist() == [1, 2, 3, 4]


def test_a_sampled_view_still_gets_right_labels(con):
    points, truth = blobs(20_000)
    create(con, "t", points, class_id=truth)
    con.execute("CREATE VIEW s AS FROM t WHERE random() < 0.2")
    found = con.sql("FROM birch_cluster('s')").fetchnumpy()
    assert ari(found["class_id"], found["cluster_id"]) > 0.99


@pytest.mark.parametrize("features", ["NULL", "['x', 'y']"])
def test_a_fit_reads_only_the_columns_that_it_needs(con, expected, features):
    con.execute("CREATE VIEW s AS SELECT x, y, ('a' || x)::DATE AS unreadable FROM t")
    assert value(con, f"SELECT n_rows FROM birch_fit('s', features := {features})") == 600


def test_describe_reads_no_rows(con):
    con.execute("CREATE VIEW s AS SELECT error('read')::DOUBLE AS x FROM range(3)")
    assert [row[0] for row in con.sql("DESCRIBE FROM birch_cluster('s')").fetchall()] == ["x", "cluster_id"]


@pytest.mark.parametrize(("ending", "rows"), [("COMMIT", 1200), ("ROLLBACK", 600)])
def test_registering_inside_a_transaction(ending, rows):
    with duckdb.connect() as con:
        create(con, "t", POINTS)
        con.execute("BEGIN; INSERT INTO t FROM t")
        dbcluster.register(con)
        assert len(labels(con)) == 1200
        con.execute(ending)
        dbcluster.register(con)
        assert len(labels(con)) == rows


@pytest.mark.parametrize("read_only", [True, False])
def test_the_database_file_is_left_as_it_was(tmp_path, read_only):
    path = tmp_path / "shop.duckdb"
    with duckdb.connect(path) as con:
        create(con, "t", POINTS)
    before = path.read_bytes()
    with dbcluster.connect(path, read_only=read_only) as con:
        assert ari(TRUTH, labels(con)) == 1
    assert path.read_bytes() == before


def test_a_cursor_can_be_registered(con, expected):
    cursor = con.cursor()
    dbcluster.register(cursor)
    assert np.array_equal(labels(cursor), expected)


def test_an_unknown_source_is_named(con):
    refused(con, "FROM birch_cluster('nowhere')", "nowhere")


def test_every_public_function_has_a_comment(con):
    found = con.sql(
        "SELECT function_name, comment FROM duckdb_functions() "
        "WHERE database_name = 'temp' AND NOT starts_with(function_name, '__dbcluster')"
    ).fetchall()
    assert {name for name, comment in found if comment} == {name for name, _ in found} == set(FUNCTIONS)
