import os
import resource
import signal
import subprocess
import sys
import threading
from pathlib import Path

import duckdb
import polars
import pytest
from pyarrow.dataset import dataset

from dbcluster import ClusterError, label
from tests.batch.cases import OUTPUTS, ari, blobs, environment, files, run, tables

NEVER_READ = "SELECT x, error('the source was read')::DOUBLE AS y FROM points"
FAILS_IN_WRITING = "SELECT x, y, CASE WHEN id = 2999 THEN error('broken') END::DATE AS day FROM points"

# The command line, which signals itself at the nth call of a function.
SIGNALLED = """
import os, pkgutil, sys, threading
from dbcluster.cli import main

owner, name, nth, number, delay = sys.argv[1:6]
del sys.argv[1:6]
owner, calls = pkgutil.resolve_name(owner), []
original = getattr(owner, name)

def signalling(*arguments):
    calls.append(None)
    if len(calls) == int(nth):
        (timer := threading.Timer(float(delay), os.kill, (os.getpid(), int(number)))).start()
        if not float(delay):
            timer.join()
    return original(*arguments)

setattr(owner, name, signalling)
main()
"""
FITTING = "dbcluster.ingest.scan:Scan", "add", "2"
WRITING = "dbcluster.pipeline.label:TableLabeller", "labels", "4"
JUDGING = "dbcluster.pipeline.assess:TableAssessment", "metrics", "1"
COMMITTING = "dbcluster.batch.session:Session", "commit", "2"  # the reader ends first


def contents(con):
    return {
        name: con.sql(f"SELECT count(*), sum(hash(t)) FROM {name} AS t").fetchall() for name in tables(con)
    }


@pytest.fixture
def shop(folder):
    """A database and files with the outputs of an earlier job. Returns a probe of both."""
    with duckdb.connect("shop.duckdb") as con:
        con.execute(f"CREATE TABLE points AS {blobs(300_000)}")
        for into in "segments", "segments.parquet":
            label(con, "FROM points LIMIT 100", into)

    def state():
        with duckdb.connect("shop.duckdb") as con:
            return contents(con), {path.name: path.read_bytes() for path in folder.glob("*.parquet")}

    return state


def replacing(into):
    return (
        "label",
        "points",
        "--database",
        "shop.duckdb",
        "--into",
        into,
        "--replace",
        "--max-summaries",
        "200",
    )


def signalled(moment, number, arguments, delay=0):
    command = [sys.executable, "-c", SIGNALLED, *moment, str(int(number)), str(delay), *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=environment(), timeout=90)


@pytest.mark.parametrize(
    ("moment", "into"), [(WRITING, "segments"), (COMMITTING, "segments"), (WRITING, "segments.parquet")]
)
def test_kill_leaves_the_earlier_outputs(shop, moment, into):
    before = shop()
    assert signalled(moment, signal.SIGKILL, replacing(into)).returncode == -signal.SIGKILL
    assert shop() == before
    with duckdb.connect("shop.duckdb") as con:
        label(con, "FROM points LIMIT 100", into, replace=True)
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize(
    ("moment", "into"),
    [
        (FITTING, "segments"),
        (WRITING, "segments"),
        (WRITING, "segments.parquet"),
        (JUDGING, "segments.parquet"),
    ],
)
def test_ctrl_c_stops_quietly_and_tidies_up(shop, moment, into):
    before = shop()
    done = signalled(moment, signal.SIGINT, replacing(into))
    assert (done.returncode, done.stdout, done.stderr.strip()) == (130, "", "")
    assert shop() == before
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("options", [[], ["--model", "segments_model.parquet"]])
def test_ctrl_c_stops_a_source_that_yields_no_more_rows(shop, options):
    endless = "SELECT i AS x, i AS y FROM range(1::BIGINT << 50) AS t(i) WHERE i < 400000 OR hash(i) = 1"
    arguments = ["label", endless, "--into", "out.parquet", *options]
    done = signalled(("dbcluster.batch.progress:Phases", "advance", "2"), signal.SIGINT, arguments, delay=0.5)
    assert (done.returncode, done.stderr.strip()) == (130, "")
    assert not list(Path().glob("*out*"))


