"""Seeded tables with known clusters. Every shape's parameters are drawn at random, and -1 marks noise."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from dbcluster.arrays import Floats, Ints

Table = tuple[Floats, Ints]
Family = Callable[[Generator, int], Table]


def rings(rng: Generator, rows: int) -> Table:
    """Two to four concentric rings, from hair-thin to noisy."""
    radii = np.cumsum(rng.uniform(0.8, 1.2, rng.integers(2, 5 if rows > 2000 else 3)))
    blur = _log_uniform(rng, 0.003, 0.09)
    sizes = _sizes(rows, radii ** rng.uniform(0, 1))
    return _stack([_arc(rng, n, radius, blur) for n, radius in zip(sizes, radii, strict=True)])


def moons(rng: Generator, rows: int) -> Table:
    blur = rng.uniform(0.02, 0.09)
    upper, lower = (_arc(rng, n, 1, blur, np.pi) for n in _sizes(rows, rng.uniform(1, 2, 2)))
    return _stack([upper, [1, 0.5] - lower])


def waves(rng: Generator, rows: int) -> Table:
    """Thin sine curves that run side by side."""
    count = rng.integers(2, 6 if rows > 2000 else 4)
    height, pace, blur = rng.uniform(0.2, 1), rng.uniform(0.6, 1.3), _log_uniform(rng, 0.005, 0.08)
    along = [rng.uniform(0, 8, n) for n in _sizes(rows, rng.uniform(1, 1.5, count))]
    curves = [np.c_[x, height * np.sin(pace * x) + 1.2 * i] for i, x in enumerate(along)]
    return _stack([rng.normal(curve, blur) for curve in curves])


def spirals(rng: Generator, rows: int) -> Table:
    """Interleaved arms that grow sparser outwards."""
    count = rng.integers(2, 4)
    turns, blur = rng.uniform(0.8, 1.1 if rows < 1000 else 2), _log_uniform(rng, 0.005, 0.06) / count
    arms = []
    for arm, n in enumerate(_sizes(rows, np.ones(count))):
        turn = 0.3 + turns * (np.linspace(0, 1, n) if rows < 1000 else rng.random(n))
        arms.append(rng.normal(turn[:, None] * _heading(2 * np.pi * (turn + arm / count)), blur))
    return _stack(arms)


def noisy_shapes(rng: Generator, rows: int) -> Table:
    """Thick discs, bars, rings and hooks in uniform noise, some joined by thin bridges."""
    count = rng.integers(3, 9)
    centres = 2.35 * np.c_[np.arange(count) % 3, np.arange(count) // 3]
    outlines = [_thick_shape(rng, rows) for _ in range(count)]
    sizes = _sizes(rows, [len(outline) * rng.uniform(1, 1.8) for outline in outlines])
    shapes = [outline[:n] + centre for outline, n, centre in zip(outlines, sizes, centres, strict=True)]
    noise = [rng.uniform(-1.3, centres.max(axis=0) + 1.3, (int(rows * rng.uniform(0.02, 0.12)), 2))]
    for left in rng.choice(count - 1, 2, replace=False):
        if left % 3 < 2:
            along = rng.random((int(rows / count * rng.uniform(0.02, 0.06)), 1))
            noise.append(rng.normal(centres[left] + along * [2.35, 0], 0.025))
    return _stack(shapes, np.concatenate(noise))


def touching_densities(rng: Generator, rows: int) -> Table:
    """A dense region against a sparse one, with no gap: a disc in a disc, or two boxes."""
    contrast = rng.uniform(4, 12)
    if rng.random() < 0.5:
        inner = rng.uniform(0.3, 0.55)
        dense, sparse = _sizes(rows, [contrast * inner**2, 1 - inner**2])
        return _stack([_annulus(rng, dense, 0, inner), _annulus(rng, sparse, inner, 1)])
    width = rng.uniform(0.2, 0.6)
    dense, sparse = _sizes(rows, [contrast * width, 1])
    return _stack([rng.random((dense, 2)) * [-width, 1], rng.random((sparse, 2))])


def blobs(rng: Generator, rows: int) -> Table:
    """2 to 500 separated Gaussians of unlike sizes and spreads."""
    count = int(_log_uniform(rng, 2, min(500, rows / 50)))
    return gaussians(rng, rows, count, rng.choice([2, 2, 3, 5]), rng.uniform(8, 14))


def close_blobs(rng: Generator, rows: int) -> Table:
    """Gaussians whose tails overlap."""
    count = int(_log_uniform(rng, 2, min(40, rows / 120)))
    return gaussians(rng, rows, count, rng.choice([2, 2, 3]), rng.uniform(4.5, 6))


def overlapping_blobs(rng: Generator, rows: int) -> Table:
    """Gaussians with only shallow valleys between them, half of the time stretched each its own way."""
    count, dimensions = int(_log_uniform(rng, 2, min(20, rows / 50))), rng.choice([2, 2, 2, 3])
    points, truth = gaussians(rng, rows, count, dimensions, rng.uniform(2.8, 3.8))
    for cluster in range(count * rng.integers(2)):
        own, turn = truth == cluster, _rotation(rng, dimensions, dimensions)
        centre = points[own].mean(axis=0)
        points[own] = centre + (points[own] - centre) * rng.uniform(0.4, 1.3, dimensions) @ turn
    return points, truth


def wide_overlap(rng: Generator, rows: int) -> Table:
    """Overlapping Gaussians in 4 to 512 dimensions."""
    count, dimensions = int(_log_uniform(rng, 2, min(20, rows / 150))), int(_log_uniform(rng, 4, 512))
    return gaussians(rng, rows, count, dimensions, rng.uniform(3.2, 4.2) + np.log(dimensions) / 5)


def wide_blobs(rng: Generator, rows: int) -> Table:
    """Gaussians in 8 to 128 dimensions."""
    count, dimensions = int(_log_uniform(rng, 2, min(40, rows / 60))), int(_log_uniform(rng, 8, 128))
    return gaussians(rng, rows, count, dimensions, rng.uniform(7, 12) + np.sqrt(dimensions) / 2)


def stretched_blobs(rng: Generator, rows: int) -> Table:
    """Gaussians under one random shear."""
    points, truth = gaussians(rng, rows, rng.integers(2, 7), 2, rng.uniform(8, 12))
    return points * [1, rng.uniform(0.2, 0.5)] @ _rotation(rng, 2, 2), truth


def tiny_cluster(rng: Generator, rows: int) -> Table:
    """A few large Gaussians, and far from them one with 0.05% of the rows."""
    points, truth = gaussians(rng, rows, rng.integers(2, 6), 2, 10)
    tiny = rng.normal(points.max(axis=0) + rng.uniform(5, 20), rng.uniform(0.2, 1), (rows // 2000, 2))
    return np.r_[points, tiny], np.r_[truth, np.full(len(tiny), truth.max() + 1)]


def embedded(rng: Generator, rows: int) -> Table:
    """Flat shapes turned into 30 dimensions, with a little noise in all of them."""
    points, truth = (rings, moons, waves)[rng.integers(3)](rng, rows)
    return rng.normal(points @ _rotation(rng, 2, 30), _log_uniform(rng, 0.002, 0.03)), truth


def sorted_with_outliers(rng: Generator, rows: int) -> Table:
    """Shapes with 1% far outliers or a few sentinel rows, sorted by the first column."""
    points, truth = (rings, moons, stretched_blobs)[rng.integers(3)](rng, rows)
    reach = np.ptp(points) * _log_uniform(rng, 5, 100)
    far = rng.uniform(-reach, reach, (rows // 100, 2)) if rng.random() < 0.7 else np.full((5, 2), 999999.0)
    points, truth = np.r_[points, far], np.r_[truth, np.full(len(far), -1)]
    order = np.argsort(points[:, 0])
    return points[order], truth[order]


def one_gaussian(rng: Generator, rows: int) -> Table:
    dimensions = rng.choice([1, 2, 2, 2, 3, 5, 10, 30])
    return _stack([rng.normal(0, rng.uniform(0.5, 1, dimensions), (rows, dimensions))])


def one_box(rng: Generator, rows: int) -> Table:
    dimensions = rng.choice([1, 2, 2, 2, 3, 5, 10])
    return _stack([rng.uniform(0, rng.uniform(0.3, 1, dimensions), (rows, dimensions))])


def one_ring(rng: Generator, rows: int) -> Table:
    return _stack([_arc(rng, rows, 1, _log_uniform(rng, 0.001, 0.05))])


def one_skewed_cloud(rng: Generator, rows: int) -> Table:
    return _stack([rng.lognormal(0, rng.uniform(0.4, 0.9), (rows, rng.choice([2, 2, 3])))])


def gaussians(rng: Generator, rows: int, count: int, dimensions: int, apart: float) -> Table:
    """Gaussians with deviations of 0.6 to 1, whose centres are at least `apart` from each other."""
    centres, side = np.zeros((1, dimensions)), apart / np.sqrt(dimensions)
    while len(centres) < count:
        centre = rng.uniform(-side, side, dimensions)
        if np.linalg.norm(centres - centre, axis=1).min() >= apart:
            centres = np.r_[centres, [centre]]
        else:
            side *= 1.002
    sizes = _sizes(rows, rng.uniform(1, 3, count))
    spreads = rng.uniform(0.6, 1, count)
    return _stack([rng.normal(centres[i], spreads[i], (sizes[i], dimensions)) for i in range(count)])


def latent_classes(rng: Generator, rows: int) -> Table:
    """Ten categorical answers, one-hot encoded. Each is the class's own, or with some chance a random one."""
    count, choices, chance = rng.integers(3, 6), rng.integers(4, 7), rng.uniform(0.15, 0.3)
    truth = rng.integers(count, size=rows)
    answers = rng.integers(choices, size=(count, 10))[truth]
    answers = np.where(rng.random(answers.shape) < chance, rng.integers(choices, size=answers.shape), answers)
    return np.eye(choices)[answers].reshape(rows, -1), truth


