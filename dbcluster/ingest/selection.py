"""Which of a source's columns play which part, from their names and types alone."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from dbcluster.errors import ClusterError, Option
from dbcluster.ingest.schema import Column
from dbcluster.model import LeftOut
from dbcluster.model.stored import StoredModel, shared_features
from dbcluster.options import Roles, folded, listed

OUTPUTS = ("cluster_id", "outlier_score")
KEY_BY_NAME = "the name is that of a key or a code"

_KEY_WORDS = ("id", "key", "pk", "fk", "uid", "uuid", "guid")
_CODE_WORDS = ("code", "isbn", "phone", "sku", "zip")  # as text, such digits are no quantity
# Keys written as one word. Their stems are listed, since many plain words end like them.
_KEY_NAME = re.compile(
    r"index|__index_level_\d+__|unnamed: ?\d+|row_?(?:id|no|num|number|names?)"
    r"|(?:.*_)?(?:account|client|cust|customer|device|employee|event|geoname|item|member|movie|object|order"
    r"|part|passenger|patient|person|product|record|row|session|store|student|supp|transaction|user)(?:id|key)"
    r"|(?:.*[_ ])?(?:zip|plz|postal|(?:zip|post|postal|pin)[_ ]?(?:code|cd))[_ ]?\d?"
)


@dataclass(frozen=True)
class Selection:
    features: tuple[Column, ...]
    by_default: bool = False  # whether the features were chosen rather than named
    weight: Column | None = None
    group_by: tuple[Column, ...] = ()
    label: Column | None = None
    truth: Column | None = None
    left_out: LeftOut = field(default=(), compare=False, kw_only=True)  # of the default features
    described: tuple[Column, ...] = ()

    @property
    def columns(self) -> tuple[Column, ...]:
        """Every column that has a part, once."""
        parts = (*self.features, self.weight, *self.group_by, self.label, self.truth, *self.described)
        return tuple(dict.fromkeys(column for column in parts if column))

    def places(self, carried: Sequence[Column] | None = None) -> dict[str, int]:
        """Where each selected column stands among the fields of a chunk, which are by default `columns`."""
        place = {column.name: i for i, column in enumerate(carried or self.columns)}
        return {column.name: place[column.name] for column in self.columns}


def select(columns: Sequence[Column], roles: Roles, numeric_text: Collection[Column] = ()) -> Selection:
    """The columns that a new fit or an assessment uses. `numeric_text` counts among the numeric columns."""
    by_name = {folded(column.name): column for column in columns}

    def named(name: str, option: str) -> Column:
        return by_name.get(folded(name)) or find(columns, name, option)

    weight, label, truth = (
        None if (name := getattr(roles, option)) is None else named(name, option).as_key()
        for option in ("weight", "label", "truth")
    )
    group_by = tuple(named(name, "group_by").as_key() for name in roles.group_by)
    if weight and not (weight.is_number or weight.is_text):
        raise ClusterError(
            Option("weight"), f' must name a column of numbers, and "{weight.name}" is {weight.type}.'
        )
    if odd := [column for column in group_by if not column.is_plain]:
        raise ClusterError(
            Option("group_by"), f' names "{odd[0].name}", which is {odd[0].type}. Cast it to VARCHAR first.'
        )
    left_out: LeftOut = ()
    if roles.features is None:
        features = _default_features(columns, roles, set(numeric_text))
        # Naming known classes that could be no feature leaves the model as it is, notes included.
        unfitted = roles if truth and truth.is_number else replace(roles, truth=None)
        left_out = _left_out(columns, unfitted, features)
    else:
        features = tuple(named(name, "features") for name in roles.features)
    if odd := [
        column
        for column in features
        if not any(_serves(column, kind) for kind in ("number", "vector", "point"))
    ]:
        raise ClusterError(
            f'The feature "{odd[0].name}" is {odd[0].type}. Cast it to a number, a list of numbers or text.'
        )
    described = tuple(each for name in roles.describe if (each := named(name, "describe")) not in features)
    if odd := [column for column in described if column.is_vector]:
        raise ClusterError(Option("describe"), f' names "{odd[0].name}", which is a vector. Leave it out.')
    return Selection(
        features, roles.features is None, weight, group_by, label, truth, described, left_out=left_out
    )


def select_for(
    stored: Sequence[StoredModel], columns: Sequence[Column], weight: str | None = None
) -> Selection:
    """The columns that these models need, found by name."""
    features, group_by = shared_features(stored)[0], stored[0].group_by
    by_name = {folded(column.name): column for column in columns}
    needed = [*(feature.name for feature in features), *group_by, *([weight] if weight else [])]
    if missing := [name for name in needed if folded(name) not in by_name]:
        raise ClusterError(
            f"The model needs {listed(missing)}, which the source lacks or ",
            Option("features"),
            f" leaves out. It was fitted on {listed(needed)}.",
        )
    found = [by_name[folded(name)] for name in needed]
    for feature, column in zip(features, found, strict=False):
        if not _serves(column, feature.kind):
            raise ClusterError(
                f'The model has "{feature.name}" as a {feature.kind}, and the source as {column.type}.'
            )
    return Selection(
        tuple(found[: len(features)]),
        weight=found[-1] if weight else None,
        group_by=tuple(column.as_key() for column in found[len(features) :][: len(group_by)]),
    )


def find(columns: Sequence[Column], name: str, option: str) -> Column:
    """The column of that name, ignoring case as DuckDB does."""
    for column in columns:
        if folded(column.name) == folded(name):
            return column
    names = [column.name for column in columns]
    problem = Option(option), f' names the column "{name}", which the source does not have. '
    if "," in name:
        several = Option(option, [part.strip() for part in name.split(",")])
        raise ClusterError(*problem, "Several columns take a list: ", several, ".")
    close = get_close_matches(name, names, 1)
    raise ClusterError(
        *problem, f'Did you mean "{close[0]}"?' if close else f"Its columns are {listed(names)}."
    )


def text_candidates(columns: Sequence[Column], roles: Roles) -> tuple[Column, ...]:
    """The text columns that would be default features if they held numbers."""
    if roles.features is not None:
        return ()
    free = _candidates(columns, roles)
    return (
        ()
        if any(each.is_vector or each.is_geometry for each in free)
        else tuple(each for each in free if each.is_text)
    )


def has_key_name(name: str) -> bool:
    words = _words(name)
    return words[-1] in _KEY_WORDS or any(
        _KEY_NAME.fullmatch(each) for each in (name.lower(), "_".join(words))
    )


def _serves(column: Column, kind: str) -> bool:
    return {"vector": column.is_vector, "point": column.is_geometry}.get(kind, column.is_scalar_feature)


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+", name)] or [""]


def _is_key(column: Column) -> bool:
    """Whole numbers or text under a key's name, or a list of whole numbers such as tag_ids."""
    if column.is_text:
        return _words(column.name)[-1].endswith(_CODE_WORDS) or has_key_name(column.name)
    return column.is_whole and has_key_name(column.name.removesuffix("s" if column.is_vector else ""))


