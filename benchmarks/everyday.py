"""Tables unlike the tuning suite's: scikit-learn's examples, tiny tables and skewed business figures."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from sklearn import datasets
from sklearn.cluster import KMeans
from sklearn.preprocessing import scale

from benchmarks.generators import Family, Table
from benchmarks.scoring import FIRST_UNSEEN_SEED, ari, count, print_table, scores, shuffled

SEEDS = range(FIRST_UNSEEN_SEED, FIRST_UNSEEN_SEED + 3)
SMALL, LARGE = (30, 100, 300), (500, 5000, 100_000)


def moons(rng: Generator, rows: int) -> Table:
    return datasets.make_moons(rows, noise=rng.uniform(0.05, 0.1), random_state=rng.integers(2**31))


def circles(rng: Generator, rows: int) -> Table:
    return datasets.make_circles(rows, factor=0.5, noise=0.05, random_state=rng.integers(2**31))


def anisotropic_blobs(rng: Generator, rows: int) -> Table:
    points, truth = _three_blobs(rng, rows, [1, 1, 1])
    return points @ [[0.6, -0.6], [-0.4, 0.8]], truth


def varied_blobs(rng: Generator, rows: int) -> Table:
    return _three_blobs(rng, rows, [1, 2.5, 0.5])


def small_blobs(rng: Generator, rows: int) -> Table:
    """Two to four plain groups in two to six columns."""
    groups = rng.integers(2, 5)
    centres = 6 * np.eye(6)[:groups, : rng.integers(max(2, groups - 1), 7)]
    truth = np.arange(rows) % groups
    return rng.normal(centres[truth], 0.7), truth


def s_curves(rng: Generator, rows: int) -> Table:
    """Two S-shaped sheets, side by side in three dimensions."""
    points, _ = datasets.make_s_curve(rows, noise=0.03, random_state=rng.integers(2**31))
    truth = rng.integers(2, size=rows)
    return points + truth[:, None] * [3, 0, 0], truth


def heavy_tails(rng: Generator, rows: int) -> Table:
    """Four groups of Student's t with three degrees of freedom."""
    truth = rng.integers(4, size=rows)
    return 12 * np.c_[truth % 2, truth // 2] + rng.standard_t(3, (rows, 2)), truth


def unequal_sizes(rng: Generator, rows: int) -> Table:
    truth = rng.choice(4, rows, p=[0.85, 0.1, 0.03, 0.02])
    return rng.normal(9 * np.c_[truth % 2, truth // 2]), truth


def idle_columns(rng: Generator, rows: int) -> Table:
    """Groups that differ in two columns of ten."""
    points, truth = _three_blobs(rng, rows, [1, 1, 1])
    return np.c_[points, rng.normal(0, 1.5, (rows, 8))], truth


def customers(rng: Generator, rows: int) -> Table:
    """Four segments with a log-normal spend, a count of orders and the days since the last one."""
    truth = rng.choice(4, rows, p=[0.45, 0.3, 0.2, 0.05])
    spend, orders, days = np.array([[40, 2, 250], [150, 8, 30], [900, 30, 10], [6000, 12, 60]])[truth].T
    return np.c_[
        rng.lognormal(np.log(spend), 0.35), rng.poisson(orders), rng.gamma(9, days / 9).round()
    ], truth


def whole_numbers(rng: Generator, rows: int) -> Table:
    """Groups rounded to a grid, as ages and scores are, so that most rows repeat."""
    points, truth = _three_blobs(rng, rows, [1, 1, 1])
    return (points * rng.uniform(1.5, 4)).round(), truth


def towns(rng: Generator, rows: int) -> Table:
    """Twelve places whose sizes follow Zipf's law, each with a dense centre and long outskirts."""
    shares = 1 / np.arange(1, 13)
    truth = rng.choice(12, rows, p=shares / shares.sum())
    centres = 20 * np.c_[np.divmod(rng.permutation(25)[:12], 5)] + rng.uniform(-3, 3, (12, 2))
    reach = rng.exponential(1.5 * np.sqrt(shares[truth]))
    return rng.normal(centres[truth], reach[:, None]), truth


FAMILIES: dict[Family, tuple[int, ...]] = {
    small_blobs: SMALL,
    **dict.fromkeys((moons, circles, anisotropic_blobs, varied_blobs, s_curves, heavy_tails), LARGE),
    **dict.fromkeys((unequal_sizes, idle_columns, customers, whole_numbers, towns), LARGE),
}


def draw(family: Family, rows: int, seed: int) -> Table:
    return shuffled(family(np.random.default_rng([seed, rows]), rows), seed)


def report() -> None:
    def rows() -> Iterator[list]:
        for family, sizes in FAMILIES.items():
            tables = [draw(family, size, seed) for size in sizes for seed in SEEDS]
            yield _row(f"`{family.__name__}`", tables)
        yield _row("Breast cancer", [datasets.load_breast_cancer(return_X_y=True)])

    print_table("Everyday tables", ["Table", "Mean", "Worst", "k-means"], rows())


def _row(name: str, tables: list[Table]) -> list:
    figures = [scores(*table) for table in tables]
    kmeans = [
        ari(truth, KMeans(count(truth), n_init=3, random_state=0).fit_predict(scale(points)))
        for points, truth in tables
    ]
    return [name, np.mean(figures, axis=0), np.min(figures, axis=0), np.mean(kmeans)]


def _three_blobs(rng: Generator, rows: int, spreads: list[float]) -> Table:
    """At the centres of scikit-learn's comparison of clustering algorithms."""
    centres = [[-8.95, -5.46], [-4.59, 0.09], [1.94, 0.51]]
    return datasets.make_blobs(rows, centers=centres, cluster_std=spreads, random_state=rng.integers(2**31))
