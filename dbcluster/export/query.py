"""Finds each row's nearest prototype in plain SQL, in the way that suits the engine.

DuckDB maps `list_distance` over a list of the prototypes. SQLite and PostgreSQL, which work row by row, ask a
table of them in a subquery. The warehouses handle such subqueries badly, and get each distance written out.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from dbcluster.arrays import NOISE, Floats, Ints
from dbcluster.errors import ClusterError, Option
from dbcluster.export.point import GROUPS, SOURCE, Point
from dbcluster.export.syntax import PREFIX, Sql, joined, number, own, sql, users
from dbcluster.features.space import moved
from dbcluster.model.stored import StoredModel
from dbcluster.summaries import Summaries

LABEL = "cluster_id"
MAX_COLUMNS = {"postgres": 1600, "sqlite": 1900}  # a little under what the engines allow in a query
MAX_VALUES, MAX_WRITTEN_OUT = 1_000_000, 15_000  # prototypes times dimensions; the second makes a megabyte
READABLE = 500  # such values, up to which the query is laid out for reading

_PROTOTYPES = PREFIX + "prototypes"


class _Prototypes(NamedTuple):
    """Those of one group, in the clustered space."""

    point: Floats
    label: Ints
    reach: Floats


def to_sql(stored: Sequence[StoredModel], source: Sequence[str], dialect: str) -> str:
    """A SELECT of all columns of `source`, which is a table's name in its parts, and of cluster_id."""
    if not (stored := [each for each in stored if len(each.model.clustering.prototypes)]):
        raise ClusterError("The model was fitted on no usable row, so it has no clusters to export.")
    point, groups = Point(stored, dialect), []
    for each, space in zip(stored, point.spaces, strict=True):
        found = each.model.clustering.prototypes
        placed = moved(Summaries.of_rows(found.point), each.model.digest.space, space).mean
        groups.append(_Prototypes(placed * (1 / space.scale), found.label, found.reach))
    values = sum(each.point.size for each in groups)
    layout = _by_lists if dialect == "duckdb" else _by_subquery if dialect in MAX_COLUMNS else _written_out
    if values > (most := MAX_WRITTEN_OUT if layout is _written_out else MAX_VALUES):
        raise ClusterError(
            f"The model's prototypes hold {values:,} numbers, and the limit for {dialect} is {most:,}. "
            "Export fewer groups at a time, or recluster the model with a lower ",
            Option("n_clusters"),
            ".",
        )
    names = dict(
        zip(("this", "db", "catalog"), (users(part, dialect) for part in source[::-1]), strict=False)
    )
    table = exp.Table(**names, alias=exp.TableAlias(this=exp.to_identifier(SOURCE)))
    return layout(point, groups, table, dialect).sql(dialect, copy=False, pretty=values <= READABLE)


def _by_lists(point: Point, groups: Sequence[_Prototypes], table: exp.Table, dialect: str) -> exp.Select:
    def listed(values: np.ndarray) -> Sql:
        items = values.tolist() if values.ndim == 1 else values
        return exp.Array(expressions=[number(each) if values.ndim == 1 else listed(each) for each in items])

    lists = {name: [listed(getattr(each, name)) for each in groups] for name in _Prototypes._fields}
    if point.match:
        point.groups |= lists
    points, labels, reaches = (own(name) if point.match else lists[name][0] for name in lists)
    # list_distance refuses a NULL even in a row that the CASE leaves out.
    place = exp.Array(
        expressions=[sql("COALESCE(:z, CAST('NaN' AS DOUBLE))", z=each) for each in point.coordinates]
    )
    stages: list[dict[str, Sql]] = [{"z": place}]
    between = f"LIST_DISTANCE({PREFIX}p, :z)"
    if point.may_lack_coordinates:
        stages.append({"has": sql(f"[ISFINITE({PREFIX}e) FOR {PREFIX}e IN :z]", z=own("z"))})
        between = f"LIST_DISTANCE(LIST_WHERE({PREFIX}p, :has), LIST_WHERE(:z, :has))"
    distances = f"CASE WHEN :usable THEN [{between} FOR {PREFIX}p IN :points] END"
    stages.append({"d": sql(distances, usable=point.usable, points=points, z=own("z"), has=own("has"))})
    stages.append({"least": sql("LIST_MIN(:d)", d=own("d"))})
    label = "LIST_EXTRACT(:labels, LIST_POSITION(:d, :least))"
    if _has_reach(groups):
        label = f"CASE WHEN :least > {label.replace(':labels', ':reaches')} THEN {NOISE} ELSE {label} END"
    label = f"CASE WHEN :least IS NOT NULL THEN {label} END"
    kept = exp.var(f"COLUMNS(lambda name: NOT starts_with(name, '{PREFIX}') AND lower(name) <> '{LABEL}')")
    answer = sql(label, labels=labels, reaches=reaches, d=own("d"), least=own("least"))
    return _in_stages(point, table, [*point.stages, *stages], kept, answer)


