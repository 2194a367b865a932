"""The shapes of the tables that the functions return."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from dbcluster.arrays import Floats

Tags = dict[str, str | None]


def _record(**fields: pa.DataType) -> pa.StructType:
    return pa.struct(list(fields.items()))


_TEXT, _REAL, _INT, _BIG, _FLAG = pa.string(), pa.float64(), pa.int32(), pa.int64(), pa.bool_()
_TEXTS, _REALS = pa.list_(_TEXT), pa.list_(_REAL)

MODEL = _record(
    format_version=_INT,
    features=_TEXTS,
    group_by=_TEXTS,
    n_rows=_BIG,
    n_skipped=_BIG,
    threshold=_REAL,
    max_summaries=_INT,
    n_summaries=_INT,
    n_clusters=_INT,
    method=_TEXT,
    metric=_TEXT,
    standardized=_FLAG,
    cpcc=_REAL,
    next_cluster_id=_INT,
    options=_record(
        threshold=_REAL, n_clusters=_INT, max_summaries=_INT, standardize=_FLAG, n_neighbors=_INT,
        noise=_FLAG, weight=_TEXT,
    ),
    feature_types=pa.list_(_record(kind=_TEXT, width=_INT, decimal_mark=_TEXT, levels=_REALS)),
    vocabulary=pa.list_(_record(feature=_TEXT, value=_TEXT)),
    scales=_REALS,
    summaries=pa.list_(_record(n=_REAL, centroid=_REALS, ssd=_REALS, cluster_id=_INT, leaf=_INT)),
    merges=pa.list_(_record(left_node=_INT, right_node=_INT, height=_REAL)),
)  # fmt: skip
SUMMARY = _record(
    summary_id=_INT, n=_REAL, centroid=_REALS, radius=_REAL, diameter=_REAL, cluster_id=_INT, leaf=_INT
)
MERGE = _record(step=_INT, left_node=_INT, right_node=_INT, height=_REAL, n_leaves=_INT, n=_REAL)
SSE = _record(n_clusters=_INT, sse=_REAL)
METRIC = _record(metric=_TEXT, value=_REAL, rows_used=_BIG)
PROFILE = _record(
    size=_REAL,
    share=_REAL,
    features=_TEXTS,
    centroid=_REALS,
    spread=_REAL,
    sse=_REAL,
    silhouette=_REAL,
    entropy=_REAL,
    purity=_REAL,
    truth=_TEXT,
    distinguishing=pa.list_(_record(feature=_TEXT, contrast=_REAL)),
    common_values=pa.list_(_record(feature=_TEXT, value=_TEXT, share=_REAL)),
)


@dataclass(frozen=True)
class Result:
    """Rows of a fixed shape. Each has tags: columns, such as a group's key, that the caller gives types."""

    rows: pa.StructArray
    tags: Sequence[Tags]

    @classmethod
    def of_records(cls, shape: pa.StructType, records: Sequence[tuple[Tags, dict[str, Any]]]) -> Result:
        return cls(pa.array([record for _, record in records], shape), [tags for tags, _ in records])

    def table(self) -> pa.Table:
        """With the tags first, as text."""
        names = dict.fromkeys(name for tags in self.tags for name in tags)
        tags = {name: pa.array([each.get(name) for each in self.tags], _TEXT) for name in names}
        return pa.table(tags | dict(zip(self.rows.type.names, self.rows.flatten(), strict=True)))


def stacked(shape: pa.StructType, parts: Sequence[Sequence[np.ndarray]]) -> pa.StructArray:
    """One struct array from parts that each hold an array for every field. A matrix becomes a list a row."""
    if not parts:
        return pa.array([], shape)
    columns = []
    for field, arrays in zip(shape, zip(*parts, strict=True), strict=True):
        if field.type == _REALS:
            lengths = np.repeat([array.shape[1] for array in arrays], [len(array) for array in arrays])
            columns.append(in_lists(pa.array(_joined([array.ravel() for array in arrays])), lengths))
        else:
            columns.append(pa.array(_joined(arrays).astype(field.type.to_pandas_dtype(), copy=False)))
    return pa.StructArray.from_arrays(columns, fields=list(shape))


def in_lists(values: pa.Array, lengths: Sequence[int] | np.ndarray) -> pa.ListArray:
    return pa.ListArray.from_arrays(pa.array(np.append(0, np.cumsum(lengths)).astype(np.int32)), values)


def _joined(arrays: Sequence[Floats]) -> Floats:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
