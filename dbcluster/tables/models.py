"""Models as they stand in a table: one for each group, beside that group's key."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from dbcluster.errors import ClusterError
from dbcluster.features.space import Category, Feature, in_order
from dbcluster.model import Model
from dbcluster.tables.codes import Key
from dbcluster.tables.columns import Column, Selection, folded, listed


@dataclass(frozen=True)
class StoredModel:
    model: Model
    tags: dict[str, str | None] = field(default_factory=dict)  # the group's and the user's columns, as text
    group_by: tuple[str, ...] = ()
    weight: str | None = None  # the weight column of the fit
    key_types: tuple[pa.DataType, ...] = ()  # of the group columns, if it was read from a table

    @property
    def key(self) -> Key:
        return tuple(self.tags[name] for name in self.group_by)


def shared_features(stored: Sequence[StoredModel]) -> tuple[tuple[Feature, ...], list[Category]]:
    """The features and all categories of models that are to serve one source, each for its own group."""
    if len({each.key for each in stored}) < len(stored):
        subject = "one group" if stored[0].group_by else "the same rows"
        raise ClusterError(
            f"The model table has several models for {subject}. "
            "Choose with WHERE, or combine them with birch_merge."
        )
    spaces = [each.model.digest.space for each in stored]
    filled = [each.model.digest.space for each in stored if each.model.digest.n_rows] or spaces[:1]
    shapes = {(tuple((f.name, f.kind, f.width) for f in space.features), space.metric) for space in filled}
    if len(shapes) > 1 or len({each.group_by for each in stored}) > 1:
        raise ClusterError("The models differ in their features, metric or group_by. Use them one at a time.")
    features = filled[0].features
    return features, in_order(list({category for space in spaces for category in space.categories}), features)


def refuse_lost_keys(old: StoredModel, added: Sequence[StoredModel]) -> None:
    """An updated table keeps the types of its group columns, which must hold the new groups' keys too."""
    for name, kind in zip(old.group_by, old.key_types, strict=True):
        try:
            pa.array([each.tags[name] for each in added], pa.string()).cast(kind)
        except pa.ArrowNotImplementedError:
            continue
        except pa.ArrowInvalid as error:
            raise ClusterError(
                f'The column "{name}" of the model cannot hold the key of a new group ({error}). '
                "Cast it to the type that it has in the source."
            ) from error


def select_for(
    stored: Sequence[StoredModel], columns: Sequence[Column], weight: str | None = None
) -> Selection:
    """The columns that these models need, found by name."""
    features, group_by = shared_features(stored)[0], stored[0].group_by
    by_name = {folded(column.name): column for column in columns}
    needed = [*(feature.name for feature in features), *group_by, *([weight] if weight else [])]
    if missing := [name for name in needed if folded(name) not in by_name]:
        raise ClusterError(
            f"The model needs {listed(missing)}, which the source lacks or the features option leaves out. "
            f"It was fitted on {listed(needed)}."
        )
    found = [by_name[folded(name)] for name in needed]
    for feature, column in zip(features, found, strict=False):
        readable = column.is_number or column.is_ordered or column.is_text or column.is_enum
        if not (column.is_vector if feature.kind == "vector" else readable):
            raise ClusterError(
                f'The model has "{feature.name}" as a {feature.kind}, and the source as {column.type}.'
            )
    return Selection(
        tuple(found[: len(features)]),
        weight=found[-1] if weight else None,
        group_by=tuple(found[len(features) :][: len(group_by)]),
    )
