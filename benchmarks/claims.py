"""The modified Chameleon paper's claims: correct clusters for any neighbour count and kind of graph."""

import argparse
from functools import partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

from benchmarks.scoring import ari, cluster, count, print_table, public_sets
from benchmarks.sets import CHAMELEON_SETS, FOLDER_HELP
from dbcluster.clustering import default
from dbcluster.clustering.chameleon import published

METHODS = ("shatovska", "karypis", "chameleon")
GRAPHS = ("asymmetric", "symmetric")
NEIGHBORS = (5, 15, 40)
CORRECT = 0.9  # the least ARI of a correct result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=FOLDER_HELP)
    sets = public_sets(parser.parse_args().folder, CHAMELEON_SETS)

    def row(method: str, graph: str, neighbors: int) -> list:
        # The kind of graph is no SQL option, so it is set on the method itself.
        home = default if method == "chameleon" else published
        on_graph = partial(getattr(home, method), mutual=graph == "symmetric")
        with patch.object(home, method, on_graph):
            figures = [
                ari(truth, cluster(points, n_clusters=count(truth), method=method, n_neighbors=neighbors))
                for points, truth in sets.values()
            ]
        return [f"`'{method}'`", graph, neighbors, *figures, sum(each >= CORRECT for each in figures)]

    header = [
        "`method`",
        "Graph",
        "`n_neighbors`",
        *(name.removeprefix("chameleon_") for name in sets),
        "Correct",
    ]
    print_table("Claims", header, (row(*each) for each in product(METHODS, GRAPHS, NEIGHBORS)))


if __name__ == "__main__":
    main()
