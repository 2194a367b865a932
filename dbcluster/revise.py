"""New models from old ones: keeping cluster ids through an update, and merging."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dbcluster.birch.tree import CFTree
from dbcluster.clustering import NOISE
from dbcluster.errors import ClusterError
from dbcluster.features.scaling import choose_scaling, needs_survey
from dbcluster.features.space import Space, in_order, moved
from dbcluster.features.survey import Survey
from dbcluster.model import Digest, Model
from dbcluster.options import Options, folded
from dbcluster.spatial.neighbors import nearest_of
from dbcluster.summaries import Summaries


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
    if len(models) == 1:
        return models[0]
    options = models[0].options
    if any(model.options.max_summaries for model in models):
        options = replace(options, max_summaries=max(model.max_summaries for model in models))
    if len({model.options.n_clusters for model in models}) > 1:
        options = replace(options, n_clusters=None)
    if len({model.options.standardize for model in models}) > 1:
        choices = {model.digest.space.standardized for model in models if model.digest.n_rows}
        if len(choices) > 1:
            raise ClusterError(
                "One model is standardized and another is not. "
                "Fit all with standardize := true, or all with false."
            )
        options = replace(options, standardize=any(choices))
    return Model.of(merge_digests([model.digest for model in models], options), options)


def merge_digests(digests: Sequence[Digest], options: Options) -> Digest:
    """The scales are chosen anew for all the rows. The result depends on the order, as a fit's does."""
    n_rows, n_skipped = sum(each.n_rows for each in digests), sum(each.n_skipped for each in digests)
    filled = [digest for digest in digests if len(digest.summaries)] or digests[:1]
    filled = [_aligned(digest, filled[0].space) for digest in filled]
    if len(filled) == 1:
        return replace(filled[0], n_skipped=n_skipped)
    space = _common_space(filled, options)
    # Under a threshold that a budget forced, the fine summaries of dense regions would be merged away.
    tree = CFTree(space.scale, options.threshold or 0.0, options.budget(len(space.scale)))
    tree.add_summaries(Summaries.concatenate([moved(each.summaries, each.space, space) for each in filled]))
    return Digest.of(space, tree.summaries, tree.threshold, n_rows, n_skipped)


def _aligned(digest: Digest, like: Space) -> Digest:
    """The digest with its features in another space's order, if the two can be merged at all."""
    space = digest.space
    shapes = [
        sorted((folded(each.name), each.kind, each.width) for each in s.features) for s in (space, like)
    ]
    if shapes[0] != shapes[1]:
        one, other = (", ".join(map(str, s.features)) for s in (like, space))
        raise ClusterError(
            f"One model has the features {one}, and another {other}. Fit all with the same features."
        )
    if space.metric != like.metric:
        raise ClusterError("The models have different metrics. Fit all with the same metric.")
    place = {folded(name): i for i, name in enumerate(space.dimension_names[: space.numbers])}
    order = [place[folded(name)] for name in like.dimension_names[: like.numbers]]
    order += range(space.numbers, len(space.scale))
    spelling = {folded(feature.name): feature.name for feature in like.features}
    space = replace(
        space,
        features=like.features,
        categories=tuple((spelling[folded(name)], value) for name, value in space.categories),
        scale=space.scale[order],
        levels={spelling[folded(name)]: levels for name, levels in space.levels.items()},
    )
    return replace(digest, space=space, summaries=digest.summaries.along(order))


def _common_space(digests: Sequence[Digest], options: Options) -> Space:
    first = digests[0].space
    if not needs_survey(first.features, options.standardize, first.metric):
        return first
    survey = Survey(first.numbers)
    for digest in digests:
        survey.recall(digest.space, digest.summaries)
    decided = first.standardized if options.threshold else None
    categories = list({each for digest in digests for each in digest.space.categories})
    scaling = choose_scaling(survey, first.features, options.standardize, decided)
    return scaling.space(first.features, in_order(categories, first.features), first.metric)
