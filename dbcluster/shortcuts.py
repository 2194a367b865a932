"""Code that bypasses a library for speed. Each piece says what it gains, and goes if that falls under 10%."""

import ctypes
from collections.abc import Sequence
from threading import local
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numba import types

from dbcluster.arrays import Floats, Ints
from dbcluster.jit import inlined, lean_kernel, primitive, read_only

_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio
_OFFSETS: dict[int, np.dtype] = {pa.string().id: np.dtype("i4"), pa.large_string().id: np.dtype("i8")}
_KINDS = DOUBLE, FLOAT, BIGINT, INTEGER = range(4)
RAW_KINDS = dict(zip(("DOUBLE", "FLOAT", "BIGINT", "INTEGER"), _KINDS, strict=True))

_this_thread = local()


def keep_thread_state() -> None:
    """Keep Python's state for this thread of DuckDB's, at the price of a few kilobytes that are never freed.

    Otherwise Python builds and frees one for every call of a UDF. Keeping it takes a third off the time of
    birch_cluster on 2M rows of two columns.
    """
    if not hasattr(_this_thread, "kept"):
        _this_thread.kept = ctypes.pythonapi.PyGILState_Ensure()


def gather(buffers: Sequence[pa.Buffer | None], fields: Ints, count: int, matrix: Floats) -> None:
    """Copy columns of a struct of RAW_KINDS into a matrix, straight from the addresses of its `buffers`.

    `fields` holds the place and the kind of each column. No array may be a slice. Each call into Arrow or
    NumPy lets another of DuckDB's threads take the GIL, so making it one call takes 30% off
    birch_predict on 2M rows of two columns.
    """
    _gather(np.array([0 if each is None else each.address for each in buffers]), fields, count, matrix)


@primitive
def _at(typing_context: Any, address: Any, kind: Any) -> Any:
    pointer = types.CPointer(kind.instance_type)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(pointer))

    return pointer(address, kind), generate


@lean_kernel
def _gather(addresses: Ints, fields: Ints, count: int, matrix: Floats) -> None:
    """After the struct's own buffer, each field has one for its validity and one for its values."""
    for column in range(len(fields)):
        validity, values = addresses[2 * fields[column, 0] + 1], addresses[2 * fields[column, 0] + 2]
        kind = fields[column, 1]
        for row in range(count):
            if kind == DOUBLE:
                matrix[row, column] = _at(values, np.float64)[row]
            elif kind == FLOAT:
                matrix[row, column] = _at(values, np.float32)[row]
            elif kind == BIGINT:
                matrix[row, column] = _at(values, np.int64)[row]
            else:
                matrix[row, column] = _at(values, np.int32)[row]
        for byte in range((count + 7) // 8 if validity else 0):
            bits = _at(validity, np.uint8)[byte]
            for row in range(8 * byte, min(8 * byte + 8, count) if bits != 0xFF else 0):
                if not bits >> (row & 7) & 1:
                    matrix[row, column] = np.nan


class TextTable:
    """A hash table of distinct texts, with linear probing.

    Arrow's `index_in` hashes all the known texts again for each chunk. This table takes a tenth off
    birch_predict on 3M rows in 2,000 groups, and more with more rows.
    """

    def __init__(self, texts: pa.Array) -> None:
        self._known = _Texts.of(texts)
        self._slots = np.full(2 ** (8 * len(texts) + 256).bit_length(), -1, np.int32)
        _fill(*self._known, self._slots)

    def find(self, texts: pa.Array) -> Ints:
        """Each text's place among the known ones, or -1."""
        found = np.empty(len(texts), np.int64)
        if len(texts):
            _find(*_Texts.of(texts), *self._known, self._slots, found)
        return found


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


@lean_kernel
def _fill(offsets: Ints, words: Ints, slots: Ints) -> None:
    mask = np.uint64(len(slots) - 1)
    for i in range(len(offsets) - 1):
        slot = _hash(words, offsets[i], offsets[i + 1] - offsets[i]) & mask
        while slots[slot] >= 0:
            slot = (slot + np.uint64(1)) & mask
        slots[slot] = i


@lean_kernel
def _find(
    offsets: Ints, words: Ints, known_offsets: Ints, known_words: Ints, slots: Ints, found: Ints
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
        found[i] = slots[slot]
