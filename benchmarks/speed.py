"""Time through each interface, side by side with the peers, on public sets enlarged by resampling."""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.scoring import print_table
from benchmarks.sets import FOLDER_HELP
from benchmarks.workloads import SETS, Workload, betula, betula_options, call, fetched, labels, timed
from dbcluster import BirchChameleon

FLAT, TABLE, _, EMBEDDINGS = SETS
GROUP_ROWS = 500

Lines = Iterator[list[Any]]


@dataclass(frozen=True)
class Choice:
    folder: Path
    sets: list[str]
    scale: float

    def workload(self, name: str, rows: float) -> Workload:
        return Workload.of(self.folder, name).resampled(int(rows * self.scale))

    def each(self, race: Callable[[Workload], list[Any]]) -> Lines:
        for name in self.sets:
            work = self.workload(name, SETS[name][1])
            yield [work, *race(work)]


def scored(work: Workload, label: Callable[[], np.ndarray], repeats: int = 3) -> tuple[float, str]:
    seconds, found = timed(label, repeats)
    return seconds, f"{seconds:.3f} ({work.score(found):.2f})"


def gain(theirs: float, ours: float) -> str:
    return f"{theirs / ours:.1f}x"


def fit(choice: Choice) -> Lines:
    """From a table or an array to labels: seconds (ARI)"""
    yield ["Set", "betula", "Its fetch", "SQL", "Gain", "Array", "Gain", "SQL, k automatic", "Gain"]

    def race(work: Workload) -> list[Any]:
        given = work.options | {"n_clusters": work.k}
        with work.connect() as con:
            fetch = timed(lambda: fetched(con))[0]
            sql, automatic = (
                scored(work, partial(labels, con, call("birch_cluster", "points", **options)))
                for options in (given, work.options)
            )
        peer, shown = scored(work, lambda: betula(work.points, work.k))
        array = scored(work, lambda: BirchChameleon(**given).fit_predict(work.points))
        rivals = (sql, peer + fetch), (array, peer), (automatic, peer + fetch)
        return [shown, fetch, *(cell for ours, theirs in rivals for cell in (ours[1], gain(theirs, ours[0])))]

    yield from choice.each(race)


def kmeans(choice: Choice) -> Lines:
    """k-means on the same arrays: seconds (ARI)"""
    from faiss import Kmeans
    from sklearn.cluster import KMeans

    def by_faiss(work: Workload) -> np.ndarray:
        model = Kmeans(work.points.shape[1], work.k)
        model.train(work.points)
        return model.assign(work.points)[1]

    yield ["Set", "faiss k-means", "scikit-learn KMeans"]
    yield from choice.each(
        lambda work: [
            scored(work, lambda: by_faiss(work))[1],
            scored(work, lambda: KMeans(work.k, random_state=0).fit_predict(work.points))[1],
        ]
    )


