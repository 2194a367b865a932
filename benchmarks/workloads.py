"""What the speed benchmarks share: their tables, the peer to beat, and the clock."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

import dbcluster
from benchmarks.sets import known_sets
from dbcluster.arrays import Floats, Ints
from dbcluster.options import Options

# The folder of each set, and the rows to which it is enlarged.
SETS = {
    "chameleon_t7_10k": ("data", 10_000_000),
    "pendigits": ("tables", 3_000_000),
    "satimage": ("tables", 2_000_000),
    "stackoverflow": ("embeddings", 500_000),
}
JITTER = 0.5  # of the median distance from a row to its nearest neighbour
SCORED_ROWS = 200_000
LONG_RUN = 3.0  # seconds; such a run is not repeated


@dataclass(frozen=True)
class Workload:
    """Embeddings are one FLOAT array of unit length, and other rows are DOUBLE columns."""

    name: str
    points: Floats
    truth: Ints

    @classmethod
    def of(cls, folder: Path, name: str) -> "Workload":
        (known,) = [each for each in known_sets(folder, SETS[name][:1]) if each.name == name]
        if known.kind == "embeddings":
            return cls(name, as_matrix(known.rows), known.truth)
        return cls(name, as_matrix(known.rows).astype(np.float64), known.truth)

    def resampled(self, rows: int, seed: int = 7) -> "Workload":
        """Rows drawn with replacement, each moved by Gaussian noise."""
        from sklearn.neighbors import NearestNeighbors

        random, width = np.random.default_rng(seed), self.points.shape[1]
        probes = self.points[:: 1 + len(self.points) // 500]
        step = np.median(NearestNeighbors(n_neighbors=2).fit(self.points).kneighbors(probes)[0][:, 1])
        drawn = random.integers(len(self.points), size=rows)
        points = random.standard_normal((rows, width), self.points.dtype)
        points *= float(JITTER * step / width**0.5)
        points += self.points[drawn]
        if self.is_embedding:
            points /= np.sqrt(np.einsum("ij,ij->i", points, points))[:, None]
        return Workload(self.name, points, self.truth[drawn])

    def __str__(self) -> str:
        return f"{self.name}, {len(self.points):,} x {self.points.shape[1]}"

    @property
    def is_embedding(self) -> bool:
        return SETS[self.name][0] == "embeddings"

    @property
    def k(self) -> int:
        return int(np.count_nonzero(np.bincount(self.truth[self.truth >= 0])))

    @property
    def options(self) -> dict[str, Any]:
        return {"metric": "cosine"} if self.is_embedding else {}

    @property
    def table(self) -> pa.Table:
        if self.is_embedding:
            vectors = pa.FixedSizeListArray.from_arrays(self.points.ravel(), self.points.shape[1])
            return pa.table({"vector": vectors})
        return pa.table({f"x{i}": values for i, values in enumerate(self.points.T)})

    def connect(self) -> duckdb.DuckDBPyConnection:
        """A connection with the table `points`."""
        con = dbcluster.connect().execute("SET enable_progress_bar = false")
        con.from_arrow(self.table).create("points")
        return con

    def score(self, found: Ints) -> float:
        from benchmarks.scoring import ari

        step = 1 + len(found) // SCORED_ROWS
        return ari(self.truth[::step], found[::step])


def as_matrix(table: pa.Table) -> Floats:
    if pa.types.is_fixed_size_list(table.schema.types[0]):
        return table[0].combine_chunks().values.to_numpy().reshape(len(table), -1)
    return np.column_stack([column.to_numpy() for column in table.columns])


def fetched(con: duckdb.DuckDBPyConnection) -> Floats:
    """The table `points` as the array that a peer needs."""
    return as_matrix(con.table("points").to_arrow_table())


def call(function: str, *tables: str, **options: Any) -> str:
    """The SQL of a table function's call."""
    arguments = [*map(repr, tables), *(f"{name} := {value!r}" for name, value in options.items())]
    return f"{function}({', '.join(arguments)})"


def labels(con: duckdb.DuckDBPyConnection, source: str) -> Ints:
    return con.sql(f"SELECT cluster_id FROM {source}").to_arrow_table()[0].to_numpy()


def betula_options(dimensions: int, n_clusters: int) -> dict[str, Any]:
    """betula-cluster at its fastest, with our budget. It is given the number of clusters."""
    budget = Options().budget(dimensions)
    return {"n_clusters": n_clusters, "method": "kmeans", "feature": "spherical", "max_leaves": budget}


def betula(points: Floats, n_clusters: int) -> Ints:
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
