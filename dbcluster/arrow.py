"""Arrow has many encodings of one kind of value. These functions reduce them to the few that are read."""

from collections.abc import Sequence
from decimal import Context, Decimal
from functools import lru_cache
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbcluster.arrays import Ints

_EVERY_DIGIT = Context(prec=80)
_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType
_VIEWS = pa.ListViewType, pa.LargeListViewType
_CASTS = {
    pa.string_view().id: pa.large_string(),
    pa.float16().id: pa.float32(),
    pa.date64().id: pa.date32(),
    pa.time32("s").id: pa.time64("us"),
}


def plain(array: pa.Array) -> pa.Array:
    """The same values without dictionaries, views, run lengths or the extension types that wrap them."""
    kind = array.type
    if kind.id in _CASTS:
        return array.cast(_CASTS[kind.id])
    if isinstance(kind, pa.BaseExtensionType):
        return _unwrapped(array)
    if isinstance(kind, pa.DictionaryType):
        return plain(array.dictionary).take(array.indices)
    if isinstance(kind, pa.RunEndEncodedType):
        return plain(pc.run_end_decode(array))
    if isinstance(kind, pa.StructType) and len(kind):
        fields = [plain(field) for field in array.flatten()]
        return pa.StructArray.from_arrays(fields, [field.name for field in kind], mask=array.is_null())
    if isinstance(kind, _VIEWS) or (is_list(kind) and plain_type(kind.value_type) != kind.value_type):
        lengths = np.nan_to_num(array.value_lengths().to_numpy(zero_copy_only=False))
        return in_lists(plain(array.flatten()), lengths, array.is_null())
    return array


@lru_cache(256)
def plain_type(kind: pa.DataType) -> pa.DataType:
    return plain(pa.nulls(0, kind)).type


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, _LISTS)


def is_string(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def in_lists(values: pa.Array, lengths: Sequence[int] | Ints, null: pa.Array | None = None) -> pa.ListArray:
    offsets = pa.array(np.append(0, np.cumsum(lengths)).astype(np.int64)).cast(pa.int32())
    return pa.ListArray.from_arrays(offsets, values, mask=null)


def one_value(array: pa.Array, row: int) -> pa.Array:
    """A copy of one row. Unlike a Python value, it can hold an infinite date, and it pickles."""
    return pa.concat_arrays([array.slice(row, 1)])


def as_text(array: pa.Array) -> list[str | None]:
    """A text for each value, by which it is compared: equal values have one, whatever their types."""
    kind = array.type
    if pa.types.is_timestamp(kind) and kind.tz:
        array = array.cast(pa.timestamp(kind.unit, "UTC"))
    text = array.cast(pa.large_string())
    if pa.types.is_temporal(kind):
        trailing_zeros = r"(?: 00:00:00(?:\.0+)?$|\.0+(Z?)$|(\.\d*?)0+(Z?)$)"
        text = pc.replace_substring_regex(text, trailing_zeros, r"\2\1\3")
        # Arrow writes DuckDB's infinities as ticks that are out of range, and those differ by type.
        text = pc.replace_substring_regex(text, r".* (-?)(2147483647|9223372036854775807)>Z?$", r"\1infinity")
    values: list[str | None] = text.to_pylist()
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return [
            value and f"{_EVERY_DIGIT.plus(Decimal(value)).normalize(_EVERY_DIGIT):f}" for value in values
        ]
    return values


def _unwrapped(array: pa.ExtensionArray) -> pa.Array:
    """The values of an extension type. One whose storage could be misread stays as it is."""
    storage = array.storage
    match getattr(array.type, "type_name", array.type.extension_name):
        case "arrow.bool8":
            return storage.cast(pa.bool_())
        case "arrow.fixed_shape_tensor" | "arrow.json":
            return plain(storage)
        case "arrow.uuid":
            return pa.array([each and str(UUID(bytes=each)) for each in storage.to_pylist()], pa.string())
        case "hugeint":
            return storage.view(pa.decimal128(38, 0))
    return array
