"""Time and peak memory against rows, from Parquet to Parquet. Each run has a process of its own."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow.parquet as pq

import dbcluster
from benchmarks.batch import connect, write_blobs
from benchmarks.processes import in_own_process, peak_megabytes
from benchmarks.sets import FOLDER_HELP
from benchmarks.workloads import Workload, timed
from dbcluster.db.names import literal

MEMORY_LIMIT = "128MB"
FILE_ROWS, GROUP_ROWS = 250_000, 25_000  # of embeddings


def label_by_sql(source: Path, into: Path) -> tuple[float, int]:
    con = dbcluster.connect(config={"memory_limit": MEMORY_LIMIT}).execute("SET enable_progress_bar = false")
    con.execute(f"CREATE VIEW warm_up AS FROM {literal(str(source))} LIMIT 300000")
    con.sql("FROM birch_cluster('warm_up')").to_arrow_table()
    query = f"COPY (FROM birch_cluster($source)) TO {literal(str(into))}"
    return timed(lambda: con.execute(query, {"source": str(source)}), 1)[0], peak_megabytes()


def label_embeddings(source: Path, into: Path) -> tuple[float, int]:
    options = {"metric": "cosine", "keep": ["id"], "replace": True, "progress": False}
    return timed(lambda: dbcluster.label(connect(), source, into, **options), 1)[0], peak_megabytes()


def write_embeddings(sets: Path, folder: Path, rows: int) -> None:
    """One file under many names, which spares the disk."""
    table = Workload.of(sets, "stackoverflow").resampled(FILE_ROWS).table
    folder.mkdir()
    table = table.append_column("id", [np.arange(FILE_ROWS)])
    pq.write_table(table, folder / "0.parquet", GROUP_ROWS, use_dictionary=False)
    for number in range(1, rows // FILE_ROWS):
        (folder / f"{number}.parquet").hardlink_to(folder / "0.parquet")


def main() -> None:
    from benchmarks.scoring import print_table

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=float, nargs="*", default=[5e6, 50e6])
    parser.add_argument(
        "--embeddings", type=Path, metavar="FOLDER", help=f"for the job on those: {FOLDER_HELP}"
    )
    arguments = parser.parse_args()

    def line(rows: int) -> list:
        with TemporaryDirectory() as folder:
            source, into = Path(folder, "source.parquet"), Path(folder, "labelled.parquet")
            if arguments.embeddings:
                write_embeddings(arguments.embeddings, source := Path(folder, "vectors"), rows)
                return [rows, *in_own_process(label_embeddings, source, into)]
            write_blobs(source, rows)
            return [rows, *in_own_process(label_by_sql, source, into)]

    title = (
        "The batch job on embeddings" if arguments.embeddings else f"SQL at memory_limit = '{MEMORY_LIMIT}'"
    )
    print_table(title, ["Rows", "Seconds", "Peak MB"], map(line, map(int, arguments.rows)))


if __name__ == "__main__":
    main()
