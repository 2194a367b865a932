"""Every option's default, limit and validation. Imports nothing heavy, so the command line starts at once."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, fields
from decimal import Decimal
from numbers import Real
from typing import Any

from dbcluster.errors import ClusterError

GRAPH_METHODS = ("chameleon", "karypis", "shatovska", "rock")
METHODS = (*GRAPH_METHODS, "ward", "single", "complete", "average", "cure", "kmeans")
METRICS = ("euclidean", "cosine")

MAX_DIMENSIONS = 8192
MIN_SUMMARIES, MAX_SUMMARIES = 8, 1_000_000
MAX_CELLS = 2**26  # summaries times dimensions: a gigabyte of model
MAX_NEIGHBORS = 200


@dataclass(frozen=True)
class Options:
    """How to cluster. None leaves the choice to the data."""

    threshold: float | None = None
    n_clusters: int | None = None
    method: str = "chameleon"
    max_summaries: int | None = None
    standardize: bool | None = None
    metric: str = "euclidean"
    n_neighbors: int | None = None
    noise: bool = False

    @classmethod
    def given(cls, **values: Any) -> Options:
        """Options from a front end, where None stands for the default."""
        if unknown := sorted(values.keys() - {field.name for field in fields(cls)}):
            known = ", ".join(field.name for field in (*fields(cls), *fields(Roles)[:3]))
            raise ClusterError(f"There is no option {unknown[0]}. The options are {known}.")
        return cls(**{name: value for name, value in values.items() if value is not None})

    def __post_init__(self) -> None:
        checked = {
            "threshold": _threshold(self.threshold),
            "n_clusters": _whole("n_clusters", self.n_clusters, 1, MAX_SUMMARIES),
            "method": _choice("method", self.method, METHODS),
            "max_summaries": _whole("max_summaries", self.max_summaries, MIN_SUMMARIES, MAX_SUMMARIES),
            "standardize": _switch("standardize", self.standardize),
            "metric": _choice("metric", self.metric, METRICS),
            "n_neighbors": _whole("n_neighbors", self.n_neighbors, 1, MAX_NEIGHBORS),
            "noise": _switch("noise", self.noise),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if self.metric == "cosine" and self.standardize:
            raise ClusterError("standardize would change the angles that metric 'cosine' measures. Drop one.")
        if self.n_clusters and self.max_summaries and self.n_clusters > self.max_summaries:
            raise ClusterError(
                f"n_clusters ({self.n_clusters}) is over max_summaries ({self.max_summaries}). "
                "Raise max_summaries."
            )

    def budget(self, dimensions: int) -> int:
        """The most summaries to keep. Wide rows get fewer by default, since each costs more."""
        if dimensions > MAX_DIMENSIONS:
            raise ClusterError(
                f"The features have {dimensions:,} dimensions, and the limit is {MAX_DIMENSIONS:,}. "
                "Name fewer features, or reduce the vectors first."
            )
        default = 8000 if dimensions <= 4 else 4000 if dimensions <= 32 else 2000
        budget = self.max_summaries or min(max(default, 4 * (self.n_clusters or 0)), MAX_SUMMARIES)
        if budget * dimensions > MAX_CELLS:
            raise ClusterError(
                f"max_summaries times the dimensions is limited to {MAX_CELLS:,}. "
                f"With {dimensions:,} dimensions, set max_summaries to {MAX_CELLS // dimensions:,} or less."
            )
        return budget


@dataclass(frozen=True)
class Roles:
    """The options that name columns."""

    features: tuple[str, ...] | None = None
    weight: str | None = None
    group_by: tuple[str, ...] = ()
    label: str | None = None
    truth: str | None = None

    def __post_init__(self) -> None:
        if self.features is not None:
            object.__setattr__(self, "features", _names("features", self.features))
            if not self.features:
                raise ClusterError("features is empty. Name at least one column, or leave the option out.")
        object.__setattr__(
            self, "group_by", _names("group_by", () if self.group_by is None else self.group_by)
        )
        for option in "weight", "label", "truth":
            if not isinstance(value := getattr(self, option), str | None):
                raise ClusterError(f"{option} must be a column's name in single quotes, not {value!r}.")

    @property
    def others(self) -> tuple[str, ...]:
        """The named columns that are not features."""
        return (*self.group_by, *(name for name in (self.weight, self.label, self.truth) if name is not None))


def split_options(**values: Any) -> tuple[Options, Roles]:
    """Validate a front end's keyword options."""
    roles = {field.name: values.pop(field.name) for field in fields(Roles) if field.name in values}
    return Options.given(**values), Roles(**roles)


def folded(name: str) -> str:
    return name.encode().lower().decode()  # DuckDB ignores the case of ASCII letters only


def _is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool) and math.isfinite(value)


def _threshold(value: Any) -> float | None:
    if value is not None and not (_is_number(value) and 0 <= value < 1e150):
        raise ClusterError(f"threshold must be a finite number, 0 or more, not {_shown(value)}.")
    return None if value is None else float(value)


def _whole(option: str, value: Any, least: int, most: int) -> int | None:
    if value is not None and not (_is_number(value) and value == int(value) and least <= value <= most):
        raise ClusterError(f"{option} must be a whole number from {least} to {most:,}, not {_shown(value)}.")
    return None if value is None else int(value)


def _choice(option: str, value: Any, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value.lower() not in choices:
        raise ClusterError(f"{option} must be one of {', '.join(map(repr, choices))}, not {_shown(value)}.")
    return value.lower()


def _switch(option: str, value: Any) -> bool | None:
    if value not in (None, True, False):
        raise ClusterError(f"{option} must be true or false, not {_shown(value)}.")
    return None if value is None else bool(value)


def _names(option: str, value: Any) -> tuple[str, ...]:
    names = (value,) if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise ClusterError(
            f"{option} must be a list of column names, such as ['x', 'y'], not {_shown(value)}."
        )
    counts = Counter(map(folded, names))
    if twice := [name for name in names if counts[folded(name)] > 1]:
        raise ClusterError(f'{option} names "{twice[0]}" twice.')
    return tuple(names)


def _shown(value: Any) -> str:
    return repr(value) if isinstance(value, str) else str(value)
