"""The parts of a source that workers take. They depend on the files alone, never on the workers."""

from __future__ import annotations

import glob
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dbcluster.batch.formats import is_url
from dbcluster.batch.scans import cast
from dbcluster.batch.session import Session
from dbcluster.batch.source import Files
from dbcluster.db.names import constant
from dbcluster.errors import ClusterError
from dbcluster.tables.columns import Column, folded

PIECE_ROWS = 2**22  # whole row groups are gathered up to this


@dataclass(frozen=True)
class Piece:
    number: int
    file: Files
    columns: Sequence[Column]  # of all files together
    span: range | None  # the file's rows that it takes, where they are known
    whole: bool

    def sql(self, session: Session) -> str:
        """A FROM clause with the columns and types of the whole source."""
        present = {folded(column.name) for column in session.columns(self.file.sql)}
        fields = ", ".join(cast(each, folded(each.name) in present) for each in self.columns)
        where = ""
        if self.span and not self.whole:
            where = f" WHERE file_row_number BETWEEN {self.span[0]} AND {self.span[-1]}"
        return f"(SELECT {fields} FROM {self.file.sql}{where})"


def split(session: Session, files: Files, piece_rows: int) -> list[Piece]:
    columns = session.columns(files.sql)
    # A column of this name hides the one that numbers a file's rows.
    divisible = "file_row_number" not in (folded(column.name) for column in columns)
    pieces: list[Piece] = []
    for (path,) in session.rows(f"FROM glob({constant(files.patterns)})"):
        pattern = path if is_url(path) else glob.escape(path)
        spans: list[range | None] = [None]
        if files.format.kind == "parquet" and divisible:
            spans = list(_spans(session, pattern, piece_rows))
        for span in spans:
            pieces.append(
                Piece(len(pieces), replace(files, patterns=(pattern,)), columns, span, len(spans) == 1)
            )
    if not pieces:
        raise ClusterError(f"The workers find no file that matches {files.patterns[0]}.")
    return pieces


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
