"""The number of clusters, read from the gaps between merge heights."""

from typing import NamedTuple

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.clustering.dendrogram import cut, node_totals
from dbcluster.clustering.result import Hierarchy
from dbcluster.spatial.neighbors import nearest_of
from dbcluster.summaries import Summaries

FEW_SUMMARIES = 16  # so few may each be a cluster; among more, the lowest merges are chance


VALLEY = 2.5  # standard errors by which the rows must thin out between two clusters
VALLEY_STEPS = 4  # bins from one centroid to the other


class Gaps(NamedTuple):
    """Ratios of a merge's height to that of the merge below it."""

    weak: float  # seldom reached inside one large round blob
    plain: float  # well above what halving an even line of rows gives
    convex: bool = True  # whether the method's clusters lie around their centroids


SHAPE_GAPS = Gaps(1.6, 3.0, convex=False)
DISTANCE_GAPS = Gaps(1.6, 3.0)  # the line gives 2
WARD_GAPS = Gaps(2.0, 5.0)  # heights grow with size as well: the line gives √8


def cut_at_gap(hierarchy: Hierarchy, summaries: Summaries, inner_height: Floats, gaps: Gaps) -> Ints:
    """Labels from the lowest plain gap, or else the widest weak one, or else one cluster.

    The leaves are single summaries, and `inner_height` is how high the merges hidden in each may be.
    Only merges of two sizeable clusters count, so that outliers make no gaps.
    """
    sizeable = np.sqrt(summaries.weight.sum()) / 2
    sides = node_totals(hierarchy, summaries.weight)[hierarchy.children]
    merges = np.flatnonzero(sides.min(axis=1) >= sizeable)
    floor = max(inner_height.max(), _forming_height(hierarchy, sides, sizeable))
    if len(summaries) > FEW_SUMMARIES:
        floor = max(floor, np.quantile(hierarchy.height, 0.25))
    height = hierarchy.height[merges]
    with np.errstate(divide="ignore", invalid="ignore"):
        gap = np.nan_to_num(height / np.maximum(np.r_[0, height[:-1]], floor))
    on_a_line = summaries.dimensions == 1  # where chance makes far wider gaps
    for place in np.argsort(-np.minimum(gap, gaps.plain), kind="stable")[
        : np.count_nonzero(gap >= gaps.weak)
    ]:
        count = len(summaries) - merges[place]
        labels = cut(hierarchy, count)
        if gaps.convex or on_a_line:
            beyond_chance = gap[place] >= gaps.plain * (1 + 2 * on_a_line)
        else:
            beyond_chance = gap[place] >= gaps.weak * (1 + 4 / np.sqrt(summaries.weight.sum()))
        if beyond_chance or _has_valley(summaries, labels, cut(hierarchy, count - 1)):
            return _adopt_strays(labels, summaries, sizeable)
    return np.zeros(len(summaries), np.int64)


def _has_valley(summaries: Summaries, before: Ints, after: Ints) -> bool:
    """Whether the rows thin out on the line between the two clusters that one merge joins."""
    clusters = summaries.pooled(before)
    joined_as = after[np.unique(before, return_index=True)[1]]
    one, other = np.flatnonzero(joined_as == np.bincount(joined_as).argmax())
    members, axis = summaries[after == joined_as[one]], clusters.mean[other] - clusters.mean[one]
    if not axis.any():
        return False
    along = (members.mean - clusters.mean[one]) @ axis / (axis @ axis)
    bins = np.round(VALLEY_STEPS * along.clip(-1, 2)).astype(np.int64) + VALLEY_STEPS
    weight = np.bincount(bins, members.weight, 3 * VALLEY_STEPS + 1)
    lowest = VALLEY_STEPS + 1 + weight[VALLEY_STEPS + 1 : 2 * VALLEY_STEPS].argmin()
    peak = min(weight[:lowest].max(), weight[lowest + 1 :].max())
    return bool(peak - weight[lowest] > VALLEY * np.sqrt(peak + weight[lowest]))


def _forming_height(hierarchy: Hierarchy, sides: Floats, sizeable: float) -> float:
    """The height by which half of the rows are in sizeable clusters."""
    entering = (sides * (sides < sizeable)).sum(axis=1) * (sides.sum(axis=1) >= sizeable)
    outside_before = np.cumsum(entering[::-1])[::-1]
    return float(hierarchy.height[outside_before > sides[-1:].sum() / 2].max(initial=0))


def _adopt_strays(labels: Ints, summaries: Summaries, sizeable: float) -> Ints:
    """Give each summary of a small cluster the label of the nearest summary in a sizeable one."""
    stray = np.bincount(labels, summaries.weight)[labels] < sizeable
    if stray.any():
        nearest = nearest_of(summaries.mean[~stray], summaries.mean[stray], np.ones(summaries.dimensions))
        labels[stray] = labels[~stray][nearest]
    return np.unique(labels, return_inverse=True)[1]
