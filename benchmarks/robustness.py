"""Whether the result survives another budget, a coarse threshold and another order of the rows."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.random import Generator

from benchmarks.generators import Table, blobs, gaussians, moons, noisy_shapes, rings, stretched_blobs
from benchmarks.scoring import (
    FIRST_UNSEEN_SEED,
    ari,
    count,
    print_table,
    public_sets,
    scores,
    shuffled,
    summary_sizes,
)
from benchmarks.sets import CHAMELEON_SETS
from benchmarks.workloads import SETS, Workload
from dbcluster import BirchChameleon
from dbcluster.arrays import Floats, Ints
from dbcluster.options import Options

SEEDS = range(FIRST_UNSEEN_SEED, FIRST_UNSEEN_SEED + 5)
BUDGET_FACTORS = (0.5, 0.625, 0.75, 1.5, 2)
COARSE_COUNTS = (20, 50, 150, 500)
ORDER_TOLERANCE = 0.02

ORDERS: dict[str, Callable[[Floats, Ints], Ints]] = {
    "Sorted": lambda points, truth: np.argsort(points[:, 0]),
    "Reversed": lambda points, truth: np.argsort(-points[:, 0]),
    "By cluster": lambda points, truth: np.argsort(truth, kind="stable"),
}
STRAYS: dict[str, Callable[[Generator, Floats], Floats]] = {
    "None": lambda rng, points: points[:0],
    "1% far outliers": lambda rng, points: 30 * np.ptp(points) * rng.uniform(-1, 1, points[::100].shape),
    "5 sentinels of 999999": lambda rng, points: np.full_like(points[:5], 999999),
}


def stability(folder: Path) -> None:
    default = Options().budget(dimensions=2)

    def rows() -> Iterator[list]:
        for name, table in public_sets(folder, CHAMELEON_SETS).items():
            budgets = [scores(*table, max_summaries=int(default * factor)) for factor in BUDGET_FACTORS]
            shuffles = [scores(*shuffled(table, seed)) for seed in SEEDS]
            worst = np.min(budgets, axis=0), np.min(shuffles, axis=0)
            yield [name, scores(*table), budgets[0], budgets[-1], *worst]

    worst = f"Worst of {len(BUDGET_FACTORS)} budgets", f"Worst of {len(SEEDS)} shuffles"
    print_table("Stability", ["Set", "Default", "Half the budget", "Twice the budget", *worst], rows())


def agreement(folder: Path) -> None:
    """Past the rows that are put into one order: the ARI between the labels of two orders of one table."""

    def row(name: str) -> list:
        table = Workload.of(folder, name).resampled(1_000_000)
        metric = "cosine" if table.is_embedding else None
        orders = np.random.default_rng(0).permutation(len(table.truth)), np.argsort(table.points[:, 0])

        def between_orders(n_clusters: int | None) -> list[float]:
            fit = BirchChameleon(n_clusters=n_clusters, metric=metric).fit_predict
            first = fit(table.points)
            return [ari(first[order], fit(table.points[order])) for order in orders]

        return [name, *np.transpose([between_orders(k) for k in (count(table.truth), None)])]

    print_table("Agreement at a million rows", ["Set", "Shuffled", "Sorted"], map(row, SETS))


def coarse_threshold() -> None:
    tables = []
    for seed in range(FIRST_UNSEEN_SEED, FIRST_UNSEEN_SEED + 10):
        rng = np.random.default_rng(seed)
        groups, dimensions = rng.integers(2, 8), rng.choice([2, 2, 3, 5])
        tables.append(shuffled(gaussians(rng, 20_000, groups, dimensions, apart=rng.uniform(8, 14)), seed))

    def row(wanted: int) -> list:
        thresholds, counts = zip(*(_threshold_for(points, wanted) for points, _ in tables), strict=True)
        figures = [
            scores(*table, threshold=threshold, standardize=False)
            for table, threshold in zip(tables, thresholds, strict=True)
        ]
        return [f"{min(counts)} to {max(counts)}", np.mean(figures, axis=0), np.min(figures, axis=0)]

    print_table("Coarse threshold", ["Summaries", "Mean", "Worst"], map(row, COARSE_COUNTS))


def row_orders() -> None:
    rng = np.random.default_rng(FIRST_UNSEEN_SEED)
    families = rings, moons, noisy_shapes, blobs, stretched_blobs
    clean = [family(rng, rows) for rows in (20_000, 200_000) for family in families]

    def row(strays: str) -> list:
        tables = [_with_noise(table, STRAYS[strays](rng, table[0])) for table in clean]
        baseline = np.array([scores(*table) for table in tables])
        losses = np.array(
            [baseline - [_reordered_scores(table, order) for table in tables] for order in ORDERS]
        )
        within = f"{np.sum(losses <= ORDER_TOLERANCE)} of {losses.size}"
        return [strays, baseline.mean(axis=0), *losses.max(axis=1), within]

    header = [
        "Stray rows",
        "Shuffled",
        *(f"{order}: worst loss" for order in ORDERS),
        f"Loss within {ORDER_TOLERANCE}",
    ]
    print_table("Row order", header, map(row, STRAYS))


def _threshold_for(points: Floats, wanted: int) -> tuple[float, int]:
    """By bisection, a threshold that leaves `wanted` summaries or a few more, and their number."""
    fine, coarse = np.ptp(points) / 1000, np.ptp(points)
    for _ in range(9):
        middle = np.sqrt(fine * coarse)
        enough = len(summary_sizes(points, threshold=middle, standardize=False)) >= wanted
        fine, coarse = (middle, coarse) if enough else (fine, middle)
    return fine, len(summary_sizes(points, threshold=fine, standardize=False))


def _with_noise(table: Table, noise: Floats) -> Table:
    points, truth = table
    return shuffled((np.r_[points, noise], np.r_[truth, np.full(len(noise), -1)]), FIRST_UNSEEN_SEED)


def _reordered_scores(table: Table, order: str) -> Floats:
    points, truth = table
    rows = ORDERS[order](points, truth)
    return scores(points[rows], truth[rows])
