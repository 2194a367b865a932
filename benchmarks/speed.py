"""Time through each interface, with default options, side by side with the peers."""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import dbcluster
from benchmarks.processes import in_own_process, peak_megabytes
from benchmarks.workloads import CLUSTERS, betula, betula_options, blobs, fetched, labels, timed, with_points
from dbcluster.labelling.labeller import Labeller
from dbcluster.options import Options
from dbcluster.pipeline.global_step import cluster_digest

FULL_ROWS = {2: 10**7, 8: 10**7, 32: 10**7, 128: 10**6, 768: 10**6}
SCORED_ROWS = 200_000
BIRCH_MOST_ROWS = 1_000_000

Lines = Iterator[list[Any]]


def score(truth: np.ndarray, found: np.ndarray) -> float:
    from sklearn.metrics import adjusted_rand_score

    step = 1 + len(truth) // SCORED_ROWS
    return adjusted_rand_score(truth[::step], found[::step])


def ratio(theirs: float, ours: float) -> str:
    return f"{theirs / ours:.2f}x"


def race(rows: int, dimensions: int, kind: str) -> list[Any]:
    points, truth = blobs(rows, dimensions, kind)
    dbcluster.BirchChameleon().fit_predict(points[:100_000])  # loads the kernels for this type of number
    with with_points(points) as con:
        fetch = timed(lambda: fetched(con))[0]
        peer, theirs = timed(lambda: betula(points))
        sql, ours = timed(lambda: labels(con))
    array = timed(lambda: dbcluster.BirchChameleon().fit_predict(points))[0]
    scores = np.array([score(truth, ours), score(truth, theirs)])
    return [
        rows,
        dimensions,
        kind,
        peer,
        fetch,
        sql,
        ratio(peer + fetch, sql),
        array,
        ratio(peer, array),
        scores,
    ]


def large(scale: float) -> Lines:
    """From a table or an array to labels, in seconds"""
    yield [
        "Rows",
        "Dimensions",
        "Clusters",
        "Peer",
        "Its fetch",
        "SQL",
        "Gain",
        "Array",
        "Gain",
        "ARI, ours / peer",
    ]
    for dimensions, rows in FULL_ROWS.items():
        for share, kind in (1, "separated"), (0.1, "separated"), (0.1, "sorted"), (0.1, "overlapping"):
            yield race(int(rows * share * scale), dimensions, kind)
    yield race(int(2 * FULL_ROWS[2] * scale), 2, "overlapping")


