"""The top of a model's hierarchy, laid out for drawing."""

from dataclasses import dataclass

import numpy as np

from dbcluster.arrays import NOISE
from dbcluster.model import Model


@dataclass(frozen=True)
class Branch:
    place: float  # leaves stand at 0, 1, 2 and so on
    height: float
    cluster: int | None  # None if several are below it
    children: tuple["Branch", ...] = ()


def top_branches(model: Model, leaves: int) -> list[Branch]:
    """The last merges and at most this many leaves below them, left to right, with the root last."""
    hierarchy = model.clustering.hierarchy
    parts = len(hierarchy.height) + 1
    first_drawn = parts + max(parts - leaves, 0)
    holder = np.arange(2 * parts - 1)
    for node in range(first_drawn - 1, parts - 1, -1):
        holder[hierarchy.children[node - parts]] = holder[node]
    leaf_of_summary = holder[hierarchy.part]
    branches: list[Branch] = []
    places = iter(range(leaves))

    def lay_out(node: int) -> Branch:
        if node < first_drawn:
            branch = Branch(next(places), 0.0, _main_cluster(model, leaf_of_summary == node))
        else:
            left, right = map(lay_out, hierarchy.children[node - parts])
            clusters = {left.cluster, right.cluster} - {NOISE} or {NOISE}
            cluster = clusters.pop() if len(clusters) == 1 else None
            branch = Branch(
                (left.place + right.place) / 2, hierarchy.height[node - parts], cluster, (left, right)
            )
        branches.append(branch)
        return branch

    lay_out(2 * parts - 2)
    return branches


def _main_cluster(model: Model, chosen: np.ndarray) -> int | None:
    """The cluster that holds most of these summaries' clustered rows."""
    weights = np.bincount(model.clustering.labels[chosen] + 1, model.digest.summaries.weight[chosen])[1:]
    if not weights.any():
        return NOISE
    return int(weights.argmax()) if 2 * weights.max() > weights.sum() else None
