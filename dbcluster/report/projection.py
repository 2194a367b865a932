"""A flat view of points in any number of dimensions."""

from dataclasses import dataclass

import numpy as np

from dbcluster.arrays import Floats
from dbcluster.features.space import Space
from dbcluster.report.findings import Cloud

JITTER = 0.02  # of the spread: rows that differ only in categories would hide each other


@dataclass(frozen=True)
class View:
    points: Floats  # one or two columns
    axes: list[str]
    explained: float | None = None  # the share of the variance that a projection keeps


def flat_view(cloud: Cloud, space: Space) -> View:
    """One or two numbers as they are, and anything else on its first two principal components."""
    names = space.dimension_names
    if len(names) == 1 or (len(names) == 2 and not space.categories):
        return View(cloud.points, names)
    weights = np.ones(len(cloud.points)) if cloud.weights is None else cloud.weights
    shares = weights / weights.sum()
    centred = cloud.points / space.scale
    centred -= shares @ centred
    centred /= np.abs(centred).max() or 1
    directions = _principal_directions(centred * np.sqrt(shares)[:, None])
    points = centred @ directions
    variance, total = shares @ points**2, (shares @ centred**2).sum()
    if not space.numbers:
        points += np.random.default_rng(0).normal(0, JITTER * np.sqrt(total), points.shape)
    axes = [f"Component {i + 1}{_main_dimensions(each, names)}" for i, each in enumerate(directions.T)]
    return View(points, axes, float(variance.sum() / total) if total else 1.0)


def _principal_directions(matrix: Floats) -> Floats:
    """By subspace iteration, since a full decomposition of wide vectors takes seconds."""
    basis = np.random.default_rng(0).normal(size=(matrix.shape[1], min(matrix.shape[1], 16)))
    for _ in range(4):
        basis = np.linalg.qr(matrix.T @ (matrix @ basis))[0]
    reduced = matrix @ basis
    directions = basis @ np.linalg.eigh(reduced.T @ reduced)[1][:, :-3:-1]
    return directions * np.sign(directions[np.abs(directions).argmax(axis=0), [0, 1]])


def _main_dimensions(direction: Floats, names: list[str]) -> str:
    strongest = [k for k in np.argsort(-np.abs(direction))[:3] if direction[k] ** 2 > 0.15]
    signed = [("+" if direction[k] > 0 else "\N{MINUS SIGN}") + names[k] for k in strongest]
    return f": {'  '.join(signed)}" if signed else ""
