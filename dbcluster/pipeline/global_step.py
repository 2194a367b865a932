"""From a digest to a model."""

from dataclasses import replace

from dbcluster.arrays import NOISE
from dbcluster.clustering.methods import cluster
from dbcluster.clustering.result import Clustering
from dbcluster.errors import ClusterError, Option
from dbcluster.explain.verdict import verdict
from dbcluster.model import Digest, Model
from dbcluster.model.notes import notes
from dbcluster.options import MAX_SUMMARIES, Options

SUMMARIES_A_GROUP = 16  # so many tell a group from those that nearly touch it
NEARLY_ALL = 0.9
COARSE = 1000  # a smaller budget asks for a coarse view


def cluster_digest(digest: Digest, options: Options, known: int | None = None) -> Model:
    """Run the global step. In an update, `known` is the number of clusters so far."""
    if options.max_distance and digest.threshold > options.radius:
        raise ClusterError(
            "The model's summaries are wider than ", Option("max_distance"), ". Fit the rows with it instead."
        )
    clustering = _clustered(digest, options, known)
    model = Model(
        options,
        digest,
        clustering,
        int(clustering.prototypes.label.max(initial=NOISE)) + 1,
        notes(digest, options),
    )
    _refuse_merged_groups(model)
    return replace(model, notes=(*model.notes, found)) if (found := verdict(model)) else model


def _clustered(digest: Digest, options: Options, known: int | None) -> Clustering:
    """Without muted dimensions, which a mixture would see at any scale. All prototypes get their mean."""
    summaries, scale, counted = digest.summaries, digest.space.scale, digest.space.counted
    if not (0 < len(counted) < len(scale) and len(summaries)):
        return cluster(summaries, scale, options, known)
    found = cluster(summaries.along(counted), scale[counted], options, known)
    point = summaries.total().mean.repeat(len(found.prototypes), axis=0)
    point[:, counted] = found.prototypes.point
    return replace(found, prototypes=replace(found.prototypes, point=point))


def _refuse_merged_groups(model: Model) -> None:
    """Many tight groups may just be the grain of larger clusters. Where those were found, they stand."""
    groups, summaries, found = model.digest.tight_groups, len(model.digest.summaries), model.n_clusters
    crowded = SUMMARIES_A_GROUP * groups > summaries >= COARSE * NEARLY_ALL and found < NEARLY_ALL * groups
    weights = model.cluster_weights
    if crowded and (
        weights.max(initial=0) >= NEARLY_ALL * weights.sum() or SUMMARIES_A_GROUP * found > groups
    ):
        raise ClusterError(
            f"The rows form more separate groups than {summaries:,} summaries can tell apart. Raise ",
            Option("max_summaries"),
            f" to about {min(round(2 * SUMMARIES_A_GROUP * groups, -3), MAX_SUMMARIES):,} or more",
            ", or give ",
            Option("n_clusters"),
            ".",
        )
