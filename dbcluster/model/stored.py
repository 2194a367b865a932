"""Models as they stand in a table: one for each group, beside that group's key."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa

from dbcluster.arrow import as_text
from dbcluster.errors import ClusterError, Option
from dbcluster.features.space import Category, Feature, in_order
from dbcluster.model import Model

Tags = dict[str, pa.Array]  # the columns beside a model or a result, such as a group's key: one value each
Key = tuple[str | None, ...]  # what groups are matched by, so that INTEGER 7 and DOUBLE 7.0 are one group


@dataclass(frozen=True)
class StoredModel:
    model: Model
    tags: Tags = field(default_factory=dict)  # the group's columns and the user's own
    group_by: tuple[str, ...] = ()
    weight: str | None = None  # the weight column of the fit

    @cached_property
    def key(self) -> Key:
        return tuple(as_text(self.tags[name])[0] for name in self.group_by)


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
        raise ClusterError(
            "The models differ in their features, metric or ", Option("group_by"), ". Use them one at a time."
        )
    features = filled[0].features
    return features, in_order(list({category for space in spaces for category in space.categories}), features)