# Each family with the fewest and the most rows that it is drawn with.
SUITE: dict[Family, tuple[int, int]] = {
    rings: (500, 1_000_000),
    moons: (300, 1_000_000),
    waves: (500, 1_000_000),
    spirals: (300, 1_000_000),
    noisy_shapes: (4000, 1_000_000),
    touching_densities: (1500, 1_000_000),
    blobs: (300, 1_000_000),
    close_blobs: (300, 1_000_000),
    wide_blobs: (300, 100_000),
    stretched_blobs: (300, 1_000_000),
    tiny_cluster: (60_000, 1_000_000),
    embedded: (600, 200_000),
    sorted_with_outliers: (600, 1_000_000),
}
# No method can score 1 on these. Labelling by the true centres is the mark.
OVERLAPPING: dict[Family, tuple[int, int]] = {
    overlapping_blobs: (200, 100_000),
    wide_overlap: (1000, 100_000),
}
SINGLE_CLUSTERS: dict[Family, tuple[int, int]] = dict.fromkeys(
    (one_gaussian, one_box, one_ring, one_skewed_cloud), (100, 300_000)
)


def draw(family: Family, seed: int, most_rows: int = 10**6) -> Table:
    """One table of the family, with a row count that is log-uniform over the family's range."""
    rng = np.random.default_rng([seed, *family.__name__.encode()])
    fewest, most = (SUITE | OVERLAPPING | SINGLE_CLUSTERS)[family]
    points, truth = family(rng, int(_log_uniform(rng, fewest, max(fewest, min(most, most_rows)))))
    order = slice(None) if family is sorted_with_outliers else rng.permutation(len(truth))
    return points[order], truth[order]


