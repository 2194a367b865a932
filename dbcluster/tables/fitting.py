"""Fitting a table, or going on from its stored models."""

from collections.abc import Sequence
from dataclasses import replace

from dbcluster.features.rows import Rows
from dbcluster.model import Digest, Model
from dbcluster.options import Options
from dbcluster.parallel import in_parallel
from dbcluster.pipeline import Fit
from dbcluster.revise import with_ids_of
from dbcluster.tables.codes import Codes
from dbcluster.tables.columns import Column, Selection
from dbcluster.tables.models import StoredModel, shared_features
from dbcluster.tables.reader import RowReader
from dbcluster.tables.scan import Scan


class TableFit:
    """Add every chunk to `scan`, then take the models. With `earlier` ones, it updates them."""

    def __init__(
        self,
        selection: Selection,
        options: Options,
        earlier: Sequence[StoredModel] = (),
        carried: Sequence[Column] | None = None,
    ) -> None:
        self._options, self._earlier = options, earlier
        self._fits: dict[int, Fit] = {}
        options.budget(sum(column.length or 1 for column in selection.features))  # refuse before any work
        reader = None
        if any(each.model.digest.n_rows for each in earlier):
            reader = RowReader(selection, *shared_features(earlier), from_model=True)
        groups = Codes(each.key for each in earlier) if earlier else None
        self.scan = Scan(selection, self._consume, reader, carried, groups)

    def digests(self) -> dict[int, Digest]:
        """The summaries of each group that had rows, by its place in `scan.groups`."""
        reader = self.scan.finish()
        if not (self._fits or self._earlier or self.scan.selection.group_by):
            self._fit(reader, 0)
        features = reader.features
        digests = {group: self._fits.pop(group).digest() for group in sorted(self._fits)}
        return {
            group: replace(each, space=replace(each.space, features=features))
            for group, each in digests.items()
        }

    def models(self) -> list[StoredModel]:
        digests, selection = self.digests(), self.scan.selection
        group_by = (
            self._earlier[0].group_by if self._earlier else tuple(each.name for each in selection.group_by)
        )
        weight = selection.weight.name if selection.weight else None

        def finish(group: int) -> StoredModel:
            if group >= len(self._earlier):
                tags = dict(zip(group_by, self.scan.groups.values[group], strict=True))
                return StoredModel(Model.of(digests[group], self._options), tags, group_by, weight)
            old = self._earlier[group]
            if group not in digests:
                return old
            return replace(old, model=with_ids_of(old.model, Model.of(digests[group], old.model.options)))

        return in_parallel(finish, range(len(self.scan.groups.values)))

    def _consume(self, reader: RowReader, group: int, rows: Rows) -> int:
        fit = self._fits.get(group) or self._fit(reader, group)
        fit.add(rows)
        return fit.cells

    def _fit(self, reader: RowReader, group: int) -> Fit:
        old = self._earlier[group].model if group < len(self._earlier) else None
        options, start = (old.options, old.digest) if old else (self._options, None)
        fit = self._fits[group] = Fit(reader.declared, options, reader.vocabulary.values, start)
        return fit
