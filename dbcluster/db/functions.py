"""The table functions.

Each is a generator under its signature. It yields a taker for each of the signature's scans, and returns what
the macro then reads. A taker gets chunks, and answers True when it wants no more.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from dbcluster.db.binding import (
    ANYTHING,
    FEATURES,
    MODELS,
    NUMBERS,
    RUN_FIELD,
    TEXT,
    WITH_TEXT,
    WITH_TEXT_ALWAYS,
    Cargo,
)
from dbcluster.db.chunks import ChunkLabeller, ChunkMatcher
from dbcluster.db.macros import RANK, Examples, Labelled, Signature, Table
from dbcluster.db.names import TableName
from dbcluster.errors import ClusterError, Option
from dbcluster.export import to_sql
from dbcluster.ingest.scan import Scan
from dbcluster.ingest.schema import Column
from dbcluster.ingest.selection import OUTPUTS, Selection, select_for
from dbcluster.ingest.text import TextProbe
from dbcluster.model import inspection
from dbcluster.model.serialise import from_rows, to_rows
from dbcluster.model.shapes import (
    EXPLANATION,
    MERGE,
    METRIC,
    MODEL,
    PROFILE,
    QUERY,
    SCORED,
    SSE,
    SUMMARY,
    Result,
)
from dbcluster.model.stored import StoredModel
from dbcluster.options import Options, Roles, checked_decay, folded, listed, parameter
from dbcluster.pipeline.assess import TableAssessment
from dbcluster.pipeline.examples import ExampleMatcher
from dbcluster.pipeline.explanation import TableExplanation
from dbcluster.pipeline.fit import Fit, merge_models
from dbcluster.pipeline.global_step import cluster_digest
from dbcluster.pipeline.sampling import SamplingScan

Taker = Callable[[pa.StructArray], bool | None]
Outcome = Result | ChunkLabeller | ChunkMatcher | None
Steps = Generator[Taker, None, Outcome]


@dataclass(frozen=True)
class Call:
    columns: Sequence[Column]  # of the source
    roles: Roles
    options: dict[str, Any]

    def carried(self, cargo: Cargo) -> Sequence[Column]:
        return cargo.columns(self.columns, self.roles)


Function = Callable[[Call], Steps]
FUNCTIONS: dict[str, tuple[Function, Signature]] = {}

_FIT = [*Options.names()[:2], "features", *Options.names()[2:], "weight", "group_by"]
_ASSESS = ["label", "truth", "features", *Options.names("space"), "weight", "group_by"]
_EXPLAIN = ["describe", "label", "features", "weight", "group_by"]
_EXAMPLES = ["n", "label", "features", *Options.names("space"), "weight", "group_by"]
_ONE_PASS = FEATURES, WITH_TEXT  # see `_one_pass`
_REVISED = Table("models", MODEL, "models")


def _function(*signature: Any, **more: Any) -> Callable[[Function], Function]:
    """Declare a table function with the arguments of Signature. Its docstring is its catalog comment."""

    def declare(function: Function) -> Function:
        FUNCTIONS[function.__name__] = function, Signature(*signature, **more)
        return function

    return declare


@_function(("source",), _FIT, (TEXT, FEATURES, WITH_TEXT_ALWAYS), Labelled(OUTPUTS[:1], FEATURES, WITH_TEXT))
def birch_cluster(call: Call) -> Steps:
    """Every row of the source, with its cluster_id."""
    _refuse_outputs(call.columns, OUTPUTS[:1])
    fit = yield from _fit(call)
    if not (stored := fit.finish()):
        return None
    cargo = _cargo_for(fit.selection)
    return ChunkLabeller(stored, call.carried(cargo), wide=cargo is WITH_TEXT, scores=False, rows=fit.rows)


@_function(("source",), _FIT, (TEXT, *_ONE_PASS), Table("models", MODEL, "groups"))
def birch_fit(call: Call) -> Steps:
    """A model of the source: one row, or one for each group."""
    _refuse_keys_named(MODEL.names, call.roles)
    return to_rows((yield from _fit(call)).finish())


@_function(("source", "model"), ["features", "explain"], (MODELS,), Labelled(OUTPUTS, NUMBERS, ANYTHING))
def birch_predict(call: Call) -> Steps:
    """Every row of the source, with its cluster_id and outlier_score under a model."""
    explain = parameter("explain", call.options["explain"])
    _refuse_outputs(call.columns, SCORED.names if explain else OUTPUTS)
    stored = yield from _load()
    selection = select_for(stored, call.carried(ANYTHING))
    wide = bool(selection.group_by) or not set(selection.columns) <= set(call.carried(NUMBERS))
    return ChunkLabeller(
        stored, call.carried(ANYTHING if wide else NUMBERS), wide, scores=True, explain=explain
    )


@_function(("model", "source"), ["features", "weight", "decay"], (MODELS, ANYTHING), _REVISED)
def birch_update(call: Call) -> Steps:
    """The model with the rows of the source added. Clusters that persist keep their ids."""
    decay = checked_decay(call.options["decay"])
    stored = yield from _load()
    carried = call.carried(ANYTHING)
    selection = select_for(stored, carried, call.roles.weight or stored[0].weight)
    fit = Fit(selection, stored[0].model.options, stored, carried=carried, decay=decay)
    yield fit.add
    return to_rows(fit.finish())


@_function(("models",), [], (MODELS,), _REVISED)
def birch_merge(call: Call) -> Steps:
    """One model from a table of several, or one for each group."""
    return to_rows(merge_models((yield from _load())))


@_function(("model",), Options.names("clusters"), (MODELS,), _REVISED, default="'same'")
def birch_recluster(call: Call) -> Steps:
    """The model with its summaries clustered anew. It reads no source rows."""
    changes = {name: value for name, value in call.options.items() if value != "same"}
    Options.given(**changes)
    reclustered = []
    for each in (yield from _load()):
        options = Options.given(**vars(each.model.options) | changes)
        reclustered.append(replace(each, model=cluster_digest(each.model.digest, options)))
    return to_rows(reclustered)


@_function(("model",), [], (MODELS,), Table("summaries", SUMMARY, "models"))
def birch_summaries(call: Call) -> Steps:
    """A row for each summary of a model."""
    return inspection.summaries((yield from _load()))


@_function(("model",), [], (MODELS,), Table("merges", MERGE, "models"))
def birch_dendrogram(call: Call) -> Steps:
    """A row for each merge in the hierarchy of a model."""
    return inspection.dendrogram((yield from _load()))


@_function(("model",), [], (MODELS,), Table("sse", SSE, "models"))
def birch_sse_curve(call: Call) -> Steps:
    """The sum of squared errors of a model at each number of clusters."""
    return inspection.elbow_curve((yield from _load()))


@_function(("model",), ["source", "dialect"], (MODELS,), Table("query", QUERY, "groups"))
def birch_to_sql(call: Call) -> Steps:
    """A plain SELECT that adds cluster_id to the source, which can be in another database."""
    source, dialect = (parameter(name, call.options[name]) for name in ("source", "dialect"))
    query = to_sql((yield from _load()), TableName.parse(source).parts, dialect)
    return Result.of_records(QUERY, [({}, [{"sql": query}])])


@_function(("source",), _ASSESS, (TEXT, *_ONE_PASS, *_ONE_PASS), Table("metrics", METRIC, "groups"))
def cluster_validity(call: Call) -> Steps:
    """A row for each validity metric of a labelled table."""
    _refuse_keys_named(METRIC.names, call.roles)
    return (yield from _assess(call)).metrics()


@_function(("source",), _ASSESS, (TEXT, *_ONE_PASS, *_ONE_PASS), Table("profiles", PROFILE, "clusters"))
def cluster_profile(call: Call) -> Steps:
    """A row for each cluster of a labelled table."""
    _refuse_keys_named(["cluster_id", *PROFILE.names], call.roles)
    return (yield from _assess(call)).profiles()


@_function(
    ("source",), _EXPLAIN, (TEXT, *_ONE_PASS, *_ONE_PASS), Table("explanations", EXPLANATION, "clusters")
)
def cluster_explain(call: Call) -> Steps:
    """A name, a short rule and the distributions of each cluster of a labelled table."""
    _refuse_keys_named(["cluster_id", *EXPLANATION.names], call.roles)
    selection = yield from _select(call)
    explanation = TableExplanation(selection, carried=call.carried(_cargo_for(selection)))
    for _ in range(2):
        yield from _one_pass(explanation)
        explanation.end_scan()
    return explanation.explanations()


@_function(("source",), _EXAMPLES, (TEXT, FEATURES, WITH_TEXT_ALWAYS), Examples(FEATURES, WITH_TEXT))
def cluster_examples(call: Call) -> Steps:
    """Rows of each cluster of a labelled table: the most typical, and then varied ones."""
    _refuse_outputs(call.columns, [RANK])
    count, options = parameter("n", call.options.pop("n")), Options.given(**call.options)
    selection = yield from _select(call)
    cargo = _cargo_for(selection)
    scan = SamplingScan(selection, carried=call.carried(cargo))
    yield from _one_pass(scan)
    scan.end_scan()
    return ChunkMatcher(ExampleMatcher(scan, options, count, call.carried(cargo)), wide=cargo is WITH_TEXT)


def _fit(call: Call) -> Generator[Taker, None, Fit]:
    options = Options.given(**call.options)
    selection = yield from _select(call)
    fit = Fit(selection, options, carried=call.carried(_cargo_for(selection)))
    yield from _one_pass(fit)
    return fit


def _assess(call: Call) -> Generator[Taker, None, TableAssessment]:
    options = Options.given(**call.options)
    selection = yield from _select(call)
    assessment = TableAssessment(selection, options, carried=call.carried(_cargo_for(selection)))
    for _ in range(2):
        yield from _one_pass(assessment)
        assessment.end_scan()
    return assessment


def _select(call: Call) -> Generator[Taker, None, Selection]:
    probe = TextProbe(call.columns, call.roles)
    yield probe.add
    return probe.selection()


def _cargo_for(selection: Selection) -> Cargo:
    has_text = selection.by_default and any(column.is_text for column in selection.features)
    return WITH_TEXT if has_text else FEATURES


def _one_pass(scan: Scan) -> Generator[Taker, None, None]:
    """The plan is fixed before text is known to hold numbers, so it has a scan without text and one with.

    The first always runs to its end. If the second then finds no row, the source could be read only once.
    """
    if _cargo_for(scan.selection) is WITH_TEXT:
        yield from (lambda chunk: False, scan.add)
    else:
        yield from (scan.add, lambda chunk: True)


def _load() -> Generator[Taker, None, list[StoredModel]]:
    stored: list[StoredModel] = []
    yield lambda chunk: stored.extend(from_rows(pa.Table.from_struct_array(chunk).drop_columns(RUN_FIELD)))
    if not stored:
        raise ClusterError("The model table has no rows. Pass the result of birch_fit.")
    return stored


def _refuse_outputs(columns: Sequence[Column], outputs: Sequence[str]) -> None:
    if taken := [column.name for column in columns if folded(column.name) in outputs]:
        raise ClusterError(
            f"The source already has {listed(taken)}, which the result would hide. Leave it out or rename it "
            f"first, as in: WITH fresh AS (SELECT * EXCLUDE ({', '.join(taken)}) FROM ...)"
        )


def _refuse_keys_named(outputs: Sequence[str], roles: Roles) -> None:
    if taken := [name for name in roles.group_by if folded(name) in outputs]:
        problem = f" names {listed(taken)}, which is also a column of the result. Rename it in a view."
        raise ClusterError(Option("group_by"), problem)
