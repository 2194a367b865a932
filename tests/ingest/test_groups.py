"""group_by: one clustering for each group."""

import numpy as np
import pytest
from sql_support import NULL, ari, blobs, column, create, labels, records, refused, value

from dbcluster.ingest import scan

GROUPS = ["g = 0", "g = 1", "g IS NULL"]


def stores(con, rows=1800):
    """Interleaved groups that differ in place, in units and in the words that they use."""
    points, truth = blobs(rows)
    create(con, "s", points, "ab", n=np.random.default_rng(1).integers(0, 3, rows), class_id=truth)
    con.execute(
        "CREATE TABLE t AS SELECT nullif(n, 2) AS g, a + 5 * n AS a, b * 100 ^ n AS b, "
        "'word ' || (7 - n - class_id) AS word, class_id FROM s"
    )


def alone(con, group):
    con.execute(f"CREATE OR REPLACE TABLE alone AS SELECT * EXCLUDE (g) FROM t WHERE {group}")


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (1800, ""),
        (1800, ", features := ['word', 'a', 'b']"),
        (1800, ", 0.1, standardize := true, n_clusters := 5, method := 'ward'"),
        (300_000, ", max_summaries := 200, n_clusters := 7"),
        (60_000, ", max_summaries := 200, n_clusters := 7, features := ['word', 'a', 'b']"),
    ],
)
def test_a_group_is_clustered_as_if_alone(con, rows, options):
    stores(con, rows)
    con.execute(f"CREATE TABLE r AS FROM birch_cluster('t'{options}, group_by := 'g')")
    for group in GROUPS:
        alone(con, group)
        assert np.array_equal(
            labels(con, f"r WHERE {group}"), labels(con, f"birch_cluster('alone'{options})")
        )


@pytest.mark.parametrize(
    "call",
    [
        "birch_recluster('m', n_clusters := 2)",
        "birch_update('m', '{source}')",
        "birch_merge('twice')",
        "birch_summaries('m')",
        "birch_dendrogram('m')",
        "birch_sse_curve('m')",
        "birch_predict('{source}', 'm')",
        "cluster_validity('{source}', label := 'class_id'{option})",
        "cluster_profile('{source}', label := 'class_id'{option})",
    ],
)
def test_every_function_matches_by_group(con, call):
    def answer(source, option, rest):
        con.execute(f"CREATE OR REPLACE TABLE m AS FROM birch_fit('{source}'{option})")
        con.execute("CREATE OR REPLACE TABLE twice AS FROM m UNION ALL FROM m")
        found = records(con, f"FROM {call.format(source=source, option=option)} {rest}")
        return [{name: row[name] for name in row if name not in ("g", "group_by")} for row in found]

    stores(con, 600)
    for group in GROUPS[1:]:
        alone(con, group)
        expected = answer("alone", "", "")
        if "predict" in call:
            expected = [
                row | {"outlier_score": pytest.approx(row["outlier_score"], rel=1e-4)} for row in expected
            ]
        assert answer("t", ", group_by := 'g'", f"WHERE {group}") == expected != []


def test_an_unseen_group_gets_null_until_an_update_brings_it(con):
    stores(con)
    con.execute("CREATE TABLE m AS WITH a AS (FROM t WHERE g = 0) FROM birch_fit('a', group_by := 'g')")
    assert np.array_equal(
        labels(con, "birch_predict('t', 'm')") != NULL, column(con, "SELECT g IS NOT DISTINCT FROM 0 FROM t")
    )
    con.execute("CREATE TABLE u AS WITH b AS (FROM t WHERE g IS DISTINCT FROM 0) FROM birch_update('m', 'b')")
    assert np.array_equal(
        labels(con, "birch_predict('t', 'u')"), labels(con, "birch_cluster('t', group_by := 'g')")
    )


