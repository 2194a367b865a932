"""Validity metrics and cluster profiles of a labelled table, from two scans."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from dbcluster.arrays import Floats, Ints
from dbcluster.features.intake import Intake
from dbcluster.features.rows import Batcher, Rows
from dbcluster.features.space import Space
from dbcluster.options import Options
from dbcluster.tables.codes import Codes, Key, distinct, first_seen
from dbcluster.tables.columns import Selection
from dbcluster.tables.models import StoredModel, shared_features
from dbcluster.tables.reader import Arrays, RowReader
from dbcluster.tables.results import METRIC, PROFILE, Result
from dbcluster.tables.scan import Scan
from dbcluster.validity import Assessment, ClusterProfile

UNLABELLED, NOISE = -1, -2  # codes of labels that are no cluster
DISTINGUISHING, LEAST_CONTRAST = 5, 0.25  # how many features a profile names, and from how many deviations
COMMON_VALUES = 3  # of each category feature


class _Group:
    """The rows of one group. All of them shape the space, as in a fit, but only the clustered are judged."""

    def __init__(self, intake: Intake) -> None:
        self.intake, self.assessment = intake, Assessment()
        self.clusters: Codes[int] = Codes()
        self.left_out: Counter[str] = Counter(noise_rows=0, unlabelled_rows=0, skipped_rows=0)
        self.rows = 0
        self.space: Space | None = None
        self._batcher = Batcher(intake.features)

    def add(self, rows: Rows, has_truth: bool) -> int:
        for batch in self._batcher.add(rows):
            self._take(batch, has_truth)
        return (self.intake.numbers + len(self.intake.categories) + 4) * min(
            self.rows + self._batcher.waiting, 2**16
        )

    def end_scan(self, has_truth: bool) -> None:
        for batch in self._batcher.rest():
            self._take(batch, has_truth)
        if not self.space:
            self.space = self.intake.space()
            self.assessment.settle(self.space.scale)

    def _take(self, rows: Rows, has_truth: bool) -> None:
        assert rows.classes is not None
        points, weights, usable = self.intake.convert(rows) if self.space else self.intake.admit(rows)
        every = rows.classes[:, 0]
        label, truth = (rows.classes if usable is None else rows.classes[usable]).T
        if label.min(initial=0) < 0:
            judged = label >= 0
            points, label, truth = points[judged], label[judged], truth[judged]
            weights = None if weights is None else weights[judged]
        points, cluster = np.asarray(points, np.float64), self._own_codes(label)
        if self.space:
            self.assessment.measure(points, cluster, weights)
            return
        self.assessment.survey(points, cluster, weights, np.ascontiguousarray(truth) if has_truth else None)
        self.rows += len(rows)
        if len(label) < len(rows):
            noise, unlabelled = int(np.sum(every == NOISE)), int(np.sum(every == UNLABELLED))
            skipped = len(rows) - len(label) - noise - unlabelled
            self.left_out.update(noise_rows=noise, unlabelled_rows=unlabelled, skipped_rows=skipped)

    def _own_codes(self, label: Ints) -> Ints:
        """Numbered within the group, so that its memory does not grow with other groups' labels."""
        labels, place = first_seen(pa.array(label))
        return self.clusters.learn(labels.to_pylist()).take(place, mode="clip")


