"""The HTML report of a finished job."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import duckdb

from dbcluster import report
from dbcluster.batch.destination import destination
from dbcluster.batch.outputs import SUFFIXES, refuse_taken
from dbcluster.batch.session import open_session
from dbcluster.batch.source import Source
from dbcluster.errors import ClusterError


def check_page(path: Path, replace: bool) -> None:
    """Refuse, before any work, a page that could not be written."""
    report.require()
    if path.suffix.lower() not in (".html", ".htm"):
        raise ClusterError(f"The report is an HTML page. End {path} with .html.")
    if not path.parent.is_dir():
        raise ClusterError(f"There is no folder {path.parent} for the report. Create it first.")
    if path.exists() and not replace:
        refuse_taken(path)


def write_page(
    con: duckdb.DuckDBPyConnection,
    name: str,
    path: Path,
    source: Any = None,
    read_options: Mapping[str, Any] | None = None,
) -> None:
    """`source` supplies the features where the job kept too few columns."""
    outputs = destination(name)
    with open_session(con) as session:
        rows = None if source is None else Source.of(session, source, read_options).sql
        published = {output: outputs.published(output) for output in SUFFIXES}
        report.write_report(con, path, **published, title=name, source=rows)
        session.commit()
