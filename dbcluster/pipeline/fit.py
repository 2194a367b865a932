"""Fitting a table: for the first time, on top of its stored models, or in parts that are then merged."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from dbcluster.arrow import as_text
from dbcluster.errors import ClusterError, Option
from dbcluster.features.intake import Intake, resolved
from dbcluster.features.rows import Rows
from dbcluster.features.space import Feature, Space, in_order
from dbcluster.ingest.packing import Packer
from dbcluster.ingest.reader import RowReader
from dbcluster.ingest.scan import MAX_GROUP_CELLS, Scan
from dbcluster.ingest.schema import Column
from dbcluster.ingest.selection import Selection
from dbcluster.model import Digest, Model
from dbcluster.model.stored import Key, StoredModel, Tags, shared_features
from dbcluster.options import Options
from dbcluster.parallel import in_parallel
from dbcluster.pipeline.continuity import continued
from dbcluster.pipeline.global_step import cluster_digest
from dbcluster.pipeline.summarise import Summariser, faded, merge_digests


class Fit(Scan):
    """`add` chunks, or `merge` the fits of other parts of the table, and then `finish`.

    With `earlier` models it updates them, each under its own options and with its weights multiplied by
    `decay` first. Parts that are to be merged need the
    same `features`, and may be given each group's final space. With `carried`, the chunks come straight from
    DuckDB.
    """

    def __init__(
        self,
        selection: Selection,
        options: Options,
        earlier: Sequence[StoredModel] = (),
        *,
        features: Sequence[Feature] = (),
        spaces: Mapping[Key, Space] | None = None,
        carried: Sequence[Column] | None = None,
        decay: float = 1.0,
    ) -> None:
        options.budget(sum(column.length or 1 for column in selection.features))  # refuse before any work
        known = (
            shared_features(earlier) if any(each.model.digest.n_rows for each in earlier) else (features, [])
        )
        super().__init__(
            selection, RowReader(selection, *known, from_model=True) if known[0] else None, carried
        )
        self._options, self._spaces, self._decay = options, spaces or {}, decay
        self._earlier = {each.key: each for each in earlier}
        self._summarisers: dict[Key, Summariser] = {}
        self._rows_ordered = 0
        self._packer: Packer | None = None
        self._may_pack = carried is not None and not (selection.group_by or selection.weight)
        self._digests: dict[Key, list[Digest]] = {}

    def add(self, chunk: pa.StructArray) -> None:
        if self._packer is None:
            super().add(chunk)
            if self._may_pack and self._reader and not self._waiting:
                self._may_pack, self._packer = False, self._new_packer(chunk.type)
        elif self._packer.add(chunk):
            self._submit_packed()

    def _new_packer(self, chunk: pa.StructType) -> Packer | None:
        if any(feature.kind != "number" for feature in self.reader.declared):
            return None
        return Packer.of(chunk, [self._places[name] for name in self.reader.columns], self._batch)

    def _submit_packed(self) -> None:
        if self._packer and len(rows := Rows(self._packer.take())):
            self.rows += len(rows)
            self._background.submit(lambda: self.add_rows(rows))

    def add_rows(self, rows: Rows) -> None:
        """Add rows that are a matrix already, of a table without groups."""
        self._take((), rows)

    def end_scan(self) -> None:
        """Reduce each group to one digest. The fit is then small, and can be pickled."""
        self._submit_packed()
        super().end_scan()
        self._packer = None
        if not (self.selection.group_by or self._earlier or self._digests):
            self._summariser(())  # a table without rows has a model too
        for key in self._earlier.keys() - self._digests.keys() if self._decay < 1 else ():
            self._summariser(key)  # a group fades whether or not it has new rows
        features = self.reader.features
        self._options = resolved(self._options, features)
        for key in list(self._summarisers):
            digest = self._summarisers.pop(key).digest()
            left_out = digest.left_out or self.selection.left_out
            digest = replace(digest, space=replace(digest.space, features=features), left_out=left_out)
            self._digests.setdefault(key, []).append(digest)
        for key, digests in self._digests.items():
            if len(digests) > 1:
                digests[:] = [merge_digests(digests, self._options, self._spaces.get(key))]

    def merge(self, other: Fit) -> None:
        """Add the rows of a fit whose scan has ended."""
        self.rows += other.rows
        self.tags |= other.tags
        for key, digests in other._digests.items():
            self._digests.setdefault(key, []).extend(digests)

    def finish(self) -> list[StoredModel]:
        """A model for each group: the earlier ones, and then the others in the order of their first rows."""
        self.end_scan()
        if not self._earlier:
            self._refuse_empty_features()
        return in_parallel(self._model, list(self._earlier | self._digests))

    def _refuse_empty_features(self) -> None:
        digests = [each[0] for each in self._digests.values()]
        rows = sum(digest.n_rows + digest.n_skipped for digest in digests)
        for feature in self.reader.features if rows else ():
            if sum(digest.gaps.get(feature.name, 0) for digest in digests) == rows:
                problem = f'"{feature.name}" has no value in any row. Leave it out of '
                raise ClusterError(problem, Option("features"), ".")

    def _model(self, key: Key) -> StoredModel:
        if old := self._earlier.get(key):
            if key not in self._digests:
                return old
            new = cluster_digest(self._digests[key][0], old.model.options, old.model.n_clusters)
            return replace(old, model=continued(old.model, new))
        tags, weight = self.tags[key], self.selection.weight
        if self._earlier:
            tags = _in_columns_of(next(iter(self._earlier.values())), tags)
        model = cluster_digest(self._digests[key][0], self._options)
        return StoredModel(model, tags, tuple(tags), weight.name if weight else None)

    def _take(self, key: Key, rows: Rows) -> int:
        summariser = self._summariser(key)
        summariser.add(rows)
        self._rows_ordered += len(rows) * summariser.is_ordering
        if self._rows_ordered * (rows.numbers.shape[1] + 2) > MAX_GROUP_CELLS // 4:
            summariser.stop_ordering()  # many large groups cannot all hold their first rows
        return summariser.cells

    def _summariser(self, key: Key) -> Summariser:
        if key not in self._summarisers:
            old, reader = self._earlier.get(key), self.reader
            options, start = (
                (old.model.options, faded(old.model.digest, self._decay)) if old else (self._options, None)
            )
            self._summarisers[key] = Summariser(
                reader.declared, options, reader.vocabulary.values, start, self._spaces.get(key)
            )
        return self._summarisers[key]


class ScaleSurvey(Scan):
    """Chooses each group's space before a fit, so that parts of a table are summarised in the same one."""

    def __init__(self, selection: Selection, options: Options, features: Sequence[Feature] = ()) -> None:
        super().__init__(selection, RowReader(selection, features, from_model=True) if features else None)
        self._options = options
        self._intakes: dict[Key, Intake] = {}

    def merge(self, other: ScaleSurvey) -> None:
        for key, theirs in other._intakes.items():
            ours = self._intake(key)
            if ours.survey and theirs.survey:
                ours.survey.merge(theirs.survey)
            categories = list({*ours.space.categories, *theirs.space.categories})
            ours.space = ours.space.with_categories(in_order(categories, ours.features))

    def finish(self) -> dict[Key, Space]:
        self.end_scan()
        return {key: intake.settled() for key, intake in self._intakes.items()}

    def _take(self, key: Key, rows: Rows) -> int:
        self._intake(key).admit(rows)
        return 0

    def _intake(self, key: Key) -> Intake:
        if key not in self._intakes:
            self._intakes[key] = Intake(self.reader.declared, self.reader.vocabulary.values, self._options)
        return self._intakes[key]


