"""The source's rows with their labels, on their way to the destination.

The quick way streams them through Arrow, from the connection that reads to another that writes. Where one
connection must do both, or Arrow would change a column, the rows stay in DuckDB and only labels travel.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from dbcluster.batch.plan import LABEL, Plan
from dbcluster.batch.reading import Advance, Checksum, Chunks, batches, carried, chunks, feed
from dbcluster.batch.session import Session
from dbcluster.db.names import identifier
from dbcluster.ingest.schema import Column
from dbcluster.interrupts import interrupt_until
from dbcluster.model.stored import StoredModel
from dbcluster.parallel import Job, thread_count, thread_limit
from dbcluster.pipeline.label import TableLabeller

Save = Callable[[str], str | None]  # writes a query's rows, as Destination.write does
Judge = Callable[[pa.StructArray], None]
Label = Callable[[Sequence[pa.Array]], pa.Array]

_EXACT_IN_ARROW = re.compile(
    r"U?(TINYINT|SMALLINT|INTEGER|BIGINT)|FLOAT|DOUBLE|DECIMAL|BOOLEAN|VARCHAR|BLOB|UUID|JSON|ENUM|STRUCT|MAP"
    r"|DATE|TIME|TIMESTAMP(_S|_MS|_NS)?"
)
_EXACT_AS_TEXT = "HUGEINT", "UHUGEINT", "BIGNUM", "INTERVAL", "BIT", "TIME WITH TIME ZONE"


def can_stream(plan: Plan) -> bool:
    """Whether every kept column comes back from Arrow unchanged."""

    def exact(column: Column) -> bool:
        bare = re.sub(r"""'[^']*'|"[^"]*"|(?<=TIMESTAMP) WITH TIME ZONE""", "", column.type)
        return all(map(_EXACT_IN_ARROW.fullmatch, re.findall(r"\b[A-Z]\w*", bare)))

    return all(column.type in _EXACT_AS_TEXT or exact(column) for column in plan.kept.values())


