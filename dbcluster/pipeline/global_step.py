"""From a digest to a model: clustering the summaries, and keeping cluster ids through an update."""

from dataclasses import replace

import numpy as np

from dbcluster.arrays import NOISE
from dbcluster.clustering import cluster
from dbcluster.clustering.resolution import refuse_merged_groups, unrounded
from dbcluster.features.space import moved
from dbcluster.model import Digest, Model
from dbcluster.options import GRAPH_METHODS, Options
from dbcluster.spatial.neighbors import nearest_of


def cluster_digest(digest: Digest, options: Options) -> Model:
    """Run the global step."""
    summaries, space = digest.scaled, digest.space
    on_the_graph = options.method in GRAPH_METHODS
    clustering = cluster(unrounded(summaries, space.scalars) if on_the_graph else summaries, options)
    if options.n_clusters is None and digest.threshold > (options.threshold or 0):
        fine = [k for k, name in enumerate(space.dimension_names) if name not in space.levels]
        refuse_merged_groups(summaries.along(fine) if space.levels and fine else summaries, clustering.labels)
    return Model(options, digest, clustering, int(clustering.labels.max(initial=NOISE)) + 1)


def with_ids_of(old: Model, new: Model) -> Model:
    """The updated model, in which each cluster has the id of the one that it continues, or a fresh one."""
    before, after = old.clustering.labels, new.clustering.labels
    ids = np.full(new.next_id + 1, NOISE)  # the last place maps noise to noise
    if len(before) and len(after):
        space = new.digest.space
        means = moved(old.digest.summaries, old.digest.space, space).mean
        became = after[nearest_of(new.digest.summaries.mean, means, space.scale)]
        clustered = (before != NOISE) & (became != NOISE)
        pairs, pair = np.unique(np.column_stack([before, became])[clustered], axis=0, return_inverse=True)
        shared = np.bincount(pair.ravel(), old.digest.summaries.weight[clustered])
        # An id follows most of its rows. Of two clusters that have joined, the larger keeps its id.
        placed = set()
        for old_id, new_id in pairs[np.argsort(-shared, kind="stable")]:
            if old_id not in placed and ids[new_id] == NOISE:
                ids[new_id] = old_id
            placed.add(old_id)
    fresh = np.flatnonzero(ids[:-1] == NOISE)
    ids[fresh] = old.next_id + np.arange(len(fresh))
    return replace(
        new, clustering=replace(new.clustering, labels=ids[after]), next_id=old.next_id + len(fresh)
    )
