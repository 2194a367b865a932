"""A batch of feature values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dbcluster.arrays import Bools, Floats, Ints
from dbcluster.errors import ClusterError
from dbcluster.features.space import Category, Feature, number_names
from dbcluster.jit import lean_kernel, read_only

LARGEST = 1e100  # squares of larger values, summed over a table, could overflow
WIDE = 256  # the width assumed for a feature whose dimensions are not known beforehand


@dataclass(frozen=True)
class Rows:
    numbers: Floats  # (rows, numbers), C-contiguous float32 or float64, with NaN for NULL
    codes: Ints | None = None  # (rows, category features): places in a list of categories
    weights: Floats | None = None
    classes: Ints | None = None  # (rows, 2): the codes of a label and a true class, for an assessment

    @classmethod
    def concatenate(cls, parts: Sequence[Rows]) -> Rows:
        if len(parts) == 1:
            return parts[0]
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        joined: list[Any] = [None if arrays[0] is None else np.concatenate(arrays) for arrays in fields]
        return cls(*joined)

    def copy(self) -> Rows:
        copies: list[Any] = [None if array is None else array.copy("K") for array in vars(self).values()]
        return Rows(*copies)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, chosen: Ints | Bools | slice) -> Rows:
        by_place = isinstance(chosen, np.ndarray) and chosen.dtype != bool  # `take` is several times faster
        taken: list[Any] = [
            None if array is None else array.take(chosen, axis=0) if by_place else array[chosen]
            for array in vars(self).values()
        ]
        return Rows(*taken)


class Batcher:
    """Cuts a stream of rows into batches of one size, so that results do not depend on how they arrived."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self.size = batch_size(sum(feature.width or WIDE for feature in features))
        self.waiting = 0
        self._parts: list[Rows] = []

    def add(self, rows: Rows) -> Iterator[Rows]:
        while self.waiting + len(rows) >= self.size:
            missing = self.size - self.waiting
            self._parts.append(rows[:missing])
            yield from self.rest()
            rows = rows[missing:]
        if len(rows):
            self._parts.append(rows.copy())  # a view would keep its whole array alive
            self.waiting += len(rows)

    def rest(self) -> Iterator[Rows]:
        parts, self._parts, self.waiting = self._parts, [], 0
        if parts:
            yield Rows.concatenate(parts)


def batch_size(width: int) -> int:
    """Rows to work on at a time: a few megabytes, in whole chunks of DuckDB's."""
    return 2048 * min(max(512 // width, 1), 32)


def has_a_feature(rows: Rows, vocabulary: Sequence[Category]) -> Bools:
    """Which rows have a finite number, or a category other than NULL."""
    found = np.isfinite(rows.numbers).any(axis=1)
    if rows.codes is not None:
        found |= np.array([value is not None for _, value in vocabulary])[rows.codes].any(axis=1)
    return np.asarray(found)


def finite_rows(numbers: Floats, features: Sequence[Feature]) -> Bools | None:
    """Which rows have only finite values, or None if all have. Refuses values past LARGEST."""
    if _magnitude(read_only(numbers.reshape(-1))) <= LARGEST:
        return None
    finite = np.isfinite(numbers)
    if len(huge := np.argwhere(finite & (np.abs(numbers) > np.float64(LARGEST)))):
        row, column = huge[0]
        raise ClusterError(
            f'"{number_names(features)[column]}" holds {numbers[row, column]:g}, and values are limited to '
            f"±{LARGEST:g}. Rescale the column, or set such values to NULL."
        )
    return np.asarray(finite.all(axis=1))


@lean_kernel
def _magnitude(values: Floats) -> float:
    """The sum of absolute values, which is NaN or huge if any value is."""
    total = 0.0
    for i in range(len(values)):
        total += abs(values[i])
    return total
