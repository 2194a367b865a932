"""The cache, in a copy of the package that has one small kernel, whose constant is in another file."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dbcluster

KERNEL = """
from dbcluster.constant import FACTOR
from dbcluster.jit import kernel

@kernel
def scaled(x):
    return FACTOR * x
"""
CALL = "from dbcluster.scaled import scaled; print(*map(scaled, {}), scaled.stats.cache_hits.total())"


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "dbcluster"
    folder.mkdir()
    for name in "jit.py", "kernel_cache.py":
        shutil.copy(Path(dbcluster.__file__).parent / name, folder)
    for name, text in {"__init__": "", "scaled": KERNEL, "constant": "FACTOR = 2"}.items():
        (folder / f"{name}.py").write_text(text)
    return folder


def start(package, values):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", "-c", CALL.format(values)]
    return subprocess.Popen(command, cwd=package.parent, env=environment, stdout=subprocess.PIPE, text=True)


def results_and_hits(package, values):
    return start(package, values).communicate()[0].strip()


def test_a_change_in_another_file_compiles_anew_and_clears_the_old_code(package):
    assert results_and_hits(package, [1, 0.5]) == "2 1.0 0"
    assert results_and_hits(package, [1, 0.5]) == "2 1.0 2"
    (package / "constant.py").write_text("FACTOR = 3")
    assert results_and_hits(package, [1]) == "3 0"
    assert len(list(package.rglob("*.nb?"))) == 1


def test_processes_that_compile_together_each_leave_their_own_version(package):
    values = [1, 0.5, 1j]
    for process in [start(package, [value]) for value in values]:
        process.communicate()
    assert results_and_hits(package, values) == "2 1.0 2j 3"


def test_a_damaged_file_is_replaced(package):
    results_and_hits(package, [1])
    (file,) = package.rglob("*.nbc")
    file.write_bytes(file.read_bytes()[:100])
    assert [results_and_hits(package, [1]) for _ in range(2)] == ["2 0", "2 1"]