def merge_models(stored: Sequence[StoredModel]) -> list[StoredModel]:
    """One model for each group, with the tags on which all its parts agree."""
    if len({each.group_by for each in stored}) > 1:
        raise ClusterError(
            "The models differ in ",
            Option("group_by"),
            ". Merge only models that were fitted with the same one.",
        )
    groups: dict[Key, list[StoredModel]] = {}
    for each in stored:
        groups.setdefault(each.key, []).append(each)
    return [_merged(parts) if len(parts) > 1 else parts[0] for parts in groups.values()]


def _merged(parts: Sequence[StoredModel]) -> StoredModel:
    first, options = parts[0], _common_options([each.model for each in parts])
    digest = merge_digests([each.model.digest for each in parts], options)
    shared = {
        name: value
        for name, value in first.tags.items()
        if name in first.group_by or all(each.tags[name].equals(value) for each in parts)
    }
    return replace(first, model=cluster_digest(digest, options), tags=shared)


def _common_options(models: Sequence[Model]) -> Options:
    """The first model's, with the largest budget."""
    options = models[0].options
    if any(model.options.max_summaries for model in models):
        options = replace(options, max_summaries=max(model.max_summaries for model in models))
    if len({model.options.n_clusters for model in models}) > 1:
        options = replace(options, n_clusters=None)
    if len({model.options.standardize for model in models}) > 1:
        choices = {model.digest.space.standardized for model in models if model.digest.n_rows}
        if len(choices) > 1:
            raise ClusterError(
                "One model is standardized and another is not. Fit all with ",
                Option("standardize", True),
                ", or all with ",
                Option("standardize", False),
                ".",
            )
        options = replace(options, standardize=any(choices))
    return options


def _in_columns_of(model: StoredModel, tags: Tags) -> Tags:
    """A new group's key, under the names and in the types that the model's table has for it."""
    return {
        name: _unchanged(value, model.tags[name].type, name)
        for name, value in zip(model.group_by, tags.values(), strict=True)
    }


def _unchanged(value: pa.Array, kind: pa.DataType, name: str) -> pa.Array:
    with suppress(pa.ArrowException):
        if as_text(cast := value.cast(kind)) == as_text(value):
            return cast
    raise ClusterError(
        f'The column "{name}" of the model cannot hold the key of a new group ({as_text(value)[0]}). '
        "Cast it to the type that it has in the source."
    )
