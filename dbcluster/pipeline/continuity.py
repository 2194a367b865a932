"""Carrying a model's clusters and their ids through an update.

A fresh clustering of nearly the same summaries can differ from the last by chance. So it replaces the old
clusters only where the new rows are evidence for that: where far more fell than the old rows foretold.
"""

from dataclasses import replace

import numpy as np

from dbcluster.arrays import NOISE, Bools, Floats, Ints
from dbcluster.clustering.dendrogram import cut, dense, paired
from dbcluster.clustering.methods import assembled
from dbcluster.clustering.prototypes import completed, labels_of
from dbcluster.clustering.result import Prototypes
from dbcluster.features.space import moved
from dbcluster.model import Model
from dbcluster.spatial.neighbors import nearest_of
from dbcluster.summaries import Summaries

MOSTLY_NEW = 1 / 3  # with this share of new rows, the fresh clusters know far more than the old ones
CELLS = 64  # besides one for each cluster: the resolution at which new rows are compared with old ones
SURPRISE = 0.025  # the share of some clusters' rows that must be unforeseen for them to be redrawn
EXCHANGE = 0.1  # an old and a fresh cluster are related if they share this much of the smaller
STALE = 1.25  # k-means clusters that drift too slowly to surprise are redrawn once that cuts their SSE so


def continued(old: Model, new: Model, steady: bool = True) -> Model:
    """The updated model. Each cluster has the id of the one that it continues, or one that was never used."""
    if steady and len(old.digest.summaries) and len(new.digest.summaries):
        new = _steadied(old, new)
    return _with_ids_of(old, new)


def _steadied(old: Model, new: Model) -> Model:
    options, summaries, scale = new.options, new.digest.summaries, new.digest.space.scale
    arrivals, fresh = new.digest.arrivals, new.clustering.labels
    share = 0.0 if arrivals is None else arrivals.weight.sum() / summaries.weight.sum()
    if share > MOSTLY_NEW or options.max_distance or options.n_clusters not in (None, old.n_clusters):
        return new
    before = old.clustering.prototypes
    points = moved(Summaries.of_rows(before.point), old.digest.space, new.digest.space).mean
    before = replace(before, point=points)
    kept = labels_of(before, summaries.mean, scale)

    surprise = _surprise(new, kept, share)
    is_new = np.bincount(fresh + 1, surprise) > np.bincount(fresh + 1, summaries.weight) / 2
    redrawn = is_new[fresh + 1] & (fresh != NOISE)
    rest = np.flatnonzero(~redrawn)
    by_sse = options.method == "kmeans"
    redrawn[rest] = _outdated(
        new.digest.scaled[rest], kept[rest] + 1, fresh[rest] + 1, surprise[rest], by_sse
    )
    if not redrawn.any():
        prototypes = before[np.isin(before.label, kept)]
    elif redrawn.all() or options.noise or options.min_cluster_size:
        return new
    else:
        after = new.clustering.prototypes
        held, taken = (
            before[np.isin(before.label, kept[~redrawn])],
            after[np.isin(after.label, fresh[redrawn])],
        )
        both = Prototypes.unbounded(
            np.r_[held.point, taken.point], np.r_[held.label, taken.label + old.next_id]
        )
        wanted = np.where(redrawn, fresh + old.next_id, kept)
        prototypes = completed(both, summaries.mean, scale, wanted, np.ones(len(wanted), bool))
    label = dense(np.append(prototypes.label, NOISE) + 1)[:-1] - 1
    prototypes = replace(prototypes, label=label)
    if options.n_clusters not in (None, label.max() + 1):
        return new
    labels = labels_of(prototypes, summaries.mean, scale)
    return replace(
        new, clustering=assembled(labels, new.clustering.hierarchy, prototypes), next_id=int(label.max()) + 1
    )


def _surprise(new: Model, kept: Ints, share: float) -> Floats:
    """Each summary's part of the new weight that its cell got beyond its due and two standard errors."""
    summaries, arrivals, fresh = new.digest.summaries, new.digest.arrivals, new.clustering.labels
    if arrivals is None:
        return np.zeros(len(summaries))
    cell = cut(new.clustering.hierarchy, fresh.max() + 2 + CELLS)
    cell = paired(cell, kept + 1)
    weight = np.bincount(cell, summaries.weight)
    home = nearest_of(summaries.mean, arrivals.mean, new.digest.space.scale)
    arrived, due = np.bincount(cell[home], arrivals.weight, len(weight)), share * weight
    excess = np.maximum(arrived - due - 2 * np.sqrt(due * arrivals.weight.mean()), 0)
    return np.asarray((excess / weight)[cell] * summaries.weight)


def _outdated(summaries: Summaries, kept: Ints, fresh: Ints, surprise: Floats, by_sse: bool) -> Bools:
    """Old and fresh clusters that exchange rows make a family, which is redrawn as a whole or not at all."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if not len(summaries):
        return np.zeros(0, bool)
    kept, fresh, weight = dense(kept), dense(fresh), summaries.weight
    olds, nodes = int(kept.max()) + 1, int(kept.max() + fresh.max()) + 2
    shared = coo_array((weight, (kept.astype(np.int32), (fresh + olds).astype(np.int32))), (nodes, nodes))
    shared.sum_duplicates()
    size = np.r_[np.bincount(kept, weight), np.bincount(fresh, weight)]
    shared.data[shared.data < EXCHANGE * np.minimum(size[shared.row], size[shared.col])] = 0
    shared.eliminate_zeros()
    count, family = connected_components(shared, directed=False)

    def total(of: slice, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(family[of], values, count)

    old, young = slice(olds), slice(olds, None)
    surprising = total(young, np.bincount(fresh, surprise)) > SURPRISE * total(young, size[young])
    # Cutting a long cluster into m pieces can lower its SSE m² times, though nothing has changed.
    allowed = STALE * np.maximum(total(young) / total(old).clip(1), 1) ** 2
    stale = total(old, summaries.pooled(kept).sse) > allowed * total(young, summaries.pooled(fresh).sse)
    redrawn = surprising | (stale & by_sse & (total(young) >= total(old)))
    return np.asarray(redrawn[family[fresh + olds]] & redrawn[family[kept]])


def _with_ids_of(old: Model, new: Model) -> Model:
    before, after = old.clustering.labels, new.clustering.labels
    ids = np.full(new.next_id + 1, NOISE)  # the last place maps noise to noise
    if len(before) and len(after):
        space = new.digest.space
        means = moved(old.digest.summaries, old.digest.space, space).mean
        became = labels_of(new.clustering.prototypes, means, space.scale)
        clustered = (before != NOISE) & (became != NOISE)
        pairs, pair = np.unique(np.column_stack([before, became])[clustered], axis=0, return_inverse=True)
        shared = np.bincount(pair.ravel(), old.digest.summaries.weight[clustered])
        # An id follows most of its rows. Of two clusters that have joined, the larger keeps its id.
        placed = set()
        for old_id, new_id in pairs[np.argsort(-shared, kind="stable")]:
            if old_id not in placed and ids[new_id] == NOISE:
                ids[new_id] = old_id
            placed.add(old_id)
    unused = np.flatnonzero(ids[:-1] == NOISE)
    ids[unused] = old.next_id + np.arange(len(unused))
    prototypes = replace(new.clustering.prototypes, label=ids[new.clustering.prototypes.label])
    clustering = replace(new.clustering, labels=ids[after], prototypes=prototypes)
    return replace(new, clustering=clustering, next_id=old.next_id + len(unused))
