"""The evidence that a merge joined two clusters and not two pieces of one: a weighted sum of these terms."""

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.clustering.chameleon.graph import FLAT, TAIL, Neighborhoods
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
    Parts,
)
from dbcluster.jit import lean_kernel

TERMS = (
    "interconnectivity",  # the border has fewer edges for each row than the merges inside the sides had
    "valley",  # the density is lower there than on both sides, along a border too long for a chance dent
    "contrast",  # the sides differ in density
    "step",  # by more than each varies, and they are large and touch at length
    "thinness",  # both are curves, which break by chance
    "regular gap",  # the border's edges are long, in a table whose rows are too evenly spaced for chance gaps
    "sampling error",  # of the smaller side
    "table size",  # more rows offer more chance dents
    "prior",
)


def split_terms(tree: Tree, around: Neighborhoods) -> Floats:
    """A row of TERMS for each merge along edges."""
    totals, links, parts = tree.totals, tree.links, len(tree.children) + 1
    sides = tree.children[: len(links)]
    rows, smaller = totals[:, ROWS], sides[:, 1]
    density = totals[:, DENSITY_BY_ROWS] / rows
    deviation = np.sqrt(np.maximum(totals[:, SQUARED_DENSITY_BY_ROWS] / rows - density**2, 0))
    deviation += 1 / totals[:, MEMBERS]  # few summaries cannot show how much the density varies

    contact = links[:, CONTACT]
    sparseness = np.log(rows[smaller] / links[:, WEIGHT])
    inside = np.append(np.log(rows[:parts] / totals[:parts, VOLUME]), np.empty(len(links)))
    _follow(sides, 2 * rows[smaller] / rows[sides[:, 0]], np.minimum(sparseness, TAIL / 2), inside)
    contrast = np.ptp(density[sides], axis=1)
    length = np.minimum(contact / np.sqrt(totals[smaller, SAMPLE_SIZE]), 1)
    step = contrast / (contrast + deviation[sides].sum(axis=1) + 1e-9)
    return np.column_stack(
        [
            sparseness - inside[sides].min(axis=1),
            _valley(totals, sides, links),
            np.tanh(contrast),
            step**4 * length * np.sqrt(rows[smaller] / rows[-1]) * np.log1p(contact),
            (totals[:, THINNESS_BY_MEMBERS] / totals[:, MEMBERS])[sides].min(axis=1).clip(1 / FLAT, 1),
            around.regularity * np.log(np.log(contact / links[:, OVERLAP]).clip(1 / TAIL)),
            totals[smaller, SAMPLE_SIZE] ** -0.5,
            np.full(len(links), np.log(totals[-1, SAMPLE_SIZE])),
            np.ones(len(links)),
        ]
    )


def with_whole_borders(terms: Floats, pairs: Ints, clusters: Parts) -> Floats:
    """The terms of merges that were undone, each with the valley along the whole border that this left.

    A merge sees only the border so far. One dent in a ring would part it, though the arcs meet again.
    """
    count, pairs = len(clusters.totals), np.sort(pairs, axis=1)
    keys = clusters.ends @ [count, 1]
    order = np.argsort(keys)
    links = clusters.links[order[np.searchsorted(keys[order], pairs @ [count, 1])]]
    terms, place = terms.copy(), TERMS.index("valley")
    terms[:, place] = np.minimum(terms[:, place], _valley(clusters.totals, pairs, links))
    return terms


def _valley(totals: Floats, sides: Ints, links: Floats) -> Floats:
    inside = (totals[sides, DENSITY_BY_ROWS] / totals[sides, ROWS]).min(axis=1)
    return (inside - links[:, DENSITY_BY_WEIGHT] / links[:, WEIGHT]) * (1 + np.log1p(links[:, CONTACT]))


@lean_kernel
def _follow(sides: Ints, balance: Floats, sparseness: Floats, inside: Floats) -> None:
    """A node's value rises with the balanced merges inside it, in place of Chameleon's bisection of it."""
    for merge in range(len(sides)):
        before = inside[sides[merge, 0]]
        rise = min(balance[merge], 1.0) * max(sparseness[merge] - before, 0.0)
        inside[len(inside) - len(sides) + merge] = before + rise
