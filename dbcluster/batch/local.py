"""The job's scans on one machine."""

from collections.abc import Sequence

from dbcluster.batch.destination import Destination
from dbcluster.batch.progress import Phases
from dbcluster.batch.scans import Plan, feed
from dbcluster.batch.session import Session
from dbcluster.batch.source import Source
from dbcluster.options import Options, Roles
from dbcluster.tables.fitting import TableFit
from dbcluster.tables.judging import TableAssessment
from dbcluster.tables.models import StoredModel
from dbcluster.tables.results import Result


class LocalJob:
    def __init__(self, session: Session, source: Source, outputs: Destination, phases: Phases) -> None:
        self._session, self._source, self._outputs, self._phases = session, source, outputs, phases
        self._rows = source.sql
        self._count: int | None = None

    def plan(self, roles: Roles, keep: Sequence[str] | None, stored: Sequence[StoredModel]) -> Plan:
        with self._phases.phase("read"):
            self._rows = self._source.open(self._session)
            plan = Plan.of(self._session, self._rows, roles, keep, stored)
            if self._phases.shown and not self._source.is_query:  # counting a query would run it once more
                self._count = self._session.value(f"SELECT count(*) FROM {self._rows}")
        return plan

    def fit(self, plan: Plan, options: Options) -> list[StoredModel]:
        fit = TableFit(plan.fitted, options)
        with self._phases.phase("summarise", self._count):
            feed(self._session, self._rows, plan.fitted.columns, fit.scan.add, self._phases.advance)
        with self._phases.phase("cluster"):
            stored = fit.models()
        self._count = fit.scan.rows
        return stored

    def label(self, plan: Plan, stored: Sequence[StoredModel]) -> tuple[Result, Result]:
        """Write the rows. Returns their clusters and metrics."""
        session, phases, writing = self._session, self._phases, True
        with phases.phase("label", self._count):
            labelled = plan.labelled(
                session, self._rows, stored, lambda rows: writing and phases.advance(rows)
            )
            written = self._outputs.write(session, "rows", plan.output(labelled))
        writing = False
        judged = written if written and plan.keeps_enough else labelled
        with phases.phase("metrics", self._count):
            assessment = TableAssessment(plan.selection, stored[0].model.options, stored)
            for scan in assessment.scans():  # there are two, so each is half of the bar
                feed(
                    session, judged, plan.selection.columns, scan.add, lambda rows: phases.advance(rows // 2)
                )
            return assessment.profiles(), assessment.metrics()
