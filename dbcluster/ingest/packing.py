"""Plain number columns from DuckDB's chunks straight into the matrix of a batch.

Each value is copied once, while its chunk is in the cache, and by the thread that would otherwise wait.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dbcluster.arrays import Floats, Ints
from dbcluster.shortcuts import BIGINT, DOUBLE, FLOAT, INTEGER, gather

_KINDS = {pa.float64(): DOUBLE, pa.float32(): FLOAT, pa.int64(): BIGINT, pa.int32(): INTEGER}


class Packer:
    def __init__(self, fields: Ints, batch: int) -> None:
        self._fields, self._batch = fields, batch
        self._matrix, self._count = self._empty(), 0

    @classmethod
    def of(cls, chunk: pa.StructType, places: Sequence[int], batch: int) -> Packer | None:
        """For the fields at these places, or None if the chunk has others than plain numbers."""
        kinds = [_KINDS.get(field.type) for field in chunk]
        if None in kinds or all(kinds[place] == FLOAT for place in places):  # those stay in float32
            return None
        return cls(np.array([(place, kinds[place]) for place in places]), batch)

    def add(self, chunk: pa.StructArray) -> bool:
        """Returns whether the batch is full. No field may be a slice."""
        start, self._count = self._count, self._count + len(chunk)
        if self._count > len(self._matrix):
            self._matrix = np.concatenate([self._matrix[:start], np.empty((len(chunk), len(self._fields)))])
        gather(chunk.buffers(), self._fields, len(chunk), self._matrix[start:])
        return self._count >= self._batch

    def take(self) -> Floats:
        """The rows since the last call."""
        rows, self._matrix, self._count = self._matrix[: self._count], self._empty(), 0
        return rows

    def _empty(self) -> Floats:
        return np.empty((self._batch, len(self._fields)))
