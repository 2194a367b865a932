"""What workers do. Every task can run twice with the same result, and leaves its inputs as they are."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa

from dbcluster.batch.dask.assessment import SharedAssessment
from dbcluster.batch.dask.pieces import Piece, Wanted, split
from dbcluster.batch.file_types import PARQUET
from dbcluster.batch.labelled import Labelling, can_stream
from dbcluster.batch.output.files import copy, part_path, read_file
from dbcluster.batch.plan import Plan, Request
from dbcluster.batch.reading import chunks, feed
from dbcluster.batch.session import Session, open_session, private_name
from dbcluster.batch.source.files import check_versions, versions
from dbcluster.birch.tree import CFTree
from dbcluster.errors import ClusterError
from dbcluster.features.intake import Intake
from dbcluster.features.rows import Rows
from dbcluster.features.space import Category, Feature, Space, in_order
from dbcluster.model import Digest, Model
from dbcluster.options import Options
from dbcluster.parallel import thread_limit
from dbcluster.pipeline import Fit
from dbcluster.summaries import Summaries
from dbcluster.tables.codes import Key, distinct
from dbcluster.tables.models import StoredModel, shared_features
from dbcluster.tables.reader import RowReader
from dbcluster.tables.results import Result
from dbcluster.tables.scan import Scan

FIRST_ROWS = 2**17  # decide what the features are: numbers or categories, and how long the vectors


@dataclass(frozen=True)
class Work:
    """What every task needs to know."""

    plan: Plan
    features: tuple[Feature, ...]
    staging: Path
    versions: dict[str, object]  # of the files, before any was read


@contextmanager
def _session() -> Iterator[Session]:
    """One thread, since Dask runs a task on each of a worker's."""
    with (
        TemporaryDirectory(prefix="dbcluster-") as spill,
        duckdb.connect(config={"threads": 1, "temp_directory": spill}) as con,
        open_session(con) as session,
        thread_limit(1),
    ):
        yield session
        session.commit()


def prepare(
    wanted: Wanted,
    staging: Path,
    piece_rows: int,
    request: Request,
    stored: Sequence[StoredModel],
) -> tuple[Work, list[Piece]]:
    if not staging.is_dir():
        raise ClusterError(
            f"The workers cannot see {staging.parent.parent}. Write to a file system that they share."
        )
    with _session() as session:
        files = wanted.find(session)
        before = versions(session, files.paths)
        rows, plan, pieces = split(session, files, wanted.foreign_keys(files), piece_rows, request, stored)
        if stored:
            return Work(plan, shared_features(stored)[0], staging, before), pieces
        scan = Scan(replace(plan.fitted, group_by=()), lambda reader, group, rows: 0)
        feed(chunks(session, f"(FROM {rows} LIMIT {FIRST_ROWS})", scan.selection.columns), scan.add)
        return Work(plan, scan.finish().features, staging, before), pieces


def check_unchanged(work: Work) -> None:
    with _session() as session:
        check_versions(session, work.versions)


def survey(piece: Piece, work: Work, options: Options) -> dict[Key, Intake]:
    intakes: dict[Key, Intake] = {}

    def consume(vocabulary: Sequence[Category], key: Key, rows: Rows) -> int:
        if key not in intakes:
            intakes[key] = Intake(work.features, vocabulary, options)
        intakes[key].admit(rows)
        return 0

    with _session() as session:
        _scan(session, piece, work, consume)
    return intakes


def merge_surveys(parts: Sequence[dict[Key, Intake]]) -> dict[Key, Intake]:
    merged: dict[Key, Intake] = {}
    for key, intake in (item for part in parts for item in part.items()):
        if key not in merged:
            merged[key] = Intake(intake.features, (), intake.options)
        total = merged[key]
        if total.survey and intake.survey:
            total.survey.merge(intake.survey)
        total.categories = in_order(list({*total.categories, *intake.categories}), total.features)
    return merged


def choose_spaces(intakes: dict[Key, Intake]) -> dict[Key, Space]:
    return {key: intake.space(final=True) for key, intake in intakes.items()}


