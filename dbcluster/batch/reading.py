"""Rows from DuckDB, as Arrow batches of a few megabytes."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np
import pyarrow as pa

from dbcluster.batch.session import Session
from dbcluster.db.names import identifier
from dbcluster.db.types import carried_as
from dbcluster.errors import ClusterError
from dbcluster.features.rows import WIDE, batch_size
from dbcluster.ingest.schema import Column
from dbcluster.interrupts import interrupt_until
from dbcluster.parallel import Job, thread_count

READ_AHEAD = 4  # batches

Advance = Callable[[int], object]  # is told of rows that are done
Chunks = Generator[pa.StructArray, None, None]


class Checksum:
    """Checks that every complete scan of a source sees the same values in these columns, in any order."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        self.sql = f"hash({', '.join(identifier(column.name) for column in columns)})"
        self._first: tuple[int, int] | None = None

    def checked(self, scan: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """The batches without their last column, which is `sql`."""
        rows = total = 0
        for batch in scan:
            hashes = np.frombuffer(batch.columns[-1].buffers()[1], np.uint64, len(batch))
            rows, total = rows + len(batch), (total + int(hashes.sum())) % 2**64
            yield batch.remove_column(batch.num_columns - 1)
        self._first = self._first or (rows, total)
        if self._first != (rows, total):
            raise source_changed()


def source_changed() -> ClusterError:
    return ClusterError(
        "The source changed while the job read it, so nothing was written. "
        "Store it in a table or a file that stays as it is, and label that."
    )


@contextmanager
def batches(
    session: Session,
    rows: str,
    fields: Sequence[str],
    columns: Sequence[Column],
    checksum: Checksum | None = None,
    prepare: Callable[[pa.RecordBatch], pa.RecordBatch] = lambda batch: batch,
) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    """SQL expressions over the columns, named c0, c1 and so on, in the order of the rows.

    Another thread reads and prepares them, so that this one stays free to notice Ctrl-C.
    """
    width = sum(each.length or (WIDE if each.type.endswith("]") else 1) for each in set(columns))
    named = ", ".join(f"{field} AS c{place}" for place, field in enumerate(fields))
    named += f", {checksum.sql}" if checksum else ""
    query, ahead = session.con.sql(f"SELECT {named} FROM {rows}"), READ_AHEAD if thread_count() > 1 else 0
    waiting: deque[Future] = deque()

    def in_order(source: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        while True:
            while len(waiting) <= ahead:
                waiting.append(pool.submit(next, source, None))
            if (batch := waiting[0].result()) is None:
                return
            waiting.popleft()
            yield batch

    with ThreadPoolExecutor(1) as pool:
        waiting.append(opening := Job(lambda: query.to_arrow_reader(batch_size(width))))
        try:
            pool.submit(opening.run)
            reader = opening.result()
            waiting.clear()
            schema = pa.schema(list(reader.schema)[: len(fields)])
            yield schema, in_order(map(prepare, checksum.checked(reader) if checksum else reader))
        except BaseException as error:
            running = [future for future in reversed(waiting.copy()) if not future.cancel()]
            # An interrupt aborts the transaction, which is too much for a scan that was merely left early.
            if not isinstance(error, GeneratorExit):
                interrupt_until(running, session.con)
            raise
        finally:
            pool.shutdown(cancel_futures=True)
            if not opening.cancelled() and not opening.exception():
                opening.result().close()


def chunks(
    session: Session, rows: str, columns: Sequence[Column], checksum: Checksum | None = None
) -> Chunks:
    """The columns as the pipeline takes them."""
    with batches(session, rows, [carried(column) for column in columns], columns, checksum) as (_, source):
        for batch in source:
            yield batch.to_struct_array()


def feed(source: Chunks, take: Callable[[pa.StructArray], bool | None], advance: Advance = int) -> None:
    """Hand over chunks until `take` returns True."""
    with closing(source):
        for chunk in source:
            try:
                if take(chunk):
                    return
                advance(len(chunk))
            except (KeyboardInterrupt, SystemExit) as stop:
                source.throw(stop)  # merely closed, it would wait for the query's next batch


def carried(column: Column) -> str:
    name, kind = identifier(column.name), carried_as(column)
    return name if column.type == kind else f"{name}::{kind}"


def cast(column: Column, present: bool) -> str:
    """The column in its type, or NULLs of that type where a table lacks it."""
    name = identifier(column.name)
    return f"{name if present else 'NULL'}::{column.type} AS {name}"