def predict_race(rows: int, dimensions: int, kind: str) -> list[Any]:
    from betula_cluster import Betula

    points = blobs(rows, dimensions, kind)[0]
    training = points[: rows // 5]
    peer, ours = (
        Betula(**betula_options(dimensions)).fit(training),
        dbcluster.BirchChameleon(n_clusters=CLUSTERS),
    )
    ours.fit(training)
    with with_points(points) as con:
        con.execute(f"CREATE VIEW training AS FROM points LIMIT {len(training)}")
        con.execute(f"CREATE TABLE model AS FROM birch_fit('training', n_clusters := {CLUSTERS})")
        fetch, theirs = timed(lambda: fetched(con))[0], timed(lambda: peer.predict(points))[0]
        sql = timed(lambda: labels(con, "birch_predict('points', 'model')"))[0]
    array = timed(lambda: ours.predict(points))[0]
    return [
        rows,
        dimensions,
        kind,
        theirs,
        fetch,
        sql,
        ratio(theirs + fetch, sql),
        array,
        ratio(theirs, array),
    ]


def predict(scale: float) -> Lines:
    """Labelling under a stored model, in seconds"""
    yield ["Rows", "Dimensions", "Clusters", "Peer", "Its fetch", "SQL", "Gain", "Array", "Gain"]
    for dimensions, rows in FULL_ROWS.items():
        for share, kind in (0.5, "separated"), (0.05, "overlapping"):
            yield predict_race(int(rows * share * scale), dimensions, kind)


def labels_by(library: str, points: np.ndarray) -> np.ndarray:
    """The peers are given the number of clusters where they take one."""
    match library:
        case "dbcluster, array":
            return dbcluster.BirchChameleon().fit_predict(points)
        case "betula-cluster":
            return betula(points)
        case "scikit-learn KMeans":
            from sklearn.cluster import KMeans

            return KMeans(CLUSTERS, random_state=0).fit_predict(points)
        case "faiss k-means":
            from faiss import Kmeans

            kmeans = Kmeans(points.shape[1], CLUSTERS)
            kmeans.train(points)
            return kmeans.assign(points)[1]
        case "scikit-learn Birch":
            from sklearn.cluster import Birch

            return Birch(n_clusters=CLUSTERS).fit_predict(points)
        case "Lumbermark":
            from lumbermark import Lumbermark

            return Lumbermark(CLUSTERS).fit_predict(points)
    from fast_hdbscan import HDBSCAN

    return HDBSCAN(min_cluster_size=len(points) // 100, min_samples=10).fit_predict(points)


def lone_run(library: str, rows: int) -> tuple[float, int, float]:
    points, truth = blobs(rows, 2)
    if library == "dbcluster, SQL":
        con = with_points(points)
        labels(con)
        seconds, found = timed(lambda: labels(con))
    else:
        labels_by(library, points[:20_000])
        seconds, found = timed(lambda: labels_by(library, points))
    return seconds, peak_megabytes(), score(truth, found)


def peers(scale: float) -> Lines:
    """All peers on separated 2-d clusters, each in a process of its own"""
    yield ["Library", "Rows", "Seconds", "Against our SQL", "Peak MB", "ARI"]
    rows, ours = int(BIRCH_MOST_ROWS * scale), None
    for library in (
        "dbcluster, SQL", "dbcluster, array", "betula-cluster", "scikit-learn KMeans", "faiss k-means",
        "scikit-learn Birch", "Lumbermark", "fast_hdbscan",
    ):  # fmt: skip
        seconds, peak, found = in_own_process(lone_run, library, rows)
        ours = ours or seconds
        yield [library, rows, seconds, ratio(seconds, ours), peak, found]


def small(scale: float) -> Lines:
    """Small tables and fixed costs"""
    yield ["Work", "Milliseconds"]
    for rows in 200, 10_000:
        points = blobs(rows, 2)[0]
        con = with_points(points)
        query = "SELECT cluster_id FROM birch_cluster('points')"
        for name, work in (
            ("SQL", lambda con=con, query=query: con.execute(query).fetchnumpy()),
            ("array", lambda points=points: dbcluster.BirchChameleon().fit_predict(points)),
            ("the peer", lambda points=points: betula(points)),
        ):
            yield [f"{rows:,} 2-d rows, {name}", f"{1000 * timed(work, 20)[0]:.1f}"]
    for dimensions in 2, 128:
        digest = dbcluster.BirchChameleon().fit(blobs(300_000, dimensions)[0]).model_.digest
        seconds = timed(lambda digest=digest: Labeller([cluster_digest(digest, Options())]), 10)[0]
        yield [f"Chameleon and the labelling set-up, {dimensions}-d", f"{1000 * seconds:.1f}"]
    con = with_points(blobs(300_000, 2)[0]).execute("CREATE TABLE model AS FROM birch_fit('points')")
    seconds = timed(lambda: con.execute("CREATE OR REPLACE TABLE m AS FROM birch_recluster('model', 3)"), 10)[
        0
    ]
    yield ["`birch_recluster`, 2-d", f"{1000 * seconds:.1f}"]


def others(scale: float) -> Lines:
    """Wide tables, metrics, groups and a large budget"""
    import pandas as pd
    from sklearn.cluster import KMeans

    yield ["Work", "Seconds"]
    rows = int(2_000_000 * scale)
    con = with_points(blobs(rows, 2)[0])
    texts = ", ".join(f"'text ' || hash(x0 + {i}) % 1000 AS text{i}" for i in range(50))
    con.execute(f"CREATE TABLE wide AS SELECT *, {texts} FROM points")
    for name, call in (
        (f"{rows:,} 2-d rows", "birch_cluster('points')"),
        ("with 50 unused text columns", "birch_cluster('wide')"),
        ("the same, with `features`", "birch_cluster('wide', features := ['x0', 'x1'])"),
        ("ten times the default budget", "birch_cluster('points', max_summaries := 80000)"),
    ):
        yield [name, timed(lambda call=call: labels(con, call))[0]]

    con = with_points(blobs(5 * rows, 2)[0])
    con.execute("CREATE TABLE labelled AS FROM birch_cluster('points')")
    con.sql("FROM cluster_validity('labelled')").fetchall()  # loads its kernels
    yield [f"{5 * rows:,} 2-d rows", timed(lambda: labels(con))[0]]
    yield [
        "their `cluster_validity`",
        timed(lambda: con.sql("FROM cluster_validity('labelled')").fetchall())[0],
    ]

    groups = int(2000 * scale)
    points = blobs(500 * groups, 2)[0]
    stores = pd.DataFrame({"store": np.arange(len(points)) % groups, "x": points[:, 0], "y": points[:, 1]})
    con.from_df(stores).create("stores")
    yield [
        f"{groups:,} groups of 500 rows",
        timed(lambda: labels(con, "birch_cluster('stores', group_by := 'store')"))[0],
    ]
    loop = timed(
        lambda: [KMeans(CLUSTERS).fit_predict(group[["x", "y"]]) for _, group in stores.groupby("store")]
    )
    yield ["the same by a pandas loop over KMeans", loop[0]]


def startup(scale: float) -> Lines:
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
        yield ["Any later one", timed(run, 5)[0]]


SECTIONS = {section.__name__: section for section in (peers, large, predict, small, others, startup)}


def main() -> None:
    from benchmarks.scoring import print_table

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="|".join(SECTIONS), help="default: all")
    parser.add_argument("--scale", type=float, default=1.0, help="a factor on the numbers of rows")
    arguments = parser.parse_args()
    for section in [SECTIONS[name] for name in arguments.sections or SECTIONS]:
        lines = section(arguments.scale)
        print_table(section.__doc__ or "", next(lines), lines)


if __name__ == "__main__":
    main()
