"""What a report shows of the rows themselves, from a random sample that the model labels anew."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from dbcluster.arrays import UNLABELLED, Bools, Floats, Ints
from dbcluster.arrow import as_text, plain
from dbcluster.features.intake import Intake
from dbcluster.features.space import Space, number_names
from dbcluster.ingest.reader import RowReader
from dbcluster.ingest.schema import Column
from dbcluster.ingest.selection import Selection
from dbcluster.labelling.labeller import Labeller
from dbcluster.model import Model
from dbcluster.options import folded
from dbcluster.pipeline.examples import sample_examples
from dbcluster.pipeline.explanation import TableExplanation

DRAWN_ROWS, EXAMPLES = 20_000, 3

Record = dict[str, Any]

_LABEL = Column.of_arrow("\0label", pa.int32())  # no column of a table has this name


@dataclass(frozen=True)
class Cloud:
    """The points to draw, in the dimensions of the model and before its scales."""

    points: Floats
    labels: Ints
    weights: Floats | None = None  # only summaries have them

    def __getitem__(self, chosen: Bools | Ints) -> "Cloud":
        return Cloud(
            self.points[chosen], self.labels[chosen], None if self.weights is None else self.weights[chosen]
        )

    @property
    def shares(self) -> Floats:
        weights = np.ones(len(self.points)) if self.weights is None else self.weights
        return weights / weights.sum()


@dataclass(frozen=True)
class Sample:
    rows: int  # that have a label
    cloud: Cloud
    explanations: dict[int, Record]  # rows of cluster_explain, with each cluster's `examples`
    sorted_values: dict[str, Floats]  # by the folded name of each number, to place quartiles among all rows


def study(
    table: pa.Table, selection: Selection, model: Model, shown: Sequence[str], clusters: Sequence[int]
) -> Sample | None:
    """`table` has the selected columns, and those `shown` in examples. Only `clusters` are explained."""
    space, arrays = (
        model.digest.space,
        {name: plain(table[name].combine_chunks()) for name in table.column_names},
    )
    reader = RowReader(selection, space.features, space.categories, frozen=True, from_model=True)
    rows = reader.read(arrays)
    labels = Labeller([model], reader.vocabulary.values, expected_rows=len(rows)).labels(rows)
    if not len(labelled := np.flatnonzero(labels != UNLABELLED)):
        return None
    drawn = np.sort(np.random.default_rng(0).permutation(labelled)[:DRAWN_ROWS])
    intake = Intake(space.features, reader.vocabulary.values, model.options, space)
    points, _, usable = intake.convert(replace(rows, weights=None)[drawn])
    cloud = Cloud(
        np.asarray(points[:, : len(space.scale)], np.float64),
        labels[drawn if usable is None else drawn[usable]],
    )

    # Unlisted clusters count as noise: the rules must leave them out, but they need no rules themselves.
    listed = pa.array(
        np.where(np.isin(labels, clusters), labels, -1).astype(np.int32), mask=labels == UNLABELLED
    )
    labelled_selection = Selection(selection.features, weight=selection.weight, label=_LABEL)
    fields = [listed if each is _LABEL else arrays[each.name] for each in labelled_selection.columns]
    scan = TableExplanation(labelled_selection, reader)
    for _ in range(2):
        scan.add(pa.StructArray.from_arrays(fields, [str(place) for place in range(len(fields))]))
        scan.end_scan()
    explanations = {
        each["cluster_id"]: each | {"examples": []} for each in scan.explanations().table().to_pylist()
    }
    for _, label, chosen in sample_examples(scan, model.options, EXAMPLES, space):
        texts = [_texts(arrays[name].take(scan.drawn.place[chosen])) for name in shown]
        explanations[int(label)]["examples"] = list(zip(*texts, strict=True))
    return Sample(len(labelled), cloud, explanations, _sorted_numbers(space, rows.numbers[drawn]))


def _texts(values: pa.Array) -> list[str | None]:
    """Fractions are cut to the digits that a reader can use."""
    if not pa.types.is_floating(values.type):
        return as_text(values)
    return [
        None if each is None else f"{each:.6g}" if abs(each) < 1e4 else f"{each:.2f}".removesuffix(".00")
        for each in values.to_pylist()
    ]


def _sorted_numbers(space: Space, numbers: Floats) -> dict[str, Floats]:
    columns = zip(number_names(space.features), numbers.T, strict=True)
    return {folded(name): np.sort(values[np.isfinite(values)]) for name, values in columns}
