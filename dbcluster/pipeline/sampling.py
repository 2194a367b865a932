"""A scan that keeps a sample of each cluster of a labelled table, for explanations and examples."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dbcluster.arrays import NOISE, Floats, Ints
from dbcluster.arrow import as_text, one_value
from dbcluster.errors import ClusterError, Option
from dbcluster.explain.sample import LEAST_QUOTA, ClusterSample, Drawn
from dbcluster.features.rows import WIDE, Rows
from dbcluster.ingest.codes import UNKNOWN, Codes, first_seen
from dbcluster.ingest.reader import Arrays, RowReader
from dbcluster.ingest.scan import MAX_GROUP_CELLS, Scan
from dbcluster.ingest.schema import Column
from dbcluster.ingest.selection import Selection
from dbcluster.model.stored import Key, Tags
from dbcluster.pipeline.assess import natural_order

SAMPLE_ROWS, SAMPLE_VALUES = 100_000, 8_000_000
MAX_CLUSTERS = 10_000  # in all groups together


class Stratum(NamedTuple):
    """A cluster's part of the sample, or that of its group's noise."""

    code: int
    label: str
    rows: Ints

    @property
    def is_noise(self) -> bool:
        return self.label == str(NOISE)


class SamplingScan(Scan):
    """Gives each pair of a group and a label a code. Rows without a label are passed over."""

    def __init__(
        self, selection: Selection, reader: RowReader | None = None, carried: Sequence[Column] | None = None
    ) -> None:
        super().__init__(selection, reader, carried)
        self.clusters: Codes[tuple[Key, str]] = Codes()
        self._kept = [column.name for column in (*selection.features, *selection.described)]
        self._width = sum(each.length or WIDE if each.is_vector else 1 for each in selection.columns)
        self.sample = ClusterSample(min(SAMPLE_ROWS, SAMPLE_VALUES // self._width))
        self._label_values: dict[str | None, pa.Array] = {}
        self._labels: list[str | None] = []  # of the current batch
        self._cluster = np.zeros(0, np.int64)  # of each of its rows

    @cached_property
    def drawn(self) -> Drawn:
        return self.sample.drawn()

    @cached_property
    def drawn_arrays(self) -> Arrays:
        return {name: self.drawn.rows[name].combine_chunks() for name in self._kept}

    @cached_property
    def feature_reader(self) -> RowReader:
        """Reads the features alone, and learns nothing more, once the first scan has ended."""
        features, categories = self.reader.features, self.reader.vocabulary.values
        selection = replace(self.selection, weight=None)
        return RowReader(selection, features, categories, frozen=True, from_model=True)

    def groups(self) -> Iterator[tuple[Key, list[Stratum]]]:
        """In the order of their first rows, and each with its labels in order."""
        if not self.sample.sizes.any():
            return
        cluster = self.drawn.cluster
        members = np.split(np.argsort(cluster, kind="stable"), np.cumsum(np.bincount(cluster))[:-1])
        groups: dict[Key, list[Stratum]] = {}
        for code, ((key, label), rows) in enumerate(zip(self.clusters.values, members, strict=False)):
            if len(rows):
                groups.setdefault(key, []).append(Stratum(code, label, rows))
        for key, strata in groups.items():
            yield key, sorted(strata, key=lambda each: natural_order(each.label))

    def tags_of(self, key: Key, label: str) -> Tags:
        return self.tags[key] | {"cluster_id": self._label_values[label]}

    def _read(self, arrays: Arrays) -> Rows:
        """Notes each row's label and place in the batch, for `_take` to fill in its cluster."""
        assert self.selection.label
        values, place = first_seen(arrays[self.selection.label.name])
        self._labels, self._cluster = as_text(values), np.empty(len(place), np.int64)
        for row, text in enumerate(self._labels):
            if text not in self._label_values:
                self._label_values[text] = one_value(values, row)
        self._arrays, self._rows = arrays, self.reader.read(arrays)
        return Rows(np.empty((len(place), 0)), classes=np.column_stack([place, np.arange(len(place))]))

    def _take(self, key: Key, rows: Rows) -> int:
        assert rows.classes is not None
        label, row = rows.classes.T
        present = [each for each in np.flatnonzero(np.bincount(label)) if self._labels[each] is not None]
        code = np.full(len(self._labels), UNKNOWN)
        code[present] = self.clusters.learn([(key, str(self._labels[each])) for each in present])
        self._cluster[row] = code[label]
        if len(self.clusters.values) > (
            most := min(MAX_CLUSTERS, MAX_GROUP_CELLS // LEAST_QUOTA // self._width)
        ):
            raise ClusterError(
                f"The source has over {most:,} clusters, the most that can be described at a time. Take some "
                "of them in a view, or check that ",
                Option("label"),
                " names the right column.",
            )
        return 0

    def _work(self, chunks: list[pa.StructArray]) -> None:
        super()._work(chunks)
        weights = np.ones(len(self._cluster)) if self._rows.weights is None else self._rows.weights
        self._use(self._arrays, self._rows, self._cluster, np.nan_to_num(weights))

    def _use(self, arrays: Arrays, rows: Rows, cluster: Ints, weights: Floats) -> None:
        """A whole batch, with each row's code."""
        self.sample.add(pa.table({name: arrays[name] for name in self._kept}), cluster, weights)
