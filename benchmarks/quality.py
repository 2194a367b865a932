"""The quality of `birch_cluster` under default options. Pairs are ARI with k given / automatic."""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits

from benchmarks import everyday, gallery, robustness
from benchmarks.generators import SINGLE_CLUSTERS, SUITE, draw
from benchmarks.scoring import (
    FIRST_UNSEEN_SEED,
    ari,
    cluster,
    count,
    print_table,
    public_sets,
    scores,
    summary_sizes,
)
from benchmarks.sets import CHAMELEON_SETS, FOLDER_HELP, NOISY_SETS, known_sets
from dbcluster.options import METHODS

SUITE_SEEDS = range(FIRST_UNSEEN_SEED, FIRST_UNSEEN_SEED + 10)
SINGLE_SEEDS = range(FIRST_UNSEEN_SEED, FIRST_UNSEEN_SEED + 20)


def real(folder: Path, kind: str) -> None:
    from benchmarks.peers import real_peer_scores

    def rows() -> Iterator[list]:
        figures = []
        for each in known_sets(folder, (kind,)):
            figures.append([scores(each.rows, each.truth, **each.options), np.array(real_peer_scores(each))])
            yield [each.name, len(each.rows), count(each.truth), *figures[-1]]
        yield ["**Mean**", "", "", *np.mean(figures, axis=0)]

    print_table(kind.title(), ["Set", "Rows", "k", "dbcluster", "Peers"], rows())


def beside_peers(folder: Path, kind: str, keep: Path | None) -> None:
    from benchmarks.peers import PEERS, peer_scores  # slow to import, and only needed here

    def rows() -> Iterator[list]:
        figures = {}
        for name, (points, truth) in public_sets(folder, kind=kind).items():
            figures[name] = [*scores(points, truth), *peer_scores(name, (points, truth), keep)]
            yield [name, len(points), count(truth), *figures[name]]
        yield ["**Mean**", "", "", *np.nanmean(list(figures.values()), axis=0)]
        if figures.keys() >= set(CHAMELEON_SETS):
            yield ["**Chameleon sets**", "", "", *np.mean([figures[name] for name in CHAMELEON_SETS], axis=0)]

    print_table("Public sets", ["Set", "Rows", "k", "dbcluster", "dbcluster (auto)", *PEERS], rows())


def methods(folder: Path) -> None:
    sets = public_sets(folder)

    def row(method: str) -> list:
        figures = {name: scores(*table, method=method) for name, table in sets.items()}
        six = [figures[name] for name in CHAMELEON_SETS]
        return [f"`'{method}'`", np.mean(list(figures.values()), axis=0), np.mean(six, axis=0)]

    print_table("Methods", ["`method`", "All sets", "Chameleon sets"], map(row, METHODS))


def noise(folder: Path) -> None:
    def rows() -> Iterator[list]:
        for name, (points, truth) in public_sets(folder, NOISY_SETS).items():
            labels = cluster(points, noise=True)
            hits = np.sum((labels == -1) & (truth == -1))
            recall, precision = hits / np.sum(truth == -1), hits / max(1, np.sum(labels == -1))
            yield [name, recall, precision, ari(truth, labels)]

    print_table("Noise", ["Set", "Recall", "Precision", "ARI"], rows())


def generators() -> None:
    def rows() -> Iterator[list]:
        every = []
        for family in SUITE:
            figures = np.array([scores(*draw(family, seed)) for seed in SUITE_SEEDS])
            every.extend(figures)
            yield [f"`{family.__name__}`", figures.mean(axis=0), figures.min(axis=0)]
        yield ["**All**", np.mean(every, axis=0), np.min(every, axis=0)]

    print_table(f"Generators, {len(SUITE_SEEDS)} seeds each", ["Family", "Mean", "Worst"], rows())


def single_clusters() -> None:
    rows = (
        [f"`{family.__name__}`", sum(count(cluster(draw(family, seed)[0])) == 1 for seed in SINGLE_SEEDS)]
        for family in SINGLE_CLUSTERS
    )
    print_table("One cluster", ["Family", f"Seeds of {len(SINGLE_SEEDS)} that give one cluster"], rows)


def digits() -> None:
    points, truth = load_digits(return_X_y=True)
    rng = np.random.default_rng(FIRST_UNSEEN_SEED)
    picks = rng.integers(len(points), size=200_000)
    tables = {
        "As it is": (points, truth),
        "Resampled": (points[picks], truth[picks]),
        "Resampled, jitter of 1": (rng.normal(points[picks], 1), truth[picks]),
        "Resampled, jitter of 3": (rng.normal(points[picks], 3), truth[picks]),
    }

    def rows() -> Iterator[list]:
        for name, (points, truth) in tables.items():
            kmeans = KMeans(count(truth), n_init=3, random_state=0).fit_predict(points)
            crowding = np.sort(summary_sizes(points))[-50:].sum() / len(points)
            yield [name, len(points), scores(points, truth), ari(truth, kmeans), crowding]

    print_table(
        "Digits", ["Table", "Rows", "dbcluster", "k-means", "Share of the 50 largest summaries"], rows()
    )


def main() -> None:
    sections: dict[str, Callable[[], None]] = {
        "tables": lambda: real(args.folder, "tables"),
        "embeddings": lambda: real(args.folder, "embeddings"),
        "sets": lambda: beside_peers(args.folder, "data", args.keep),
        "shapes": lambda: beside_peers(args.folder, "more_shapes", args.keep),
        "gallery": lambda: gallery.save(args.folder, args.gallery),
        "stability": lambda: robustness.stability(args.folder),
        "agreement": lambda: robustness.agreement(args.folder),
        "noise": lambda: noise(args.folder),
        "methods": lambda: methods(args.folder),
        "generators": generators,
        "single": single_clusters,
        "everyday": everyday.report,
        "coarse": robustness.coarse_threshold,
        "order": robustness.row_orders,
        "digits": digits,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=FOLDER_HELP)
    parser.add_argument("--only", nargs="+", choices=sections, default=sections, help="the sections to run")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the peers' scores between runs")
    parser.add_argument("--gallery", type=Path, default=Path("gallery.png"), help="the picture to write")
    args = parser.parse_args()
    for section in args.only:
        sections[section]()


if __name__ == "__main__":
    main()
