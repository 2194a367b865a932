"""Sources that can be read only once, that change, or that lie among other files."""

import os
import threading
from pathlib import Path

import pytest
from fsspec import filesystem
from pyarrow.dataset import dataset

from dbcluster import ClusterError, label, register
from dbcluster.batch.file_types import format_of
from dbcluster.batch.local import LocalJob
from tests.batch.cases import ari, files, run, tables


def count(con, rows):
    return con.sql(f"SELECT count(*) FROM {rows}").fetchall()[0][0]


def test_standard_input_gives_all_its_rows(con):
    con.execute("COPY points TO 'p.csv'")
    Path("good.csv").write_text("old")
    done = run("label", "/dev/stdin", "--into", "good.csv", "--replace", input=Path("p.csv").read_text())
    assert done.returncode == 0, done.stderr
    assert (count(con, "'good.csv'"), ari(con, "'good.csv'")) == (3000, 1)


@pytest.mark.parametrize("source", ["pipe.csv", "FROM read_csv('pipe.csv')"])
def test_a_named_pipe_gives_all_its_rows(con, source):
    con.execute("COPY points TO 'p.csv'; CREATE TABLE segments (old INT)")
    os.mkfifo("pipe.csv")
    threading.Thread(
        target=Path("pipe.csv").write_text, args=[Path("p.csv").read_text()], daemon=True
    ).start()
    assert label(con, source, "segments", replace=True).n_rows == 3000
    assert ari(con, "segments") == 1


@pytest.mark.parametrize("source", [None, "stream", "FROM stream WHERE id >= 0", "over_stream"])
def test_an_arrow_stream_gives_all_its_rows(con, source):
    stream = con.sql("FROM points").to_arrow_table().to_reader(500)
    if source:
        con.register("stream", stream).execute("CREATE TEMP VIEW over_stream AS FROM stream")
    assert label(con, source or stream, "out.csv", progress=True).n_rows == 3000
    assert con.sql("SELECT n_rows FROM 'out_model.parquet'").fetchall() == [(3000,)]
    assert ari(con, "'out.csv'") == 1


@pytest.mark.parametrize(
    "source",
    ["FROM points USING SAMPLE 500 ROWS", "SELECT avg(x) AS x, avg(y) AS y FROM points GROUP BY id % 300"],
)
def test_samples_and_aggregates_are_run_once(con, source):
    label(con, source, "segments", n_clusters=1)
    mean = con.sql("SELECT avg(x), avg(y) FROM segments").fetchall()[0]
    register(con)
    query = """SELECT weighted_avg(centroid[1], n), weighted_avg(centroid[2], n)
        FROM birch_summaries('segments_model')"""
    assert con.sql(query).fetchall()[0] == pytest.approx(mean)


@pytest.mark.parametrize("source", ["p.parquet", "FROM 'p.parquet'"])
@pytest.mark.parametrize("into", ["segments", "temp.segments", "out.csv"])
@pytest.mark.parametrize(
    "change", ["SELECT * REPLACE (x + (id = 7)::INT AS x) FROM points", "FROM points LIMIT 2999"]
)
def test_a_file_that_changes_between_scans_fails_the_job(con, monkeypatch, change, into, source):
    con.execute(f"COPY points TO 'p.parquet'; COPY ({change}) TO 'next.parquet'")
    con.execute("SET enable_external_file_cache = false")
    fit = LocalJob.fit

    def fit_and_change(*arguments):
        models = fit(*arguments)
        os.replace("next.parquet", "p.parquet")
        return models

    monkeypatch.setattr(LocalJob, "fit", fit_and_change)
    with pytest.raises(ClusterError, match="source changed"):
        label(con, source, into)
    assert (tables(con), list(files())) == (["points"], ["p.parquet"])


def test_a_random_query_fails_the_job(con):
    with pytest.raises(ClusterError, match="source changed"):
        label(con, "SELECT x + random() AS x FROM points", "segments")
    assert tables(con) == ["points"]


@pytest.mark.parametrize("source", ["_in/", "_in/**/*.parquet"])
def test_a_folder_is_read_without_its_writers_leftovers(con, source):
    for name in "a", "deep/b", "_temporary/0/c", ".hidden/d", "deep/_e", "._a":
        Path("_in", name).parent.mkdir(parents=True, exist_ok=True)
        con.execute(f"COPY (FROM points LIMIT 300) TO '_in/{name}.parquet'")
    assert label(con, source, "segments").n_rows == dataset("_in").count_rows() == 600


def test_the_files_behind_a_url_decide_the_format(con):
    store = filesystem("memory")
    con.register_filesystem(store)
    con.execute("COPY points TO 'memory://bucket/events/a.parquet'")
    store.pipe("bucket/events/_SUCCESS", b"")
    try:
        assert label(con, "memory://bucket/events/*", "segments").n_rows == 3000
    finally:
        store.rm("bucket", recursive=True)
    assert format_of("https://example.com/a.parquet?X-Amz-Signature=b.csv").kind == "parquet"
