"""Examples of a labelled table: chosen from a sample of its features, and found again as whole rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dbcluster.arrays import Floats, Ints
from dbcluster.explain.examples import choose_examples
from dbcluster.features.intake import Intake
from dbcluster.features.rows import Rows
from dbcluster.features.space import Space
from dbcluster.ingest.codes import KeyIndex
from dbcluster.ingest.reader import arrays_of
from dbcluster.ingest.schema import Column
from dbcluster.jit import lean_kernel
from dbcluster.model.shapes import MATCH
from dbcluster.model.stored import Key
from dbcluster.options import Options
from dbcluster.pipeline.sampling import SamplingScan


def sample_examples(
    scan: SamplingScan, options: Options, count: int, space: Space | None = None
) -> Iterator[tuple[Key, str, Ints]]:
    """Each cluster's group, label and examples, as rows of the sample. Without a `space`, a fit's is used."""
    if not (groups := list(scan.groups())):
        return
    reader = scan.feature_reader
    sample = replace(reader.read(scan.drawn_arrays), weights=scan.drawn.stands_for)
    for key, strata in groups:
        rows = np.sort(np.concatenate([each.rows for each in strata]))
        intake = Intake(reader.declared, reader.vocabulary.values, options, space)
        intake.admit(sample[rows])
        scale = intake.settled().scale
        for each in strata:
            points, weights, usable = intake.convert(sample[each.rows])
            if len(points) and not each.is_noise:
                assert weights is not None
                chosen = choose_examples(np.asarray(points / scale, np.float64), weights, count)
                yield key, each.label, (each.rows if usable is None else each.rows[usable])[chosen]


class ExampleMatcher:
    """Tells how far rows are from their cluster's examples, so that SQL can keep the nearest row to each.

    Equality would not do: a view that sums in parallel gives slightly other values in each scan. Threads may
    share it.
    """

    def __init__(self, scan: SamplingScan, options: Options, count: int, carried: Sequence[Column]) -> None:
        selection, chosen = scan.selection, list(sample_examples(scan, options, count))
        assert selection.label
        self._reader, self._places = scan.feature_reader, selection.places(carried)
        self._keys = [column.name for column in (*selection.group_by, selection.label)]
        self._clusters = KeyIndex([(*key, label) for key, label, _ in chosen]) if chosen else None
        self._bounds = np.cumsum([0, *(len(rows) for *_, rows in chosen)])
        self._examples: Floats = np.empty((0, 0))
        if chosen:
            rows = np.concatenate([rows for *_, rows in chosen])
            self._examples = _values(self._reader.read(scan.drawn_arrays)[rows])
        self._nearest = np.full(len(self._examples), np.inf)
        self.bytes_held = self._examples.nbytes + 2**13

    def matches(self, chunk: pa.StructArray) -> pa.Array:
        """A MATCH for each row, which is NULL where nearer rows have been seen."""
        if not self._clusters:
            return pa.nulls(len(chunk), MATCH)
        arrays = arrays_of(chunk, self._places)
        cluster = self._clusters.find([arrays[name] for name in self._keys])
        rank, distance = np.zeros(len(chunk), np.int32), np.zeros(len(chunk))
        values = _values(self._reader.read(arrays))
        _match(values, cluster, self._bounds, self._examples, self._nearest, rank, distance)
        fields = [pa.array(each) for each in (cluster.astype(np.int32), rank, distance)]
        return pa.StructArray.from_arrays(fields, fields=list(MATCH), mask=pa.array(rank == 0))


def _values(rows: Rows) -> Floats:
    parts = [rows.numbers] if rows.codes is None else [rows.numbers, rows.codes]
    return np.ascontiguousarray(np.concatenate(parts, axis=1, dtype=np.float64))


@lean_kernel
def _match(
    values: Floats,
    cluster: Ints,
    bounds: Ints,
    examples: Floats,
    nearest: Floats,
    rank: Ints,
    distance: Floats,
) -> None:
    """By the Canberra distance, which needs no scales. `nearest` holds the least so far for each example."""
    for i in range(len(values)):
        if cluster[i] < 0:
            continue
        distance[i], first = np.inf, bounds[cluster[i]]
        for example in range(first, bounds[cluster[i] + 1]):
            total = 0.0
            for k in range(values.shape[1]):
                own, other = values[i, k], examples[example, k]
                if own != other and (own == own or other == other):
                    term = abs(own - other) / (abs(own) + abs(other))
                    total += term if term == term else 1.0
                    if total > nearest[example]:
                        break
            if total <= nearest[example] and total < distance[i]:
                rank[i], distance[i] = example - first + 1, total
        if rank[i]:
            nearest[first + rank[i] - 1] = distance[i]
