"""Amounts that span orders of magnitude, and the logarithm by which they are compared."""

import numpy as np

from dbcluster.arrays import Floats

FEWEST_VALUES = 50
SPAN = 20  # from the 25th to the 99.5th percentile of the magnitudes
BULK_SPAN = 3  # to the 95th, so that a few sentinels do not make the span
TWO_SIDED, TWO_SIDED_SPAN = 0.25, 1000  # with so many values of each sign, a smaller span is a cloud around 0
SLOPE = 0.75  # how the spacing grows with the level: 1 calls for logarithms, 0.5 for roots, 0 for nothing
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
    low, high, top = size[(np.array([0.25, 0.95, 0.995]) * len(size)).astype(np.int64)]
    if top < lenience * span * low or high < lenience * BULK_SPAN * low:
        return False
    knots = np.unique(size[(_SHARES * len(size)).astype(np.int64)])
    if len(knots) < 8:
        return False
    level = np.log(knots[1:] + knots[:-1])
    spacing = np.log(np.diff(knots) / np.diff(size.searchsorted(knots, "right")))
    rise, run = spacing - spacing[:, None], level - level[:, None]
    # The median of the slopes (Theil and Sen) ignores the few spacings that cross a gap between groups.
    return bool(np.median(rise[run > 0] / run[run > 0]) >= lenience * SLOPE)
