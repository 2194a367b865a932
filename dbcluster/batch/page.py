"""The HTML report of a finished job."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import duckdb

from dbcluster import report
from dbcluster.batch.output import destination_of
from dbcluster.batch.output.destination import taken
from dbcluster.batch.session import Session, open_session
from dbcluster.batch.source import Rows, source_of
from dbcluster.batch.source.conversion import Conversion
from dbcluster.db.names import identifier, projection
from dbcluster.errors import ClusterError


def check_page(path: Path, replace: bool) -> None:
    """Refuse, before any work, a page that could not be written."""
    report.require()
    if path.suffix.lower() not in (".html", ".htm"):
        raise ClusterError(f"The report is an HTML page. End {path} with .html.")
    if not path.parent.is_dir():
        raise ClusterError(f"There is no folder {path.parent} for the report. Create it first.")
    if path.exists() and not replace:
        raise taken(path)


def write_page(
    con: duckdb.DuckDBPyConnection,
    name: str,
    path: Path,
    source: Any = None,
    read_options: Mapping[str, Any] | None = None,
) -> None:
    """`source` supplies the features where the job kept too few columns."""
    with open_session(con) as session:
        published = destination_of(name).published(session, read_options or {})
        rows = None if source is None else _typed(session, source_of(session, source, read_options).open())
        report.write_report(con, path, **published, title=name, source=rows)
        session.commit()


def _typed(session: Session, rows: Rows) -> str:
    if not rows.csv:
        return rows.sql
    columns = session.columns(rows.sql)
    readable = Conversion(session, rows.sql, columns, rows.csv).readable
    return projection(
        {each.name: readable.get(each.name, identifier(each.name)) for each in columns}, rows.sql
    )
