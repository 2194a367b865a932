"""The evidence that a merge joined two clusters and not two pieces of one. From 0 up it is enough.

Each term is a log ratio or a share. The weights were fitted on the benchmark's tuning seeds and public sets.
"""

from typing import NamedTuple

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.clustering.chameleon.graph import Neighborhoods
from dbcluster.clustering.chameleon.merge import Tree
from dbcluster.clustering.chameleon.parts import (
    CLOSENESS_BY_ROWS,
    CLOSENESS_BY_WEIGHT,
    CONTACT,
    MEMBERS,
    OUTER_CLOSENESS_BY_WEIGHT,
    OUTER_WEIGHT,
    OVERLAP,
    ROWS,
    SQUARED_CLOSENESS_BY_ROWS,
    THINNESS_BY_MEMBERS,
    VOLUME,
    WEIGHT,
    WITNESSES,
)
from dbcluster.jit import inlined, lean_kernel

# For a split, beside a neck, whose weight is 1:
STANDS_OUT = 0.573
VALLEY = 3.394  # rows lie further apart at the border than on either side
PEAK = 0.424  # a peaked cluster's top is above its mean, by this many of its deviations in closeness
CONTRAST = 4.313  # the sides differ in density
LONG_BORDER = 1.487  # a long border is no chance dent
REGULAR = 1.928  # evenly spaced rows leave no chance gaps
# Against it:
THIN = 7.109  # curves break by chance, and many dimensions blur real borders
FEW = 20.417  # over the root of the smaller side's witnesses: the sampling error
MANY_TRIES = 0.601  # times the log of all witnesses: more rows offer more chance dents
PRIOR = 4.566

BALANCED = 0.35  # a merge of sides in at least this ratio shows how wide the merged cluster is
NARROWEST = 0.2  # the overlap across a curve, below which a border is not narrower, only luckier
PART_WIDTH = 0.071  # times the root of a part's witnesses: the overlap across it
PART_HEIGHT = 1.15
LONG = 0.777
NARROWING = 0.437
STEEP = 0.357
SURFACE = 0.45  # the thinness of a flat patch

STEP = 13.653  # a step in density between two even sides counts apart from all the above
STEP_BAR = 0.617
STEP_SCATTER = 0.375
GAP_BAR = (
    7.945  # chance leaves no gap across which neighbours overlap exp(GAP_BAR) times less than touching ones
)
UNLINKED = 25.0  # the evidence between clusters that no edge joins


class Evidence(NamedTuple):
    strength: Floats  # for each merge
    share: Floats  # of the rows, on the merge's lighter side
    stepped: bool  # whether any merge joined two plainly different densities


def weigh(tree: Tree, around: Neighborhoods) -> Evidence:
    linked = len(tree.links)
    strength, share = np.empty((2, len(tree.children)))
    scratch = np.empty((2, len(tree.totals)))
    stepped = _weigh(
        tree.children,
        tree.links,
        tree.totals,
        around.regularity,
        around.outline,
        scratch[0],
        scratch[1],
        strength,
        share,
    )
    if len(distance := tree.height[linked:]):
        # Further is plainer, but within bounds, or sentinel rows would outrank every cluster.
        ratio = distance / (distance[len(distance) // 2] or 1.0)
        strength[linked:] = UNLINKED * (1 + 3 * ratio / (1 + ratio))
    return Evidence(strength, share, stepped)


@inlined
def _step(contrast: float, scatter: float, share: float, length: float) -> float:
    """Positive if the sides are large, touch at length, and differ by more than each varies."""
    plain = min(contrast / (scatter + 0.1), 1.1) * min(share / 0.15, 1.0) * min(1.5 * length, 1.0)
    return plain - STEP_SCATTER * scatter - STEP_BAR


@lean_kernel
def _weigh(
    children: Ints,
    links: Floats,
    totals: Floats,
    regularity: float,
    outline: float,
    width: Floats,
    inner: Floats,
    strength: Floats,
    share: Floats,
) -> bool:
    parts, stepped = len(children) + 1, False
    for part in range(parts):
        width[part] = PART_WIDTH * np.sqrt(totals[part, WITNESSES])
        inner[part] = np.log(totals[part, ROWS] / totals[part, VOLUME]) + PART_HEIGHT
    for merge in range(len(children)):
        share[merge] = totals[children[merge, 1], ROWS] / totals[-1, ROWS]
    prior = PRIOR + REGULAR * regularity - MANY_TRIES * np.log(totals[-1, WITNESSES])
    for merge in range(len(links)):
        a, b = children[merge, 0], children[merge, 1]
        weight, contact, overlap = links[merge, WEIGHT], links[merge, CONTACT], links[merge, OVERLAP]
        border = links[merge, CLOSENESS_BY_WEIGHT] / weight
        valley = thinness = np.inf
        evenest, contrast, scatter = 0.5, 0.0, 0.0
        for side in (a, b):
            mean = totals[side, CLOSENESS_BY_ROWS] / totals[side, ROWS]
            deviation = np.sqrt(
                max(totals[side, SQUARED_CLOSENESS_BY_ROWS] / totals[side, ROWS] - mean * mean, 0.0)
            )
            evenest, contrast, scatter = min(evenest, deviation), mean - contrast, scatter + deviation
            valley = min(valley, mean - border)
            # A slope that climbs to some third cluster is no cluster, whatever this border is like.
            if totals[side, OUTER_WEIGHT] > weight + 1e-7 * totals[side, VOLUME]:
                valley = min(
                    valley, mean - totals[side, OUTER_CLOSENESS_BY_WEIGHT] / totals[side, OUTER_WEIGHT]
                )
            thinness = min(thinness, totals[side, THINNESS_BY_MEMBERS] / totals[side, MEMBERS], 1.0)
        thinness = max(thinness, min(LONG * outline, SURFACE))
        error = 1 / np.sqrt(totals[b, WITNESSES])
        level = min(np.log(totals[b, ROWS] / weight), 11.0)
        step = _step(abs(contrast), scatter, share[merge], contact * error)
        stepped |= step > 0
        found = (
            np.log((min(width[a], width[b]) + NARROWEST) / (overlap + NARROWEST))
            + STANDS_OUT * (level - min(inner[a], inner[b]))
            + VALLEY
            * (valley * (SURFACE / max(thinness, 0.05)) ** STEEP + PEAK * evenest)
            * (contact + 0.3) ** 0.25
            + CONTRAST * min(abs(contrast), 0.7)
            + LONG_BORDER * min(contact * error, 1.0)
            + STEP * max(step, 0.0)
            - THIN * thinness
            - FEW * error
            + prior
        )
        strength[merge] = max(found, np.log(contact / overlap) - GAP_BAR)
        balance = min(totals[b, ROWS] / totals[a, ROWS] / BALANCED, 1.0)
        change = balance * (overlap - width[a])
        width[parts + merge] = width[a] + (change if change > 0 else NARROWING * change)
        inner[parts + merge] = inner[a] + balance * max(level - inner[a], 0.0)
    return stepped
