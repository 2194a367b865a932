"""The evidence that a merge joined two clusters and not two pieces of one: a weighted sum of these terms."""

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.clustering.chameleon.graph import TAIL, Neighborhoods
from dbcluster.clustering.chameleon.merge import Tree
from dbcluster.clustering.chameleon.parts import (
    CONTACT,
    DENSITY_BY_ROWS,
    DENSITY_BY_WEIGHT,
    MEMBERS,
    OVERLAP,
    ROWS,
    SAMPLE_SIZE,
    SQUARED_DENSITY_BY_ROWS,
    THINNESS_BY_MEMBERS,
    VOLUME,
    WEIGHT,
)
from dbcluster.jit import lean_kernel

TERMS = (
    "neck",  # the border is narrower than either side is across
    "interconnectivity",  # it has fewer edges for each row than the merges inside the sides had
    "valley",  # the density is lower there than on both sides, along a border too long for a chance dent
    "contrast",  # the sides differ in density
    "step",  # by more than each varies, and they are large and touch at length
    "thinness",  # both are curves, which break by chance
    "regular gap",  # the border's edges are long, in a table whose rows are too evenly spaced for chance gaps
    "sampling error",  # of the smaller side
    "prior",
)


def split_terms(tree: Tree, around: Neighborhoods) -> Floats:
    """A row of TERMS for each merge along edges."""
    totals, links, parts = tree.totals, tree.links, len(tree.children) + 1
    sides = tree.children[: len(links)]
    rows, smaller = totals[:, ROWS], sides[:, 1]
    density = totals[:, DENSITY_BY_ROWS] / rows
    deviation = np.sqrt(np.maximum(totals[:, SQUARED_DENSITY_BY_ROWS] / rows - density**2, 0))

    contact, overlap = links[:, CONTACT], links[:, OVERLAP].copy()
    sparseness = np.log(rows[smaller] / links[:, WEIGHT])
    width = _inherited(sides, rows, overlap, np.zeros(parts), falls=True)
    of_parts = np.log(rows[:parts] / totals[:parts, VOLUME])
    inner_sparseness = _inherited(sides, rows, np.minimum(sparseness, TAIL / 2), of_parts, falls=False)
    valley = density[sides].min(axis=1) - links[:, DENSITY_BY_WEIGHT] / links[:, WEIGHT]
    contrast = np.ptp(density[sides], axis=1)
    length = np.minimum(contact / np.sqrt(totals[smaller, SAMPLE_SIZE]), 1)
    step = contrast / (contrast + deviation[sides].sum(axis=1) + 1e-9)
    return np.column_stack(
        [
            np.log1p(width) - np.log1p(overlap),
            sparseness - inner_sparseness,
            valley * (1 + np.log1p(contact)),
            np.tanh(contrast),
            step * length * np.sqrt(rows[smaller] / rows[-1]) * np.log1p(contact),
            np.minimum((totals[:, THINNESS_BY_MEMBERS] / totals[:, MEMBERS])[sides].min(axis=1), 1),
            around.regularity * np.log(np.log(contact / overlap).clip(1 / TAIL)),
            totals[smaller, SAMPLE_SIZE] ** -0.5,
            np.ones(len(links)),
        ]
    )


def _inherited(sides: Ints, rows: Floats, of_merges: Floats, of_parts: Floats, falls: bool) -> Floats:
    """For each merge, the lesser of its sides' values. A node's value follows the balanced merges inside it.

    That stands in for Chameleon's bisection of each cluster.
    """
    of_nodes = np.append(of_parts, np.empty(len(sides)))
    _follow(sides, 2 * rows[sides[:, 1]] / rows[sides[:, 0]], of_merges, falls, of_nodes)
    return np.asarray(of_nodes[sides].min(axis=1))


@lean_kernel
def _follow(sides: Ints, balance: Floats, of_merges: Floats, falls: bool, of_nodes: Floats) -> None:
    for merge in range(len(sides)):
        before = of_nodes[sides[merge, 0]]
        change = min(balance[merge], 1.0) * (of_merges[merge] - before)
        of_nodes[len(of_nodes) - len(sides) + merge] = before + (change if falls else max(change, 0.0))