def _candidates(columns: Sequence[Column], roles: Roles) -> list[Column]:
    """The columns that may be default features, whatever their type."""
    taken = {folded(name) for name in (*roles.others, *OUTPUTS)}
    unnamed = [column for column in columns if re.fullmatch(r"column\d+", column.name)]
    if unnamed == list(columns[:1]) and len(columns) > 1:  # a data frame's index, saved under an empty header
        taken |= {column.name for column in unnamed if column.is_number and column.is_whole}
    return [column for column in columns if folded(column.name) not in taken and not _is_key(column)]


def _left_out(columns: Sequence[Column], roles: Roles, features: Sequence[Column]) -> LeftOut:
    free, whole = set(_candidates(columns, roles)), features[0].is_vector or features[0].is_geometry
    taken = {folded(name) for name in (*roles.others, *OUTPUTS, *(each.name for each in features))}
    other = f'"{features[0].name}" is clustered alone' if whole else "only numbers are features by default"
    return tuple(
        (column.name, other if column in free else KEY_BY_NAME)
        for column in columns
        if folded(column.name) not in taken
    )


def _default_features(columns: Sequence[Column], roles: Roles, numeric: set[Column]) -> tuple[Column, ...]:
    free = _candidates(columns, roles)
    vectors = [each for each in free if each.is_geometry] or [each for each in free if each.is_vector]
    if len(vectors) > 1:
        raise ClusterError(
            f"The source has several {'GEOMETRY' if vectors[0].is_geometry else 'vector'} columns: "
            f"{listed(each.name for each in vectors)}. Choose one, as in ",
            Option("features", [vectors[0].name]),
            ".",
        )
    if not (chosen := vectors or [column for column in free if column.is_number or column in numeric]):
        described = ", ".join(f'"{column.name}" {column.type}' for column in columns[:12])
        raise ClusterError(
            f"The source has no numeric column to cluster by, keys aside. It has {described}. "
            "Name the columns in ",
            Option("features"),
            ", which also takes text, dates and booleans.",
        )
    return tuple(chosen)
