"""The scale of each feature: left as it is, standardized, in logarithms, or muted."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dbcluster.arrays import Bools, Floats, Ints
from dbcluster.features.amounts import log_unit, logged, spans_magnitudes
from dbcluster.features.relevance import FEW_VALUES, is_even, levels_of, relevance
from dbcluster.features.space import Feature, Space, columns_of
from dbcluster.features.survey import Survey
from dbcluster.features.units import are_intensities, different_units, unit_of
from dbcluster.options import Options, folded

FENCE = 3  # a value this many times the central 90% range outside that range is wild
WILD_EFFECT = 1.5  # wild values are left out of a spread that they would raise by this factor
ROUNDING, FAINTEST = 1e-14, 1e-140  # a spread under this share of a value, or this size, is none
# A discrete column's step, in spreads of the measures: finer than summaries are spaced, or a plain gap.
MUTED_STEP, PLAIN_STEP = 0.003, 6
FEWEST_OF_A_SCALE = 5  # so many values that thin out towards the ends are a rounded measure


class Scaling(NamedTuple):
    space: Space
    extremes: tuple[int, int] | None = None  # the narrowest and widest column, if their units plainly differ


def needs_survey(features: Sequence[Feature], options: Options) -> bool:
    """Whether the space depends on the data."""
    if options.log_scale or options.standardize:
        return True
    if options.metric in ("cosine", "haversine") or options.max_distance:
        return False
    if any(feature.kind == "category" for feature in features):
        return True
    one_unit = not unit_of(tuple(features)).any() and sum(feature.width for feature in features) > 1
    return options.standardize is None and not one_unit


def spreads_in(space: Space, survey: Survey) -> Floats:
    """Each number's standard deviation, after the space's logarithms."""
    spread = survey.spread
    for column, unit in space.log_columns.items():
        spread[column] = logged(survey.sample()[:, column], unit).std()
    return spread


def choose_scaling(
    survey: Survey,
    before: Space,
    options: Options,
    decided: bool | None = None,
    logs: Mapping[str, float] | None = None,
) -> Scaling:
    """The space for these rows, with the features and categories of the one `before`.

    Unless the options say whether to standardize, `decided` may replace the verdict of the values.
    `logs` are chosen too, unless they are given.
    """
    features, standardize = before.features, options.standardize
    space = Space.plain(features, before.metric).with_categories(before.categories)
    if not survey.weight:
        return Scaling(replace(space, standardized=bool(standardize)))
    sample, codes = np.split(survey.sample().copy(), [space.numbers], axis=1)
    ordered, unit = np.sort(sample.T, axis=1), unit_of(features)
    alone = np.bincount(unit)[unit] == 1
    one_unit = bool(space.numbers) and standardize is None and are_intensities(ordered)
    starts = columns_of(features)
    scalars = {each.name: starts[each.name] for each in features if each.kind == "number"}
    free = {name: k for name, k in scalars.items() if alone[k] and not one_unit}
    space = replace(space, logs=_logs(ordered, scalars, free, options, before.logs) if logs is None else logs)
    if options.metric == "cosine" or (options.max_distance and not standardize):
        return Scaling(space)

    for column, log in space.log_columns.items():
        sample[:, column], ordered[column] = logged(sample[:, column], log), logged(ordered[column], log)
    spread = spreads_in(space, survey)
    space = replace(space, spreads=tuple(spread.tolist()))
    values = [_tame(column) for column in ordered]
    spread = _without_wild(spread, values)

    judged = standardize is not False and not options.max_distance
    levels = levels_of({name: values[k] for name, k in free.items() if judged and spread[k]})
    discrete = [*levels, *(each.name for each in features if each.kind == "category" and judged)]
    is_measure = spread > 0
    is_measure[[scalars[name] for name in levels]] = False
    muted, stressed = [], []
    if discrete:
        sample = sample.clip([each[0] for each in values], [each[-1] for each in values])
        ratings = [sample[:, scalars[name]] for name in levels]
        counts, only = relevance(sample[:, is_measure], ratings, list(codes.T))
        muted = [name for name, kept in zip(discrete, counts, strict=True) if not kept]
        stressed = [name for name in discrete if only and name not in muted and not options.threshold]
    active = spread > 0
    active[[scalars[name] for name in muted if name in levels]] = False

    scale: Floats = np.ones(space.numbers)
    extremes = None
    if standardize:
        scale = np.where(spread > 0, spread, 1.0)
    elif standardize is None and active.any():
        extremes = None if one_unit else different_units(sample, values, spread, np.flatnonzero(active), unit)
        beside_logs = 0 < len(space.logs) < np.count_nonzero(active)
        standardize = bool(extremes or beside_logs) if decided is None else decided
        if standardize:
            scale = _shared_spread(spread * active, unit)
    flags = [scalars[name] for name, each in levels.items() if len(each) == 2 and name not in muted]
    others = np.delete(spread * active, flags)
    if flags and others.any() and not (standardize or one_unit or options.threshold):
        scale[flags] = spread[flags] / np.sqrt(np.mean(others[others > 0] ** 2))  # a flag has no unit
    steps = {name: (scalars[name], np.diff(each)) for name, each in levels.items()}
    stressed = [name for name in stressed if name not in levels or _has_steps(values[scalars[name]])]
    scale = _with_discrete(space, scale, spread * active, is_measure, steps, muted, stressed)
    return Scaling(
        replace(
            space,
            scale=scale,
            standardized=bool(standardize or decided),
            muted=tuple(muted),
            levels={name: tuple(each.tolist()) for name, each in levels.items() if name not in space.logs},
        ),
        extremes,
    )


def _logs(
    ordered: Floats, scalars: dict[str, int], free: dict[str, int], options: Options, old: Mapping[str, float]
) -> dict[str, float]:
    """A distance that the user gives is in the features' own units, so it rules out logarithms by default."""
    if options.log_scale is not None:
        names = [name for name in scalars if folded(name) in map(folded, options.log_scale)]
    elif options.standardize is False or options.threshold or options.max_distance:
        names = []
    else:
        names = [name for name, column in free.items() if spans_magnitudes(ordered[column], name in old)]
    if options.metric == "cosine" and old:  # unit vectors cannot be moved to other logarithms
        return dict(old)
    return {name: log_unit(ordered[scalars[name]], old.get(name)) for name in names}


