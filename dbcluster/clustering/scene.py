"""What the default method knows of one set of summaries, each piece computed when it is first needed."""

from functools import cached_property

import numpy as np

from dbcluster.arrays import Bools, Floats, Ints
from dbcluster.clustering.chameleon.borders import settle
from dbcluster.clustering.chameleon.cut import evident, strongest
from dbcluster.clustering.chameleon.evidence import split_terms, with_whole_borders
from dbcluster.clustering.chameleon.graph import FLAT, neighborhoods
from dbcluster.clustering.chameleon.merge import components, merge
from dbcluster.clustering.chameleon.parts import split, summed
from dbcluster.clustering.chameleon.scores import DEFAULT
from dbcluster.clustering.classic.closest_pair import ward_joins
from dbcluster.clustering.dendrogram import cut, from_joins
from dbcluster.clustering.result import Hierarchy, Request
from dbcluster.clustering.view import MOST_AXES, directions, graph_view, principal, winsorized
from dbcluster.summaries import Summaries

PARTS = 400  # enough for a few in each of a hundred touching clusters
FAINT = 1e-3  # a column with this share of the second widest one's variance adds no dimension
MIXTURE_AXES = 24  # a full covariance costs the square of this


class Scene:
    def __init__(self, summaries: Summaries, request: Request, mutual: bool = False) -> None:
        self.summaries, self.request, self.tuning = summaries, request, request.tuning
        self.view = graph_view(summaries, request)
        self.around = neighborhoods(self.view, request.n_neighbors, mutual, self.tuning)
        self.partition(PARTS, request.n_clusters)

    def partition(self, most: int, n_clusters: int | None = None) -> None:
        """Chameleon's two phases, with about this many parts, or enough for that many clusters."""
        self.most_parts = most
        self.parts = split(self.around, most, n_clusters, self.tuning)
        self.tree = merge(self.view, self.parts, DEFAULT, tuning=self.tuning)
        self.terms = split_terms(self.tree, self.around)
        for stale in "evident", "ward_tree":
            self.__dict__.pop(stale, None)

    @property
    def evidence(self) -> Floats:
        """For each merge along edges. From 0 up, it joined two clusters."""
        return self.terms @ self.tuning.split

    @cached_property
    def evident(self) -> Bools:
        """The merges to undo, if the graph is to decide the count."""
        undone = evident(self.tree, self.evidence, self.summaries.pooled(self.parts.part).weight, self.tuning)
        if len(linked := np.flatnonzero(undone[: len(self.terms)])):
            cluster = components(self.tree.joins, undone, len(self.parts.totals))
            clusters = summed(self.around, cluster[self.parts.part])
            terms = with_whole_borders(self.terms[linked], cluster[self.tree.joins[linked]], clusters)
            undone[linked] = terms @ self.tuning.split > 0
        return undone

    def strongest(self, n_clusters: int) -> Bools:
        return strongest(self.tree, self.evidence, n_clusters, self.tuning)

    def labels(self, undone: Bools, settled: bool = True) -> Ints:
        """The graph's clusters once these merges are undone."""
        labels = components(self.tree.joins, undone, len(self.parts.totals))[self.parts.part]
        if settled and undone[: len(self.tree.links)].any():
            settle(self.around, labels)
        return labels

    @cached_property
    def columns(self) -> list[int]:
        """The dimensions in which the summaries differ."""
        variance = winsorized(self.view, self.tuning.tails).total().ssd[0]
        second = np.sort(variance[variance > 0])[-2:].min(initial=np.inf)
        wide = np.flatnonzero(variance >= FAINT * second).tolist()
        return wide if 0 < len(wide) <= FLAT else list(range(len(variance)))

    @property
    def is_flat(self) -> bool:
        return len(self.columns) <= FLAT and not self.is_projected

    @property
    def is_projected(self) -> bool:
        return self.summaries.dimensions > MOST_AXES

    @cached_property
    def compact(self) -> Summaries:
        """The summaries for sums of squares, with all their weight and without wild values."""
        if self.is_projected:
            spread = np.repeat(self.summaries.sse[:, None] / MOST_AXES, MOST_AXES, axis=1)
            summaries = Summaries(self.summaries.weight, self.view.mean, spread)
        else:
            summaries = directions(self.summaries) if self.request.directions else self.summaries
            summaries = summaries.along(self.columns)
        return winsorized(summaries, self.tuning.tails)

    @cached_property
    def narrow(self) -> Summaries:
        """The same for full covariances."""
        narrow = principal(self.compact, MIXTURE_AXES)
        if self.is_projected:  # the rows' spread is over all dimensions, not the projected ones
            return Summaries(narrow.weight, narrow.mean, narrow.ssd * MOST_AXES / self.summaries.dimensions)
        return narrow

    @cached_property
    def ward_tree(self) -> Hierarchy:
        """The parts merged by compactness. A small table has a part for each summary."""
        count = len(self.summaries)
        part = self.parts.part if count > self.most_parts else np.arange(count)
        tree = from_joins(*ward_joins(self.compact.pooled(part)))
        return Hierarchy(part, tree.children, tree.height)

    def ward_labels(self, n_clusters: int) -> Ints:
        return cut(self.ward_tree, n_clusters)
