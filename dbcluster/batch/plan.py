"""Which of the source's columns a job needs, in which types, and for what."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from dbcluster.batch.reading import chunks, feed
from dbcluster.batch.session import Session
from dbcluster.batch.source import Rows
from dbcluster.batch.source.conversion import Conversion
from dbcluster.db.names import identifier, projection
from dbcluster.errors import ClusterError, Option
from dbcluster.ingest.schema import Column
from dbcluster.ingest.selection import Selection, find, select_for
from dbcluster.ingest.text import TextProbe
from dbcluster.model.stored import StoredModel
from dbcluster.options import Roles, folded

LABEL = Column("cluster_id", "INTEGER", pa.int32())
# Parquet has no such types, and DuckDB would round them to doubles.
_IN_PARQUET = {"HUGEINT": "::DECIMAL(38, 0)", "UHUGEINT": "::VARCHAR"}


@dataclass(frozen=True)
class Request:
    """What the caller asked of the columns."""

    roles: Roles
    keep: Sequence[str] | None
    kind: str  # of the rows' output: table, parquet, csv or json


@dataclass(frozen=True)
class Plan:
    selection: Selection  # its label is the job's own column
    kept: dict[str, Column]  # each column of the output, and the one that it is copied from
    fields: dict[str, str]  # the SQL that makes each of these columns from the source's

    @classmethod
    def of(cls, session: Session, rows: Rows, request: Request, stored: Sequence[StoredModel]) -> Plan:
        columns = session.columns(rows.sql)
        keep = columns if request.keep is None else [find(columns, name, "keep") for name in request.keep]
        fields = {each.name: identifier(each.name) for each in columns}
        copies = {each.name: fields[each.name] for each in keep}
        if rows.csv:
            if not session.rows(f"SELECT 1 FROM {rows.sql} LIMIT 1"):
                raise ClusterError("The CSV file has no rows.")
            conversion = Conversion(session, rows.sql, columns, rows.csv)
            named = (
                *request.roles.group_by,
                request.roles.truth or "",
                *(stored[0].group_by if stored else ()),
            )
            keys = {name for name in fields if folded(name) in map(folded, named)}
            fields |= {name: sql for name, sql in conversion.readable.items() if name not in keys}
            fields |= conversion.exact(keys)
        selection = _select(session, projection(fields, rows.sql), request.roles, stored)
        if rows.csv:
            _check_header(columns, selection)
            measured = {each.name for each in (*selection.features, selection.weight) if each}
            conversion.refuse_ambiguous(sorted(measured))
            if not stored:
                conversion.refuse_total(each.name for each in selection.features)
            if request.kind != "csv":
                copies |= {name: fields[name] for name in copies if name in measured}
                copies |= conversion.exact(name for name in copies if name not in measured)
        elif request.kind == "parquet":
            copies |= {each.name: copies[each.name] + _IN_PARQUET.get(each.type, "") for each in keep}
        _check_label_is_free([*copies, *(each.name for each in selection.columns)])

        # A column that is written otherwise than it is clustered goes a second time, under a private name.
        sources = {
            name: name if sql == fields[name] else f"__dbcluster_{place}"
            for place, (name, sql) in enumerate(copies.items())
        }
        fields |= {sources[name]: sql for name, sql in copies.items()}
        made = {each.name: each for each in session.columns(projection(fields, rows.sql))}
        return cls(replace(selection, label=LABEL), {name: made[sources[name]] for name in copies}, fields)

    def over(self, rows: str) -> str:
        """A FROM clause with the plan's columns."""
        return projection(self.fields, rows)

    @property
    def fitted(self) -> Selection:
        return replace(self.selection, label=None, truth=None)

    @property
    def keeps_enough(self) -> bool:
        """Whether the metrics can be computed from the written rows."""
        return all(each == LABEL or self.kept.get(each.name) == each for each in self.selection.columns)


def _select(session: Session, rows: str, roles: Roles, stored: Sequence[StoredModel]) -> Selection:
    columns = session.columns(rows)
    if stored:
        fitted = [each.name for each in columns if folded(each.name) == folded(stored[0].weight or "")]
        selection = select_for(stored, columns, roles.weight or next(iter(fitted), None))
        return replace(selection, truth=None if roles.truth is None else find(columns, roles.truth, "truth"))
    probe = TextProbe(columns, roles)
    if probe.text:
        feed(chunks(session, rows, probe.text), probe.add)
    return probe.selection()


def _check_label_is_free(names: Sequence[str]) -> None:
    if taken := [name for name in names if folded(name) == LABEL.name]:
        raise ClusterError(
            f'The source already has "{taken[0]}", which the new label would hide. '
            "List the other columns in ",
            Option("keep"),
            f", or label a query: SELECT * RENAME ({taken[0]} AS old_cluster_id) FROM ...",
        )


def _check_header(columns: Sequence[Column], selection: Selection) -> None:
    """A title above the header leaves columns unnamed, and turns their numbers into text."""
    unnamed = [column.name for column in columns if re.fullmatch(r"column\d+", column.name)]
    suspect = [column for column in selection.features if column.is_text and column.name in unnamed]
    if selection.by_default and suspect and len(unnamed) < len(columns):
        raise ClusterError(
            f'The first line of the CSV file gives "{suspect[0].name}" no name, so it may be a title. '
            "Set skip in ",
            Option("read_options"),
            " to the number of lines above the header, or name the columns in ",
            Option("features"),
            ".",
        )
