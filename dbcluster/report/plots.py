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
from matplotlib.ticker import EngFormatter, MaxNLocator

from dbcluster.arrays import NOISE, Floats
from dbcluster.clustering.dendrogram import sse_curve
from dbcluster.model import Model
from dbcluster.options import folded
from dbcluster.report.findings import LISTED
from dbcluster.report.projection import View
from dbcluster.report.sample import Cloud, Record
from dbcluster.report.style import FAINT, INK, RULE, colour, moment
from dbcluster.report.tree import top_branches

MOST_IDS = 64  # more cannot be read in a picture
MOST_LEAVES = 160
BINS = 100
LETTERS_AN_INCH = 14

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


def clusters(axes: Axes, view: View, dates: Collection[str]) -> None:
    if len(view.axes) == 1:
        _histogram(axes, view.cloud)
    else:
        _scatter(axes, view.cloud, view.one_unit)
    room = np.array(axes.figure.bbox.size) / axes.figure.dpi - 0.4
    for axis, name, values, inches in zip(
        (axes.xaxis, axes.yaxis), view.axes, view.cloud.points.T, room, strict=False
    ):
        axis.set_label_text(_printable(name, int(LETTERS_AN_INCH * inches)))
        if view.explained is not None:
            axis.set_ticks([])
        elif folded(name) in dates:
            axis.set_major_locator(MaxNLocator(5))
            axis.set_major_formatter(partial(_date_tick, values.std()))
    if len(view.axes) > 1:
        _write_ids(axes, view.cloud)


def sizes(axes: Axes, profiles: Sequence[Record], unit: str) -> None:
    _bars(axes, profiles, "size")
    axes.set_ylabel(unit)
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))


def silhouettes(axes: Axes, profiles: Sequence[Record], overall: float) -> None:
    _bars(axes, profiles, "silhouette")
    axes.axhline(0, color=FAINT, linewidth=0.6)
    axes.axhline(overall, color=INK, linewidth=0.9, linestyle=(0, (4, 3)))
    axes.set(ylim=(None, 1), ylabel="mean silhouette")


def dendrogram(axes: Axes, model: Model) -> None:
    branches = top_branches(model, min(max(model.n_clusters, 40), MOST_LEAVES))
    lines, clusters = [], []
    for parent in branches:
        stems = [[(child.place, child.height), (child.place, parent.height)] for child in parent.children]
        if stems:
            lines += [*stems, [top for _, top in stems]]
            clusters += [branch.cluster for branch in (*parent.children, parent)]
    colours = [FAINT if cluster is None else colour(cluster) for cluster in clusters]
    axes.add_collection(LineCollection(lines, colors=colours, linewidths=1.2, capstyle="round"))
    leaves = [branch for branch in branches if not branch.children]
    runs = [
        (cluster, [leaf.place for leaf in run]) for cluster, run in groupby(leaves, lambda leaf: leaf.cluster)
    ]
    named = [(cluster, places) for cluster, places in runs if cluster not in (None, NOISE)]
    crowded = len(named) > 3.7 * _inches(axes)
    if len(named) > min(MOST_IDS, 10 * _inches(axes)):
        named = []
    axes.set_xticks([np.mean(places) for _, places in named], [str(cluster) for cluster, _ in named])
    axes.tick_params("x", length=0, labelsize=6.5 if crowded else 9, rotation=90 if crowded else 0)
    axes.set(xlim=(-1, len(leaves)), ylim=(0, 1.04 * branches[-1].height or 1), ylabel="merge height")


def elbow(axes: Axes, model: Model) -> None:
    chosen = model.n_clusters
    sse = sse_curve(model.clustering.hierarchy, model.digest.scaled)[: max(2 * chosen, 15)]
    marker = "o" if len(sse) <= 40 else ""
    axes.plot(np.arange(len(sse)) + 1, sse, color=colour(0), marker=marker, markersize=3.5)
    if chosen:
        axes.axvline(chosen, color=INK, linewidth=0.9, linestyle=(0, (4, 3)))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="number of clusters", ylabel="SSE")
    if sse[0] > 50 * sse[-1] > 0:
        axes.set_yscale("log")
        axes.minorticks_off()
    else:
        axes.set_ylim(0, None)
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))