class Labelling:
    def __init__(
        self,
        reader: Session,
        rows: str,
        plan: Plan,
        stored: Sequence[StoredModel],
        checksum: Checksum | None = None,
    ) -> None:
        self._reader, self._rows, self._plan, self._checksum = reader, rows, plan, checksum
        self._features = replace(plan.fitted, weight=None).columns
        self._judged = [column for column in plan.selection.columns if column != LABEL]
        self._stored = stored

    @cached_property
    def _labeller(self) -> TableLabeller:
        return TableLabeller(self._stored, self._features)

    def write(
        self, writer: Session, save: Save, advance: Advance = int, judge: Judge | None = None
    ) -> str | None:
        """Have `save` run a query for the kept columns and the label on the writer. Returns its answer.

        On the way, `judge` gets the chunks that `judged` would give, which spares the metrics a scan.
        """

        def label(arrays: Sequence[pa.Array]) -> pa.Array:
            labelled = self._labelled(read, arrays)
            if judge:
                judge(_struct([labelled[each] for each in self._plan.selection.columns]))
            advance(len(labelled[LABEL]))
            return labelled[LABEL]

        read = self._judged if judge else self._features
        return (self._joined if writer is self._reader else self._streamed)(writer, save, read, label)

    def judged(self, writer: Session, written: str | None) -> Chunks:
        """What the metrics need: from the written rows if those hold it, or else labelled anew."""
        columns = self._plan.selection.columns
        if written and self._plan.keeps_enough:
            yield from chunks(writer, written, columns)
            return
        with closing(chunks(self._reader, self._rows, self._judged, self._checksum)) as source:
            for chunk in source:
                labelled = self._labelled(self._judged, chunk.flatten())
                yield _struct([labelled[each] for each in columns])

    def _labelled(self, columns: Sequence[Column], arrays: Sequence[pa.Array]) -> dict[Column, pa.Array]:
        given = dict(zip(columns, arrays, strict=True))
        return given | {LABEL: self._labeller.labels(_struct([given[each] for each in self._features]))}

    def _streamed(self, writer: Session, save: Save, read: Sequence[Column], label: Label) -> str | None:
        kept, threads = list(self._plan.kept.values()), thread_count()
        sent = [identifier(each.name) + ("::VARCHAR" if each.type in _EXACT_AS_TEXT else "") for each in kept]
        fields = list(dict.fromkeys([*sent, *map(carried, read)]))
        places = [fields.index(carried(column)) for column in read]

        def with_labels(batch: pa.RecordBatch) -> pa.RecordBatch:
            with thread_limit(threads):
                return batch.append_column(LABEL.name, label(batch.select(places).columns))

        columns = [
            f"c{place}::{each.type} AS {identifier(name)}"
            for place, (name, each) in enumerate(self._plan.kept.items())
        ]
        every = (*kept, *read)
        with (
            batches(self._reader, self._rows, fields, every, self._checksum, with_labels) as (schema, ready),
            ThreadPoolExecutor(1) as pool,
        ):
            stream = _Stream(schema.append(pa.field(LABEL.name, pa.int32())), ready)
            query = f"SELECT {', '.join([*columns, LABEL.name])} FROM {writer.view(stream)}"
            # On another thread, so that this one stays free to notice Ctrl-C.
            saving = Job(partial(save, query))
            try:
                pool.submit(saving.run)
                return saving.result()
            except Exception as error:
                raise stream.error or error from None
            finally:
                if not saving.cancel():
                    interrupt_until([saving], writer.con, self._reader.con)

    def _joined(self, session: Session, save: Save, read: Sequence[Column], label: Label) -> str | None:
        """Copy the rows to a temporary table, and join their labels to it by position."""
        kept, checksum = self._plan.kept, self._checksum
        needed = dict.fromkeys((*kept.values(), *read, *(checksum.columns if checksum else ())))
        table = session.spool(
            f"SELECT {', '.join(identifier(each.name) for each in needed)} FROM {self._rows}"
        )
        # A positional join scans a table in its stored order, whatever the connection's settings.
        in_order = f"{table} POSITIONAL JOIN (SELECT 1 AS __dbcluster WHERE false)"
        schema, path = pa.schema({LABEL.name: pa.int32()}), str(session.folder() / "labels")
        with pa.OSFile(path, "wb") as file, pa.ipc.new_stream(file, schema) as labels:
            feed(
                chunks(session, in_order, read, checksum),
                lambda chunk: labels.write(pa.table([label(chunk.flatten())], schema=schema)),
            )
        with pa.OSFile(path) as file:  # read here, since the connection may be barred from files
            labels = session.view(_Stream(schema, iter(pa.ipc.open_stream(file))))
            fields = [f"t.{identifier(each.name)} AS {identifier(name)}" for name, each in kept.items()]
            joined = f"{table} AS t POSITIONAL JOIN {labels} AS l"
            return save(f"SELECT {', '.join([*fields, f'l.{LABEL.name}'])} FROM {joined}")


class _Stream:
    """Batches that DuckDB can scan once. Their error is kept, since DuckDB passes on only its text."""

    def __init__(self, schema: pa.Schema, ready: Iterator[pa.RecordBatch]) -> None:
        self._schema, self._ready = schema, ready
        self.error: Exception | None = None

    def __arrow_c_schema__(self) -> Any:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return pa.RecordBatchReader.from_batches(self._schema, self._guarded()).__arrow_c_stream__()

    def _guarded(self) -> Iterator[pa.RecordBatch]:
        try:
            yield from self._ready
        except Exception as error:
            self.error = error
            raise


def _struct(arrays: Sequence[pa.Array]) -> pa.StructArray:
    return pa.StructArray.from_arrays(arrays, [f"c{place}" for place in range(len(arrays))])
