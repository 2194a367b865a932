"""CSV files as columns of text, with every record in them.

Left alone, DuckDB's sniffer explains an odd line as a quote, a comment or a preamble, and drops rows. Here it
chooses only the delimiter and whether there is a header, and suggests types.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import duckdb

from dbcluster.batch.session import Session
from dbcluster.batch.source.files import Files, escaped
from dbcluster.db.names import call
from dbcluster.errors import ClusterError, Option

STANDARD: dict[str, Any] = {"quote": '"', "escape": '"', "comment": "", "strict_mode": True}  # RFC 4180
FIRST_LINES = 1000  # among which the header is sought

_WHOLE_LINES = {
    "auto_detect": False,
    "columns": {"line": "VARCHAR"},
    "header": False,
    "delim": "\x1f",
    "quote": "",
    "strict_mode": False,
}
_ABOUT_COLUMNS = re.compile(r"(column_)?names|(column_|d)?types|force_not_null")
_NOT_FOR_SNIFFING = re.compile(r"filename|union_by_name|auto_detect|hive_\w+|\w*rejects\w*")
_READ_ERRORS = duckdb.InvalidInputException, duckdb.ConversionException


@dataclass(frozen=True)
class Csv:
    dialects: dict[str, dict[str, Any]]  # for each file that is not empty, the options that read it
    paths: tuple[str, ...]  # of those files, in order
    suggested: dict[str, tuple[str, str | None]]  # for each column, a type and any date format
    options: Mapping[str, Any]  # the user's

    @classmethod
    def sniff(cls, session: Session, files: Files) -> Csv:
        if not str(files.options.get("skip", 0)).isdecimal():
            raise ClusterError("skip in ", Option("read_options"), " must be a number of lines.")
        options = {"delim" if name in ("sep", "delimiter") else name: v for name, v in files.options.items()}
        dialects, suggested = {}, {}
        for path in files.paths:
            try:
                if not any(lines := _first_lines(session, path, options)) and len(lines) < FIRST_LINES:
                    continue
                empty = next((place for place, line in enumerate(lines) if line), 0)
                dialect = STANDARD | {"escape": options.get("quote", '"'), "skip": empty} | options
                header = next(filter(None, lines[int(dialect["skip"]) :]), "")
                found = _sniff_strictly(session, path, dialect, header)
                dialect.setdefault("delim", found["Delimiter"])
                dialects[path] = {"header": found["HasHeader"]} | dialect
                _read_through(session, path, dialects[path] | {"all_varchar": True})
            except _READ_ERRORS as error:
                raise _refusal(path, error) from error
            formats = {"DATE": found["DateFormat"], "TIMESTAMP": found["TimestampFormat"]}
            for column in found["Columns"]:
                if column["type"] != "VARCHAR":
                    suggested[column["name"]] = column["type"], formats.get(column["type"])
        if not dialects:
            raise ClusterError("The CSV file has no rows.")
        return cls(dialects, tuple(filter(dialects.get, files.paths)), suggested, files.options)

    def sql(self, **options: Any) -> str:
        """A FROM clause. Only the columns that the user gave a type are not text."""
        defaults = {"all_varchar": True, "union_by_name": True}
        readers = (
            call("read_csv", list(map(escaped, paths)), defaults | dialect | options)
            for dialect, paths in groupby(self.paths, self.dialects.__getitem__)
        )
        return f"(FROM {' UNION ALL BY NAME FROM '.join(readers)})"

    def only(self, path: str) -> Csv:
        return replace(self, dialects={path: self.dialects[path]}, paths=(path,))


def _first_lines(session: Session, path: str, options: Mapping[str, Any]) -> list[str | None]:
    decoding = {name: options[name] for name in ("encoding", "compression") if name in options}
    reader = call("read_csv", escaped(path), _WHOLE_LINES | decoding)
    return [line for (line,) in session.rows(f"SELECT line FROM {reader} LIMIT {FIRST_LINES}")]


def _sniff_strictly(session: Session, path: str, dialect: dict[str, Any], header: str) -> dict[str, Any]:
    """An odd line makes the sniffer fail, or choose a delimiter that does not occur. Neither names it."""
    try:
        found = _sniff(session, path, dialect)
    except _READ_ERRORS:
        with session.beside() as other:  # the failure has aborted this session's transaction
            _read_like(header, other, path, dialect)
        raise
    if len(found["Columns"]) == 1:
        _read_like(header, session, path, dialect)
    return found


def _read_like(header: str, session: Session, path: str, dialect: dict[str, Any]) -> None:
    """Refuse the first line that has other fields than the header."""
    options = {name: value for name, value in dialect.items() if not _ABOUT_COLUMNS.fullmatch(name)}
    unquoted = re.sub('"[^"]*"', "", header)
    delimiter = options.setdefault("delim", max(",;\t|", key=unquoted.count)).replace(r"\t", "\t")
    columns = {f"c{place}": "VARCHAR" for place in range(unquoted.count(delimiter) + 1)}
    try:
        _read_through(session, path, options | {"auto_detect": False, "columns": columns})
    except _READ_ERRORS as error:
        raise _refusal(path, error) from error


def _read_through(session: Session, path: str, dialect: dict[str, Any]) -> None:
    """Each file alone: among many files, the reader takes an open quote for the end of one, in silence."""
    session.rows(f"SELECT count(COLUMNS(*)) FROM {call('read_csv', escaped(path), dialect)}")


def _sniff(session: Session, path: str, dialect: Mapping[str, Any]) -> dict[str, Any]:
    options = {name: value for name, value in dialect.items() if not _NOT_FOR_SNIFFING.fullmatch(name)}
    return session.value(f"SELECT found FROM {call('sniff_csv', escaped(path), options)} AS found")


def _refusal(path: str, error: Exception) -> ClusterError:
    """Without DuckDB's own advice, which is to ignore the rows that it cannot read."""
    problem = re.split(r"\n\s*(?:Possible |The search space|file = )", str(error))[0]
    lines = problem.rpartition("Invalid Input Error: ")[2].strip().splitlines()
    problem = "\n".join(line[:200] for line in lines[:2] + lines[2:][-1:])  # an open quote spans the file
    remedy: tuple[str | Option, ...]
    if "state machine" in problem:
        problem = "Its lines end in different ways, some with CR LF and some with LF or CR alone."
        remedy = ("Save it with one kind of line end.",)
    elif re.search(r"Original Line: +\n", problem):
        remedy = "Remove that line of spaces, or set null_padding in ", Option("read_options"), "."
    elif "unicode" in problem.lower():
        remedy = "Save it as UTF-8, or set encoding (latin-1 or utf-16) in ", Option("read_options"), "."
    else:
        remedy = (
            "Mend that line, or describe the file in ",
            Option("read_options"),
            ": skip for lines above the header, null_padding for short lines, comment, quote, escape, delim.",
        )
    return ClusterError(f"{path} cannot be read as CSV. {problem}\n", *remedy)
