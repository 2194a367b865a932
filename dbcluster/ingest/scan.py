"""One scan of a table: its chunks are gathered into batches, read, and handed out by group."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dbcluster.arrow import one_value
from dbcluster.errors import ClusterError, Option
from dbcluster.features.rows import WIDE, Rows, batch_size
from dbcluster.ingest.codes import distinct_keys
from dbcluster.ingest.description import describe
from dbcluster.ingest.reader import Arrays, RowReader, arrays_of
from dbcluster.ingest.schema import Column
from dbcluster.ingest.selection import Selection
from dbcluster.model.stored import Key, Tags
from dbcluster.options import listed
from dbcluster.parallel import Background

MAX_GROUPS = 100_000
MAX_GROUP_CELLS = 2**27  # numbers held for all groups together: a gigabyte
GROUPED_BATCHES = 4  # groups get larger batches, since each group in a batch costs a few calls
TEXT_WIDTH = 4  # a category's text takes about the room of this many numbers
LONGEST_WAIT = 2**20  # rows to hold while a column has shown no value


class Scan(ABC):
    """Call `add` with every chunk, from one thread at a time, and then `end_scan`.

    A chunk is a struct array whose first fields are the `carried` columns, by default the selected ones. The
    work on a batch overlaps with the arrival of the next. Without a `reader`, the first rows decide what
    the features are.
    """

    def __init__(
        self, selection: Selection, reader: RowReader | None = None, carried: Sequence[Column] | None = None
    ) -> None:
        self.selection, self._reader = selection, reader
        self.tags: dict[Key, Tags] = {} if selection.group_by else {(): {}}  # of each group that has had rows
        self.rows = 0
        self._places = selection.places(carried)
        self._batch = self._batch_size()
        self._chunks: list[pa.StructArray] = []
        self._waiting = 0
        self._held: dict[Key, int] = {}
        self._background = Background()

    @property
    def reader(self) -> RowReader:
        assert self._reader, "the features are known once the first batch has come, or the scan has ended"
        return self._reader

    def add(self, chunk: pa.StructArray) -> None:
        self._chunks.append(chunk)
        self._waiting += len(chunk)
        while not self._reader and self._waiting >= self._batch:
            self._describe(final=self._batch >= LONGEST_WAIT)
        if self._waiting >= self._batch:
            chunks = self._waiting_chunks()
            self._background.submit(lambda: self._work(chunks))

    def end_scan(self) -> None:
        if not self._reader:
            self._describe(final=True)
        self._background.wait()
        if chunks := self._waiting_chunks():
            self._work(chunks)
        self.reader.check()

    @abstractmethod
    def _take(self, key: Key, rows: Rows) -> int:
        """Use some rows of one group. Returns how many numbers are now held for that group."""

    def _read(self, arrays: Arrays) -> Rows:
        return self.reader.read(arrays)

    def _batch_size(self) -> int:
        if self._reader:
            width = sum(feature.width or TEXT_WIDTH for feature in self._reader.declared)
        else:
            width = sum(
                1 if each.is_number or each.is_geometry else each.length or WIDE
                for each in self.selection.features
            )
        return batch_size(width) * (GROUPED_BATCHES if self.selection.group_by else 1)

    def _describe(self, final: bool) -> None:
        """Settle the features on exactly one batch, so that the size of the chunks makes no difference."""
        arrays = None
        if self._chunks:
            self._chunks = [_joined(self._chunks)]
            arrays = arrays_of(self._chunks[0][: self._batch], self._places)
        features, left_out = describe(self.selection, arrays, final)
        if features:
            self.selection = replace(self.selection, left_out=self.selection.left_out + left_out)
            self._reader = RowReader(self.selection, features)
        self._batch = self._batch_size() if features else 2 * self._batch

    def _waiting_chunks(self) -> list[pa.StructArray]:
        self.rows += self._waiting
        chunks, self._chunks, self._waiting = self._chunks if self._waiting else [], [], 0
        return chunks

    def _work(self, chunks: list[pa.StructArray]) -> None:
        arrays = arrays_of(_joined(chunks), self._places)
        rows, names = self._read(arrays), [column.name for column in self.selection.group_by]
        if not names:
            self._take((), rows)
            return
        keys, place = distinct_keys([arrays[name] for name in names])
        if len(self.tags) + sum(key not in self.tags for key in keys) > MAX_GROUPS:
            problem = f" {listed(names)} makes over {MAX_GROUPS:,} groups. Take fewer at a time."
            raise ClusterError(Option("group_by"), problem)
        order = np.argsort(place.astype(np.min_scalar_type(len(keys))), kind="stable")
        rows, ends = rows[order], np.cumsum(np.bincount(place)).tolist()
        for key, start, end in zip(keys, [0, *ends], ends, strict=False):
            if key not in self.tags:
                self.tags[key] = {name: one_value(arrays[name], order[start]) for name in names}
            self._held[key] = self._take(key, rows[start:end])
        if len(self._held) > 1 and sum(self._held.values()) > MAX_GROUP_CELLS:
            raise ClusterError(
                f"The groups of {listed(names)} need over a gigabyte. Lower ",
                Option("max_summaries"),
                ", or take fewer at a time.",
            )


def _joined(chunks: list[pa.StructArray]) -> pa.StructArray:
    return pa.concat_arrays(chunks) if len(chunks) > 1 else chunks[0]
