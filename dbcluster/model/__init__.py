"""A fitted model, as plain data: the summaries, their clusters, and the space that they stand in."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from dbcluster.arrays import Floats
from dbcluster.clustering.result import Clustering
from dbcluster.features.space import Space
from dbcluster.options import Options
from dbcluster.summaries import Summaries

LeftOut = tuple[tuple[str, str], ...]  # columns that are no default features, each with the reason


@dataclass(frozen=True)
class Digest:
    """All that is kept of the rows."""

    space: Space
    summaries: Summaries  # after the space's logarithms, and before its scales
    threshold: float  # no summary's diameter, in the clustered space, is larger
    n_rows: int
    n_skipped: int
    gaps: Mapping[str, int] = field(default_factory=dict)  # by feature name: the rows that lack it
    left_out: LeftOut = ()
    # These describe the rows of the latest scan, for the global step. They are not stored.
    tight_groups: int = 1  # about how many separate groups the first rows formed
    arrivals: Summaries | None = None  # in an update, a sample of the new rows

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
    next_id: int  # the id for the next new cluster, so that an update never reuses one
    notes: tuple[str, ...] = ()  # what was decided, in plain sentences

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
