"""A fitted model: the summaries, their clusters, and the space that they stand in."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dbcluster.arrays import Floats
from dbcluster.clustering import NOISE, cluster
from dbcluster.clustering.resolution import refuse_merged_groups, unrounded
from dbcluster.clustering.result import Clustering
from dbcluster.features.space import Space
from dbcluster.options import GRAPH_METHODS, Options
from dbcluster.summaries import Summaries


@dataclass(frozen=True)
class Digest:
    """All that is kept of the rows."""

    space: Space
    summaries: Summaries  # in the features' own units
    threshold: float  # no summary's diameter, in the clustered space, is larger
    n_rows: int
    n_skipped: int

    @classmethod
    def of(cls, space: Space, leaves: Summaries, threshold: float, n_rows: int, n_skipped: int) -> Digest:
        """From a tree's leaves, whose scales may have differed a little from the final ones."""
        summaries = leaves.distinct()
        widest = float(summaries.scaled(space.scale).diameter.max(initial=0))
        return cls(space, summaries, max(threshold, widest), n_rows, n_skipped)

    @property
    def scaled(self) -> Summaries:
        """The summaries in the clustered space."""
        return self.summaries.scaled(self.space.scale)


@dataclass(frozen=True)
class Model:
    options: Options  # as they were asked for
    digest: Digest
    clustering: Clustering
    next_id: int  # no cluster of this model or its forerunners has had this id or a higher one

    @classmethod
    def of(cls, digest: Digest, options: Options) -> Model:
        """Run the global step."""
        summaries, space = digest.scaled, digest.space
        on_the_graph = options.method in GRAPH_METHODS
        clustering = cluster(unrounded(summaries, space.scalars) if on_the_graph else summaries, options)
        if options.n_clusters is None and digest.threshold > (options.threshold or 0):
            fine = [k for k, name in enumerate(space.dimension_names) if name not in space.levels]
            refuse_merged_groups(
                summaries.along(fine) if space.levels and fine else summaries, clustering.labels
            )
        return cls(options, digest, clustering, int(clustering.labels.max(initial=NOISE)) + 1)

    @property
    def n_clusters(self) -> int:
        return int(np.count_nonzero(self.cluster_weights))

    @property
    def cluster_weights(self) -> Floats:
        """The weight of the rows under each cluster id."""
        return np.bincount(self.clustering.labels + 1, self.digest.summaries.weight)[1:].astype(np.float64)

    @property
    def max_summaries(self) -> int:
        return max(self.options.budget(len(self.digest.space.scale)), len(self.digest.summaries))
