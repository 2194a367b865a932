"""Rows from DuckDB to the pipeline, and back with their labels."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from dbcluster.batch.session import Session
from dbcluster.db.names import identifier, literal
from dbcluster.errors import ClusterError
from dbcluster.features.rows import WIDE, batch_size
from dbcluster.options import Roles
from dbcluster.parallel import thread_limit
from dbcluster.tables.columns import Column, Selection, find, folded, select, text_to_probe
from dbcluster.tables.labels import TableLabeller
from dbcluster.tables.models import StoredModel, select_for
from dbcluster.tables.probe import TextProbe

LABEL = Column("cluster_id", "INTEGER")

Advance = Callable[[int], object]  # is told of rows that are done


@dataclass(frozen=True)
class Plan:
    """Which of the source's columns the job needs, and for what."""

    selection: Selection  # its label is the job's own column
    kept: tuple[Column, ...]

    @classmethod
    def of(
        cls,
        session: Session,
        rows: str,
        roles: Roles,
        keep: Sequence[str] | None,
        stored: Sequence[StoredModel] = (),
    ) -> Plan:
        columns = session.columns(rows)
        kept = columns if keep is None else dict.fromkeys(find(columns, name, "keep") for name in keep)
        if stored:
            fitted = [each.name for each in columns if folded(each.name) == folded(stored[0].weight or "")]
            selection = select_for(stored, columns, roles.weight or next(iter(fitted), None))
            truth = None if roles.truth is None else find(columns, roles.truth, "truth")
            selection = replace(selection, truth=truth)
        else:
            selection = _select(session, rows, columns, roles)
        if taken := [each.name for each in (*kept, *selection.columns) if folded(each.name) == LABEL.name]:
            raise ClusterError(
                f'The source already has "{taken[0]}", which the new label would hide. List the other columns in '
                f"keep, or label a query: SELECT * RENAME ({taken[0]} AS old_cluster_id) FROM ..."
            )
        return cls(replace(selection, label=LABEL), tuple(kept))

    @property
    def fitted(self) -> Selection:
        return replace(self.selection, label=None, truth=None)

    @property
    def keeps_enough(self) -> bool:
        """Whether the written rows can be assessed. Parquet turns the longest integers into doubles."""
        return all(
            each in (*self.kept, LABEL) and "HUGEINT" not in each.type for each in self.selection.columns
        )

    def output(self, labelled: str) -> str:
        return f"SELECT {_names((*self.kept, LABEL))} FROM {labelled}"

    def labelled(
        self, session: Session, rows: str, stored: Sequence[StoredModel], advance: Advance = int
    ) -> str:
        """A FROM clause for the rows with their labels."""
        carried = replace(self.fitted, weight=None).columns
        labeller = TableLabeller(stored, carried)
        needed = _names(
            each for each in dict.fromkeys((*self.kept, *self.selection.columns)) if each != LABEL
        )

        def labels(chunk: pa.StructArray) -> pa.Array:
            with thread_limit(1):  # DuckDB's own threads share the scan
                found = labeller.labels(chunk)
            advance(len(chunk))
            return found

        if session.in_callers_transaction:
            return _joined(session, session.snapshot(f"SELECT {needed} FROM {rows}"), carried, labels)
        fields = ", ".join(f"c{place} := {_carried(each)}" for place, each in enumerate(carried))
        return f"(SELECT {needed}, {session.function(labels)}(struct_pack({fields})) AS {LABEL.name} FROM {rows})"


def chunks(session: Session, rows: str, columns: Sequence[Column]) -> Iterator[pa.StructArray]:
    """The columns, in the types that the pipeline takes and in the order of the rows."""
    width = sum(column.length or (WIDE if column.is_vector else 1) for column in columns)
    fields = ", ".join(f"{_carried(each)} AS c{place}" for place, each in enumerate(columns))
    with session.con.sql(f"SELECT {fields} FROM {rows}").to_arrow_reader(batch_size(width)) as reader:
        for batch in reader:
            yield batch.to_struct_array()


def feed(
    session: Session,
    rows: str,
    columns: Sequence[Column],
    take: Callable[[pa.StructArray], Any],
    advance: Advance = int,
) -> None:
    """Hand over chunks until `take` returns True."""
    for chunk in chunks(session, rows, columns):
        if take(chunk):
            return
        advance(len(chunk))


def _select(session: Session, rows: str, columns: Sequence[Column], roles: Roles) -> Selection:
    """As in SQL, except that text columns of numbers are taken as default features instead of refused."""
    probe = TextProbe(texts := text_to_probe(columns, roles))
    if texts:
        feed(session, rows, texts, probe.add)
    if not probe.numeric:
        return select(columns, roles)
    names = tuple(probe.features(columns, roles))
    return replace(select(columns, replace(roles, features=names)), by_default=True)


def _joined(
    session: Session, table: str, carried: Sequence[Column], labels: Callable[[pa.StructArray], pa.Array]
) -> str:
    """An open transaction cannot be given a new function, so its labels go through a file.

    A positional join scans in storage order, whatever the connection's settings.
    """
    from pyarrow import parquet

    path = os.path.join(session.hold(TemporaryDirectory()), "labels.parquet")
    schema = pa.schema({LABEL.name: pa.int32()})
    in_order = f"{table} POSITIONAL JOIN (SELECT 1 AS __dbcluster WHERE false)"
    with parquet.ParquetWriter(path, schema) as writer:
        feed(session, in_order, carried, lambda chunk: writer.write(pa.table([labels(chunk)], schema=schema)))
    return f"({table} POSITIONAL JOIN read_parquet({literal(path)}))"


def _carried(column: Column) -> str:
    name = identifier(column.name)
    return name if column.type == column.carried_as else f"{name}::{column.carried_as}"


def _names(columns: Any) -> str:
    return ", ".join(identifier(column.name) for column in columns)
