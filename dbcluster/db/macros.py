"""Writes the table macro of each function.

Python can only add scalar functions to DuckDB, so a table function is a macro over Arrow UDFs, inside the
caller's own query and transaction. It opens a run in Python, feeds it one scan after another, and reads its
result. Each step takes the run's number from the one before, which fixes their order.

No macro calls another table macro, since DuckDB 2.0 would then refuse a view over any function as the source
of any other. Names start with __dbcluster, so that none can capture a column of the source.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import pyarrow as pa

from dbcluster.db.binding import MODELS, NAMED, RUN, RUN_FIELD, Cargo
from dbcluster.model.shapes import SCORED
from dbcluster.options import Roles

UDF = "__dbcluster_py_"  # how the names of the UDFs start
RANK = "example_rank"

# A step answers with a message rather than raising it, so that error() shows it without a Python traceback.
_CHECKED = "SELECT CASE WHEN step.error IS NULL THEN step.run ELSE error(step.error) END AS run"
_NOTHING = f"""'STRUCT("{RUN_FIELD}" BIGINT)'"""  # the type of a chunk without columns
_NO_ROLES = "'{}'"


@dataclass(frozen=True)
class Labelled:
    """The source's rows, with `outputs` added. A run whose model needs the wide cargo negates its number."""

    outputs: tuple[str, ...]
    narrow: Cargo
    wide: Cargo


@dataclass(frozen=True)
class Examples:
    """Of the source's rows, the best match to each example. The cargoes are as in Labelled."""

    narrow: Cargo
    wide: Cargo


@dataclass(frozen=True)
class Table:
    """Rows that Python makes, after the `tags` that `binding.tag_structure` gives their types."""

    name: str
    shape: pa.StructType
    tags: str


@dataclass(frozen=True)
class Signature:
    tables: tuple[str, ...]  # the positional parameters: "source", "model" or "models"
    options: Sequence[str]  # fields of Options and Roles, and parameters of its own
    scans: tuple[Cargo, ...]  # MODELS scans the model, and the others the source
    returns: Labelled | Examples | Table
    default: str = "NULL"


def macro(name: str, signature: Signature, comment: str) -> str:
    tables, returns = signature.tables, signature.returns
    model = next((table for table in tables if table != "source"), "")
    role_names = [role.name for role in fields(Roles)]
    roles = _struct([role for role in role_names if role in signature.options])
    roles = f"to_json({roles})::VARCHAR" if roles else _NO_ROLES
    options = _struct([option for option in signature.options if option not in role_names]) or "NULL"

    tags = returns.tags if isinstance(returns, Table) else None
    steps = {}
    if "source" in tables:
        steps["source"] = _schema("source", None if model else tags, roles)
    if model and tags:
        steps["model"] = _schema(model, tags, _NO_ROLES)
    columns = "(SELECT types FROM __dbcluster_source)" if "source" in tables else "'{}'"
    steps["0"] = f"""{_CHECKED} FROM (SELECT {UDF}open({{
        'function': '{name}', 'session': __dbcluster_session(), 'query': current_query_id(),
        'threads': current_setting('threads'), 'columns': {columns}, 'roles': {roles}, 'options': {options}
    }}) AS step)"""
    for place, cargo in enumerate(signature.scans):
        table, named = (model, _NO_ROLES) if cargo is MODELS else ("source", roles)
        steps[str(place + 1)] = _scan(f"__dbcluster_{place}", table, cargo, named)

    done = f"__dbcluster_{len(signature.scans)}"
    if isinstance(returns, Table):
        result = _table(done, returns, "__dbcluster_model" if model else "__dbcluster_source")
    elif isinstance(returns, Examples):
        result = _examples(done, returns, roles)
    else:
        result = _labelled(done, returns, roles)
    parameters = ", ".join([*tables, *(f'"{each}" := {signature.default}' for each in signature.options)])
    ctes = ",\n".join(f"__dbcluster_{step} AS MATERIALIZED ({query})" for step, query in steps.items())
    return f"""
        CREATE OR REPLACE TEMP MACRO {name}({parameters}) AS TABLE WITH {ctes} {result};
        COMMENT ON MACRO TABLE temp.{name} IS '{comment}';"""