def predict(choice: Choice) -> Lines:
    """Labelling under a stored model, in seconds"""
    from betula_cluster import Betula

    def race(work: Workload) -> list[Any]:
        given, training = work.options | {"n_clusters": work.k}, work.points[: len(work.points) // 5]
        peer = Betula(**betula_options(training.shape[1], work.k)).fit(training)
        ours = BirchChameleon(**given).fit(training)
        with work.connect() as con:
            con.execute(f"CREATE VIEW training AS FROM points LIMIT {len(training)}")
            con.execute(f"CREATE TABLE model AS FROM {call('birch_fit', 'training', **given)}")
            fetch = timed(lambda: fetched(con))[0]
            sql = timed(lambda: labels(con, "birch_predict('points', 'model')"))[0]
        theirs, array = (timed(partial(each.predict, work.points))[0] for each in (peer, ours))
        return [theirs, fetch, sql, gain(theirs + fetch, sql), array, gain(theirs, array)]

    yield ["Set", "betula", "Its fetch", "SQL", "Gain", "Array", "Gain"]
    yield from choice.each(race)


def evoc(choice: Choice) -> Lines:
    """Embeddings as they are, with k automatic, against EVoC: seconds (ARI)"""
    from evoc import EVoC

    return _topics(choice, lambda points: EVoC().fit_predict(points))


def umap(choice: Choice) -> Lines:
    """The same against UMAP with HDBSCAN, at BERTopic's settings: seconds (ARI)"""
    from fast_hdbscan import HDBSCAN
    from umap import UMAP

    reducer = UMAP(n_neighbors=15, n_components=5, min_dist=0, metric="cosine")
    return _topics(
        choice, lambda points: HDBSCAN(min_cluster_size=10).fit_predict(reducer.fit_transform(points))
    )


def _topics(choice: Choice, peer: Callable[[np.ndarray], np.ndarray]) -> Lines:
    work = Workload.of(choice.folder, EMBEDDINGS)
    ours = scored(work, partial(labels, work.connect(), call("birch_cluster", "points", **work.options)))
    peer(work.points[::4].copy())  # compiles
    theirs = scored(work, partial(peer, work.points.copy()))
    yield ["Set", "SQL", "Peer", "Gain"]
    yield [work, ours[1], theirs[1], gain(theirs[0], ours[0])]


def functions(choice: Choice) -> Lines:
    """The other functions and options on a table of 16 columns, in seconds"""
    sizes = 10_000, 2_000_000
    yield ["Call", *(f"{int(rows * choice.scale):,} rows" for rows in sizes)]
    connections = []
    for rows in sizes:
        work = choice.workload(TABLE, rows)
        connections.append(con := work.connect())
        k, columns = work.k, work.table.column_names
        texts = ", ".join(f"'text ' || hash(x0 + {i}) % 1000 AS text{i}" for i in range(20))
        con.execute(f"""
            CREATE TABLE model AS FROM birch_fit('points', n_clusters := {k});
            CREATE TABLE labelled AS FROM birch_cluster('points', n_clusters := {k});
            CREATE TABLE gaps AS SELECT if(hash(COLUMNS(*)) % 20 > 0, COLUMNS(*), NULL) AS "\\0" FROM points;
            CREATE TABLE wide AS SELECT *, {texts} FROM points""")
    clustered = partial(call, "birch_cluster", n_clusters=k)
    for name, source in {
        "`birch_cluster`": clustered("points"),
        "with 20 unused text columns": clustered("wide"),
        "the same, with `features`": clustered("wide", features=columns),
        "with 5% of the values NULL, and `missing := 'use'`": clustered("gaps", missing="use"),
        "`birch_predict`": "birch_predict('points', 'model')",
        "on the table with 20 text columns": "birch_predict('wide', 'model')",
        "`birch_update`": "birch_update('model', 'points')",
        "with `decay := 0.5`": "birch_update('model', 'points', decay := 0.5)",
        "`cluster_validity`": "cluster_validity('labelled')",
        "`cluster_explain`": "cluster_explain('labelled')",
        "`cluster_examples`": "cluster_examples('labelled')",
    }.items():
        query = (
            f"SELECT {'cluster_id' if 'birch_' in source and 'update' not in source else '*'} FROM {source}"
        )
        yield [name, *(timed(partial(_rows, con, query), 2)[0] for con in connections)]


def _rows(con: Any, query: str) -> Any:
    return con.sql(query).to_arrow_table()


def distance(choice: Choice) -> Lines:
    """`max_distance` against DBSCAN with that radius, in seconds"""
    from sklearn.cluster import DBSCAN
    from sklearn.metrics import adjusted_rand_score

    yield ["Set", "Radius", "SQL", "scikit-learn DBSCAN", "Gain", "ARI between them"]
    for rows, radius in (10_000, 5), (1_000_000, 2):
        work = choice.workload(FLAT, rows)
        query = call("birch_cluster", "points", max_distance=radius)
        ours, found = timed(partial(labels, work.connect(), query))
        theirs, known = timed(partial(DBSCAN(radius, min_samples=1, n_jobs=-1).fit_predict, work.points))
        yield [work, radius, ours, theirs, gain(theirs, ours), adjusted_rand_score(known, found)]


def groups(choice: Choice) -> Lines:
    """A model for each group of 500 rows, against a pandas loop over KMeans: seconds (mean ARI)"""
    from sklearn.cluster import KMeans

    from benchmarks.scoring import ari

    def race(work: Workload) -> list[Any]:
        count = len(work.points) // GROUP_ROWS
        con = work.connect().execute(
            f"CREATE TABLE stores AS SELECT rowid // {GROUP_ROWS} AS store, * FROM points"
        )
        frame = con.table("stores").df()

        def loop() -> np.ndarray:
            parts = (part.drop(columns="store") for _, part in frame.groupby("store"))
            return np.concatenate([KMeans(work.k, random_state=0).fit_predict(part) for part in parts])

        query = call("birch_cluster", "stores", group_by="store", n_clusters=work.k)
        (theirs, known), (ours, found) = timed(loop), timed(lambda: labels(con, query))
        truths = work.truth.reshape(count, -1)[:100]
        means = [np.mean(list(map(ari, truths, each.reshape(count, -1)))) for each in (known, found)]
        return [f"{theirs:.3f} ({means[0]:.2f})", f"{ours:.3f} ({means[1]:.2f})", gain(theirs, ours)]

    yield ["Set", "KMeans loop", "SQL", "Gain"]
    for name in FLAT, TABLE:
        work = choice.workload(name, 2000 * GROUP_ROWS)
        yield [work, *race(work)]


def startup(choice: Choice) -> Lines:
    """From the start of a process to its first result"""
    yield ["Process", "Seconds"]
    script = """
import os, dbcluster
con = dbcluster.connect()
con.execute("CREATE TABLE t AS SELECT i % 3 * 5 + random() AS x, random() AS y FROM range(20000) r(i)")
con.sql("FROM birch_cluster('t')").to_arrow_table()
os._exit(0)  # the result is there, and Python's shutdown is no part of the wait
"""
    with TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}

        def run() -> None:
            subprocess.run([sys.executable, "-c", script], env=environment, check=True, capture_output=True)

        yield ["The very first, which compiles", timed(run, 1)[0]]
        yield ["Any later one", timed(run)[0]]


SECTIONS = {
    section.__name__: section
    for section in (fit, kmeans, predict, evoc, umap, functions, distance, groups, startup)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=FOLDER_HELP)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument(
        "--sets", nargs="+", choices=SETS, default=list(SETS), help="for fit, kmeans, predict"
    )
    parser.add_argument(
        "--scale", type=float, nargs="+", default=[1.0], help="factors on the numbers of rows"
    )
    arguments = parser.parse_args()
    for section in map(SECTIONS.get, arguments.only):
        for scale in arguments.scale:
            lines = section(Choice(arguments.folder, arguments.sets, scale))
            print_table(section.__doc__ or "", next(lines), lines)


if __name__ == "__main__":
    main()
