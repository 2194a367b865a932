"""The recipes of docs/clients.md, against the real packages."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import dbcluster

CREATE = (
    "CREATE TABLE points AS "
    "SELECT i AS id, 10 * (i % 3 = 0)::INT + sin(i) AS x, cos(7 * i) AS y FROM range(900) t(i)"
)
SIZES = (
    "SELECT count(*) FROM birch_cluster('points', n_clusters := 2) GROUP BY cluster_id ORDER BY cluster_id"
)


@pytest.fixture
def columns():
    rng = np.random.default_rng(0)
    x = np.append(np.repeat([0.0, 10.0], [200, 100]) + rng.random(300), np.nan)
    return {"id": np.arange(301), "x": x, "y": rng.random(301)}


@pytest.fixture
def engine(tmp_path):
    from_engine = pytest.importorskip("duckdb_engine", reason="needs duckdb-engine")
    from sqlalchemy import create_engine

    path = tmp_path / "shop.duckdb"
    engine = create_engine(
        f"duckdb:///{path}", creator=lambda: from_engine.ConnectionWrapper(dbcluster.connect(path))
    )
    yield engine
    engine.dispose()


def test_pandas_in_and_out(con, columns):
    frame = pd.DataFrame(columns)  # noqa: F841 (DuckDB finds it by name)
    labelled = con.sql("FROM birch_cluster('frame', n_clusters := 2)").df()
    assert list(labelled.columns) == ["id", "x", "y", "cluster_id"]
    assert labelled.cluster_id.fillna(-9).tolist() == [0] * 200 + [1] * 100 + [-9]


@pytest.mark.parametrize("kind", [pl.DataFrame, pl.LazyFrame])
def test_polars_in_and_out(con, columns, kind):
    con.register("frame", kind(columns))
    labelled = con.sql("FROM birch_cluster('frame', n_clusters := 2)").pl()
    assert labelled["cluster_id"].to_list() == [0] * 200 + [1] * 100 + [None]


def test_sqlalchemy_registers_each_pooled_connection(engine):
    from sqlalchemy import text

    with engine.begin() as connection:
        connection.execute(text(CREATE))
    with engine.connect() as one, engine.connect() as other:
        assert one.execute(text(SIZES)).all() == [(600,), (300,)]
        bound = text("SELECT max(cluster_id) FROM birch_cluster('points', n_clusters := :k)")
        assert other.execute(bound, {"k": 4}).scalar() == 3
    assert pd.read_sql(text(SIZES), engine).iloc[:, 0].tolist() == [600, 300]


def test_jupysql_runs_cells_over_the_engine(engine, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("PLOOMBER_STATS_ENABLED", "false")
    pytest.importorskip("sql.magic", reason="needs jupysql")
    from IPython.core.interactiveshell import InteractiveShell

    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # a shell replaces it
    shell = InteractiveShell(user_ns={"engine": engine})
    named = "SELECT count(*) FROM birch_cluster('points', features := ['x', 'y'], method := 'ward')"
    for cell in (
        "%load_ext sql",
        "%sql engine",
        f"%sql {CREATE}",
        f"%%sql sizes <<\n{SIZES}",
        f"%%sql n <<\n{named}",
    ):
        shell.run_cell(cell).raise_error()
    assert [tuple(row) for row in shell.user_ns["sizes"]] == [(600,), (300,)]
    assert shell.user_ns["n"][0][0] == 900


def test_the_core_imports_no_optional_package():
    """pandas is not listed, since PyArrow imports it wherever it is installed."""
    optional = [
        "dask",
        "distributed",
        "dbt",
        "IPython",
        "jinja2",
        "matplotlib",
        "polars",
        "sklearn",
        "sqlalchemy",
    ]
    script = (
        "import sys, dbcluster, dbcluster.report\n"
        "dbcluster.connect()\n"
        f"print(*sorted(sys.modules.keys() & {optional}), end='')"
    )
    done = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True)
    assert done.stdout == ""
