"""Adds the table functions to a connection."""

import weakref
from contextlib import closing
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
    with _registering:
        # Creating a UDF can end the connection's open transaction. UDFs belong to the whole database,
        # so a cursor can create them instead.
        with closing(connection.cursor()) as cursor:
            _create_udfs(cursor)
        if connection not in _sessions:
            _sessions[connection] = next(_session_numbers)
            weakref.finalize(connection, runs.end_session, _sessions[connection])
    connection.execute(
        f"CREATE OR REPLACE TEMP MACRO __dbcluster_session() AS {_sessions[connection]}; {_macros()}"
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


def _create_udfs(cursor: duckdb.DuckDBPyConnection) -> None:
    """DuckDB holds no reference to a UDF once its connection is closed, so each is a module's function."""

    def create(
        name: str, function: Any, parameters: Any, returns: Any, arrow: bool, pure: bool = False
    ) -> None:
        cursor.create_function(
            f"__dbcluster_{name}",
            function,
            parameters,
            returns,
            type=PythonUDFType.ARROW if arrow else PythonUDFType.NATIVE,
            null_handling=FunctionNullHandling.SPECIAL,
            side_effects=not pure,
        )

    try:
        cursor.execute("DESCRIBE SELECT __dbcluster_feed(NULL)").fetchall()
    except duckdb.CatalogException:
        create("carried", binding.carried_structure, ["VARCHAR"] * 3, "VARCHAR", arrow=False, pure=True)
        create("tags", binding.tag_structure, ["VARCHAR"] * 3, "VARCHAR", arrow=False, pure=True)
        create("open", udfs.open_run, None, _STEP, arrow=False)
        create("advance", udfs.advance, ["BIGINT", "BIGINT"], _STEP, arrow=False)
        create("label", udfs.label, None, "INTEGER", arrow=True, pure=True)
        create("score", udfs.score, None, sql_type(SCORED), arrow=True, pure=True)
        for name, shape in _SHAPES.items():
            create(
                name,
                udfs.tagged_rows,
                ["BIGINT"],
                f"STRUCT(tags VARCHAR, fields {sql_type(shape)})[]",
                arrow=True,
            )
        create("feed", udfs.feed, None, "BOOLEAN", arrow=True)


@cache
def _macros() -> str:
    folder = files("dbcluster.db") / "sql"
    return "".join((folder / name).read_text("utf-8") for name in ("private.sql", "public.sql"))
