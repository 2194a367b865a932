"""The Dask job with one worker against two, each a process with one thread, on one machine."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import duckdb
from distributed import Client, LocalCluster

import dbcluster
from benchmarks.batch import WARM_UP_ROWS, agreement, write_blobs

PHASES = "summarise", "cluster", "label", "metrics"


def main() -> None:
    from benchmarks.scoring import print_table  # workers import this module, and have no use for it

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=float, nargs="?", default=64e6, help="such as 64e6")
    parser.add_argument("--files", type=int, default=16)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--folder", help="for the files, which take 45 bytes a row")
    arguments = parser.parse_args()
    share, lines = int(arguments.rows) // arguments.files, []
    with TemporaryDirectory(dir=arguments.folder) as folder, duckdb.connect() as con:
        for name, rows in ("small", WARM_UP_ROWS), ("source", share):
            Path(folder, name).mkdir()
            for number in range(arguments.files):
                write_blobs(Path(folder, name, f"{number:04}.parquet"), rows, number * rows)
        into, parts = f"{folder}/labelled/", Path(folder, "labelled", "*.parquet")
        for workers in arguments.workers:
            settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
            with LocalCluster(n_workers=workers, **settings) as cluster, Client(cluster) as client:
                options = {"client": client, "replace": True, "progress": False}
                dbcluster.label(con, Path(folder, "small"), into, **options)  # workers load the compiled code
                start = perf_counter()
                phases = dbcluster.label(con, Path(folder, "source"), into, **options).seconds
                seconds = perf_counter() - start
            query = "SELECT hex(bit_xor(hash(id, cluster_id))) FROM read_parquet(?)"
            checksum = con.execute(query, [str(parts)]).fetchall()[0][0]
            speed_up = (lines[0][1] if lines else seconds) / seconds
            lines.append([workers, seconds, speed_up, *map(phases.get, PHASES), agreement(parts), checksum])
    header = "workers", "seconds", "speed-up", *PHASES, "ARI", "checksum of the labels"
    print_table(f"{share * arguments.files:,} rows in {arguments.files} files", header, lines)


if __name__ == "__main__":
    main()
