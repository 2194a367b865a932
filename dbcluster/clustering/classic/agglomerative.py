"""The methods that build a whole hierarchy and cut it."""

import math

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.clustering.classic.chain import chain_joins
from dbcluster.clustering.classic.closest_pair import cure_joins, ward_joins
from dbcluster.clustering.classic.count import (
    CURE_GAP,
    DISTANCE_GAP,
    SINGLE_GAP,
    WARD_GAP,
    Gap,
    choose_clusters,
)
from dbcluster.clustering.dendrogram import cut, from_joins
from dbcluster.clustering.result import Partition, Request
from dbcluster.errors import ClusterError
from dbcluster.spatial.spanning_tree import spanning_joins
from dbcluster.summaries import Summaries

# Time grows with summaries² · (dimensions + PAIR_OVERHEAD). These limits keep it to a minute or two.
MAX_WORK = {"ward": 1e11, "single": 4e11, "complete": 1e11, "average": 1e11, "cure": 5e10}
PAIR_OVERHEAD = 8
PRUNABLE_DIMENSIONS = 3  # up to here, the searches of Ward and CURE skip nearly all pairs


def ward(summaries: Summaries, request: Request) -> Partition:
    """Merge the two clusters whose union adds least to the SSE."""
    _check_size("ward", summaries, prunes=True)
    # A merge at height h adds h² / 2 to the SSE.
    return _clustering(summaries, request, ward_joins(summaries), np.sqrt(2 * summaries.sse), WARD_GAP)


def single(summaries: Summaries, request: Request) -> Partition:
    """Merge the two clusters with the closest pair of members."""
    _check_size("single", summaries)
    return _clustering(summaries, request, spanning_joins(summaries.mean), summaries.diameter, SINGLE_GAP)


def complete(summaries: Summaries, request: Request) -> Partition:
    """Merge the two clusters whose farthest members are closest."""
    _check_size("complete", summaries)
    return _clustering(summaries, request, chain_joins(summaries, farthest=True), summaries.diameter)


def average(summaries: Summaries, request: Request) -> Partition:
    """Merge the two clusters with the least mean distance between their rows."""
    _check_size("average", summaries)
    return _clustering(summaries, request, chain_joins(summaries, farthest=False), summaries.diameter)


def cure(summaries: Summaries, request: Request) -> Partition:
    """Merge the two clusters with the closest pair of representatives (Guha, Rastogi and Shim 1998)."""
    _check_size("cure", summaries, prunes=True)
    return _clustering(summaries, request, cure_joins(summaries), summaries.diameter, CURE_GAP)


def _clustering(
    summaries: Summaries,
    request: Request,
    joins: tuple[Ints, Floats],
    inner_height: Floats,
    gap: Gap = DISTANCE_GAP,
) -> Partition:
    hierarchy = from_joins(*joins)
    if request.n_clusters is None:
        return Partition(choose_clusters(hierarchy, summaries, inner_height, gap), hierarchy)
    return Partition(cut(hierarchy, request.n_clusters), hierarchy)


def _check_size(method: str, summaries: Summaries, *, prunes: bool = False) -> None:
    if prunes and summaries.dimensions <= PRUNABLE_DIMENSIONS:
        return
    limit = math.isqrt(int(MAX_WORK[method] / (summaries.dimensions + PAIR_OVERHEAD)))
    if len(summaries) > limit:
        raise ClusterError(
            f"method '{method}' compares all pairs of summaries, and takes at most {limit:,} of them in "
            f"{summaries.dimensions:,} dimensions; there are {len(summaries):,}. "
            f"Fit with max_summaries := {limit} or less, or use method := 'kmeans'."
        )
