"""Validity metrics and cluster profiles of a labelled table, from two scans."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from dbcluster.arrays import NOISE, UNLABELLED, Floats, Ints
from dbcluster.arrow import as_text, one_value
from dbcluster.features.intake import Intake
from dbcluster.features.rows import Batcher, Rows
from dbcluster.features.space import Space, number_names
from dbcluster.features.sphere import east_and_north
from dbcluster.ingest.codes import UNKNOWN, Codes, first_seen
from dbcluster.ingest.reader import Arrays, RowReader
from dbcluster.ingest.scan import Scan
from dbcluster.ingest.schema import Column
from dbcluster.ingest.selection import Selection
from dbcluster.model.shapes import METRIC, PROFILE, Result
from dbcluster.model.stored import Key, StoredModel, shared_features
from dbcluster.options import Options
from dbcluster.validity import Assessment, ClusterProfile
from dbcluster.validity.moments import Moments

DISTINGUISHING, LEAST_CONTRAST = 5, 0.25  # how many features a profile names, and from how many deviations
FIRST_BATCHES = 4
COMMON_VALUES = 3  # of each category feature


class TableAssessment(Scan):
    """Twice: `add` every chunk and `end_scan`. Then read the `metrics` and the `profiles`.

    With `stored` models, distances are those of their spaces. A table can also be assessed in parts, if all
    its true `classes` are known beforehand: in each scan, give each part a copy, and `merge` the copies.
    """

    def __init__(
        self,
        selection: Selection,
        options: Options,
        stored: Sequence[StoredModel] = (),
        classes: Iterable[str] | None = None,
        carried: Sequence[Column] | None = None,
    ) -> None:
        reader = (
            RowReader(selection, *shared_features(stored), frozen=True, from_model=True) if stored else None
        )
        super().__init__(selection, reader, carried)
        self._options, self._models = options, {each.key: each.model for each in stored}
        self._in_parts, self._surveyed = classes is not None, False
        self._labels: Codes[str | None] = Codes()
        self._truths: Codes[str | None] = Codes(sorted(classes or ()))
        self._label_values: dict[str | None, pa.Array] = {}
        self._groups: dict[Key, _Group] = {}
        if self._in_parts:
            self._labels.learn([str(label) for label in range(max(each.model.next_id for each in stored))])

    def end_scan(self) -> None:
        super().end_scan()
        if not self.selection.group_by:
            self._group(())  # a table without rows has metrics too
        for group in self._groups.values():
            group.end_scan()
        self._surveyed = True

    def merge(self, other: TableAssessment) -> None:
        """Add the rows of a copy whose scan has ended."""
        self.tags |= other.tags
        self._label_values |= other._label_values
        for key, group in other._groups.items():
            self._group(key).merge(group)

    def metrics(self) -> Result:
        runs = []
        for key, group in self._in_order():
            counts = (
                {"metric": name, "value": count, "rows_used": group.rows}
                for name, count in group.left_out.items()
            )
            runs.append((self.tags[key], [*(each._asdict() for each in group.assessment.metrics()), *counts]))
        return Result.of_records(METRIC, runs)

    def profiles(self) -> Result:
        runs = []
        for key, group in self._in_order():
            assert group.space
            by_label = {
                self._labels.values[group.clusters.values[each.cluster]]: each for each in group.profiles()
            }
            for label in sorted(by_label, key=natural_order):
                tags = self.tags[key] | {"cluster_id": self._label_values[label]}
                runs.append((tags, [self._described(by_label[label], group.space)]))
        return Result.of_records(PROFILE, runs)

    def _in_order(self) -> list[tuple[Key, _Group]]:
        """As the models are, and then by their first rows."""
        return [(key, self._groups[key]) for key in self._models | self._groups if key in self._groups]

    def _described(self, profile: ClusterProfile, space: Space) -> dict[str, Any]:
        numbers, contrast = number_names(space.features), profile.contrast
        names = numbers + space.dimension_names[space.numbers :]
        strongest = np.argsort(-np.abs(contrast), kind="stable")[:DISTINGUISHING]
        return vars(profile) | {
            "features": [feature.name for feature in space.features if feature.width],
            "centroid": profile.centroid[: len(numbers)],
            "truth": None if profile.truth is None else self._truths.values[profile.truth],
            "distinguishing": [
                (names[k], contrast[k]) for k in strongest if abs(contrast[k]) >= LEAST_CONTRAST
            ],
            "common_values": _common_values(space, profile.centroid),
        }

    def _read(self, arrays: Arrays) -> Rows:
        label, truth = self.selection.label, self.selection.truth
        assert label
        classes = np.empty((2, len(arrays[label.name])), np.int64)  # each contiguous, for the kernels
        values, place = first_seen(arrays[label.name])
        texts = as_text(values)
        for row, text in enumerate(texts):
            if text not in self._label_values:
                self._label_values[text] = one_value(values, row)
        _encoded(texts, self._labels, {None: UNLABELLED, "-1": NOISE}).take(
            place, out=classes[0], mode="clip"
        )
        if truth and not self._surveyed:
            values, place = first_seen(arrays[truth.name])
            _encoded(as_text(values), self._truths, {None: UNKNOWN}).take(place, out=classes[1], mode="clip")
        return replace(self.reader.read(arrays), classes=classes.T)

    def _take(self, key: Key, rows: Rows) -> int:
        return self._group(key).add(rows)

    def _group(self, key: Key) -> _Group:
        if key not in self._groups:
            model, vocabulary = self._models.get(key), self.reader.vocabulary.values
            options, space = (model.options, model.digest.space) if model else (self._options, None)
            intake = Intake(self.reader.declared, vocabulary, options, space, keeps_logs=True)
            self._groups[key] = _Group(intake, bool(self.selection.truth), bool(self.selection.group_by))
            if self._in_parts:  # every copy must number clusters and categories alike
                self._groups[key].clusters.learn(range(model.next_id if model else 0))
                intake.space = intake.space.with_categories(
                    list(dict.fromkeys((*intake.space.categories, *vocabulary)))
                )
        return self._groups[key]


class _Group:
    """The rows of one group. All of them shape the space, as in a fit, but only the clustered are judged."""

    def __init__(self, intake: Intake, has_truth: bool, one_of_many: bool) -> None:
        self.assessment = Assessment()
        self.clusters: Codes[int] = Codes()  # its own numbers, so that other groups' labels cost it no memory
        self.left_out: Counter[str] = Counter(noise_rows=0, unlabelled_rows=0, skipped_rows=0)
        self.rows = 0
        self.space: Space | None = None  # known after the first scan
        self._intake, self._has_truth, self._batcher = intake, has_truth, Batcher(intake.features)
        self._batch = self._batcher.size
        self._own_units = Moments()  # of the numbers before their logarithms
        if intake.survey and not one_of_many:  # the first batch settles the logarithms
            self._batcher.size *= FIRST_BATCHES

    def add(self, rows: Rows) -> int:
        """Returns roughly the numbers held."""
        for batch in self._batcher.add(rows):
            self._take(batch)
            self._batcher.size = self._batch
        width = len(self._intake.space.scale) + 4
        return width * min(self.rows + self._batcher.waiting, 2**16)

    def end_scan(self) -> None:
        for batch in self._batcher.rest():
            self._take(batch)
        if not self.space:
            self.space = self._intake.settled()
            self.assessment.settle(self.space.scale)

    def profiles(self) -> list[ClusterProfile]:
        """With centroids and contrasts by the features' own numbers, and centroids in their units."""
        profiles, space = self.assessment.profile(), self.space
        assert space
        if profiles and space.metric == "haversine":
            clusters = self.assessment.summaries()[np.array([each.cluster for each in profiles])]
            total, places = clusters.total(), space.original(clusters.mean)
            deviation = total.radius[0] / np.sqrt(2) or np.inf
            contrasts = east_and_north(clusters.mean, total.mean[0], space.features) / deviation
            return [
                replace(each, centroid=places[i], contrast=contrasts[i]) for i, each in enumerate(profiles)
            ]
        if profiles and space.logs:
            self._own_units.reserve(0, len(space.scale))
            means = self._own_units.summaries().mean
            return [replace(each, centroid=means[each.cluster]) for each in profiles]
        return profiles

    def merge(self, other: _Group) -> None:
        self.assessment.merge(other.assessment)
        if not self.space:
            self.rows += other.rows
            self._own_units.merge(other._own_units)
            self.left_out.update(other.left_out)

    def _take(self, rows: Rows) -> None:
        assert rows.classes is not None
        points, weights, usable = self._intake.convert(rows) if self.space else self._intake.admit(rows)
        label, truth = (rows.classes if usable is None else rows.classes[usable]).T
        if label.min(initial=0) < 0:
            judged = label >= 0
            points, label, truth = points[judged], label[judged], truth[judged]
            weights = None if weights is None else weights[judged]
        labels, place = first_seen(pa.array(label))
        points = np.asarray(points, np.float64)
        cluster = self.clusters.learn(labels.to_pylist()).take(place, mode="clip")
        if self.space:
            self.assessment.measure(points, cluster, weights)
            return
        self.assessment.survey(
            points, cluster, weights, np.ascontiguousarray(truth) if self._has_truth else None
        )
        if self._intake.space.logs and len(points):
            own = self._intake.space.original(points)
            self._own_units.add(own, cluster, np.ones(len(own)) if weights is None else weights)
        self.rows += len(rows)
        if len(label) < len(rows):
            noise, unlabelled = (int(np.sum(rows.classes[:, 0] == each)) for each in (NOISE, UNLABELLED))
            skipped = len(rows) - len(label) - noise - unlabelled
            self.left_out.update(noise_rows=noise, unlabelled_rows=unlabelled, skipped_rows=skipped)


def natural_order(label: str | None) -> tuple[float, str]:
    """Sorts numbers by their value, and then words."""
    text = label or ""
    return (float(text) if re.fullmatch(r"-?\d+(\.\d+)?", text) else np.inf), text


def _encoded(texts: list[str | None], known: Codes[str | None], special: dict[str | None, int]) -> Ints:
    codes = known.learn(texts).tolist()
    return np.array([special.get(text, code) for text, code in zip(texts, codes, strict=True)], np.int64)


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
