"""The scalar functions under the macros. They drive a function's steps, and route chunks to their runs."""

import ctypes
import json
import sys
from collections.abc import Callable, Sequence
from threading import local
from typing import Any

import numpy as np
import pyarrow as pa

from dbcluster.db import runs
from dbcluster.db.binding import columns_of
from dbcluster.db.chunks import CHUNK, ChunkLabeller
from dbcluster.db.functions import FUNCTIONS, Call, Outcome, Steps, Taker
from dbcluster.errors import ClusterError
from dbcluster.options import Roles
from dbcluster.parallel import thread_limit
from dbcluster.tables.columns import folded
from dbcluster.tables.results import Result, in_lists

LONG_SCAN = 64  # chunks
_ANSWER = ["answer"]
_STOP = [  # from bytes, since Arrow imports pandas to convert any Python value
    pa.Table.from_arrays(
        [pa.Array.from_buffers(pa.bool_(), CHUNK, [None, pa.py_buffer(bits * CHUNK)])], _ANSWER
    )
    for bits in (b"\x00", b"\xff")
]

_this_thread = local()


class Run:
    """One call of a table function, between its scans."""

    def __init__(self, steps: Steps, threads: int) -> None:
        self._steps, self._threads = steps, threads
        self._taker: Taker | None = None
        self._error: ClusterError | None = None
        self._satisfied = False
        self.chunks = 0
        self.outcome: Outcome = None

    @property
    def bytes_needed(self) -> int:
        return self.outcome.bytes_needed if isinstance(self.outcome, ChunkLabeller) else 0

    def feed(self, chunk: pa.StructArray, buffers: Sequence[pa.Buffer]) -> pa.Table:
        """Answers whether the scan may stop. An error waits for `advance`, which can report it cleanly."""
        if self._taker and not self._satisfied:
            try:
                self._satisfied = bool(self._taker(chunk))
            except ClusterError as error:
                self._error, self._satisfied = error, True
        answers = _STOP[self._satisfied]
        return answers if len(chunk) == CHUNK else answers.slice(0, len(chunk))

    def label(self, chunk: pa.StructArray, buffers: Sequence[pa.Buffer]) -> pa.Table:
        if not isinstance(self.outcome, ChunkLabeller):
            raise ClusterError(
                "The source had no rows in one scan and some in the next. Store it in a table first."
            )
        return pa.Table.from_arrays([self.outcome.answer(chunk, buffers)], _ANSWER)

    def advance(self) -> None:
        """Go on to the next scan, or to the outcome."""
        if self._error:
            raise self._error
        self._taker, self._satisfied = None, False
        try:
            with thread_limit(self._threads):
                self._taker = next(self._steps)
        except StopIteration as end:
            self.outcome = end.value


def open_run(call: dict[str, Any]) -> dict[str, Any]:
    try:
        arguments = Call(
            columns_of(call["row_type"]), Roles(**json.loads(call["roles"])), call["options"] or {}
        )
    except ClusterError as error:
        return {"run": None, "error": str(error)}
    run = Run(FUNCTIONS[call["function"]](arguments), call["threads"])
    return advance(runs.add(run, call["session"], call["query"]), 0)


def advance(number: int, after: int) -> dict[str, Any]:
    """`after` only makes DuckDB finish the scan first."""
    try:
        runs.get(number).advance()
    except ClusterError as error:
        runs.drop(number)
        return {"run": None, "error": str(error)}
    return {"run": number, "error": None}


def feed(rows: pa.ChunkedArray) -> pa.Table:
    return _by_run(rows, Run.feed)


def label(rows: pa.ChunkedArray) -> pa.Table:
    return _by_run(rows, Run.label)


def tagged_rows(numbers: pa.ChunkedArray) -> pa.Array:
    """Each run's result as one list of (tags as JSON, fields)."""
    lists = []
    for number in numbers.to_pylist():
        result = runs.get(number).outcome
        assert isinstance(result, Result)
        runs.drop(number)
        texts = {id(tags): tags for tags in result.tags}
        if taken := {
            name for tags in texts.values() for name in tags if folded(name) in result.rows.type.names
        }:
            raise ClusterError(
                f'The column "{taken.pop()}" has the name of a column of the result. Rename it.'
            )
        encoded = {key: json.dumps(tags) for key, tags in texts.items()}
        tags = pa.array([encoded[id(tags)] for tags in result.tags], pa.string())
        lists.append(
            in_lists(pa.StructArray.from_arrays([tags, result.rows], ["tags", "fields"]), [len(tags)])
        )
    return lists[0] if len(lists) == 1 else pa.concat_arrays(lists)


def _by_run(rows: pa.ChunkedArray, work: Callable[..., pa.Table]) -> pa.Table:
    """A chunk's last field is each row's run. Only a correlated call mixes several in one chunk.

    This runs for every chunk with the GIL held, so it makes few calls, and answers with a table, which
    DuckDB takes fastest.
    """
    chunk = rows.chunk(0)
    buffers = chunk.buffers()
    number = buffers[-1][:8].to_pybytes()
    if (number * len(chunk)).startswith(buffers[-1]):
        run = runs.get(int.from_bytes(number, sys.byteorder))
        run.chunks += 1
        if run.chunks > LONG_SCAN and not hasattr(_this_thread, "kept"):
            # Python builds and frees a state for each call from a DuckDB thread, which takes longer than the
            # call. One more reference keeps it, at the price of a few kilobytes for each thread.
            _this_thread.kept = ctypes.pythonapi.PyGILState_Ensure()
        return work(run, chunk, buffers)
    numbers = np.frombuffer(buffers[-1], np.int64, len(chunk))
    order = np.argsort(numbers, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
    answers = [work(runs.get(int(numbers[part[0]])), chunk.take(part), ()) for part in parts]
    return pa.concat_tables(answers).take(np.argsort(order)).combine_chunks()
