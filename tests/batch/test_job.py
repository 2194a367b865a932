import json
from pathlib import Path

import duckdb
import numpy as np
import pytest
from sklearn import metrics as reference

import dbcluster
from dbcluster import ClusterError, label
from dbcluster.db.names import identifier
from tests.batch.cases import OUTPUTS, ari, blobs, files, metrics, tables


def test_four_tables_agree_with_the_sql_functions(con):
    summary = label(con, "points", into="segments", truth="kind")
    assert tables(con) == ["points", *OUTPUTS]
    assert (summary.n_rows, summary.n_skipped, summary.n_clusters, summary.features) == (
        3000,
        0,
        3,
        ["x", "y"],
    )
    assert ari(con, "segments") == 1
    dbcluster.register(con)
    assert con.sql("FROM segments").fetchall() == con.sql("FROM birch_cluster('points')").fetchall()
    for output, query in {
        "model": "birch_fit('points')",
        "clusters": "cluster_profile('segments', truth := 'kind')",
        "metrics": "cluster_validity('segments', truth := 'kind')",
    }.items():
        ours, theirs = con.sql(f"FROM segments_{output}"), con.sql(f"FROM {query}")
        assert (ours.columns, ours.types, ours.fetchall()) == (
            theirs.columns,
            theirs.types,
            theirs.fetchall(),
        )


@pytest.mark.parametrize("keep", [None, ["id"]])
def test_metrics_use_the_models_features_and_scaling(con, keep):
    con.execute("CREATE TABLE wide AS SELECT id, x, 1000 * y AS y, id % 7 * 1e6 AS ignored FROM points")
    label(con, "wide", "first", features=["x", "y"], standardize=True)
    con.execute("DELETE FROM wide WHERE id % 3 = 2")
    summary = label(con, "wide", "second", model="first_model", keep=keep)
    rows = np.array(
        con.sql(
            "SELECT x, y, cluster_id FROM wide JOIN (SELECT id, cluster_id FROM second) USING (id)"
        ).fetchall()
    )
    points = rows[:, :2] / con.sql("SELECT scales FROM first_model").fetchall()[0][0]
    assert metrics(summary)["silhouette"] == pytest.approx(
        reference.silhouette_score(points, rows[:, 2]), 1e-4
    )
    assert metrics(summary)["davies_bouldin"] == pytest.approx(
        reference.davies_bouldin_score(points, rows[:, 2])
    )
    assert con.sql("FROM second_model").fetchall() == con.sql("FROM first_model").fetchall()
    assert con.sql("FROM second").columns == [*(keep or ["id", "x", "y", "ignored"]), "cluster_id"]


@pytest.mark.parametrize(
    "source",
    [
        "v", "main.points", "p.parquet", Path("p.parquet"), "p.csv", "p.csv.gz", "p.json", "p.txt",
        "parts/*.parquet", "parts", "parts/", ["parts/0.parquet", "parts/1.parquet"], "it's [odd].parquet",
        "SELECT * FROM points; -- all", "from 'p.csv'", "WITH a AS (FROM points) FROM a",
        lambda con: con.sql("FROM points"), lambda con: con.sql("FROM points").df(),
        lambda con: con.sql("FROM points").pl(), lambda con: con.sql("FROM points").to_arrow_table(),
    ],
)  # fmt: skip
def test_sources(con, source):
    Path("parts").mkdir()
    con.execute("""
        CREATE VIEW v AS FROM points;
        COPY points TO 'p.parquet'; COPY points TO 'it''s [odd].parquet'; COPY points TO 'p.csv';
        COPY points TO 'p.csv.gz'; COPY points TO 'p.json'; COPY points TO 'p.txt' (FORMAT csv);
        COPY (FROM points WHERE id < 1000) TO 'parts/0.parquet';
        COPY (FROM points WHERE id >= 1000) TO 'parts/1.parquet';
    """)
    if source == "parts":
        source = Path(source)
    label(con, source(con) if callable(source) else source, "segments")
    assert con.sql("SELECT id, x, y, kind FROM segments").fetchall() == con.sql("FROM points").fetchall()
    assert ari(con, "segments") == 1
    assert tables(con) == ["points", *OUTPUTS, "v"]


