"""How summaries misstate their rows: rounded columns, repeated rows, and groups finer than the budget."""

from collections.abc import Sequence

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.errors import ClusterError
from dbcluster.spatial.neighbors import nearest_neighbors
from dbcluster.summaries import Summaries, as_counts

FEWEST_STEPS = 5  # fewer values are kinds, not points on a scale
SUMMARIES_A_STEP = 4  # a value with fewer summaries makes no line
COARSE = 1.5  # a step this many times the usual distance between summaries parts them into lines
PROBES = 32
EVEN_VARIANCE = 1 / 12  # of rows spread evenly over a step of 1

MANY_POINTS = 100  # fewer repeated points are kinds, and their counts matter
REPEATED = 1.5  # the mean weight of a point from which rows count as repeated
LIKE_WEIGHTS = 0.3  # the correlation between the log weights of neighbours that marks a counted density

MANY_SUMMARIES = 1000  # a smaller budget asks for a coarse view
ONE_CLUSTER = 0.9  # of the rows
FEW_SUMMARIES_EACH = 8
GROUP_ROWS = 3
BEYOND_CHANCE = 8  # fewer rows may be close by chance, and must be tighter
ISOLATED = 2.5  # diameters from a whole group to the next summary; in an even cloud it is about 1
ISOLATED_ON_A_LINE = 8  # along a line, chance leaves wide gaps
SURROUNDING = 6  # off a line, this many summaries lie within twice the distance of the nearest
GROUP_SHARE = 0.01  # of the rows, in summaries that are whole groups
MERGED_SHARE = 0.15  # and in summaries that span the gap between two


def unrounded(summaries: Summaries, columns: Sequence[int]) -> Summaries:
    """The summaries, each moved by up to a step along those of the columns that are coarsely rounded.

    Ages beside incomes lie on one line for each year, and nearest neighbours would never join two lines.
    """
    steps = {column: step for column in columns if (step := _step(summaries, column))}
    if not steps:
        return summaries
    spacing = _spacing(summaries.mean)
    if not (coarse := [column for column, step in steps.items() if step > COARSE * spacing]):
        return summaries
    from scipy.spatial import KDTree

    nearby, mean, ssd = KDTree(summaries.mean, 1).indices, summaries.mean.copy(), summaries.ssd.copy()
    for turn, column in enumerate(coarse):
        along_lines = nearby[np.argsort(summaries.mean[nearby, column], kind="stable")]
        mean[along_lines, column] += steps[column] * _offsets(len(mean), turn)
        ssd[:, column] += np.maximum(summaries.weight - 1, 0) * steps[column] ** 2 * EVEN_VARIANCE
    return Summaries(summaries.weight, mean, ssd)


def as_draws(summaries: Summaries) -> Summaries:
    """With weights that count independent draws, so that a repeated point is not taken for a dense cluster.

    Where near points have like weights, as the cells of an aggregated table do, the weights are a density.
    """
    summaries = as_counts(summaries)
    weight = summaries.weight
    if np.count_nonzero(weight >= REPEATED) < MANY_POINTS:
        return summaries
    lone = summaries.sse <= 1e-24 * weight * summaries.mean.var(axis=0).sum()
    repeated = lone & (weight >= REPEATED)
    if np.count_nonzero(repeated) < MANY_POINTS or weight[lone].mean() < REPEATED:
        return summaries
    logs = np.log(weight[repeated])
    beside = logs[nearest_neighbors(summaries.mean[repeated], 1)[1][:, 0]]
    if np.mean((logs - beside) ** 2) + 0.01 < 2 * (1 - LIKE_WEIGHTS) * logs.var():
        return summaries
    draws = np.where(lone, 1.0, np.maximum(weight / weight[repeated].mean(), 2.0))
    return Summaries(draws, summaries.mean, summaries.ssd * (draws / weight)[:, None])


def refuse_merged_groups(summaries: Summaries, labels: Ints) -> None:
    """For summaries that the budget has coarsened, and that make one cluster or nearly one each.

    If some are tight and far from all others, each of those is a whole group, and the wide ones are several.
    """
    weight, sizes = summaries.weight, np.bincount(labels + 1, summaries.weight)
    as_one = sizes.max(initial=0) >= ONE_CLUSTER * weight.sum()
    if len(weight) < MANY_SUMMARIES or not (as_one or FEW_SUMMARIES_EACH * len(sizes) > len(weight)):
        return
    counted = as_draws(summaries)
    diameter, populous = counted.diameter, counted.weight >= GROUP_ROWS
    tight = np.flatnonzero(populous & (diameter > 0) & (ISOLATED * diameter < diameter.max()))
    if not len(tight):
        return
    apart = nearest_neighbors(summaries.mean, SURROUNDING)[0][tight]
    needed = np.where(apart[:, -1] < 2 * apart[:, 0], ISOLATED, ISOLATED_ON_A_LINE)
    needed *= np.maximum(BEYOND_CHANCE / counted.weight[tight], 1) ** 1.5
    whole = apart[:, 0] > needed * diameter[tight]
    tied = weight[populous & (diameter == 0)].sum()  # the cells of a grid are tight and apart too
    if weight[tight[whole]].sum() <= max(GROUP_SHARE * weight.sum(), tied):
        return
    if as_one or weight[2 * diameter > np.median(apart[whole, 0])].sum() > MERGED_SHARE * weight.sum():
        raise ClusterError(
            f"The rows form more separate groups than {len(weight):,} summaries can tell apart. Raise "
            "max_summaries to about ten times the number of groups, or give n_clusters."
        )


def _step(summaries: Summaries, column: int) -> float:
    """The usual distance between the column's values, or 0 unless most summaries share theirs with others."""
    exact = summaries.mean[:, column][summaries.ssd[:, column] == 0]
    exact.sort()
    gaps = exact[1:] - exact[:-1]
    values = 1 + np.count_nonzero(gaps)
    if values < FEWEST_STEPS or SUMMARIES_A_STEP * values > len(exact) or 4 * len(exact) < len(summaries):
        return 0.0
    return float(np.quantile(gaps[gaps > 0], 0.25, method="lower"))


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
