"""Time and peak memory against rows: `birch_cluster` from one Parquet file into another, in one statement."""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import dbcluster
from benchmarks.batch import write_blobs
from benchmarks.processes import in_own_process, peak_megabytes
from benchmarks.workloads import timed
from dbcluster.db.names import literal

MEMORY_LIMIT = "128MB"


def label_file(source: Path, into: Path, max_summaries: int | None = None) -> tuple[float, int]:
    con = dbcluster.connect(config={"memory_limit": MEMORY_LIMIT}).execute("SET enable_progress_bar = false")
    con.execute(f"CREATE VIEW warm_up AS FROM {literal(str(source))} LIMIT 300000")
    con.sql("FROM birch_cluster('warm_up')").to_arrow_table()
    query = f"COPY (FROM birch_cluster($source, max_summaries := $budget)) TO {literal(str(into))}"
    seconds = timed(lambda: con.execute(query, {"source": str(source), "budget": max_summaries}), 1)[0]
    return seconds, peak_megabytes()


def plot(lines: list[list], path: Path) -> None:
    import matplotlib.pyplot as plt

    millions = [line[0] / 1e6 for line in lines]
    figure, panels = plt.subplots(1, 2, figsize=(8, 2.8), layout="constrained")
    for panel, column, title in zip(
        panels, (2, 3), ("Seconds", "Peak memory of the process, MB"), strict=True
    ):
        values = [line[column] for line in lines]
        panel.plot(millions, values, marker="o")
        panel.set(title=title, xlabel="Millions of rows", xlim=(0, None), ylim=(0, 1.2 * max(values)))
        panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> None:
    from benchmarks.scoring import print_table

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=float, nargs="*", default=[5e6, 10e6, 20e6, 50e6])
    parser.add_argument("--plot", type=Path, help="a PNG file to draw")
    arguments = parser.parse_args()
    lines, larger_budgets = [], []
    with TemporaryDirectory() as folder:
        os.environ["NUMBA_CACHE_DIR"] = folder
        source, into = Path(folder, "source.parquet"), Path(folder, "labelled.parquet")
        for rows in map(int, arguments.rows):
            write_blobs(source, rows)
            if not lines:
                compiling = in_own_process(label_file, source, into)[1]
                for budget in 80_000, 200_000:
                    larger_budgets.append([rows, budget, *in_own_process(label_file, source, into, budget)])
            lines.append([rows, "default", *in_own_process(label_file, source, into)])
    header = "Rows", "max_summaries", "Seconds", "Peak MB"
    print_table(f"Parquet to Parquet at memory_limit = '{MEMORY_LIMIT}'", header, lines + larger_budgets)
    print(f"\nThe very first process, which also compiled the kernels, peaked at {compiling} MB.")
    if arguments.plot:
        plot(lines, arguments.plot)


if __name__ == "__main__":
    main()
