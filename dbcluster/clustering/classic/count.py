"""The number of clusters: at a plain gap between merge heights, or else where the silhouette is best."""

from typing import NamedTuple

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.clustering.dendrogram import leaf_spans, node_totals
from dbcluster.clustering.result import Hierarchy
from dbcluster.jit import lean_kernel
from dbcluster.spatial.neighbors import nearest_of
from dbcluster.summaries import Summaries

FEW_SUMMARIES = 16  # so few may each be a cluster; among more, the lowest merges are chance
MOST_SPLITS = 255  # that the silhouette tries


class Gap(NamedTuple):
    """A gap is the ratio of a merge's height to that of the merge below it."""

    plain: float
    ample: float = 1.0  # gaps of this many times a plain one count as equally wide, and the lowest wins


SINGLE_GAP = Gap(1.4, 2)  # closest members stay close as clusters grow, but a dense core makes a low gap
CURE_GAP = Gap(1.4)
DISTANCE_GAP = Gap(2.2)  # halving an even line of rows gives 2
WARD_GAP = Gap(3.0)  # heights grow with size as well: the line gives √8


def choose_clusters(hierarchy: Hierarchy, summaries: Summaries, inner_height: Floats, gap: Gap) -> Ints:
    """Labels from undoing the highest merges of two sizeable clusters. Outliers so make no clusters.

    The leaves are single summaries, and `inner_height` is how high the merges hidden in each may be.
    """
    sizeable = np.sqrt(summaries.weight.sum()) / 2
    sides = node_totals(hierarchy, summaries.weight)[hierarchy.children]
    merges = np.flatnonzero((sides.min(axis=1) >= sizeable) & (hierarchy.height > 0))
    if not len(merges):
        return np.zeros(len(summaries), np.int64)
    floor = max(inner_height.max(), _forming_height(hierarchy, sides, sizeable))
    if len(summaries) > FEW_SUMMARIES:
        floor = max(floor, np.quantile(hierarchy.height, 0.25))
    # Chance makes far wider gaps on a line, and somewhat wider ones among few rows.
    plain = 3 * max(gap.plain, DISTANCE_GAP.plain) if summaries.dimensions == 1 else gap.plain
    plain *= 1 + 4 / np.sqrt(summaries.weight.sum())
    height = hierarchy.height[merges]
    below = np.maximum(np.r_[0, height[:-1]], floor)
    with np.errstate(divide="ignore"):
        width = np.minimum(height / below / plain, gap.ample)
    if width.max() >= 1:
        splits = len(merges) - width.argmax()
    else:
        splits = 1 + silhouettes(summaries, *_undo(hierarchy, summaries, merges[-MOST_SPLITS:])).argmax()
    return _undo(hierarchy, summaries, merges[-splits:])[0]


def silhouettes(summaries: Summaries, labels: Ints, splits: Ints) -> Floats:
    """The rows' mean silhouette after each split, with root mean square distances, which summaries give.

    A split (low, middle, high) parts the labels from low to middle - 1 from those up to high - 1.
    """
    clusters, radius, found = summaries.pooled(labels), summaries.radius, []
    own, other = np.full((2, len(summaries)), np.inf)
    for low, middle, high in splits.tolist():
        halves = clusters[low:high].pooled(np.arange(low, high) >= middle)
        half = np.where((low <= labels) & (labels < high), labels >= middle, -1)
        sizes, centres, reach = halves.weight, halves.mean, halves.radius
        found.append(_meet(summaries.weight, summaries.mean, radius, half, sizes, centres, reach, own, other))
    return np.array(found) / summaries.weight.sum()


def _undo(hierarchy: Hierarchy, summaries: Summaries, merges: Ints) -> tuple[Ints, Ints]:
    """The labels once these merges are undone, and each one's split of the labels, from the top down.

    A summary that joined in between two of the merges takes the label of the nearest that did not.
    """
    start, end = leaf_spans(hierarchy)
    sides = hierarchy.children[merges[::-1]]
    borders = np.sort(start[sides[:, 1]])
    first, last = np.searchsorted(borders, start[sides], "right"), np.searchsorted(borders, end[sides])
    whole = np.empty(len(merges) + 1, np.int64)
    whole[first[first == last]] = sides[first == last]
    place = start[: len(summaries)]
    labels = np.searchsorted(borders, place, "right")
    stray = (place < start[whole][labels]) | (place >= end[whole][labels])
    if stray.any():
        nearest = nearest_of(summaries.mean[~stray], summaries.mean[stray], np.ones(summaries.dimensions))
        labels[stray] = labels[~stray][nearest]
    return labels, np.column_stack([first, last[:, 1] + 1])


def _forming_height(hierarchy: Hierarchy, sides: Floats, sizeable: float) -> float:
    """The height by which half of the rows are in sizeable clusters."""
    entering = (sides * (sides < sizeable)).sum(axis=1) * (sides.sum(axis=1) >= sizeable)
    outside_before = np.cumsum(entering[::-1])[::-1]
    return float(hierarchy.height[outside_before > sides[-1:].sum() / 2].max(initial=0))


@lean_kernel
def _meet(
    weight: Floats,
    mean: Floats,
    radius: Floats,
    half: Ints,
    sizes: Floats,
    centres: Floats,
    reach: Floats,
    own: Floats,
    other: Floats,
) -> float:
    """Update each summary's distance to its own and to the nearest other cluster, and sum the silhouettes.

    No cluster is nearer than both of its halves, so the one that was split need not be forgotten.
    """
    total = 0.0
    for i in range(len(mean)):
        for side in range(2):
            squared = radius[i] ** 2 + reach[side] ** 2
            for k in range(mean.shape[1]):
                squared += (mean[i, k] - centres[side, k]) ** 2
            if half[i] == side:
                own[i] = np.sqrt(squared * sizes[side] / (sizes[side] - 1))
            elif squared < other[i] ** 2:
                other[i] = np.sqrt(squared)
        if own[i] < np.inf and own[i] != other[i]:  # a row that is alone scores 0
            total += weight[i] * (other[i] - own[i]) / max(own[i], other[i])
    return total
