"""Which merges to undo: those with evidence that two clusters met, or the best n_clusters - 1 of them."""

import numpy as np

from dbcluster.arrays import Bools, Floats, Ints
from dbcluster.clustering.chameleon.graph import LEAST_GROUP, Neighborhoods
from dbcluster.clustering.chameleon.merge import Tree
from dbcluster.clustering.chameleon.parts import (
    CLOSENESS_BY_ROWS,
    CLOSENESS_BY_WEIGHT,
    CONTACT,
    MEMBERS,
    OVERLAP,
    ROWS,
    SQUARED_CLOSENESS_BY_ROWS,
    THINNESS_BY_MEMBERS,
    VOLUME,
    WEIGHT,
    WITNESSES,
)
from dbcluster.jit import lean_kernel

HIGHEST = 11.291
BALANCED = 0.339
PART_HEIGHT = 1.254
CURVE = 0.479
CURVE_MOST = 0.788
B_VALLEY = 5.276
B_THIN = 5.162
B_CURVE = 6.235
B_FEW = 7.787
B_SHARE = 0.847
B_GRADIENT = 1.395
B_REGULAR = 0.86
B_CONTACT = 0.262
B_BAR = -0.484
PEAK_DOUBT = 1.58
A_PEAK = 2.441
A_POWER = 0.218
A_VALLEY = 0.64
A_GAP = 0.798
A_CURVE = 4.313
A_REGULAR = 2.168
A_CONTACT = 0.448
A_BAR = 5.718
GAP_BAR = 11.639
GAP_FEW = 0.32
DISCOVERY = 0.493
CERTAIN = 4.512
K_SHARE = 0.729
K_HEIGHT = 0.426
K_OVER = 0.292
K_TINY = 0.932


def judge(tree: Tree, around: Neighborhoods) -> tuple[Floats, Floats]:
    """For each merge, the evidence that it joined two clusters (from 0 it is enough), and its rank."""
    merges, linked = len(tree.children), len(tree.links)
    height = tree.default_height.copy()
    height[linked:] = HIGHEST + 30
    if linked < merges:
        distance = tree.height[linked:]
        height[linked:] *= np.clip(distance / (distance[len(distance) // 2] or 1.0), 0.3, 3) ** 2
    evidence, rank, nodes = np.empty(merges), np.empty(merges), np.empty((2, len(tree.totals)))
    _judge(
        tree.children, height, tree.links, tree.totals, around.dimension, around.regularity,
        nodes[0], nodes[1], evidence, rank,
    )  # fmt: skip
    return evidence, rank


def evident(evidence: Floats) -> Bools:
    """The more clusters a table has shown, the less evidence the next one needs (as Benjamini-Hochberg)."""
    found, undone = 0, evidence > 0
    while (count := np.count_nonzero(undone)) > found:
        found, undone = count, evidence > -DISCOVERY * np.log(count)
    return undone


def highest(rank: Floats, n_clusters: int) -> Bools:
    undone = np.zeros(len(rank), np.bool_)
    undone[np.argsort(-rank, kind="stable")[: n_clusters - 1]] = True
    return undone


@lean_kernel
def _judge(
    children: Ints,
    height: Floats,
    links: Floats,
    totals: Floats,
    dimension: float,
    regularity: float,
    inner: Floats,
    peak: Floats,
    evidence: Floats,
    rank: Floats,
) -> None:
    parts, rows = len(children) + 1, totals[-1, ROWS]
    steep = dimension**A_POWER
    for node in range(len(totals)):
        closeness = totals[node, CLOSENESS_BY_ROWS] / totals[node, ROWS]
        peak[node] = closeness - PEAK_DOUBT / np.sqrt(totals[node, WITNESSES]) / dimension
        if node < parts:
            inner[node] = np.log(totals[node, ROWS] / totals[node, VOLUME]) + PART_HEIGHT
            continue
        step = node - parts
        a, b = children[step, 0], children[step, 1]
        level = min(height[step], HIGHEST)
        balance = min(totals[b, ROWS] / totals[a, ROWS] / BALANCED, 1.0)
        inner[node] = inner[a] + balance * max(level - inner[a], 0.0)
        peak[node] = max(peak[node], peak[a], peak[b])
        share, few = np.log(totals[b, ROWS] / rows), 1 / np.sqrt(totals[b, WITNESSES])
        found = CERTAIN * 3
        if step < len(links):
            boundary = links[step, CLOSENESS_BY_WEIGHT] / links[step, WEIGHT]
            sparser, thinness, scatter = np.inf, np.inf, 0.0
            for side in (a, b):
                mean = totals[side, CLOSENESS_BY_ROWS] / totals[side, ROWS]
                sparser = min(sparser, mean)
                thinness = min(thinness, totals[side, THINNESS_BY_MEMBERS] / totals[side, MEMBERS])
                scatter += np.sqrt(
                    max(totals[side, SQUARED_CLOSENESS_BY_ROWS] / totals[side, ROWS] - mean * mean, 0.0)
                )
            curve = min(max(thinness - CURVE, 0.0), CURVE_MOST) * (1 - regularity)
            valley = (sparser - boundary) * np.sqrt(links[step, OVERLAP])
            gap = np.log(links[step, CONTACT] / links[step, OVERLAP])
            narrow = 1 / np.sqrt(links[step, CONTACT] + 1)
            stands_out = (
                level
                - min(inner[a], inner[b])
                + B_VALLEY * valley
                - B_THIN * min(thinness, 1.0)
                - B_CURVE * curve
                - B_FEW * few
                + B_SHARE * share
                - B_GRADIENT * scatter * min(totals[b, ROWS] / rows / 0.3, 1.0)
                + B_REGULAR * regularity
                - B_CONTACT * narrow
                - B_BAR
            )
            dips = (
                A_PEAK * steep * (min(peak[a], peak[b]) - boundary)
                + A_VALLEY * valley
                + A_GAP * gap
                - A_CURVE * curve
                + A_REGULAR * regularity
                - A_CONTACT * narrow
                - A_BAR
            )
            found = max(stands_out, dips, gap - GAP_BAR - GAP_FEW * few)
        rank[step] = (
            min(found, CERTAIN)
            + K_SHARE * share
            + K_HEIGHT * level
            + K_OVER * np.log(1 + height[step] - level)
        )
        if totals[b, ROWS] < min(LEAST_GROUP, rows / 8):
            found = -np.inf
            rank[step] -= K_TINY * 5
        evidence[step] = found
