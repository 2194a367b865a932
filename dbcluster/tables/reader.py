"""From Arrow columns to Rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dbcluster.arrays import Floats, Ints
from dbcluster.errors import ClusterError
from dbcluster.features.rows import LARGEST, Rows
from dbcluster.features.space import Category, Feature
from dbcluster.tables.buffers import PLAIN, side_by_side, values_of
from dbcluster.tables.codes import Codes, distinct
from dbcluster.tables.columns import Column, Selection, folded
from dbcluster.tables.lookup import UNKNOWN, TextIndex
from dbcluster.tables.text import TextNumbers

Arrays = Mapping[str, pa.Array]  # by column name

MAX_CATEGORY_VALUES = 1000  # each is a dimension
UNSEEN = "\0unseen"  # stands for any value that a model has not met

_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class RowReader:
    """Reads the selected columns as these features.

    A reader for labelling is `frozen`: it learns no categories, and threads may share it.
    """

    def __init__(
        self,
        selection: Selection,
        features: Sequence[Feature],
        categories: Sequence[Category] = (),
        frozen: bool = False,
        from_model: bool = False,
    ) -> None:
        self.selection, self.declared, self._frozen = selection, tuple(features), frozen
        spelling = {folded(column.name): column.name for column in selection.features}
        self._sources = [(feature, spelling[folded(feature.name)]) for feature in features]
        names = [feature.name for feature in features if feature.kind == "category"]
        self.vocabulary = Codes([*categories, *((name, UNSEEN) for name in names if frozen)])
        self._marks = {feature.name: feature.decimal_mark for feature in features} if from_model else {}
        self._texts: dict[str, TextNumbers] = {}
        self._indexes: dict[str, TextIndex] = {}
        self._rows = 0

    @property
    def features(self) -> tuple[Feature, ...]:
        """The features, with the decimal marks found so far."""
        marks = {name: text.decimal_mark for name, text in self._texts.items()}
        return tuple(
            replace(each, decimal_mark=marks.get(each.name, each.decimal_mark)) for each in self.declared
        )

    def read(self, arrays: Arrays) -> Rows:
        blocks, codes = [], []
        for feature, column in self._sources:
            array = arrays[column]
            if feature.kind == "category":
                codes.append(self._category_codes(feature.name, array))
            elif feature.kind == "vector":
                blocks.append(_vectors(array, feature))
            else:
                blocks.append(self._numbers(feature.name, array))
        self._rows += len(array)
        weight = self.selection.weight
        return Rows(
            side_by_side(blocks, len(array)),
            np.array(codes).T if codes else None,
            self._weights(weight, arrays[weight.name]) if weight else None,
        )

    def check(self) -> None:
        """Refuse what only all the rows together could show."""
        for text in self._texts.values():
            if not text.mostly_numbers:
                raise ClusterError(
                    f'"{text.name}" is read as numbers, but {text.present - text.numbers:,} of its values '
                    "are other text. Use try_cast to keep only the numbers, or cast it to an ENUM for "
                    "categories."
                )
        for name, values in Counter(name for name, _ in self.vocabulary.values).items():
            if values > max(self._rows / 2, 10) and not self._marks:
                raise ClusterError(
                    f'"{name}" has {values:,} different values in {self._rows:,} rows, so it tells rows '
                    "apart instead of grouping them. Leave it out of features."
                )

    def _category_codes(self, name: str, array: pa.Array) -> Ints:
        codes = (self._indexes.get(name) or self._index(name)).find(array)
        if self._frozen or UNKNOWN not in codes:
            return codes
        values, place = distinct(array)
        codes = self.vocabulary.learn([(name, value) for value in values])
        if len(self._codes_of(name)) > MAX_CATEGORY_VALUES:
            raise ClusterError(
                f'"{name}" has over {MAX_CATEGORY_VALUES:,} different values, the limit for categories. '
                "Leave it out of features, or group its rare values."
            )
        self._index(name)
        return codes[place]

    def _index(self, name: str) -> TextIndex:
        codes = self._codes_of(name)
        self._indexes[name] = TextIndex(codes, codes[UNSEEN] if self._frozen else UNKNOWN)
        return self._indexes[name]

    def _codes_of(self, name: str) -> dict[str | None, int]:
        return {value: code for code, (owner, value) in enumerate(self.vocabulary.values) if owner == name}

    def _numbers(self, name: str, array: pa.Array) -> Floats:
        kind = array.type
        if kind.id in PLAIN:
            return values_of(array)
        if kind in (pa.string(), pa.large_string(), pa.string_view()):
            text = self._texts.setdefault(name, TextNumbers(name, self._marks.get(name)))
            return text.read(array.cast(pa.large_string()))
        if pa.types.is_temporal(kind):
            return _seconds(array)
        return values_of(array.cast(pa.float64(), safe=False))

    def _weights(self, column: Column, array: pa.Array) -> Floats:
        weights = self._numbers(column.name, array).astype(np.float64)
        if len(wrong := weights[(weights < 0) | (weights > LARGEST**0.5)]):
            raise ClusterError(
                f'The weight "{column.name}" holds {wrong[0]:g}. A weight is a count of rows, 0 or more: '
                "filter such rows out, or set their weight to NULL."
            )
        return weights


def describe(selection: Selection, arrays: Arrays | None, final: bool) -> list[Feature] | None:
    """The features as the first rows show them, or None if a column has no value yet and more may come."""
    features = []
    for column in selection.features:
        array = arrays[column.name] if arrays else pa.nulls(0)
        if column.is_vector:
            width = _vector_length(column, array)
            if width is None and not final:
                return None
            features.append(Feature(column.name, "vector", width or 1))
        elif column.is_enum:
            features.append(Feature(column.name, "category", 0))
        elif column.is_text:
            text = TextNumbers(column.name)
            text.inspect(array.cast(pa.large_string()))
            if text.present < 100 and not final:
                return None
            features.append(
                Feature(column.name) if text.mostly_numbers else Feature(column.name, "category", 0)
            )
        elif not (selection.by_default and column.has_key_name and _all_whole(array)):
            features.append(Feature(column.name))
    return features or [Feature(column.name) for column in selection.features]


def _all_whole(array: pa.Array) -> bool:
    """Keys turn into floats in a data frame that lacks some."""
    values = np.asarray(array.drop_null().to_numpy(zero_copy_only=False), float)
    return not np.any(values % 1 > 0)


def _vector_length(column: Column, array: pa.Array) -> int | None:
    if column.length:
        return column.length
    lengths = np.diff(array.offsets.to_numpy()) if len(array) else np.empty(0)
    return int(lengths[lengths > 0][0]) if lengths.any() else None


def _vectors(array: pa.Array, feature: Feature) -> Floats:
    """A NULL vector becomes NaN. Without any, nothing is copied."""
    present = array.drop_null() if array.null_count else array
    if pa.types.is_fixed_size_list(array.type):
        lengths, start = np.array([array.type.list_size]), present.offset * feature.width
    else:
        offsets = present.offsets.to_numpy() if len(present) else np.zeros(1, int)
        lengths, start = np.diff(offsets), offsets[0]
    if len(wrong := lengths[lengths != feature.width]):
        raise ClusterError(
            f'"{feature.name}" has a vector of {wrong[0]} elements where {feature.width} are expected. '
            "All its vectors must have one length, or be NULL."
        )
    elements = present.values.slice(start, len(present) * feature.width)
    values = values_of(elements).reshape(-1, feature.width)
    if not array.null_count:
        return values
    vectors = np.full((len(array), feature.width), np.nan, values.dtype)
    vectors[array.is_valid().to_numpy(zero_copy_only=False)] = values
    return vectors


def _seconds(array: pa.Array) -> Floats:
    """Dates and times as seconds since 1970 or midnight. DuckDB's 'infinity' is the largest integer."""
    is_date = array.type == pa.date32()
    ticks = (
        array.view(pa.int32() if is_date else pa.int64()).to_numpy(zero_copy_only=False).astype(np.float64)
    )
    ticks[np.abs(ticks) >= 2.0 ** (array.type.bit_width - 1) - 1] = np.nan
    return ticks * 86400 if is_date else ticks / _TICKS_A_SECOND[array.type.unit]
