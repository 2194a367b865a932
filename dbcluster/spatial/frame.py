"""Coordinates in which float32 can tell a set of points apart, whatever their size and offset."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dbcluster.arrays import Floats

PROBES = 512
# float32 has 24 bits. Points whose reach is over 2^15 times their closest pairs' distance leave too few.
FLOAT32_RANGE = 2.0**15

_SHUFFLE = np.random.default_rng(0).random(PROBES)


@dataclass(frozen=True)
class Frame:
    """A point x stands at (x - origin) * gain, which is its scaled position divided by `unit`."""

    origin: Floats
    gain: Floats
    unit: float
    precision: type[np.floating]

    @classmethod
    def around(cls, points: Floats, scale: Floats) -> Frame:
        count = min(4 * len(points), PROBES, max(32, 2**14 // points.shape[1]))
        probes = points[(_SHUFFLE[:count] * len(points)).astype(np.int64)]
        # A value that occurs, and a unit that is a power of two, keep whole numbers and their ties exact.
        origin = np.partition(probes, count // 2, axis=0)[count // 2].astype(np.float64)
        centred = (probes - origin) / scale
        reach = np.sort(np.abs(centred).max(axis=1))
        far = reach[count * 99 // 100] or reach[-1] or np.abs((points - origin) / scale).max() or 1.0
        unit = float(2.0 ** np.frexp(far)[1])
        steps = np.abs(centred[1:] - centred[:-1]).max(axis=1)
        steps = np.sort(steps[steps > 0])
        crowded = len(steps) > 2 and far > FLOAT32_RANGE * steps[2]
        return cls(origin, 1 / (scale * unit), unit, np.float64 if crowded else np.float32)

    def place(self, points: Floats) -> Floats:
        return (points - self.origin) * self.gain
