"""What rules and names speak of: a column or a vector's element, cut at round values."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

import duckdb
import numpy as np
import pyarrow as pa
from sqlglot import exp

from dbcluster.arrays import Floats, Ints

QUANTILES = 256  # a rule may cut between any two of these
DIGIT_COST = 0.003  # what a rule must gain in F1 to be worth one more significant digit
_CALENDAR = ("Y", "M", "D", "h", "m", "s")  # numpy's units of time, the roundest first
_YEAR_1, _YEAR_9999 = -62_135_596_800, 253_370_764_800  # in seconds since 1970


@dataclass(frozen=True)
class Variable:
    """Its values are floats: NaN for NULL, seconds for dates and times, and places in `categories`."""

    name: str
    sql: str
    type: pa.DataType
    categories: tuple[str, ...] | None = None
    clustered: bool = True  # or else only described
    meaningful: bool = True  # an element of a long vector means nothing to a reader

    def text(self, value: float) -> str:
        if self.categories is not None:
            return self.categories[int(value)]
        if pa.types.is_temporal(self.type):
            moment = datetime(1970, 1, 1) + timedelta(seconds=min(max(value, _YEAR_1), _YEAR_9999))
            if pa.types.is_time(self.type):
                return moment.time().isoformat()
            return moment.isoformat(" ").removesuffix(" 00:00:00")
        return str(np.float32(value) if self.type == pa.float32() else value + 0.0).removesuffix(".0")

    def literal(self, value: float) -> str:
        text = self.text(value)
        if getattr(self.type, "tz", None):  # without an offset it would mean the reader's time zone
            text += "+00" if " " in text else " 00:00:00+00"
        is_bare = self.type == pa.bool_() or (self.categories is None and not pa.types.is_temporal(self.type))
        return text if is_bare else exp.Literal.string(text).sql("duckdb")


def column(name: str) -> str:
    """Quoted only where it must be, since people read it."""
    plain = re.fullmatch(r"[a-z_][a-z\d_]*", name, re.ASCII)
    if plain and duckdb.tokenize(name)[0][1] == duckdb.token_type.identifier:
        return name
    return exp.to_identifier(name, quoted=True).sql("duckdb")


@dataclass(frozen=True)
class Binned:
    """A variable's values in a sample. Bin 0 is NULL, and bin i + 2 starts at `cuts[i]`."""

    variable: Variable
    values: Floats
    bins: Ints
    cuts: Floats
    costs: Floats  # of each cut, by how far from round it is

    @classmethod
    def of(cls, variable: Variable, values: Floats, starts: Ints) -> Binned:
        """The sample is sorted by cluster, and `starts` is where each begins."""
        if variable.categories is not None:
            cuts = costs = np.arange(1.0, len(variable.categories))
        else:
            finite = np.where(np.isfinite(values), values, np.nan)
            ordered = np.sort(finite[~np.isnan(finite)])
            # The ends of each cluster put a cut into every gap, however few rows lie beside it.
            ends = np.fmin.reduceat(finite, starts), np.fmax.reduceat(finite, starts)
            marks = np.unique(np.concatenate([ordered[:: len(ordered) // QUANTILES or 1], *ends]))
            marks = marks[~np.isnan(marks)]
            if np.inf in values:  # a last cut parts the infinite values from the rest
                marks = np.append(marks, marks[-1:] + np.abs(marks[-1:]) + 1)
            cuts, costs = round_values(marks[:-1], marks[1:], variable.type)
        bins = np.where(np.isnan(values), 0, np.searchsorted(cuts, values, "right") + 1)
        return cls(variable, values, bins.astype(np.int32), cuts, costs)

    @property
    def width(self) -> int:
        return len(self.cuts) + 2

    def histogram(self, rows: slice, weight: Floats) -> Floats:
        return np.bincount(self.bins[rows], weight[rows], self.width).astype(np.float64)

    def __getitem__(self, rows: Ints) -> Binned:
        return Binned(self.variable, self.values[rows], self.bins[rows], self.cuts, self.costs)


def round_values(low: Floats, high: Floats, kind: pa.DataType) -> tuple[Floats, Floats]:
    """The roundest value above `low` and up to `high`, and its cost, for each interval that has one."""
    temporal = pa.types.is_temporal(kind)
    tried = _round_moments(low, high) if temporal else _round_numbers(low, high)
    if kind == pa.float32():  # DuckDB compares in the column's precision
        tried = tried.astype(np.float32).astype(np.float64)
    fits = (low < tried) & (tried <= high)
    level, found = fits.argmax(axis=0), fits.any(axis=0)
    values = tried[level, np.arange(len(low))][found]
    precision = 5 if kind == pa.float32() else 14
    digits = level[found] + 1 if temporal else np.array([_digits(value, precision) for value in values])
    if not temporal and values.any():  # among values in the tens, 0.005 is no round number
        size = np.abs(values)
        digits = digits + np.log10(np.median(size) / np.where(size, size, np.inf) + 1).astype(int)
    return values, DIGIT_COST * (digits - 1.0)


def _round_numbers(low: Floats, high: Floats) -> Floats:
    """The multiple nearest to each interval's middle, for three steps of which the last always fits."""
    steps = np.outer([10, 5, 1], 10 ** np.floor(np.log10(high - low)))
    first, last = np.floor(low / steps + 1e-9) + 1, np.floor(high / steps + 1e-9)
    multiples = np.clip(np.round((low + high) / 2 / steps), first, last) * steps
    return np.array([float(f"{value:.15g}") for value in multiples.flat]).reshape(steps.shape)


def _round_moments(low: Floats, high: Floats) -> Floats:
    """The last start of a year, a month, a day and so on in each interval."""
    last = np.floor(high.clip(_YEAR_1, _YEAR_9999)).astype(np.int64).astype("datetime64[s]")
    return np.array([last.astype(f"datetime64[{unit}]").astype(last.dtype) for unit in _CALENDAR]).astype(
        float
    )


def _digits(value: float, precision: int) -> float:
    """Significant digits, of which a final 5 counts half."""
    digits = f"{abs(value):.{precision}e}".partition("e")[0].replace(".", "").rstrip("0")
    return max(len(digits) - digits.endswith("5") / 2, 1)
