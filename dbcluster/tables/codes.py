"""Small integers for the values of group, label and category columns."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa

from dbcluster.arrays import Ints

Value = TypeVar("Value", bound=Hashable)
Key = tuple[str | None, ...]  # values are compared as text, so that INTEGER 7 and BIGINT 7 are one group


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
    encoded = array.dictionary_encode(null_encoding="encode")
    return encoded.dictionary.cast(pa.large_string()).to_pylist(), encoded.indices.to_numpy()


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
