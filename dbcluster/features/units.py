"""Whether columns are in plainly different units, from their values."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.features.space import Feature
from dbcluster.features.sphere import pairs
from dbcluster.features.valleys import valleys

DIFFERENT_UNITS = 8  # columns whose spreads differ by this factor are not in one unit
LUMP_VALUES = 12  # between so few repeated values, gaps say nothing
MANY = 16  # columns; fewer can share their limits or be uncorrelated by chance

_NORMAL_DECILES = np.array([-1.28, -0.84, -0.52, -0.25, 0, 0.25, 0.52, 0.84, 1.28])


@lru_cache(16)
def unit_of(features: tuple[Feature, ...]) -> Ints:
    """A code for each number. A vector's elements share one, as do a longitude and its latitude."""
    code = np.arange(len(features))
    for longitude, latitude in pairs(features):
        code[latitude] = longitude
    return np.unique(code.repeat([feature.width for feature in features]), return_inverse=True)[1]


def are_intensities(ordered: Floats) -> bool:
    """Whether many sorted columns share a floor and a ceiling, as pixels do, even if some rarely leave it."""
    least, most = ordered[:, 0], ordered[:, -1]
    floor, span = least.min(), most.max() - least.min()
    if len(ordered) < MANY or np.mean(least == floor) < 0.75:
        return False
    return bool(np.mean(most - floor >= 0.75 * span) >= 0.25 * np.mean(most > least))


def different_units(
    sample: Floats, values: Sequence[Floats], spread: Floats, columns: Ints, unit: Ints
) -> tuple[int, int] | None:
    """The narrowest and the widest of these columns, if they differ in spread, in range and in their lumps.

    Groups strung out along one axis give it a large spread, but lumps as wide as on the other axes.
    `values` holds each column of the sample, sorted. The widest column of each unit speaks for it.
    """
    widest_first = columns[np.argsort(-spread[columns], kind="stable")]
    columns = widest_first[np.sort(np.unique(unit[widest_first], return_index=True)[1])]
    narrow = columns[DIFFERENT_UNITS * spread[columns] <= spread[columns[:1]]]
    if not len(narrow) or all(_is_residue(values[k], spread[k]) for k in narrow):
        return None
    if _are_components([values[k] for k in columns], spread[columns]):
        return None
    wide = columns[: len(columns) - len(narrow)]
    for measure in np.ptp, _lump_width:
        widest, narrowest = (
            [measure(values[k]) or spread[k] for k in some] for some in (wide[:MANY], narrow[-MANY:])
        )
        if max(widest) < DIFFERENT_UNITS / 2 * min(narrowest):
            return None
    if len(columns) <= 3 and all(_winds(sample[:, columns[0]], sample[:, k], spread[k]) for k in narrow):
        return None
    return int(columns[-1]), int(columns[0])


def _winds(along: Floats, across: Floats, spread: float) -> bool:
    """Whether the narrow column changes, along the wide one, within a few of its own spreads.

    A long curve or a row of shapes does. Between different units, so short a step makes no difference.
    """
    along, first = np.unique(along, return_index=True)
    across = across[first]

    def alike(lag: int) -> float:
        return float(np.mean(np.abs(across[lag:] - across[:-lag]) < spread / 5))

    step = float(np.median(np.diff(along))) / np.log(2) if len(along) >= 200 else np.inf
    lags = [lag for reach in (2, 4, 8) if 3 <= (lag := int(reach * spread / step)) < len(along) / 6]
    if not lags:
        return False
    apart, anywhere = min(map(alike, lags)), np.mean([alike(len(along) // part) for part in (2, 3, 5)])
    return bool(apart < 1.5 * anywhere and alike(1) > 1.3 * apart + 5 * np.sqrt(2 * apart / len(along)))


def _is_residue(values: Floats, spread: float) -> bool:
    """Normal noise around 0, as on the unused axes of an embedding. Standardizing would only amplify it."""
    deciles = values[np.arange(1, 10) * len(values) // 10] / spread
    return bool(np.abs(deciles - _NORMAL_DECILES).max() < 0.1 + 4 / np.sqrt(len(values)))


def _are_components(values: Sequence[Floats], spread: Floats) -> bool:
    """Many centred columns whose spreads tail off without a jump, as those of a PCA do."""
    if len(values) < MANY or np.any(spread[:-1] > DIFFERENT_UNITS / 2 * spread[1:]):
        return False
    offsets = np.abs([each.mean() for each in values]) / spread
    return bool(offsets.max() < 5 / np.sqrt(len(values[0])) and spread[0] < DIFFERENT_UNITS**2 * spread[-1])


def _lump_width(values: Floats) -> float:
    """The standard deviation within the runs of sorted values that no wide gap or valley breaks."""
    distinct = np.unique(values)
    if len(distinct) < 3 or len(distinct) <= min(LUMP_VALUES, len(values) / 2):
        return float(values.std())
    gaps = np.diff(distinct)
    wide = gaps > 4 * np.log(len(gaps)) * np.median(gaps)  # wider than chance leaves within one lump
    lump = np.searchsorted(np.union1d(distinct[1:][wide], valleys(distinct)), values, side="right")
    deviations = values - (np.bincount(lump, values) / np.bincount(lump).clip(1))[lump]
    return float(np.sqrt(np.mean(deviations**2)))
