"""What every clustering method is asked, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dbcluster.arrays import Bools, Floats, Ints
from dbcluster.clustering.tuning import TUNING, Tuning
from dbcluster.summaries import Summaries


@dataclass(frozen=True)
class Request:
    """The options that a method may read. None leaves the choice to the method."""

    n_clusters: int | None = None
    n_neighbors: int | None = None
    directions: bool = False  # whether the rows are unit vectors
    tuning: Tuning = TUNING
    known: int | None = None  # in an update, the number of clusters so far


@dataclass(frozen=True)
class Hierarchy:
    """A dendrogram whose leaves are parts: single summaries, or small sets of them.

    Nodes are numbered as in SciPy: with P parts, merge i makes node P + i.
    """

    part: Ints  # (summaries,): each summary's leaf, 0 to P - 1
    children: Ints  # (P - 1, 2)
    height: Floats  # (P - 1,): finite, from 0 up, never falling


@dataclass(frozen=True)
class Partition:
    """A method's answer."""

    labels: Ints  # (summaries,): from 0
    hierarchy: Hierarchy
    disputed: Bools | None = None  # the summaries near a border between clusters that touch


@dataclass(frozen=True)
class Prototypes:
    """A row has the label of its nearest prototype, or is noise if that is out of reach."""

    point: Floats  # (prototypes, dimensions), in the summaries' units
    label: Ints
    reach: Floats  # in the clustered space

    @classmethod
    def unbounded(cls, point: Floats, label: Ints) -> "Prototypes":
        return cls(point, label, np.full(len(label), np.inf))

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, chosen: Bools) -> "Prototypes":
        return Prototypes(self.point[chosen], self.label[chosen], self.reach[chosen])


@dataclass(frozen=True)
class Clustering:
    labels: Ints  # (summaries,): what the prototypes give each summary's mean
    hierarchy: Hierarchy
    prototypes: Prototypes


Method = Callable[[Summaries, Request], Partition]
