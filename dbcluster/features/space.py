"""The space in which rows are clustered."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Literal

import numpy as np

from dbcluster.arrays import Floats
from dbcluster.summaries import Summaries

Category = tuple[str, str | None]  # a feature's name, and one of its values
Levels = Mapping[str, tuple[float, ...]]  # by feature name: the sorted values of a flag, rating or year


@dataclass(frozen=True)
class Feature:
    name: str
    kind: Literal["number", "vector", "category"] = "number"
    width: int = 1  # a vector's length; 0 for a category, whose values are dimensions of their own
    decimal_mark: str = "."  # how to read "1,234" where numbers arrive as text

    def __str__(self) -> str:
        detail = {"number": "", "vector": f" ({self.width} elements)", "category": " (categories)"}[self.kind]
        return f'"{self.name}"{detail}'


@dataclass(frozen=True)
class Space:
    """The dimensions are the numbers and vector elements in the features' order, and then the categories."""

    features: tuple[Feature, ...]
    categories: tuple[Category, ...]
    scale: Floats  # distances are Euclidean once each dimension is divided by its scale
    standardized: bool
    metric: str
    levels: Levels = field(default_factory=dict)  # kept for updates, since summaries blur them

    @property
    def numbers(self) -> int:
        """How many dimensions come before the categories."""
        return len(self.scale) - len(self.categories)

    @property
    def scalars(self) -> list[int]:
        """The dimensions that are columns of their own."""
        ends = accumulate(feature.width for feature in self.features)
        return [end - 1 for end, feature in zip(ends, self.features, strict=True) if feature.kind == "number"]

    @property
    def category_scale(self) -> float:
        return float(self.scale[-1]) if self.categories else 1.0

    def with_categories(self, categories: Sequence[Category]) -> Space:
        if not categories:
            return self
        scale = np.append(self.scale[: self.numbers], np.full(len(categories), self.category_scale))
        return replace(self, categories=tuple(categories), scale=scale)

    @property
    def dimension_names(self) -> list[str]:
        values = [f"{name}={'NULL' if value is None else value}" for name, value in self.categories]
        return number_names(self.features) + values


def number_names(features: Sequence[Feature]) -> list[str]:
    return [
        f"{feature.name}[{element + 1}]" if feature.kind == "vector" else feature.name
        for feature in features
        for element in range(feature.width)
    ]


def in_order(categories: Sequence[Category], features: Sequence[Feature]) -> list[Category]:
    """Feature by feature, each with its values sorted and NULL last."""
    place = {feature.name: i for i, feature in enumerate(features)}
    return sorted(
        categories, key=lambda category: (place[category[0]], category[1] is None, category[1] or "")
    )


def moved(summaries: Summaries, source: Space, target: Space) -> Summaries:
    """The summaries in a space with the same numbers, and the same categories or more, in any order."""
    if not target.categories:
        return summaries
    place = {category: source.numbers + i for i, category in enumerate(source.categories)}
    columns = [*range(source.numbers), *(place.get(category, -1) for category in target.categories)]
    return summaries.widened(len(source.scale) + 1).along(columns)
