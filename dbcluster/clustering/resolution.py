"""Two ways in which summaries misstate their rows: rounded columns, and groups finer than the budget."""

from collections.abc import Sequence

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.errors import ClusterError
from dbcluster.summaries import Summaries, as_counts

FEWEST_STEPS = 5  # fewer values are kinds, not points on a scale
SUMMARIES_A_STEP = 4  # a value with fewer summaries makes no line
COARSE = 1.5  # a step this many times the usual distance between summaries parts them into lines
PROBES = 32

MANY_SUMMARIES = 1000  # a smaller budget asks for a coarse view
GROUP_ROWS = 5
ISOLATED = 3.5  # diameters to the next summary; in an even cloud it is 1 to 2.5
ISOLATED_SHARE = 0.2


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


def refuse_merged_groups(summaries: Summaries) -> None:
    """For summaries that the budget has coarsened. If many are whole groups, the others are several."""
    if len(summaries) < MANY_SUMMARIES:
        return
    counted = as_counts(summaries)
    diameter = counted.diameter
    tight = (counted.weight >= GROUP_ROWS) & (diameter > 0) & (ISOLATED * diameter < diameter.max())
    if tight.mean() < ISOLATED_SHARE:
        return
    probes = np.flatnonzero(tight)[:: max(1, np.count_nonzero(tight) // PROBES)]
    apart = _nearest(summaries.mean, probes)
    if (
        tight.mean() * np.mean((apart > ISOLATED * diameter[probes]) & (2 * apart > diameter.max()))
        >= ISOLATED_SHARE
    ):
        raise ClusterError(
            f"The rows form more separate groups than {len(summaries):,} summaries can tell apart. Raise "
            "max_summaries to about ten times the number of groups, or give n_clusters for larger clusters."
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
    return float(np.median(_nearest(points, np.arange(PROBES) * len(points) // PROBES)))


def _nearest(points: Floats, probes: Ints) -> Floats:
    """The distance from each probe to its nearest other point."""
    return np.sqrt([np.partition(((points - points[probe]) ** 2).sum(axis=1), 1)[1] for probe in probes])


def _even_shares(points: Floats, column: int) -> Floats:
    """From 0 to 1, in steps of the golden ratio along each line, which leaves no chance gaps or clumps."""
    along = np.delete(points, column, axis=1)
    order = np.lexsort((along[:, along.std(axis=0).argmax()], points[:, column]))
    return np.argsort(order) * (np.sqrt(5) - 1) / 2 % 1
