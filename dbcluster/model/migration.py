"""Stored models of earlier formats, brought up to the present one."""

import pyarrow as pa

from dbcluster.model.shapes import MODEL

FORMAT_1_NAMES = [name for name in MODEL.names if name not in ("left_out", "notes", "prototypes")]


def is_format_1(columns: dict[str, pa.DataType]) -> bool:
    """By the folded names and types of a table's columns. In format 1, `notes` can be a user's own."""
    kind = columns.get("prototypes", pa.null())
    return not (hasattr(kind, "value_type") and pa.types.is_struct(kind.value_type))


def with_all_fields(values: pa.Array, name: str) -> pa.Array:
    """A column in the present format's type. Fields that its structs lack become NULL."""
    kind = MODEL[name].type
    return pa.array(values.to_pylist(), kind) if name in ("options", "feature_types") else values.cast(kind)


def format_1_prototypes(summaries: pa.StructArray) -> pa.StructArray:
    """Format 1 labelled by the nearest summary, so each summary is a prototype that reaches everywhere."""
    fields = [
        summaries.field("centroid"),
        summaries.field("cluster_id"),
        pa.nulls(len(summaries), pa.float64()),
    ]
    return pa.StructArray.from_arrays(fields, fields=list(MODEL["prototypes"].type.value_type))
