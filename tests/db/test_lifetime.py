"""Long-lived processes: many calls, many threads, cancelled queries, forks."""

import gc
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import numpy as np
import psutil
import pytest

import dbcluster
from dbcluster.db import runs

SIZES = "SELECT count(*) FROM birch_cluster('t', n_clusters := 3) GROUP BY cluster_id"


def stripes(rows):
    x, y = "10 * (i % 3) + hash(i) % 1000 / 1000", "hash(-i) % 1000 / 1000"
    return f"SELECT i, {x} AS x, {y} AS y FROM range({rows}) r(i)"


def with_stripes(con, rows=3000):
    con.execute(f"CREATE TEMP VIEW t AS SELECT x, y FROM ({stripes(rows)})")
    return con


def finds_the_stripes(con, rows=3000):
    return con.sql(SIZES).fetchall() == [(rows // 3,)] * 3


def threads_end(before):
    for _ in range(300):
        if psutil.Process().num_threads() <= before:
            return True
        time.sleep(0.1)
    return False


def test_finished_limited_failed_and_abandoned_calls_leave_nothing(con):
    with_stripes(con, 9000)

    def calls(count):
        for _ in range(count):
            con.execute("FROM birch_cluster('t', 0.3)").fetchall()
            con.execute("FROM birch_cluster('t', 0.3) LIMIT 1").fetchall()
            con.execute("FROM birch_cluster('t', 0.3)").fetchone()
            with pytest.raises(duckdb.Error, match="stop here"):
                con.execute("SELECT error('stop here' || cluster_id) FROM birch_cluster('t', 0.3)").fetchall()
        gc.collect()
        sys._clear_type_cache()  # it keeps thousands of attribute names that C code has looked up
        return len(runs._entries), sys.getallocatedblocks(), psutil.Process().num_threads()

    before, after = calls(10), calls(40)
    assert after[0] == before[0]
    assert after[1] - before[1] < 800
    assert threads_end(before[2])


def test_closed_connections_leave_nothing():
    gc.collect()
    before = set(runs._entries)
    for _ in range(5):
        with dbcluster.connect() as con:
            assert finds_the_stripes(with_stripes(con))
    del con
    gc.collect()
    assert set(runs._entries) <= before


def test_a_cancelled_query_leaves_the_connection_usable(con):
    con.execute(f"CREATE VIEW endless AS {stripes(10**12)}")
    assert finds_the_stripes(with_stripes(con))
    threads, entries = psutil.Process().num_threads(), len(runs._entries)
    for _ in range(3):
        timer = threading.Timer(0.3, con.interrupt)
        timer.start()
        with pytest.raises(duckdb.InterruptException):
            con.execute("FROM birch_cluster('endless', features := ['x', 'y'])").fetchall()
        timer.join()
    assert threads_end(threads)
    assert finds_the_stripes(con)
    assert len(runs._entries) <= entries


def test_a_result_that_is_being_read_keeps_its_model(con):
    con.execute(f"CREATE TABLE big AS {stripes(600_000)}")
    reader = con.sql(
        "SELECT i, cluster_id FROM birch_cluster('big', 0.3, features := ['x', 'y'])"
    ).to_arrow_reader(2048)
    batches = [reader.read_next_batch()]
    for _ in range(30):
        with con.cursor() as other:
            dbcluster.register(other)
            with_stripes(other, 300).execute("FROM birch_cluster('t')").fetchone()
    gc.collect()
    batches.extend(reader)
    i, label = (np.concatenate([batch[name].to_numpy() for batch in batches]) for name in ("i", "cluster_id"))
    assert len(i) == 600_000
    assert np.array_equal(label, label[:3][i % 3])
    assert len(set(label[:3])) == 3


def test_threads_with_their_own_cursors(con):
    def work(number):
        rows = 30_000 * (number + 1)
        with con.cursor() as cursor:
            dbcluster.register(cursor)
            with_stripes(cursor, rows)
            return all(finds_the_stripes(cursor, rows) for _ in range(2))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4)))