def _thick_shape(rng: Generator, candidates: int) -> Floats:
    """Uniform points of a shape inside the unit disc; their number is proportional to its area."""
    points = _annulus(rng, 4 * candidates, 0, 1)
    radius, (x, y), width = np.hypot(*points.T), points.T, rng.uniform(0.3, 0.5)
    masks = (radius < 2 * width, abs(y) < width, radius > 1 - width, (radius > 1 - width) & (x < 0.5))
    return points[masks[rng.integers(4)]] @ _rotation(rng, 2, 2)


def _stack(clusters: Sequence[Floats], noise: Floats | None = None) -> Table:
    truth = np.repeat(np.arange(len(clusters)), [len(cluster) for cluster in clusters])
    if noise is None:
        return np.concatenate(clusters), truth
    return np.concatenate([*clusters, noise]), np.r_[truth, np.full(len(noise), -1)]


def _sizes(rows: int, shares: Sequence[float] | Floats) -> Ints:
    return np.round(rows * np.asarray(shares) / np.sum(shares)).astype(np.int64)


def _arc(rng: Generator, rows: int, radius: float, blur: float, angle: float = 2 * np.pi) -> Floats:
    return rng.normal(radius * _heading(rng.uniform(0, angle, rows)), blur)


def _annulus(rng: Generator, rows: int, inner: float, outer: float) -> Floats:
    return np.sqrt(rng.uniform(inner**2, outer**2, (rows, 1))) * _heading(rng.uniform(0, 2 * np.pi, rows))


def _heading(angle: Floats) -> Floats:
    return np.c_[np.cos(angle), np.sin(angle)]


def _rotation(rng: Generator, dimensions: int, into: int) -> Floats:
    return np.linalg.qr(rng.normal(size=(into, dimensions)))[0].T


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
