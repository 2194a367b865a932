"""The summaries as the graph and the mixtures should see them."""

import numpy as np

from dbcluster.arrays import Floats
from dbcluster.clustering.result import Request
from dbcluster.clustering.ties import as_draws, dequantized
from dbcluster.summaries import Summaries, systematic_sample

MOST_AXES = 64  # wider rows are projected, which is faster and drops more noise than structure
POWER_STEPS = 3
SAMPLE = 512


def graph_view(summaries: Summaries, request: Request) -> Summaries:
    """With ties resolved. In many dimensions a summary's size says more of the tree than of the density."""
    if request.directions:
        summaries = directions(summaries)
    if summaries.dimensions > MOST_AXES:
        return Summaries.of_rows(principal(summaries, MOST_AXES).mean)
    return dequantized(as_draws(summaries, request.tuning), request.tuning)


def directions(summaries: Summaries) -> Summaries:
    """A mean of many unit vectors is short, and so near all others. Its direction is not."""
    length = np.linalg.norm(summaries.mean, axis=1, keepdims=True)
    return Summaries(summaries.weight, summaries.mean / np.where(length > 0, length, 1), summaries.ssd)


def winsorized(summaries: Summaries, tails: float) -> Summaries:
    """Centred, and with wild values pulled in, so that a few rows cannot rule a sum of squares."""
    sample = np.sort(summaries.mean[systematic_sample(summaries.weight, SAMPLE)], axis=0)
    low, middle, high = sample[[int(tails * SAMPLE), SAMPLE // 2, -1 - int(tails * SAMPLE)]]
    margin = np.where(high > low, (high - low) / 2, np.inf)
    mean = np.clip(summaries.mean, low - margin, high + margin)
    return Summaries(summaries.weight, mean - middle, summaries.ssd * (mean == summaries.mean))


def principal(summaries: Summaries, count: int) -> Summaries:
    """Along about the first `count` principal axes of the means, the widest first."""
    if summaries.dimensions <= count:
        return summaries
    centred = summaries.mean - summaries.total().mean
    axes = _axes(centred * np.sqrt(summaries.weight)[:, None], count)
    return Summaries(summaries.weight, centred @ axes, summaries.ssd @ axes**2)


def _axes(centred: Floats, count: int) -> Floats:
    """By subspace iteration (Halko, Martinsson and Tropp 2011), in time linear in the dimensions."""
    centred = (centred / (np.abs(centred).max() or 1)).astype(np.float32)
    dimensions = centred.shape[1]
    basis = np.eye(dimensions, dtype=np.float32) if dimensions <= 2 * MOST_AXES else None
    if basis is None:
        basis = np.random.default_rng(0).standard_normal((dimensions, 2 * MOST_AXES), np.float32)
        for _ in range(POWER_STEPS):
            basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    placed = (centred @ basis).astype(np.float64)
    return np.asarray(basis @ np.linalg.eigh(placed.T @ placed)[1][:, : -count - 1 : -1])
