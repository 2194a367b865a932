"""One scan of a table: its chunks are gathered into batches, read, and handed out by group."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dbcluster.arrays import Ints
from dbcluster.errors import ClusterError
from dbcluster.features.rows import WIDE, Rows, batch_size
from dbcluster.parallel import Background
from dbcluster.tables.codes import Codes, Key, distinct_keys
from dbcluster.tables.columns import Column, Selection, listed
from dbcluster.tables.reader import Arrays, RowReader, describe

MAX_GROUPS = 100_000
MAX_GROUP_CELLS = 2**27  # numbers held for all groups together: a gigabyte
GROUPED_BATCHES = 4  # groups get larger batches, since each group in a batch costs a few calls
TEXT_WIDTH = 4  # a category's text takes about the room of this many numbers
LONGEST_WAIT = 2**20  # rows to hold while a column has shown no value

# Takes a group's number and its rows, and returns how many numbers it now holds for that group.
Consumer = Callable[[RowReader, int, Rows], int]


class Scan:
    """Takes struct arrays whose first fields are the `carried` columns, each of its `carried_as` type.

    The work on a batch overlaps with the arrival of the next. Without a `reader`, the first rows decide
    what the features are.
    """

    def __init__(
        self,
        selection: Selection,
        consume: Consumer,
        reader: RowReader | None = None,
        carried: Sequence[Column] | None = None,
        groups: Codes[Key] | None = None,
        classify: Callable[[Arrays], Ints] | None = None,
    ) -> None:
        self.selection, self._consume, self._reader, self._classify = selection, consume, reader, classify
        self.groups: Codes[Key] = groups or Codes([] if selection.group_by else [()])
        self.rows = 0
        self._places = places(selection, carried or selection.columns)
        self._batch = self._batch_size()
        self._chunks: list[pa.StructArray] = []
        self._waiting = 0
        self._held: dict[int, int] = {}
        self._background = Background()

    def add(self, chunk: pa.StructArray) -> None:
        self._chunks.append(chunk)
        self._waiting += len(chunk)
        if self._waiting >= self._batch:
            self._flush(final=self._waiting >= LONGEST_WAIT)

    def finish(self) -> RowReader:
        self._flush(final=True, last=True)
        assert self._reader
        self._reader.check()
        return self._reader

    def _batch_size(self) -> int:
        if self._reader:
            width = sum(feature.width or TEXT_WIDTH for feature in self._reader.declared)
        else:
            width = sum(1 if each.is_number else each.length or WIDE for each in self.selection.features)
        return batch_size(width) * (GROUPED_BATCHES if self.selection.group_by else 1)

    def _flush(self, final: bool, last: bool = False) -> None:
        chunks = self._chunks
        if not self._reader:
            if not (features := describe(self.selection, self._arrays(chunks) if chunks else None, final)):
                self._batch *= 2
                return
            self._reader = RowReader(self.selection, features)
            self._batch = self._batch_size()
        self.rows += self._waiting
        self._chunks, self._waiting = [], 0
        self._background.wait()
        if chunks and not last:
            self._background.submit(lambda: self._work(chunks))
        elif chunks:
            self._work(chunks)

    def _arrays(self, chunks: list[pa.StructArray]) -> Arrays:
        whole = pa.concat_arrays(chunks) if len(chunks) > 1 else chunks[0]
        return {name: whole.field(place) for name, place in self._places.items()}

    def _work(self, chunks: list[pa.StructArray]) -> None:
        assert self._reader
        arrays = self._arrays(chunks)
        rows = self._reader.read(arrays)
        if self._classify:
            rows = replace(rows, classes=self._classify(arrays))
        if not self.selection.group_by:
            self._consume(self._reader, 0, rows)
            return
        keys, place = distinct_keys([arrays[column.name] for column in self.selection.group_by])
        groups, names = self.groups.learn(keys), listed(column.name for column in self.selection.group_by)
        if len(self.groups.values) > MAX_GROUPS:
            raise ClusterError(f"group_by {names} makes over {MAX_GROUPS:,} groups. Take fewer at a time.")
        for group, members in zip(groups.tolist(), _split(rows, place, len(keys)), strict=True):
            self._held[group] = self._consume(self._reader, group, members)
        if len(self._held) > 1 and sum(self._held.values()) > MAX_GROUP_CELLS:
            raise ClusterError(
                f"The groups of {names} need over a gigabyte. Lower max_summaries, or take fewer at a time."
            )


def places(selection: Selection, carried: Sequence[Column]) -> dict[str, int]:
    """Where each selected column stands among the carried ones."""
    place = {column.name: i for i, column in enumerate(carried)}
    return {column.name: place[column.name] for column in selection.columns}


def _split(rows: Rows, place: Ints, count: int) -> Iterator[Rows]:
    ordered = rows[np.argsort(place.astype(np.min_scalar_type(count)), kind="stable")]
    ends = np.cumsum(np.bincount(place, minlength=count)).tolist()
    return (ordered[start:end] for start, end in zip([0, *ends], ends, strict=False))