def _written_out(point: Point, groups: Sequence[_Prototypes], table: exp.Table, dialect: str) -> exp.Select:
    """The least distance is a column, since engines repeat the subject of a CASE for each of its choices."""

    def by_group(values: Sequence[Sql]) -> Sql:
        choices = [exp.If(this=number(place), true=value) for place, value in enumerate(values)]
        return exp.Case(this=own("group"), ifs=choices) if point.match else values[0]

    least, labels = [], []
    for group in groups:
        distances = [_squared_distance(point, [number(value) for value in each]) for each in group.point]
        choices = []
        for distance, label, reach in zip(distances, group.label.tolist(), group.reach, strict=True):
            within = f"CASE WHEN :d > :bound THEN {NOISE} ELSE {label} END"
            answer = sql(within, d=own("least"), bound=reach**2) if reach < np.inf else number(label)
            choices.append(exp.If(this=distance.copy(), true=answer))
        least.append(exp.Anonymous(this="LEAST", expressions=distances) if distances[1:] else distances[0])
        labels.append(exp.Case(this=own("least"), ifs=choices))
    nearest: Sql = exp.Case(ifs=[exp.If(this=point.usable, true=by_group(least))])
    stages = [*point.stages, {"least": nearest}]
    added = [*(point.groups if point.match else ()), *(name for stage in stages for name in stage)]
    kept = sql(f"SELECT * EXCLUDE ({', '.join(PREFIX + name for name in added)})").expressions[0]
    return _in_stages(point, table, stages, kept, by_group(labels))


def _in_stages(
    point: Point, table: exp.Table, stages: Sequence[dict[str, Sql]], kept: Sql, label: Sql
) -> exp.Select:
    """Each stage adds its columns to all those before it."""
    rows: Sql = table
    for stage in stages:
        query = _select([exp.Star(), *_aliased(stage)], rows)
        if rows is table and point.match:
            query = query.join(_values(point.groups, GROUPS), point.match, join_type="left", copy=False)
        rows = query.subquery(SOURCE, copy=False)
    return _select([kept, exp.Alias(this=label, alias=exp.to_identifier(LABEL))], rows)


