"""The report's pictures, each an SVG image in a data address."""

import warnings
from base64 import b64encode
from collections.abc import Callable, Collection, Sequence
from functools import partial
from io import BytesIO
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dbcluster.arrays import Floats, Ints
from dbcluster.clustering import NOISE
from dbcluster.clustering.dendrogram import sse_curve
from dbcluster.model import Model
from dbcluster.report.findings import Cloud, Record
from dbcluster.report.projection import View
from dbcluster.report.style import FAINT, INK, RULE, colour, moment, number
from dbcluster.report.tree import top_branches
from dbcluster.tables.columns import folded

NAMED_CLUSTERS = 64  # more ids than this cannot be read in a picture
MOST_LEAVES = 160
LONGEST_AXIS_NAME = 70

_STYLE = {
    "text.parse_math": False,  # a column may be named "$ spent"
    "svg.fonttype": "none",  # the browser has fonts for any script
    "svg.hashsalt": "dbcluster",
    "font.size": 9,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": RULE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "xtick.color": RULE,
    "ytick.color": RULE,
    "xtick.labelcolor": FAINT,
    "ytick.labelcolor": FAINT,
}


def picture(size: tuple[float, float], draw: Callable[..., None], *arguments: Any) -> str:
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, image = Figure(size, layout="constrained"), BytesIO()
        draw(figure.add_subplot(), *arguments)
        figure.savefig(image, format="svg", dpi=170, metadata=dict.fromkeys(("Creator", "Date")))
    return "data:image/svg+xml;base64," + b64encode(image.getvalue()).decode()


def clusters(axes: Axes, cloud: Cloud, view: View, dates: Collection[str]) -> None:
    (_histogram if view.points.shape[1] == 1 else _scatter)(axes, cloud, view)
    for axis, name, values in zip((axes.xaxis, axes.yaxis), view.axes, view.points.T, strict=False):
        axis.set_label_text(_printable(name))
        if view.explained is not None:
            axis.set_ticks([])
        elif folded(name) in dates:
            axis.set_major_locator(MaxNLocator(5))
            axis.set_major_formatter(partial(_date_tick, np.ptp(values)))


def sizes(axes: Axes, profiles: Sequence[Record]) -> None:
    _bars(axes, profiles, "size")
    axes.set_ylabel("rows")
    axes.yaxis.set_major_formatter(lambda value, _: number(value))


def silhouettes(axes: Axes, profiles: Sequence[Record], overall: float) -> None:
    _bars(axes, profiles, "silhouette")
    axes.axhline(0, color=FAINT, linewidth=0.6)
    axes.axhline(overall, color=INK, linewidth=0.9, linestyle=(0, (4, 3)))
    axes.set(ylim=(None, 1), ylabel="mean silhouette")


def dendrogram(axes: Axes, model: Model) -> None:
    branches = top_branches(model, min(max(2 * model.n_clusters, 40), MOST_LEAVES))
    lines, colours = [], []
    for parent in branches:
        for child in parent.children:
            lines.append(
                [(child.place, child.height), (child.place, parent.height), (parent.place, parent.height)]
            )
            colours.append(FAINT if child.cluster is None else colour(child.cluster))
    axes.add_collection(LineCollection(lines, colors=colours, linewidths=1.2))
    leaves = [branch for branch in branches if not branch.children]
    runs = [
        (cluster, [leaf.place for leaf in run]) for cluster, run in groupby(leaves, lambda leaf: leaf.cluster)
    ]
    named = [(cluster, places) for cluster, places in runs if cluster not in (None, NOISE)]
    if len(named) > NAMED_CLUSTERS:
        named = []
    axes.set_xticks([np.mean(places) for _, places in named], [str(cluster) for cluster, _ in named])
    axes.tick_params(
        "x", length=0, labelsize=9 if len(named) < 25 else 6.5, rotation=0 if len(named) < 25 else 90
    )
    axes.set(xlim=(-1, len(leaves)), ylim=(0, 1.04 * branches[-1].height or 1), ylabel="merge height")


