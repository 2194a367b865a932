"""Counting tight, separate groups among rows, before the tree's summaries blur them."""

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.jit import lean_kernel, read_only

PROBES = 15
LEAST_ROWS = 3  # of a group
LATTICE_ROWS = 7  # evenly spaced rows have plateaus of up to this many, but none longer than two octaves
BINS_AN_OCTAVE = 4  # of the squared distance
MOST_WORK = 2**23  # coordinates compared
PLATEAU = 1.1  # on a line, the rows within a radius grow 1.41 times over an octave, and elsewhere more


def count_groups(rows: Floats, scale: Floats) -> int:
    """About how many separate groups the shuffled rows form, at the finest scale, or 1.

    Around a row in such a group, the number of rows within a radius stops growing until the next group.
    """
    rows = rows[: MOST_WORK // rows.shape[1] // 4]
    within = np.zeros((min(PROBES, len(rows)), 2048 * BINS_AN_OCTAVE), np.int32)
    squared = np.empty(len(rows))
    _histograms(read_only(rows), 1 / scale, squared, squared.view(np.int64), within)
    if np.median(within[:, 0]) > 1:  # repeated rows are the points of a lattice, or count once
        return 1
    within = within.cumsum(axis=1)
    level, further = within[:, : -2 * BINS_AN_OCTAVE], within[:, 2 * BINS_AN_OCTAVE :]
    beyond = np.where(level > LATTICE_ROWS, within[:, BINS_AN_OCTAVE:-BINS_AN_OCTAVE], further)
    flat = (beyond < PLATEAU * level) & (level >= LEAST_ROWS)
    # Chance leaves a plateau around the odd row, so most probes must have one at the same radius.
    shared = np.flatnonzero(flat.mean(axis=0) > 2 / 3)
    return round(len(rows) / float(np.median(level[:, shared[0]]))) if len(shared) else 1


@lean_kernel
def _histograms(rows: Floats, gain: Floats, squared: Floats, bits: Ints, counts: Ints) -> None:
    """`bits` is `squared` seen as integers. A float's first bits are its logarithm, near enough."""
    for probe in range(len(counts)):
        for i in range(len(rows)):
            total = 0.0
            for k in range(len(gain)):
                total += ((rows[i, k] - rows[probe, k]) * gain[k]) ** 2
            squared[i] = total
            counts[probe, np.uint64(bits[i] >> 50)] += 1
