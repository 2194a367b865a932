"""The one way from Arrow columns to a matrix."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dbcluster.arrays import Floats, Ints
from dbcluster.arrow import as_text, is_string, plain
from dbcluster.errors import ClusterError, Option
from dbcluster.features.rows import LARGEST, Rows
from dbcluster.features.space import UNSEEN, Category, Feature
from dbcluster.ingest.codes import UNKNOWN, Codes, ValueIndex, first_seen
from dbcluster.ingest.geometry import coordinates
from dbcluster.ingest.schema import Column
from dbcluster.ingest.selection import Selection
from dbcluster.ingest.text import TextNumbers, unclear
from dbcluster.options import folded

Arrays = Mapping[str, pa.Array]  # by column name

MAX_CATEGORY_VALUES = 1000  # each is a dimension

_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_NUMPY = {pa.from_numpy_dtype(kind).id: np.dtype(kind) for kind in ("f8", "f4", "i8", "i4")}


def arrays_of(chunk: pa.StructArray, places: Mapping[str, int]) -> Arrays:
    """The fields of a chunk that stand at these places, by name."""
    return {
        name: field if (field := chunk.field(place)).type.id in _NUMPY else plain(field)
        for name, place in places.items()
    }


class RowReader:
    """Reads the selected columns as these features.

    Features that come `from_model` bring their decimal marks. A reader for labelling is also `frozen`: it
    learns no categories, and threads may share it.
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
        self._indexes: dict[str, ValueIndex] = {}
        self._thousands: dict[
            str, float | None
        ] = {}  # by column: a value that may be misread; None if none is
        self._rows = 0

    @property
    def features(self) -> tuple[Feature, ...]:
        """The features, with the decimal marks found so far."""
        marks = {name: text.decimal_mark for name, text in self._texts.items()}
        return tuple(
            replace(each, decimal_mark=marks.get(each.name, each.decimal_mark)) for each in self.declared
        )

    @property
    def columns(self) -> list[str]:
        """The name of each feature's column."""
        return [column for _, column in self._sources]

    def read(self, arrays: Arrays) -> Rows:
        blocks, codes = {}, []
        for feature, column in self._sources:
            array = arrays[column]
            if feature.kind == "category":
                codes.append(self._category_codes(feature.name, array))
            elif feature.kind == "point":
                blocks[feature.name] = coordinates(array, feature.name)
            elif feature.kind == "vector":
                blocks[feature.name] = _vectors(array, feature)
            else:
                blocks[feature.name] = self._numbers(feature.name, array)
        self._rows += len(array)
        if self._texts and not self._marks:
            self._watch_for_thousands(blocks)
        weight = self.selection.weight
        return Rows(
            _side_by_side(list(blocks.values()), len(array)),
            np.array(codes).T if codes else None,
            self._weights(weight, arrays[weight.name]) if weight else None,
        )

    def check(self) -> None:
        """Refuse what only all the rows together could show."""
        commas = [text.name for text in self._texts.values() if text.seen_mark == ","]
        for text in self._texts.values():
            text.check(commas_elsewhere=bool(commas))
        for name, example in self._thousands.items():
            if commas and example:
                problem = f'where the dot may mark thousands, since "{commas[0]}" has decimal commas'
                raise unclear(name, f"{example:.3f}", problem)
        for name, values in Counter(name for name, _ in self.vocabulary.values).items():
            if values > max(self._rows / 2, 10) and not self._marks:
                raise ClusterError(
                    f'"{name}" has {values:,} different values in {self._rows:,} rows, so it tells rows '
                    "apart instead of grouping them. Leave it out of ",
                    Option("features"),
                    ".",
                )

    def _watch_for_thousands(self, blocks: Mapping[str, Floats]) -> None:
        """In a file with decimal commas, a CSV reader takes 1.206 for a fraction before it arrives here."""
        for name, values in blocks.items():
            if name in self._texts or values.ndim > 1 or self._thousands.get(name, 0) is None:
                continue
            size = np.abs(values[np.isfinite(values)])
            fractions = size[size % 1 > 0]
            if np.any(size >= 1000) or np.any((fractions < 1) | (fractions != fractions.round(3))):
                self._thousands[name] = None
            elif len(fractions):
                self._thousands.setdefault(name, float(fractions[0]))

    def _category_codes(self, name: str, array: pa.Array) -> Ints:
        codes = (self._indexes.get(name) or self._index(name)).find(array)
        if self._frozen or UNKNOWN not in codes:
            return codes
        values, place = first_seen(array)
        codes = self.vocabulary.learn([(name, text) for text in as_text(values)])
        if len(self._codes_of(name)) > MAX_CATEGORY_VALUES:
            raise ClusterError(
                f'"{name}" has over {MAX_CATEGORY_VALUES:,} different values, the limit for categories. '
                "Leave it out of ",
                Option("features"),
                ", or group its rare values.",
            )
        self._index(name)
        return codes[place]

    def _index(self, name: str) -> ValueIndex:
        codes = self._codes_of(name)
        self._indexes[name] = ValueIndex(codes, codes[UNSEEN] if self._frozen else UNKNOWN)
        return self._indexes[name]

    def _codes_of(self, name: str) -> dict[str | None, int]:
        return {value: code for code, (owner, value) in enumerate(self.vocabulary.values) if owner == name}

    def _numbers(self, name: str, array: pa.Array) -> Floats:
        if array.type.id not in _NUMPY:
            if is_string(array.type):
                return self._texts.setdefault(name, TextNumbers(name, self._marks.get(name))).read(array)
            if pa.types.is_temporal(array.type):
                return _seconds(array)
        return values_of(array)

    def _weights(self, column: Column, array: pa.Array) -> Floats:
        weights = self._numbers(column.name, array).astype(np.float64)
        if len(wrong := weights[(weights < 0) | (weights > LARGEST**0.5)]):
            raise ClusterError(
                f'The weight "{column.name}" holds {wrong[0]:g}. A weight is a count of rows, 0 or more: '
                "filter such rows out, or set their weight to NULL."
            )
        return weights


