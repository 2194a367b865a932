"""The job's scans on one machine."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial

from dbcluster.batch.labelled import Labelling, can_stream
from dbcluster.batch.output.destination import Destination
from dbcluster.batch.plan import Plan, Request
from dbcluster.batch.progress import Phases
from dbcluster.batch.reading import Checksum, chunks, feed
from dbcluster.batch.session import Session
from dbcluster.batch.source import Source
from dbcluster.batch.source.files import check_versions
from dbcluster.model.shapes import Result
from dbcluster.model.stored import StoredModel
from dbcluster.options import Options
from dbcluster.pipeline.assess import TableAssessment
from dbcluster.pipeline.fit import Fit


class LocalJob:
    def __init__(self, session: Session, source: Source, outputs: Destination, phases: Phases) -> None:
        self._session, self._source, self._outputs, self._phases = session, source, outputs, phases
        self._count: int | None = None

    def plan(self, request: Request, stored: Sequence[StoredModel]) -> Plan:
        with self._phases.phase("read"):
            rows = self._source.open()
            plan = Plan.of(self._session, rows, request, stored)
            self._rows = plan.over(rows.sql)
            watched = replace(plan.selection, label=None).columns
            self._checksum, self._versions = Checksum(watched) if rows.needs_checksum else None, rows.versions
            if self._phases.shown and rows.cheap_to_count:
                self._count = self._session.value(f"SELECT count(*) FROM {rows.sql}")
        return plan

    def fit(self, plan: Plan, options: Options) -> list[StoredModel]:
        fit = Fit(plan.fitted, options)
        with self._phases.phase("summarise", self._count):
            source = chunks(self._session, self._rows, plan.fitted.columns, self._checksum)
            feed(source, fit.add, self._phases.advance)
        with self._phases.phase("cluster"):
            stored = fit.finish()
        self._count = fit.rows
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
            labelling = Labelling(self._session, self._rows, plan, stored, self._checksum)
            assessment = TableAssessment(plan.selection, stored[0].model.options, stored)
            save = partial(self._outputs.write, writer, "rows")
            written = labelling.write(writer, save, phases.advance, assessment.add)
        with phases.phase("metrics", self._count):
            assessment.end_scan()
            feed(labelling.judged(writer, written), assessment.add, phases.advance)
            assessment.end_scan()
            check_versions(self._session, self._versions)
            return assessment.profiles(), assessment.metrics()
