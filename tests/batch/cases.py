"""Data and probes that the batch tests share."""

import os
import subprocess
import sys
from pathlib import Path

from sklearn.metrics import adjusted_rand_score

OUTPUTS = ["segments", "segments_clusters", "segments_metrics", "segments_model"]
COMMAND = [sys.executable, "-m", "dbcluster"]


def blobs(rows, kinds=3):
    """Round clusters, far apart, in interleaved rows."""

    def normal(seed):
        return " + ".join(f"hash(hash(i) // {k + 2} + {seed + k}) % 100003 / 100003" for k in range(4))

    return (
        f"SELECT i AS id, 20 * (i % {kinds}) + {normal(10)} AS x, "
        f"20 * (i % {kinds} % 2) + {normal(20)} AS y, "
        f"'k' || i % {kinds} AS kind FROM range({rows}) AS numbers(i)"
    )


def ari(con, rows, truth="kind"):
    found = con.sql(f"SELECT {truth}, cluster_id FROM {rows}").fetchall()
    return adjusted_rand_score(*zip(*found, strict=True))


def tables(con):
    """Every table and view, the temporary ones too."""
    return sorted(name for (name,) in con.sql("SELECT table_name FROM information_schema.tables").fetchall())


def files(folder="."):
    """Every file with its bytes, the hidden ones too."""
    return {str(path): path.read_bytes() for path in sorted(Path(folder).rglob("*")) if path.is_file()}


def metrics(summary):
    return {row["metric"]: row["value"] for row in summary.metrics}


def environment():
    return os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}


def run(*arguments, **options):
    """The command line, as a process of its own."""
    return subprocess.run(
        [*COMMAND, *arguments], capture_output=True, text=True, env=environment(), **options
    )
