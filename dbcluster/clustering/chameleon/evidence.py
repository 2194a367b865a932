"""The evidence that a merge joined two clusters and not two pieces of one. From 0 up it is enough.

The weights were fitted on the public sets and on tuning seeds of the generators (see docs/algorithm.md).
"""

import math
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
from dbcluster.clustering.chameleon.scores import WIDEST_STEP
from dbcluster.jit import inlined, lean_kernel

# For a split, beside a neck, whose weight is 1:
STANDS_OUT = 0.6  # the border holds fewer edges for each row than the merges inside the sides did
VALLEY = 3.6  # rows lie further apart at the border than on either side
CONTRAST = 4.3  # the sides differ in density
STEP = 15.0  # and each is even, so the difference is a step, not a slope
LONG_BORDER = 1.3  # a long border is no chance dent
REGULAR = 2.0  # evenly spaced rows leave no chance gaps
PRIOR = 5.25
# Against it:
THIN = 8.9  # curves break by chance, whereas many dimensions blur real borders
FEW = 20.0  # times the sampling error of the smaller side
MANY_TRIES = 0.6  # times the log of all witnesses: more rows offer more chance dents

PEAK = 0.44  # a peaked side's top is this many deviations of closeness above its mean
MOST_PEAKED = 0.5  # a Gaussian's deviation of closeness; more comes from outliers
SURFACE = 0.45  # the thinness of a flat patch
LEAST_THIN = 0.05  # twenty dimensions; more cannot be told from a few neighbours
STEEP = 0.43  # the power of the dimension by which a valley in spacing is a deeper one in density
RIDGE = 0.4  # a border counts as no denser than this, since in many dimensions a few hubs can make it so
OUTLINE = 0.86  # a fuzzy tube is about as thin as its outline says, whatever its neighbourhoods are like

BALANCED = 0.35  # a merge of sides in at least this ratio shows how wide the merged cluster is
NARROWING = 0.47  # merging leaves the narrowest places to the last, so they count less than wide ones
NARROWEST = 0.2  # the overlap across a curve; a border with less is only luckier
PART_WIDTH = 0.065  # times the root of a part's witnesses: the overlap across it
PART_LEVEL = 1.15  # the log of how many times a part's volume exceeds the weight across it
HIGHEST_LEVEL = 11.0  # a higher merge crossed a gap, and says nothing more about the cluster that it made

STEP_BAR = 0.62  # a step's contrast is at least this share of the sides' deviations
STEP_SHARE = 0.15  # a smaller side may be any cluster's fringe
SLOPE = 0.375  # the bar rises with the deviations, which are large in a skewed cloud
CLOSENESS_ERROR = 0.1  # summaries of another grain misjudge closeness by this much

GAP_BAR = 8.0  # chance leaves no border whose edges overlap less than exp(-GAP_BAR) on average
HEAVY = 1.5  # between summaries of many rows each, chance leaves smaller gaps still
ISOLATION = 10.0  # far neighbours overlap little anyway, so the border must also be light for one summary
LEAST_MEMBERS = 3  # fewer heavy summaries may be repeated rows
UNLINKED = 25.0  # the least evidence between clusters that no edge joins


class Evidence(NamedTuple):
    strength: Floats  # for each merge
    share: Floats  # of the rows, on the merge's lighter side
    stepped: bool  # whether any merge joined two plainly different densities


