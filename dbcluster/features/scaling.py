"""The scale of each column: whether to standardize, and which columns must not slice the clusters."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dbcluster.arrays import Bools, Floats
from dbcluster.features.space import Feature
from dbcluster.features.survey import Survey

DIFFERENT_UNITS = 8  # columns whose spreads differ by this factor are not in one unit
FENCE = 3  # a value this many times the central 90% range outside that range is wild
WILD_EFFECT = 1.5  # wild values are left out of a spread that they would raise by this factor
FEW_VALUES = 12  # flags, ratings, months
RELATED = 0.1  # the share of a column's variance that another must explain for the two to be related
MUTED_STEP = 0.003  # a muted column's step, in spreads of the others: finer than summaries are spaced
SPELLED_OUT_VECTOR = 24  # this many columns named alike but for a number are one vector

_AXIS = re.compile(r"(?:^|[^a-z])([xyz]|lat|latitude|lon|lng|long|longitude|easting|northing)(?:$|[^a-z0-9])")


@dataclass(frozen=True)
class Scaling:
    scale: Floats  # for each number
    category_scale: float
    standardized: bool
    extremes: tuple[int, int] | None = None  # the narrowest and widest column, if their units plainly differ


def needs_survey(features: Sequence[Feature], standardize: bool | None, metric: str) -> bool:
    """Whether the scales depend on the data. A vector's elements share a unit."""
    if metric == "cosine":
        return False
    if standardize or any(feature.kind == "category" for feature in features):
        return True
    stems = {re.sub(r"\d+", "", feature.name) for feature in features}
    spelled_out = len(features) >= SPELLED_OUT_VECTOR and len(stems) == 1
    return standardize is None and len(features) > 1 and not spelled_out


def choose_scaling(survey: Survey, features: Sequence[Feature], standardize: bool | None) -> Scaling:
    scale = np.ones(survey.sample.shape[1])
    if not len(survey.sample) or not len(scale):
        return Scaling(scale, 1.0, bool(standardize))
    ordered = np.sort(survey.sample.T, axis=1)
    tame = _tame(ordered)
    spread = survey.spread
    if not tame.all() or len(survey.sample) < survey.rows:
        tame_spread = (ordered - ordered[:, [ordered.shape[1] // 2]]).std(axis=1, where=tame)
        spread = np.where((spread > WILD_EFFECT * tame_spread) & (tame_spread > 0), tame_spread, spread)

    owners = [feature for feature in features for _ in range(feature.width)]
    scalar = np.array([owner.kind == "number" for owner in owners])
    step = _few_values_step(ordered, survey.total.weight[0]) * scalar
    muted = _unrelated(survey.sample, step > 0) if standardize is not False else np.zeros(len(scale), bool)
    active = (spread > 0) & ~muted
    if not active.any():
        muted, active = np.zeros_like(muted), spread > 0

    extremes = None
    if standardize is None:
        names = [owner.name for owner in owners]
        extremes = _different_units(ordered, tame, spread, np.flatnonzero(active), names)
    if standardized := bool(standardize or extremes):
        scale = np.where(spread > 0, spread, 1.0)
        if standardize is None and not scalar.all():
            for vector in {owner for owner in owners if owner.kind == "vector"}:
                elements = np.array([owner == vector for owner in owners])
                scale[elements] = np.linalg.norm(spread[elements]) or 1.0
    typical = float(np.sqrt(np.mean((spread / scale)[active] ** 2))) if active.any() else 1.0
    narrowest = min(typical, (spread / scale)[active & scalar].min(initial=np.inf))
    scale[muted] = step[muted] / (MUTED_STEP * narrowest)
    return Scaling(scale, 1 / typical, standardized, extremes)


def _tame(ordered: Floats) -> Bools:
    """Which of each column's sorted values are not wild."""
    tail = ordered.shape[1] // 20
    low, high = ordered[:, [tail]], ordered[:, [-1 - tail]]
    return (np.abs(ordered - (low + high) / 2) <= (FENCE + 0.5) * (high - low)) | (low == high)


def _few_values_step(ordered: Floats, rows: float) -> Floats:
    """The step of each column that has a few repeated values with no wide gap between them, or else 0."""
    gaps = np.diff(ordered, axis=1)
    values = 1 + np.count_nonzero(gaps, axis=1)
    few = (values > 1) & (values <= FEW_VALUES) & (3 * values <= max(rows, ordered.shape[1]))
    if not few.any():
        return np.zeros(len(ordered))
    step = gaps.min(axis=1, where=gaps > 0, initial=np.inf)
    return np.where(few & (gaps.max(axis=1) <= 3 * step), step, 0.0)


def _unrelated(sample: Floats, candidates: Bools) -> Bools:
    """The candidate columns that no other column tells anything about, by the correlation ratio."""
    unrelated = candidates.copy()
    if not candidates.any():
        return unrelated
    rows, bins = len(sample), 8
    centred = sample[:, candidates] - sample[:, candidates].mean(axis=0)
    centred /= np.linalg.norm(centred, axis=0)
    for column, values in enumerate(sample.T):
        edges = np.sort(values)[np.arange(1, bins) * rows // bins]
        rank = np.searchsorted(edges, values) + np.searchsorted(edges, values, side="right")
        sizes = np.bincount(rank)
        explained = np.array([(np.bincount(rank, each) ** 2 / sizes.clip(1)).sum() for each in centred.T])
        by_chance = 2 * (np.count_nonzero(sizes) - 1) / rows
        itself = np.flatnonzero(candidates) == column
        unrelated[candidates] &= itself | (explained < RELATED + by_chance)
    return unrelated


def _different_units(
    ordered: Floats, tame: Bools, spread: Floats, columns: np.ndarray, names: Sequence[str]
) -> tuple[int, int] | None:
    """The narrowest and the widest column, if they differ in spread, in range and in the width of their lumps.

    Groups strung out along one axis give it a large spread, but lumps as wide as on the other axes.
    """
    if len(columns) < 2 or spread[columns].max() < DIFFERENT_UNITS * spread[columns].min():
        return None
    if all(_AXIS.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", names[column]).lower()) for column in columns):
        return None
    values = [ordered[column][tame[column]] for column in columns]
    for sizes in (
        np.array([np.ptp(each) for each in values]),
        np.array([_lump_width(each) for each in values]),
    ):
        sizes = np.where(sizes > 0, sizes, spread[columns])
        if sizes.max() < DIFFERENT_UNITS / 2 * sizes.min():
            return None
    return int(columns[spread[columns].argmin()]), int(columns[spread[columns].argmax()])


def _lump_width(values: Floats) -> float:
    """The standard deviation within the runs of sorted values that no wide gap breaks."""
    distinct = np.unique(values)
    if len(distinct) <= FEW_VALUES:
        return float(values.std())
    gaps = np.diff(distinct)
    wide = gaps > 4 * np.log(len(gaps)) * np.median(gaps)  # wider than chance leaves within one lump
    lump = np.searchsorted(distinct[1:][wide], values, side="right")
    sizes = np.bincount(lump)
    deviations = values - (np.bincount(lump, values) / sizes)[lump]
    return float(np.sqrt(np.mean(deviations**2)))
