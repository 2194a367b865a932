"""Labelling a table's chunks under its stored models."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dbcluster.arrays import Floats, Ints
from dbcluster.features.rows import Rows
from dbcluster.labelling.labeller import UNLABELLED, Labeller
from dbcluster.tables.columns import Column
from dbcluster.tables.lookup import KeyIndex
from dbcluster.tables.models import StoredModel, select_for, shared_features
from dbcluster.tables.reader import RowReader
from dbcluster.tables.scan import places

_LABEL, _SCORE = pa.int32(), pa.float64()
SCORED = pa.struct([("cluster_id", _LABEL), ("outlier_score", _SCORE)])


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
        self._groups = KeyIndex([each.key for each in stored])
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

    def labels(self, chunk: pa.StructArray) -> pa.Array:
        return as_arrow(self._labeller.labels(*self._read(chunk)))

    def labels_and_scores(self, chunk: pa.StructArray) -> pa.StructArray:
        return as_arrow(*self._labeller.labels_and_scores(*self._read(chunk)))

    def _read(self, chunk: pa.StructArray) -> tuple[Rows, Ints | None]:
        self.rows += len(chunk)
        arrays = {name: chunk.field(place) for name, place in self._places.items()}
        rows = self._reader.read(arrays)
        if not self.selection.group_by:
            return rows, None
        return rows, self._groups.find([arrays[column.name] for column in self.selection.group_by])


def as_arrow(labels: Ints, scores: Floats | None = None, may_lack: bool = True) -> pa.Array:
    """The labels, or with scores a SCORED struct. Both are NULL where a row is UNLABELLED."""
    validity = None
    if may_lack and len(labels) and labels[labels.argmin()] == UNLABELLED:
        validity = pa.py_buffer(np.packbits(labels != UNLABELLED, bitorder="little"))
    array = pa.Array.from_buffers(_LABEL, len(labels), [validity, pa.py_buffer(labels)])
    if scores is None:
        return array
    fields = [array, pa.Array.from_buffers(_SCORE, len(labels), [validity, pa.py_buffer(scores)])]
    return pa.Array.from_buffers(SCORED, len(labels), [None], children=fields)
