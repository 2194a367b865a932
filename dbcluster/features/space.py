"""The space in which rows are clustered."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import Literal

import numpy as np

from dbcluster.arrays import Floats
from dbcluster.features.amounts import logged, unlogged
from dbcluster.features.sphere import AXES, in_degrees
from dbcluster.summaries import Summaries

UNSEEN = "\0unseen"  # stands for any value of a category that a model has not met

Category = tuple[str, str | None]  # a feature's name, and one of its values
Levels = Mapping[str, tuple[float, ...]]  # by feature name: the sorted values of a flag, rating or year


@dataclass(frozen=True)
class Feature:
    name: str
    kind: Literal["number", "vector", "point", "category"] = "number"
    width: int = 1  # a vector's length, or a point's 2; 0 for a category, whose values are dimensions
    decimal_mark: str = "."  # how to read "1,234" where numbers arrive as text
    degrees: bool = False  # whether its name and range, or its CRS, show a place on the globe
    # For exports, which may not see the source. A timestamp can also be a date.
    stored_as: Literal["number", "boolean", "timestamp", "time", "text"] = field(
        default="number", compare=False
    )

    def __str__(self) -> str:
        details = {"vector": f" ({self.width} elements)", "point": " (points)", "category": " (categories)"}
        return f'"{self.name}"{details.get(self.kind, "")}'


@dataclass(frozen=True)
class Space:
    """The dimensions are the numbers and vector elements in the features' order, and then the categories.

    On the globe, three dimensions stand for the two numbers.
    """

    features: tuple[Feature, ...]
    categories: tuple[Category, ...]
    scale: Floats  # distances are Euclidean once each dimension is divided by its scale
    standardized: bool
    metric: str
    logs: Mapping[str, float] = field(default_factory=dict)  # by feature name: the unit of its logarithm
    muted: tuple[str, ...] = ()  # the features whose scale is so large that they hardly count
    # These two are kept for updates, since summaries blur the levels and forget how the scales came about.
    levels: Levels = field(default_factory=dict)
    spreads: tuple[float, ...] = ()  # of each number, when the scales were chosen

    @classmethod
    def plain(cls, features: Sequence[Feature], metric: str) -> Space:
        """Without scales, and before any category is known."""
        numbers = len(AXES) if metric == "haversine" else sum(feature.width for feature in features)
        return cls(tuple(features), (), np.ones(numbers), False, metric)

    @property
    def numbers(self) -> int:
        """How many dimensions come before the categories."""
        return len(self.scale) - len(self.categories)

    @cached_property
    def log_columns(self) -> dict[int, float]:
        """The units of the logarithms, by dimension."""
        column = columns_of(self.features) if self.logs else {}
        return {column[name]: unit for name, unit in self.logs.items()}

    @property
    def dimension_names(self) -> list[str]:
        values = [f"{name}={'NULL' if value is None else value}" for name, value in self.categories]
        return list(AXES) if self.metric == "haversine" else number_names(self.features) + values

    @property
    def counted(self) -> list[int]:
        """The dimensions of the features that are not muted."""
        owners = [each.name for each in self.features for _ in range(each.width)] if self.muted else []
        owners += [name for name, _ in self.categories]
        return [k for k in range(len(self.scale)) if not self.muted or owners[k] not in self.muted]

    def with_categories(self, categories: Sequence[Category]) -> Space:
        """A new value gets the scale of its feature's others."""
        if not categories or tuple(categories) == self.categories:
            return self
        known = dict(zip((name for name, _ in self.categories), self.scale[self.numbers :], strict=True))
        scale = np.append(self.scale[: self.numbers], [known.get(name, 1.0) for name, _ in categories])
        return replace(self, categories=tuple(categories), scale=scale)

    def original(self, points: Floats) -> Floats:
        """The points with their numbers in the features' own units."""
        if self.metric == "haversine":
            return in_degrees(points, self.features)
        if self.logs and self.metric != "cosine":
            points = points.astype(np.float64)
            for column, unit in self.log_columns.items():
                points[:, column] = unlogged(points[:, column], unit)
        return points


def number_names(features: Sequence[Feature]) -> list[str]:
    patterns = {"vector": "{0}[{1}]", "point": "{0}.{2}"}
    return [
        patterns.get(feature.kind, "{0}").format(feature.name, element + 1, AXES[element % 2])
        for feature in features
        for element in range(feature.width)
    ]


def columns_of(features: Sequence[Feature]) -> dict[str, int]:
    """Where each feature's numbers start."""
    starts = accumulate((feature.width for feature in features), initial=0)
    return {feature.name: start for feature, start in zip(features, starts, strict=False)}


def in_order(categories: Sequence[Category], features: Sequence[Feature]) -> list[Category]:
    """Feature by feature, each with its values sorted and NULL last."""
    place = {feature.name: i for i, feature in enumerate(features)}
    return sorted(
        categories, key=lambda category: (place[category[0]], category[1] is None, category[1] or "")
    )


def moved(summaries: Summaries, source: Space, target: Space) -> Summaries:
    """The summaries in a space with the same numbers, and the same categories or more, in any order."""
    if source.logs != target.logs and source.metric != "cosine":
        summaries = _with_other_logs(summaries, source.log_columns, target.log_columns)
    if not target.categories:
        return summaries
    place = {category: source.numbers + i for i, category in enumerate(source.categories)}
    columns = [*range(source.numbers), *(place.get(category, -1) for category in target.categories)]
    return summaries.widened(len(source.scale) + 1).along(columns)


def _with_other_logs(summaries: Summaries, old: dict[int, float], new: dict[int, float]) -> Summaries:
    """To first order: a mean moves as a row would, and the deviations stretch by the slope there."""
    mean, ssd = summaries.mean.copy(), summaries.ssd.copy()
    for column in old | new:
        if old.get(column) != new.get(column):
            values = unlogged(mean[:, column], old[column]) if column in old else mean[:, column]
            before, after = (np.abs(values) + units[column] if column in units else 1 for units in (old, new))
            ssd[:, column] *= (before / after) ** 2
            mean[:, column] = logged(values, new[column]) if column in new else values
    return Summaries(summaries.weight, mean, ssd)