def _tame(ordered: Floats) -> Floats:
    """A column's sorted values, without the wild ones."""
    tail = len(ordered) // 20
    low, high = ordered[tail], ordered[-1 - tail]
    if low == high:
        return ordered
    margin = FENCE * (high - low)
    return ordered[ordered.searchsorted(low - margin) : ordered.searchsorted(high + margin, "right")]


def _without_wild(spread: Floats, values: Sequence[Floats]) -> Floats:
    usual = np.array([(tame - tame[0]).std() for tame in values])
    spread = np.where((usual > 0) & (WILD_EFFECT * usual < spread), usual, spread)
    size = np.abs([each[len(each) // 2] for each in values])
    return np.where(spread < np.maximum(ROUNDING * size, FAINTEST), 0, spread)


def _shared_spread(spread: Floats, unit: Ints) -> Floats:
    """One unit keeps its proportions. A pair weighs as two numbers, and a longer vector as one."""
    is_pair = np.bincount(unit)[unit] == 2
    shared = np.sqrt(np.bincount(unit, spread**2)[unit] / np.where(is_pair, 2, 1))
    return np.where(shared > 0, shared, 1.0)


def _has_steps(ordered: Floats) -> bool:
    count = len(np.unique(ordered))
    return count < FEWEST_OF_A_SCALE or (count <= FEW_VALUES and is_even(ordered))


def _with_discrete(
    space: Space,
    scale: Floats,
    spread: Floats,
    is_measure: Bools,
    steps: dict[str, tuple[int, Floats]],
    muted: Sequence[str],
    stressed: Sequence[str],
) -> Floats:
    """The scales of all dimensions. A category weighs as a typical number, unless it is muted or stressed."""
    scaled = (spread / scale)[spread > 0]
    typical = float(np.sqrt(np.mean(scaled**2))) if len(scaled) else 1.0
    owners = np.array([name for name, _ in space.categories], object)
    noise = (spread / scale)[is_measure].max(initial=0)
    scale = np.append(scale, np.full(len(owners), 1 / typical))

    def stepping(name: str) -> tuple[Ints, Floats]:
        column, gaps = steps.get(name) or (space.numbers + np.flatnonzero(owners == name), np.sqrt([2]))
        return np.atleast_1d(column), gaps

    narrowest = max(scaled.min(initial=typical), typical / 8)
    for columns, gaps in map(stepping, muted):
        scale[columns] = gaps.max() / (MUTED_STEP * narrowest)
    for columns, gaps in map(stepping, stressed if noise else ()):
        scale[columns] = np.minimum(scale[columns], np.median(gaps) / (PLAIN_STEP * noise))
    return scale
