"""New models from old ones: keeping cluster ids through an update, and merging."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dbcluster.arrays import Floats
from dbcluster.birch.tree import CFTree
from dbcluster.clustering import NOISE
from dbcluster.errors import ClusterError
from dbcluster.features.space import Space, in_order, moved
from dbcluster.model import Digest, Model
from dbcluster.options import Options
from dbcluster.spatial.neighbors import nearest_of
from dbcluster.summaries import Summaries


def with_ids_of(old: Model, new: Model) -> Model:
    """The updated model, in which each cluster has the id of the old one that it continues, or a fresh one."""
    before, after = old.clustering.labels, new.clustering.labels
    ids = np.full(new.next_id + 1, NOISE)  # the last place maps noise to noise
    if len(before) and len(after):
        space = new.digest.space
        means = moved(old.digest.summaries, old.digest.space, space).mean
        became = after[nearest_of(new.digest.summaries.mean, means, space.scale)]
        clustered = (before != NOISE) & (became != NOISE)
        pairs, pair = np.unique(np.column_stack([before, became])[clustered], axis=0, return_inverse=True)
        shared = np.bincount(pair.ravel(), old.digest.summaries.weight[clustered])
        # An id follows most of its rows. Where two clusters have joined, the one that brings more keeps its id.
        placed = set()
        for old_id, cluster in pairs[np.argsort(-shared, kind="stable")]:
            if old_id not in placed and ids[cluster] == NOISE:
                ids[cluster] = old_id
            placed.add(old_id)
    fresh = np.flatnonzero(ids[:-1] == NOISE)
    ids[fresh] = old.next_id + np.arange(len(fresh))
    return replace(
        new, clustering=replace(new.clustering, labels=ids[after]), next_id=old.next_id + len(fresh)
    )


def merge_models(models: Sequence[Model]) -> Model:
    """One model of all their rows. It has the first one's options, and the largest budget."""
    options = models[0].options
    if any(model.options.max_summaries for model in models):
        options = replace(options, max_summaries=max(model.max_summaries for model in models))
    if len({model.options.n_clusters for model in models}) > 1:
        options = replace(options, n_clusters=None)
    return Model.of(merge_digests([model.digest for model in models], options), options)


def merge_digests(digests: Sequence[Digest], options: Options) -> Digest:
    """The result depends on the order of the digests, as a fit does on the order of the rows."""
    n_rows, n_skipped = sum(each.n_rows for each in digests), sum(each.n_skipped for each in digests)
    filled = [digest for digest in digests if len(digest.summaries)] or digests[:1]
    filled = [_aligned(digest, filled[0].space) for digest in filled]
    if len(filled) == 1:
        return replace(filled[0], n_skipped=n_skipped)
    space = _common_space(filled)
    rescaled = any(
        not np.array_equal(each.space.scale[: space.numbers], space.scale[: space.numbers]) for each in filled
    )
    threshold = (options.threshold or 0.0) if rescaled else min(digest.threshold for digest in filled)
    tree = CFTree(space.scale, threshold, options.budget(len(space.scale)))
    tree.add_summaries(Summaries.concatenate([moved(each.summaries, each.space, space) for each in filled]))
    return Digest.of(space, tree.summaries, tree.threshold, n_rows, n_skipped)


def _aligned(digest: Digest, like: Space) -> Digest:
    """The digest with its features in another space's order, if the two can be merged at all."""
    space = digest.space
    shapes = [
        sorted((each.name.lower(), each.kind, each.width) for each in s.features) for s in (space, like)
    ]
    if shapes[0] != shapes[1]:
        one, other = (", ".join(map(str, s.features)) for s in (like, space))
        raise ClusterError(
            f"One model has the features {one}, and another {other}. Fit all with the same features."
        )
    if space.metric != like.metric:
        raise ClusterError("The models have different metrics. Fit all with the same metric.")
    if space.standardized != like.standardized:
        raise ClusterError(
            "One model is standardized and another is not. Fit all with standardize := true, or all with false."
        )
    place = {name.lower(): i for i, name in enumerate(space.dimension_names[: space.numbers])}
    order = [place[name.lower()] for name in like.dimension_names[: like.numbers]]
    order += range(space.numbers, len(space.scale))
    spelling = {feature.name.lower(): feature.name for feature in like.features}
    categories = tuple((spelling[name.lower()], value) for name, value in space.categories)
    space = replace(like, categories=categories, scale=space.scale[order])
    return replace(digest, space=space, summaries=digest.summaries.along(order))


def _common_space(digests: Sequence[Digest]) -> Space:
    first = digests[0].space
    categories = in_order(
        list({each for digest in digests for each in digest.space.categories}), first.features
    )
    space = first.with_categories(categories)
    scales = np.array([digest.space.scale[: first.numbers] for digest in digests])
    if (scales == scales[0]).all():
        return space
    pooled = _pooled_scale(digests, scales) if first.standardized else scales.max(axis=0)
    return replace(space, scale=np.append(pooled, space.scale[first.numbers :]))


def _pooled_scale(digests: Sequence[Digest], scales: Floats) -> Floats:
    """The spread of all rows, from each model's scale and centre. So wild values stay out of it, as in a fit."""
    numbers = scales.shape[1]
    totals = Summaries.concatenate([digest.summaries.along(range(numbers)).total() for digest in digests])
    median = np.array([np.median(digest.summaries.mean[:, :numbers], axis=0) for digest in digests])
    within = np.where(totals.ssd > 0, scales, 0.0)
    centre = np.clip(totals.mean, median - 3 * scales, median + 3 * scales)
    pooled = Summaries(totals.weight, centre, within**2 * totals.weight[:, None]).total()
    spread = np.sqrt(pooled.ssd[0] / pooled.weight[0])
    return np.where(spread > 0, spread, 1.0)
