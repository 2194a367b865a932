"""Finding a chunk's values among known ones, with no Python work for each value.

Arrow's `index_in` would hash all the known values again for each chunk.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dbcluster.arrays import Ints
from dbcluster.jit import brief_kernel, inlined, read_only
from dbcluster.tables.codes import Codes, Key, distinct

UNKNOWN = -1
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio
_OFFSETS: dict[int, np.dtype] = {pa.string().id: np.dtype("i4"), pa.large_string().id: np.dtype("i8")}


class TextIndex:
    """A fixed hash table from distinct texts, or NULL, to their codes. Threads may share it."""

    def __init__(self, codes: dict[str | None, int], unknown: int = UNKNOWN) -> None:
        texts = [text for text in codes if text is not None]
        self._known = _Texts.of(pa.array(texts, pa.large_string()))
        self._codes = np.array([*(codes[text] for text in texts), unknown], np.int64)
        self._null = codes.get(None, unknown)
        self._slots = np.full(2 ** (8 * len(texts) + 256).bit_length(), -1, np.int32)
        _fill(*self._known, self._slots)

    def find(self, array: pa.Array) -> Ints:
        """Each row's code, by the text that `distinct` gives its value."""
        if pa.types.is_integer(array.type):
            array = array.cast(pa.large_string())
        elif array.type.id not in _OFFSETS:
            values, place = distinct(array)
            return self.find(pa.array(values, pa.large_string()))[place]
        found = np.empty(len(array), np.int64)
        if len(array):
            _find(*_Texts.of(array), *self._known, self._slots, self._codes, found)
        if array.null_count:
            found[array.is_null().to_numpy(zero_copy_only=False)] = self._null
        return found


class KeyIndex:
    """The same from combinations of values to their places among `keys`."""

    def __init__(self, keys: Sequence[Key]) -> None:
        self._columns: list[tuple[TextIndex, Ints]] = []
        place = np.zeros(len(keys), np.int64)
        for column in zip(*keys, strict=True):
            values: Codes[str | None] = Codes()
            pairs, place = np.unique(_paired(place, values.learn(column)), return_inverse=True)
            self._columns.append((TextIndex({text: i for i, text in enumerate(values.values)}), pairs))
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


class _Texts(NamedTuple):
    offsets: Ints
    words: Ints  # entry i holds the eight bytes from byte i on

    @classmethod
    def of(cls, array: pa.Array) -> "_Texts":
        (_, ends, data), dtype = array.buffers(), _OFFSETS[array.type.id]
        offsets = np.frombuffer(ends, dtype, len(array) + 1, array.offset * dtype.itemsize)
        first, last = int(offsets[0]), int(offsets[-1])
        padded = b"".join([memoryview(data or b"")[first:last], bytes(8)])
        return cls(read_only(offsets), np.ndarray(last - first + 1, "<u8", padded, strides=(1,)))


@inlined
def _word(words: Ints, at: int, left: int) -> np.uint64:
    """The next eight bytes of a text that has `left` more, without those past its end."""
    return np.uint64(words[np.uint64(at)] << np.uint64(64 - 8 * min(left, 8)))


@inlined
def _hash(words: Ints, start: int, length: int) -> np.uint64:
    mixed = np.uint64(length)
    for at in range(0, length, 8):
        word = mixed ^ _word(words, start + at, length - at)
        mixed = (word ^ word >> np.uint64(32)) * _MIXER
        mixed = (mixed ^ mixed >> np.uint64(32)) * _MIXER
    return mixed >> np.uint64(32)


@brief_kernel
def _fill(offsets: Ints, words: Ints, slots: Ints) -> None:
    mask = np.uint64(len(slots) - 1)
    for i in range(len(offsets) - 1):
        slot = _hash(words, offsets[i], offsets[i + 1] - offsets[i]) & mask
        while slots[slot] >= 0:
            slot = (slot + np.uint64(1)) & mask
        slots[slot] = i


@brief_kernel
def _find(
    offsets: Ints, words: Ints, known_offsets: Ints, known_words: Ints, slots: Ints, codes: Ints, found: Ints
) -> None:
    mask = np.uint64(len(slots) - 1)
    for i in range(len(found)):
        start, length = offsets[i] - offsets[0], offsets[i + 1] - offsets[i]
        slot = _hash(words, start, length) & mask
        while slots[slot] >= 0:
            other = known_offsets[slots[slot]]
            same, at = known_offsets[slots[slot] + 1] - other == length, 0
            while same and at < length:
                same = _word(words, start + at, length - at) == _word(known_words, other + at, length - at)
                at += 8
            if same:
                break
            slot = (slot + np.uint64(1)) & mask
        found[i] = codes[slots[slot]]
