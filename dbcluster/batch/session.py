"""The job's use of a connection: its transaction, and temporary objects that go when the job ends."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import duckdb
import pyarrow as pa

from dbcluster.db.register import in_transaction
from dbcluster.db.types import sql_column
from dbcluster.errors import ClusterError
from dbcluster.ingest.schema import Column
from dbcluster.interrupts import is_ctrl_c

_ABORTED = "The failure aborted your open transaction. Roll it back before you use the connection again."


def private_name() -> str:
    return f"__dbcluster_{uuid4().hex}"


def plain(error: BaseException) -> str:
    """DuckDB's message, without its quotation of SQL that the caller never wrote."""
    return str(error).split("\n\nLINE ")[0].strip()


class Session:
    def __init__(self, con: duckdb.DuckDBPyConnection, cleanup: ExitStack) -> None:
        self.con, self._cleanup = con, cleanup
        self.in_callers_transaction = in_transaction(con)

    def rows(self, query: str, *parameters: Any) -> list[tuple[Any, ...]]:
        return self.con.execute(query, parameters).fetchall()

    def value(self, query: str, *parameters: Any) -> Any:
        return self.rows(query, *parameters)[0][0]

    def table(self, query: str) -> pa.Table:
        return self.con.sql(query).to_arrow_table()

    def columns(self, rows: str) -> list[Column]:
        return [sql_column(name, kind) for name, kind, *_ in self.rows(f"DESCRIBE SELECT * FROM {rows}")]

    def at_end(self, action: Callable[..., object], *arguments: Any) -> None:
        """Tidy up, unless an aborted transaction forbids it. Its rollback then does the same."""

        def attempt() -> None:
            with suppress(duckdb.Error):
                action(*arguments)

        self._cleanup.callback(attempt)

    def hold(self, context: Any) -> Any:
        """Enter a context until the job ends."""
        return self._cleanup.enter_context(context)

    def folder(self) -> Path:
        """A temporary folder."""
        return Path(self.hold(TemporaryDirectory(prefix="dbcluster-", ignore_cleanup_errors=True)))

    def view(self, data: Any) -> str:
        """A temporary name for a relation or data frame."""
        self.con.register(name := private_name(), data)
        self.at_end(self.con.unregister, name)
        return name

    def spool(self, query: str) -> str:
        """A temporary table of the query's rows. DuckDB spills it to disk past the memory limit."""
        self.at_end(self.rows, f"DROP TABLE IF EXISTS {(name := private_name())}")
        self.rows(f"CREATE TEMP TABLE {name} AS {query}")
        return name

    @contextmanager
    def beside(self) -> Iterator[Session]:
        """Another connection to the database, which can write while this one reads."""
        with self.con.cursor() as cursor, open_session(cursor) as session:
            yield session

    def commit(self) -> None:
        if not self.in_callers_transaction:
            self.con.commit()

    def stop(self) -> None:
        """End any running query, and undo the job's own transaction."""
        if not self.in_callers_transaction:
            self.con.interrupt()
            with suppress(duckdb.Error):
                self.rows("ROLLBACK")

    def is_aborted(self) -> bool:
        try:
            self.rows("SELECT 1")
        except duckdb.Error:
            return self.in_callers_transaction
        return False


@contextmanager
def open_session(con: duckdb.DuckDBPyConnection) -> Iterator[Session]:
    """Work in the caller's transaction if one is open, or else in a new one that ends with `commit`."""
    with ExitStack() as cleanup:
        session = Session(con, cleanup)
        if session.value(
            "SELECT current_setting('enable_progress_bar') AND NOT current_setting('lock_configuration')"
        ):
            session.rows("SET enable_progress_bar = false")
            session.at_end(session.rows, "SET enable_progress_bar = true")
        try:
            if not session.in_callers_transaction:
                con.begin()
            yield session
        except BaseException as error:
            session.stop()
            aborted = session.is_aborted()
            cause = KeyboardInterrupt() if is_ctrl_c(error) else error
            if isinstance(cause, duckdb.Error | OSError):
                raise ClusterError(plain(cause), f"\n{_ABORTED}" * aborted) from cause
            if aborted and isinstance(cause, ClusterError):
                raise ClusterError(*cause.parts, f"\n{_ABORTED}") from cause
            if aborted:
                cause.add_note(_ABORTED)
            if cause is error:
                raise
            raise cause from None
