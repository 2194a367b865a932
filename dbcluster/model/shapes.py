"""The shapes of the tables that the functions return."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from dbcluster.arrow import in_lists
from dbcluster.model.stored import Tags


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
        noise=_FLAG, weight=_TEXT, max_distance=_REAL, min_cluster_size=_REAL, log_scale=_TEXTS,
        missing=_TEXT,
    ),
    feature_types=pa.list_(_record(
        kind=_TEXT, width=_INT, decimal_mark=_TEXT, levels=_REALS, log_unit=_REAL, muted=_FLAG,
        spreads=_REALS, n_missing=_BIG, stored_as=_TEXT,
    )),
    vocabulary=pa.list_(_record(feature=_TEXT, value=_TEXT)),
    scales=_REALS,
    left_out=pa.list_(_record(name=_TEXT, reason=_TEXT)),
    notes=_TEXTS,
    summaries=pa.list_(_record(n=_REAL, centroid=_REALS, ssd=_REALS, cluster_id=_INT, leaf=_INT)),
    merges=pa.list_(_record(left_node=_INT, right_node=_INT, height=_REAL)),
    prototypes=pa.list_(_record(centroid=_REALS, cluster_id=_INT, reach=_REAL)),
)  # fmt: skip
SUMMARY = _record(
    summary_id=_INT, n=_REAL, centroid=_REALS, radius=_REAL, diameter=_REAL, cluster_id=_INT, leaf=_INT
)
MERGE = _record(step=_INT, left_node=_INT, right_node=_INT, height=_REAL, n_leaves=_INT, n=_REAL)
SSE = _record(n_clusters=_INT, sse=_REAL)
METRIC = _record(metric=_TEXT, value=_REAL, rows_used=_BIG)
SCORED = _record(cluster_id=_INT, outlier_score=_REAL, outlier_feature=_TEXT)  # the last only on request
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
EXPLANATION = _record(
    size=_REAL,
    name=_TEXT,
    rule=_TEXT,
    precision=_REAL,
    recall=_REAL,
    quartiles=pa.list_(_record(feature=_TEXT, q1=_REAL, median=_REAL, q3=_REAL)),
    common_values=PROFILE["common_values"].type,
)
QUERY = _record(sql=_TEXT)
MATCH = _record(cluster=_INT, example_rank=_INT, distance=_REAL)  # of a row to one of its cluster's examples


@dataclass(frozen=True)
class Result:
    """Rows of a fixed shape, in runs that share their tags. The tags become the first columns."""

    rows: pa.StructArray
    tags: Sequence[Tags]
    lengths: Sequence[int]  # of the runs

    @classmethod
    def of_records(cls, shape: pa.StructType, runs: Sequence[tuple[Tags, list[dict[str, Any]]]]) -> Result:
        rows = pa.array([record for _, records in runs for record in records], shape)
        return cls(rows, [tags for tags, _ in runs], [len(records) for _, records in runs])

    @property
    def run_of_row(self) -> pa.Array:
        return pa.array(np.repeat(np.arange(len(self.tags)), np.array(self.lengths, np.int64)))

    def tag_columns(self) -> dict[str, pa.Array]:
        """A value for each run, which is NULL where a run lacks the tag."""
        types = {name: value.type for tags in self.tags for name, value in tags.items()}
        return {
            name: pa.concat_arrays([tags.get(name) or pa.nulls(1, kind) for tags in self.tags])
            for name, kind in types.items()
        }

    def table(self) -> pa.Table:
        tags = {name: values.take(self.run_of_row) for name, values in self.tag_columns().items()}
        return pa.table(tags | dict(zip(self.rows.type.names, self.rows.flatten(), strict=True)))


def stacked(shape: pa.StructType, parts: Sequence[Sequence[np.ndarray]]) -> pa.StructArray:
    """One struct array from parts that each hold an array for every field. A matrix becomes a list a row."""
    if not parts:
        return pa.array([], shape)
    columns = []
    for field, arrays in zip(shape, zip(*parts, strict=True), strict=True):
        joined = np.concatenate(arrays, axis=None) if len(arrays) > 1 else arrays[0].ravel()
        values = pa.array(joined, mask=np.isinf(joined) if field.name == "reach" else None)
        if field.type == _REALS:
            lengths = np.repeat([array.shape[1] for array in arrays], [len(array) for array in arrays])
            values = in_lists(values, lengths)
        columns.append(values.cast(field.type))
    return pa.StructArray.from_arrays(columns, fields=list(shape))