@pytest.mark.parametrize("ending", [".parquet", ".csv", ".tsv", ".csv.gz", ".json", ".jsonl"])
def test_files_are_siblings_and_the_model_is_parquet(con, ending):
    label(con, "points", f"new/out{ending}")
    expected = [
        f"new/out{ending}",
        f"new/out_clusters{ending}",
        f"new/out_metrics{ending}",
        "new/out_model.parquet",
    ]
    assert list(files()) == expected
    assert ari(con, f"'new/out{ending}'") == 1
    assert con.sql(f"SELECT sum(size) FROM 'new/out_clusters{ending}'").fetchall()[0] == (3000,)
    label(con, "points", "again", model="new/out_model.parquet")
    assert con.sql("FROM again").fetchall() == con.sql(f"FROM 'new/out{ending}'").fetchall()


def test_a_folder_is_marked_complete_and_never_loses_other_files(con):
    Path("out").mkdir()
    label(con, "points", "out/")
    label(con, "points", "out/", replace=True, n_clusters=2)
    assert sorted(path.name for path in Path("out").iterdir()) == ["_SUCCESS", "part-00000.parquet"]
    assert con.sql("SELECT count(DISTINCT cluster_id) FROM 'out/*.parquet'").fetchall()[0] == (2,)
    Path("out/notes.txt").write_text("mine")
    before = files()
    with pytest.raises(ClusterError, match="other than labelled parts"):
        label(con, "points", "out/", replace=True)
    assert files() == before


@pytest.mark.parametrize("name", ["my table", 'a"b', "it's", "x; DROP TABLE points; --", "select", "é.1 2"])
def test_odd_names(con, name):
    column = identifier(name)
    con.execute(
        f'CREATE SCHEMA "s.1"; CREATE TABLE {column} AS SELECT x AS {column}, y AS c0, kind FROM points'
    )
    label(con, name, f"{name} out", features=[name, "c0"], keep=[name, "kind"])
    label(con, column, f'"s.1".{column}')
    assert ari(con, identifier(f"{name} out")) == ari(con, f'"s.1".{column}') == 1
    assert con.sql(f'SELECT features FROM "s.1".{identifier(name + "_model")}').fetchall()[0] == (
        [name, "c0"],
    )
    assert "points" in tables(con)


def test_attached_and_temporary_destinations(con):
    con.execute("ATTACH 'other.duckdb' AS other")
    label(con, "points", "other.segments")
    label(con, "points", "temp.scratch")
    assert ari(con, "other.main.segments") == ari(con, "temp.main.scratch") == 1


