"""The steps of a job, wherever its scans run."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import duckdb

from dbcluster.batch.destination import destination, uninterrupted
from dbcluster.batch.local import LocalJob
from dbcluster.batch.progress import Phases
from dbcluster.batch.scans import LABEL
from dbcluster.batch.session import Session, open_session
from dbcluster.batch.source import Source
from dbcluster.batch.summary import Summary
from dbcluster.db.names import identifier
from dbcluster.errors import ClusterError
from dbcluster.options import Roles, split_options
from dbcluster.parallel import thread_limit
from dbcluster.tables.columns import Column, folded
from dbcluster.tables.model_rows import check_table, from_rows, to_rows
from dbcluster.tables.models import StoredModel
from dbcluster.tables.results import METRIC, MODEL, PROFILE, Result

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
    a relation or a data frame. `read_options` go to DuckDB's file reader.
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
            f"A stored model brings its own options. Leave out {fitting[0]}, or fit a new model."
        )
    outputs, phases = destination(into), Phases(progress)
    with open_session(con) as session, thread_limit(session.value("SELECT current_setting('threads')")):
        rows = Source.of(session, source, read_options)
        job: LocalJob | DaskJob
        if client is None:
            job = LocalJob(session, rows, outputs, phases)
        else:
            from dbcluster.batch.dask.job import DaskJob

            job = session.hold(DaskJob(client, rows, outputs, phases))
        outputs.claim(session, rows, replace)
        stored, model_query = ([], "") if model is None else _load(session, model)
        plan = job.plan(roles, [keep] if isinstance(keep, str) else keep, stored)
        groups = plan.selection.group_by
        _check_group_names(roles)
        if model is None:
            if not (stored := job.fit(plan, settings)):
                raise ClusterError("The source has no rows, so there is no group to cluster.")
            model_query = _query(session, to_rows(stored), groups)
        outputs.write(session, "model", model_query)
        clusters, metrics = job.label(plan, stored)
        queries = {
            "clusters": _query(session, clusters, (*groups, LABEL)),
            "metrics": _query(session, metrics, groups),
        }
        found = {}
        for output, query in queries.items():
            outputs.write(session, output, query)
            found[output] = session.table(query).to_pylist()
        group_by = [each.name for each in groups]
        summary = Summary.of(
            outputs.names, stored, group_by, found["clusters"], found["metrics"], phases.seconds
        )
        with uninterrupted(), phases.phase("publish"):
            outputs.publish(session)
    return summary


def _load(session: Session, model: Any) -> tuple[list[StoredModel], str]:
    """The models, and a query that copies them as they are."""
    query = f"SELECT * FROM {Source.of(session, model).sql}"
    check_table(session.table(f"{query} LIMIT 1"))
    if not (stored := from_rows(session.table(query))):
        raise ClusterError(
            "The model table has no rows. Pass the model of a job, or the result of birch_fit."
        )
    return stored, query


def _check_group_names(roles: Roles) -> None:
    if taken := [
        name for name in roles.group_by if folded(name) in (*MODEL.names, *PROFILE.names, *METRIC.names)
    ]:
        raise ClusterError(
            f'group_by names "{taken[0]}", which is also a column of the outputs. '
            f"Label a query that renames it: SELECT * RENAME ({identifier(taken[0])} AS ...) FROM ..."
        )


def _query(session: Session, result: Result, keys: Sequence[Column]) -> str:
    """A result with its tags in the types that the source gave them."""
    tags = (
        f"{identifier(key.name) if result.tags else 'NULL'}::{key.type} AS {identifier(key.name)}"
        for key in keys
    )
    fields = ", ".join((*tags, *map(identifier, result.rows.type.names)))
    return f"SELECT {fields} FROM {session.view(result.table())}"
