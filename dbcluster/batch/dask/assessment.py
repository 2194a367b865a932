"""Metrics and profiles that are added up piece by piece."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from dbcluster.batch.reading import Chunks, feed
from dbcluster.tables.columns import Selection
from dbcluster.tables.judging import TableAssessment, _Group
from dbcluster.tables.models import StoredModel, shared_features
from dbcluster.tables.reader import RowReader
from dbcluster.tables.scan import Scan


class SharedAssessment(TableAssessment):
    """Every copy numbers clusters, classes and categories alike, so that their sums can be added.

    Scan each piece with a new one, `merge` those into another, and `settle` it. Then scan each piece with
    a copy of that, and merge the copies.
    """

    def __init__(self, selection: Selection, stored: Sequence[StoredModel], truths: Iterable[str]) -> None:
        super().__init__(selection, stored[0].model.options, stored)
        self._reader = RowReader(selection, *shared_features(stored), frozen=True, from_model=True)
        self._truths.learn(sorted(truths))
        self._labels.learn([str(label) for label in range(max(each.model.next_id for each in stored))])

    def scan(self, chunks: Chunks) -> None:
        scan = Scan(self._selection, self._consume, self._reader, groups=self._keys, classify=self._classify)
        feed(chunks, scan.add)
        scan.finish()
        self.settle()

    def settle(self) -> None:
        if not self._selection.group_by:
            self._group(self._reader, 0)
        for group in self._groups.values():
            group.end_scan(bool(self._selection.truth))

    def merge(self, other: SharedAssessment) -> None:
        places = self._keys.learn(other._keys.values).tolist()
        for place, theirs in other._groups.items():
            ours = self._group(self._reader, places[place])
            ours.assessment.merge(theirs.assessment)
            if not ours.space:
                ours.rows += theirs.rows
                ours.left_out.update(theirs.left_out)

    def _group(self, reader: RowReader, group: int) -> _Group:
        known = group in self._groups
        found = super()._group(reader, group)
        if not known:
            if group < len(self._stored):
                found.clusters.learn(range(self._stored[group].model.next_id))
            categories = found.intake.categories
            found.intake.categories = list(dict.fromkeys((*categories, *reader.vocabulary.values)))
        return found
