"""Reads what a report shows from a batch job's outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import duckdb
import pyarrow as pa

from dbcluster.db.names import identifier
from dbcluster.db.types import carried_as, sql_column, sql_type
from dbcluster.errors import ClusterError
from dbcluster.ingest.selection import OUTPUTS, Selection, select_for
from dbcluster.model import Model
from dbcluster.model.serialise import check_table, from_rows
from dbcluster.model.shapes import METRIC, PROFILE
from dbcluster.model.stored import Key
from dbcluster.options import folded
from dbcluster.report.sample import Cloud, Record, Sample, study

DETAILED_GROUPS = 6
LISTED = 200  # clusters, or groups
SAMPLE_ROWS, SAMPLE_VALUES = 50_000, 2_000_000
SHOWN_COLUMNS = 6  # of the features in an example, and as many of the other columns


@dataclass(frozen=True)
class Outputs:
    """SQL, as it stands after FROM."""

    rows: str
    model: str
    clusters: str
    metrics: str
    source: str | None = None  # that the rows came from


@dataclass(frozen=True)
class Detail:
    model: Model
    clusters: list[Record]  # rows of cluster_profile, largest first
    weighted: bool  # whether sizes are sums of a weight column
    sample: Sample | None = None
    shown: Sequence[str] = ()  # the columns of the examples

    @property
    def cloud(self) -> Cloud:
        if self.sample:
            return self.sample.cloud
        summaries = self.model.digest.summaries
        return Cloud(summaries.mean, self.model.clustering.labels, summaries.weight)


@dataclass(eq=False)
class Group:
    key: Key
    metrics: dict[str, Record] = field(default_factory=dict)
    n_clusters: int = 0
    detail: Detail | None = None

    @property
    def rows(self) -> int:
        return max(metric["rows_used"] or 0 for metric in self.metrics.values())

    def value(self, metric: str) -> float | None:
        return self.metrics.get(metric, {}).get("value")


@dataclass(frozen=True)
class Findings:
    group_by: Sequence[str]
    groups: list[Group]  # largest first; a table without groups is one
    dates: frozenset[str]  # the columns, folded, whose numbers are seconds since 1970


def read_findings(con: duckdb.DuckDBPyConnection, outputs: Outputs) -> Findings:
    try:
        return _Reader(con, outputs).findings()
    except (duckdb.CatalogException, duckdb.BinderException, duckdb.IOException) as error:
        raise ClusterError(
            "A report needs the labelled rows, the model, the clusters and the metrics as `dbcluster label` "
            f"wrote them. {str(error).splitlines()[0]}"
        ) from error


class _Reader:
    def __init__(self, con: duckdb.DuckDBPyConnection, outputs: Outputs) -> None:
        self._con, self._outputs = con, outputs
        check_table(self._table(f"FROM {outputs.model} LIMIT 0"))
        first = self._table(f"SELECT group_by FROM {outputs.model} LIMIT 1")
        self._group_by: list[str] = first["group_by"][0].as_py() if len(first) else []
        # Keys are compared as text, which is the same in a table and in a file of any format.
        texts = [f"{identifier(name)}::VARCHAR" for name in self._group_by]
        self._key = f"[{', '.join(texts)}]::VARCHAR[]"
        self._in_group = " AND ".join(f"{text} IS NOT DISTINCT FROM ?" for text in texts) or "true"
        self._columns = {
            rows: [
                sql_column(name, kind) for name, kind, *_ in con.execute(f"DESCRIBE FROM {rows}").fetchall()
            ]
            for rows in (outputs.rows, outputs.source)
            if rows
        }

    def findings(self) -> Findings:
        groups = self._groups()
        detailed = [group for group in groups if group.n_clusters or not self._group_by][:DETAILED_GROUPS]
        for group in detailed:
            group.detail = self._detail(group)
        columns = chain.from_iterable(self._columns.values())
        dates = [folded(each.name) for each in columns if each.type.startswith(("DATE", "TIMESTAMP"))]
        return Findings(self._group_by, groups, frozenset(dates))

    def _groups(self) -> list[Group]:
        groups: dict[Key, Group] = {}
        query = f"SELECT {self._key} AS key, {_typed(METRIC)} FROM {self._outputs.metrics}"
        for metric in self._table(query).to_pylist():
            key = tuple(metric["key"])
            groups.setdefault(key, Group(key)).metrics[metric["metric"]] = metric
        query = f"SELECT {self._key}, count(*) FROM {self._outputs.clusters} GROUP BY 1"
        counts = {tuple(key): count for key, count in self._con.execute(query).fetchall()}
        for key, group in groups.items():
            group.n_clusters = counts.get(key, 0)
        return sorted(groups.values(), key=lambda group: -group.rows)

    def _detail(self, group: Group) -> Detail | None:
        stored = from_rows(self._table(f"FROM {self._outputs.model} WHERE {self._in_group}", group.key))
        if not stored or not stored[0].model.digest.n_rows:
            return None
        model = stored[0].model
        clusters = self._table(
            f"SELECT cluster_id::INTEGER AS cluster_id, {_typed(PROFILE)} FROM {self._outputs.clusters} "
            f"WHERE {self._in_group} ORDER BY size DESC, cluster_id",
            group.key,
        )
        numeric = [feature.name for feature in model.digest.space.features if feature.width]
        if len(clusters) and [*map(folded, clusters["features"][0].as_py())] != [*map(folded, numeric)]:
            raise ClusterError("The clusters were profiled on other features than the model's. Label anew.")
        detail = Detail(model, clusters.to_pylist(), bool(stored[0].weight))
        for rows, columns in self._columns.items():
            weight = next(
                (each.name for each in columns if folded(each.name) == folded(stored[0].weight or "")), None
            )
            try:
                selection = replace(select_for(stored, columns, weight), group_by=())
            except ClusterError:
                continue  # the features were not kept beside the label
            return self._with_sample(detail, rows, selection, group.key)
        return detail

    def _with_sample(self, detail: Detail, rows: str, selection: Selection, key: Key) -> Detail:
        size = min(max(SAMPLE_VALUES // len(detail.model.digest.space.scale), 1000), SAMPLE_ROWS)
        # Examples show no column that the job was told to leave out, other than features.
        kept = {folded(each.name) for each in self._columns[self._outputs.rows]}
        kept -= {*OUTPUTS, *map(folded, self._group_by)}
        plain = [each for each in self._columns[rows] if each.is_plain]
        features = [each for each in plain if each in selection.features][:SHOWN_COLUMNS]
        others = [each for each in plain if each not in selection.features and folded(each.name) in kept]
        shown = [each for each in plain if each in (*features, *others[:SHOWN_COLUMNS])]
        types = {each.name: carried_as(each) for each in (*shown, *selection.columns)}
        values = ", ".join(
            f"{identifier(name)}::{kind} AS {identifier(name)}" for name, kind in types.items()
        )
        table = self._table(
            f"FROM (SELECT {values} FROM {rows} WHERE {self._in_group}) "
            f"USING SAMPLE reservoir({size} ROWS) REPEATABLE (0)",
            key,
        )
        if not len(table):
            return detail
        names, listed = (
            [each.name for each in shown],
            [each["cluster_id"] for each in detail.clusters[:LISTED]],
        )
        return replace(detail, sample=study(table, selection, detail.model, names, listed), shown=names)

    def _table(self, query: str, parameters: Key = ()) -> pa.Table:
        return self._con.sql(query, params=parameters).to_arrow_table()


def _typed(shape: pa.StructType) -> str:
    """The columns of a result in their own types, which a CSV file does not keep."""
    return ", ".join(f'"{field.name}"::{sql_type(field.type)} AS "{field.name}"' for field in shape)
