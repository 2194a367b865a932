"""Other libraries' scores on the public sets. They take minutes, so they can be kept in a folder."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from betula_cluster import Betula
from fast_hdbscan import HDBSCAN
from genieclust import Genie
from lumbermark import Lumbermark
from pychameleon import Chameleon
from sklearn.base import ClusterMixin
from sklearn.cluster import Birch, KMeans
from sklearn.metrics import silhouette_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, normalize, scale

from benchmarks.generators import Table
from benchmarks.scoring import ari, count, print_table, public_sets
from benchmarks.sets import FOLDER_HELP, KnownSet
from dbcluster.arrays import Floats, Ints

CHAMELEON_MAX_ROWS = 20_000  # chameleon-cluster builds its graph on every row, in Python


def _birch(points: Floats, k: int) -> ClusterMixin:
    """Its threshold is absolute, so the data is scaled to a total variance of 1."""
    unit = FunctionTransformer(lambda rows: (rows - rows.mean(axis=0)) / np.sqrt(rows.var(axis=0).sum()))
    return make_pipeline(unit, Birch(threshold=0.05 if points.shape[1] <= 3 else 0.2, n_clusters=k))


def _hdbscan(points: Floats, k: int) -> ClusterMixin:
    least = max(5, len(points) // 100)
    return HDBSCAN(min_cluster_size=least, min_samples=min(10, least))


# The last two choose the number of clusters. The others are given it.
PEERS: dict[str, Callable[[Floats, int], ClusterMixin | None]] = {
    "Lumbermark": lambda points, k: Lumbermark(k),
    "Genie": lambda points, k: Genie(k),
    "chameleon-cluster": lambda points, k: Chameleon(k) if len(points) <= CHAMELEON_MAX_ROWS else None,
    "betula spectral": lambda points, k: Betula(k, method="spectral"),
    "betula GMM": lambda points, k: Betula(k),
    "Birch": _birch,
    "fast_hdbscan (auto)": _hdbscan,
    "betula HDBSCAN (auto)": lambda points, k: Betula(method="hdbscan"),
}


def real_peer_scores(each: KnownSet) -> list[float]:
    """k-means with k given, and then k-means by silhouette on tables, or UMAP with HDBSCAN on embeddings."""
    frame, k = each.rows.to_pandas(), count(each.truth)

    def kmeans(k: int) -> Ints:
        return KMeans(k, n_init=3, random_state=0).fit_predict(points)

    if each.kind == "embeddings":
        from umap import UMAP

        points = normalize(np.stack(frame.iloc[:, 0]))
        placed = UMAP(n_components=5, min_dist=0, metric="cosine", random_state=0).fit_transform(points)
        automatic = HDBSCAN(min_cluster_size=15).fit_predict(placed)
    else:
        points = np.c_[
            scale(frame.select_dtypes("number").assign(none=0)),
            pd.get_dummies(frame.select_dtypes(exclude="number").assign(none="")),
        ]
        automatic = max(
            map(kmeans, range(2, 16)),
            key=lambda labels: silhouette_score(points, labels, sample_size=2000, random_state=0),
        )
    return [ari(each.truth, kmeans(k)), ari(each.truth, automatic)]


def peer_scores(name: str, table: Table, keep: Path | None) -> list[float]:
    """Each peer's ARI on a set, or NaN where it is not run. Scores in the folder `keep` are reused."""
    file = keep / f"{name}.json" if keep else None
    known = json.loads(file.read_text()) if file and file.exists() else {}
    points, truth = table
    for peer in PEERS.keys() - known.keys():
        estimator = PEERS[peer](points, count(truth))
        known[peer] = np.nan if estimator is None else ari(truth, np.asarray(estimator.fit_predict(points)))
        if file:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(known))
    return [known[peer] for peer in PEERS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=FOLDER_HELP)
    parser.add_argument("sets", nargs="*", help="the sets to score (default: all)")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the scores")
    args = parser.parse_args()
    sets = public_sets(args.folder, args.sets)
    rows = ([name, *peer_scores(name, table, args.keep)] for name, table in sets.items())
    print_table("Peers", ["Set", *PEERS], rows)


if __name__ == "__main__":
    main()
