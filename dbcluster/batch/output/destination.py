"""What every destination does: write the outputs under private names, and publish them together."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol

from dbcluster.batch.session import Session
from dbcluster.batch.source.lineage import Lineage
from dbcluster.errors import ClusterError, Option

SUFFIXES = {"rows": "", "model": "_model", "clusters": "_clusters", "metrics": "_metrics"}


class Destination(Protocol):
    kind: str  # of the rows: table, parquet, csv or json

    @property
    def names(self) -> dict[str, str]:
        """The final name of the rows, model, clusters and metrics."""

    def protect(self, session: Session, lineage: Lineage, outputs: list[str], replace: bool) -> None:
        """Refuse if one of these outputs is, or may be, something that the job reads."""

    def claim(self, session: Session, replace: bool) -> None:
        """Refuse a destination that is taken or cannot be written."""

    def is_shared(self, session: Session) -> bool:
        """Whether another connection to the database may write it."""

    def write(self, session: Session, output: str, query: str) -> str | None:
        """Write an output privately. Returns a FROM clause for it, if the format keeps its types."""

    def publish(self, session: Session) -> None: ...

    def published(self, session: Session, read_options: Mapping[str, Any]) -> dict[str, str]:
        """A FROM clause for each output of a finished job, which read its source with these options."""


def taken(name: object) -> ClusterError:
    return ClusterError(f"{name} already exists. Choose another name, or pass ", Option("replace"), ".")


def is_source(name: object) -> ClusterError:
    return ClusterError(f"Writing {name} would change the source. Choose another destination.")
