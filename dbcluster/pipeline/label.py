"""Labelling a table's chunks under its stored models."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from dbcluster.arrays import UNLABELLED, Floats, Ints
from dbcluster.features.rows import Rows
from dbcluster.ingest.codes import KeyIndex
from dbcluster.ingest.reader import RowReader, arrays_of
from dbcluster.ingest.schema import Column
from dbcluster.ingest.selection import select_for
from dbcluster.labelling.labeller import Labeller
from dbcluster.model.shapes import SCORED
from dbcluster.model.stored import StoredModel, shared_features

_LABEL, _SCORE, _FEATURE = (field.type for field in SCORED)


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
        self._places, self._scores = self.selection.places(carried), scores
        features, categories = shared_features(stored)
        if any(each.model.options.missing == "use" for each in stored):  # then NULL is no mere unseen value
            nulls = [(each.name, None) for each in features if each.kind == "category"]
            categories += [each for each in nulls if each not in categories]
        self._reader = RowReader(self.selection, features, categories, frozen=True, from_model=True)
        self._groups = KeyIndex([each.key for each in stored])
        models = [each.model for each in stored]
        self._labeller = Labeller(models, self._reader.vocabulary.values, scores, expected_rows)

    def labels(self, chunk: pa.StructArray) -> pa.Array:
        return as_arrow(*self.assign(chunk))

    def assign(self, chunk: pa.StructArray | Rows) -> tuple[Ints, Floats | None]:
        """The labels, and the outlier scores if those were asked for."""
        rows, group = (chunk, None) if isinstance(chunk, Rows) else self._read(chunk)
        if self._scores:
            return self._labeller.labels_and_scores(rows, group)
        return self._labeller.labels(rows, group), None

    def explained(self, chunk: pa.StructArray) -> pa.Array:
        """A SCORED struct that has its outlier_feature."""
        rows, group = self._read(chunk)
        labels, scores = self._labeller.labels_and_scores(rows, group)
        known, places = labels != UNLABELLED, np.zeros(len(labels), np.int64)
        names, places[known] = self._labeller.outlier_features(
            rows[known], None if group is None else group[known]
        )
        return as_arrow(
            labels, scores, features=pa.array(names, _FEATURE).take(pa.array(places, mask=~known))
        )

    def _read(self, chunk: pa.StructArray) -> tuple[Rows, Ints | None]:
        """The rows, and each one's place among the models."""
        arrays = arrays_of(chunk, self._places)
        keys = [arrays[column.name] for column in self.selection.group_by]
        return self._reader.read(arrays), self._groups.find(keys) if keys else None


def as_arrow(
    labels: Ints, scores: Floats | None, may_lack: bool = True, features: pa.Array | None = None
) -> pa.Array:
    """The labels, or with scores a SCORED struct. Both are NULL where a row is UNLABELLED."""
    validity = None
    if may_lack and len(labels) and labels[labels.argmin()] == UNLABELLED:
        validity = pa.py_buffer(np.packbits(labels != UNLABELLED, bitorder="little"))
    array = pa.Array.from_buffers(_LABEL, len(labels), [validity, pa.py_buffer(labels)])
    if scores is None:
        return array
    fields = [array, pa.Array.from_buffers(_SCORE, len(labels), [validity, pa.py_buffer(scores)])]
    fields.append(_no_features(len(labels)) if features is None else features)
    return pa.Array.from_buffers(SCORED, len(labels), [None], children=fields)


@lru_cache(2)
def _no_features(rows: int) -> pa.Array:
    return pa.nulls(rows, _FEATURE)
