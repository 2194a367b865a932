"""The batch job from Parquet to Parquet, beside betula-cluster and a plain COPY.

Each run has a process of its own, which first does the same work on a small file, so that imports and
loading compiled code are not timed. Its peak memory includes them.
"""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import duckdb
import numpy as np
import pyarrow as pa

import dbcluster
from benchmarks.processes import in_own_process, peak_megabytes
from benchmarks.workloads import betula

CLUSTERS = 8
WARM_UP_ROWS = 200_000
CHECKED_ROWS = 200_000
PEER_MOST_ROWS = 50_000_000  # it holds all rows in memory

Seconds = dict[str, float]


def connect() -> duckdb.DuckDBPyConnection:
    con = duckdb.connect()
    con.execute("SET enable_progress_bar = false")
    return con


def write_blobs(path: Path, rows: int, first: int = 0) -> None:
    """Gaussian clusters on a circle, their neighbours 7.7 deviations apart. id % CLUSTERS is the true one."""
    connect().execute(
        f"""
        COPY (
            SELECT id, 10 * cos(turn) + radius * cos(angle) AS x, 10 * sin(turn) + radius * sin(angle) AS y
            FROM (
                SELECT
                    id,
                    2 * pi() * (id % {CLUSTERS}) / {CLUSTERS} AS turn,
                    sqrt(-2 * ln((hash(hash(id))::DOUBLE + 1) / 2 ** 64)) AS radius,
                    2 * pi() * hash(hash(-id - 1)) / 2 ** 64 AS angle
                FROM range({first}, {first + rows}) AS numbers(id)
            )
        ) TO $path (FORMAT parquet)
        """,
        {"path": str(path)},
    )


def agreement(labelled: Path) -> float:
    """The ARI of a sample of the written rows."""
    from sklearn.metrics import adjusted_rand_score

    query = f"SELECT id % {CLUSTERS}, cluster_id FROM read_parquet($path) USING SAMPLE {CHECKED_ROWS}"
    return adjusted_rand_score(*connect().execute(query, {"path": str(labelled)}).fetchnumpy().values())


def run_dbcluster(con: duckdb.DuckDBPyConnection, source: Path, into: Path) -> Seconds:
    return dbcluster.label(con, source, into, replace=True, progress=False).seconds


def run_betula(con: duckdb.DuckDBPyConnection, source: Path, into: Path) -> Seconds:
    rows = con.read_parquet(str(source)).to_arrow_table()
    labels = betula(np.column_stack([rows["x"], rows["y"]]), CLUSTERS)
    con.register("labelled", rows.append_column("cluster_id", pa.array(labels, pa.int32())))
    con.execute("COPY labelled TO $into (FORMAT parquet)", {"into": str(into)})
    con.unregister("labelled")
    return {}


def run_copy(con: duckdb.DuckDBPyConnection, source: Path, into: Path) -> Seconds:
    paths = {"source": str(source), "into": str(into)}
    con.execute("COPY (FROM read_parquet($source)) TO $into (FORMAT parquet)", paths)
    return {}


def measure(
    run: Callable[..., Seconds], small: Path, source: Path, into: Path
) -> tuple[float, Seconds, float]:
    """The seconds in all and in each phase, and the peak megabytes. DuckDB keeps its default settings."""
    with connect() as con:
        run(con, small, into)
        start = perf_counter()
        phases = run(con, source, into)
        seconds = perf_counter() - start
    return seconds, phases, peak_megabytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=float, nargs="*", default=[20e6, 200e6], help="sizes, such as 20e6")
    parser.add_argument("--repeats", type=int, default=1, help="the fastest run counts")
    parser.add_argument("--folder", help="for the files, which take 45 bytes a row")
    arguments = parser.parse_args()
    lines, phase_lines = [], []
    with TemporaryDirectory(dir=arguments.folder) as folder:
        small, source, into = (Path(folder, f"{name}.parquet") for name in ("small", "source", "labelled"))
        in_own_process(write_blobs, small, WARM_UP_ROWS)
        for rows in map(int, arguments.rows):
            in_own_process(write_blobs, source, rows)
            for name, run in ("dbcluster", run_dbcluster), ("betula-cluster", run_betula), ("COPY", run_copy):
                if run is run_betula and rows > PEER_MOST_ROWS:
                    continue
                runs = [in_own_process(measure, run, small, source, into) for _ in range(arguments.repeats)]
                seconds, phases, _ = min(runs, key=lambda each: each[0])
                score = float("nan") if run is run_copy else in_own_process(agreement, into)
                peak = max(each[2] for each in runs)
                lines.append([f"{rows:,}", name, seconds, round(peak), score])
                if phases:
                    phase_lines.append([f"{rows:,}", *phases.values()])
                    phase_names = list(phases)

    from benchmarks.scoring import print_table  # late, so that the measured processes do not load it

    header = "rows", "job", "seconds", "peak MB", "ARI"
    print_table(f"Parquet to Parquet on {os.cpu_count()} cores", header, lines)
    print_table("Seconds in each phase of dbcluster", ["rows", *phase_names], phase_lines)


if __name__ == "__main__":
    main()
