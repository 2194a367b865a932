"""Labelling a table's chunks under its stored models."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dbcluster.arrays import Ints
from dbcluster.features.rows import Rows
from dbcluster.labelling.labeller import UNLABELLED, Labeller
from dbcluster.tables.buffers import Buffers, PlainFields, array_of
from dbcluster.tables.codes import Codes, distinct_keys
from dbcluster.tables.columns import Column
from dbcluster.tables.models import StoredModel, select_for, shared_features
from dbcluster.tables.reader import RowReader
from dbcluster.tables.scan import places

_LABEL = pa.int32()
SCORED = pa.struct([("cluster_id", _LABEL), ("outlier_score", pa.float64())])


class TableLabeller:
    """Takes struct arrays whose first fields are the `carried` columns. Threads may share it."""

    def __init__(
        self,
        stored: Sequence[StoredModel],
        carried: Sequence[Column],
        scores: bool = False,
        expected_rows: float = np.inf,
    ) -> None:
        self.selection = select_for(stored, carried)
        self.rows = 0  # labelled so far
        self._places = places(self.selection, carried)
        self._reader = RowReader(self.selection, *shared_features(stored), frozen=True, from_model=True)
        plain = not self.selection.group_by and all(each.kind == "number" for each in self._reader.declared)
        self._plain = PlainFields(
            [column.carried_as for column in carried],
            [self._places[column.name] for column in self.selection.features if plain],
        )
        self._groups = Codes(each.key for each in stored)
        models = [each.model for each in stored]
        self._labeller = Labeller(models, self._reader.vocabulary.values, scores, expected_rows)
        self._expected_rows = expected_rows
        self._bytes = 2**13 + sum(
            3 * model.digest.summaries.mean.nbytes + 64 * len(model.digest.summaries) for model in models
        )

    @property
    def bytes_needed(self) -> int:
        """Roughly what it holds, or 0 once it has labelled the rows that were expected."""
        return self._bytes if self.rows < self._expected_rows else 0

    def labels(self, chunk: pa.StructArray, buffers: Buffers = ()) -> pa.Array:
        labels = self._labeller.labels(*self._read(chunk, buffers))
        return array_of(_LABEL, labels, _validity(labels))

    def labels_and_scores(self, chunk: pa.StructArray, buffers: Buffers = ()) -> pa.StructArray:
        labels, scores = self._labeller.labels_and_scores(*self._read(chunk, buffers))
        valid = _validity(labels)
        fields = [array_of(_LABEL, labels, valid), array_of(pa.float64(), scores, valid)]
        return pa.Array.from_buffers(SCORED, len(labels), [None], children=fields)

    def _read(self, chunk: pa.StructArray, buffers: Buffers) -> tuple[Rows, Ints | None]:
        self.rows += len(chunk)
        if (numbers := self._plain.matrix(buffers, len(chunk))) is not None:
            return Rows(numbers), None
        arrays = {name: chunk.field(place) for name, place in self._places.items()}
        rows = self._reader.read(arrays)
        if not self.selection.group_by:
            return rows, None
        keys, place = distinct_keys([arrays[column.name] for column in self.selection.group_by])
        return rows, self._groups.look_up(keys, -1)[place]


def _validity(labels: Ints) -> pa.Buffer | None:
    if not len(labels) or labels[labels.argmin()] != UNLABELLED:
        return None
    return pa.py_buffer(np.packbits(labels != UNLABELLED, bitorder="little"))
