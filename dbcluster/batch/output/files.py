"""Outputs as files."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from dbcluster.batch.file_types import PARQUET, Format
from dbcluster.batch.output.destination import SUFFIXES, is_source, taken
from dbcluster.batch.output.staging import Staging, flush
from dbcluster.batch.session import Session
from dbcluster.batch.source.csv import STANDARD
from dbcluster.batch.source.lineage import Lineage
from dbcluster.db.names import call, identifier, literal
from dbcluster.errors import ClusterError
from dbcluster.parallel import Background

COMPLETE = "_SUCCESS"
_PART = re.compile(rf"part-\d+\.parquet|{COMPLETE}")
_SPELLING = "decimal_separator", "thousands", "dateformat", "timestampformat"
# Text that a spreadsheet would run gets an apostrophe. So does such text behind apostrophes, so that taking
# one off always gives the original. A negative number is no formula.
_FORMULA = r"'*(?:[\t\r]|\s*(?:[=+@]|-[\d.]*[^\d.]))"


class FileOutputs:
    def __init__(self, name: str, file_format: Format) -> None:
        stem = os.path.expanduser(name).removesuffix(file_format.ending)
        self.kind = file_format.kind
        self._formats = dict.fromkeys(SUFFIXES, file_format)
        if file_format.kind != "parquet":
            self._formats["model"] = PARQUET
        self._paths = {
            out: Path(stem + suffix + self._formats[out].ending) for out, suffix in SUFFIXES.items()
        }
        self._staging = Staging(*os.path.split(stem))
        self._replace = False
        self._flushing = Background()
        self.drafts = self._staging.drafts

    @property
    def names(self) -> dict[str, str]:
        return {output: str(path) for output, path in self._paths.items()}

    def protect(self, session: Session, lineage: Lineage, outputs: list[str], replace: bool) -> None:
        targets = [path for output in outputs for path in self._files_of(output)]
        if path := lineage.file_among(targets):
            raise is_source(path)
        if replace and not lineage.complete and (present := [path for path in targets if path.is_file()]):
            raise ClusterError(
                f"Replacing {present[0]} could change the source, which does not spell out the files that "
                "it reads. Pass the files or the data frame itself, or remove the old outputs first."
            )

    def claim(self, session: Session, replace: bool) -> None:
        if not session.value("SELECT current_setting('enable_external_access')"):
            with session.beside() as other:  # where a refusal aborts no transaction of the caller's
                other.rows("FROM glob(?)", str(self.drafts))
                other.commit()
        self._replace = replace
        session.hold(self._staging)
        self._check_free()

    def is_shared(self, session: Session) -> bool:
        return True

    def write(self, session: Session, output: str, query: str) -> str | None:
        if self.kind == "csv" and output in ("clusters", "metrics"):
            query = _inert(session, f"({query})")
        path = self._draft(output)
        written = copy(session, query, path, self._formats[output])
        self._flushing.submit(lambda: flush(path))  # the disk catches up while the job goes on
        return written

    def publish(self, session: Session) -> None:
        session.commit()
        self._flushing.wait()
        self._check_free()
        self._staging.publish({output: path.name for output, path in self._paths.items()})

    def published(self, session: Session, read_options: Mapping[str, Any]) -> dict[str, str]:
        if self._staging.is_half_published:
            with self._staging:  # finishes the move
                pass
        for path in self._paths.values():
            if not path.exists():
                raise ClusterError(f"There is no file {path}. Name the destination of a finished job.")
        found = {output: read_file(path, self._formats[output]) for output, path in self._paths.items()}
        if self.kind == "csv":
            keys = session.value(f"SELECT any_value(group_by) FROM {found['model']}") or []
            spelling = {name: read_options[name] for name in _SPELLING if name in read_options}
            found["rows"] = self._read_csv(session, "rows", keys, spelling)
            for output in "clusters", "metrics":
                found[output] = self._read_csv(session, output, [*keys, "truth"], {})
        return found

    def _read_csv(self, session: Session, output: str, texts: list[str], options: dict[str, Any]) -> str:
        """`texts` are the columns of users' text, which must come back as it was, to match the model's."""
        read = partial(read_file, self._paths[output], self._formats[output], header=True, skip=0, **STANDARD)
        headers = {name if output == "rows" else _inert_name(name): name for name in texts}
        present = [each.name for each in session.columns(read(sample_size=1)) if each.name in headers]
        if not present:
            return read(**options)
        rows = read(types=dict.fromkeys(present, "VARCHAR"), **options)
        if output == "rows":
            return rows
        escaped = literal(f"^'({_FORMULA})")
        plain = (
            rf"regexp_replace({identifier(h)}, {escaped}, '\1') AS {identifier(headers[h])}" for h in present
        )
        return f"(SELECT {', '.join(plain)}, * EXCLUDE ({', '.join(map(identifier, present))}) FROM {rows})"

    def _draft(self, output: str) -> Path:
        return self.drafts / output

    def _files_of(self, output: str) -> list[Path]:
        return [self._paths[output]]

    def _check_free(self) -> None:
        for output in SUFFIXES:
            for path in filter(os.path.lexists, self._files_of(output)):
                if path.exists() and not path.is_file():
                    raise ClusterError(f"{path} exists and is no ordinary file. Choose another name.")
                if not self._replace:
                    raise taken(self._paths[output])


class FolderOutputs(FileOutputs):
    """The rows as Parquet parts in a folder, which holds nothing else, and the other outputs beside it."""

    def __init__(self, name: str) -> None:
        folder = Path(name).expanduser()
        if folder.is_symlink() or folder.name in ("", ".."):
            folder = folder.resolve()
        super().__init__(f"{folder}.parquet", PARQUET)
        self._paths["rows"] = self._folder = folder

    def claim(self, session: Session, replace: bool) -> None:
        super().claim(session, replace)
        (self.drafts / "rows").mkdir()

    def publish(self, session: Session) -> None:
        (self.drafts / "rows" / COMPLETE).touch()
        super().publish(session)

    def published(self, session: Session, read_options: Mapping[str, Any]) -> dict[str, str]:
        found = super().published(session, read_options)
        if not (self._folder / COMPLETE).exists():
            raise ClusterError(f"{self._folder} has no {COMPLETE} file, so no job has finished it.")
        parts = os.path.join(glob.escape(str(self._folder)), "*.parquet")
        return found | {"rows": call("read_parquet", parts, {"hive_partitioning": False})}

    def _draft(self, output: str) -> Path:
        return part_path(self.drafts, 0) if output == "rows" else super()._draft(output)

    def _files_of(self, output: str) -> list[Path]:
        if output != "rows":
            return super()._files_of(output)
        return [self._folder / part_path(self.drafts, 0).name, *self._folder.glob("*")]

    def _check_free(self) -> None:
        folder = self._folder
        if folder.exists() and not (folder.is_dir() and all(map(_PART.fullmatch, os.listdir(folder)))):
            raise ClusterError(f"{folder} holds something other than labelled parts. Choose a new folder.")
        super()._check_free()


def part_path(drafts: Path, number: int) -> Path:
    return drafts / "rows" / f"part-{number:05}.parquet"


def copy(session: Session, query: str, path: Path, file_format: Format) -> str | None:
    """Write a file. Returns a FROM clause for it, if the format keeps the types."""
    session.rows(f"COPY ({query}) TO {literal(str(path))} ({file_format.copy_options})")
    return read_file(path, file_format) if file_format.kind == "parquet" else None


def read_file(path: Path, file_format: Format, **options: Any) -> str:
    if file_format.kind != "parquet":
        options.setdefault("sample_size", -1)
    return call(f"read_{file_format.kind}", glob.escape(str(path)), {"hive_partitioning": False, **options})


def _inert(session: Session, rows: str) -> str:
    """A query for the rows, in which no text or column name is a spreadsheet formula."""
    fields = []
    for column in session.columns(rows):
        value = identifier(column.name)
        if column.is_text or column.is_enum:
            value = rf"regexp_replace({value}::VARCHAR, {literal('^' + _FORMULA)}, '''\0')"
        fields.append(f"{value} AS {identifier(_inert_name(column.name))}")
    return f"SELECT {', '.join(fields)} FROM {rows}"


def _inert_name(name: str) -> str:
    return f"'{name}" if re.match(_FORMULA, name) else name
