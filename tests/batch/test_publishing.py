"""A fault at every step by which files are published."""

import errno
import os
import shutil
import signal
import stat
import sys
from itertools import count
from pathlib import Path

import duckdb
import pytest

from dbcluster import ClusterError, label
from dbcluster.batch.local import LocalJob
from dbcluster.cli import main
from tests.batch.cases import blobs, files

OLD, NEW = 30, 60
DESTINATIONS = ["out.parquet", "out/"]


def sizes(into):
    """The number of rows that each output speaks of."""
    rows = "out/*.parquet" if into == "out/" else into
    return {
        duckdb.sql(query).fetchall()[0][0]
        for query in (
            f"SELECT count(*) FROM '{rows}'",
            "SELECT n_rows FROM 'out_model.parquet'",
            "SELECT sum(size) FROM 'out_clusters.parquet'",
            "SELECT max(rows_used) FROM 'out_metrics.parquet'",
        )
    }


def before_each_step(monkeypatch, fault):
    """Call `fault` with the number of each change to the file system, before it happens."""
    steps = count()

    def watched(original):
        def step(*arguments, **options):
            fault(next(steps))
            return original(*arguments, **options)

        return step

    for name in "replace", "link", "mkdir", "rmdir", "unlink":
        monkeypatch.setattr(os, name, watched(getattr(os, name)))


@pytest.mark.parametrize("into", DESTINATIONS)
def test_the_next_run_mends_a_kill_at_any_step(con, folder, tmp_path_factory, monkeypatch, into):
    """A kill leaves the disk as it is, so a copy of the disk before each step stands for one."""
    label(con, blobs(OLD), into)
    copies, copying = [], []

    def copy_the_disk(step):
        if not copying:
            copying.append(True)
            copies.append(shutil.copytree(folder, tmp_path_factory.mktemp("killed") / "disk"))
            copying.clear()

    with monkeypatch.context() as patch:
        before_each_step(patch, copy_the_disk)
        label(con, blobs(NEW), into, replace=True)
    mended = []
    for copy in copies:
        os.chdir(copy)
        if not any(Path(".out.partial/ready").glob("*")):
            assert sizes(into) in ({OLD}, {NEW})
        with pytest.raises(ClusterError, match="already exists"):
            label(con, "points", into)
        (size,) = sizes(into)
        mended.append(size)
        assert not list(Path().glob(".*"))
    assert mended == sorted(mended)
    assert set(mended) == {OLD, NEW}


@pytest.mark.parametrize("into", DESTINATIONS)
@pytest.mark.parametrize("fault", [signal.SIGINT, signal.SIGTERM, None], ids=["ctrl-c", "sigterm", "error"])
def test_the_status_tells_what_a_fault_at_any_step_left(con, monkeypatch, capsys, into, fault):
    monkeypatch.setattr(sys, "argv", ["dbcluster", "label", blobs(NEW), "--into", into, "--replace"])
    label(con, blobs(OLD), into)
    statuses = set()
    for nth in count():
        struck = []

        def strike(step, nth=nth, struck=struck):
            if step == nth:
                struck.append(True)
                if not fault:
                    raise PermissionError(errno.EACCES, "in use")
                signal.raise_signal(fault)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        with monkeypatch.context() as patch:
            before_each_step(patch, strike)
            with pytest.raises(SystemExit) as ended:
                main()
        status = 1 if isinstance(ended.value.code, str) else ended.value.code
        assert sizes(into) == {OLD if status else NEW}, nth
        statuses.add(status)
        if not struck:
            break
        if not status:
            label(con, blobs(OLD), into, replace=True)
    assert statuses == {0, 130 if fault else 1}


def test_a_program_receives_its_sigterm_after_the_publication(con, monkeypatch):
    label(con, blobs(OLD), "out/")
    seen, move = [], os.replace
    signal.signal(signal.SIGTERM, lambda *_: seen.append(sizes("out/")))
    monkeypatch.setattr(os, "replace", lambda *paths: (signal.raise_signal(signal.SIGTERM), move(*paths)))
    label(con, blobs(NEW), "out/", replace=True)
    assert seen == [{NEW}]


def test_a_file_system_may_refuse_links_and_flushing_folders(con, monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    def link(*paths, **options):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "fsync", fsync)
    monkeypatch.setattr(os, "link", link)
    for rows in OLD, NEW:
        label(con, blobs(rows), "out.parquet", replace=True)
        assert sizes("out.parquet") == {rows}


@pytest.mark.parametrize("second", ["out.parquet", "out.csv", "out/"])
def test_a_second_job_for_the_same_name_is_refused_at_once(con, monkeypatch, second):
    write = LocalJob.label

    def meet_another(*arguments):
        with duckdb.connect() as other, pytest.raises(ClusterError, match="Another job is writing out"):
            label(other, blobs(OLD), second, replace=True)
        return write(*arguments)

    monkeypatch.setattr(LocalJob, "label", meet_another)
    label(con, blobs(NEW), "out.parquet")
    assert (sizes("out.parquet"), len(files())) == ({NEW}, 4)
