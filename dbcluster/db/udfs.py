"""The scalar functions under the macros. They drive a function's steps, and route chunks to their runs."""

import json
import sys
from collections.abc import Callable, Sequence
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa

from dbcluster.arrow import in_lists
from dbcluster.db import runs
from dbcluster.db.binding import MODELS, columns_of, roles_of
from dbcluster.db.chunks import CHUNK, ChunkLabeller, ChunkMatcher
from dbcluster.db.functions import FUNCTIONS, Call, Outcome, Taker
from dbcluster.db.types import as_literals
from dbcluster.errors import ClusterError
from dbcluster.model.shapes import Result
from dbcluster.options import folded
from dbcluster.parallel import thread_limit
from dbcluster.shortcuts import keep_thread_state

LONG_SCAN = 64  # chunks

_ANSWER = ["answer"]  # a UDF answers with a table of this column, which DuckDB takes faster than an array
_STOP = [  # from bytes, since Arrow imports pandas to convert any Python value
    pa.Table.from_arrays(
        [pa.Array.from_buffers(pa.bool_(), CHUNK, [None, pa.py_buffer(bits * CHUNK)])], _ANSWER
    )
    for bits in (b"\x00", b"\xff")
]
_UNSTABLE = (
    "The source had rows in one scan and none in another. It is scanned more than once, which a pipe or "
    "an Arrow reader does not allow. Store it in a table first."
)


class Run:
    """One call of a table function, between its scans."""

    def __init__(self, name: str, call: Call, threads: int) -> None:
        function, signature = FUNCTIONS[name]
        self._steps, self._threads = function(call), threads
        # For each step: whether a scan of the source leads up to it.
        self._follows_scan = iter(
            [False]
            + [
                cargo is not MODELS and bool(not cargo.optional or call.carried(cargo))
                for cargo in signature.scans
            ]
        )
        self._feeding = Lock()
        self._taker: Taker | None = None
        self._error: ClusterError | None = None
        self._satisfied = self._was_fed = self._source_has_rows = False
        self.chunks = 0
        self.outcome: Outcome = None

    @property
    def bytes_needed(self) -> int:
        return self.outcome.bytes_needed if isinstance(self.outcome, ChunkLabeller | ChunkMatcher) else 0

    def feed(self, chunk: pa.StructArray, buffers: Sequence[pa.Buffer]) -> pa.Table:
        """Answers whether the scan may stop. An error waits for `advance`, which can report it cleanly."""
        with self._feeding:
            self._was_fed = True
            if self._taker and not self._satisfied:
                try:
                    self._satisfied = bool(self._taker(chunk))
                except ClusterError as error:
                    self._error, self._satisfied = error, True
        answers = _STOP[self._satisfied]
        return answers if len(chunk) == CHUNK else answers.slice(0, len(chunk))

    def label(self, chunk: pa.StructArray, buffers: Sequence[pa.Buffer]) -> pa.Table:
        if not isinstance(self.outcome, ChunkLabeller | ChunkMatcher):
            raise ClusterError(_UNSTABLE)
        return pa.Table.from_arrays([self.outcome.answer(chunk, buffers)], _ANSWER)

    def advance(self) -> None:
        """Go on to the next scan, or to the outcome."""
        if self._error:
            raise self._error
        if next(self._follows_scan):
            if self._source_has_rows and not self._was_fed:
                raise ClusterError(_UNSTABLE)
            self._source_has_rows = self._was_fed
        self._taker, self._satisfied, self._was_fed = None, False, False
        try:
            with thread_limit(self._threads):
                self._taker = next(self._steps)
        except StopIteration as end:
            self.outcome = end.value
        if isinstance(result := self.outcome, Result) and (
            taken := [name for name in result.tag_columns() if folded(name) in result.rows.type.names]
        ):
            raise ClusterError(f'The column "{taken[0]}" has the name of a column of the result. Rename it.')


def open_run(arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        call = Call(
            columns_of(arguments["columns"]), roles_of(arguments["roles"]), arguments["options"] or {}
        )
    except ClusterError as error:
        return {"run": None, "error": str(error)}
    run = Run(arguments["function"], call, arguments["threads"])
    return advance(runs.add(run, arguments["session"], arguments["query"]), 0)


def advance(number: int, after: int) -> dict[str, Any]:
    """`after` only makes DuckDB finish the scan first."""
    try:
        (run := runs.get(number)).advance()
    except ClusterError as error:
        runs.drop(number)
        return {"run": None, "error": str(error)}
    wide = isinstance(run.outcome, ChunkLabeller | ChunkMatcher) and run.outcome.wide
    return {"run": -number if wide else number, "error": None}


def feed(rows: pa.ChunkedArray) -> pa.Table:
    return _by_run(rows, Run.feed)


def label(rows: pa.ChunkedArray) -> pa.Table:
    return _by_run(rows, Run.label)


def tagged_rows(numbers: pa.ChunkedArray) -> pa.Array:
    """Each run's result as one list of (tags, fields)."""
    lists = []
    for number in numbers.to_pylist():
        result = runs.get(number).outcome
        assert isinstance(result, Result)
        runs.drop(number)
        columns = {name: as_literals(values) for name, values in result.tag_columns().items()}
        objects = [json.dumps({name: columns[name][i] for name in columns}) for i in range(len(result.tags))]
        tags = pa.array(objects, pa.string()).take(result.run_of_row)
        lists.append(
            in_lists(pa.StructArray.from_arrays([tags, result.rows], ["tags", "fields"]), [len(tags)])
        )
    return lists[0] if len(lists) == 1 else pa.concat_arrays(lists)


def _by_run(rows: pa.ChunkedArray, work: Callable[..., pa.Table]) -> pa.Table:
    """A chunk's last field is each row's run. Only a correlated call mixes several in one chunk.

    This runs for every chunk with the GIL held, so it makes few calls.
    """
    chunk = rows.chunk(0)
    buffers = chunk.buffers()
    number = buffers[-1][:8].to_pybytes()
    if (number * len(chunk)).startswith(buffers[-1]):
        run = runs.get(abs(int.from_bytes(number, sys.byteorder, signed=True)))
        run.chunks += 1
        if run.chunks > LONG_SCAN:
            keep_thread_state()
        return work(run, chunk, buffers)
    numbers = np.abs(np.frombuffer(buffers[-1], np.int64, len(chunk)))
    order = np.argsort(numbers, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
    answers = [work(runs.get(int(numbers[part[0]])), chunk.take(part), ()) for part in parts]
    return pa.concat_tables(answers).take(np.argsort(order)).combine_chunks()