@pytest.mark.parametrize("in_transaction", [False, True])
def test_the_connection_works_after_ctrl_c_inside_a_query(con, monkeypatch, in_transaction):
    def endless(session, *_):
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        session.spool("FROM range(1::BIGINT << 50) WHERE hash(range) = 1")

    monkeypatch.setattr("dbcluster.batch.plan.Plan.of", endless)
    con.execute("SET threads = 1; BEGIN" if in_transaction else "SET threads = 1")
    with pytest.raises(KeyboardInterrupt) as caught:
        label(con, "points", "segments.parquet")
    if "aborted" in str(getattr(caught.value, "__notes__", "")):
        with pytest.raises(duckdb.TransactionException):
            tables(con)
        con.rollback()
    elif in_transaction:
        con.commit()
    assert (tables(con), files()) == (["points"], {})


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_after_the_publication_leaves_the_status_at_success(shop, number):
    printing = "dbcluster.batch.outcome:Summary", "__repr__", "1"
    assert signalled(printing, number, replacing("segments.parquet")).returncode == 0
    query = "SELECT n_rows, count(*) FROM 'segments_model.parquet', 'segments.parquet' GROUP BY ALL"
    assert duckdb.sql(query).fetchall() == [(300_000, 300_000)]


@pytest.mark.parametrize("into", ["segments", "segments.parquet"])
def test_a_full_disk_leaves_the_earlier_outputs(shop, into):
    before = shop()
    done = run(*replacing(into), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20)))
    assert done.returncode == 1
    assert "File too large" in done.stderr
    assert "Traceback" not in done.stderr
    assert shop() == before
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("taken", OUTPUTS)
def test_any_existing_output_is_refused_before_any_work(con, taken):
    con.execute(f"CREATE TABLE {taken.upper()} (a INT)")
    Path(f"{taken}.parquet").write_text("mine")
    for into in "segments", "segments.parquet":
        with pytest.raises(ClusterError, match=f"{taken}.* already exists"):
            label(con, NEVER_READ, into)


@pytest.mark.parametrize("into", ["segments", "segments.parquet", "segments/"])
def test_replace_survives_a_failure(con, into):
    label(con, "points", into, n_clusters=2)
    before = contents(con), files()
    with pytest.raises(ClusterError, match="broken"):
        label(con, FAILS_IN_WRITING, into, replace=True)
    assert (contents(con), files()) == before
    assert label(con, "points", into, replace=True).n_clusters == 3


@pytest.mark.parametrize(
    ("source", "into"),
    [
        ("points", "points"),
        ("POINTS", "memory.main.points"),
        ("v", "points"),
        ("old_model", "old"),
        ("SELECT x, y FROM v WHERE id > 5", "points"),
        (lambda con: con.sql("FROM points"), "points"),
        ("in/a.parquet", "in/../in/a.parquet"),
        ("link.parquet", "in/a.parquet"),
        ("in/*.parquet", "in/new.parquet"),
        ("**/*.parquet", "out/"),
        ("in/", "in/deep/new.parquet"),
        ("file_view", "in/a.parquet"),
        ("FROM read_parquet('in/*')", "in/a.parquet"),
        (lambda con: con.read_parquet("in/a.parquet"), "in/a.parquet"),
        ("FROM file_macro()", "in/a.parquet"),
        ("hard.parquet", "in/a.parquet"),
        ("FROM read_parquet('in')", "in/a.parquet"),
        (lambda con: Path("in/a.parquet").absolute().as_uri(), "in/a.parquet"),
        (lambda con: f"FROM '{Path('in/a.parquet').absolute().as_uri()}'", "in/a.parquet"),
        (lambda con: con.execute("SET file_search_path = 'in'") and "FROM 'a.parquet'", "in/a.parquet"),
        (lambda con: dataset("in"), "in/a.parquet"),
        (lambda con: dataset("in").scanner().to_reader(), "in/a.parquet"),
        (lambda con: con.register("d", dataset("in")) and "FROM d", "in/a.parquet"),
        (lambda con: polars.scan_parquet("in/a.parquet"), "in/a.parquet"),
        ("FROM read_parquet(getvariable('p'))", "in/a.parquet"),
        ("FROM read_parquet('in/a.par' || 'quet')", "in/a.parquet"),
        ("FROM query('FROM inner_view')", "in/a.parquet"),
        ("SELECT x / (SELECT max(id) FROM old_model) AS x FROM points", "old"),
    ],
)
def test_the_destination_is_never_the_source(con, source, into):
    Path("in").mkdir()
    Path("link.parquet").symlink_to("in/a.parquet")
    con.execute("""
        CREATE VIEW v AS FROM points; CREATE TABLE old_model AS FROM points; COPY points TO 'in/a.parquet';
        CREATE VIEW inner_view AS FROM 'in/a.parquet'; CREATE VIEW file_view AS FROM inner_view;
        CREATE MACRO file_macro() AS TABLE FROM file_view;
        SET VARIABLE p = 'in/a.parquet';
    """)
    os.link("in/a.parquet", "hard.parquet")
    source = source(con) if callable(source) else source
    before = contents(con), files()
    with pytest.raises(ClusterError, match="ould change the source"):
        label(con, source, into, replace=True, keep="x")
    assert (contents(con), files()) == before


