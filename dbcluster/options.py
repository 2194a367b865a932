"""Every option's default, limit and validation. Imports nothing heavy, so the command line starts at once."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

from dbcluster.errors import ClusterError, Option

GRAPH_METHODS = ("chameleon", "karypis", "shatovska", "rock")
METHODS = (*GRAPH_METHODS, "ward", "single", "complete", "average", "cure", "kmeans")
METRICS = ("euclidean", "cosine", "haversine")
EARTH_RADIUS = 6_371_008.8  # the mean, in metres

DIALECTS = ("duckdb", "postgres", "sqlite", "snowflake", "bigquery", "spark")

MAX_DIMENSIONS = 8192
MIN_SUMMARIES, MAX_SUMMARIES = 8, 1_000_000
MAX_CELLS = 2**26  # summaries times dimensions: a gigabyte of model
MAX_NEIGHBORS = 200

# What an option shapes. An assessment takes those of the space, and birch_recluster those of the clusters.
Stage = Literal["space", "summaries", "clusters"]


@dataclass(frozen=True)
class _Rule:
    expected: str
    accepts: Callable[[Any], bool]
    convert: Callable[[Any], Any]


def _is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool) and math.isfinite(value)


def _whole(least: int, most: int) -> _Rule:
    expected = f"a whole number from {least} to {most:,}"
    return _Rule(expected, lambda n: _is_number(n) and n == int(n) and least <= n <= most, int)


def _choice(choices: tuple[str, ...]) -> _Rule:
    expected = f"one of {', '.join(map(repr, choices))}"
    return _Rule(expected, lambda word: isinstance(word, str) and word.lower() in choices, str.lower)


_DISTANCE = _Rule("a finite number, 0 or more", lambda n: _is_number(n) and 0 <= n < 1e150, float)
_POSITIVE = _Rule("a finite number over 0", lambda n: _is_number(n) and 0 < n < 1e150, float)
_COLUMNS = _Rule(
    "a list of column names, such as ['spend']",
    lambda names: isinstance(names, str | list | tuple) and all(isinstance(name, str) for name in names),
    lambda names: _names("log_scale", names),
)
_SWITCH = _Rule("true or false", lambda value: value in (True, False), bool)


_PARAMETERS = {
    "n": (_whole(1, 100), 5),
    "explain": (_SWITCH, False),
    "dialect": (_choice(DIALECTS), DIALECTS[0]),
    "source": (_Rule("a table's name in single quotes", lambda name: isinstance(name, str), str), None),
}


def _option(stage: Stage, rule: _Rule, default: Any = None) -> Any:
    return field(default=default, metadata={"stage": stage, "rule": rule})


@dataclass(frozen=True)
class Options:
    """How to cluster. None leaves the choice to the data. Each field is also a parameter in SQL."""

    threshold: float | None = _option("summaries", _DISTANCE)
    n_clusters: int | None = _option("clusters", _whole(1, MAX_SUMMARIES))
    method: str = _option("clusters", _choice(METHODS), "chameleon")
    max_summaries: int | None = _option("summaries", _whole(MIN_SUMMARIES, MAX_SUMMARIES))
    standardize: bool | None = _option("space", _SWITCH)
    metric: str | None = _option("space", _choice(METRICS))
    n_neighbors: int | None = _option("clusters", _whole(1, MAX_NEIGHBORS))
    noise: bool = _option("clusters", _SWITCH, False)
    max_distance: float | None = _option("clusters", _POSITIVE)
    min_cluster_size: float | None = _option("clusters", _POSITIVE)
    log_scale: tuple[str, ...] | None = _option("space", _COLUMNS)
    missing: str = _option("space", _choice(("skip", "use")), "skip")

    @classmethod
    def names(cls, *stages: Stage) -> list[str]:
        """Of the options of these stages, or of all."""
        return [each.name for each in fields(cls) if not stages or each.metadata["stage"] in stages]

    @classmethod
    def given(cls, **values: Any) -> Options:
        """Options from a front end, where None stands for the default."""
        if unknown := sorted(values.keys() - set(cls.names())):
            known = ", ".join([*cls.names(), "features", "weight", "group_by"])
            raise ClusterError(f"There is no option {unknown[0]}. The options are {known}.")
        return cls(**{name: value for name, value in values.items() if value is not None})

    def __post_init__(self) -> None:
        for option in fields(self):
            if (value := getattr(self, option.name)) is not None:
                if not (rule := option.metadata["rule"]).accepts(value):
                    raise _refusal(option.name, rule.expected, value)
                object.__setattr__(self, option.name, rule.convert(value))
        if self.metric == "cosine" and self.standardize:
            cosine = Option("metric", "cosine")
            raise ClusterError(Option("standardize"), " would change the angles of ", cosine, ". Drop one.")
        if self.metric == "haversine" and (self.standardize or self.log_scale):
            other, globe = (
                Option("standardize" if self.standardize else "log_scale"),
                Option("metric", "haversine"),
            )
            raise ClusterError(other, " would distort the distances of ", globe, ". Drop one.")
        if self.max_distance and (self.n_clusters or self.method != Options.method):
            other = Option("n_clusters" if self.n_clusters else "method")
            raise ClusterError(
                Option("max_distance"), " decides the clusters by itself. Drop it or ", other, "."
            )
        if self.max_distance and (self.threshold or 0) > self.radius:
            raise ClusterError(
                Option("threshold"), " must be under ", Option("max_distance"), ". Leave it out."
            )
        if self.n_clusters and self.max_summaries and self.n_clusters > self.max_summaries:
            count, budget = Option("n_clusters"), Option("max_summaries")
            raise ClusterError(
                count,
                f" ({self.n_clusters}) is over ",
                budget,
                f" ({self.max_summaries}). Raise ",
                budget,
                ".",
            )

    @property
    def radius(self) -> float:
        """`max_distance` in the clustered space, where it is a chord: of an arc, or between unit vectors."""
        distance = self.max_distance or 0.0
        if self.metric == "haversine":
            return 2 * EARTH_RADIUS * math.sin(min(distance / EARTH_RADIUS, math.pi) / 2)
        return math.sqrt(2 * distance) if self.metric == "cosine" else distance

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
                f"Summaries times dimensions are limited to {MAX_CELLS:,}. "
                f"With {dimensions:,} dimensions, set ",
                Option("max_summaries"),
                f" to {MAX_CELLS // dimensions:,} or less.",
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
    describe: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.features is not None:
            object.__setattr__(self, "features", _names("features", self.features))
            if not self.features:
                problem = " is empty. Name at least one column, or leave the option out."
                raise ClusterError(Option("features"), problem)
        for option in "group_by", "describe":
            names = getattr(self, option)
            object.__setattr__(self, option, _names(option, () if names is None else names))
        for option in "weight", "label", "truth":
            if not isinstance(value := getattr(self, option), str | None):
                raise _refusal(option, "a column's name in single quotes", value)

    @property
    def others(self) -> tuple[str, ...]:
        """The named columns that are not features."""
        single = self.weight, self.label, self.truth
        return (*self.group_by, *self.describe, *(name for name in single if name is not None))


def checked_decay(value: Any) -> float:
    if value is not None and not (_is_number(value) and 0 < value <= 1):
        raise _refusal("decay", "a number over 0 and at most 1", value)
    return 1.0 if value is None else float(value)


def split_options(**values: Any) -> tuple[Options, Roles]:
    """Validate a front end's keyword options."""
    roles = {role.name: values.pop(role.name) for role in fields(Roles) if role.name in values}
    return Options.given(**values), Roles(**roles)


def parameter(name: str, value: Any) -> Any:
    """Validate a parameter that only one function has. None stands for its default."""
    rule, default = _PARAMETERS[name]
    if not rule.accepts(value := default if value is None else value):
        raise _refusal(name, rule.expected, value)
    return rule.convert(value)


def folded(name: str) -> str:
    return name.encode().lower().decode()  # DuckDB ignores the case of ASCII letters only


def listed(names: Iterable[str], most: int = 12) -> str:
    """Column names for a message."""
    quoted = [f'"{name}"' for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")


def _names(option: str, value: Any) -> tuple[str, ...]:
    names = (value,) if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise _refusal(option, "a list of column names, such as ['x', 'y']", value)
    counts = Counter(map(folded, names))
    if twice := [name for name in names if counts[folded(name)] > 1]:
        raise ClusterError(Option(option), f' names "{twice[0]}" twice.')
    return tuple(names)


def _refusal(option: str, expected: str, value: Any) -> ClusterError:
    shown = repr(value) if isinstance(value, str) else value
    return ClusterError(Option(option), f" must be {expected}, not {shown}.")