def _schema(table: str, tags: str | None, roles: str) -> str:
    """One row with the table's column types, and a struct of the tags' types. Nothing is scanned."""
    types = _types("*")
    typed = f", from_json('{{}}', {UDF}tags({types}, '{tags}', {roles})) AS tags" if tags else ""
    return f"""SELECT {types} AS types{typed}
        FROM (SELECT 1 AS {RUN}) LEFT JOIN (FROM query_table({table}) WHERE false) ON true"""


def _scan(before: str, table: str, cargo: Cargo, roles: str) -> str:
    """Feeds chunks to the run until they end, or it has seen enough."""
    rows = _in_order(table, f"(SELECT run FROM {before})")
    feed = f"{UDF}feed({_chunk(cargo)})"
    if cargo.optional:
        feed = f"CASE WHEN typeof({_name(cargo)}_type) <> {_NOTHING} THEN {feed} END"
    scan = f"SELECT 1 FROM (SELECT {feed} AS stop FROM ({_packed(rows, [cargo], roles)})) WHERE stop LIMIT 1"
    return f"""{_CHECKED}
        FROM (SELECT {UDF}advance((SELECT run FROM {before}), (SELECT count(*) FROM ({scan}))) AS step)"""


def _labelled(done: str, returns: Labelled, roles: str) -> str:
    # A source's own cluster_id is left out, so that reading the name always meets the error about it.
    kept, answer = _source_columns(returns.outputs), "__dbcluster_answer"
    if len(returns.outputs) == 1:
        return (
            f"SELECT {kept}, {answer} AS cluster_id FROM ({_answered(done, f'{UDF}label', returns, roles)})"
        )
    fields = ", ".join(f"{answer}.{name} AS {answer}_{name}" for name in SCORED.names)
    shown = f"CASE WHEN explain THEN '^{answer}_(.+)' ELSE '^{answer}_({'|'.join(returns.outputs)})' END"
    return f"""SELECT {kept}, COLUMNS({shown}) AS "\\1"
        FROM (SELECT *, {fields} FROM ({_answered(done, f"{UDF}score", returns, roles)}))"""


def _examples(done: str, returns: Examples, roles: str) -> str:
    """Of rows with equal features, the hash picks the same one on any number of threads."""
    matches = f"""SELECT struct_pack(*{_source_columns([RANK])}) AS source_row, __dbcluster_answer AS m
        FROM ({_answered(done, f"{UDF}match", returns, roles)}) WHERE __dbcluster_answer IS NOT NULL"""
    return f"""SELECT unnest(best.source_row), best.rank AS {RANK} FROM (
        SELECT m.cluster, m.{RANK} AS rank,
            arg_min(source_row, (m.distance, hash(source_row))) AS source_row
        FROM ({matches}) GROUP BY ALL) AS best
        ORDER BY best.cluster, best.rank"""


def _answered(done: str, udf: str, returns: Labelled | Examples, roles: str) -> str:
    """The source, with the UDF's answer for each row."""
    narrow, wide = returns.narrow, returns.wide
    rows = _packed(
        f"SELECT (SELECT run FROM {done}) AS {RUN}, * FROM query_table(source)", [narrow, wide], roles
    )
    answer = f"""CASE WHEN typeof({_name(wide)}_type) <> {_NOTHING} AND {RUN} < 0
        THEN {udf}({_chunk(wide)}) ELSE {udf}({_chunk(narrow)}) END"""
    return f"SELECT *, {answer} AS __dbcluster_answer FROM ({rows})"


def _source_columns(but: Sequence[str]) -> str:
    return f"COLUMNS('(?is)^{_none_of([f'{RUN}*', *but])}$')"


