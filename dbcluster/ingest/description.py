"""What the first rows say of the selected columns: their kinds, and which default features are none."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dbcluster.arrays import Floats
from dbcluster.features.space import Feature
from dbcluster.features.sphere import LIMITS, pairs
from dbcluster.ingest.reader import Arrays, values_of
from dbcluster.ingest.schema import Column
from dbcluster.ingest.selection import KEY_BY_NAME, Selection, has_key_name
from dbcluster.ingest.text import TextNumbers
from dbcluster.model import LeftOut

ENOUGH_TEXT = 100  # values that tell a column of numbers from one of categories
EMPTY_ROWS, EMPTY_NUMBERS = 250_000, 8_000_000  # a column that has no value in so many is empty
FEWEST_RUNNING = 10  # rows
NEIGHBOURS = 24  # values one step apart; a measure with so many would repeat half as many


def describe(selection: Selection, arrays: Arrays | None, final: bool) -> tuple[list[Feature], LeftOut]:
    """The features, and the columns that turn out to be none. No features if that must wait for more rows."""
    features, left_out = [], {}
    arrays = arrays or {column.name: pa.nulls(0, pa.string()) for column in selection.features}

    def numbers(place: int) -> Floats:
        array = arrays[(column := selection.features[place]).name]
        return TextNumbers(column.name).read(array) if column.is_text or not len(array) else values_of(array)

    for place, column in enumerate(selection.features):
        array = arrays[column.name]
        if not (feature := _feature(column, array, selection.by_default, final)):
            return [], ()
        features.append(replace(feature, stored_as=column.stored_as))
        if selection.by_default and feature.kind == "number" and len(array):
            values = numbers(place)
            if not len(values := values[np.isfinite(values)]):
                if not final and len(array) < min(EMPTY_ROWS, EMPTY_NUMBERS / len(selection.features)):
                    return [], ()
                left_out[column.name] = "there is no value" + f" in the first {len(array):,} rows" * (
                    not final
                )
            elif _are_whole(values) and has_key_name(column.name):  # a data frame's keys may be floats
                left_out[column.name] = KEY_BY_NAME
            elif _are_long_codes(values):
                left_out[column.name] = "the values are codes of 19 digits or more"
            elif 2 * len(values) > len(array) and _are_running(values):
                left_out[column.name] = "the values are running numbers"

    plain = [
        each.kind == "number" and not column.is_ordered
        for each, column in zip(features, selection.features, strict=True)
    ]
    features = with_degrees(features, lambda place: numbers(place) if plain[place] else np.array([1e3]))
    if kept := [each for each in features if each.degrees or each.name not in left_out]:
        return kept, tuple(each for each in left_out.items() if each[0] not in {f.name for f in kept})
    return [each for place, each in enumerate(features) if np.isfinite(numbers(place)).any()] or features, ()


def with_degrees(features: Sequence[Feature], numbers: Callable[[int], Floats]) -> list[Feature]:
    """Mark each longitude and latitude: named so, and in range in one order or the other.

    Two that are swapped are marked too, so that they meet an error instead of passing for a plane.
    """
    marked = list(features)
    for pair in pairs(features):
        sizes = [np.abs(values[np.isfinite(values)]).max(initial=0) for values in map(numbers, pair)]
        in_order = sizes[0] <= LIMITS["longitude"] and sizes[1] <= LIMITS["latitude"]
        if in_order or (sizes[0] <= LIMITS["latitude"] and sizes[1] <= 180):
            for place in pair:
                marked[place] = replace(features[place], degrees=True)
    return marked


def _feature(column: Column, array: pa.Array, by_default: bool, final: bool) -> Feature | None:
    if column.is_geometry:
        return Feature(column.name, "point", 2, degrees=column.is_geographic)
    if column.is_vector:
        width = column.length or _vector_length(array)
        return Feature(column.name, "vector", width or 1) if width or final else None
    if column.is_text and not by_default:
        text = TextNumbers(column.name)
        text.inspect(array)
        if text.present < ENOUGH_TEXT and not final:
            return None
        return Feature(column.name) if text.mostly_numbers else Feature(column.name, "category", 0)
    return Feature(column.name, "category", 0) if column.is_enum else Feature(column.name)


def _vector_length(array: pa.Array) -> int | None:
    lengths = np.diff(array.offsets.to_numpy()) if len(array) else np.empty(0)
    return int(lengths[lengths > 0][0]) if lengths.any() else None


def _are_whole(values: Floats) -> bool:
    return values.dtype.kind == "i" or not (np.any(values[:64] % 1) or np.any(values % 1))


def _are_long_codes(values: Floats) -> bool:
    """Of one length, and too long for an integer, so that a CSV reader has rounded them to DOUBLE."""
    if values.dtype != np.float64 or not 1e18 <= values[0] < 1e24:
        return False
    return bool(values.min() > 0 and int(np.log10(values.min())) == int(np.log10(values.max())))


def _are_running(values: Floats) -> bool:
    """Whole numbers that do not repeat, though they lie so close that those of a measure would.

    That holds for any sample of a running number, in any order and with any rows deleted.
    """
    if len(values) < FEWEST_RUNNING or not _are_whole(values) or np.abs(values).max() >= 2**62:
        return False
    gaps = np.diff(np.sort(values.astype(np.int64)))
    steps = gaps[gaps > 0]
    if len(steps) < 0.95 * len(gaps):
        return False
    neighbours, repeats = int(np.sum(steps == np.gcd.reduce(steps))), len(gaps) - len(steps)
    return neighbours == len(gaps) or neighbours >= NEIGHBOURS + 40 * repeats