KEYS = [
    "['', 'NULL', 'é\"\\', NULL]",
    "['a', 'A', 'a ', 'null']",
    "[true, false, NULL]",
    "[9007199254740992, 9007199254740993]",
    "[170141183460469231731687303715884105727, 170141183460469231731687303715884105726]",
    "[0.1, 1e300, 'nan', '-inf', 0.30000000000000004, 0.3]::DOUBLE[]",
    "[0.0::DOUBLE, -0.0::DOUBLE, 1]",
    "[0.1, 7]::FLOAT[]",
    "[1.50, 1234567890123456789.01, 1234567890123456789.02]::DECIMAL(30, 2)[]",
    "['2020-01-01', '1066-10-14']::DATE[]",
    "['2020-01-01 10:00:00.000001', '2020-01-01 10:00']::TIMESTAMP[]",
    "['2020-01-01 10:00:00+02', '2020-01-01 10:00:00+00']::TIMESTAMPTZ[]",
    "['10:00', '11:00:00.5', '24:00:00', '00:00']::TIME[]",
    "['infinity', '-infinity', '0044-03-15 (BC)', '99999-01-01', NULL]::DATE[]",
    *(f"['infinity', '-infinity', '2020-01-01']::{kind}[]" for kind in ("TIMESTAMP", "TIMESTAMPTZ")),
    "[1234567890123456.01, 1234567890123456.02]::DECIMAL(18, 2)[]",
    "['340282366920938463463374607431768211455', '340282366920938463463374607431768211454']::UHUGEINT[]",
    "['5f0c0c1e-0000-4000-8000-000000000001', '5f0c0c1e-0000-4000-8000-000000000002']::UUID[]",
    "['a', 'b,)']::ENUM('b,)', 'a')[]",
]


@pytest.mark.parametrize("keys", KEYS)
def test_keys_keep_their_type_and_value(con, keys):
    con.execute("SET TimeZone = 'Asia/Tokyo'")
    con.execute(f"CREATE TABLE t AS FROM (SELECT unnest({keys}) AS g), range(3) r(x)")
    con.execute("CREATE TABLE m AS FROM birch_fit('t', group_by := 'g')")
    assert con.table("m").types[0] == con.table("t").types[0]
    expected = "SELECT g, count(*) FROM t GROUP BY g"
    for found in "SELECT g, n_rows FROM m", "SELECT g, sum(n) FROM birch_summaries('m') GROUP BY g":
        assert (
            value(
                con, f"SELECT count(*) FROM (({found} EXCEPT {expected}) UNION ({expected} EXCEPT {found}))"
            )
            == 0
        )
    assert NULL not in labels(con, "birch_predict('t', 'm')")


@pytest.mark.parametrize(
    ("fitted", "asked"),
    [
        ("7::INT", "7::BIGINT"),
        ("7", "7::DOUBLE"),
        ("7", "'7'"),
        ("'a'::ENUM('a')", "'a'"),
        ("1.5", "1.500"),
        ("'infinity'::DATE", "'infinity'::TIMESTAMP"),
        ("10000000000", "1e10"),
        ("DATE '2020-01-10'", "TIMESTAMP '2020-01-10'"),
        ("TIMESTAMP '2020-01-10 10:00:10.5'", "TIMESTAMP_NS '2020-01-10 10:00:10.5'"),
    ],
)
def test_keys_match_across_types(con, fitted, asked):
    con.execute(
        f"CREATE TABLE t AS SELECT {fitted} AS g, 1 AS x; CREATE TABLE s AS SELECT {asked} AS G, 1 AS x"
    )
    con.execute("CREATE TABLE m AS FROM birch_fit('t', group_by := 'g')")
    assert labels(con, "birch_predict('s', 'm')").tolist() == [0]


def test_keys_match_across_time_zones(con):
    con.execute("CREATE TABLE t AS SELECT TIMESTAMPTZ '2020-01-01 10:00:00+02' AS g, 1 AS x")
    con.execute("CREATE TABLE m AS FROM birch_fit('t', group_by := 'g'); SET TimeZone = 'Asia/Tokyo'")
    assert labels(con, "birch_predict('t', 'm')").tolist() == [0]


