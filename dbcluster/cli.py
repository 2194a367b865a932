"""The command line. Each command imports what it needs, so that --help answers at once."""

import csv
import json
import os
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from enum import StrEnum
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from dbcluster import errors
from dbcluster.errors import ClusterError
from dbcluster.interrupts import exit_on_signals
from dbcluster.options import DIALECTS, METHODS, METRICS, Options

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection, DuckDBPyRelation

app = typer.Typer(
    help="Find clusters of any shape in DuckDB tables and files of any size.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

Database = Annotated[Path | None, Option(metavar="FILE", help="The DuckDB file that holds the tables.")]
MemoryLimit = Annotated[str | None, Option(metavar="SIZE", help="DuckDB's memory limit, such as 1GB.")]
Threads = Annotated[int | None, Option(min=1, metavar="N", help="Threads to use. Default: all cores.")]
Replace = Annotated[bool, Option("--replace", help="Replace what exists, once the new output is complete.")]
ReadOptions = Annotated[
    list[str] | None,
    Option(metavar="NAME=VALUE", help="An option of DuckDB's file reader, such as skip=2. Repeatable."),
]


class Style(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def _option(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text)


@app.command()
def label(
    source: Annotated[
        list[str],
        Argument(help="A table, view or SELECT statement, or Parquet, CSV or JSON files or a glob."),
    ],
    into: Annotated[str, _option("NAME", "A table, a .parquet, .csv or .json file, or a folder/.")],
    database: Database = None,
    features: Annotated[
        list[str] | None, _option("A,B", "Columns to cluster by. Default: the numeric ones.")
    ] = None,
    n_clusters: Annotated[
        int | None, _option("N", "Number of clusters. Default: found from the data.")
    ] = None,
    threshold: Annotated[float | None, _option("T", "Largest diameter of a summary. Default: found.")] = None,
    method: Annotated[
        str | None, _option("NAME", f"{', '.join(METHODS)}. Default: {Options.method}.")
    ] = None,
    max_summaries: Annotated[int | None, _option("N", "Most summaries to keep, which bounds memory.")] = None,
    standardize: Annotated[
        bool | None, Option(help="Scale each feature to unit spread. Default: if their units differ.")
    ] = None,
    metric: Annotated[
        str | None, _option("NAME", f"{', '.join(METRICS)}. Default: haversine for places, else euclidean.")
    ] = None,
    log_scale: Annotated[
        list[str] | None,
        _option(
            "A,B", "Compare these by ratio; '' for none. Default: amounts that span orders of magnitude."
        ),
    ] = None,
    missing: Annotated[
        str | None, _option("HOW", "skip or use rows that lack a feature. Default: skip.")
    ] = None,
    n_neighbors: Annotated[int | None, _option("K", "The k of the nearest-neighbour graph.")] = None,
    noise: Annotated[bool | None, Option("--noise", help="Label sparse background -1.")] = None,
    max_distance: Annotated[
        float | None, _option("D", "Link rows within this distance, as DBSCAN does.")
    ] = None,
    min_cluster_size: Annotated[float | None, _option("N", "Fewest rows in a cluster, or within D.")] = None,
    weight: Annotated[str | None, _option("COLUMN", "Row weights, for aggregated tables.")] = None,
    group_by: Annotated[list[str] | None, _option("A,B", "Cluster each group on its own.")] = None,
    model: Annotated[str | None, _option("NAME", "Label with this stored model, instead of fitting.")] = None,
    truth: Annotated[str | None, _option("COLUMN", "Known classes, to compare the clusters with.")] = None,
    keep: Annotated[
        list[str] | None, _option("A,B", "Columns to write beside the label. Default: all.")
    ] = None,
    replace: Replace = False,
    read: ReadOptions = None,
    report: Annotated[Path | None, _option("FILE", "Also write an HTML report.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False,
    scheduler: Annotated[
        str | None, _option("ADDRESS", "Run on this Dask cluster, from files to a folder/.")
    ] = None,
    memory_limit: MemoryLimit = None,
    threads: Threads = None,
) -> None:
    """Cluster a table or files, and write the labelled rows.

    Writes NAME, NAME_model, NAME_clusters and NAME_metrics: all four or none.
    """
    from rich.console import Console

    from dbcluster import batch
    from dbcluster.batch.output import destination_of

    rows, read_options = source[0] if len(source) == 1 else source, _read_options(read)
    _require_database((rows, model), database)
    to_tables = destination_of(into).kind == "table"
    if to_tables and not database:
        raise ClusterError(
            f'"{into}" names a table, so add --database FILE. For a file, end it with .parquet or .csv.'
        )
    if report:
        from dbcluster.batch.page import check_page, write_page

        check_page(report, replace)
    with ExitStack() as stack:
        if database and not database.exists():
            stack.push(lambda kind, *_: database.unlink(missing_ok=True) if kind else None)
        con = stack.enter_context(_connection(database, to_tables, memory_limit, threads))
        summary = batch.label(
            con,
            rows,
            into,
            model=model,
            truth=truth,
            keep=_names(keep),
            replace=replace,
            read_options=read_options,
            client=stack.enter_context(_client(scheduler)) if scheduler else None,
            features=_names(features),
            n_clusters=n_clusters,
            threshold=threshold,
            method=method,
            max_summaries=max_summaries,
            standardize=standardize,
            metric=metric,
            log_scale=[] if log_scale == [""] else _names(log_scale),
            missing=missing,
            n_neighbors=n_neighbors,
            noise=noise,
            max_distance=max_distance,
            min_cluster_size=min_cluster_size,
            weight=weight,
            group_by=_names(group_by),
        )
        if as_json:
            print(summary.to_json())
        elif sys.stdout.isatty():
            Console().print(summary)
        else:
            print(summary)
    if report:
        with _connection(database, False, memory_limit, threads) as con:
            write_page(con, into, report, None if keep is None else rows, read_options)


@app.command()
def sql(
    query: Annotated[str, Argument(help="SQL statements, a .sql file, or - for standard input.")],
    database: Database = None,
    style: Annotated[
        Style | None, Option("--format", help="json is an object a line. Default: table, or csv in a pipe.")
    ] = None,
    read_only: Annotated[bool, Option("--read-only", help="Open the database without write access.")] = False,
    memory_limit: MemoryLimit = None,
    threads: Threads = None,
) -> None:
    """Run SQL with birch_cluster and the other functions."""
    from duckdb import StatementType

    if query == "-":
        query = sys.stdin.read()
    elif query.lower().endswith(".sql") and (os.path.exists(query) or " " not in query):
        query = Path(query).read_text("utf-8-sig")
    with _connection(database, not read_only, memory_limit, threads) as con:
        for statement in con.extract_statements(query):
            result = con.sql(statement)
            if result is not None and (statement.type == StatementType.SELECT or result.columns != ["Count"]):
                _print_rows(result, style or (Style.table if sys.stdout.isatty() else Style.csv))


@app.command()
def report(
    name: Annotated[str, Argument(help="What the job was given as --into.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="The page to write. Default: NAME.html.")
    ] = None,
    database: Database = None,
    source: Annotated[str | None, _option("NAME", "The job's source, if --keep left features out.")] = None,
    read: ReadOptions = None,
    replace: Replace = False,
) -> None:
    """Write an HTML page on the clusters of a finished job."""
    from dbcluster.batch.file_types import format_of
    from dbcluster.batch.page import check_page, write_page

    output = output or Path(
        f"{Path(name.removesuffix(found.ending) if (found := format_of(name)) else name)}.html"
    )
    check_page(output, replace)
    with _connection(database, writable=False) as con:
        write_page(con, name, output, source, _read_options(read))
    print(f"Wrote {output}")


@app.command()
def export(
    model: Annotated[str, Argument(help="A table or Parquet file that holds a model.")],
    source: Annotated[str, Argument(help="The table to label, as the other database names it.")],
    dialect: Annotated[str, _option("NAME", f"{', '.join(DIALECTS)}. Default: {DIALECTS[0]}.")] = DIALECTS[0],
    database: Database = None,
) -> None:
    """Print a model as one plain SELECT, which needs no Python."""
    from dbcluster.batch.source import names_table
    from dbcluster.db.names import TableName, identifier

    _require_database([model], database)
    stored = TableName.parse(model).sql if names_table(model) else identifier(model)
    with _connection(database, writable=False) as con:
        [(query,)] = con.execute("FROM birch_to_sql(?, ?, ?)", [stored, source, dialect]).fetchall()
    print(query)


@app.command()
def demo() -> None:
    """Cluster a table of curved shapes, and draw the result."""
    from rich.console import Console

    from dbcluster.demo import run_demo

    run_demo(Console())


def main() -> None:
    """Every failure that a user can cause ends here, as one message."""
    try:
        with exit_on_signals():
            app(prog_name="dbcluster")
    except ClusterError as error:
        sys.exit(f"Error: {error.message(as_flag)}")
    except Exception as error:
        from duckdb import Error

        if not isinstance(error, Error | OSError | UnicodeError):
            raise
        sys.exit(f"Error: {str(error).removeprefix('Invalid Input Error: ')}")


def as_flag(option: errors.Option) -> str:
    """An option of the library as it is typed here."""
    name, value = option.name.removesuffix("_options").replace("_", "-"), option.value
    if value is None or isinstance(value, bool):
        return f"--no-{name}" if value is False else f"--{name}"
    text = str(value) if isinstance(value, int | str) else ",".join(map(_listable, value))
    return f"--{name} {shlex.quote(text)}"


def _require_database(sources: Iterable[Any], database: Path | None) -> None:
    from dbcluster.batch.source import names_table

    for name in filter(names_table, sources):
        if not (database and database.exists()):
            remedy = f"there is no database {database}" if database else "--database FILE is missing"
            raise ClusterError(f'"{name}" is taken for the name of a table, and {remedy}.')


def _print_rows(result: "DuckDBPyRelation", style: Style) -> None:
    def streamed(fields: str) -> Iterator[tuple[str | None, ...]]:
        for batch in result.project(fields).to_arrow_reader(2048):
            yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)

    if style == Style.table:
        result.show()
    elif style == Style.csv:
        rows = streamed("COLUMNS(*)::VARCHAR")
        first = list(islice(rows, 1))  # a query that fails prints no header
        csv.writer(sys.stdout, lineterminator="\n").writerows(chain([result.columns], first, rows))
    else:
        sys.stdout.writelines(f"{row}\n" for (row,) in streamed("to_json(struct_pack(*COLUMNS(*)))::VARCHAR"))


@contextmanager
def _connection(
    database: Path | None, writable: bool, memory_limit: str | None = None, threads: int | None = None
) -> Iterator["DuckDBPyConnection"]:
    from tempfile import TemporaryDirectory

    from dbcluster.db.register import connect

    if database and not (writable or database.exists()):
        raise ClusterError(f"There is no database {database}.")
    with TemporaryDirectory(prefix="dbcluster-", ignore_cleanup_errors=True) as spill:
        settings = {
            "memory_limit": memory_limit,
            "threads": threads,
            "temp_directory": None if database else spill,
        }
        config = {name: value for name, value in settings.items() if value is not None}
        with connect(database or ":memory:", read_only=bool(database) and not writable, config=config) as con:
            con.execute("SET enable_progress_bar = false; SET python_enable_replacements = false")
            yield con


def _client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ClusterError(
            "--scheduler needs Dask. In the folder of dbcluster, run: pip install '.[dask]'"
        ) from None
    return Client(address)


def _names(lists: list[str] | None) -> list[str] | None:
    """Comma-separated names. One that holds a comma goes in double quotes."""
    if lists is None:
        return None
    return [name for text in lists for name in next(csv.reader([text], skipinitialspace=True))]


def _listable(name: str) -> str:
    return '"' + name.replace('"', '""') + '"' if "," in name or name.startswith((" ", '"')) else name


def _read_options(pairs: list[str] | None) -> dict[str, Any]:
    """Values are text, which DuckDB casts, or JSON lists and objects."""
    options = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise ClusterError(f'--read takes NAME=VALUE, such as skip=2, not "{pair}".')
        try:
            options[name] = json.loads(value) if value.startswith(("[", "{")) else value
        except ValueError:
            raise ClusterError(f'--read {name} takes a JSON list or object, as in ["NA", "-"].') from None
    return options
