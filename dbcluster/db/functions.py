"""What each table function does in Python.

Each is a generator. It yields a taker for each scan that its macro makes, in the macro's order, and returns
what the macro then reads. A taker gets chunks, and answers True when it wants no more.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from dbcluster.db.binding import PRIVATE, carried
from dbcluster.db.chunks import ChunkLabeller
from dbcluster.errors import ClusterError
from dbcluster.model import Model
from dbcluster.options import Options, Roles
from dbcluster.revise import merge_models
from dbcluster.tables import inspection
from dbcluster.tables.columns import (
    OUTPUTS,
    Column,
    Selection,
    folded,
    listed,
    refuse_outputs,
    select,
)
from dbcluster.tables.fitting import TableFit
from dbcluster.tables.judging import TableAssessment
from dbcluster.tables.model_rows import from_rows, to_rows
from dbcluster.tables.models import StoredModel, refuse_lost_keys, select_for
from dbcluster.tables.probe import TextProbe
from dbcluster.tables.results import METRIC, MODEL, PROFILE, Result

Taker = Callable[[pa.StructArray], bool | None]
Outcome = Result | ChunkLabeller | None
Steps = Generator[Taker, None, Outcome]


@dataclass(frozen=True)
class Call:
    columns: Sequence[Column]  # of the source
    roles: Roles
    options: dict[str, Any]


def birch_cluster(call: Call) -> Steps:
    refuse_outputs(call.columns, OUTPUTS[:1])
    fit = yield from _fit(call)
    stored = fit.models()
    return ChunkLabeller(stored, fit.scan.selection.columns, expected_rows=fit.scan.rows) if stored else None


def birch_fit(call: Call) -> Steps:
    _refuse_keys_named(MODEL.names, call.roles)
    return to_rows((yield from _fit(call)).models())


def birch_predict(call: Call) -> Steps:
    refuse_outputs(call.columns, OUTPUTS)
    stored = yield from _load()
    return ChunkLabeller(stored, carried(call.columns, "any", call.roles), scores=True)


def birch_update(call: Call) -> Steps:
    stored = yield from _load()
    columns = carried(call.columns, "any", call.roles)
    selection = select_for(stored, columns, call.roles.weight or stored[0].weight)
    fit = TableFit(selection, stored[0].model.options, stored, columns)
    yield fit.scan.add
    updated = fit.models()
    refuse_lost_keys(stored[0], updated[len(stored) :])
    return to_rows(updated)


def birch_merge(call: Call) -> Steps:
    stored = yield from _load()
    if len({each.group_by for each in stored}) > 1:
        raise ClusterError(
            "The models differ in group_by. Merge only models that were fitted with the same one."
        )
    groups: dict[Any, list[StoredModel]] = {}
    for each in stored:
        groups.setdefault(each.key, []).append(each)
    merged = []
    for first, *others in groups.values():
        shared = {
            name: tag for name, tag in first.tags.items() if all(each.tags[name] == tag for each in others)
        }
        merged.append(
            replace(first, model=merge_models([each.model for each in (first, *others)]), tags=shared)
        )
    return to_rows(merged)


def birch_recluster(call: Call) -> Steps:
    changes = {name: value for name, value in call.options.items() if value != "same"}
    Options.given(**changes)
    stored = yield from _load()
    options = [Options.given(**vars(each.model.options) | changes) for each in stored]
    return to_rows(
        [replace(s, model=Model.of(s.model.digest, o)) for s, o in zip(stored, options, strict=True)]
    )


def birch_summaries(call: Call) -> Steps:
    return inspection.summaries((yield from _load()))


def birch_dendrogram(call: Call) -> Steps:
    return inspection.dendrogram((yield from _load()))


def birch_sse_curve(call: Call) -> Steps:
    return inspection.elbow_curve((yield from _load()))


def cluster_validity(call: Call) -> Steps:
    _refuse_keys_named(METRIC.names, call.roles)
    return (yield from _assess(call)).metrics()


def cluster_profile(call: Call) -> Steps:
    _refuse_keys_named(["cluster_id", *PROFILE.names], call.roles)
    return (yield from _assess(call)).profiles()


def _refuse_keys_named(outputs: Sequence[str], roles: Roles) -> None:
    if taken := [name for name in roles.group_by if folded(name) in outputs]:
        raise ClusterError(
            f"group_by names {listed(taken)}, which is also a column of the result. Rename it in a view."
        )


def _fit(call: Call) -> Generator[Taker, None, TableFit]:
    options = Options.given(**call.options)
    fit = TableFit((yield from _select(call)), options)
    yield fit.scan.add
    return fit


def _assess(call: Call) -> Generator[Taker, None, TableAssessment]:
    options = Options.given(**call.options)
    assessment = TableAssessment((yield from _select(call)), options)
    for scan in assessment.scans():
        yield scan.add
    return assessment


def _select(call: Call) -> Generator[Taker, None, Selection]:
    probe = TextProbe(carried(call.columns, "text", call.roles))
    yield probe.add
    probe.refuse_numbers(call.columns, call.roles)
    return select(call.columns, call.roles)


def _load() -> Generator[Taker, None, list[StoredModel]]:
    stored: list[StoredModel] = []
    yield lambda chunk: stored.extend(from_rows(pa.Table.from_struct_array(chunk).drop_columns(PRIVATE)))
    if not stored:
        raise ClusterError("The model table has no rows. Pass the result of birch_fit.")
    return stored


FUNCTIONS = {
    function.__name__: function
    for function in (
        birch_cluster, birch_fit, birch_predict, birch_update, birch_merge, birch_recluster,
        birch_summaries, birch_dendrogram, birch_sse_curve, cluster_validity, cluster_profile,
    )
}  # fmt: skip
