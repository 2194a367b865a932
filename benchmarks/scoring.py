"""What the quality benchmarks share: labels through SQL, the score, the public sets and printed tables."""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from sklearn.metrics import adjusted_rand_score

import dbcluster
from benchmarks.generators import Table
from benchmarks.sets import known_sets
from dbcluster.arrays import Floats, Ints

FIRST_UNSEEN_SEED = 9000  # lower seeds are for tuning, these only for reporting

Source = Floats | pa.Table


def cluster(source: Source, **options: Any) -> Ints:
    """The labels of `birch_cluster`, with -2 for NULL."""
    return _query("SELECT coalesce(cluster_id, -2) FROM birch_cluster('source'{})", source, options)


def summary_sizes(source: Source, **options: Any) -> Floats:
    sql = "WITH model AS MATERIALIZED (FROM birch_fit('source'{})) SELECT n FROM birch_summaries('model')"
    return _query(sql, source, options)


def ari(truth: Ints, labels: Ints) -> float:
    """The adjusted Rand index over the rows that are not noise. Predicted noise is one more label."""
    return adjusted_rand_score(truth[truth >= 0], labels[truth >= 0])


def count(labels: Ints) -> int:
    return len(np.unique(labels[labels >= 0]))


def scores(source: Source, truth: Ints, **options: Any) -> Floats:
    """The ARI with the number of clusters given, and with it left to the method."""
    return np.array([ari(truth, cluster(source, n_clusters=k, **options)) for k in (count(truth), None)])


def public_sets(folder: Path, names: Sequence[str] = (), kind: str = "data") -> dict[str, Table]:
    """The named sets of one kind, or all of them, as arrays."""
    return {
        each.name: (np.column_stack(each.rows.columns).astype(np.float64), each.truth)
        for each in known_sets(folder, (kind,))
        if each.name in names or not names
    }


def shuffled(table: Table, seed: int) -> Table:
    points, truth = table
    order = np.random.default_rng(seed).permutation(len(truth))
    return points[order], truth[order]


def as_table(points: Floats) -> pa.Table:
    return pa.table({f"x{i}": values for i, values in enumerate(points.T)})


def as_vectors(points: Floats) -> pa.Table:
    """A table of one array column."""
    return pa.table({"vector": pa.FixedSizeListArray.from_arrays(points.ravel(), points.shape[1])})


def print_table(title: str, header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> None:
    """Print Markdown, each row as soon as it is known."""
    print(f"\n### {title}\n")
    _print_row(header)
    _print_row(["---"] * len(header))
    for row in rows:
        _print_row(row)


def _query(sql: str, source: Source, options: dict[str, Any]) -> np.ndarray:
    """The only column of a query, whose braces take the options."""
    if isinstance(source, np.ndarray):
        source = as_table(source)
    con = _connection().register("source", source)
    arguments = "".join(f", {name} := ${name}" for name in options)
    (column,) = con.execute(sql.format(arguments), options).fetchnumpy().values()
    return column


def _print_row(row: Sequence[Any]) -> None:
    print("|", " | ".join(map(_cell, row)), "|", flush=True)


def _cell(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return " / ".join(map(_cell, value.tolist()))
    if isinstance(value, float):
        return "-" if np.isnan(value) else f"{value:z.3f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


@cache
def _connection() -> duckdb.DuckDBPyConnection:
    return dbcluster.connect().execute("SET enable_progress_bar = false")
