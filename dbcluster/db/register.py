"""Adds the table functions to a connection."""

import weakref
from contextlib import closing, suppress
from functools import cache
from itertools import count
from threading import Lock
from typing import Any

import duckdb
from duckdb.func import FunctionNullHandling, PythonUDFType

from dbcluster.db import binding, runs, udfs
from dbcluster.db.functions import FUNCTIONS
from dbcluster.db.macros import UDF, Table, macro
from dbcluster.db.types import sql_type
from dbcluster.model.shapes import MATCH, SCORED

_VISIBLE = f"FROM duckdb_functions() WHERE function_name = '{UDF}feed'"
_STEP = "STRUCT(run BIGINT, error VARCHAR)"

_session_numbers = count(1)
_sessions: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
_registering = Lock()


def register(connection: duckdb.DuckDBPyConnection) -> None:
    """Add `birch_cluster` and the other functions to a connection or cursor. It is harmless to repeat.

    The macros are temporary, so nothing is written into the database, and no setting changes.
    """
    macros = _macros()
    with _registering:
        with closing(connection.cursor()) as cursor:  # UDFs belong to the whole database
            if not _has_udfs(cursor):
                _create_udfs(cursor, UDF)
        if in_transaction(connection) and not connection.execute(_VISIBLE).fetchall():
            # The transaction is older than the UDFs, so it gets its own, under names that cannot conflict.
            own = f"{UDF}{next(_session_numbers)}_"
            macros = macros.replace(UDF, own)
            _create_udfs(connection, own)
        if connection not in _sessions:
            _sessions[connection] = next(_session_numbers)
            weakref.finalize(connection, runs.end_session, _sessions[connection])
    connection.execute(
        f"CREATE OR REPLACE TEMP MACRO __dbcluster_session() AS {_sessions[connection]}; {macros}"
    )


def connect(*arguments: Any, **options: Any) -> duckdb.DuckDBPyConnection:
    """`duckdb.connect`, with the functions registered, and with Ctrl-C able to end a scan."""
    connection = duckdb.connect(*arguments, **options)
    with suppress(duckdb.InvalidInputException):  # the configuration is locked
        # Otherwise DuckDB answers Ctrl-C by waiting for a worker thread to finish its whole scan.
        connection.execute("SET GLOBAL scheduler_process_partial = true")
    register(connection)
    return connection


def in_transaction(connection: duckdb.DuckDBPyConnection) -> bool:
    """Found without an error, which would abort the transaction."""
    first, second = (connection.execute("SELECT current_transaction_id()").fetchall() for _ in range(2))
    return first == second


def _has_udfs(cursor: duckdb.DuckDBPyConnection) -> bool:
    """Far quicker than listing all functions."""
    try:
        cursor.execute(f"DESCRIBE SELECT {UDF}feed(NULL)").fetchall()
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

    create("names", binding.name_pattern, ["VARCHAR", "BOOLEAN"], "VARCHAR", arrow=False, pure=True)
    create("cargo", binding.cargo_structure, ["VARCHAR"] * 3, "VARCHAR", arrow=False, pure=True)
    create("tags", binding.tag_structure, ["VARCHAR"] * 3, "VARCHAR", arrow=False, pure=True)
    create("open", udfs.open_run, None, _STEP, arrow=False)
    create("advance", udfs.advance, ["BIGINT", "BIGINT"], _STEP, arrow=False)
    create("label", udfs.label, None, "INTEGER", arrow=True, pure=True)
    create("score", udfs.label, None, sql_type(SCORED), arrow=True, pure=True)
    create("match", udfs.label, None, sql_type(MATCH), arrow=True)
    results = (signature.returns for _, signature in FUNCTIONS.values())
    for name, shape in {each.name: each.shape for each in results if isinstance(each, Table)}.items():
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
    return "".join(
        macro(name, signature, function.__doc__ or "") for name, (function, signature) in FUNCTIONS.items()
    )
