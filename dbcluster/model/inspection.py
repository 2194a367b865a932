"""A model's summaries, dendrogram and SSE curve as tables."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from dbcluster.clustering.dendrogram import merge_sizes, sse_curve
from dbcluster.model import Model
from dbcluster.model.shapes import MERGE, SSE, SUMMARY, Result, stacked
from dbcluster.model.stored import StoredModel

Columns = tuple[np.ndarray, ...]


def summaries(stored: Sequence[StoredModel]) -> Result:
    def columns(model: Model) -> Columns:
        leaves, scaled, clustering = model.digest.summaries, model.digest.scaled, model.clustering
        numbers, part = np.arange(len(leaves)), clustering.hierarchy.part
        centroids = model.digest.space.original(leaves.mean)
        return numbers, leaves.weight, centroids, scaled.radius, scaled.diameter, clustering.labels, part

    return _for_each(stored, SUMMARY, columns)


def dendrogram(stored: Sequence[StoredModel]) -> Result:
    def columns(model: Model) -> Columns:
        hierarchy = model.clustering.hierarchy
        sizes = merge_sizes(hierarchy, model.digest.summaries)
        return np.arange(len(hierarchy.height)), *hierarchy.children.T, hierarchy.height, *sizes

    return _for_each(stored, MERGE, columns)


def elbow_curve(stored: Sequence[StoredModel]) -> Result:
    def columns(model: Model) -> Columns:
        sse = sse_curve(model.clustering.hierarchy, model.digest.scaled)
        return np.arange(len(sse)) + 1, sse

    return _for_each(stored, SSE, columns)


def _for_each(
    stored: Sequence[StoredModel], shape: pa.StructType, columns: Callable[[Model], Columns]
) -> Result:
    filled = [each for each in stored if each.model.digest.n_rows]
    parts = [columns(each.model) for each in filled]
    return Result(stacked(shape, parts), [each.tags for each in filled], [len(part[0]) for part in parts])
