"""Small integers for the values of group, label and category columns."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbcluster.arrays import Ints
from dbcluster.arrow import as_text, is_string
from dbcluster.jit import lean_kernel, read_only
from dbcluster.model.stored import Key
from dbcluster.shortcuts import TextTable

Value = TypeVar("Value", bound=Hashable)

UNKNOWN = -1
SMALL = 4096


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
        return np.array([self._code[value] for value in values], np.int64)


def first_seen(array: pa.Array) -> tuple[pa.Array, Ints]:
    """The array's values in the order in which they first come, and each row's place among them."""
    if pa.types.is_signed_integer(array.type) and len(array) > SMALL and not array.null_count:
        values, place = np.empty(SMALL, np.int64), np.empty(len(array), np.int32)
        if count := _number_small(read_only(array.to_numpy()), np.full(SMALL, UNKNOWN), values, place):
            return pa.array(values[:count]).cast(array.type), place
    if pa.types.is_nested(array.type):
        array = pa.array([None if each is None else str(each) for each in array.to_pylist()], pa.string())
    elif pa.types.is_floating(array.type):
        array = pc.add(array, pa.scalar(0, array.type))  # -0 becomes 0
    encoded = array.dictionary_encode(null_encoding="encode")
    return encoded.dictionary, encoded.indices.to_numpy()


@lean_kernel
def _number_small(integers: Ints, code: Ints, values: Ints, place: Ints) -> int:
    """Labels, from -1 up, need no hashing. Returns how many values there are, or 0 if one is not small."""
    count = 0
    for i in range(len(integers)):
        if not -1 <= integers[i] < SMALL - 1:
            return 0
        slot = np.uint64(integers[i] + 1)
        if code[slot] == UNKNOWN:
            code[slot], values[count] = count, integers[i]
            count += 1
        place[i] = code[slot]
    return count


def distinct_keys(arrays: Sequence[pa.Array]) -> tuple[list[Key], Ints]:
    """The same for combinations of values."""
    values, place = first_seen(arrays[0])
    keys: list[Key] = [(text,) for text in as_text(values)]
    for array in arrays[1:]:
        values, inner = first_seen(array)
        texts = as_text(values)
        pairs, place = first_seen(pa.array(place.astype(np.int64) * len(texts) + inner))
        keys = [(*keys[pair // len(texts)], texts[pair % len(texts)]) for pair in pairs.to_pylist()]
    return keys, place


class ValueIndex:
    """Finds the codes of an array's values, given those of their texts. Threads may share it."""

    def __init__(self, codes: dict[str | None, int], unknown: int = UNKNOWN) -> None:
        texts = [text for text in codes if text is not None]
        self._table = TextTable(pa.array(texts, pa.large_string()))
        self._codes = np.array([*(codes[text] for text in texts), unknown], np.int64)
        self._null = codes.get(None, unknown)

    def find(self, array: pa.Array) -> Ints:
        if pa.types.is_integer(array.type):
            array = array.cast(pa.large_string())
        elif not is_string(array.type):
            values, place = first_seen(array)
            return self.find(pa.array(as_text(values), pa.large_string()))[place]
        found = self._codes[self._table.find(array)]
        if array.null_count:
            found[array.is_null().to_numpy(zero_copy_only=False)] = self._null
        return found


class KeyIndex:
    """Finds each row's place among `keys`, or UNKNOWN. Each column narrows the match of those before it."""

    def __init__(self, keys: Sequence[Key]) -> None:
        self._columns: list[tuple[ValueIndex, Ints]] = []
        place = np.zeros(len(keys), np.int64)
        for column in zip(*keys, strict=True):
            values: Codes[str | None] = Codes()
            pairs, place = np.unique(_paired(place, values.learn(column)), return_inverse=True)
            self._columns.append((ValueIndex({text: i for i, text in enumerate(values.values)}), pairs))
        self._key = np.append(np.argsort(place), UNKNOWN)

    def find(self, arrays: Sequence[pa.Array]) -> Ints:
        place = self._columns[0][0].find(arrays[0])
        for (index, pairs), array in zip(self._columns[1:], arrays[1:], strict=True):
            wanted = _paired(place, index.find(array))
            place = np.searchsorted(pairs[:-1], wanted)
            place[pairs[place] != wanted] = UNKNOWN
        return self._key[place]


def _paired(first: Ints, second: Ints) -> Ints:
    """One number for two codes, which is negative if either is."""
    return first << 32 | second
