"""What the job reads: a table, view, query, files, relation or data frame, as a FROM clause."""

from __future__ import annotations

import glob
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import duckdb

from dbcluster.batch.formats import CSV, Format, format_of, is_url, names_folder
from dbcluster.batch.session import Session, plain
from dbcluster.db.names import TableName, constant, identifier, mentions, starts_query, subquery
from dbcluster.errors import ClusterError
from dbcluster.tables.columns import folded


@dataclass(frozen=True)
class Files:
    patterns: tuple[str, ...]
    format: Format
    options: Mapping[str, Any]

    @classmethod
    def named(cls, source: Any, options: Mapping[str, Any] | None = None) -> Files | None:
        """The files that a source names, if it names any."""
        if isinstance(source, str) and not _names_files(source):
            return None
        names = [source] if isinstance(source, str | os.PathLike) else source
        if not (
            isinstance(names, list | tuple) and names and all(isinstance(n, str | os.PathLike) for n in names)
        ):
            return None
        patterns = tuple(_pattern(os.fspath(name)) for name in names)
        formats = {
            (found := format_of(pattern) or _format_of_match(pattern)).kind: found for pattern in patterns
        }
        if len(formats) > 1:
            raise ClusterError(f"The files mix {' and '.join(formats)}. Label one format at a time.")
        return cls(patterns, formats.popitem()[1], options or {})

    @property
    def sql(self) -> str:
        # Types guessed from the first file or the first rows would round later decimals without a word.
        options: dict[str, Any] = {} if "schema" in self.options else {"union_by_name": True}
        if self.format.kind != "parquet":
            options["sample_size"] = -1
        named = (
            f", {identifier(name)} = {constant(value)}" for name, value in {**options, **self.options}.items()
        )
        return f"{self.format.reader}({constant(self.patterns)}{''.join(named)})"

    def open(self, session: Session) -> str:
        """Text files are parsed once, not in every scan."""
        if self.format.kind == "parquet":
            return self.sql
        try:
            return session.snapshot(f"FROM {self.sql}")
        except (duckdb.InvalidInputException, duckdb.ConversionException) as error:
            raise ClusterError(f"{plain(error)}\nOptions of the reader go in read_options.") from error


@dataclass(frozen=True)
class Source:
    sql: str  # a FROM clause
    definition: str = ""  # SQL that may mention files and views
    files: Files | None = None
    is_query: bool = False

    @classmethod
    def of(cls, session: Session, source: Any, read_options: Mapping[str, Any] | None = None) -> Source:
        """Nothing is read yet."""
        if files := Files.named(source, read_options):
            return cls(files.sql, files=files)
        if read_options:
            raise ClusterError("read_options is for files, and the source is none.")
        if isinstance(source, str) and starts_query(source):
            statements = session.con.extract_statements(source)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise ClusterError("A query that serves as the source must be one SELECT statement.")
            return cls(subquery(source), source, is_query=True)
        if isinstance(source, str):
            name = TableName.parse(source).sql
            return cls(name, name)
        if isinstance(source, duckdb.DuckDBPyRelation):
            return cls(session.view(source), source.sql_query(), is_query=True)
        if hasattr(source, "read_next_batch") or isinstance(source, Iterator):
            raise ClusterError("The source is read several times, and a stream only once. Store it first.")
        return cls(session.view(source))

    @property
    def is_csv(self) -> bool:
        return self.files is not None and self.files.format.kind == "csv"

    def open(self, session: Session) -> str:
        return self.files.open(session) if self.files else self.sql

    def tables(self, session: Session) -> set[tuple[str, ...]]:
        """The full names of the tables that it scans, through any views."""
        if self.files:
            return set()
        found = set()

        def note(node: dict[str, Any]) -> None:
            if isinstance(name := node.get("Table"), str):
                found.add(tuple(map(folded, TableName.parse(name).parts)))

        json.loads(session.rows(f"EXPLAIN (FORMAT json) SELECT * FROM {self.sql}")[0][1], object_hook=note)
        return found

    def patterns(self, session: Session) -> Sequence[str]:
        """All text that may name a file or glob that it reads, through any views and macros."""
        if self.files:
            return self.files.patterns
        found = mentions(self.definition)
        unseen = session.rows(
            "SELECT view_name, sql FROM duckdb_views() WHERE NOT internal UNION ALL "
            "SELECT function_name, macro_definition FROM duckdb_functions() "
            "WHERE function_type = 'table_macro'"
        )
        while used := [row for row in unseen if folded(row[0]) in set(map(folded, found))]:
            found = found.union(*(mentions(definition or "") for _, definition in used))
            unseen = [row for row in unseen if row not in used]
        return [text for text in found if format_of(text) or "/" in text or (text != "*" and "*" in text)]


def names_table(source: Any) -> bool:
    return isinstance(source, str) and not (_names_files(source) or starts_query(source))


def _names_files(text: str) -> bool:
    if "." in text and os.path.isfile(text):
        return True
    if starts_query(text) or text.endswith('"'):
        return False
    return bool(format_of(text)) or "/" in text or os.sep in text or "*" in text


def _pattern(name: str) -> str:
    """A glob for the name. A folder stands for the Parquet files in it."""
    if is_url(name):
        return name + "**/*.parquet" if names_folder(name) else name
    name = os.path.expanduser(name)
    if os.path.isdir(name):
        return os.path.join(glob.escape(name), "**", "*.parquet")
    return glob.escape(name) if os.path.exists(name) else name


def _format_of_match(pattern: str) -> Format:
    return format_of(min(glob.glob(pattern, recursive=True), default="")) or CSV
