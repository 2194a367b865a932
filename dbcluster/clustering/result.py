"""What every clustering method is asked, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass

from dbcluster.arrays import Floats, Ints
from dbcluster.summaries import Summaries


@dataclass(frozen=True)
class Request:
    """The options that a method may read. None leaves the choice to the method."""

    n_clusters: int | None = None
    n_neighbors: int | None = None


@dataclass(frozen=True)
class Hierarchy:
    """A dendrogram whose leaves are parts: single summaries, or small sets of them.

    Nodes are numbered as in SciPy: with P parts, merge i makes node P + i.
    """

    part: Ints  # (summaries,): each summary's leaf, 0 to P - 1
    children: Ints  # (P - 1, 2)
    height: Floats  # (P - 1,): finite, from 0 up, never falling


@dataclass(frozen=True)
class Clustering:
    labels: Ints  # (summaries,): from 0, or -1 for noise
    hierarchy: Hierarchy


Method = Callable[[Summaries, Request], Clustering]
