"""Names, rules and distributions of a labelled table: found on a sample, and scored on all rows."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dbcluster.arrays import Floats, Ints
from dbcluster.arrow import as_text, is_string
from dbcluster.errors import ClusterError
from dbcluster.explain.description import Description, describe_clusters
from dbcluster.explain.rules import as_sql, selected
from dbcluster.explain.variables import Variable, column
from dbcluster.features.rows import Rows
from dbcluster.features.space import Feature, number_names
from dbcluster.ingest.codes import ValueIndex
from dbcluster.ingest.reader import Arrays, RowReader
from dbcluster.ingest.selection import Selection
from dbcluster.model.shapes import EXPLANATION, Result
from dbcluster.model.stored import Key
from dbcluster.options import folded
from dbcluster.pipeline.sampling import SamplingScan

LONGEST_READABLE = 16  # the elements of longer vectors appear in rules only

_CHANGED = "The source gave other rows on its second scan, so it cannot be explained. Store it in a table."


class TableExplanation(SamplingScan):
    """Twice: `add` every chunk and `end_scan`. Then read the `explanations`."""

    _found: dict[Key, dict[int, Description]] | None = None  # by group and cluster, after the first scan

    def end_scan(self) -> None:
        super().end_scan()
        if self._found is not None:
            return
        self._found, self._measured = {}, np.zeros((3, len(self.clusters.values)))  # size, selected, both
        if not (groups := list(self.groups())):
            return
        self.variables = _Variables(self.selection, self.reader.features, self.drawn_arrays)
        values = self.variables.values(self.drawn_arrays, self.feature_reader.read(self.drawn_arrays))
        self._group_of = np.full(len(self.clusters.values), -1)
        for group, (key, strata) in enumerate(groups):
            rows = np.concatenate([each.rows for each in strata])
            bounds = np.cumsum([0, *(len(each.rows) for each in strata)])
            labels = [None if each.is_noise else each.label for each in strata]
            weight = self.drawn.stands_for[rows]
            found = describe_clusters(self.variables.all, values.take(rows, axis=1), weight, bounds, labels)
            self._found[key] = {strata[place].code: each for place, each in found.items()}
            self._group_of[[each.code for each in strata]] = group

    def explanations(self) -> Result:
        assert self._found is not None
        if not np.allclose(self._measured[0, : len(self.sample.sizes)], self.sample.sizes, rtol=1e-9, atol=0):
            raise ClusterError(_CHANGED)
        runs = []
        for code, found in (item for group in self._found.values() for item in group.items()):
            size, chosen, both = self._measured[:, code].tolist()
            figures = {"size": size, "precision": both / chosen if chosen else None, "recall": both / size}
            record = vars(found) | figures | {"rule": as_sql(found.rule, self.variables.all)}
            runs.append((self.tags_of(*self.clusters.values[code]), [record]))
        return Result.of_records(EXPLANATION, runs)

    def _use(self, arrays: Arrays, rows: Rows, cluster: Ints, weights: Floats) -> None:
        if self._found is None:
            return super()._use(arrays, rows, cluster, weights)
        if len(self.clusters.values) > self._measured.shape[1]:
            raise ClusterError(_CHANGED)
        if not self._found:
            return None
        values = self.variables.values(arrays, rows, described=False)
        group = np.where((cluster >= 0) & (weights > 0), self._group_of[cluster], -1)
        order = np.argsort(group, kind="stable")
        ends = np.searchsorted(group[order], np.arange(len(self._found) + 1))
        for place, found in enumerate(self._found.values()):
            if len(own := order[ends[place] : ends[place + 1]]):
                self._score(found, values.take(own, axis=1), cluster[own], weights[own])
        counted = order[ends[0] :]
        self._measured[0] += np.bincount(cluster[counted], weights[counted], self._measured.shape[1])
        return None

    def _score(self, found: dict[int, Description], values: Floats, cluster: Ints, weights: Floats) -> None:
        for code, each in found.items():
            rows = selected(each.rule, values)
            self._measured[1:, code] += weights[rows].sum(), weights[rows[cluster[rows] == code]].sum()


class _Variables:
    """The features, element by element, and then the described columns. The sample gives the categories."""

    def __init__(self, selection: Selection, features: Sequence[Feature], sample: Arrays) -> None:
        spelling = {folded(each.name): each.name for each in selection.features}
        numeric = tuple(each for each in selection.described if each.is_number or each.is_ordered)
        self._described_reader = RowReader(Selection(numeric), [Feature(each.name) for each in numeric])
        self._features = [(spelling[folded(each.name)], each) for each in features]
        self._described = [
            (each.name, Feature(each.name) if each in numeric else Feature(each.name, "category", 0))
            for each in selection.described
        ]
        self._indexes: dict[str, ValueIndex] = {}
        self.all = [
            variable
            for clustered, parts in ((True, self._features), (False, self._described))
            for name, feature in parts
            for variable in self._of(name, feature, sample[name], clustered)
        ]

    def values(self, arrays: Arrays, rows: Rows, described: bool = True) -> Floats:
        """A row for each variable. `rows` are the features as they were read."""
        blocks = self._blocks(self._features, arrays, rows)
        if described and self._described:
            has_numbers = self._described_reader.declared
            blocks += self._blocks(
                self._described, arrays, self._described_reader.read(arrays) if has_numbers else rows
            )
        return np.concatenate(blocks, dtype=np.float64)

    def _blocks(self, parts: Sequence[tuple[str, Feature]], arrays: Arrays, rows: Rows) -> list[Floats]:
        blocks, start = [], 0
        for name, feature in parts:
            array, block = arrays[name], rows.numbers[:, start : start + feature.width].T
            start += feature.width
            if feature.kind == "category":
                codes = self._indexes[name].find(array)
                block = np.where(codes < 0, np.nan, codes)[None]
            elif pa.types.is_floating(array.type):  # to DuckDB, NaN is no NULL but the largest number
                is_nan = pc.is_nan(array).fill_null(False).to_numpy(zero_copy_only=False)
                block = np.where(is_nan, np.inf, block)
            blocks.append(block)
        return blocks

    def _of(self, name: str, feature: Feature, array: pa.Array, clustered: bool) -> list[Variable]:
        sql = column(name)
        if feature.kind == "point":
            axes = zip(number_names([feature]), "XY", strict=True)
            return [Variable(label, f"ST_{axis}({sql})", pa.float64()) for label, axis in axes]
        if feature.kind == "vector":
            kind, meaningful = array.type.value_type, feature.width <= LONGEST_READABLE
            return [
                Variable(element, f"{sql}[{k}]", kind, meaningful=meaningful)
                for k, element in enumerate(number_names([feature]), 1)
            ]
        if feature.kind == "category":
            texts = sorted({text for text in as_text(array.unique()) if text is not None})
            codes: dict[str | None, int] = {text: code for code, text in enumerate(texts)}
            self._indexes[name] = ValueIndex(codes | {None: -1}, unknown=len(texts))
            return [Variable(name, sql, array.type, tuple(texts), clustered)]
        if is_string(array.type):
            return [Variable(name, _parsed(sql, array, feature.decimal_mark), pa.float64(), None, clustered)]
        return [
            Variable(
                name, sql, array.type, ("false", "true") if array.type == pa.bool_() else None, clustered
            )
        ]


def _parsed(text: str, values: pa.Array, decimal_mark: str) -> str:
    """SQL for numbers that are stored as text, with any thousands marks and currency signs removed."""
    if decimal_mark == "," or pc.match_substring_regex(values, r"\d[^\d.eE]|[^-+.\deE]\d").true_count:
        text = f"regexp_replace(replace({text}, '\N{MINUS SIGN}', '-'), '[^-+0-9eE{decimal_mark}]', '', 'g')"
    if decimal_mark == ",":
        text = f"replace({text}, ',', '.')"
    return f"TRY_CAST({text} AS DOUBLE)"
