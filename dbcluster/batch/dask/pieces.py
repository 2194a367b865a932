"""The parts of a source that workers take. They depend on the files alone, never on the workers."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

from dbcluster.batch.file_types import is_url
from dbcluster.batch.plan import Plan, Request
from dbcluster.batch.reading import cast
from dbcluster.batch.session import Session
from dbcluster.batch.source import Rows
from dbcluster.batch.source.csv import Csv
from dbcluster.batch.source.files import Files, escaped
from dbcluster.db.names import identifier, projection
from dbcluster.errors import ClusterError
from dbcluster.ingest.schema import Column
from dbcluster.model.stored import StoredModel
from dbcluster.options import folded

PIECE_ROWS = 2**22  # whole row groups are gathered up to this


@dataclass(frozen=True)
class Wanted:
    """The source as the driver named it."""

    patterns: tuple[str, ...]
    options: Mapping[str, Any]
    folder: str  # the driver's working folder

    def find(self, session: Session) -> Files:
        """Under absolute paths, with partitions only where the names as they were given have some."""
        patterns = [p if is_url(p) else os.path.join(glob.escape(self.folder), p) for p in self.patterns]
        files = Files.find(session, patterns, self.options)
        keys = self._partition_keys(files)
        partitioned = len(keys) == 1 and any(keys)  # DuckDB's rule: all files have the same keys
        return replace(files, options={"hive_partitioning": partitioned, **self.options})

    def foreign_keys(self, files: Files) -> frozenset[str]:
        """What DuckDB takes for partition keys in the working folder's own path, such as run=7."""
        if str(files.options["hive_partitioning"]).lower() == "false":
            return frozenset()
        return _keys(files.paths[0]).difference(*self._partition_keys(files))

    def _partition_keys(self, files: Files) -> set[frozenset[str]]:
        relative = not any(map(os.path.isabs, self.patterns))
        return {_keys(path.removeprefix(self.folder) if relative else path) for path in files.paths}


@dataclass(frozen=True)
class Piece:
    number: int
    file: Files | Csv
    columns: Sequence[Column]  # of all files together
    plan: Plan
    span: range | None  # the file's rows that it takes, where they are known
    whole: bool

    def sql(self, session: Session) -> str:
        """A FROM clause with the columns, types and values that the whole source has for these rows."""
        reader = self._reader()
        own = {folded(column.name): column for column in session.columns(reader)}
        if isinstance(self.file, Files) and self.file.kind == "json":
            keys = _keys(self.file.paths[0])
            inside = [each for each in self.columns if folded(each.name) in own and each.name not in keys]
            if any(own[folded(each.name)].type != each.type for each in inside):
                reader = self._reader(columns={each.name: each.type for each in inside})
        fields = ", ".join(cast(each, folded(each.name) in own) for each in self.columns)
        where = ""
        if self.span and not self.whole:
            where = f" WHERE file_row_number BETWEEN {self.span[0]} AND {self.span[-1]}"
        return self.plan.over(f"(SELECT {fields} FROM {reader}{where})")

    def _reader(self, **options: Any) -> str:
        options["hive_types_autocast"] = False  # one file's key cannot tell the type of all
        if isinstance(self.file, Csv):
            return self.file.sql(**options)
        return replace(self.file, options={**self.file.options, **options}).sql


def split(
    session: Session,
    files: Files,
    foreign_keys: frozenset[str],
    piece_rows: int,
    request: Request,
    stored: Sequence[StoredModel],
) -> tuple[str, Plan, list[Piece]]:
    """A FROM clause for the whole source, its plan, and its pieces."""
    csv = Csv.sniff(session, files) if files.kind == "csv" else None
    if foreign_keys:
        _check_no_column_is_hidden(session, files, csv, foreign_keys)
    whole = csv.sql() if csv else files.sql
    columns = [each for each in session.columns(whole) if each.name not in foreign_keys]
    whole = projection({each.name: identifier(each.name) for each in columns}, whole)
    plan = Plan.of(session, Rows(whole, csv), request, stored)
    # A column of this name hides the one that numbers a file's rows.
    divisible = files.kind == "parquet" and all(folded(each.name) != "file_row_number" for each in columns)
    pieces: list[Piece] = []
    for path in (csv or files).paths:
        file = csv.only(path) if csv else replace(files, paths=(path,))
        spans: Sequence[range | None] = (
            list(_spans(session, escaped(path), piece_rows)) if divisible else [None]
        )
        for span in spans:
            pieces.append(Piece(len(pieces), file, columns, plan, span, len(spans) == 1))
    return plan.over(whole), plan, pieces


def _keys(path: str) -> frozenset[str]:
    return frozenset(part.partition("=")[0] for part in PurePath(path).parent.parts if part.count("=") == 1)


def _check_no_column_is_hidden(session: Session, files: Files, csv: Csv | None, keys: frozenset[str]) -> None:
    plain = replace(files, options={**files.options, "hive_partitioning": False})
    for column in session.columns(csv.sql(hive_partitioning=False) if csv else plain.sql):
        if folded(column.name) in map(folded, keys):
            raise ClusterError(
                f'The name of the working folder would be read as the value of "{column.name}". '
                "Move the files out of that folder."
            )


def _spans(session: Session, pattern: str, piece_rows: int) -> Iterator[range]:
    groups = session.rows(
        "SELECT DISTINCT row_group_id, row_group_num_rows FROM parquet_metadata(?) ORDER BY row_group_id",
        pattern,
    )
    start = end = 0
    for _, rows in groups:
        if rows and end > start and end + rows - start > piece_rows:
            yield range(start, end)
            start = end
        end += rows
    yield range(start, end)
