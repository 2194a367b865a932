"""The HTML report on a labelled table."""

from __future__ import annotations

import os
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from dbcluster.errors import ClusterError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def require() -> None:
    """Refuse before any work if a report could not be drawn."""
    if missing := [name for name in ("jinja2", "matplotlib") if not find_spec(name)]:
        raise ClusterError(
            f"A report needs {' and '.join(missing)}. "
            'In the folder of dbcluster, run: pip install ".[report]"'
        )


def write_report(
    con: DuckDBPyConnection,
    path: str | os.PathLike[str],
    *,
    rows: str,
    model: str,
    clusters: str,
    metrics: str,
    title: str,
    source: str | None = None,
) -> None:
    """Write one self-contained page on the four outputs of a batch job, replacing any file at `path`.

    `rows`, `model`, `clusters`, `metrics` and `source` are SQL, as it stands after FROM. Where the rows lack
    the features, the picture shows a sample of the job's `source`, or else the model's summaries.
    """
    require()
    from dbcluster.report.findings import Outputs, read_findings
    from dbcluster.report.page import render

    page = render(read_findings(con, Outputs(rows, model, clusters, metrics, source)), title)
    try:
        with TemporaryDirectory(prefix=".dbcluster-", dir=Path(path).parent) as folder:
            draft = Path(folder) / "report"
            with draft.open("w", encoding="utf-8", errors="replace") as file:
                file.write(page)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
    except OSError as error:
        raise ClusterError(
            f"The report cannot be written to {path}: {error.strerror}. Choose another place for it."
        ) from error
