"""What the job reads: a table, view, query, files, relation, data frame or stream, as a FROM clause."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import duckdb
import pyarrow as pa

from dbcluster.batch.file_types import is_url
from dbcluster.batch.session import Session
from dbcluster.batch.source.csv import Csv
from dbcluster.batch.source.files import Files, file_patterns, versions
from dbcluster.batch.source.lineage import Lineage
from dbcluster.db.names import TableName, starts_query, subquery
from dbcluster.errors import ClusterError, Option


@dataclass(frozen=True)
class Rows:
    sql: str  # a FROM clause that can be scanned any number of times
    csv: Csv | None = None  # if its columns are the text of CSV files
    cheap_to_count: bool = True
    # A change between scans shows in the versions of local files, or else in a checksum, which costs more.
    versions: dict[str, object] = field(default_factory=dict)
    needs_checksum: bool = False


class Source(Protocol):
    @property
    def lineage(self) -> Lineage: ...

    def open(self) -> Rows: ...


@dataclass(frozen=True)
class FileSource:
    session: Session
    patterns: tuple[str, ...]
    options: Mapping[str, Any]

    @property
    def lineage(self) -> Lineage:
        return Lineage(self.patterns)

    def open(self) -> Rows:
        """Text files are parsed once, into a temporary table."""
        files = Files.find(self.session, self.patterns, self.options)
        if files.kind == "parquet":
            if any(map(is_url, files.paths)):
                return Rows(files.sql, needs_checksum=True)
            return Rows(files.sql, versions=versions(self.session, files.paths))
        if files.kind == "json":
            return Rows(self.session.spool(f"FROM {files.sql}"))
        csv = Csv.sniff(self.session, files)
        return Rows(self.session.spool(f"FROM {csv.sql()}"), csv)


@dataclass(frozen=True)
class SqlSource:
    session: Session
    sql: str  # a FROM clause
    lineage: Lineage
    is_query: bool = False

    def open(self) -> Rows:
        if self.lineage.repeatable:
            return Rows(self.sql, cheap_to_count=not self.is_query, needs_checksum=True)
        return Rows(self.session.spool(f"FROM {self.sql}"))


def source_of(session: Session, source: Any, read_options: Mapping[str, Any] | None = None) -> Source:
    """No row is read yet."""
    if patterns := file_patterns(source):
        return FileSource(session, patterns, {name.lower(): v for name, v in (read_options or {}).items()})
    if read_options:
        raise ClusterError(Option("read_options"), " is for files, and the source is none.")
    if isinstance(source, str) and starts_query(source):
        statements = session.con.extract_statements(source)
        if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
            raise ClusterError("A query that serves as the source must be one SELECT statement.")
        return SqlSource(session, rows := subquery(source), Lineage.of(session, rows, source), is_query=True)
    if isinstance(source, str):
        return SqlSource(session, rows := TableName.parse(source).sql, Lineage.of(session, rows, rows))
    rows = session.view(source)
    if isinstance(source, duckdb.DuckDBPyRelation):
        return SqlSource(session, rows, Lineage.of(session, rows, source.sql_query()), is_query=True)
    if isinstance(source, pa.Table | pa.RecordBatch) or type(source).__name__ == "DataFrame":
        return SqlSource(session, rows, Lineage())
    if type(source).__name__ == "FileSystemDataset":
        return SqlSource(session, rows, Lineage(tuple(source.files)))
    return SqlSource(session, rows, Lineage(complete=False, repeatable=False))


def names_table(source: Any) -> bool:
    return isinstance(source, str) and not (file_patterns(source) or starts_query(source))
