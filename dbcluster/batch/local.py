"""The job's scans on one machine."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from dbcluster.batch.destination import Destination
from dbcluster.batch.labelled import Labelling, can_stream
from dbcluster.batch.plan import Plan
from dbcluster.batch.progress import Phases
from dbcluster.batch.scans import chunks, feed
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
            plan = Plan.of(self._session, self._rows, roles, keep, stored, self._source.is_csv)
            if self._phases.shown and not self._source.is_query:  # counting a query would run it once more
                self._count = self._session.value(f"SELECT count(*) FROM {self._rows}")
        return plan

    def fit(self, plan: Plan, options: Options) -> list[StoredModel]:
        fit = TableFit(plan.fitted, options)
        with self._phases.phase("summarise", self._count):
            feed(chunks(self._session, self._rows, plan.fitted.columns), fit.scan.add, self._phases.advance)
        with self._phases.phase("cluster"):
            stored = fit.models()
        self._count = fit.scan.rows
        return stored

    def writer(self, plan: Plan) -> AbstractContextManager[Session]:
        """The connection that writes the outputs: another than the one that reads, if that can be."""
        session = self._session
        return (
            session.beside()
            if can_stream(plan) and self._outputs.is_shared(session)
            else nullcontext(session)
        )

    def label(self, writer: Session, plan: Plan, stored: Sequence[StoredModel]) -> tuple[Result, Result]:
        """Write the rows. Returns their clusters and metrics."""
        phases = self._phases
        with phases.phase("label", self._count):
            labelling = Labelling(self._session, self._rows, plan, stored)
            written = labelling.write(writer, partial(self._outputs.write, writer, "rows"), phases.advance)
        with phases.phase("metrics", self._count):
            assessment = TableAssessment(plan.selection, stored[0].model.options, stored)
            for scan in assessment.scans():  # there are two, so each is half of the bar
                feed(labelling.judged(writer, written), scan.add, lambda rows: phases.advance(rows // 2))
            return assessment.profiles(), assessment.metrics()
