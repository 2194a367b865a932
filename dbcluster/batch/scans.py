"""Rows from DuckDB, as Arrow batches of a few megabytes."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import pyarrow as pa

from dbcluster.batch.session import Session
from dbcluster.db.names import identifier
from dbcluster.features.rows import WIDE, batch_size
from dbcluster.tables.columns import Column

Advance = Callable[[int], object]  # is told of rows that are done


def batches(
    session: Session, rows: str, fields: Sequence[str], columns: Sequence[Column]
) -> pa.RecordBatchReader:
    """SQL expressions over the columns, named c0, c1 and so on, in the order of the rows."""
    width = sum(each.length or (WIDE if each.type.endswith("]") else 1) for each in set(columns))
    named = ", ".join(f"{field} AS c{place}" for place, field in enumerate(fields))
    return session.con.sql(f"SELECT {named} FROM {rows}").to_arrow_reader(batch_size(width))


def chunks(session: Session, rows: str, columns: Sequence[Column]) -> Iterator[pa.StructArray]:
    """The columns as the pipeline takes them."""
    with batches(session, rows, [carried(column) for column in columns], columns) as reader:
        for batch in reader:
            yield batch.to_struct_array()


def feed(
    source: Iterable[pa.StructArray], take: Callable[[pa.StructArray], bool | None], advance: Advance = int
) -> None:
    """Hand over chunks until `take` returns True."""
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
