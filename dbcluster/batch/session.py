"""The job's use of a connection: its transaction, and temporary objects that go when the job ends."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from uuid import uuid4

import duckdb
import pyarrow as pa
from duckdb.func import FunctionNullHandling, PythonUDFType

from dbcluster.errors import ClusterError
from dbcluster.tables.columns import Column

ArrayFunction = Callable[[pa.StructArray], pa.Array]

_ABORTED = "The failure aborted your open transaction. Roll it back before you use the connection again."


def private_name() -> str:
    return f"__dbcluster_{uuid4().hex}"


class Session:
    def __init__(self, con: duckdb.DuckDBPyConnection, cleanup: ExitStack) -> None:
        self.con, self._cleanup = con, cleanup
        self.in_callers_transaction = self.value("SELECT txid_current()") == self.value(
            "SELECT txid_current()"
        )
        self._function: ArrayFunction | None = None
        self._function_name = private_name()
        self.function_error: BaseException | None = None  # DuckDB would keep only its text

    def rows(self, query: str, *parameters: Any) -> list[tuple[Any, ...]]:
        return self.con.execute(query, parameters).fetchall()

    def value(self, query: str, *parameters: Any) -> Any:
        return self.rows(query, *parameters)[0][0]

    def table(self, query: str) -> pa.Table:
        return self.con.sql(query).to_arrow_table()

    def columns(self, rows: str) -> list[Column]:
        return [Column(name, kind) for name, kind, *_ in self.rows(f"DESCRIBE SELECT * FROM {rows}")]

    def at_end(self, action: Callable[..., object], *arguments: Any) -> None:
        """Tidy up, unless an aborted transaction forbids it. Its rollback then does the same."""

        def attempt() -> None:
            with suppress(duckdb.Error):
                action(*arguments)

        self._cleanup.callback(attempt)

    def hold(self, context: Any) -> Any:
        """Enter a context until the job ends."""
        return self._cleanup.enter_context(context)

    def view(self, data: Any) -> str:
        """A temporary name for a relation or data frame."""
        self.con.register(name := private_name(), data)
        self.at_end(self.con.unregister, name)
        return name

    def snapshot(self, query: str) -> str:
        """A temporary table of the query's rows. DuckDB spills it to disk past the memory limit."""
        self.rows(f"CREATE TEMP TABLE {(name := private_name())} AS {query}")
        self.at_end(self.rows, f"DROP TABLE IF EXISTS {name}")
        return name

    def function(self, function: ArrayFunction) -> str:
        """The SQL name of a function from structs to integers. Only the job's own transaction has one."""
        self._function = function
        return self._function_name

    def commit(self) -> None:
        if not self.in_callers_transaction:
            self.con.commit()

    def _prepare(self) -> None:
        if self.value("SELECT current_setting('enable_progress_bar')"):
            self.rows("SET enable_progress_bar = false")
            self.at_end(self.rows, "SET enable_progress_bar = true")
        if self.in_callers_transaction:
            return
        # A transaction sees only the functions that are older than itself.
        self.con.create_function(
            self._function_name,
            self._call,
            None,
            duckdb.sqltype("INTEGER"),
            type=PythonUDFType.ARROW,
            null_handling=FunctionNullHandling.SPECIAL,
        )
        self.at_end(self.con.remove_function, self._function_name)

    def _call(self, chunk: pa.ChunkedArray) -> pa.Array:
        assert self._function
        try:
            return self._function(chunk.chunk(0))
        except BaseException as error:
            self.function_error = self.function_error or error
            raise

    def _abandon(self) -> bool:
        """Stop any query, and undo the job's own transaction. Returns whether the caller's is aborted."""
        self.con.interrupt()
        try:
            self.rows("SELECT 1" if self.in_callers_transaction else "ROLLBACK")
        except duckdb.Error:
            return self.in_callers_transaction
        return False


@contextmanager
def open_session(con: duckdb.DuckDBPyConnection) -> Iterator[Session]:
    """Work in the caller's transaction if one is open, or else in a new one that ends with `commit`."""
    with ExitStack() as cleanup:
        session = Session(con, cleanup)
        session._prepare()
        try:
            if not session.in_callers_transaction:
                con.begin()
            yield session
        except BaseException as error:
            cause = session.function_error or error
            if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
                cause = KeyboardInterrupt()
            aborted = session._abandon()
            if isinstance(cause, duckdb.Error | OSError | ClusterError):
                message = str(cause).split("\n\nLINE ")[0]  # the rest quotes SQL that the caller never wrote
                if aborted or not isinstance(cause, ClusterError):
                    raise ClusterError(f"{message}\n{_ABORTED}" if aborted else message) from cause
            elif aborted:
                cause.add_note(_ABORTED)
            if cause is error:
                raise
            raise cause from None