def summarise(piece: Piece, work: Work, options: Options, spaces: dict[Key, Space]) -> dict[Key, Digest]:
    """`spaces` is empty where the scales do not depend on the data."""
    fits: dict[Key, Fit] = {}

    def consume(vocabulary: Sequence[Category], key: Key, rows: Rows) -> int:
        if key not in fits:
            fits[key] = Fit(work.features, options, vocabulary)
            fits[key].intake = Intake(work.features, vocabulary, options, spaces.get(key))
        fits[key].add(rows)
        return fits[key].cells

    with _session() as session:
        _scan(session, piece, work, consume)
        return {key: fit.digest() for key, fit in fits.items()}


def merge_summaries(parts: Sequence[dict[Key, Digest]], options: Options) -> dict[Key, Digest]:
    groups: dict[Key, list[Digest]] = {}
    for key, digest in (item for part in parts for item in part.items()):
        groups.setdefault(key, []).append(digest)
    with thread_limit(1):
        return {key: _merged(digests, options) for key, digests in groups.items()}


def cluster(digests: dict[Key, Digest], work: Work, options: Options) -> list[StoredModel]:
    selection = work.plan.selection
    group_by = tuple(each.name for each in selection.group_by)
    weight = selection.weight.name if selection.weight else None
    if not (digests or group_by):
        digests = {(): Fit(work.features, options).digest()}
    return [
        StoredModel(Model.of(digest, options), dict(zip(group_by, key, strict=True)), group_by, weight)
        for key, digest in digests.items()
    ]


def write_part(piece: Piece, work: Work, stored: Sequence[StoredModel]) -> set[str]:
    """The part gets its name only when whole, so a retry cannot double it. Returns its known classes."""
    plan, draft = work.plan, work.staging / private_name()
    truths: set[str] = set()

    def note(chunk: pa.StructArray) -> None:
        truths.update(value for value in distinct(chunk.field(0))[0] if value is not None)

    with _session() as session:
        rows = piece.sql(session)
        with session.beside() if can_stream(plan) else nullcontext(session) as writer:
            Labelling(session, rows, plan, stored).write(
                writer, lambda query: copy(writer, query, draft, PARQUET)
            )
        if plan.selection.truth:
            feed(chunks(session, rows, [plan.selection.truth]), note)
    os.replace(draft, part_path(work.staging, piece.number))
    return truths


def merge_truths(parts: Sequence[set[str]]) -> set[str]:
    return set().union(*parts)


def blank_assessment(work: Work, stored: Sequence[StoredModel], truths: set[str]) -> SharedAssessment:
    return SharedAssessment(work.plan.selection, stored, truths)


def assess(
    piece: Piece, work: Work, stored: Sequence[StoredModel], start: SharedAssessment
) -> SharedAssessment:
    plan, assessment = work.plan, deepcopy(start)
    with _session() as session:
        labelling = Labelling(session, piece.sql(session), plan, stored)
        written = read_file(part_path(work.staging, piece.number), PARQUET)
        assessment.scan(labelling.judged(session, written))
    return assessment


def merge_assessments(parts: Sequence[SharedAssessment], start: SharedAssessment) -> SharedAssessment:
    total = deepcopy(start)
    for part in parts:
        total.merge(deepcopy(part))
    return total


def settled(surveyed: SharedAssessment) -> SharedAssessment:
    (assessment := deepcopy(surveyed)).settle()
    return assessment


def results(assessment: SharedAssessment) -> tuple[Result, Result]:
    assessment = deepcopy(assessment)
    return assessment.profiles(), assessment.metrics()


def _scan(
    session: Session, piece: Piece, work: Work, consume: Callable[[Sequence[Category], Key, Rows], int]
) -> None:
    selection = work.plan.fitted
    scan: Scan = Scan(
        selection,
        lambda reader, group, rows: consume(reader.vocabulary.values, scan.groups.values[group], rows),
        RowReader(selection, work.features, from_model=True),
    )
    feed(chunks(session, piece.sql(session), selection.columns), scan.add)
    scan.finish()


def _merged(digests: Sequence[Digest], options: Options) -> Digest:
    """Digests of one space, which the merged one keeps."""
    if len(digests) == 1:
        return digests[0]
    space = digests[0].space
    tree = CFTree(space.scale, options.threshold or 0.0, options.budget(len(space.scale)))
    if len(leaves := Summaries.concatenate([each.summaries for each in digests])):
        tree.add_summaries(leaves)
        leaves = tree.summaries
    n_rows, n_skipped = sum(each.n_rows for each in digests), sum(each.n_skipped for each in digests)
    return Digest.of(space, leaves, tree.threshold, n_rows, n_skipped)