def values_of(array: pa.Array) -> Floats:
    """The numbers of an array, with NaN for NULL. It is a view where that can be."""
    if pa.types.is_decimal128(array.type) and array.type.precision <= 18:
        # As DuckDB does it. Arrow's own cast can differ in the last bit, and so change the order of the rows.
        digits = array.view(pa.decimal128(array.type.precision, 0)).cast(pa.int64())
        return values_of(digits) / 10.0**array.type.scale
    if array.type.id not in _NUMPY:
        array = array.cast(pa.float64(), safe=False)
    if array.null_count or not len(array):
        return np.asarray(array.to_numpy(zero_copy_only=False))
    dtype = _NUMPY[array.type.id]
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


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
    values = values_of(present.values.slice(start, len(present) * feature.width)).reshape(-1, feature.width)
    if not array.null_count:
        return values
    vectors = np.full((len(array), feature.width), np.nan, "f4" if values.dtype == "f4" else "f8")
    vectors[array.is_valid().to_numpy(zero_copy_only=False)] = values
    return vectors


def _seconds(array: pa.Array) -> Floats:
    """Dates and times as seconds since 1970 or midnight. DuckDB's 'infinity' is the largest integer."""
    is_date = array.type == pa.date32()
    ticks = values_of(array.view(pa.int32() if is_date else pa.int64())).astype(np.float64)
    ticks[np.abs(ticks) >= 2.0 ** (array.type.bit_width - 1) - 1] = np.nan
    return ticks * 86400 if is_date else ticks / _TICKS_A_SECOND[array.type.unit]


def _side_by_side(blocks: list[Floats], rows: int) -> Floats:
    """Columns and matrices as one matrix, of float32 if they all are."""
    blocks = [block[:, None] if block.ndim == 1 else block for block in blocks] or [np.empty((rows, 0), "f4")]
    if len(blocks) == 1 and blocks[0].dtype.kind == "f":
        return blocks[0]
    single = all(block.dtype == np.float32 for block in blocks)
    matrix: Floats = np.empty((rows, sum(block.shape[1] for block in blocks)), "f4" if single else "f8")
    return np.concatenate(blocks, axis=1, out=matrix)
