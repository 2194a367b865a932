"""Outputs as files. They are written in a hidden folder beside their final names, and moved when complete."""

from __future__ import annotations

import glob
import os
import re
import shutil
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from secrets import token_hex

import pyarrow as pa

from dbcluster.batch.formats import PARQUET, Format, is_url
from dbcluster.batch.outputs import SUFFIXES, refuse_source, refuse_taken
from dbcluster.batch.session import Session
from dbcluster.batch.source import Source
from dbcluster.db.names import constant, literal
from dbcluster.errors import ClusterError
from dbcluster.parallel import Background

COMPLETE = "_SUCCESS"
_PART = re.compile(rf"part-\d+\.parquet|{COMPLETE}")


class FileOutputs:
    def __init__(self, name: str, file_format: Format) -> None:
        stem = os.path.expanduser(name).removesuffix(file_format.ending)
        self._formats = dict.fromkeys(SUFFIXES, file_format)
        if file_format.kind != "parquet":
            self._formats["model"] = PARQUET
        self._paths = {
            out: Path(stem + suffix + self._formats[out].ending) for out, suffix in SUFFIXES.items()
        }
        self._replace = False
        self._flushing = Background()
        self.staging = Path()

    @property
    def names(self) -> dict[str, str]:
        return {output: str(path) for output, path in self._paths.items()}

    def claim(self, session: Session, source: Source, replace: bool) -> None:
        protect(source.patterns(session), self._targets())
        self._replace = replace
        self._check_free()
        folder = self._paths["model"].parent
        folder.mkdir(parents=True, exist_ok=True)
        self.staging = folder.absolute() / f"{self._staging_prefix}{token_hex(4)}.partial"
        self.staging.mkdir()
        session.at_end(shutil.rmtree, self.staging, True)

    def is_shared(self, session: Session) -> bool:
        return True

    def write(
        self, session: Session, output: str, query: str, sample: pa.RecordBatch | None = None
    ) -> str | None:
        return self._copy(session, query, self.staging / output, self._formats[output].suited_to(sample))

    def publish(self, session: Session) -> None:
        session.commit()
        self._flushing.wait()
        self._check_free()
        for path in self.staging.rglob("*"):
            _flush(path)
        for output in "model", "clusters", "metrics", "rows":  # rows under their name mean that all is there
            self._move(output)
        folder = self.staging.parent
        _flush(folder)
        for killed in folder.glob(glob.escape(self._staging_prefix) + "[0-9a-f]" * 8 + ".partial"):
            shutil.rmtree(killed, ignore_errors=True)

    def published(self, output: str) -> str:
        path, file_format = self._paths[output], self._formats[output]
        if not path.exists():
            raise ClusterError(f"There is no file {path}. Name the destination of a finished job.")
        return read_file(path, file_format)

    @property
    def _staging_prefix(self) -> str:
        return f".{self._paths['rows'].name}."

    def _copy(self, session: Session, query: str, path: Path, file_format: Format) -> str | None:
        written = copy(session, query, path, file_format)
        self._flushing.submit(lambda: _flush(path))  # the disk catches up while the job goes on
        return written

    def _targets(self) -> list[Path]:
        return list(self._paths.values())

    def _check_free(self, outputs: Iterable[str] = SUFFIXES) -> None:
        for path in map(self._paths.__getitem__, outputs):
            if path.exists() and not path.is_file():
                raise ClusterError(f"{path} exists and is no ordinary file. Choose another name.")
            if os.path.lexists(path) and not self._replace:
                refuse_taken(path)

    def _move(self, output: str) -> None:
        final = self._paths[output]
        if final.exists():
            shutil.copymode(final, self.staging / output)
        os.replace(self.staging / output, final)


class FolderOutputs(FileOutputs):
    """The rows as Parquet parts in a folder, which holds nothing else, and the other outputs beside it."""

    def __init__(self, name: str) -> None:
        folder = Path(name).expanduser()
        if folder.is_symlink() or folder.name in ("", ".."):
            folder = folder.resolve()
        super().__init__(f"{folder}.parquet", PARQUET)
        self._paths["rows"] = folder

    def claim(self, session: Session, source: Source, replace: bool) -> None:
        super().claim(session, source, replace)
        (self.staging / "rows").mkdir()

    def write(
        self, session: Session, output: str, query: str, sample: pa.RecordBatch | None = None
    ) -> str | None:
        if output == "rows":
            return self._copy(session, query, part_path(self.staging, 0), PARQUET.suited_to(sample))
        return super().write(session, output, query)

    def published(self, output: str) -> str:
        if output != "rows":
            return super().published(output)
        if not (self._paths["rows"] / COMPLETE).exists():
            raise ClusterError(f"{self._paths['rows']} has no {COMPLETE} file, so no job has finished it.")
        return f"read_parquet({literal(os.path.join(glob.escape(str(self._paths['rows'])), '*.parquet'))})"

    def _targets(self) -> list[Path]:
        folder = self._paths["rows"]
        return [*super()._targets(), folder / part_path(folder, 0).name, *folder.glob("*")]

    def _check_free(self, outputs: Iterable[str] = SUFFIXES) -> None:
        folder = self._paths["rows"]
        if folder.exists() and not (folder.is_dir() and all(map(_PART.fullmatch, os.listdir(folder)))):
            raise ClusterError(f"{folder} holds something other than labelled parts. Choose a new folder.")
        if any(folder.glob("*")) and not self._replace:
            refuse_taken(folder)
        super()._check_free(output for output in outputs if output != "rows")

    def _move(self, output: str) -> None:
        if output != "rows":
            return super()._move(output)
        folder, staged = self._paths["rows"], self.staging / "rows"
        (staged / COMPLETE).touch()
        if folder.exists():
            shutil.copymode(folder, staged)
            folder.rename(self.staging / "replaced")
        staged.rename(folder)


def part_path(staging: Path, number: int) -> Path:
    return staging / "rows" / f"part-{number:05}.parquet"


def copy(session: Session, query: str, path: Path, file_format: Format) -> str | None:
    """Write a file. Returns a FROM clause for it, if the format keeps the types."""
    session.rows(f"COPY ({query}) TO {literal(str(path))} ({file_format.copy_options})")
    return read_file(path, file_format) if file_format.kind == "parquet" else None


def protect(patterns: Iterable[str], paths: Iterable[Path]) -> None:
    """Refuse paths that a source's globs match, or would match once they exist."""
    targets = {path.resolve(): path for path in paths}
    for pattern in (os.path.expanduser(each) for each in patterns if not is_url(each)):
        parts = Path(pattern).resolve().parts
        existing = {Path(match).resolve() for match in (pattern, *glob.glob(pattern, recursive=True))}
        for target, path in targets.items():
            if target in existing or _matches(parts, target.parts):
                refuse_source(path)


def _matches(pattern: tuple[str, ...], parts: tuple[str, ...]) -> bool:
    if not pattern or not parts:
        return pattern == parts
    if pattern[0] == "**":
        return any(_matches(pattern[1:], parts[skipped:]) for skipped in range(len(parts) + 1))
    same = parts[0] == pattern[0] or fnmatchcase(parts[0], pattern[0])
    return same and _matches(pattern[1:], parts[1:])


def read_file(path: Path, file_format: Format) -> str:
    whole = "" if file_format.kind == "parquet" else ", sample_size = -1"
    return f"{file_format.reader}({constant(glob.escape(str(path)))}, hive_partitioning = false{whole})"


def _flush(path: Path) -> None:
    """Make the disk hold it, so that a power cut cannot leave a final name on an empty file."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
