"""What the macros ask Python while a query is bound: which columns to carry, and of which types."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache

from dbcluster.errors import ClusterError
from dbcluster.options import Roles
from dbcluster.tables.columns import Column, folded, select, text_to_probe
from dbcluster.tables.results import MODEL

PRIVATE = "__dbcluster"  # the field with the run's number, and how the names of columns' copies start

_TOKEN = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|[(),]|[^'"(),]+""")
_FIELD = re.compile(r'\s*(?:"((?:[^"]|"")*)"|(\S+)) (.*)', re.DOTALL)


def columns_of(row_type: str) -> list[Column]:
    """The fields of a STRUCT type as `typeof` writes it. DuckDB is too busy with this query to ask."""
    fields, depth = [""], 0
    for token in _TOKEN.findall(row_type.removeprefix("STRUCT(")[:-1]):
        depth += (token == "(") - (token == ")")
        if token == "," and not depth:
            fields.append("")
        else:
            fields[-1] += token
    matches = [match for field in fields if (match := _FIELD.fullmatch(field))]
    return [Column(match[2] or match[1].replace('""', '"'), match[3]) for match in matches]


def carried(columns: Sequence[Column], purpose: str, roles: Roles) -> tuple[Column, ...]:
    """The columns that a scan hands to Python: for the 'features', the 'text' to probe, or 'any' model."""
    if purpose == "features":
        return select(columns, roles).columns
    if purpose == "text":
        return text_to_probe(columns, roles)
    if roles.features is None:
        return tuple(columns)
    named = {folded(name) for name in (*roles.features, *roles.others)}
    return tuple(column for column in columns if folded(column.name) in named)


@lru_cache(64)
def carried_structure(row_type: str, purpose: str, roles: str) -> str:
    """The fields to keep of the struct that `__dbcluster_packed` builds. A named copy overrides the other."""
    copies = {copy.name[len(PRIVATE) + 1 :]: copy for copy in columns_of(row_type)[:-1]}
    columns = [Column(name, copy.type) for name, copy in copies.items() if name != PRIVATE]
    try:
        chosen = carried(columns, purpose, Roles(**json.loads(roles)))
    except ClusterError:
        chosen = ()  # the run reports the same error when it opens, without a Python traceback
    return json.dumps(
        {copies[column.name].name: column.carried_as for column in chosen} | {PRIVATE: "BIGINT"}
    )


def tag_structure(row_type: str, purpose: str, roles: str) -> str:
    """The columns that go before a result: the keys of 'groups' or 'clusters', or all extras of 'models'."""
    columns = {folded(column.name): column for column in columns_of(row_type)}
    try:
        named = Roles(**json.loads(roles))
    except ClusterError:
        named = Roles()
    extras = [name for name in columns if name not in MODEL.names and columns[name].is_plain]
    wanted = extras if purpose == "models" else map(folded, named.group_by)
    types = {columns[name].name: columns[name].type for name in wanted if name in columns}
    if purpose == "models":  # an update may bring a group that the ENUM lacks
        types = {name: "VARCHAR" if Column(name, kind).is_enum else kind for name, kind in types.items()}
    if purpose == "clusters":
        label = columns.get(folded(named.label or ""))
        types["cluster_id"] = label.type if label and label.is_plain else "VARCHAR"
    return json.dumps(types | {PRIVATE: "BOOLEAN"})
