"""A picture of what `birch_cluster` finds, with no options, in each two-dimensional public set."""

import math
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from benchmarks.generators import Table
from benchmarks.scoring import ari, cluster, count, public_sets, shuffled

COLUMNS = 7
MOST_DOTS = 20_000
COLOURS = np.array(colormaps["tab20"].colors)[np.r_[0:20:2, 1:20:2]]  # the ten strong ones first


def save(folder: Path, picture: Path) -> None:
    draw({name: table for name, table in public_sets(folder).items() if table[0].shape[1] == 2}, picture)
    print(f"\nThe gallery is in {picture}")


def draw(tables: dict[str, Table], picture: Path) -> None:
    """Plot each table's first two columns in the colours of its clusters."""
    lines = math.ceil(len(tables) / COLUMNS)
    figure = Figure(figsize=(2.4 * COLUMNS, 2.6 * lines), dpi=100, layout="constrained")
    for place, (name, (points, truth)) in enumerate(tables.items(), 1):
        labels = cluster(points)
        dots, shown = (each[:MOST_DOTS] for each in shuffled((points, labels), 0))
        size = np.clip(6000 / len(dots), 0.7, 12)
        axes = figure.add_subplot(lines, COLUMNS, place, xticks=[], yticks=[], frame_on=False)
        axes.scatter(*dots.T[:2], s=size, c=COLOURS[shown % len(COLOURS)], linewidths=0)
        verdict = f"found {count(labels)} of {count(truth)}, ARI {ari(truth, labels):z.2f}"
        axes.set_title(f"{name}\n{verdict}", fontsize=10)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    image.quantize(256, Image.Quantize.FASTOCTREE).save(picture, optimize=True)  # a palette keeps it small
