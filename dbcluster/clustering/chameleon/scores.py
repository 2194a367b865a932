"""How reluctant each method is to merge two clusters: minus the log of its score."""

import numpy as np

from dbcluster.arrays import Floats
from dbcluster.clustering.chameleon.parts import (
    DENSITY_BY_ROWS,
    DENSITY_BY_VOLUME,
    DENSITY_BY_WEIGHT,
    EDGES,
    INNER_EDGES,
    INNER_WEIGHT,
    ROWS,
    VOLUME,
    WEIGHT,
)
from dbcluster.jit import inlined

DEFAULT, KARYPIS, SHATOVSKA, ROCK = range(4)

ALPHA, BETA = 2.0, 1.0  # the published scores' powers of closeness and of the density ratio
ROCK_POWER = 5 / 3  # 1 + 2 (1 - θ) / (1 + θ), at θ = 0.5


@inlined
def height(
    rule: int, totals: Floats, a: int, b: int, links: Floats, link: int, weights: tuple[float, float]
) -> float:
    """`weights` are those of DEFAULT's valley and step. For KARYPIS, the inner columns hold a bisection."""
    weight, rows_a, rows_b = links[link, WEIGHT], totals[a, ROWS], totals[b, ROWS]
    if rule == DEFAULT:
        inside = totals[a, DENSITY_BY_VOLUME] + totals[b, DENSITY_BY_VOLUME]
        valley = inside / (totals[a, VOLUME] + totals[b, VOLUME]) - links[link, DENSITY_BY_WEIGHT] / weight
        # A step in density counts by the size of the smaller side, since every cluster has a sparse fringe.
        smaller = min(rows_a, rows_b)
        step = smaller * abs(totals[a, DENSITY_BY_ROWS] / rows_a - totals[b, DENSITY_BY_ROWS] / rows_b)
        return np.log(smaller / weight) + weights[0] * valley + weights[1] * step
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
