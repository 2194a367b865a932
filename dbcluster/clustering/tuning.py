"""Every number of the default method that was chosen by its scores. `python -m benchmarks.tuning` fits them.

The other constants of the method limit its work or guard its arithmetic.
"""

from typing import NamedTuple


class Tuning(NamedTuple):
    # The graph
    neighbors_per_log: float = 2.0  # a random graph stays connected from about ln(vertices) neighbours
    sharpness: float = 1.6  # two summaries one bandwidth apart overlap by exp(-sharpness)
    spread: float = 3.0  # a summary's rows reach this many standard deviations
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
    clean: float = 0.01  # a clean cut crosses at most this share of the edges that a random one does
    # Prototypes
    tolerance: float = 0.01  # a prototype on a disputed border must win this share of its cluster

    # Weights of the terms that the named module lists. The first is 1, and sets the unit.
    split: tuple[float, ...] = (
        1.0,
        0.19,
        0.54,
        0.72,
        1.44,
        -1.15,
        0.72,
        -1.72,
        -0.65,
    )  # chameleon/evidence.py
    rank: tuple[float, ...] = (1.0, 0.35, 0.2)  # chameleon/cut.py
    peak: tuple[float, ...] = (1.0, 0.58, 2.33, 0.39, -1.37)  # mixture/peaks.py
    ladder: tuple[float, ...] = (1.0, 4.4, 3.6)  # mixture/segments.py
    choice: tuple[float, ...] = (1.0, 0.58, 0.12, -0.07)  # mixture/choice.py


TUNING = Tuning()
