"""Which of the source's columns a job needs, and for what."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from dbcluster.batch.scans import chunks, feed
from dbcluster.batch.session import Session
from dbcluster.errors import ClusterError
from dbcluster.options import Roles
from dbcluster.tables.columns import Column, Selection, find, folded, select, text_to_probe
from dbcluster.tables.models import StoredModel, select_for
from dbcluster.tables.probe import TextProbe

LABEL = Column("cluster_id", "INTEGER")


@dataclass(frozen=True)
class Plan:
    selection: Selection  # its label is the job's own column
    kept: tuple[Column, ...]

    @classmethod
    def of(
        cls,
        session: Session,
        rows: str,
        roles: Roles,
        keep: Sequence[str] | None,
        stored: Sequence[StoredModel],
        is_csv: bool,
    ) -> Plan:
        columns = session.columns(rows)
        if is_csv:
            _check_split(session, rows, columns)
        kept = columns if keep is None else dict.fromkeys(find(columns, name, "keep") for name in keep)
        if stored:
            fitted = [each.name for each in columns if folded(each.name) == folded(stored[0].weight or "")]
            selection = select_for(stored, columns, roles.weight or next(iter(fitted), None))
            truth = None if roles.truth is None else find(columns, roles.truth, "truth")
            selection = replace(selection, truth=truth)
        else:
            selection = _select(session, rows, columns, roles)
            if is_csv:
                _check_header(columns, selection)
        if taken := [each.name for each in (*kept, *selection.columns) if folded(each.name) == LABEL.name]:
            raise ClusterError(
                f'The source already has "{taken[0]}", which the new label would hide. List the other '
                f"columns in keep, or label a query: SELECT * RENAME ({taken[0]} AS old_cluster_id) FROM ..."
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


def _select(session: Session, rows: str, columns: Sequence[Column], roles: Roles) -> Selection:
    """As in SQL, except that text columns of numbers are taken as default features instead of refused."""
    probe = TextProbe(texts := text_to_probe(columns, roles))
    if texts:
        feed(chunks(session, rows, texts), probe.add)
    if not probe.numeric:
        return select(columns, roles)
    names = tuple(probe.features(columns, roles))
    return replace(select(columns, replace(roles, features=names)), by_default=True)


def _check_split(session: Session, rows: str, columns: Sequence[Column]) -> None:
    """DuckDB takes a CSV file with no rows, or with uneven lines, for text."""
    if not all(column.is_text for column in columns):
        return
    if not session.rows(f"SELECT 1 FROM {rows} LIMIT 1"):
        raise ClusterError("The CSV file has no rows.")
    if len(columns) == 1 and re.search(r"[,;\t|`]", columns[0].name):
        raise ClusterError(
            f'The CSV file was read as the one column "{columns[0].name}", since its lines differ in their '
            "number of fields. Remove the odd lines, or set skip or null_padding in read_options."
        )


def _check_header(columns: Sequence[Column], selection: Selection) -> None:
    """A title above the header leaves columns unnamed, and turns their numbers into text."""
    unnamed = [column for column in columns if re.fullmatch(r"column\d+", column.name)]
    suspect = [column for column in unnamed if column.is_text and column in selection.features]
    if selection.by_default and suspect and len(unnamed) < len(columns):
        raise ClusterError(
            f'The first line of the CSV file gives "{suspect[0].name}" no name, so it may be a title. '
            "Set skip in read_options to the number of lines above the header, "
            "or name the columns in features."
        )
