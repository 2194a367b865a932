"""An order of the rows that depends on their values alone."""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.features.rows import Rows
from dbcluster.features.space import Category
from dbcluster.jit import inlined, lean_kernel, read_only

_ODD = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio


def canonical_order(rows: Rows, vocabulary: Sequence[Category], shuffled: bool) -> Ints:
    """By a hash of each row, which two different rows share by one chance in a billion.

    Rows that need no shuffling go by their first number first, so that a change of unit keeps their order.
    """
    hashes = np.zeros(len(rows), np.uint64)
    if rows.codes is not None:  # codes follow the order of arrival, so their values are hashed instead
        digests = b"".join(blake2b(repr(value).encode(), digest_size=8).digest() for _, value in vocabulary)
        for codes in rows.codes.T:
            hashes = hashes * _ODD + np.frombuffer(digests, np.uint64)[codes]
    for numbers in rows.numbers, None if rows.weights is None else rows.weights[:, None]:
        if numbers is not None:
            row = np.empty(numbers.shape[1])
            _mix_in(read_only(np.ascontiguousarray(numbers)), row, row.view(np.uint64), hashes)
    return np.argsort(hashes) if shuffled else np.lexsort((hashes, *rows.numbers.T[:1]))


@inlined
def _mixed(word: np.uint64) -> np.uint64:
    word = (word ^ word >> np.uint64(32)) * _ODD
    word = (word ^ word >> np.uint64(29)) * _ODD
    return word ^ word >> np.uint64(32)


@lean_kernel
def _mix_in(numbers: Floats, row: Floats, bits: Ints, hashes: Ints) -> None:
    """`bits` is `row` seen as integers."""
    for i in range(len(numbers)):
        for k in range(len(row)):
            row[k] = numbers[i, k] if numbers[i, k] == numbers[i, k] else np.inf  # NaN has many spellings
        total = hashes[i]
        for k in range(len(row)):
            total += _mixed(bits[k] + np.uint64(k + 1) * _ODD)
        hashes[i] = _mixed(total)
