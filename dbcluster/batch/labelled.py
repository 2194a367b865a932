"""The source's rows with their labels, as a FROM clause that can be written.

The quick way streams them through Arrow, from the connection that reads to another that writes. Where one
connection must do both, or Arrow would change a column, the rows stay in DuckDB and only labels travel.
"""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from dbcluster.batch.plan import LABEL, Plan
from dbcluster.batch.scans import Advance, batches, carried, chunks
from dbcluster.batch.session import Session
from dbcluster.db.names import identifier, literal
from dbcluster.parallel import thread_count, thread_limit
from dbcluster.tables.columns import Column
from dbcluster.tables.labels import TableLabeller
from dbcluster.tables.models import StoredModel

READ_AHEAD = 4  # batches

_EXACT_IN_ARROW = re.compile(
    r"U?(TINYINT|SMALLINT|INTEGER|BIGINT)|FLOAT|DOUBLE|DECIMAL|BOOLEAN|VARCHAR|BLOB|UUID|JSON|ENUM|STRUCT|MAP"
    r"|DATE|TIME|TIMESTAMP(_S|_MS|_NS)?"
)
_EXACT_AS_TEXT = "HUGEINT", "UHUGEINT", "BIGNUM", "INTERVAL", "BIT", "TIME WITH TIME ZONE"


def can_stream(plan: Plan) -> bool:
    def exact(column: Column) -> bool:
        bare = re.sub(r"""'[^']*'|"[^"]*"|(?<=TIMESTAMP) WITH TIME ZONE""", "", column.type)
        return all(map(_EXACT_IN_ARROW.fullmatch, re.findall(r"\b[A-Z]\w*", bare)))

    return all(column.type in _EXACT_AS_TEXT or exact(column) for column in plan.kept)


class Labelling:
    def __init__(self, reader: Session, rows: str, plan: Plan, stored: Sequence[StoredModel]) -> None:
        self._reader, self._rows, self._plan = reader, rows, plan
        self._features = replace(plan.fitted, weight=None).columns
        self._stored = stored

    @cached_property
    def _labeller(self) -> TableLabeller:
        return TableLabeller(self._stored, self._features)

    @contextmanager
    def output(self, writer: Session, advance: Advance = int) -> Iterator[str]:
        """A query for the kept columns and the label, which the writer can run once."""
        with (self._joined if writer is self._reader else self._streamed)(writer, advance) as query:
            yield query

    def judged(self, writer: Session, written: str | None) -> Iterator[pa.StructArray]:
        """What the metrics need: from the written rows if those hold it, or else labelled anew."""
        columns = self._plan.selection.columns
        if written and self._plan.keeps_enough:
            yield from chunks(writer, written, columns)
            return
        read = [column for column in columns if column != LABEL]
        for chunk in chunks(self._reader, self._rows, read):
            arrays = dict(zip(read, chunk.flatten(), strict=True))
            arrays[LABEL] = self._labeller.labels(_struct([arrays[column] for column in self._features]))
            yield _struct([arrays[column] for column in columns])

    @contextmanager
    def _streamed(self, writer: Session, advance: Advance) -> Iterator[str]:
        kept, threads = self._plan.kept, thread_count()
        sent = [identifier(each.name) + ("::VARCHAR" if each.type in _EXACT_AS_TEXT else "") for each in kept]
        fields = list(dict.fromkeys([*sent, *map(carried, self._features)]))
        places = [fields.index(carried(column)) for column in self._features]

        def with_labels(batch: pa.RecordBatch) -> pa.RecordBatch:
            with thread_limit(threads):
                labels = self._labeller.labels(batch.select(places).to_struct_array())
            advance(len(batch))
            return batch.append_column(LABEL.name, labels)

        with batches(self._reader, self._rows, fields, (*kept, *self._features)) as source:
            schema = source.schema.append(pa.field(LABEL.name, pa.int32()))
            labelled = map(with_labels, source)
            with closing(_ahead(labelled, READ_AHEAD if threads > 1 else 0)) as ready:
                stream = _Stream(schema, ready)
                columns = (
                    f"c{place}::{each.type} AS {identifier(each.name)}" for place, each in enumerate(kept)
                )
                try:
                    yield f"SELECT {', '.join([*columns, LABEL.name])} FROM {writer.view(stream)}"
                except BaseException as error:
                    cause = stream.error or error
                    self._reader.interrupt()
                    writer.stop()
                    raise cause from cause.__cause__

    @contextmanager
    def _joined(self, session: Session, advance: Advance) -> Iterator[str]:
        """A positional join scans a table in its stored order, whatever the connection's settings."""
        from pyarrow import parquet

        table = session.snapshot(f"SELECT {_names((*self._plan.kept, *self._features))} FROM {self._rows}")
        in_order = f"{table} POSITIONAL JOIN (SELECT 1 AS __dbcluster WHERE false)"
        schema = pa.schema({LABEL.name: pa.int32()})
        with TemporaryDirectory(prefix="dbcluster-") as folder:
            with parquet.ParquetWriter(path := os.path.join(folder, "labels.parquet"), schema) as labels:
                for chunk in chunks(session, in_order, self._features):
                    labels.write(pa.table([self._labeller.labels(chunk)], schema=schema))
                    advance(len(chunk))
            joined = f"{table} POSITIONAL JOIN read_parquet({literal(path)})"
            yield f"SELECT {_names((*self._plan.kept, LABEL))} FROM {joined}"


class _Stream:
    """Batches that DuckDB can scan once. It keeps their error, of which DuckDB would keep only the text."""

    def __init__(self, schema: pa.Schema, ready: Iterator[pa.RecordBatch]) -> None:
        self._schema, self._ready = schema, ready
        self.error: BaseException | None = None

    def __arrow_c_schema__(self) -> Any:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return pa.RecordBatchReader.from_batches(self._schema, self._guarded()).__arrow_c_stream__()

    def _guarded(self) -> Iterator[pa.RecordBatch]:
        while True:
            try:
                batch = next(self._ready, None)
            except BaseException as error:
                self.error = error
                raise
            if batch is None:
                return
            yield batch


def _ahead(items: Iterator[pa.RecordBatch], depth: int) -> Any:
    """The same items, prepared on another thread."""
    if not depth:
        yield from items
        return
    pool = ThreadPoolExecutor(1)
    try:
        waiting = deque(pool.submit(next, items, None) for _ in range(depth))
        while (item := waiting.popleft().result()) is not None:
            waiting.append(pool.submit(next, items, None))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)


def _struct(arrays: Sequence[pa.Array]) -> pa.StructArray:
    return pa.StructArray.from_arrays(arrays, [f"c{place}" for place in range(len(arrays))])


def _names(columns: Sequence[Column]) -> str:
    return ", ".join(identifier(column.name) for column in dict.fromkeys(columns))