@pytest.mark.parametrize("closed", [0, 1])
def test_two_connections_to_one_file_close_in_any_order(tmp_path, closed):
    connections = [with_stripes(dbcluster.connect(tmp_path / "shop.duckdb")) for _ in range(2)]
    assert all(map(finds_the_stripes, connections))
    connections.pop(closed).close()
    gc.collect()
    assert finds_the_stripes(connections[0])
    connections[0].close()
    with dbcluster.connect(tmp_path / "shop.duckdb") as again:
        assert finds_the_stripes(with_stripes(again))


@pytest.mark.parametrize(("end", "rows"), [("COMMIT", 3000), ("ROLLBACK", 0)])
def test_registering_inside_a_transaction(end, rows):
    with duckdb.connect() as con:
        con.execute("CREATE TABLE t (x DOUBLE, y DOUBLE); BEGIN")
        con.execute(f"INSERT INTO t SELECT x, y FROM ({stripes(3000)})")
        con.execute("FROM t").fetchone()
        for _ in range(2):
            dbcluster.register(con)
            assert finds_the_stripes(con)
        con.execute(end)
        dbcluster.register(con)
        assert con.sql("SELECT count(*) FROM birch_cluster('t')").fetchall() == [(rows,)]


def test_a_locked_down_database():
    with dbcluster.connect(config={"enable_external_access": False, "lock_configuration": True}) as con:
        assert finds_the_stripes(with_stripes(con))


def cluster_anew(rows):
    with dbcluster.connect() as con:
        return finds_the_stripes(with_stripes(con, rows), rows)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_workers():
    assert cluster_anew(300_000)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(cluster_anew, [300_000] * 2).get(120) == [True, True]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_ends_an_endless_scan():
    script = f"""
import dbcluster
con = dbcluster.connect()
con.execute("SET enable_progress_bar = false")
con.execute("CREATE VIEW warm AS {stripes(300_000)}; CREATE VIEW endless AS {stripes(10**12)}")
con.execute("FROM birch_fit('warm', features := ['x', 'y'])").fetchall()
print("ready", flush=True)
try:
    con.execute("FROM birch_cluster('endless', features := ['x', 'y'])").fetchall()
except BaseException:
    print(con.execute("SELECT n_rows FROM birch_fit('warm', features := ['x', 'y'])").fetchone()[0])
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0] == "300000\n"
        finally:
            process.kill()


def test_an_installation_with_no_writable_folder(tmp_path):
    """Files stand where the cache folders would be made, which stops the superuser too."""
    package = tmp_path / "dbcluster"
    shutil.copytree(Path(dbcluster.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [package, *filter(Path.is_dir, package.rglob("*"))]:
        (folder / "__pycache__").touch()
    blocked = str(package / "__pycache__")
    environment = os.environ | {"HOME": blocked, "XDG_CACHE_HOME": blocked, "NUMBA_CACHE_DIR": ""}
    script = """
import dbcluster
con = dbcluster.connect()
con.execute("SET enable_progress_bar = false")
con.execute("CREATE TABLE t AS FROM (VALUES (0.0), (0.1), (9.0)) v(x)")
print(dbcluster.__file__, con.execute("SELECT n_rows FROM birch_fit('t', 100)").fetchone()[0])
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.stdout.split() == [str(package / "__init__.py"), "3"], done.stderr
    assert "compiling" not in done.stderr


def test_importing_and_registering_are_light(tmp_path):
    script = """
import sys, dbcluster
print(sorted({'duckdb', 'numba', 'numpy', 'sklearn', 'dask', 'dbt', 'matplotlib'} & set(sys.modules)))
from numba.core import event
with event.install_recorder('numba:compile') as compiled:
    dbcluster.connect()
print(len(compiled.buffer), sorted({'sklearn', 'dask', 'dbt', 'matplotlib'} & set(sys.modules)))
"""
    no_cache = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", script], env=no_cache, text=True) == "[]\n0 []\n"
