"""Fills the page's template."""

import tomllib
from collections import Counter
from collections.abc import Collection
from importlib.resources import files
from itertools import groupby
from operator import itemgetter

from jinja2 import Environment, StrictUndefined

from dbcluster.features.space import Space, number_names
from dbcluster.options import folded
from dbcluster.report import plots, style
from dbcluster.report.findings import Detail, Findings, Group, Record
from dbcluster.report.projection import flat_view

LISTED = 200  # clusters, or groups
FEATURE_COLUMNS = 6


def render(findings: Findings, title: str) -> str:
    environment = Environment(autoescape=True, undefined=StrictUndefined, lstrip_blocks=True)
    environment.filters |= {
        each.__name__: each
        for each in (style.colour, style.measure, style.number, style.percent, style.score)
    }
    folder = files("dbcluster.report")
    return environment.from_string((folder / "page.html").read_text("utf-8")).render(
        title=title,
        stylesheet=(folder / "page.css").read_text("utf-8"),
        findings=findings,
        sections=[_section(group, group.detail, findings.dates) for group in findings.groups if group.detail],
        guide=tomllib.loads((folder / "metrics.toml").read_text("utf-8")),
        listed=LISTED,
    )


def _section(group: Group, detail: Detail, dates: Collection[str]) -> Record:
    model, space, clusters = detail.model, detail.model.digest.space, detail.clusters[:LISTED]
    view, silhouette = flat_view(detail.cloud, space), group.value("silhouette")
    unit = "weight" if detail.weighted else "rows"
    pictures = {"clusters": plots.picture((6.6, 4.7), plots.clusters, view, dates)}
    if clusters:
        pictures["sizes"] = plots.picture((3.9, 1.9), plots.sizes, clusters, unit)
    if silhouette is not None:
        pictures["silhouettes"] = plots.picture((3.9, 1.9), plots.silhouettes, clusters, silhouette)
    if len(model.clustering.hierarchy.height):
        pictures["dendrogram"] = plots.picture((6.6, 2.9), plots.dendrogram, model)
        pictures["elbow"] = plots.picture((3.9, 2.9), plots.elbow, model)
    numbers = _telling_numbers(space, clusters)
    categories = [feature.name for feature in space.features if feature.kind == "category"]
    return {
        "group": group,
        "model": model,
        "cloud": detail.cloud,
        "view": view,
        "unit": unit,
        "pictures": pictures,
        "numbers": list(numbers.values()),
        "categories": categories[:FEATURE_COLUMNS],
        "columns_left_out": len(numbers) < space.numbers or len(categories) > FEATURE_COLUMNS,
        "means": [_means(detail, k, folded(name) in dates) for k, name in numbers.items()],
        "clusters": [profile | {"common": _common_values(profile)} for profile in clusters],
    }


def _telling_numbers(space: Space, clusters: list[Record]) -> dict[int, str]:
    """The dimensions whose means get a column: the scalars that set most rows apart, or a short vector."""
    names = number_names(space.features)
    scalars = {feature.name for feature in space.features if feature.kind == "number"}
    strength: Counter[str] = Counter()
    for profile in clusters:
        strength.update(
            {each["feature"]: profile["share"] * each["contrast"] ** 2 for each in profile["distinguishing"]}
        )
    places = [k for k, name in enumerate(names) if name in scalars or len(names) <= FEATURE_COLUMNS]
    strongest = sorted(places, key=lambda k: -strength[names[k]])[:FEATURE_COLUMNS]
    return {k: names[k] for k in sorted(strongest)}


def _means(detail: Detail, dimension: int, is_date: bool) -> list[tuple[str, float]]:
    """Each cluster's mean as text, and its distance from the overall mean in standard deviations."""
    spread = float(detail.model.digest.summaries.along([dimension]).total().radius[0])
    means = [profile["centroid"][dimension] for profile in detail.clusters]
    overall = sum(profile["share"] * mean for profile, mean in zip(detail.clusters, means, strict=True))
    shown = style.moment if is_date else style.measure
    return [(shown(mean, spread), (mean - overall) / spread if spread else 0.0) for mean in means[:LISTED]]


def _common_values(profile: Record) -> dict[str, list[Record]]:
    return {name: list(values) for name, values in groupby(profile["common_values"], itemgetter("feature"))}
