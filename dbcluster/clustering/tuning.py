"""Every number of the default method that was chosen by its scores. `python -m benchmarks.tuning` fits them.

The other constants of the method limit its work or guard its arithmetic.
"""

from typing import NamedTuple

SIGMAS = 3  # the usual three standard deviations, as far as a summary's rows are taken to reach


class Tuning(NamedTuple):
    # The graph
    neighbors_per_log: float = 2.0  # a random graph stays connected from about ln(vertices) neighbours
    sharpness: float = 1.6  # two summaries one bandwidth apart overlap by exp(-sharpness)
    gap: float = 4.0  # a step this many times longer than those before it leaves a tight group
    least_group: float = 5.0  # fewer rows are no cluster, and fewer values no scale
    many_points: float = 100.0  # from this many distinct rows, a repeated row is no cluster by itself
    like_weights: float = 0.3  # unless the log weights of neighbours correlate this well
    # Parts and merging
    part_rows: float = 8.0  # the fewest rows in a part, and the most that one summary is worth as evidence
    weak_edge: float = 0.003  # an edge with less than this share of its ends' weight spans a gap
    closeness: float = 4.0  # the weight of a valley in a merge's height
    step: float = 40.0  # the weight of a step in density
    # Mixtures
    tails: float = 0.02  # the share of the rows at each end of a column that may be wild
    entropy: float = 0.88  # below 1, components may overlap more than the tiles of an even density
    penalty: float = 0.11  # for each parameter of a component, times the root of the sample size
    ridge: float = 0.15  # how far covariances in many dimensions are shrunk towards a sphere
    negligible: float = 0.01  # a cut of this share is clean, and a prototype that wins less is not worth it

    # Weights of the terms that the named module lists. The first is 1, and sets the unit.
    split: tuple[float, ...] = (
        1.0,
        2.89,
        3.51,
        24.74,
        -13.29,
        2.3,
        -20.12,
        -0.34,
        4.48,
    )  # chameleon/evidence.py
    peak: tuple[float, ...] = (1.0, 3.87, 0.47, -0.91, 0.54, 0.06)  # mixture/peaks.py
    rank: tuple[float, ...] = (1.0, 0.3, 0.7)  # chameleon/cut.py
    choice: tuple[float, ...] = (1.0, 0.4, 0.07, -0.05)  # mixture/choice.py
    ladder: tuple[float, ...] = (1.0, 1.5, 0.15)  # mixture/segments.py


TUNING = Tuning()
