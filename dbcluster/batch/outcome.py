"""What a finished job tells its caller."""

from __future__ import annotations

import io
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from dbcluster.explain.verdict import VERDICT, is_verdict
from dbcluster.model.stored import StoredModel, shared_features

MOST_CLUSTERS, MOST_GROUPS, MOST_NOTES = 20, 5, 10  # that are printed


@dataclass(frozen=True, repr=False)
class Summary:
    outputs: dict[str, str]  # the names of the rows, model, clusters and metrics
    features: list[str]
    scaling: str
    method: str
    group_by: list[str]
    notes: list[str]  # of the models, each once, with the verdicts last
    n_rows: int  # that were written
    n_skipped: int  # written with a NULL label
    n_noise: int
    n_clusters: int  # that have rows, over all groups
    clusters: list[dict[str, Any]]  # the rows of those two outputs
    metrics: list[dict[str, Any]]
    seconds: dict[str, float]  # for each phase

    @classmethod
    def of(
        cls,
        outputs: dict[str, str],
        stored: Sequence[StoredModel],
        group_by: list[str],
        clusters: list[dict[str, Any]],
        metrics: list[dict[str, Any]],
        seconds: dict[str, float],
    ) -> Summary:
        def total(metric: str, column: str = "value") -> int:
            return int(sum(row[column] for row in metrics if row["metric"] == metric))

        return cls(
            outputs=outputs,
            features=[feature.name for feature in shared_features(stored)[0]],
            scaling=_scaling(stored),
            method=stored[0].model.options.method,
            group_by=group_by,
            notes=_notes(stored),
            n_rows=total("unlabelled_rows", "rows_used"),
            n_skipped=total("unlabelled_rows"),
            n_noise=total("noise_rows"),
            n_clusters=len(clusters),
            clusters=clusters,
            metrics=metrics,
            seconds=seconds,
        )

    def to_json(self) -> str:
        plain = json.loads(json.dumps(asdict(self), default=str), parse_constant=lambda _: None)
        return json.dumps(plain, indent=2)

    def __rich__(self) -> Group:
        facts = Table.grid(padding=(0, 2))
        facts.add_column(style="bold", no_wrap=True)
        facts.add_column(overflow="fold")
        noise = f", {self.n_noise:,} noise" if self.n_noise else ""
        cause = "a feature is missing" + (", or the model lacks the group" if self.group_by else "")
        skipped = f"{self.n_skipped:,} skipped" + (f" (no label: {cause})" if self.n_skipped else "")
        for name, value in {
            "Features": ", ".join(self.features),
            "Scaling": self.scaling,
            "Groups": ", ".join(self.group_by),
            "Rows": f"{self.n_rows:,} written{noise}, {skipped}",
            "Clusters": f"{self.n_clusters:,}, by {self.method}",
            "Outputs": ", ".join(self.outputs.values()),
        }.items():
            if value:
                facts.add_row(name, Text(printable(value)))
        remarks = [note for note in self.notes if not is_verdict(note)]
        if (more := len(remarks) - MOST_NOTES) > 0:
            remarks[MOST_NOTES:] = [f"{more:,} more are in {self.outputs['model']}."]
        for place, note in enumerate(remarks):
            facts.add_row("" if place else "Notes", Text(printable(note)))
        for place, note in enumerate(filter(is_verdict, self.notes)):
            facts.add_row("" if place else "Verdict", Text(printable(note.removeprefix(VERDICT))))
        return Group(facts, "", self._clusters(), "", self._metrics()) if self.clusters else Group(facts)

    def __repr__(self) -> str:
        Console(file=(text := io.StringIO()), width=100, force_jupyter=False, color_system=None).print(self)
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())

    def _clusters(self) -> Table:
        truth = ["mostly", "purity"] if any(row["truth"] is not None for row in self.clusters) else []
        rows = [
            [
                *(row[name] for name in self.group_by),
                row["cluster_id"],
                round(row["size"]) if row["size"] >= 1 else row["size"],
                f"{row['share']:.1%}",
                row["silhouette"],
                *([row["truth"], row["purity"]] if truth else []),
                ", ".join(_trait(**trait) for trait in row["distinguishing"][:3]),
            ]
            for row in self.clusters[:MOST_CLUSTERS]
        ]
        header = [*self.group_by, "cluster_id", "size", "share", "silhouette", *truth, "stands out by"]
        table = _table(
            header, rows, len(self.clusters) - len(rows), f"clusters in {self.outputs['clusters']}"
        )
        table.columns[-1].justify, table.columns[-1].no_wrap = "left", False
        return table

    def _metrics(self) -> Table:
        groups: dict[str, dict[str, float | None]] = {}
        for row in self.metrics:
            if not row["metric"].endswith("_rows"):
                key = ", ".join(_cell(row[name]) for name in self.group_by) or "value"
                groups.setdefault(key, {})[row["metric"]] = row["value"]
        keys = list(groups)[:MOST_GROUPS]
        rows = [[metric, *(groups[key].get(metric) for key in keys)] for metric in groups[keys[0]]]
        table = _table(
            ["metric", *keys], rows, len(groups) - len(keys), f"groups in {self.outputs['metrics']}"
        )
        table.columns[0].justify = "left"
        return table


def printable(text: str) -> str:
    """Text from a table, without the control characters that a terminal would obey."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def _notes(stored: Sequence[StoredModel]) -> list[str]:
    """The most common first. One that holds for only some groups says for how many."""
    counts = Counter(note for each in stored for note in each.model.notes)
    return [
        note if count == len(stored) else f"{note} ({count:,} of {len(stored):,} groups)"
        for note, count in sorted(counts.most_common(), key=lambda pair: is_verdict(pair[0]))
    ]


def _scaling(stored: Sequence[StoredModel]) -> str:
    if stored[0].model.options.metric == "cosine":
        return "unit length (cosine)"
    standardized = sum(each.model.digest.space.standardized for each in stored)
    if 0 < standardized < len(stored):
        return f"standardized in {standardized:,} of {len(stored):,} groups"
    return "standardized" if standardized else "original units"


def _trait(feature: str, contrast: float) -> str:
    return f"{'high' if contrast > 0 else 'low'} {feature}"


def _table(header: list[str], rows: list[list[Any]], more: int, where: str) -> Table:
    caption = Text(printable(f"and {more:,} more {where}")) if more else None
    table = Table(box=None, pad_edge=False, caption=caption, caption_justify="left")
    for name in header:
        table.add_column(Text(printable(name)), justify="right", no_wrap=True, overflow="fold", max_width=24)
    table.columns[-1].max_width = None
    for row in rows:
        table.add_row(*(Text(printable(_cell(value))) for value in row))
    return table


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if 1e-3 <= abs(value) < 1e4 or not value else f"{value:.3g}"
    return "NULL" if value is None else f"{value:,}" if type(value) is int and value > 9999 else str(value)
