"""How reluctant each method is to merge two clusters: minus the log of its score."""

import numpy as np

from dbcluster.arrays import Floats
from dbcluster.clustering.chameleon.parts import (
    CLOSENESS_BY_ROWS,
    CLOSENESS_BY_VOLUME,
    CLOSENESS_BY_WEIGHT,
    EDGES,
    INNER_EDGES,
    INNER_WEIGHT,
    ROWS,
    VOLUME,
    WEIGHT,
)
from dbcluster.jit import inlined

VALLEYS, STEPS, KARYPIS, SHATOVSKA, ROCK = range(5)  # the default method uses the first two

CLOSENESS = 4.0  # the weight of relative closeness beside interconnectivity
SPARSER_SIDE = 0.33  # the say of the sparser cluster alone in the closeness that a boundary is held against
DENSITY = 13.0  # the weight of a difference in density
WIDEST_STEP = 0.7  # rows twice as far apart are plainly of another density
LARGE = 0.3  # a step counts fully from this share of the rows, since every cluster has a sparse fringe

ALPHA, BETA = 2.0, 1.0  # the published scores' powers of closeness and of the density ratio
ROCK_POWER = 5 / 3  # 1 + 2 (1 - θ) / (1 + θ), at θ = 0.5


@inlined
def height(rule: int, totals: Floats, a: int, b: int, links: Floats, link: int, rows: float) -> float:
    """`rows` is the weight of the whole table. For KARYPIS, the inner columns hold a bisection's edges."""
    weight, rows_a, rows_b = links[link, WEIGHT], totals[a, ROWS], totals[b, ROWS]
    if rule <= STEPS:
        inside_a, inside_b = totals[a, CLOSENESS_BY_VOLUME], totals[b, CLOSENESS_BY_VOLUME]
        sparser = min(inside_a / totals[a, VOLUME], inside_b / totals[b, VOLUME])
        joint = (inside_a + inside_b) / (totals[a, VOLUME] + totals[b, VOLUME])
        valley = joint + SPARSER_SIDE * (sparser - joint) - links[link, CLOSENESS_BY_WEIGHT] / weight
        step = abs(totals[a, CLOSENESS_BY_ROWS] / rows_a - totals[b, CLOSENESS_BY_ROWS] / rows_b)
        smaller = min(rows_a, rows_b)
        step = min(step, WIDEST_STEP) * min(smaller / rows / LARGE, 1.0)
        return np.log(smaller / weight) + CLOSENESS * valley + (DENSITY * step if rule == STEPS else 0.0)
    if rule == ROCK:
        expected = (rows_a + rows_b) ** ROCK_POWER - rows_a**ROCK_POWER - rows_b**ROCK_POWER
        return np.log(max(expected, 1.0) / links[link, -1])
    edges_a, edges_b = totals[a, INNER_EDGES], totals[b, INNER_EDGES]
    weight_a, weight_b = totals[a, INNER_WEIGHT], totals[b, INNER_WEIGHT]
    mean_a, mean_b, between = weight_a / edges_a, weight_b / edges_b, weight / links[link, EDGES]
    if rule == KARYPIS:
        inside = (rows_a * mean_a + rows_b * mean_b) / (rows_a + rows_b)
        return np.log((weight_a + weight_b) / 2 / weight) + ALPHA * np.log(inside / between)
    inside = (weight_a + weight_b) / (edges_a + edges_b)
    sparseness = np.log(min(edges_a, edges_b) / links[link, EDGES])
    return sparseness + ALPHA * np.log(inside / between) + BETA * abs(np.log(mean_a / mean_b))
