"""Every row is counted once, in bounded memory, whatever DuckDB's plan for the source."""

import os

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sql_support import ari, blobs, create, labels, records, refused, value

import dbcluster

ROWS = 260_000  # three row groups, so that threads share a scan
QUICK = "features := ['x', 'y'], max_summaries := 8, n_clusters := 1, method := 'kmeans'"

# Each wraps one or two queries with the columns i, x and y in another.
WRAPPERS = [
    "FROM ({0}) WHERE i % 3 > 0",
    "FROM ({0}) WHERE i IN (SELECT i FROM ({1}))",
    "FROM ({0}) a WHERE EXISTS (FROM t b WHERE b.i = a.i + 5)",
    "SELECT a.* FROM ({0}) a JOIN t USING (i)",
    "SELECT t.* FROM ({0}) a RIGHT JOIN t USING (i)",
    "SELECT i, coalesce(a.x, 0) AS x, coalesce(t.y, 0) AS y FROM ({0}) a FULL JOIN t USING (i)",
    "({0}) UNION ALL ({1})",
    "({0}) UNION ({1})",
    "({0}) EXCEPT (FROM t WHERE i % 5 = 0)",
    "SELECT i // 2 AS i, min(x) AS x, max(y) AS y FROM ({0}) GROUP BY 1",
    "SELECT i, x, max(y) OVER (PARTITION BY i % 7) AS y FROM ({0})",
    "SELECT unnest([i, i + 1]) AS i, x, y FROM ({0})",
    "FROM ({0}) ORDER BY x, i, y LIMIT 200000",
    "FROM ({0}) USING SAMPLE 100% (bernoulli)",
    "WITH c AS MATERIALIZED ({0}) FROM c",
]
queries = st.recursive(
    st.just("FROM t"),
    lambda inner: st.builds(str.format, st.sampled_from(WRAPPERS), inner, inner),
    max_leaves=4,
)


def points(rows):
    return f"SELECT i, i % 1009 AS x, i % 13 AS y FROM range({rows}) r(i)"


@pytest.fixture(scope="module")
def large():
    with dbcluster.connect() as con:
        con.execute(f"CREATE TABLE t AS {points(ROWS)}")
        yield con


def check_rows_are_counted_once(con, query, threads=4, in_order=True):
    con.execute(f"SET threads = {threads}; SET preserve_insertion_order = {in_order}")
    con.execute(f"CREATE OR REPLACE VIEW s AS {query}")
    ((rows, total),) = con.sql("SELECT count(*), sum(x) FROM s").fetchall()
    (model,) = records(con, f"SELECT n_rows, summaries FROM birch_fit('s', {QUICK})")
    assert model["n_rows"] == rows
    assert sum(each["n"] * each["centroid"][0] for each in model["summaries"]) == pytest.approx(total or 0)
    assert value(con, f"SELECT count(cluster_id) FROM birch_cluster('s', {QUICK})") == rows


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_each_kind_of_plan(large, wrapper):
    check_rows_are_counted_once(large, wrapper.format("FROM t", "FROM t"))


@settings(max_examples=15)
@given(queries, st.sampled_from([1, 2, 8]), st.booleans())
def test_generated_plans(large, query, threads, in_order):
    check_rows_are_counted_once(large, query, threads, in_order)


def test_small_files_keep_their_place_in_a_glob(large, tmp_path):
    large.execute("SET preserve_insertion_order = true; SET threads = 4")
    for place, part in enumerate(
        ["i < 9", "i BETWEEN 9 AND 200000", "i BETWEEN 200001 AND 200005", "i > 200005"]
    ):
        large.execute(f"COPY (FROM t WHERE {part}) TO '{tmp_path}/{place}.parquet'")
    call = "FROM birch_cluster('{}', features := ['x', 'y'], max_summaries := 100, n_clusters := 9)"
    one, other = (large.sql(call.format(name)).to_arrow_table() for name in ("t", f"{tmp_path}/*.parquet"))
    assert one == other


def test_the_parts_of_a_union_keep_their_order(large):
    large.execute("SET preserve_insertion_order = true; SET threads = 4")
    large.execute("CREATE OR REPLACE VIEW s AS FROM t WHERE i < 130000 UNION ALL FROM t WHERE i >= 130000")
    model = "SELECT hash(m) FROM birch_fit('{}', features := ['x', 'y'], max_summaries := 100) m"
    assert {value(large, model.format("s")) for _ in range(3)} == {value(large, model.format("t"))}


@pytest.mark.parametrize(
    "query",
    [
        "SELECT p.* FROM p JOIN few ON p.y = few.k",
        "FROM p WHERE y IN (FROM few)",
        "FROM p WHERE i % 2 = 0 UNION ALL FROM p WHERE i % 2 = 1",
    ],
)
def test_rows_are_not_held(query):
    """The two features alone take 64 MB."""
    with dbcluster.connect(config={"memory_limit": "40MB", "temp_directory": "", "threads": 4}) as con:
        con.execute(f"CREATE VIEW p AS {points(4_000_000)}; CREATE TABLE few AS FROM range(13) r(k)")
        con.execute(f"CREATE VIEW s AS {query}")
        assert value(con, f"SELECT count(cluster_id) FROM birch_cluster('s', {QUICK})") == 4_000_000


