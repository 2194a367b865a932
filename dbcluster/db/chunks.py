"""Labels the chunks of a UDF with as little Python as can be, since that is most of a narrow row's cost."""

from collections.abc import Sequence
from threading import local

import numpy as np
import pyarrow as pa

from dbcluster.db.types import carried_as
from dbcluster.features.rows import finite_rows
from dbcluster.ingest.schema import Column
from dbcluster.model.stored import StoredModel
from dbcluster.pipeline.examples import ExampleMatcher
from dbcluster.pipeline.label import TableLabeller, as_arrow
from dbcluster.shortcuts import RAW_KINDS, gather

CHUNK = 2048  # the most rows of a UDF call


class ChunkLabeller(TableLabeller):
    """`wide` says which of its function's two cargoes the `carried` columns are."""

    def __init__(
        self,
        stored: Sequence[StoredModel],
        carried: Sequence[Column],
        wide: bool,
        scores: bool,
        rows: float = np.inf,
        explain: bool = False,
    ) -> None:
        super().__init__(stored, carried, scores, rows)
        self.wide, self._rows_to_come, self._of_thread = wide, rows, local()
        self._explain = explain
        kinds = [RAW_KINDS.get(carried_as(column)) for column in carried]
        raw = not (wide or self.selection.group_by or self._reader.vocabulary.values) and None not in kinds
        places = [self._places[column.name] for column in self.selection.features]
        self._fields = np.array([(place, kinds[place]) for place in places if raw])
        summaries = [each.model.digest.summaries for each in stored]
        self._bytes = 2**13 + sum(3 * each.mean.nbytes + 64 * len(each) for each in summaries)

    @property
    def bytes_needed(self) -> int:
        """Roughly what it holds, or 0 once it has labelled the rows that were expected."""
        return self._bytes if self._rows_to_come > 0 else 0

    def answer(self, chunk: pa.StructArray, buffers: Sequence[pa.Buffer]) -> pa.Array:
        """As `labels`. `buffers` are the chunk's if it comes straight from DuckDB, and otherwise empty."""
        if not hasattr(self._of_thread, "tools"):
            matrix = np.empty((CHUNK, len(self._fields)))
            self._of_thread.tools = matrix, self._labeller.bound_to(matrix) if len(self._fields) else None
        (matrix, assign), count = self._of_thread.tools, len(chunk)
        self._rows_to_come -= count
        if self._explain:
            return self.explained(chunk)
        if not (assign and buffers and count <= CHUNK):
            return self.labels(chunk)
        gather(buffers, self._fields, count, matrix)
        labels, scores = np.empty(count, np.int32), np.empty(count * self._scores)
        if not_finite := assign(labels, scores):
            finite_rows(matrix[:count], self._reader.declared)
        return as_arrow(labels, scores if self._scores else None, not_finite)


class ChunkMatcher:
    """Serves cluster_examples as a ChunkLabeller serves birch_predict."""

    def __init__(self, matcher: ExampleMatcher, wide: bool) -> None:
        self._matcher, self.wide, self.bytes_needed = matcher, wide, matcher.bytes_held

    def answer(self, chunk: pa.StructArray, buffers: Sequence[pa.Buffer]) -> pa.Array:
        return self._matcher.matches(chunk)