@pytest.mark.parametrize(
    "columns",
    [
        "kind::ENUM('k0', 'k1', 'k2') AS e, md5(kind)::UUID AS u, {'A b': [kind], 'e': e, 'u': u} AS nested, "
        "MAP {kind: id} AS m, to_json(nested) AS j, kind::BLOB AS b, id % 2 = 0 AS flag, "
        "[kind, NULL]::VARCHAR[2] AS a, "
        "18446744073709551615::UBIGINT AS top_id, 170141183460469231731687303715884105727 - id AS big_id",
        "INTERVAL 400 YEAR + INTERVAL 90 HOUR AS gap, '0101'::BIT AS bits, "
        "'24:00:00'::TIME AS midnight, "
        "'12:00:00+02'::TIMETZ AS clock, 'infinity'::DATE AS day, '1900-01-02'::TIMESTAMP_S AS s, "
        "'2024-01-02'::TIMESTAMP_MS AS ms, '2024-01-02 03:04:05.123456789'::TIMESTAMP_NS AS ns, "
        "'2024-01-02 03:04:05+02'::TIMESTAMPTZ AS tz, 'infinity'::TIMESTAMPTZ AS never, NULL AS nothing",
        "union_value(n := id)::UNION(n BIGINT, t VARCHAR) AS either, {'n': id::HUGEINT << 110} AS nested",
    ],
)
def test_every_column_keeps_its_type_and_value(con, columns):
    con.execute(
        f"CREATE TABLE typed AS SELECT x::DECIMAL(9, 4) AS x, y::FLOAT AS y, kind, {columns} FROM points"
    )
    label(con, "typed", "segments", features=["x", "y"])
    fitting = "SELECT COLUMNS(lambda name: name <> 'big_id') FROM typed"  # Parquet holds 38 digits
    assert label(con, fitting, "segments.parquet", model="segments_model").n_rows == 3000
    kept, source = con.sql("SELECT * EXCLUDE (cluster_id) FROM segments"), con.sql("FROM typed")
    assert (kept.columns, kept.types) == (source.columns, source.types)
    assert kept.project("COLUMNS(*)::VARCHAR").fetchall() == source.project("COLUMNS(*)::VARCHAR").fetchall()
    assert ari(con, "segments") == 1


def test_parquet_keeps_the_digits_of_long_integers_or_refuses(con):
    source = "SELECT x, y, (id::HUGEINT << 100) + 1 AS long_id, md5_number(kind) AS hash_id FROM points"
    label(con, source, "out.parquet")
    digits = "SELECT long_id::VARCHAR, hash_id::VARCHAR FROM {}"
    assert (
        con.sql(digits.format("'out.parquet'")).fetchall() == con.sql(digits.format(f"({source})")).fetchall()
    )
    with pytest.raises(ClusterError, match=r"DECIMAL\(38"):
        label(
            con, "SELECT x, y, (1::HUGEINT << 126) - 1 + (1::HUGEINT << 126) AS id FROM points", "no.parquet"
        )


def test_late_decimals_are_not_rounded_to_a_guessed_type(con):
    Path("late.csv").write_text("x,y\n" + "1,2\n3,4\n" * 15000 + "1.6,2\n")
    con.execute("COPY (SELECT 1 AS x) TO 'a1.parquet'; COPY (SELECT 1.6::DOUBLE AS x) TO 'a2.parquet'")
    for source in "late.csv", "a?.parquet":
        label(con, source, "segments", replace=True, features=["x"])
        assert con.sql("SELECT count(*) FROM segments WHERE x = 1.6").fetchall()[0] == (1,)


def test_reader_options_pass_through(con):
    Path("p.csv").write_text("a|b\n1|-999\n2|5\n3|6\n")
    summary = label(
        con, "p.csv", "segments", read_options={"nullstr": ["-999"], "names": ["it's", "b"], "header": True}
    )
    assert (summary.features, summary.n_skipped) == (["it's", "b"], 1)


def test_groups_keep_their_types_and_unseen_ones_get_no_label(con):
    con.execute("""
        CREATE TABLE stores AS
        FROM points, (VALUES (7, DATE '2024-01-02'), (NULL, DATE '2024-01-03')) AS t(store, day)
    """)
    summary = label(con, "stores", "segments", group_by=["store", "day"], truth="kind")
    assert summary.n_clusters == 6
    keys = con.sql("SELECT DISTINCT store, day FROM stores ORDER BY ALL").fetchall()
    for output in OUTPUTS:
        assert con.sql(f"SELECT DISTINCT store, day FROM {output} ORDER BY ALL").fetchall() == keys
    assert con.sql("SELECT value FROM segments_metrics WHERE metric = 'ari'").fetchall() == [(1,), (1,)]
    summary = label(con, "SELECT * REPLACE (store + 1 AS store) FROM stores", "later", model="segments_model")
    assert (summary.n_rows, summary.n_skipped) == (6000, 3000)
    assert "2024-01-03" in summary.to_json()