@pytest.mark.parametrize(
    "source",
    [
        "SELECT x * 2 / 3 AS x, y, split_part(kind, '.', 1) AS k FROM 'p.csv'",
        "listed",
        lambda con: con.read_parquet("p.parquet"),
        lambda con: con.sql("FROM points").pl(),
        lambda con: dataset("p.parquet"),
    ],
)
def test_a_source_whose_files_are_known_may_replace_others(con, source):
    con.execute("""
        COPY points TO 'p.csv'; COPY points TO 'p.parquet';
        CREATE VIEW listed AS FROM read_parquet(['p.parquet']);
    """)
    Path("out.parquet").write_text("old")
    label(con, source(con) if callable(source) else source, "out.parquet", replace=True)
    assert ari(con, "'out.parquet' POSITIONAL JOIN (SELECT kind AS known FROM points)", "known") == 1


def test_a_model_is_replaced_only_by_the_whole_of_itself(con):
    label(con, "points", "segments", group_by="kind")
    label(con, "points", "segments", model="segments_model", replace=True)
    with pytest.raises(ClusterError, match="would change the source"):
        label(con, "points", "segments", model="FROM segments_model WHERE kind = 'k0'", replace=True)
    assert con.sql("SELECT count(*) FROM segments_model").fetchall() == [(3,)]


@pytest.mark.parametrize("in_transaction", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        "SET enable_progress_bar = true; SET lock_configuration = true",
        "SET enable_external_access = false",
    ],
)
def test_a_restricted_connection_writes_tables(con, settings, in_transaction):
    con.execute(settings + "; BEGIN" * in_transaction)
    label(con, "points", "segments")
    if "external" in settings:
        with pytest.raises(ClusterError, match="disabled"):
            label(con, "points", "segments.parquet")
    if in_transaction:
        con.execute("COMMIT")
    assert ari(con, "segments") == 1


@pytest.mark.parametrize("end", ["COMMIT", "ROLLBACK"])
def test_the_callers_transaction_is_left_to_the_caller(con, end):
    con.execute("SET preserve_insertion_order = false; BEGIN")
    con.execute(f"CREATE TABLE fresh AS {blobs(300_000)}")
    summary = label(
        con, "SELECT x, y, any_value(kind) AS kind FROM fresh GROUP BY ALL", "segments", n_clusters=3
    )
    assert summary.n_rows > 299_000
    assert con.sql("SELECT count(DISTINCT (kind, cluster_id)) FROM segments").fetchall()[0] == (3,)
    assert tables(con.cursor()) == ["points"]
    con.execute(end)
    assert tables(con) == (["fresh", "points", *OUTPUTS] if end == "COMMIT" else ["points"])


@pytest.mark.parametrize("failure", [ClusterError("late"), KeyboardInterrupt()])
def test_a_late_failure_leaves_the_callers_transaction_as_it_was(con, monkeypatch, failure):
    def fail(self):
        raise failure

    label(con, "points", "segments")
    con.execute("BEGIN; DELETE FROM points WHERE id < 5")
    before = contents(con)
    monkeypatch.setattr("dbcluster.pipeline.assess.TableAssessment.metrics", fail)
    with pytest.raises(type(failure)) as caught:
        label(con, "points", "segments", replace=True)
    assert "aborted" not in str(caught.value)
    con.execute("COMMIT")
    assert contents(con) == before


def test_an_error_says_that_it_aborted_the_callers_transaction(con):
    con.execute("BEGIN; DELETE FROM points WHERE id < 5")
    with pytest.raises(ClusterError, match=r"(?s)broken.*aborted your open transaction"):
        label(con, FAILS_IN_WRITING, "segments")
    con.execute("ROLLBACK")
    assert tables(con) == ["points"]
    label(con, "points", "segments")
    assert ari(con, "segments") == 1


def test_ctrl_c_while_rows_are_summarised_stops_the_scan_too(shop):
    endless = "SELECT i AS x, i AS y FROM range(1::BIGINT << 50) AS t(i) WHERE i < 400000 OR hash(i) = 1"
    arguments = ["label", endless, "--into", "out.parquet"]
    done = signalled(("dbcluster.pipeline.fit:Fit", "add", "4"), signal.SIGINT, arguments)
    assert (done.returncode, done.stderr.strip()) == (130, "")
