"""`dbcluster demo`: cluster a noisy table of curved shapes, and draw the result in the terminal."""

from time import perf_counter

from duckdb import DuckDBPyConnection
from rich.console import Console
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from dbcluster.db.register import connect

ROWS = 300_000
QUERY = "CREATE TABLE labelled AS SELECT * FROM birch_cluster('points');"

# Hashes stand in for random numbers, so that the table is the same on any number of threads.
_POINTS = """
CREATE MACRO uniform(i, stream) AS (hash(16 * i + stream) % 1000000 + 0.5) / 1000000;
CREATE MACRO jitter(i, stream) AS
    0.05 * sqrt(-2 * ln(uniform(i, stream))) * cos(2 * pi() * uniform(i, -stream));
CREATE TABLE shapes (shape, centre_x, centre_y, radius, first_turn, turns, rows) AS VALUES
    ('outer ring', 0.0,  0.0, 1.1, 0.0, 1.0, 0.38),
    ('inner ring', 0.0,  0.0, 0.5, 0.0, 1.0, 0.18),
    ('upper moon', 2.7, -0.2, 1.1, 0.0, 0.5, 0.23),
    ('lower moon', 3.8,  0.2, 1.1, 0.5, 0.5, 0.21);
CREATE TABLE points AS
SELECT
    centre_x + radius * cos(angle) + jitter(i, 1) AS x,
    centre_y + radius * sin(angle) + jitter(i, 2) AS y,
    shape
FROM (
    SELECT *, 2 * pi() * (first_turn + turns * uniform(i, 3)) AS angle
    FROM range($rows) AS numbers(i)
    ASOF JOIN (SELECT *, sum(rows) OVER (ORDER BY shape) AS below FROM shapes) ON uniform(i, 4) < below
)
ORDER BY i
"""

# The commonest cluster in each character cell, without the cells that only a few stray rows reach.
_CELLS = """
SELECT
    floor((top - y) / (2 * step))::INTEGER AS line,
    least(floor((x - left_edge) / step), $width - 1)::INTEGER AS place,
    mode(cluster_id)
FROM labelled, (SELECT min(x) AS left_edge, max(y) AS top, (max(x) - min(x)) / $width AS step FROM labelled)
GROUP BY ALL
HAVING count(*) > $rows / $width ** 2
"""

_MARKS = "o#+*x%@=&~"
_COLOURS = "cyan", "yellow", "magenta", "green", "red", "blue"


def run_demo(console: Console) -> None:
    with connect() as con:
        con.execute("SET enable_progress_bar = false")
        con.execute(_POINTS, {"rows": ROWS})
        console.print(f"The table points(x, y, shape) has {ROWS:,} noisy rows. Only x and y are clustered.\n")
        console.print(Syntax(QUERY, "sql", theme="ansi_dark", background_color="default", word_wrap=True))
        with console.status("Clustering. The first run also compiles the kernels, which takes a while."):
            start = perf_counter()
            con.execute(QUERY)
            seconds = perf_counter() - start
        console.print("", _scatter(con, min(console.width, 96)), "", _sizes(con), sep="\n")
        with console.status("Comparing with the true shapes."):
            metrics = dict(
                con.sql("SELECT metric, value FROM cluster_validity('labelled', truth := 'shape')").fetchall()
            )
    console.print(
        f"\nClustered in {seconds:.1f} s, start-up included, with no threshold or number of clusters given.\n"
        f"Agreement with the true shapes (adjusted Rand index, 1 is perfect): {metrics['ari']:.3f}",
        highlight=False,
    )


def _mark(cluster: int) -> Text:
    """Clusters differ in their character too, for terminals without colour."""
    return Text(_MARKS[cluster % len(_MARKS)], _COLOURS[cluster % len(_COLOURS)])


def _scatter(con: DuckDBPyConnection, width: int) -> Text:
    cells = con.execute(_CELLS, {"width": width, "rows": ROWS}).fetchall()
    marks = {(line, place): _mark(cluster) for line, place, cluster in cells}
    lines = range(min(marks)[0], max(marks)[0] + 1)
    return Text("\n").join(
        Text.assemble(*(marks.get((line, place), " ") for place in range(width))) for line in lines
    )


def _sizes(con: DuckDBPyConnection) -> Table:
    table = Table("", "cluster_id", "rows", "mostly", box=None)
    for column in table.columns[1:3]:
        column.justify = "right"
    sizes = con.sql("SELECT cluster_id, count(*), mode(shape) FROM labelled GROUP BY ALL ORDER BY cluster_id")
    for cluster, rows, shape in sizes.fetchall():
        table.add_row(_mark(cluster), str(cluster), f"{rows:,}", shape)
    return table