def test_weights_vectors_and_skipped_rows(con):
    source = "SELECT CASE WHEN id >= 10 THEN [x, y] END AS v, 2 AS n, kind FROM points"
    summary = label(con, source, "segments", weight="n")
    assert (summary.n_rows, summary.n_skipped) == (3000, 10)
    assert sum(row["size"] for row in summary.clusters) == 2 * 2990
    assert "10 skipped" in repr(summary)
    assert json.loads(summary.to_json())["features"] == ["v"]


@pytest.mark.parametrize("rows", [0, 1])
def test_tiny_sources(con, rows):
    summary = label(con, f"FROM points LIMIT {rows}", "segments")
    assert (
        summary.n_rows
        == summary.n_clusters
        == rows
        == con.sql("SELECT count(*) FROM segments").fetchall()[0][0]
    )
    assert f"{rows} written" in repr(summary)
    assert con.sql("FROM segments_clusters").columns[0] == "cluster_id"


def test_a_read_only_database_can_be_labelled_into_files(folder):
    with duckdb.connect("shop.duckdb") as con:
        con.execute(f"CREATE TABLE points AS {blobs(900)}")
    with duckdb.connect("shop.duckdb", read_only=True) as con:
        with pytest.raises(ClusterError, match="read-only"):
            label(con, "points", "segments")
        assert label(con, "points", "segments.parquet").n_rows == 900


@pytest.mark.parametrize(
    ("source", "into", "options", "message"),
    [
        ("nowhere", "segments", {}, "nowhere does not exist"),
        ("none/*.parquet", "out.parquet", {}, "No files found"),
        ("points", "out.xlsx", {}, "no schema out"),
        ("points", "a/out.xlsx", {}, "format of"),
        ("points", "s3://bucket/out.parquet", {}, "local path"),
        ("points", "segments", {"keep": ["knd"]}, 'Did you mean "kind"'),
        ("points", "segments", {"n_cluster": 3}, "no option n_cluster"),
        ("points", "segments", {"model": "points"}, "is no model"),
        ("points", "segments", {"model": "points", "n_clusters": 2}, "own options"),
        ("points", "segments", {"read_options": {"skip": 1}}, "for files"),
        ("SELECT *, 1 AS cluster_id FROM points", "segments", {}, "already has"),
        ("SELECT *, 1 AS size FROM points", "segments", {"group_by": "size"}, "column of the outputs"),
        (
            "SELECT if(id % 2 = 0, x, NULL) AS x, if(id % 2 = 1, y, NULL) AS y FROM points",
            "segments",
            {},
            "No row can be clustered",
        ),
        ("SELECT 1; DROP TABLE points", "segments", {}, "one SELECT"),
        (
            "SELECT x, CASE WHEN id = 2999 THEN error('broken') END::INT AS y FROM points",
            "o.csv",
            {},
            "broken",
        ),
    ],
)
def test_refusals_leave_nothing(con, source, into, options, message):
    with pytest.raises(ClusterError, match=message):
        label(con, source, into, **options)
    assert (tables(con), list(Path().iterdir())) == (["points"], [])


def test_the_summary_has_the_notes_and_each_groups_verdict(con):
    con.execute("""
        CREATE TABLE shops AS
        SELECT i AS row_id, i % 3 AS shop, if(shop = 0, i / 900, 9 * (i % 2) + sin(i)) AS x
        FROM range(900) t(i)
    """)
    summary = dbcluster.label(con, "shops", "split", group_by="shop", n_clusters=2)
    assert "row_id" in summary.notes[0]
    apart, sliced = summary.notes[-2:]
    assert apart == "Verdict: the clusters are plainly apart. (2 of 3 groups)"
    assert "slices of one cloud" in sliced
    assert "Verdict   the clusters are plainly apart." in str(summary)
