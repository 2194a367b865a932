"""Tied values, which a neighbour graph would take for clusters: rounded columns and repeated rows."""

import numpy as np

from dbcluster.arrays import Bools, Floats
from dbcluster.clustering.tuning import SIGMAS, Tuning
from dbcluster.spatial.neighbors import nearest_neighbors
from dbcluster.summaries import Summaries

PROBES = 32
CELL_VARIANCE = 1 / 12  # of rows spread evenly over a step of 1


def dequantized(summaries: Summaries, tuning: Tuning) -> Summaries:
    """Each rounded value spread over the cell that it stands for.

    Repeated rows get the cell's variance. Where the step is wider than the summaries are spaced, their means
    move too: ages beside incomes lie on one line for each year, and no neighbours would join two lines.
    """
    mean, ssd, spacing, nearby = summaries.mean.copy(), summaries.ssd.copy(), 0.0, None
    for column in range(summaries.dimensions):
        if (cells := _cells(summaries, column, tuning)) is None:
            continue
        below, above, in_lines = cells
        ssd[:, column] += np.maximum(summaries.weight - 1, 0) * ((below + above) / 2) ** 2 * CELL_VARIANCE
        if in_lines.any() and (spacing := spacing or _spacing(summaries.mean)) < max(
            below.max(), above.max()
        ):
            if nearby is None:
                from scipy.spatial import KDTree

                nearby = KDTree(summaries.mean, 1).indices
            offset = np.empty(len(mean))
            offset[nearby[np.argsort(summaries.mean[nearby, column], kind="stable")]] = _offsets(
                len(mean), column
            )
            step = np.where(offset < 0, below, above)
            mean[:, column] += offset * step * (in_lines & (step > spacing * (1 + 1e-9)))
    return Summaries(summaries.weight, mean, ssd)


def as_draws(summaries: Summaries, tuning: Tuning) -> Summaries:
    """With weights that count independent draws, so that a repeated point is not taken for a dense cluster.

    Where points are evenly spaced and near ones have like weights, as in an aggregated table, the weights
    are a density.
    """
    weight = summaries.weight
    if np.count_nonzero(weight.round() > 1) < tuning.many_points:
        return summaries
    lone = summaries.sse <= 1e-24 * weight * summaries.mean.var(axis=0).sum()
    repeated = lone & (weight.round() > 1)
    if np.count_nonzero(repeated) < tuning.many_points or round(weight[lone].mean()) < 2:
        return summaries
    logs = np.log(weight[repeated])
    distance, nearest = nearest_neighbors(summaries.mean[repeated], 1)
    low, high = np.quantile(distance, [0.25, 0.75])
    alike = np.mean((logs - logs[nearest[:, 0]]) ** 2) < 2 * (1 - tuning.like_weights) * logs.var()
    if alike and np.ptp(logs) and high < 1.5 * low:  # a grid's diagonal is 1.41 steps
        return summaries
    draws = np.where(lone, 1.0, np.maximum(weight / weight[repeated].mean(), 2.0))
    return Summaries(draws, summaries.mean, summaries.ssd * (draws / weight)[:, None])


def _cells(summaries: Summaries, column: int, tuning: Tuning) -> tuple[Floats, Floats, Bools] | None:
    """Each summary's steps to the values below and above it, and whether many share its point on a scale.

    None unless the column is rounded: its values are evenly spaced, or many summaries share one.
    """
    own, exact = summaries.mean[:, column], summaries.ssd[:, column] == 0
    values, sharing = np.unique(own[exact], return_counts=True)
    if len(values) < 2 or tuning.least_group * exact.sum() < len(own):
        return None
    gaps, is_scale = np.diff(values), len(values) >= tuning.least_group
    if is_scale and len(values) <= 2 * tuning.least_group and summaries.dimensions > 1:
        # A few levels that lie further apart than the rows of each spread are groups, not steps of a scale.
        is_scale = not 0 < SIGMAS * np.delete(summaries.mean.std(axis=0), column).max() < gaps.min()
    shared = sharing >= tuning.least_group - 1
    even = is_scale and 2 * np.count_nonzero(gaps <= gaps.min() * (1 + 1e-6)) > len(gaps)
    if not (even or shared.any()):
        return None
    # A gap that is wide beside the next ones and beside the whole column is no rounding, and stays open.
    beside = np.minimum(np.r_[gaps[1:], np.inf], np.r_[np.inf, gaps[:-1]])
    gaps = np.where(gaps > np.maximum(tuning.gap * beside, values.std() / tuning.gap), beside, gaps)
    place = np.searchsorted(values, own).clip(max=len(values) - 1)
    rounded = exact & (shared[place] | even)
    below, above = np.r_[gaps[0], gaps][place] * rounded, np.r_[gaps, gaps[-1]][place] * rounded
    return below, above, rounded & shared[place] & is_scale


def _spacing(points: Floats) -> float:
    """The usual distance from a point to the nearest other."""
    probes = points[np.arange(PROBES) * len(points) // PROBES]
    return float(np.median([np.partition(np.linalg.norm(points - each, axis=1), 1)[1] for each in probes]))


def _offsets(count: int, turn: int) -> Floats:
    """From -1 to 1, and mostly near 0, so that the density passes evenly from one line to the next.

    Multiples of the golden ratio, or of another metallic mean for each turn, leave no chance gaps.
    """
    share = np.arange(count) * (np.hypot(turn + 1, 2) + turn + 1) / 2 % 1
    return np.where(share < 0.5, np.sqrt(2 * share) - 1, 1 - np.sqrt(2 - 2 * share))