@pytest.mark.parametrize("key", ["[1]", "{'a': 1}", "INTERVAL 1 DAY", "'a'::BLOB"])
def test_keys_without_a_stable_text_are_refused(con, key):
    con.execute(f"CREATE TABLE t AS SELECT {key} AS g, 1 AS x")
    refused(con, "FROM birch_fit('t', group_by := 'g')", '"g".*Cast it to VARCHAR')


def test_an_update_never_loses_the_key_of_a_new_group(con):
    con.execute("CREATE TABLE t AS SELECT 'a'::ENUM('a') AS word, 1::TINYINT AS small, 1 AS x")
    update = (
        "WITH m AS (FROM birch_fit('t', features := 'x', group_by := '{0}')), "
        "s AS (SELECT 'b' AS word, 500 AS small, 1 AS x) SELECT {0} FROM birch_update('m', 's')"
    )
    assert column(con, update.format("word")).tolist() == ["a", "b"]
    refused(con, update.format("small"), '"small" of the model cannot hold')


def test_several_key_columns(con):
    points, truth = blobs(3600)
    region, year = np.arange(3600) % 2, np.arange(3600) // 1800
    create(con, "t", points + 6 * np.c_[region, year], **{"the region": region, "year": year})
    options = "group_by := ['the region', 'YEAR'], n_clusters := 3"
    found = labels(con, f"birch_cluster('t', {options})")
    assert (set(found), ari(truth + 3 * region + 6 * year, found + 3 * region + 6 * year)) == ({0, 1, 2}, 1)
    assert con.sql(f"FROM birch_fit('t', {options})").columns[:2] == ["the region", "year"]


def test_groups_that_are_tiny_or_unusable(con):
    con.execute("CREATE TABLE t AS FROM (VALUES ('a', 1), ('b', NULL), ('c', 2), ('c', 2)) v(g, x)")
    assert labels(con, "birch_cluster('t', group_by := 'g')").tolist() == [0, NULL, 0, 0]
    assert column(con, "SELECT n_rows FROM birch_fit('t', group_by := 'g')").tolist() == [1, 0, 2]
    con.execute("DELETE FROM t")
    for function in "birch_cluster", "birch_fit":
        assert records(con, f"FROM {function}('t', group_by := 'g')") == []


def test_more_models_than_fit_in_a_chunk(con):
    con.execute("CREATE TABLE t AS SELECT i // 2 AS g, i AS x FROM range(4400) r(i)")
    con.execute("CREATE TABLE m AS FROM birch_fit('t', group_by := 'g', n_clusters := 1, method := 'ward')")
    assert labels(con, "birch_predict('t', 'm')").tolist() == [0] * 4400


@pytest.mark.parametrize(
    ("bound", "message"), [("MAX_GROUPS", "over 50 groups"), ("MAX_GROUP_CELLS", "max_summaries")]
)
def test_the_bounds_are_refused_clearly(con, monkeypatch, bound, message):
    monkeypatch.setattr(scan, bound, 50)
    con.execute("CREATE TABLE t AS SELECT i % 60 AS g, i AS x FROM range(600) r(i)")
    refused(con, "FROM birch_cluster('t', group_by := 'g')", message)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("FROM birch_fit('t', group_by := 'method')", '"method".*Rename'),
        ("FROM cluster_profile('t', label := 'g', features := 'x', group_by := 'size')", '"size".*Rename'),
        (
            "WITH m AS (FROM birch_fit('t', group_by := 'size', features := 'x')), s AS (SELECT x FROM t) "
            "FROM birch_predict('s', 'm')",
            '"size"',
        ),
    ],
)
def test_key_columns_that_cannot_work_are_named(con, query, message):
    con.execute("CREATE TABLE t AS SELECT 1 AS g, 2 AS x, 'a' AS method, 'b' AS size")
    refused(con, query, message)
