"""The scale of each column: standardized, left as it is, or muted."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dbcluster.arrays import Bools, Floats, Ints
from dbcluster.features.levels import levels_of, unrelated
from dbcluster.features.space import Category, Feature, Levels, Space
from dbcluster.features.survey import Survey
from dbcluster.features.units import different_units, unit_of

FENCE = 3  # a value this many times the central 90% range outside that range is wild
WILD_EFFECT = 1.5  # wild values are left out of a spread that they would raise by this factor
ROUNDING, FAINTEST = 1e-14, 1e-140  # a spread under this share of a value, or this size, is none
MUTED_STEP = 0.003  # a muted column's step, in spreads of the others: finer than summaries are spaced


@dataclass(frozen=True)
class Scaling:
    scale: Floats  # for each number
    category_scale: float
    standardized: bool
    levels: Levels = field(default_factory=dict)
    extremes: tuple[int, int] | None = None  # the narrowest and widest column, if their units plainly differ

    def space(self, features: Sequence[Feature], categories: Sequence[Category], metric: str) -> Space:
        scale = np.append(self.scale, np.full(len(categories), self.category_scale))
        return Space(tuple(features), tuple(categories), scale, self.standardized, metric, self.levels)


def needs_survey(features: Sequence[Feature], standardize: bool | None, metric: str) -> bool:
    """Whether the scales depend on the data."""
    if metric == "cosine":
        return False
    if standardize or any(feature.kind == "category" for feature in features):
        return True
    return standardize is None and bool(unit_of(tuple(features)).any())


def choose_scaling(
    survey: Survey, features: Sequence[Feature], standardize: bool | None, decided: bool | None = None
) -> Scaling:
    """`standardize` is the user's choice. Without one, `decided` may replace the verdict of the values."""
    scale = np.ones(survey.total.dimensions)
    if not survey.weight or not len(scale):
        return Scaling(scale, 1.0, bool(standardize))
    sample = survey.sample()
    values = [_tame(column) for column in np.sort(sample.T, axis=1)]
    spread = survey.spread
    for column, tame in enumerate(values):
        if 0 < WILD_EFFECT * (usual := (tame - tame[0]).std()) < spread[column]:
            spread[column] = usual

    spread[spread < np.maximum(ROUNDING * np.abs([each[len(each) // 2] for each in values]), FAINTEST)] = 0

    owners = [feature for feature in features for _ in range(feature.width)]
    scalar = np.array([owner.kind == "number" for owner in owners])
    unit = unit_of(tuple(features))
    alone = scalar & (spread > 0) & (np.bincount(unit)[unit] == 1) & (standardize is not False)
    found = {column: levels_of(values[column]) for column in np.flatnonzero(alone).tolist()}
    levels = {column: each for column, each in found.items() if each is not None}
    muted = np.zeros(len(scale), bool)
    if levels:
        muted[list(levels)] = True
        muted = unrelated(np.clip(sample, *np.array([each[[0, -1]] for each in values]).T), muted)
    if not np.any(spread[~muted]):
        muted[:] = False
    active = (spread > 0) & ~muted
    if not active.any():
        return Scaling(scale, 1.0, bool(standardize or decided))

    extremes = None
    if standardize is None:
        extremes = different_units(values, spread, np.flatnonzero(active), tuple(features))
        if bool(extremes) if decided is None else decided:
            standardize, spread_of_unit = True, _shared_spread(spread * active, scalar, unit)
            scale = np.where(spread_of_unit > 0, spread_of_unit, 1.0)
    elif standardize:
        scale = np.where(spread > 0, spread, 1.0)
    scaled = spread / scale
    typical = float(np.sqrt(np.mean(scaled[active] ** 2)))
    narrowest = scaled[active & scalar].min(initial=typical)
    for column in np.flatnonzero(muted).tolist():
        scale[column] = np.diff(levels[column]).max() / (MUTED_STEP * narrowest)
    named = {owners[column].name: tuple(each.tolist()) for column, each in levels.items()}
    return Scaling(scale, 1 / typical, bool(standardize), named, extremes)


def _tame(ordered: Floats) -> Floats:
    """A column's sorted values, without the wild ones."""
    tail = len(ordered) // 20
    low, high = ordered[tail], ordered[-1 - tail]
    if low == high:
        return ordered
    margin = FENCE * (high - low)
    return ordered[ordered.searchsorted(low - margin) : ordered.searchsorted(high + margin, "right")]


def _shared_spread(spread: Floats, scalar: Bools, unit: Ints) -> Floats:
    """Columns of one unit keep their proportions. Each coordinate weighs as a number, as does a vector."""
    members = np.where(scalar, np.bincount(unit, spread > 0)[unit].clip(1), 1)
    return np.sqrt(np.bincount(unit, spread**2)[unit] / members)
