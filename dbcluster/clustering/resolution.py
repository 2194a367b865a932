"""Two ways in which summaries misstate their rows: rounded columns, and groups finer than the budget."""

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

MANY_SUMMARIES = 1000  # a smaller budget asks for a coarse view
ONE_CLUSTER = 0.9  # of the rows
GROUP_ROWS = 3
BEYOND_CHANCE = 8  # fewer rows may be close by chance, and must be tighter
ISOLATED = 2.5  # diameters from a whole group to the next summary; in an even cloud it is about 1
ISOLATED_ON_A_LINE = 8  # along a line, chance leaves wide gaps
SURROUNDING = 6  # off a line, this many summaries lie within twice the distance of the nearest
GROUP_SHARE = 0.01  # of the rows, in summaries that are whole groups


def unrounded(summaries: Summaries, columns: Sequence[int]) -> Summaries:
    """The summaries, each moved by up to half a step along those of the columns that are coarsely rounded.

    Ages beside incomes lie on one line for each year, and nearest neighbours would never join two lines.
    """
    steps = {column: step for column in columns if (step := _step(summaries, column))}
    if not steps:
        return summaries
    spacing, mean = _spacing(summaries.mean), summaries.mean.copy()
    for column, step in steps.items():
        if step > COARSE * spacing:
            mean[:, column] += step * (_even_shares(summaries.mean, column) - 0.5)
    return Summaries(summaries.weight, mean, summaries.ssd)


def refuse_merged_groups(summaries: Summaries, labels: Ints) -> None:
    """For summaries that the budget has coarsened, and in which a method has found next to nothing.

    If some are tight and far from all others, each of those is a whole group, and the rest are several.
    """
    weight = summaries.weight
    if len(weight) < MANY_SUMMARIES or np.bincount(labels + 1, weight).max() < ONE_CLUSTER * weight.sum():
        return
    counted = as_counts(summaries)
    diameter, populous = counted.diameter, counted.weight >= GROUP_ROWS
    probes = np.flatnonzero(populous & (diameter > 0) & (ISOLATED * diameter < diameter.max()))
    if not len(probes):
        return
    apart = nearest_neighbors(summaries.mean, SURROUNDING)[0][probes]
    needed = np.where(apart[:, -1] < 2 * apart[:, 0], ISOLATED, ISOLATED_ON_A_LINE)
    needed *= np.maximum(BEYOND_CHANCE / counted.weight[probes], 1) ** 1.5
    whole = weight[probes][apart[:, 0] > needed * diameter[probes]].sum()
    tied = weight[populous & (diameter == 0)].sum()  # the cells of a grid are tight and apart too
    if whole > max(GROUP_SHARE * weight.sum(), tied):
        raise ClusterError(
            f"The rows form more separate groups than {len(weight):,} summaries can tell apart. Raise "
            "max_summaries to about ten times the number of groups, or give n_clusters."
        )


def _step(summaries: Summaries, column: int) -> float:
    """The usual distance between the column's values, or 0 unless most summaries share theirs with others."""
    exact = np.sort(summaries.mean[summaries.ssd[:, column] == 0, column])
    gaps = np.diff(exact)
    values = 1 + np.count_nonzero(gaps)
    if values < FEWEST_STEPS or SUMMARIES_A_STEP * values > len(exact) or 4 * len(exact) < len(summaries):
        return 0.0
    return float(np.quantile(gaps[gaps > 0], 0.25, method="lower"))


def _spacing(points: Floats) -> float:
    """The usual distance from a point to the nearest other."""
    probes = points[np.arange(PROBES) * len(points) // PROBES]
    return float(np.median([np.partition(np.linalg.norm(points - each, axis=1), 1)[1] for each in probes]))


def _even_shares(points: Floats, column: int) -> Floats:
    """From 0 to 1, in steps of the golden ratio along each line, which leaves no chance gaps or clumps."""
    along = np.delete(points, column, axis=1)
    order = np.lexsort((along[:, along.std(axis=0).argmax()], points[:, column]))
    return np.argsort(order) * (np.sqrt(5) - 1) / 2 % 1
