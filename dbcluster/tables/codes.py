"""Small integers for the values of group, label and category columns."""

from collections.abc import Hashable, Iterable, Sequence
from decimal import Context, Decimal
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbcluster.arrays import Ints
from dbcluster.jit import lean_kernel, read_only

Value = TypeVar("Value", bound=Hashable)
Key = tuple[str | None, ...]  # values are compared as text, so that INTEGER 7 and BIGINT 7 are one group

WORTH_A_TABLE = 8192  # rows; from here, close whole numbers are looked up directly and not hashed
_EVERY_DIGIT = Context(prec=80)


class Codes(Generic[Value]):
    """Numbers values in the order in which they first come."""

    def __init__(self, known: Iterable[Value] = ()) -> None:
        self.values = list(known)
        self._code = {value: code for code, value in enumerate(self.values)}

    def learn(self, values: Sequence[Value]) -> Ints:
        for value in values:
            if value not in self._code:
                self._code[value] = len(self.values)
                self.values.append(value)
        return self.look_up(values, -1)

    def look_up(self, values: Sequence[Value], unknown: int) -> Ints:
        return np.array([self._code.get(value, unknown) for value in values], np.int64)


def distinct(array: pa.Array) -> tuple[list[str | None], Ints]:
    """The array's values as text, each once, and each row's place among them."""
    if pa.types.is_nested(array.type):
        array = pa.array(
            [None if each is None else str(each) for each in array.to_pylist()], pa.large_string()
        )
    elif pa.types.is_floating(array.type):
        array = pc.add(array, pa.scalar(0, array.type))  # -0 becomes 0
    values, place = first_seen(array)
    return as_text(values), place


def first_seen(array: pa.Array) -> tuple[pa.Array, Ints]:
    """The array's values in the order in which they first come, and each row's place among them."""
    if len(array) >= WORTH_A_TABLE and array.type in (pa.int32(), pa.int64()) and not array.null_count:
        numbers, place = array.to_numpy(), np.empty(len(array), np.int64)
        lowest, highest = int(numbers.min()), int(numbers.max())
        if highest - lowest < len(array):
            firsts = np.empty(highest - lowest + 1, np.int64)
            count = _number_values(read_only(numbers), lowest, np.full(len(firsts), -1), firsts, place)
            return pa.array(firsts[:count]), place
    encoded = array.dictionary_encode(null_encoding="encode")
    return encoded.dictionary, encoded.indices.to_numpy()


@lean_kernel
def _number_values(numbers: Ints, lowest: int, code: Ints, firsts: Ints, place: Ints) -> int:
    count = 0
    for i in range(len(numbers)):
        slot = np.uint64(numbers[i] - lowest)
        if code[slot] < 0:
            code[slot], firsts[count] = count, numbers[i]
            count += 1
        place[i] = code[slot]
    return count


def as_text(array: pa.Array) -> list[str | None]:
    """Equal values have one text, whatever their types' digits or time zone."""
    kind = array.type
    if pa.types.is_timestamp(kind) and kind.tz:
        array = array.cast(pa.timestamp(kind.unit, "UTC"))
    text = array.cast(pa.large_string())
    if pa.types.is_temporal(kind):
        text = pc.replace_substring_regex(
            text, r"(?: 00:00:00(?:\.0+)?$|\.0+(Z?)$|(\.\d*?)0+(Z?)$)", r"\2\1\3"
        )
    values: list[str | None] = text.to_pylist()
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return [value and f"{Decimal(value).normalize(_EVERY_DIGIT):f}" for value in values]
    return values


def distinct_keys(arrays: Sequence[pa.Array]) -> tuple[list[Key], Ints]:
    """The same for combinations of values."""
    values, place = distinct(arrays[0])
    keys: list[Key] = [(value,) for value in values]
    for array in arrays[1:]:
        values, inner = distinct(array)
        pairs = pa.array(place.astype(np.int64) * len(values) + inner).dictionary_encode()
        keys = [
            (*keys[pair // len(values)], values[pair % len(values)]) for pair in pairs.dictionary.to_pylist()
        ]
        place = pairs.indices.to_numpy()
    return keys, place
