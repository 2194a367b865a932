"""Rows from DuckDB, as Arrow batches of a few megabytes."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from itertools import cycle

import pyarrow as pa

from dbcluster.batch.session import Session
from dbcluster.db.names import identifier
from dbcluster.features.rows import WIDE, batch_size
from dbcluster.parallel import Job, thread_count
from dbcluster.tables.columns import Column

READ_AHEAD = 4  # batches

Advance = Callable[[int], object]  # is told of rows that are done
Chunks = Generator[pa.StructArray, None, None]


@contextmanager
def batches(
    session: Session,
    rows: str,
    fields: Sequence[str],
    columns: Sequence[Column],
    prepare: Callable[[pa.RecordBatch], pa.RecordBatch] = lambda batch: batch,
) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    """SQL expressions over the columns, named c0, c1 and so on, in the order of the rows.

    Another thread reads and prepares them, since one that waits for a batch does not notice Ctrl-C.
    """
    width = sum(each.length or (WIDE if each.type.endswith("]") else 1) for each in set(columns))
    named = ", ".join(f"{field} AS c{place}" for place, field in enumerate(fields))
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
            yield reader.schema, in_order(map(prepare, reader))
        except BaseException as error:
            running = [future for future in reversed(waiting.copy()) if not future.cancel()]
            # An interrupt aborts the transaction, which is too much for a scan that was merely left early.
            if not isinstance(error, GeneratorExit):
                interrupt_until(running, session)
            raise
        finally:
            pool.shutdown(cancel_futures=True)
            if not opening.cancelled() and not opening.exception():
                opening.result().close()


def interrupt_until(done: Sequence[Future], *sessions: Session) -> None:
    """Interrupt one session after another, for as long as the work does not end."""
    for session in cycle(sessions):
        if not wait(done, timeout=0.1).not_done:
            return
        session.con.interrupt()


def chunks(session: Session, rows: str, columns: Sequence[Column]) -> Chunks:
    """The columns as the pipeline takes them."""
    with batches(session, rows, [carried(column) for column in columns], columns) as (_, source):
        for batch in source:
            yield batch.to_struct_array()


def feed(source: Chunks, take: Callable[[pa.StructArray], bool | None], advance: Advance = int) -> None:
    """Hand over chunks until `take` returns True."""
    with closing(source):
        for chunk in source:
            if take(chunk):
                return
            advance(len(chunk))


def carried(column: Column) -> str:
    name = identifier(column.name)
    return name if column.type == column.carried_as else f"{name}::{column.carried_as}"


def cast(column: Column, present: bool) -> str:
    """The column in its type, or NULLs of that type where a table lacks it."""
    name = identifier(column.name)
    return f"{name if present else 'NULL'}::{column.type} AS {name}"
