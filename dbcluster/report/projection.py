"""A flat view of points in any number of dimensions."""

from dataclasses import dataclass, replace

import numpy as np

from dbcluster.arrays import Floats
from dbcluster.features.space import Space
from dbcluster.features.sphere import in_degrees
from dbcluster.report.sample import Cloud

JITTER = 0.02  # of the spread: rows that differ only in categories would hide each other
TAIL, FENCE = 0.005, 3  # a point this many ranges beyond the tails would shrink all others to a dot


@dataclass(frozen=True)
class View:
    cloud: Cloud  # in one or two dimensions
    axes: list[str]
    explained: float | None  # the share of the variance that a projection keeps
    one_unit: bool  # whether the clustering measured both axes alike
    outside: int  # points too far out to draw


def flat_view(cloud: Cloud, space: Space) -> View:
    """One or two numbers as they are, and anything else on its first two principal components."""
    if space.metric == "haversine":
        return _map(cloud)
    names, points, shares = space.dimension_names, cloud.points, cloud.shares
    for column, unit in space.log_columns.items():
        names[column] = f"ln(1 + {names[column]}{f' / {unit:g}' * (unit != 1)})"
    low, high = np.quantile(points, [TAIL, 1 - TAIL], axis=0, weights=shares, method="inverted_cdf")
    reach = FENCE * (high - low)
    inside = (((low - reach <= points) & (points <= high + reach)) | (low == high)).all(axis=1)
    # Among hundreds of dimensions, most points may be far out in one.
    outside = int(np.sum(~inside)) if shares[inside].sum() > 0.9 else 0
    cloud = cloud[inside] if outside else cloud
    if len(names) == 1 or (len(names) == 2 and not space.categories):
        return View(cloud, names, None, space.scale[0] == space.scale[-1], outside)

    centred, shares = cloud.points / space.scale, cloud.shares
    centred -= shares @ centred
    centred /= np.abs(centred).max() or 1
    directions = _principal_directions(centred * np.sqrt(shares)[:, None])
    points = centred @ directions
    kept, total = (shares @ points**2).sum(), (shares @ centred**2).sum()
    if not space.numbers:
        points += np.random.default_rng(0).normal(0, JITTER * np.sqrt(total), points.shape)
    axes = [f"Component {i + 1}{_main_dimensions(each, names)}" for i, each in enumerate(directions.T)]
    return View(replace(cloud, points=points), axes, float(kept / total) if total else 1.0, True, outside)


def _map(cloud: Cloud) -> View:
    """Longitudes run from 0 to 360 if that keeps a region on the date line in one piece."""
    places = in_degrees(cloud.points, ())
    if np.ptp(places[:, 0] % 360) < np.ptp(places[:, 0]) / 2:
        places[:, 0] %= 360
    return View(replace(cloud, points=places), ["longitude", "latitude"], None, True, 0)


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
    return f": {', '.join(signed)}" if signed else ""
