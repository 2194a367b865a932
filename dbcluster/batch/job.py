"""The steps of a job, wherever its scans run."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import duckdb
import pyarrow as pa

from dbcluster.batch.local import LocalJob
from dbcluster.batch.outcome import Summary
from dbcluster.batch.output import destination_of
from dbcluster.batch.output.destination import SUFFIXES
from dbcluster.batch.plan import LABEL, Request
from dbcluster.batch.progress import Phases
from dbcluster.batch.reading import cast
from dbcluster.batch.session import Session, open_session
from dbcluster.batch.source import Source, SqlSource, source_of
from dbcluster.db.names import identifier
from dbcluster.errors import ClusterError, Option
from dbcluster.ingest.schema import Column
from dbcluster.interrupts import uninterrupted
from dbcluster.model.serialise import check_table, from_rows, to_rows
from dbcluster.model.shapes import METRIC, MODEL, PROFILE
from dbcluster.model.stored import StoredModel
from dbcluster.options import Roles, folded, listed, split_options
from dbcluster.parallel import thread_limit

if TYPE_CHECKING:
    from distributed import Client

    from dbcluster.batch.dask.job import DaskJob


def label(
    con: duckdb.DuckDBPyConnection,
    source: Any,
    into: str | os.PathLike[str],
    *,
    model: Any = None,
    truth: str | None = None,
    keep: str | Sequence[str] | None = None,
    replace: bool = False,
    read_options: Mapping[str, Any] | None = None,
    client: Client | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Summary:
    """Cluster a source, and write its labelled rows, model, clusters and metrics: all four or none.

    `source` is a table or view, a SELECT statement, a Parquet, CSV or JSON file, a glob, a list of files,
    a relation, a data frame or an Arrow stream. `read_options` go to DuckDB's file reader.
    `into` is a table, a file, or a folder with a slash at its end. It must be new, unless `replace`.
    `model` names a stored model to label with, instead of fitting one.
    `truth` names a column of known classes, for the external metrics.
    `keep` lists the source columns to write beside `cluster_id`; the default is all.
    `client` is a Dask client, whose workers then label files into a folder.
    `progress` turns the bars on or off; the default shows them on a terminal or in a notebook.
    `options` are those of `birch_cluster`.

    Inside an open transaction, the tables become part of it, and it is neither committed nor rolled back.
    """
    if "label" in options:
        raise ClusterError(f"There is no option label. The labels are always written as {LABEL.name}.")
    settings, roles = split_options(truth=truth, **options)
    fitting = [name for name, value in options.items() if value is not None and name != "weight"]
    if model is not None and fitting:
        raise ClusterError(
            "A stored model brings its own options. Leave out ", Option(fitting[0]), ", or fit a new model."
        )
    _check_group_names(roles)
    outputs, phases = destination_of(into), Phases(progress)
    with (
        ExitStack() as after_tidying,
        open_session(con) as session,
        thread_limit(session.value("SELECT current_setting('threads')")),
    ):
        rows = source_of(session, source, read_options)
        model_rows = None if model is None else source_of(session, model)
        job: LocalJob | DaskJob
        if client is None:
            job = LocalJob(session, rows, outputs, phases)
        else:
            from dbcluster.batch.dask.job import DaskJob

            job = session.hold(DaskJob(client, session, rows, outputs, phases))
        outputs.protect(session, rows.lineage, list(SUFFIXES), replace)
        if model_rows:
            # A model that is read whole may be its own output, since it is written back as it is.
            whole = not (isinstance(model_rows, SqlSource) and model_rows.is_query)
            others = [output for output in SUFFIXES if not (whole and output == "model")]
            outputs.protect(session, model_rows.lineage, others, replace)
        outputs.claim(session, replace)
        stored, models, model_columns = _load(session, model_rows) if model_rows else ([], None, [])
        plan = job.plan(Request(roles, [keep] if isinstance(keep, str) else keep, outputs.kind), stored)
        groups = plan.selection.group_by
        if model is None:
            _check_fitted(stored := job.fit(plan, settings))
            models, model_columns = to_rows(stored).table(), list(groups)
        with job.writer(plan) as writer:
            outputs.write(writer, "model", _typed(writer, models, model_columns))
            clusters, metrics = job.label(writer, plan, stored)
            found = []
            for output, result, keys in (
                ("clusters", clusters, (*groups, LABEL)),
                ("metrics", metrics, groups),
            ):
                outputs.write(writer, output, query := _typed(writer, result.table(), keys))
                found.append(writer.table(query).to_pylist())
            summary = Summary.of(
                outputs.names, stored, [each.name for each in groups], found[0], found[1], phases.seconds
            )
            after_tidying.enter_context(uninterrupted())
            with phases.phase("publish"):
                if writer is not session:
                    session.commit()
                outputs.publish(writer)
    return summary


def _load(session: Session, model: Source) -> tuple[list[StoredModel], pa.Table, list[Column]]:
    """The models, their rows, and their table's other columns, such as the group keys."""
    rows = model.open().sql
    check_table(session.table(f"SELECT * FROM {rows} LIMIT 1"))
    if not (stored := from_rows(table := session.table(f"SELECT * FROM {rows}"))):
        raise ClusterError(
            "The model table has no rows. Pass the model of a job, or the result of birch_fit."
        )
    return stored, table, [each for each in session.columns(rows) if folded(each.name) not in MODEL.names]


def _check_fitted(stored: Sequence[StoredModel]) -> None:
    if not stored:
        raise ClusterError("The source has no rows, so there is no group to cluster.")
    digests = [each.model.digest for each in stored]
    if any(each.n_skipped for each in digests) and not any(each.n_rows for each in digests):
        names = listed(feature.name for feature in digests[0].space.features)
        raise ClusterError(
            f"No row can be clustered: each lacks its weight or one of {names}. "
            "Name the columns that have values in ",
            Option("features"),
            ".",
        )


def _check_group_names(roles: Roles) -> None:
    if taken := [
        name for name in roles.group_by if folded(name) in (*MODEL.names, *PROFILE.names, *METRIC.names)
    ]:
        raise ClusterError(
            Option("group_by"),
            f' names "{taken[0]}", which is also a column of the outputs. '
            f"Label a query that renames it: SELECT * RENAME ({identifier(taken[0])} AS ...) FROM ...",
        )


def _typed(session: Session, table: pa.Table, keys: Sequence[Column]) -> str:
    """A query for the table, with its keys first and in the types that the source gave them."""
    names = [key.name for key in keys]
    first = (cast(key, present=key.name in table.column_names) for key in keys)
    rest = (identifier(name) for name in table.column_names if name not in names)
    return f"SELECT {', '.join((*first, *rest))} FROM {session.view(table)}"