class TableAssessment:
    """Add every chunk to each of `scans()`, then read the results. With `stored` models, in their spaces."""

    def __init__(self, selection: Selection, options: Options, stored: Sequence[StoredModel] = ()) -> None:
        self._selection, self._options, self._stored = selection, options, stored
        self._labels: Codes[str | None] = Codes()
        self._truths: Codes[str | None] = Codes()
        self._keys: Codes[Key] = Codes([each.key for each in stored] if selection.group_by else [()])
        self._groups: dict[int, _Group] = {}

    def scans(self) -> Iterator[Scan]:
        reader = None
        if self._stored:
            reader = RowReader(self._selection, *shared_features(self._stored), frozen=True, from_model=True)
        for _ in range(2):
            scan = Scan(self._selection, self._consume, reader, groups=self._keys, classify=self._classify)
            yield scan
            reader = scan.finish()
            if not self._selection.group_by:
                self._group(reader, 0)
            for group in self._groups.values():
                group.end_scan(bool(self._selection.truth))

    def metrics(self) -> Result:
        found: list[tuple[dict[str, str | None], dict[str, Any]]] = []
        for tags, group in self._tagged():
            found += [(tags, metric._asdict()) for metric in group.assessment.metrics()]
            counts = group.left_out.items()
            found += [
                (tags, {"metric": name, "value": count, "rows_used": group.rows}) for name, count in counts
            ]
        return Result.of_records(METRIC, found)

    def profiles(self) -> Result:
        found = []
        for tags, group in self._tagged():
            assert group.space
            named = [
                (self._labels.values[group.clusters.values[p.cluster]], p) for p in group.assessment.profile()
            ]
            for label, profile in sorted(named, key=lambda pair: _natural(pair[0] or "")):
                found.append((tags | {"cluster_id": label}, self._described(profile, group.space)))
        return Result.of_records(PROFILE, found)

    def _described(self, profile: ClusterProfile, space: Space) -> dict[str, Any]:
        names, contrast = space.dimension_names, profile.contrast
        strongest = np.argsort(-np.abs(contrast), kind="stable")[:DISTINGUISHING]
        return vars(profile) | {
            "features": [feature.name for feature in space.features if feature.width],
            "centroid": profile.centroid[: space.numbers],
            "truth": None if profile.truth is None else self._truths.values[profile.truth],
            "distinguishing": [
                (names[k], contrast[k]) for k in strongest if abs(contrast[k]) >= LEAST_CONTRAST
            ],
            "common_values": _common_values(space, profile.centroid),
        }

    def _tagged(self) -> Iterator[tuple[dict[str, str | None], _Group]]:
        names = [column.name for column in self._selection.group_by]
        for place in sorted(self._groups):
            yield dict(zip(names, self._keys.values[place], strict=True)), self._groups[place]

    def _classify(self, arrays: Arrays) -> Ints:
        label, truth = self._selection.label, self._selection.truth
        assert label
        classes = np.empty((2, len(arrays[label.name])), np.int64)  # each contiguous, for the kernels
        _encode(arrays[label.name], self._labels, {None: UNLABELLED, "-1": NOISE}, classes[0])
        if truth and not any(group.space for group in islice(self._groups.values(), 1)):  # in scan 1 only
            _encode(arrays[truth.name], self._truths, {None: UNLABELLED}, classes[1])
        return classes.T

    def _consume(self, reader: RowReader, group: int, rows: Rows) -> int:
        return self._group(reader, group).add(rows, bool(self._selection.truth))

    def _group(self, reader: RowReader, group: int) -> _Group:
        if group not in self._groups:
            model = self._stored[group].model if group < len(self._stored) else None
            options, space = (model.options, model.digest.space) if model else (self._options, None)
            self._groups[group] = _Group(Intake(reader.declared, reader.vocabulary.values, options, space))
        return self._groups[group]


def _natural(label: str) -> tuple[float, str]:
    """Numbers by their value, and then words."""
    return (float(label) if re.fullmatch(r"-?\d+(\.\d+)?", label) else np.inf), label


def _encode(array: pa.Array, known: Codes[str | None], special: dict[str | None, int], codes: Ints) -> None:
    values, place = distinct(array)
    learnt = zip(values, known.learn(values).tolist(), strict=True)
    np.array([special.get(value, code) for value, code in learnt], np.int64).take(
        place, out=codes, mode="clip"
    )


def _common_values(space: Space, centroid: Floats) -> list[tuple[str, str | None, float]]:
    shares = sorted(
        zip(centroid[space.numbers :].tolist(), space.categories, strict=True), key=lambda p: -p[0]
    )
    common = []
    for feature in space.features:
        values = [
            (name, value, share) for share, (name, value) in shares if name == feature.name and share > 1e-12
        ]
        common += values[:COMMON_VALUES]
    return common
