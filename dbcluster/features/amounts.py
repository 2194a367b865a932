"""Amounts that span orders of magnitude, and the logarithm by which they are compared."""

import numpy as np

from dbcluster.arrays import Floats
from dbcluster.features.valleys import valleys

FEWEST_VALUES, FEWEST_KNOTS = 50, 8
SPAN = 20  # from the lower quartile of the magnitudes up to the 99.5th percentile, or down to the 5th
BULK_SPAN = 3  # to the 95th, so that a few sentinels do not make the span
TWO_SIDED, TWO_SIDED_SPAN = 0.25, 1000  # with so many values of each sign, a smaller span is a cloud around 0
SLOPE = 0.75  # how the spacing grows with the level: 1 calls for logarithms, 0.5 for roots, 0 for nothing
LEAST_RUN = 0.5  # the slope between nearer levels is mostly chance
LENIENCE = 0.7  # on both bars for a column that is in logarithms already, so that chance does not flip it

_SHARES = np.r_[np.linspace(0.02, 0.95, 32), 0.97, 0.98, 0.99, 0.995]


def logged(values: Floats, unit: float | Floats) -> Floats:
    """A logarithm for values well above the unit, which passes smoothly through 0 to the negative ones."""
    return np.asarray(np.copysign(np.log1p(np.abs(values, dtype=np.float64) / unit), values))


def unlogged(values: Floats, unit: float) -> Floats:
    return np.asarray(np.copysign(unit * np.expm1(np.abs(values)), values))


def log_unit(values: Floats, before: float | None = None) -> float:
    """A power of ten under nearly all magnitudes. The unit from `before` stays while it is near that."""
    size = np.sort(np.abs(values[values != 0]))
    if not len(size):
        return before or 1.0
    unit = float(10.0 ** np.floor(np.log10(max(size[len(size) // 20], 1e-100))))
    return before if before and before / 20 < unit < 20 * before else unit


def spans_magnitudes(ordered: Floats, already: bool = False) -> bool:
    """Whether sorted values reach far, and spread in proportion to their level (Tukey's spread-level plot).

    Far groups of equal spread reach as far, and a logarithm would press them together.
    """
    size, lenience = ordered[ordered != 0], LENIENCE if already else 1
    if len(size) < FEWEST_VALUES:
        return False
    negative = size.searchsorted(0) / len(size)
    size = np.sort(np.abs(size)) if negative else size
    span = TWO_SIDED_SPAN if TWO_SIDED < negative < 1 - TWO_SIDED else SPAN
    bottom, low, high, top = size[(np.array([0.05, 0.25, 0.95, 0.995]) * len(size)).astype(np.int64)]
    reaches_up = top >= lenience * span * low and high >= lenience * BULK_SPAN * low
    if not (reaches_up or low >= lenience * span * bottom):
        return False
    return max(_slope(*_of_quantiles(size)), _slope(*_of_lumps(size))) >= lenience * SLOPE


def _of_quantiles(size: Floats) -> tuple[Floats, Floats]:
    """The level between each two quantiles, and the spacing of the values there."""
    knots = np.unique(size[(_SHARES * len(size)).astype(np.int64)])
    knots = knots if len(knots) >= FEWEST_KNOTS else knots[:0]
    return knots[1:] + knots[:-1], np.diff(knots) / np.diff(size.searchsorted(knots, "right"))


def _of_lumps(size: Floats) -> tuple[Floats, Floats]:
    """The level and spread of each lump between two valleys. Unlike spacings, they ignore its size."""
    distinct = np.unique(size)
    lumps = np.split(distinct, distinct.searchsorted(np.exp(valleys(np.log(distinct)))))
    low, middle, high = np.reshape(
        [each[np.arange(1, 4) * len(each) // 4] for each in lumps if len(each) >= FEWEST_KNOTS], (-1, 3)
    ).T
    return middle, high - low


def _slope(level: Floats, spread: Floats) -> float:
    """On log scales. The median of all slopes (Theil and Sen) ignores the few spacings that cross a gap."""
    rise, run = (np.log(each) - np.log(each)[:, None] for each in (spread, level))
    apart = run > LEAST_RUN
    return float(np.median(rise[apart] / run[apart])) if apart.any() else 0.0
