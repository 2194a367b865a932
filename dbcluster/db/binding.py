"""What the macros ask Python while a query is bound: which columns to hand over, and in which types.

A table's columns arrive as a JSON object that gives, for each name, the SQL type of a list of that column.
The options that name columns arrive as another.
"""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

from dbcluster.db.types import carried_as, sql_column
from dbcluster.errors import ClusterError
from dbcluster.ingest.schema import Column
from dbcluster.ingest.selection import select, text_candidates
from dbcluster.model.migration import FORMAT_1_NAMES
from dbcluster.model.shapes import MODEL
from dbcluster.options import Roles, folded

RUN = "__dbcluster"  # the column with the number of the run that a row is for. It is a chunk's last field.
NAMED = "__dbcluster!"  # starts the name of the copy of a column that an option names, and of the run's
RUN_FIELD = NAMED + RUN

_NUMBERS = "DOUB FLOA DECI TINY SMAL INTE BIGI HUGE UTIN USMA UINT UBIG UHUG BIGN GEOM"


@dataclass(frozen=True)
class Cargo:
    """The columns that a scan hands to Python. They are fixed before any value is seen."""

    name: str
    choose: Callable[[Sequence[Column], Roles], Sequence[Column]]
    types: str | None = None  # how the SQL types start that it may choose unasked; no other column is read
    optional: bool = False  # whether the scan is left out if there are no such columns

    def columns(self, columns: Sequence[Column], roles: Roles) -> Sequence[Column]:
        with suppress(ClusterError):  # the run reports the same error, without a Python traceback
            return self.choose(columns, roles)
        return ()


def _with_text(columns: Sequence[Column], roles: Roles) -> Sequence[Column]:
    return select(columns, roles, text).columns if (text := text_candidates(columns, roles)) else ()


def _usable(columns: Sequence[Column], roles: Roles) -> Sequence[Column]:
    named = {folded(name) for name in (*(roles.features or ()), *roles.others)}
    return [column for column in columns if roles.features is None or folded(column.name) in named]


def _numeric(columns: Sequence[Column], roles: Roles) -> Sequence[Column]:
    return [
        column
        for column in _usable(columns, roles)
        if column.is_number or column.is_vector or column.is_geometry
    ]


def _stored(columns: Sequence[Column], roles: Roles) -> Sequence[Column]:
    return [column.as_key() for column in columns if column.is_plain or folded(column.name) in MODEL.names]


TEXT = Cargo("text", text_candidates, "VARC", optional=True)
FEATURES = Cargo("features", lambda columns, roles: select(columns, roles).columns, _NUMBERS)
WITH_TEXT = Cargo("with_text", _with_text, f"{_NUMBERS} VARC", optional=True)
WITH_TEXT_ALWAYS = replace(WITH_TEXT, optional=False)
NUMBERS = Cargo("numbers", _numeric, _NUMBERS)
ANYTHING = Cargo("anything", lambda columns, roles: [column.as_key() for column in _usable(columns, roles)])
MODELS = Cargo("models", _stored)
_CARGOES = {cargo.name: cargo for cargo in (TEXT, FEATURES, WITH_TEXT, NUMBERS, ANYTHING, MODELS)}


def columns_of(types: str) -> list[Column]:
    kinds = {
        name: kind.removesuffix("[]") for name, kind in json.loads(types).items() if not name.startswith(RUN)
    }
    return [sql_column(name, "BOOLEAN" if kind == '"NULL"' else kind) for name, kind in kinds.items()]


def roles_of(roles: str) -> Roles:
    names = json.loads(roles)
    if "label" in names and names["label"] is None:
        names["label"] = "cluster_id"
    return Roles(**names)


def name_pattern(roles: str, candidates: bool) -> str:
    """A regular expression for the named columns and the run's, or for all if any may be a candidate."""
    named = _valid(roles)
    if candidates and named.features is None:
        return ".*"
    return f"(?i)^(?:{'|'.join(map(re.escape, (RUN, *(named.features or ()), *named.others)))})$"


@lru_cache(64)
def cargo_structure(types: str, cargo: str, roles: str) -> str:
    """The type of a scan's chunks, as `from_json` takes it."""
    named, structure = _valid(roles), {}
    copied = set(map(folded, (*(named.features or ()), *named.others)))
    for column in _CARGOES[cargo].columns(columns_of(types), named):
        name = folded(column.name)
        as_stored = cargo == MODELS.name and name in MODEL.names
        structure[NAMED * (name in copied) + column.name] = column.type if as_stored else carried_as(column)
    return json.dumps(structure | {RUN_FIELD: "BIGINT"})


def tag_structure(types: str, tags: str, roles: str) -> str:
    """The columns that go before a result: the keys of 'groups' or 'clusters', or all extras of 'models'."""
    columns, named = {folded(column.name): column for column in columns_of(types)}, _valid(roles)
    if tags == "models":  # an update may bring a group that an ENUM lacks
        extras = [each for name, each in columns.items() if name not in FORMAT_1_NAMES and each.is_plain]
        structure = {each.name: "VARCHAR" if each.is_enum else each.type for each in extras}
    else:
        structure = {each.name: each.type for name in named.group_by if (each := columns.get(folded(name)))}
    if tags == "clusters":
        label = columns.get(folded(named.label or ""))
        structure["cluster_id"] = label.type if label and label.is_plain else "VARCHAR"
    return json.dumps(structure | {RUN: "BOOLEAN"})


def _valid(roles: str) -> Roles:
    with suppress(ClusterError):  # as in Cargo.columns
        return roles_of(roles)
    return Roles()