def _table(done: str, returns: Table, schema: str) -> str:
    """A UDF has one return type, so tags come as DuckDB's own literals, and are cast to their types."""
    tags = f"from_json(found.tags, to_json(typeof((SELECT tags FROM {schema})))::VARCHAR)"
    return f"""SELECT * EXCLUDE ({RUN}) FROM (
        SELECT unnest({tags}), unnest(found.fields)
        FROM (SELECT unnest((SELECT {UDF}{returns.name}(run) FROM {done})) AS found))"""


def _in_order(table: str, run: str) -> str:
    """The table's rows with the run's number, streamed through one thread in their order.

    The count of rows does not rest on this, since a run takes its chunks under a lock.
    """
    rows = f"(FROM query_table({table}) OFFSET 0)"  # forbids reordering, while preserve_insertion_order is on
    # This join takes one thread under any plan and setting. Models go without, since DuckDB 1.5 refuses it
    # over a CTE in a correlated call, such as birch_recluster for each k.
    if table == "source":
        rows += " POSITIONAL JOIN (SELECT 1 AS __dbcluster_none WHERE false)"
    # Adding the number is a join too, which holds its smaller side. This empty query makes ours look large.
    ballast = "SELECT 1 AS __dbcluster_none FROM range(1000) WHERE random() > 1"
    return f"SELECT {run} AS {RUN}, * FROM (FROM {rows} UNION ALL BY NAME {ballast})"


def _packed(rows: str, cargoes: Sequence[Cargo], roles: str) -> str:
    """Adds, for each cargo, a struct of the columns that it may need and a struct of the type that it wants.

    Columns of other types fold to NULL while the query is bound, so they are never read. Columns are matched
    by regular expressions, since a lambda in COLUMNS takes time in the square of their number.
    """
    pattern = f"{UDF}names({roles}, true)"
    added = [f'COLUMNS({UDF}names({roles}, false)) AS "{NAMED}\\0"']
    for cargo in cargoes:
        value = f"COLUMNS({pattern})"
        if cargo.types:
            value = f"CASE WHEN contains('{cargo.types}', left(typeof({value}), 4)) THEN {value} END"
        wanted = f"from_json('{{}}', {UDF}cargo({_types(pattern)}, '{cargo.name}', {roles}))"
        added += [f"struct_pack(UNPACK({value})) AS {_name(cargo)}", f"{wanted} AS {_name(cargo)}_type"]
    return f"SELECT *, {', '.join(added)} FROM ({rows})"


def _chunk(cargo: Cargo) -> str:
    """Over `_packed`: adds the named columns, whatever their types, and drops the unwanted fields."""
    fields = f"struct_concat({_name(cargo)}, struct_pack(*COLUMNS('^{NAMED}')))"
    return f"cast_to_type({fields}, {_name(cargo)}_type)"


def _types(pattern: str) -> str:
    """Each type is that of a list of the column, since the type of a bare NULL is not known this early."""
    return f"to_json(struct_pack(UNPACK(typeof([COLUMNS({pattern})]))))::VARCHAR"


def _name(cargo: Cargo) -> str:
    return f"__dbcluster_{cargo.name}"


def _struct(parameters: Sequence[str]) -> str:
    return "{" + ", ".join(f"'{name}': \"{name}\"" for name in parameters) + "}" if parameters else ""


def _none_of(words: Sequence[str]) -> str:
    """A regular expression for any other text. A final * stands for any ending. RE2 has no lookahead."""
    firsts = sorted({word[0] for word in words if word})
    branches = [f"[^{''.join(firsts)}].*" if firsts else ".+", *([] if "" in words else [""])]
    for first in firsts:
        if "*" not in (rests := [word[1:] for word in words if word.startswith(first)]):
            branches.append(first + _none_of(rests))
    return f"(?:{'|'.join(branches)})"
