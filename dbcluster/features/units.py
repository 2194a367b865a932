"""Whether columns are in plainly different units, from their names and their values."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.features.space import Feature

DIFFERENT_UNITS = 8  # columns whose spreads differ by this factor are not in one unit
LUMP_VALUES = 12  # between so few repeated values, gaps say nothing
SPELLED_OUT_VECTOR = 24  # this many columns named alike but for a number are one vector

_AXES = {
    **dict.fromkeys(("x", "y", "z"), "<plane>"),
    **dict.fromkeys(("easting", "northing", "east", "north"), "<grid>"),
    **dict.fromkeys(("lat", "latitude", "lon", "lng", "long", "longitude"), "<globe>"),
}
_COMPONENTS = {"pc", "pca", "svd", "dim", "coord", "axis", "component", "emb", "embedding", "umap", "tsne"}
_NORMAL_DECILES = np.array([-1.28, -0.84, -0.52, -0.25, 0, 0.25, 0.52, 0.84, 1.28])


@lru_cache(16)
def unit_of(features: tuple[Feature, ...]) -> Ints:
    """A code for each number. A vector's elements share one, as do coordinates: start_lon and start_lat."""
    codes: dict[str | tuple[str, ...], int] = {}
    spelled_out = len(features) >= SPELLED_OUT_VECTOR and _numbered(features)
    units = []
    for feature in features:
        words = re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", feature.name).lower())
        if spelled_out or _COMPONENTS.intersection(words):
            words = ["<number>" if word.isdigit() else word for word in words]
        marked = tuple(_AXES.get(word, word) for word in words)
        unit = marked if feature.kind == "number" and "<" in "".join(marked) else feature.name
        units += [codes.setdefault(unit, len(codes))] * feature.width
    return np.array(units, np.int64)


def different_units(
    values: Sequence[Floats], spread: Floats, columns: Ints, features: tuple[Feature, ...]
) -> tuple[int, int] | None:
    """The narrowest and the widest of these columns, if they differ in spread, in range and in their lumps.

    Groups strung out along one axis give it a large spread, but lumps as wide as on the other axes.
    `values` holds a sorted sample of each column. The widest column of each unit speaks for it.
    """
    widest_first = columns[np.argsort(-spread[columns], kind="stable")]
    columns = widest_first[np.sort(np.unique(unit_of(features)[widest_first], return_index=True)[1])]
    narrow = columns[DIFFERENT_UNITS * spread[columns] <= spread[columns[:1]]]
    if not len(narrow) or (_numbered(features) and all(_is_residue(values[k], spread[k]) for k in narrow)):
        return None
    for measure in np.ptp, _lump_width:
        sizes = np.array([measure(values[column]) or spread[column] for column in columns])
        if sizes.max() < DIFFERENT_UNITS / 2 * sizes.min():
            return None
    return int(columns[-1]), int(columns[0])


def _numbered(features: Sequence[Feature]) -> bool:
    return len({re.sub(r"\d+", "", feature.name) for feature in features}) == 1


def _is_residue(values: Floats, spread: float) -> bool:
    """Normal noise around 0, as on the unused axes of an embedding. Standardizing would only amplify it."""
    deciles = values[np.arange(1, 10) * len(values) // 10] / spread
    return bool(np.abs(deciles - _NORMAL_DECILES).max() < 0.1 + 4 / np.sqrt(len(values)))


def _lump_width(values: Floats) -> float:
    """The standard deviation within the runs of sorted values that no wide gap breaks."""
    distinct = np.unique(values)
    if len(distinct) < 3 or len(distinct) <= min(LUMP_VALUES, len(values) / 2):
        return float(values.std())
    gaps = np.diff(distinct)
    wide = gaps > 4 * np.log(len(gaps)) * np.median(gaps)  # wider than chance leaves within one lump
    lump = np.searchsorted(distinct[1:][wide], values, side="right")
    sizes = np.bincount(lump)
    deviations = values - (np.bincount(lump, values) / sizes)[lump]
    return float(np.sqrt(np.mean(deviations**2)))
