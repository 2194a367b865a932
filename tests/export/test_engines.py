"""Exported models in the real engines, against birch_predict.

PostgreSQL runs only where DBCLUSTER_TEST_POSTGRES names a server's socket, as `.ci/with-postgres` does.
"""

import csv
import io
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import date, time
from pathlib import Path

import numpy as np
import pg8000.native
import pytest
import sqlglot
from sql_support import blobs, create, refused, rings, value

from dbcluster.export import query as layouts

WAREHOUSES = ["snowflake", "bigquery", "spark"]
ODD = 'it\'s "odd"; -- \\ :x %s ? {0}'
READ_VIEW = "SELECT * FROM v ORDER BY row_id"


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def in_the_shell(con, query, folder):
    con.execute(f"ATTACH '{folder}/plain.duckdb'; CREATE TABLE plain.later AS FROM later; DETACH plain")
    for script in f"CREATE VIEW v AS {query};", READ_VIEW:
        shell = [Path(sys.executable).parent / "duckdb", "-csv", "-bail", folder / "plain.duckdb"]
        done = subprocess.run(shell, input=script, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    names, *rows = csv.reader(io.StringIO(done.stdout))
    return names, [None if row[-1] == "NULL" else int(row[-1]) for row in rows]


def in_sqlite(con, query, folder):
    names, rows = con.table("later").columns, con.table("later").fetchall()
    with closing(sqlite3.connect(":memory:")) as other:
        other.execute(f"CREATE TABLE later ({', '.join(map(quoted, names))})")
        other.executemany(
            f"INSERT INTO later VALUES ({', '.join('?' * len(names))})",
            ([str(each) if isinstance(each, date | time) else each for each in row] for row in rows),
        )
        other.execute(f"CREATE VIEW v AS {query}")
        found = other.execute(READ_VIEW)
        return [each[0] for each in found.description], [row[-1] for row in found]


def in_postgres(con, query, folder):
    if not (socket := os.environ.get("DBCLUSTER_TEST_POSTGRES")):
        pytest.skip("needs a PostgreSQL server")
    later, text = con.table("later"), folder / "later.csv"
    types = [sqlglot.exp.DataType.build(str(kind), "duckdb").sql("postgres") for kind in later.types]
    later.project("translate(COLUMNS(*)::VARCHAR, '[]', '{}')").to_csv(str(text), header=False)
    with pg8000.native.Connection("postgres", unix_sock=socket) as other, text.open("rb") as stream:
        columns = ", ".join(f"{quoted(name)} {kind}" for name, kind in zip(later.columns, types, strict=True))
        other.run(f"CREATE TEMP TABLE later ({columns})")
        other.run("COPY later FROM STDIN (FORMAT csv)", stream=stream)
        other.run(f"CREATE TEMP VIEW v AS {query}")
        rows = other.run(READ_VIEW)
        return [each["name"] for each in other.columns], [row[-1] for row in rows]


ENGINES = {"duckdb": in_the_shell, "sqlite": in_sqlite, "postgres": in_postgres}


@pytest.fixture(params=[*ENGINES, "written out"])
def check(request, con, tmp_path, monkeypatch):
    """Fits `t`, exports the model for `later`, and returns the labels once they equal birch_predict's."""
    dialect = request.param
    if dialect == "written out":  # the warehouses' layout, as far as DuckDB can try it
        monkeypatch.setattr(layouts, "_by_lists", layouts._written_out)
        dialect = "duckdb"

    def checked(options="", later="FROM t", model=None, lacking=()):
        if request.param in lacking:
            pytest.skip("is refused, as another test shows")
        fit = model or f"FROM birch_fit('t'{options and ', ' + options})"
        con.execute(f"CREATE TABLE model AS {fit}")
        con.execute(f"CREATE TABLE later AS SELECT row_number() OVER () AS row_id, * FROM ({later})")
        expected = con.sql(
            "SELECT cluster_id FROM birch_predict('later', 'model') ORDER BY row_id"
        ).fetchall()
        query = value(con, f"FROM birch_to_sql('model', 'later', dialect := '{dialect}')")
        names, labels = ENGINES[dialect](con, query, tmp_path)
        assert names == [*con.table("later").columns, "cluster_id"]
        assert labels == [label for (label,) in expected]
        if request.param == "written out":
            for warehouse in WAREHOUSES:
                text = value(con, f"FROM birch_to_sql('model', 'later', '{warehouse}')")
                assert sqlglot.parse_one(text, warehouse).named_selects[-1] == "cluster_id"
        return set(labels)

    checked.written_out = request.param == "written out"
    return checked


def test_numbers_far_from_the_origin_with_gaps_and_odd_names(con, check):
    points, _ = blobs(spread=3)
    create(con, "t", **{ODD: 1e9 + points[:, 0], "order": (100 * points[:, 1]).astype(np.int32)})
    later = "FROM t UNION ALL VALUES (NULL, 1), (1e9, NULL), ('nan'::DOUBLE, 1), ('inf'::DOUBLE, 1)"
    assert check("n_clusters := 10, method := 'kmeans'", later) == {*range(10), None}


def test_categories_with_null_and_unseen_values(con, check):
    points, truth = blobs(spread=3)
    create(con, "t", points, plan=np.array([ODD, "é", None])[truth], tier=np.array(["a", "b"])[truth % 2])
    later = "FROM t UNION ALL SELECT x, y, 'new', NULL FROM t UNION ALL SELECT y, x, plan, 'b' FROM t"
    assert {0, 1, 2} <= check("features := ['x', 'y', 'plan', 'tier'], n_clusters := 3, noise := true", later)


def test_categories_alone(con, check):
    create(con, "t", plan=list("aabbc" * 20), tier=list("xxyyz" * 20))
    assert check("features := ['plan', 'tier'], n_clusters := 3") == {0, 1, 2}


def test_booleans_dates_and_times(con, check):
    con.execute("""
        CREATE TABLE t AS SELECT i % 2 = 0 AS flag, DATE '1960-01-01' + (i * 997 % 30011)::INT AS day,
            TIMESTAMP '2024-01-01' + to_seconds(i * i % 9973) AS moment,
            TIME '00:00' + to_minutes(i * 7) AS clock
        FROM range(500) numbers(i)
    """)
    options = "n_clusters := 8, method := 'kmeans', features := ['flag', 'day', 'moment'"
    assert len(check(options + ("]" if check.written_out else ", 'clock']"))) == 8


def test_logs_of_amounts_with_zeros_and_refunds(con, check):
    random = np.random.default_rng(0)
    spend = np.exp(random.normal(3, 2, 600)) * random.choice([1, 1, 1, 0, -1], 600)
    create(con, "t", spend=spend, age=random.normal(size=600))
    assert len(check("log_scale := ['spend'], n_clusters := 6, method := 'kmeans'")) == 6


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_missing_values_that_are_used(con, check, metric):
    points, _ = blobs(centres=[(9, 1, 2), (2, 9, 1), (1, 2, 9)])
    create(con, "t", points)
    later = (
        "SELECT if(y % 1 < 0.3, NULL, x) AS x, if(z % 1 < 0.3, 'inf', y) AS y, if(x > 9, NULL, z) AS z FROM t"
    )
    assert check(f"missing := 'use', n_clusters := 3, metric := '{metric}'", later) == {0, 1, 2, None}


def test_groups_with_their_own_scales_logs_and_categories(con, check):
    points, truth = blobs(1200, spread=2)
    group = np.arange(1200) % 4
    create(
        con,
        "plain",
        x=np.where(group == 0, np.exp(points[:, 0]), points[:, 0] * 10.0**group),
        y=points[:, 1],
        plan=np.array(list("abcdef"))[truth + group],
        shop=np.array([ODD, None, "c", "c"])[group],
        year=2020 + group // 3,
    )
    con.execute("CREATE TABLE t AS SELECT *, make_date(year, 1, 1) AS day, year > 2020 AS new FROM plain")
    options = "features := ['x', 'y', 'plan'], group_by := ['shop', 'year', 'day', 'new'], n_clusters := 3"
    later = (
        "FROM t UNION ALL SELECT * REPLACE ('c' AS shop) FROM t UNION ALL SELECT * REPLACE (1 AS year) FROM t"
    )
    assert check(options, later) == {0, 1, 2, None}


def test_the_sphere_across_the_date_line(con, check):
    points, _ = blobs(centres=[(180, 0), (-150, 60), (20, -40)], spread=4)
    create(con, "t", latitude=points[:, 1], longitude=(points[:, 0] + 180) % 360 - 180)
    later = (
        "FROM t UNION ALL SELECT 170 * random() - 85, 360 * random() - 180 FROM t UNION ALL SELECT 5, NULL"
    )
    assert check("metric := 'haversine', n_clusters := 3", later) == {0, 1, 2, None}


def test_noise_around_rings(con, check):
    create(con, "t", np.concatenate([rings(3000)[0], np.random.default_rng(0).uniform(-5, 5, (200, 2))]))
    assert {-1, 0, 1, 2} <= check("noise := true", "FROM t UNION ALL SELECT 3 * x, 3 * y FROM t LIMIT 4000")


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_vectors(con, check, metric):
    points, _ = blobs(200, np.random.default_rng(0).normal(size=(5, 384)), spread=4)
    create(con, "t", v=points.astype(np.float32))
    later = "FROM t UNION ALL SELECT NULL UNION ALL SELECT [0 FOR e IN v] FROM (FROM t LIMIT 1)"
    options = f"metric := '{metric}', n_clusters := 5, method := 'kmeans'"
    assert check(options, later, lacking=["sqlite"]) == {*range(5), None}


def test_thousands_of_prototypes(con, check):
    create(con, "t", np.random.default_rng(0).random((3000, 2)))
    assert len(check("n_clusters := 2000, method := 'ward'", "SELECT y AS x, x AS y FROM t LIMIT 300")) > 250


def test_a_model_of_format_1(con, check):
    data = Path(__file__).parent.parent / "data"
    stored = f"'{data}/format_1_rows.parquet'"
    rows = f"SELECT COLUMNS(lambda name: name NOT IN ('cluster_id', 'outlier_score')) FROM {stored}"
    assert len(check(later=rows, model=f"FROM '{data}/format_1_model.parquet'", lacking=["sqlite"])) > 1


def test_text_in_a_numeric_column_of_sqlite_is_missing_and_not_zero(con):
    create(con, "t", x=[0.0, 0.1, 9.0, 9.1, 9.2])
    con.execute("CREATE TABLE model AS FROM birch_fit('t', n_clusters := 2)")
    with closing(sqlite3.connect(":memory:")) as other:
        other.executescript("CREATE TABLE t (x TEXT); INSERT INTO t VALUES ('9.5'), (''), ('NA'), ('0')")
        rows = other.execute(value(con, "FROM birch_to_sql('model', 't', 'sqlite')")).fetchall()
    assert [label for _, label in rows] == [0, None, None, 1]


def test_what_cannot_be_expressed_is_refused_by_name(con):
    con.execute("""
        CREATE TABLE t AS SELECT [i, 1] AS v, i || ',5' AS price, TIME '10:00' + to_minutes(i) AS clock,
            ('POINT(1 ' || i || ')')::GEOMETRY AS place
        FROM range(50) numbers(i)
    """)
    for feature, dialect in ("v", "sqlite"), ("price", "duckdb"), ("clock", "spark"), ("place", "postgres"):
        con.execute(f"CREATE OR REPLACE TABLE model AS FROM birch_fit('t', features := ['{feature}'])")
        refused(con, f"FROM birch_to_sql('model', 't', '{dialect}')", f'cannot be exported: "{feature}"')
    refused(con, "FROM birch_to_sql('model', 't', 'oracle')", "dialect must be one of 'duckdb'")
    refused(con, "FROM birch_to_sql('model')", "source must be")


def test_the_command_prints_a_query_for_a_table_that_is_elsewhere(con, tmp_path):
    create(con, "t", blobs()[0])
    con.sql("FROM birch_fit('t')").to_parquet(str(tmp_path / "model.parquet"))
    command = [sys.executable, "-m", "dbcluster", "export", tmp_path / "model.parquet", 'far."my points"']
    query = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    con.execute('CREATE SCHEMA far; CREATE TABLE far."my points" AS SELECT 7 AS cluster_id, * FROM t')
    assert con.sql(query).fetchall() == con.sql("FROM birch_cluster('t')").fetchall()