@pytest.mark.parametrize(
    ("view", "query", "expected"),
    [
        ("birch_cluster('t')", "SELECT count(*) FROM cluster_profile('v')", 3),
        ("birch_cluster('t')", "SELECT n_rows FROM birch_fit('v')", 600),
        ("birch_fit('t')", "SELECT count(DISTINCT cluster_id) FROM birch_predict('t', 'v')", 3),
        ("birch_fit('t')", "SELECT n_rows FROM birch_update('v', 't')", 1200),
        ("birch_fit('t')", "SELECT sum(n) FROM birch_summaries('v')", 600),
        (
            "birch_cluster('t') SELECT x, y",
            "WITH w AS (FROM v) SELECT count(DISTINCT cluster_id) FROM birch_cluster('w')",
            3,
        ),
    ],
)
def test_a_view_over_one_function_feeds_another(con, view, query, expected):
    create(con, "t", blobs()[0])
    con.execute(f"CREATE VIEW v AS FROM {view}")
    assert value(con, query) == expected


def reader(**more):
    table = pa.table({"x": np.arange(20_000) % 7} | {name: [each] * 20_000 for name, each in more.items()})
    return pa.RecordBatchReader.from_batches(table.schema, table.to_batches(1000))


def test_a_reader_gives_all_its_rows_to_one_scan(con):
    con.register("r", reader())
    con.execute("CREATE TABLE m AS FROM birch_fit('r')")
    assert value(con, "SELECT n_rows FROM m") == 20_000
    con.register("r", reader(name="a"))
    assert value(con, "SELECT count(cluster_id) FROM birch_predict('r', 'm')") == 20_000
    con.register("r", reader(name="a"))
    assert value(con, "SELECT n_rows FROM birch_update('m', 'r')") == 40_000


@pytest.mark.parametrize(
    ("call", "more"),
    [
        ("birch_cluster('r')", {}),
        ("birch_cluster('r')", {"name": "a"}),
        ("birch_fit('r')", {"name": "a"}),
        ("birch_fit('r')", {"amount": "12"}),
        ("cluster_validity('r')", {"cluster_id": 1}),
    ],
)
def test_a_reader_that_would_be_scanned_twice_is_refused(con, call, more):
    con.register("r", reader(**more))
    refused(con, f"FROM {call}", "more than once")


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs /dev/fd")
def test_a_pipe_is_refused_rather_than_left_unlabelled(con):
    out, into = os.pipe()
    with open(out, "rb"):
        con.execute(
            f"CREATE VIEW p AS FROM read_csv('/dev/fd/{out}', columns = {{'x': 'INT'}}, auto_detect = false)"
        )
        with open(into, "w") as pipe:
            pipe.write("1\n2\n9\n")
        refused(con, "FROM birch_cluster('p')", "more than once")


def test_registering_changes_no_setting():
    with duckdb.connect() as con:
        before = con.sql("SELECT name, value FROM duckdb_settings()").fetchall()
        dbcluster.register(con)
        assert set(con.sql("SELECT name, value FROM duckdb_settings()").fetchall()) >= set(before)


@pytest.mark.parametrize(
    "setting",
    [
        "arrow_lossless_conversion = true",
        "arrow_large_buffer_size = true",
        "arrow_output_version = '1.5'; SET arrow_output_list_view = true; "
        "SET produce_arrow_string_view = true",
    ],
)
def test_arrow_settings_make_no_difference(con, setting):
    xy, truth = blobs()
    create(con, "base", xy, truth=truth)
    con.execute(
        "CREATE TABLE t AS SELECT [x, y] AS v, truth = 0 AS flag, (100 * x)::HUGEINT AS big, "
        "'w' || truth AS word, x::DECIMAL(9, 0) AS whole, "
        "'5f0c0c1e-0000-4000-8000-000000000001'::UUID AS u, true AS g FROM base"
    )
    options = "features := ['v', 'flag', 'big', 'word', 'whole'], group_by := ['u', 'g'], n_clusters := 3"
    expected = labels(con, f"birch_cluster('t', {options})")
    con.execute(f"SET {setting}; CREATE TABLE m AS FROM birch_fit('t', {options})")
    assert ari(truth, expected) == 1
    assert np.array_equal(labels(con, "birch_predict('t', 'm')"), expected)
    assert np.array_equal(labels(con, f"birch_cluster('t', {options})"), expected)
    loaded = dbcluster.BirchChameleon.from_arrow(con.table("m"))
    assert np.array_equal(loaded.predict(pa.table(con.table("t"))), expected)