def elbow(axes: Axes, model: Model) -> None:
    chosen = model.n_clusters
    sse = sse_curve(model.clustering.hierarchy, model.digest.scaled)[: max(2 * chosen, 15)]
    marker = "o" if len(sse) <= 40 else ""
    axes.plot(np.arange(len(sse)) + 1, sse, color=colour(0), marker=marker, markersize=3.5)
    if chosen:
        axes.axvline(chosen, color=INK, linewidth=0.9, linestyle=(0, (4, 3)))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="number of clusters", ylabel="SSE", ylim=(0, None))


def _scatter(axes: Axes, cloud: Cloud, view: View) -> None:
    points, labels = view.points, cloud.labels
    area = np.full(len(points), np.clip(50_000 / len(points), 3.5, 30))
    if cloud.weights is not None:
        area *= 1.5 * np.sqrt(cloud.weights / cloud.weights.mean()).clip(0.3, 6)
    order = np.random.default_rng(0).permutation(len(points))  # so that no cluster covers the others
    order = order[np.argsort(labels[order] != NOISE, kind="stable")]
    present, place, counts = np.unique(labels, return_inverse=True, return_counts=True)
    colours = to_rgba_array([colour(cluster) for cluster in present])[place]
    axes.scatter(*points[order].T, s=area[order], c=colours[order], alpha=0.75, linewidths=0, rasterized=True)
    width, height = np.ptp(points, axis=0)
    if view.explained is None and width < 3 * height and height < 2 * width:
        axes.set_aspect("equal", "datalim")
    for cluster in present[np.argsort(-counts)[:NAMED_CLUSTERS]]:
        if cluster != NOISE:
            axes.annotate(
                str(cluster), _central(points[labels == cluster], points), ha="center", va="center_baseline",
                size=9 if len(present) < 20 else 6.5, weight="bold",
                bbox={"boxstyle": "round,pad=0.22", "fc": "#ffffffdd", "ec": colour(cluster), "lw": 0.8},
            )  # fmt: skip


def _central(members: Floats, points: Floats) -> tuple[float, float]:
    """A member, since the middle of a ring lies outside it."""
    offsets = (members - np.median(members, axis=0)) / np.where(span := np.ptp(points, axis=0), span, 1)
    x, y = members[np.hypot(*offsets.T).argmin()]
    return x, y


def _histogram(axes: Axes, cloud: Cloud, view: View) -> None:
    values = view.points[:, 0]
    margin = max(0.01 * np.ptp(values), 1e-9 * np.abs(values).max()) or 1
    edges = np.linspace(values.min() - margin, values.max() + margin, 101)
    shares = np.ones(len(values)) if cloud.weights is None else cloud.weights
    shares, below = shares / shares.sum(), np.zeros(100)
    for cluster in np.unique(cloud.labels):
        own: Ints = np.flatnonzero(cloud.labels == cluster)
        heights = np.histogram(values[own], edges, weights=shares[own])[0]
        filled = heights > 0
        axes.bar(
            edges[:-1][filled], heights[filled], edges[1] - edges[0], below[filled], align="edge",
            color=colour(cluster), rasterized=True,
        )  # fmt: skip
        below += heights
    axes.set_ylabel("share of rows")
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")


def _bars(axes: Axes, profiles: Sequence[Record], column: str) -> None:
    ids = [profile["cluster_id"] for profile in profiles]
    heights = [profile[column] or 0 for profile in profiles]
    axes.bar(range(len(ids)), heights, 0.8, color=[colour(cluster) for cluster in ids])
    step = 1 if len(ids) <= 15 else 5 * -(-len(ids) // 60)
    axes.set_xticks(range(0, len(ids), step), map(str, ids[::step]))
    margin = max(0.7, (6 - len(ids)) / 2)
    axes.set(xlabel="cluster", xlim=(-margin, len(ids) - 1 + margin))


def _date_tick(span: float, seconds: float, _place: int) -> str:
    return moment(seconds, span)


def _printable(name: str) -> str:
    """SVG cannot hold control characters."""
    name = "".join(character if character.isprintable() else " " for character in name)
    return name if len(name) <= LONGEST_AXIS_NAME else name[: LONGEST_AXIS_NAME - 1] + "…"