def weigh(tree: Tree, around: Neighborhoods) -> Evidence:
    merges, nodes, linked = len(tree.children), len(tree.totals), len(tree.links)
    strength, share = np.empty(merges), np.empty(merges)
    prior = PRIOR + REGULAR * around.regularity - MANY_TRIES * math.log(tree.totals[-1, WITNESSES])
    least_thin = min(OUTLINE * around.outline, SURFACE)
    stepped = _weigh(
        tree.children,
        tree.links,
        tree.totals,
        prior,
        least_thin,
        np.empty(nodes),
        np.empty(nodes),
        strength,
        share,
    )
    if linked < merges:
        # Further is plainer, but at most four times, or sentinel rows would outrank every cluster.
        distance = tree.height[linked:]
        strength[linked:] = UNLINKED * (1 + 3 * distance / (distance + (distance[len(distance) // 2] or 1.0)))
    return Evidence(strength, share, stepped)


@inlined
def _side(totals: Floats, node: int, border: float, weight: float) -> tuple[float, float, float, float]:
    """A side's mean closeness, the deviation of that, its height above the border, and its thinness."""
    mean = totals[node, CLOSENESS_BY_ROWS] / totals[node, ROWS]
    variance = totals[node, SQUARED_CLOSENESS_BY_ROWS] / totals[node, ROWS] - mean * mean
    # A slope that climbs to some third cluster is no cluster, whatever this border is like.
    if totals[node, OUTER_WEIGHT] > weight + 1e-7 * totals[node, VOLUME]:  # more than rounding leaves
        border = max(border, totals[node, OUTER_CLOSENESS_BY_WEIGHT] / totals[node, OUTER_WEIGHT])
    thinness = totals[node, THINNESS_BY_MEMBERS] / totals[node, MEMBERS]
    return mean, np.sqrt(max(variance, 0.0)), mean - border, thinness


@inlined
def _step(contrast: float, scatter: float, share: float, length: float) -> float:
    """Positive if the sides are large, touch at length, and differ by more than each varies."""
    plain = min(contrast / (scatter + CLOSENESS_ERROR), 1.1)
    return plain * min(share / STEP_SHARE, 1.0) * min(1.5 * length, 1.0) - SLOPE * scatter - STEP_BAR


@inlined
def _gap(totals: Floats, a: int, b: int, weight: float, mean_overlap: float) -> float:
    """Positive if the border's edges are too long for chance, whatever else is true of the sides."""
    volume = min(totals[a, VOLUME] / totals[a, MEMBERS], totals[b, VOLUME] / totals[b, MEMBERS])
    grain = min(totals[a, WITNESSES] / totals[a, MEMBERS], totals[b, WITNESSES] / totals[b, MEMBERS])
    heavy = HEAVY * np.log(grain) if totals[b, MEMBERS] >= LEAST_MEMBERS else 0.0
    return heavy - np.log(max(mean_overlap, weight / volume / ISOLATION)) - GAP_BAR


@lean_kernel
def _weigh(
    children: Ints,
    links: Floats,
    totals: Floats,
    prior: float,
    least_thin: float,
    width: Floats,
    inner_level: Floats,
    strength: Floats,
    share: Floats,
) -> bool:
    """`width` and `inner_level` follow the balanced merges inside each node, in place of bisecting it."""
    parts, stepped = len(children) + 1, False
    for part in range(parts):
        width[part] = PART_WIDTH * np.sqrt(totals[part, WITNESSES])
        inner_level[part] = np.log(totals[part, ROWS] / totals[part, VOLUME]) + PART_LEVEL
    for merge in range(len(children)):
        share[merge] = totals[children[merge, 1], ROWS] / totals[-1, ROWS]
    for merge in range(len(links)):
        a, b = children[merge, 0], children[merge, 1]
        weight, contact, overlap = links[merge, WEIGHT], links[merge, CONTACT], links[merge, OVERLAP]
        border = links[merge, CLOSENESS_BY_WEIGHT] / weight
        mean_a, deviation_a, above_a, thinness_a = _side(totals, a, border, weight)
        mean_b, deviation_b, above_b, thinness_b = _side(totals, b, border, weight)

        thinness = max(min(thinness_a, thinness_b, 1.0), least_thin)
        valley = max(min(above_a, above_b) * (SURFACE / max(thinness, LEAST_THIN)) ** STEEP, -RIDGE)
        valley += PEAK * min(deviation_a, deviation_b, MOST_PEAKED)
        contrast, error = abs(mean_a - mean_b), 1 / np.sqrt(totals[b, WITNESSES])
        level, length = min(np.log(totals[b, ROWS] / weight), HIGHEST_LEVEL), contact * error
        step = _step(contrast, deviation_a + deviation_b, share[merge], length)
        stepped |= step > 0
        found = (
            np.log((min(width[a], width[b]) + NARROWEST) / (overlap + NARROWEST))
            + STANDS_OUT * (level - min(inner_level[a], inner_level[b]))
            + VALLEY * valley * np.sqrt(np.sqrt(contact + NARROWEST))
            + CONTRAST * min(contrast, WIDEST_STEP)
            + STEP * max(step, 0.0)
            + LONG_BORDER * min(length, 1.0)
            - THIN * thinness
            - FEW * error
        )
        strength[merge] = max(prior + found, _gap(totals, a, b, weight, overlap / contact))

        balance = min(totals[b, ROWS] / totals[a, ROWS] / BALANCED, 1.0)
        widening = balance * (overlap - width[a])
        width[parts + merge] = width[a] + max(widening, NARROWING * widening)
        inner_level[parts + merge] = inner_level[a] + balance * max(level - inner_level[a], 0.0)
    return stepped
