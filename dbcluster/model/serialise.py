"""The stored model format: models to table rows, and back with every value checked."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dbcluster.arrays import NOISE
from dbcluster.arrow import in_lists, one_value, plain
from dbcluster.clustering.dendrogram import cpcc
from dbcluster.clustering.result import Clustering, Hierarchy, Prototypes
from dbcluster.errors import ClusterError
from dbcluster.features.rows import LARGEST
from dbcluster.features.space import Feature, Space, columns_of
from dbcluster.model import Digest, Model
from dbcluster.model.migration import FORMAT_1_NAMES, format_1_prototypes, is_format_1, with_all_fields
from dbcluster.model.shapes import MODEL, Result, stacked
from dbcluster.model.stored import StoredModel, Tags
from dbcluster.options import MAX_SUMMARIES, Options, folded, listed
from dbcluster.summaries import Summaries

FORMAT_VERSION = 2
_LISTS = "summaries", "merges", "prototypes"  # the last columns, which go through NumPy
_PLAIN = pa.struct(list(MODEL)[: -len(_LISTS)])


def to_rows(stored: Sequence[StoredModel]) -> Result:
    lists: list[list[tuple[np.ndarray, ...]]] = [[], [], []]
    summaries, merges, prototypes = lists
    for each in stored:
        leaves, clustering = each.model.digest.summaries, each.model.clustering
        hierarchy = clustering.hierarchy
        summaries.append((leaves.weight, leaves.mean, leaves.ssd, clustering.labels, hierarchy.part))
        merges.append((*hierarchy.children.T, hierarchy.height))
        prototypes.append(
            (clustering.prototypes.point, clustering.prototypes.label, clustering.prototypes.reach)
        )
    columns = pa.array([_plain_values(each) for each in stored], _PLAIN).flatten()
    for name, parts in zip(_LISTS, lists, strict=True):
        columns.append(
            in_lists(stacked(MODEL[name].type.value_type, parts), [len(part[0]) for part in parts])
        )
    rows = pa.StructArray.from_arrays(columns, fields=list(MODEL))
    return Result(rows, [each.tags for each in stored], [1] * len(stored))


def from_rows(table: pa.Table) -> list[StoredModel]:
    """Columns that are not the format's become the models' tags."""
    check_table(table)
    present = _format_columns(table)
    try:
        arrays = {name: plain(table[name].combine_chunks()) for name in table.column_names}
        names = {folded(name): name for name in arrays}
        columns = {field.name: pa.nulls(len(table), field.type) for field in MODEL}
        columns |= {name: with_all_fields(arrays.pop(names[name]), name) for name in present}
        scalars = {name: columns[name].to_pylist() for name in _PLAIN.names}
        return [
            _stored(
                {name: values[row] for name, values in scalars.items()},
                {name: columns[name][row].values for name in _LISTS},
                {name: one_value(values, row) for name, values in arrays.items()},
            )
            for row in range(len(table))
        ]
    except (ValueError, TypeError, KeyError, AttributeError, pa.ArrowException) as error:
        raise ClusterError(
            f"The model is damaged ({error}). Restore it from a copy, or fit it again. "
            "A model keeps its types in a table or a Parquet file, but not in CSV or JSON."
        ) from error


def check_table(table: pa.Table) -> None:
    """Refuse a table that holds no models, or models of a later format."""
    names = {folded(name): name for name in table.column_names}
    if "format_version" not in names:
        raise ClusterError(
            f"The table with the columns {listed(table.column_names, 5)} is no model. "
            "Pass the result of birch_fit, and check the order of the arguments."
        )
    for version in table[names["format_version"]].to_pylist():
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise ClusterError(
                f"The model has format_version {version}, and this dbcluster reads up to {FORMAT_VERSION}. "
                "Upgrade dbcluster."
            )
    if missing := [name for name in _format_columns(table) if name not in names]:
        raise ClusterError(
            f"The model is damaged: it lacks {listed(missing)}. Keep all columns that birch_fit gives."
        )


def _format_columns(table: pa.Table) -> list[str]:
    earlier = is_format_1({folded(field.name): field.type for field in table.schema})
    return FORMAT_1_NAMES if earlier else MODEL.names


def _plain_values(stored: StoredModel) -> dict[str, Any]:
    model = stored.model
    digest, space = model.digest, model.digest.space
    start = columns_of(space.features)
    return {
        "format_version": FORMAT_VERSION,
        "features": [feature.name for feature in space.features],
        "group_by": stored.group_by,
        "n_rows": digest.n_rows,
        "n_skipped": digest.n_skipped,
        "threshold": digest.threshold,
        "max_summaries": model.max_summaries,
        "n_summaries": len(digest.summaries),
        "n_clusters": model.n_clusters,
        "method": model.options.method,
        "metric": space.metric,
        "standardized": space.standardized,
        "cpcc": cpcc(model.clustering.hierarchy, digest.scaled),
        "next_cluster_id": model.next_id,
        "options": vars(model.options) | {"weight": stored.weight},
        "feature_types": [
            vars(each)
            | {
                "levels": space.levels.get(each.name, ()),
                "log_unit": space.logs.get(each.name),
                "muted": each.name in space.muted,
                "spreads": space.spreads[start[each.name] : start[each.name] + each.width],
                "n_missing": digest.gaps.get(each.name, 0),
            }
            for each in space.features
        ],
        "vocabulary": space.categories,
        "scales": space.scale,
        "left_out": digest.left_out,
        "notes": model.notes,
    }


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"wrong {what}")


def _stored(row: dict[str, Any], lists: dict[str, pa.Array], tags: Tags) -> StoredModel:
    _require(row["format_version"] in (1, FORMAT_VERSION), "format_version")
    summaries, merges, prototypes = lists.values()
    if row["format_version"] == 1:
        prototypes = format_1_prototypes(summaries)
    _require(all(0 <= row[count] < 2**60 for count in ("n_rows", "n_skipped")), "row counts")
    _require(0 <= row["threshold"] < 1e150, "threshold")
    _require(None not in (row["method"], row["metric"], row["standardized"]), "options")
    weight = row["options"].pop("weight")
    options = Options.given(**row["options"], method=row["method"], metric=row["metric"])
    space = _space(row, options)
    leaves = _summaries(summaries, len(space.scale))
    _require(len(leaves) == row["n_summaries"] and bool(len(leaves)) == bool(row["n_rows"]), "n_summaries")
    _require(np.all(np.abs(leaves.mean) <= 1e150 * space.scale.clip(max=1)), "scales")
    with np.errstate(over="ignore"):
        widest = leaves.scaled(space.scale).diameter.max(initial=0)
    _require(widest <= row["threshold"] * (1 + 1e-6), "threshold or summaries")
    drawn = _prototypes(prototypes, space.scale)
    _require(bool(len(drawn)) == bool(len(leaves)), "prototypes")
    clustering = Clustering(_whole(summaries, "cluster_id"), _hierarchy(summaries, merges), drawn)
    for ids in clustering.labels, drawn.label:
        _require(np.all((ids >= NOISE) & (ids < row["next_cluster_id"])), "cluster ids")
    _require(0 <= row["next_cluster_id"] <= 100 * MAX_SUMMARIES, "next_cluster_id")
    spelling = {folded(name): name for name in tags}
    _require(all(folded(name) in spelling for name in row["group_by"]), "group columns")
    missing = (each["n_missing"] for each in row["feature_types"])
    gaps = {name: count for name, count in zip(row["features"], missing, strict=True) if count}
    left_out = tuple((str(each["name"]), str(each["reason"])) for each in row["left_out"] or ())
    digest = Digest(space, leaves, row["threshold"], row["n_rows"], row["n_skipped"], gaps, left_out)
    model = Model(
        options, digest, clustering, row["next_cluster_id"], tuple(filter(None, row["notes"] or ()))
    )
    return StoredModel(model, tags, tuple(spelling[folded(name)] for name in row["group_by"]), weight)


def _space(row: dict[str, Any], options: Options) -> Space:
    types = list(zip(row["features"], row["feature_types"], strict=True))
    features = tuple(
        Feature(
            name, each["kind"], each["width"], each["decimal_mark"], stored_as=each["stored_as"] or "number"
        )
        for name, each in types
    )
    levels = {name: tuple(each["levels"]) for name, each in types if each["levels"]}
    _require(all(np.all(np.abs(np.array(each, float)) <= LARGEST) for each in levels.values()), "levels")
    for feature in features:
        widths = {
            "number": feature.width == 1,
            "vector": feature.width > 0,
            "point": feature.width == 2,
            "category": feature.width == 0,
        }
        _require(
            isinstance(feature.name, str) and widths[feature.kind] and feature.decimal_mark in (".", ","),
            "features",
        )
    _require(features and len({folded(feature.name) for feature in features}) == len(features), "features")
    categories = tuple((each["feature"], each["value"]) for each in row["vocabulary"])
    owners = {feature.name for feature in features if feature.kind == "category"}
    _require({name for name, _ in categories} == (owners if row["n_rows"] else set()), "vocabulary")
    _require(
        len(set(categories)) == len(categories) and not (owners and options.metric == "cosine"), "vocabulary"
    )
    scale = np.array(row["scales"], float)
    numbers, metric = sum(feature.width for feature in features), str(options.metric)
    _require(metric != "haversine" or (numbers == 2 and not owners), "metric")
    dimensions = Space.plain(features, metric).numbers + len(categories)
    _require(len(scale) == dimensions and np.all((scale > 1e-150) & (scale < 1e150)), "scales")
    logs = {name: each["log_unit"] for name, each in types if each["log_unit"] is not None}
    scalars = {feature.name for feature in features if feature.kind == "number" and metric != "haversine"}
    _require({*logs, *levels} <= scalars and all(1e-101 < unit <= LARGEST for unit in logs.values()), "logs")
    spreads = tuple(float(spread) for _, each in types for spread in each["spreads"] or ())
    _require(len(spreads) in (0, numbers), "spreads")
    muted = tuple(name for name, each in types if each["muted"])
    return Space(features, categories, scale, row["standardized"], metric, logs, muted, levels, spreads)


def _matrix(rows: pa.StructArray, name: str, dimensions: int) -> np.ndarray:
    lists = rows.field(name)
    _require(not lists.null_count and np.all(np.diff(lists.offsets) == dimensions), f"length of {name}")
    return np.array(lists.flatten(), float).reshape(len(rows), dimensions)


def _prototypes(rows: pa.StructArray | None, scale: np.ndarray) -> Prototypes:
    _require(rows is not None and not rows.null_count, "prototypes")
    assert rows is not None
    point, reach = _matrix(rows, "centroid", len(scale)), np.array(rows.field("reach").fill_null(np.inf))
    _require(
        np.all(np.abs(point) <= np.minimum(LARGEST, 1e150 * scale.clip(max=1))) and np.all(reach >= 0),
        "prototypes",
    )
    return Prototypes(point, _whole(rows, "cluster_id"), reach)


def _summaries(rows: pa.StructArray, dimensions: int) -> Summaries:
    mean, ssd = (_matrix(rows, name, dimensions) for name in ("centroid", "ssd"))
    leaves = Summaries(np.array(rows.field("n"), float), mean, ssd)
    _require(
        not rows.null_count and np.all((leaves.weight > 0) & (leaves.weight < LARGEST)), "summary weights"
    )
    _require(
        np.all(np.abs(leaves.mean) <= LARGEST) and np.all((leaves.ssd >= 0) & (leaves.ssd < np.inf)),
        "summaries",
    )
    return leaves


def _whole(rows: pa.StructArray, name: str) -> np.ndarray:
    _require(not rows.field(name).null_count, name)
    return np.array(rows.field(name), np.int64)


def _hierarchy(summaries: pa.StructArray, merges: pa.StructArray) -> Hierarchy:
    part, height = _whole(summaries, "leaf"), np.array(merges.field("height"), float)
    children = np.column_stack([_whole(merges, "left_node"), _whole(merges, "right_node")])
    parts = len(merges) + bool(len(part))
    _require(np.array_equal(np.unique(part), np.arange(parts)), "leaves")
    each_once = np.array_equal(np.sort(children, axis=None), np.arange(2 * len(merges)))
    _require(each_once and np.all(children < parts + np.arange(len(merges))[:, None]), "merges")
    _require(np.all(np.isfinite(height)) and np.all(np.diff(height, prepend=0) >= 0), "merge heights")
    return Hierarchy(part, children, height)