def _scatter(axes: Axes, cloud: Cloud, one_unit: bool) -> None:
    points, labels = cloud.points, cloud.labels
    area = np.clip(50_000 / len(points), 3.5, 30) * np.sqrt(cloud.shares * len(points)).clip(0.5, 6)
    area *= (_inches(axes) / 6.6) ** 1.5
    order = np.random.default_rng(0).permutation(len(points))  # so that no cluster covers the others
    order = order[np.argsort(labels[order] != NOISE, kind="stable")]
    present, place = np.unique(labels, return_inverse=True)
    colours = to_rgba_array([colour(cluster) for cluster in present])[place]
    axes.scatter(
        points[order, 0],
        points[order, 1],
        s=area[order],
        c=colours[order],
        alpha=0.75,
        linewidths=0,
        rasterized=True,
    )
    width, height = np.ptp(points, axis=0)
    if one_unit and height / 2 < width < 4 * height:  # true shapes, unless they would leave most room empty
        axes.set_aspect("equal", "datalim")


def _write_ids(axes: Axes, cloud: Cloud) -> None:
    """On the largest clusters first, and only where no earlier id is in the way."""
    assert isinstance(axes.figure, Figure)
    axes.figure.draw_without_rendering()  # settles the layout, and so where a point is on the page
    on_page = axes.transData.transform(cloud.points) * 72 / axes.figure.dpi  # in typographic points
    present, counts = np.unique(cloud.labels[cloud.labels != NOISE], return_counts=True)
    size, taken = 9 if len(present) < 20 else 7, np.empty((0, 2))
    room = size * np.array([0.6 * len(str(present.max(initial=0))) + 0.8, 1.6])
    for cluster in present[np.argsort(-counts, kind="stable")[:LISTED]]:
        members = on_page[cloud.labels == cluster]
        place, beside = _place_of_id(members, size)
        if len(taken) == MOST_IDS:
            break
        if (np.abs(taken - place) < room).all(axis=1).any():
            continue
        taken = np.vstack([taken, place])
        axes.annotate(
            str(cluster), tuple(axes.transData.inverted().transform(place * axes.figure.dpi / 72)),
            ha="center", va="center_baseline", size=size, weight="bold", in_layout=False,
            annotation_clip=False, color=to_rgba_array(colour(cluster))[0] * (0.7, 0.7, 0.7, 1),
            bbox=None if beside else {"boxstyle": "round,pad=0.25", "fc": "#ffffffdd", "ec": "none"},
        )  # fmt: skip


def _place_of_id(members: Floats, size: float) -> tuple[Floats, bool]:
    """On the cluster's points, which the middle of a ring is not. Or beside a cluster that it would hide."""
    middle = np.median(members, axis=0)
    distances = np.hypot(*(members - middle).T)
    if np.median(distances) < size / 2:
        return middle + size, True
    nearest = np.argsort(np.hypot(*(members - members[distances.argmin()]).T))
    return members[nearest[: 1 + len(members) // 8]].mean(axis=0), False


def _histogram(axes: Axes, cloud: Cloud) -> None:
    values, shares = cloud.points[:, 0], cloud.shares
    margin = max(0.01 * np.ptp(values), 1e-9 * np.abs(values).max()) or 1
    edges, below = np.linspace(values.min() - margin, values.max() + margin, BINS + 1), np.zeros(BINS)
    for cluster in np.unique(cloud.labels):
        own = cloud.labels == cluster
        above = below + np.histogram(values[own], edges, weights=shares[own])[0]
        axes.stairs(above, edges, baseline=below, fill=True, color=colour(cluster), rasterized=True)
        below = above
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


def _inches(axes: Axes) -> float:
    return float(axes.figure.bbox.width / axes.figure.dpi)


def _date_tick(spread: float, seconds: float, _place: int) -> str:
    return moment(seconds, spread)


def _printable(name: str, longest: int) -> str:
    """SVG cannot hold control characters."""
    name = "".join(character if character.isprintable() else " " for character in name)
    return name if len(name) <= longest else name[: longest - 1] + "…"
