"""Adds the table functions to a connection."""

import weakref
from contextlib import closing, suppress
from functools import cache
from importlib.resources import files
from itertools import count
from threading import Lock
from typing import Any

import duckdb
import pyarrow as pa
from duckdb.func import FunctionNullHandling, PythonUDFType

from dbcluster.db import binding, runs, udfs
from dbcluster.tables import results
from dbcluster.tables.labels import SCORED

_SHARED = "__dbcluster_py_"  # how the UDFs' names start
_VISIBLE = f"FROM duckdb_functions() WHERE function_name = '{_SHARED}feed'"
_STEP = "STRUCT(run BIGINT, error VARCHAR)"
_SQL_TYPES = {
    "string": "VARCHAR",
    "double": "DOUBLE",
    "int32": "INTEGER",
    "int64": "BIGINT",
    "bool": "BOOLEAN",
}
_SHAPES = {
    "models": results.MODEL,
    "summaries": results.SUMMARY,
    "merges": results.MERGE,
    "sse": results.SSE,
    "metrics": results.METRIC,
    "profiles": results.PROFILE,
}

_session_numbers = count(1)
_sessions: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
_registering = Lock()


def register(connection: duckdb.DuckDBPyConnection) -> None:
    """Add `birch_cluster` and the other functions to a connection or cursor. It is harmless to repeat.

    The macros are temporary, so nothing is written into the database.
    """
    macros = _macros()
    with _registering:
        with closing(connection.cursor()) as cursor:  # UDFs belong to the whole database
            if not _has_udfs(cursor):
                _create_udfs(cursor, _SHARED)
                _let_ctrl_c_through(cursor)
        if in_transaction(connection) and not connection.execute(_VISIBLE).fetchall():
            # The transaction is older than the UDFs, so it gets its own, under names that cannot conflict.
            own = f"{_SHARED}{next(_session_numbers)}_"
            macros = macros.replace(_SHARED, own)
            _create_udfs(connection, own)
        if connection not in _sessions:
            _sessions[connection] = next(_session_numbers)
            weakref.finalize(connection, runs.end_session, _sessions[connection])
    connection.execute(
        f"CREATE OR REPLACE TEMP MACRO __dbcluster_session() AS {_sessions[connection]}; {macros}"
    )


def connect(*arguments: Any, **options: Any) -> duckdb.DuckDBPyConnection:
    """`duckdb.connect`, with the functions registered."""
    connection = duckdb.connect(*arguments, **options)
    register(connection)
    return connection


def sql_type(kind: pa.DataType) -> str:
    if pa.types.is_struct(kind):
        return "STRUCT(" + ", ".join(f'"{field.name}" {sql_type(field.type)}' for field in kind) + ")"
    return f"{sql_type(kind.value_type)}[]" if pa.types.is_list(kind) else _SQL_TYPES[str(kind)]


def in_transaction(connection: duckdb.DuckDBPyConnection) -> bool:
    """Found without an error, which would abort the transaction."""
    first, second = (connection.execute("SELECT txid_current()").fetchall() for _ in range(2))
    return first == second


def _let_ctrl_c_through(cursor: duckdb.DuckDBPyConnection) -> None:
    """Otherwise DuckDB answers Ctrl-C by waiting for a worker thread to finish its whole scan."""
    with suppress(duckdb.InvalidInputException):  # the configuration is locked
        cursor.execute("SET GLOBAL scheduler_process_partial = true")


def _has_udfs(cursor: duckdb.DuckDBPyConnection) -> bool:
    """Far quicker than listing all functions."""
    try:
        cursor.execute(f"DESCRIBE SELECT {_SHARED}feed(NULL)").fetchall()
    except duckdb.CatalogException:
        return False
    return True


def _create_udfs(connection: duckdb.DuckDBPyConnection, prefix: str) -> None:
    """DuckDB holds no reference to a UDF once its connection is closed, so each is a module's function."""

    def create(name: str, udf: Any, parameters: Any, returns: Any, arrow: bool, pure: bool = False) -> None:
        connection.create_function(
            prefix + name,
            udf,
            parameters,
            returns,
            type=PythonUDFType.ARROW if arrow else PythonUDFType.NATIVE,
            null_handling=FunctionNullHandling.SPECIAL,
            side_effects=not pure,
        )

    create("carried", binding.carried_structure, ["VARCHAR"] * 3, "VARCHAR", arrow=False, pure=True)
    create("tags", binding.tag_structure, ["VARCHAR"] * 3, "VARCHAR", arrow=False, pure=True)
    create("open", udfs.open_run, None, _STEP, arrow=False)
    create("advance", udfs.advance, ["BIGINT", "BIGINT"], _STEP, arrow=False)
    create("label", udfs.label, None, "INTEGER", arrow=True, pure=True)
    create("score", udfs.label, None, sql_type(SCORED), arrow=True, pure=True)
    for name, shape in _SHAPES.items():
        tagged = f"STRUCT(tags VARCHAR, fields {sql_type(shape)})[]"
        create(name, udfs.tagged_rows, ["BIGINT"], tagged, arrow=True)
    create("feed", udfs.feed, None, "BOOLEAN", arrow=True)


@cache
def _macros() -> str:
    folder = files("dbcluster.db") / "sql"
    return "".join((folder / name).read_text("utf-8") for name in ("private.sql", "public.sql"))
