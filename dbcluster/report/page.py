"""Fills the page's template."""

import tomllib
from collections import Counter
from collections.abc import Collection, Iterable
from importlib.resources import files
from itertools import groupby
from operator import itemgetter

import numpy as np
from jinja2 import Environment, StrictUndefined

from dbcluster.explain.verdict import is_verdict
from dbcluster.features.space import Space, number_names
from dbcluster.options import folded
from dbcluster.report import plots, style
from dbcluster.report.findings import LISTED, Detail, Findings, Group
from dbcluster.report.projection import flat_view
from dbcluster.report.sample import Record
from dbcluster.summaries import Summaries

FEATURE_COLUMNS = 6
OPEN_CLUSTERS = 8  # of more, each is folded to one line
GOOD_RULE = 0.8  # a rule with less precision or recall is marked as a poor fit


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
        open_clusters=OPEN_CLUSTERS,
        good_rule=GOOD_RULE,
    )


def _section(group: Group, detail: Detail, dates: Collection[str]) -> Record:
    model, space, clusters = detail.model, detail.model.digest.space, detail.clusters[:LISTED]
    view, silhouette = flat_view(detail.cloud, space), group.value("silhouette")
    unit = "weight" if detail.weighted else "rows"
    pictures = {
        "clusters": plots.picture((6.6, 4.7), plots.clusters, view, dates),
        "narrow clusters": plots.picture((3.6, 3.6), plots.clusters, view, dates),
    }
    if clusters:
        pictures["sizes"] = plots.picture((3.9, 1.9), plots.sizes, clusters, unit)
    if silhouette is not None:
        pictures["silhouettes"] = plots.picture((3.9, 1.9), plots.silhouettes, clusters, silhouette)
    if len(model.clustering.hierarchy.height):
        pictures["dendrogram"] = plots.picture((6.6, 2.9), plots.dendrogram, model)
        pictures["narrow dendrogram"] = plots.picture((3.6, 2.6), plots.dendrogram, model)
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
        "columns_left_out": len(numbers) < len(number_names(space.features))
        or len(categories) > FEATURE_COLUMNS,
        "means": [_means(detail, k, folded(name) in dates) for k, name in numbers.items()],
        "notes": model.notes,
        "verdict": next(filter(is_verdict, model.notes), None),
        "sample": detail.sample,
        "shown": detail.shown,
        "example_width": _example_width(detail),
        "clusters": [
            profile
            | {"common": _common_values(profile)}
            | _explained(detail, profile, numbers.values(), dates)
            for profile in clusters
        ],
    }


def _explained(detail: Detail, profile: Record, numbers: Iterable[str], dates: Collection[str]) -> Record:
    """The cluster's explanation, and a box from quartile to quartile for each of the numbers."""
    if not (detail.sample and (explanation := detail.sample.explanations.get(profile["cluster_id"]))):
        return {"explanation": None}
    quartiles, boxes = {folded(each["feature"]): each for each in explanation["quartiles"]}, []
    # The numbers that set this cluster apart come before those that set most clusters apart.
    named = [each["feature"] for each in explanation["quartiles"] if each["feature"] in explanation["name"]]
    wanted = list(dict.fromkeys(map(folded, (*named, *numbers))))[:FEATURE_COLUMNS]
    for name in [each["feature"] for each in explanation["quartiles"] if folded(each["feature"]) in wanted]:
        own, everyone = quartiles[folded(name)], detail.sample.sorted_values.get(folded(name), ())
        if own["median"] is not None and len(everyone):
            values = own["q1"], own["median"], own["q3"]
            first, last = (
                100 * np.searchsorted(everyone, values, side) / len(everyone) for side in ("left", "right")
            )
            shown = style.moment if folded(name) in dates else style.measure
            spread = float(np.subtract(*np.quantile(everyone, [0.75, 0.25])) or np.std(everyone))
            texts = [shown(value, spread) for value in values]
            boxes.append({"name": name, "texts": texts, "places": (first[0], (first + last)[1] / 2, last[2])})
    return {"explanation": explanation, "boxes": boxes}


def _example_width(detail: Detail) -> int:
    """Roughly the pixels that a table of examples needs. Long texts wrap, and headings do at underscores."""
    explanations = detail.sample.explanations.values() if detail.sample else ()
    rows = [row for explanation in explanations for row in explanation["examples"]]
    columns = zip(detail.shown, *rows, strict=True)
    lengths = (max(len(text or "") for text in (*name.split("_"), *values)) for name, *values in columns)
    return sum(20 + 8 * min(length, 24) for length in lengths)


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
    space, summaries = detail.model.digest.space, detail.model.digest.summaries
    if space.logs or space.metric == "haversine":
        summaries = Summaries.of_rows(space.original(summaries.mean), summaries.weight)
    spread = float(summaries.along([dimension]).total().radius[0])
    means = [profile["centroid"][dimension] for profile in detail.clusters]
    overall = sum(profile["share"] * mean for profile, mean in zip(detail.clusters, means, strict=True))
    shown = style.moment if is_date else style.measure
    return [(shown(mean, spread), (mean - overall) / spread if spread else 0.0) for mean in means[:LISTED]]


def _common_values(profile: Record) -> dict[str, list[Record]]:
    return {name: list(values) for name, values in groupby(profile["common_values"], itemgetter("feature"))}
