"""What the speed benchmarks share: their tables, the peer to beat, and the clock."""

import os
from collections.abc import Callable
from time import perf_counter
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

import dbcluster
from dbcluster.arrays import Floats, Ints
from dbcluster.options import Options

CLUSTERS = 12
VECTOR_FROM = 32  # wider rows are one FLOAT array column, and narrower ones DOUBLE columns
LONG_RUN = 5.0  # seconds; such a run is not repeated


def blobs(rows: int, dimensions: int, kind: str = "separated", seed: int = 7) -> tuple[Floats, Ints]:
    """Gaussian clusters of unit deviation. "sorted" is "separated", ordered by the first column."""
    gap = 4 if kind == "overlapping" else 6 + 4 * dimensions**0.5  # between the nearest two centres
    random = np.random.default_rng([seed, dimensions])
    layouts = random.normal(size=(200, CLUSTERS, dimensions))
    gaps = np.linalg.norm(layouts[:, :, None] - layouts[:, None], axis=3)
    least = np.where(np.eye(CLUSTERS), np.inf, gaps).min(axis=(1, 2))
    precision = np.float32 if dimensions >= VECTOR_FROM else np.float64
    centres = (layouts[least.argmax()] * gap / least.max()).astype(precision)
    truth = random.integers(CLUSTERS, size=rows)
    points = random.standard_normal((rows, dimensions), precision)
    points += centres[truth]
    order = np.argsort(points[:, 0]) if kind == "sorted" else slice(None)
    return points[order], truth[order]


def with_points(points: Floats) -> duckdb.DuckDBPyConnection:
    """A connection with the table `points`."""
    dimensions = points.shape[1]
    if dimensions >= VECTOR_FROM:
        columns = {"vector": pa.FixedSizeListArray.from_arrays(points.ravel(), dimensions)}
    else:
        columns = {f"x{i}": values for i, values in enumerate(points.T)}
    con = dbcluster.connect().execute("SET enable_progress_bar = false")
    con.from_arrow(pa.table(columns)).create("points")
    return con


def labels(con: duckdb.DuckDBPyConnection, call: str = "birch_cluster('points')") -> Ints:
    return con.sql(f"SELECT cluster_id FROM {call}").to_arrow_table()[0].to_numpy()


def fetched(con: duckdb.DuckDBPyConnection) -> Floats:
    """The table `points` as the array that a peer needs."""
    table = con.table("points").to_arrow_table()
    if table.column_names == ["vector"]:
        return table[0].combine_chunks().values.to_numpy().reshape(len(table), -1)
    return np.column_stack([column.to_numpy() for column in table.columns])


def betula_options(dimensions: int, n_clusters: int = CLUSTERS) -> dict[str, Any]:
    """betula-cluster at its fastest, with our budget. It is given the number of clusters."""
    budget = Options().budget(dimensions)
    return {"n_clusters": n_clusters, "method": "kmeans", "feature": "spherical", "max_leaves": budget}


def betula(points: Floats, n_clusters: int = CLUSTERS) -> Ints:
    import betula_cluster

    options = betula_options(points.shape[1], n_clusters)
    return betula_cluster.fit_predict(points, n_shards=os.cpu_count(), **options)


def timed(work: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """The seconds of the fastest run, and the result."""
    seconds = []
    while len(seconds) < repeats and min(seconds, default=0) < LONG_RUN:
        start = perf_counter()
        result = work()
        seconds.append(perf_counter() - start)
    return min(seconds), result
