"""Colours and number formats, shared by the plots and the tables."""

import colorsys
import math
from datetime import datetime, timedelta

INK, FAINT, RULE, NOISE_COLOUR = "#1f2933", "#66727f", "#dde2e8", "#b8c0c9"
_FIRST_COLOURS = (
    "#3b74c4", "#ee8a2b", "#2fa37c", "#d9485f", "#8b62c9",
    "#3cb4d6", "#d6b11f", "#d96bb5", "#7fa832", "#96664a",
)  # fmt: skip
_GOLDEN_TURN = 0.381966  # each further hue falls into the widest gap
_NO_VALUE = "\N{EN DASH}"


def colour(cluster: int) -> str:
    if cluster < 0:
        return NOISE_COLOUR
    if cluster < len(_FIRST_COLOURS):
        return _FIRST_COLOURS[cluster]
    channels = colorsys.hls_to_rgb(cluster * _GOLDEN_TURN % 1, (0.36, 0.5, 0.64)[cluster % 3], 0.55)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def number(value: float | None, digits: int = 4) -> str:
    """With at least this many significant digits, and an exponent only if it is very large or small."""
    if value is None or math.isnan(value):
        return _NO_VALUE
    text = f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value + 0:.{digits}g}"
    return text.replace("-", "\N{MINUS SIGN}")


def measure(value: float, spread: float) -> str:
    """With the decimals that matter among values of this spread, so that a column lines up."""
    if not 1e-6 < spread < 1e12:
        return number(value)
    return f"{value:z,.{max(2 - math.floor(math.log10(spread)), 0)}f}".replace("-", "\N{MINUS SIGN}")


def score(value: float | None) -> str:
    return _NO_VALUE if value is None else f"{value:z.3f}".replace("-", "\N{MINUS SIGN}")


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}".replace("100.0", "100")


def moment(seconds: float, spread: float) -> str:
    """Seconds since 1970 as a date, with the time if the `spread` of such values is only days."""
    try:
        time = datetime(1970, 1, 1) + timedelta(seconds=seconds)
    except OverflowError:
        return number(seconds)
    return time.date().isoformat() if spread > 5 * 86400 else time.isoformat(" ", "minutes")
