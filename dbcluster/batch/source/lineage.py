"""What a source reads, so that the job replaces none of it, and knows whether it may scan it twice.

DuckDB's plan names the tables, but not the files. Those come from the SQL of the query and of its views and
macros. Wherever that SQL does not spell a path out, the lineage is incomplete, and no file may be replaced.
"""

from __future__ import annotations

import glob
import json
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from dbcluster.batch.file_types import format_of
from dbcluster.batch.session import Session
from dbcluster.batch.source.files import is_pipe
from dbcluster.db.names import TableName, first_arguments, mentions
from dbcluster.options import folded

_READS_NO_FILE = re.compile(r"range|generate_series|unnest|repeat\w*|json_(each|tree)|pandas_scan|duckdb_\w+")
# A sample differs in each run, and so do the last bits of a sum that threads add up.
_VARIES = re.compile(r"GROUP_BY|AGGREGATE|WINDOW|SAMPLE")


@dataclass(frozen=True)
class Lineage:
    patterns: tuple[str, ...] = ()  # all text that may be a path or a glob
    complete: bool = True  # whether it reads no other file
    repeatable: bool = True  # whether scanning it again gives the same rows, as far as can be told
    rows: str | None = None  # a FROM clause, if it may read tables
    words: frozenset[str] = frozenset()  # stand in for the plan where making one would consume a pipe

    @classmethod
    def of(cls, session: Session, rows: str, definition: str) -> Lineage:
        """`rows` is a FROM clause, and `definition` the SQL behind it."""
        catalog = session.rows(
            "SELECT view_name, sql FROM duckdb_views() WHERE NOT internal UNION ALL "
            "SELECT DISTINCT function_name, macro_definition FROM duckdb_functions() "
            "WHERE function_type = 'table' OR (macro_definition IS NOT NULL AND NOT internal)"
        )
        readers = {name for name, sql in catalog if sql is None and not _READS_NO_FILE.fullmatch(name)}
        definitions = _with_definitions(definition, catalog)
        words = set().union(*map(mentions, definitions))
        arguments = [argument for each in definitions for argument in first_arguments(each, readers)]
        complete = None not in arguments
        inside = {os.path.join(each, "**") for each in arguments if each}  # a reader also takes a folder
        patterns = _paths(words | inside, session.value("SELECT current_setting('file_search_path')"))
        if any(map(is_pipe, patterns)):
            return cls(patterns, complete, repeatable=False, words=frozenset(map(folded, words)))
        if not complete:
            return cls(patterns, complete, repeatable=False, rows=rows)
        steps = " ".join(str(node.get("name")) for node in _nodes(_plan(session, rows)))
        complete = "ARROW_SCAN" not in steps  # a registered object may be a stream, or a dataset of files
        return cls(patterns, complete, complete and not _VARIES.search(steps), rows)

    def file_among(self, paths: Iterable[Path]) -> Path | None:
        """A path that it reads, or that its globs would match once the path exists."""
        globs = [Path(pattern).resolve().parts for pattern in self.patterns]
        read = {
            _identity(Path(match))
            for pattern in self.patterns
            for match in (pattern, *glob.glob(pattern, recursive=True, include_hidden=True))
        }
        for path in paths:
            parts = path.resolve().parts
            if _identity(path) in read or any(_glob_matches(each, parts) for each in globs):
                return path
        return None

    def reads_table(self, session: Session, table: TableName) -> bool:
        """`table` is a full name, with its database and schema."""
        if self.rows is None:
            return folded(table.parts[-1]) in self.words
        # The optimiser may drop a scan, and the plan before it cannot be shown for every source.
        bound = session.value("SELECT json_serialize_plan(?, optimize := false)", f"FROM {self.rows}")
        scanned = [
            TableName.parse(node["Table"]).parts
            if isinstance(node.get("Table"), str)
            else tuple(str(node.get(part)) for part in ("catalog", "schema", "table"))
            for node in (*_nodes(_plan(session, self.rows)), *_nodes(bound))
        ]
        return list(map(folded, table.parts)) in (list(map(folded, parts)) for parts in scanned)


def _with_definitions(query: str, catalog: Sequence[tuple[str, str | None]]) -> list[str]:
    """The query, and the SQL of every view and macro that it may use, however indirectly."""
    unseen: dict[str, list[str]] = {}
    for name, sql in catalog:
        unseen.setdefault(folded(name), []).append(sql or "")
    found = [query]
    for definition in found:
        for word in mentions(definition):
            found.extend(unseen.pop(folded(word), ()))
    return found


def _paths(words: Iterable[str], search_path: str) -> tuple[str, ...]:
    """A URL counts by its path, since schemes such as file:// lead to local files."""
    paths = [
        os.path.expanduser(re.sub(r"^[\w:]+:(//(localhost)?)?(?=/)|^[\w:]+://", "", word))
        for word in words
        if "\0" not in word
        and word not in ("*", "/", "//", "**")
        and (format_of(word) or re.search(r"[/*]", word) or os.path.exists(word) or glob.glob(word))
    ]
    return tuple(os.path.join(folder, path) for folder in {"", *search_path.split(",")} for path in paths)


def _plan(session: Session, rows: str) -> str:
    return session.rows(f"EXPLAIN (FORMAT json) FROM {rows}")[-1][1]


def _nodes(plan: str) -> list[dict[str, Any]]:
    nodes: list[dict[str, Any]] = []
    json.loads(plan, object_hook=nodes.append)
    return nodes


def _identity(path: Path) -> object:
    """The same for every name of a file, through links and on file systems that ignore case."""
    try:
        status = path.stat()
    except OSError:
        return path.resolve()
    return status.st_dev, status.st_ino


def _glob_matches(pattern: tuple[str, ...], parts: tuple[str, ...]) -> bool:
    if not pattern or not parts:
        return pattern == parts
    if pattern[0] == "**":
        return any(_glob_matches(pattern[1:], parts[skipped:]) for skipped in range(len(parts) + 1))
    same = parts[0] == pattern[0] or fnmatchcase(parts[0], pattern[0])
    return same and _glob_matches(pattern[1:], parts[1:])