def _by_subquery(point: Point, groups: Sequence[_Prototypes], table: exp.Table, dialect: str) -> exp.Select:
    if (width := sum(map(len, (*point.stages, point.groups)))) > MAX_COLUMNS[dialect]:
        raise ClusterError(
            f"The model needs {width:,} columns, and {dialect} allows about {MAX_COLUMNS[dialect]:,}. "
            "Fit it on fewer dimensions or categories."
        )
    centres = {f"p{k + 1}": each for k, each in enumerate(np.concatenate([each.point for each in groups]).T)}
    floats = centres | {"limit": np.concatenate([each.reach for each in groups]) ** 2}
    whole = {
        "owner": np.repeat(np.arange(len(groups)), [len(each.label) for each in groups]),
        "place": np.arange(len(floats["limit"])),
        "label": np.concatenate([each.label for each in groups]),
    }
    prototypes = {
        name: [number(each) for each in values.tolist()] for name, values in (whole | floats).items()
    }
    tables = {_PROTOTYPES: _numbered_values(prototypes, doubles=list(floats))}

    rows: Sql | None = None
    if point.match:
        doubles = [name for name in point.groups if name.startswith("c")]
        tables[GROUPS] = _numbered_values(point.groups, doubles)
        rows = exp.to_table(GROUPS)
    for place, stage in enumerate(point.stages):
        query = _select([*([exp.Star()] if rows else []), *_aliased(stage)], rows)
        if place == 0 and point.match:
            query = query.where(point.match, copy=False)
        # The LIMIT keeps the engine from repeating a stage's work for each use of its columns.
        rows = query.limit(1, copy=False).subquery(PREFIX + "row", copy=False)
    distance = _squared_distance(point, [own(name) for name in centres])
    condition = sql(
        ":usable AND :owner = :own_group", usable=point.usable, owner=own("owner"), own_group=own("group")
    )
    distances = _select([own("place"), own("label"), own("limit"), *_aliased({"d": distance})], rows).join(
        exp.to_table(_PROTOTYPES), condition if point.match else point.usable, copy=False
    )
    label = sql(
        f"CASE WHEN :d > :bound THEN {NOISE} ELSE :label END",
        d=own("d"),
        bound=own("limit"),
        label=own("label"),
    )
    nearest = _select([label], distances.subquery(PREFIX + "distances", copy=False))
    nearest = nearest.order_by(PREFIX + "d", PREFIX + "place", dialect=dialect, copy=False).limit(
        1, copy=False
    )
    everything = exp.Column(this=exp.Star(), table=exp.to_identifier(SOURCE))
    query = _select([everything, nearest.subquery(LABEL, copy=False)], table)
    for name, values in tables.items():
        query = query.with_(name, values, materialized=True, copy=False)
    return query


def _squared_distance(point: Point, prototype: Sequence[Sql]) -> Sql:
    """Not with exp.Pow, which older sqlglot writes for PostgreSQL as a - b ^ 2."""
    terms: list[Sql] = []
    for coordinate, centre in zip(point.coordinates, prototype, strict=True):
        term = exp.Anonymous(
            this="POWER", expressions=[exp.Sub(this=coordinate.copy(), expression=centre), number(2)]
        )
        terms.append(exp.Coalesce(this=term, expressions=[number(0)]) if point.may_lack_coordinates else term)
    return joined(exp.Add, terms)


def _has_reach(groups: Sequence[_Prototypes]) -> bool:
    return any(np.isfinite(each.reach).any() for each in groups)


def _select(columns: Sequence[Sql], rows: Sql | None) -> exp.Select:
    query = exp.Select(expressions=list(columns))
    return query.from_(rows, copy=False) if rows else query


def _aliased(stage: dict[str, Sql]) -> list[Sql]:
    return [exp.Alias(this=value, alias=exp.to_identifier(PREFIX + name)) for name, value in stage.items()]


def _values(columns: dict[str, list[Sql]], name: str, named: bool = True) -> Sql:
    rows = [exp.Tuple(expressions=list(row)) for row in zip(*columns.values(), strict=True)]
    names = [exp.to_identifier(PREFIX + each) for each in columns if named]
    return exp.Values(expressions=rows, alias=exp.TableAlias(this=exp.to_identifier(name), columns=names))


def _numbered_values(columns: dict[str, list[Sql]], doubles: Sequence[str]) -> exp.Select:
    """SQLite cannot name the columns of VALUES, but it numbers them as PostgreSQL does."""
    numbered: dict[str, Sql] = {name: exp.column(f"column{k + 1}") for k, name in enumerate(columns)}
    numbered |= {name: sql("CAST(:x AS DOUBLE)", x=numbered[name]) for name in doubles}
    return _select(_aliased(numbered), _values(columns, PREFIX + "values", named=False))
