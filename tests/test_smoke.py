"""Each front end once. CI also runs this with the oldest dependencies, and on the newest Python."""

import subprocess
import sys

import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import dbcluster


@pytest.fixture
def points(con, tmp_path):
    con.execute("""
        CREATE TABLE points AS
        SELECT 10 * (i % 3) + sin(i) AS x, cos(7 * i) AS y, ['a', 'b', 'c'][i % 3 + 1] AS kind
        FROM range(600) t(i)
    """)
    for part in range(2):
        con.sql(f"FROM points LIMIT 300 OFFSET {300 * part}").to_parquet(
            str(tmp_path / f"part{part}.parquet")
        )
    con.table("points").to_csv(str(tmp_path / "points.csv"))


def command(*arguments, folder=None):
    return subprocess.run(
        [sys.executable, "-m", "dbcluster", *arguments], cwd=folder, capture_output=True, text=True
    )


@pytest.mark.usefixtures("points")
def test_sql(con):
    con.execute("""
        CREATE TABLE model AS FROM birch_fit('points', features := ['x', 'y', 'kind'], n_clusters := 3);
        CREATE TABLE labelled AS FROM birch_predict('points', 'model');
    """)
    ari = "SELECT value FROM cluster_validity('labelled', truth := 'kind') WHERE metric = 'ari'"
    assert con.sql(ari).fetchall() == [(1,)]
    assert con.sql("SELECT min(precision * recall) FROM cluster_explain('labelled')").fetchall() == [(1,)]
    assert len(con.sql("FROM cluster_examples('labelled', 2)").fetchall()) == 6
    [(query,)] = con.sql("FROM birch_to_sql('model', 'points')").fetchall()
    assert con.sql(query).fetchall() == con.sql("SELECT * EXCLUDE (outlier_score) FROM labelled").fetchall()


@pytest.mark.usefixtures("points")
def test_the_job_and_its_report(con, tmp_path):
    options = "--into", "out.parquet", "--n-clusters", "3", "--report", "out.html"
    done = command("label", "points.csv", *options, folder=tmp_path)
    assert done.returncode == 0, done.stderr
    assert len(con.read_parquet(str(tmp_path / "out.parquet")).select("kind, cluster_id").distinct()) == 3
    assert "<img" in (tmp_path / "out.html").read_text("utf-8")


def test_the_command_line_explains_itself():
    assert "--into" in command("label", "--help").stdout
    assert "Missing option '--into'" in command("label", "points.csv").stderr


@pytest.mark.usefixtures("points")
def test_dask(con, tmp_path):
    from distributed import Client

    with Client(processes=False, n_workers=1, dashboard_address="127.0.0.1:0") as client:
        summary = dbcluster.label(
            con, f"{tmp_path}/part*.parquet", f"{tmp_path}/out/", n_clusters=3, client=client
        )
    assert [cluster["size"] for cluster in summary.clusters] == [200] * 3


def test_the_estimator():
    points, truth = make_blobs(600, centers=[(0, 0), (20, 0), (0, 20)], random_state=0)
    assert adjusted_rand_score(truth, dbcluster.BirchChameleon().fit_predict(points)) == 1
