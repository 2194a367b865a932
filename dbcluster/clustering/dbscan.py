"""DBSCAN (Ester and others 1996) on weighted summaries. Where each row is a summary, it is exact."""

from typing import NamedTuple

import numpy as np

from dbcluster.arrays import Bools, Floats, Ints
from dbcluster.clustering.dendrogram import dense, root, roots
from dbcluster.clustering.view import principal
from dbcluster.jit import lean_kernel
from dbcluster.parallel import in_parallel, slices
from dbcluster.spatial.radius import Found, RadiusIndex, within
from dbcluster.summaries import Summaries

INDEXED_AXES = 32  # wider points are indexed along their principal axes
SLICE = 4096  # queries in one kernel call, so that Ctrl-C gets its turn


class Cores(NamedTuple):
    summary: Ints
    label: Ints
    reach: Floats  # a row is in the cluster if it is this near its nearest core summary


def cores(summaries: Summaries, radius: float, least_weight: float) -> Cores:
    """The summaries with that much weight within the radius, in clusters that are linked by it.

    Links run between the summaries' nearest rows, so they reach further by the radii of both.
    """
    core = np.flatnonzero(summaries.weight >= least_weight)
    if len(core) < len(summaries):
        index, is_core = _index(summaries), summaries.weight >= least_weight

        def weigh(part: slice) -> None:
            queries = index.tree.order[part]
            _weigh(index, queries, radius, summaries.weight, least_weight, Found.of(index), is_core)

        in_parallel(weigh, slices(len(summaries), SLICE))
        core = np.flatnonzero(is_core)
    if not len(core):
        return Cores(core, core, np.empty(0))
    index, own_radius, parent = _index(summaries[core]), summaries.radius[core], np.arange(len(core))
    found = Found.of(index)
    for part in slices(len(core), SLICE):
        _link(index, index.tree.order[part], radius, own_radius, found, parent)
    return Cores(core, dense(roots(parent)), radius + own_radius)


def _index(summaries: Summaries) -> RadiusIndex:
    centred = Summaries(summaries.weight, summaries.mean - summaries.mean[0], summaries.ssd)
    return RadiusIndex.of(centred.mean, principal(centred, INDEXED_AXES).mean)


@lean_kernel
def _weigh(
    index: RadiusIndex,
    queries: Ints,
    radius: float,
    weight: Floats,
    least: float,
    found: Found,
    is_core: Bools,
) -> None:
    for query in queries:
        if not is_core[query]:
            total = 0.0
            for i in range(within(index, query, radius, found)):
                total += weight[found.point[i]]
            is_core[query] = total >= least


@lean_kernel
def _link(
    index: RadiusIndex, queries: Ints, radius: float, own_radius: Floats, found: Found, parent: Ints
) -> None:
    """Each pair is found from its wider summary."""
    for query in queries:
        for i in range(within(index, query, radius + 2 * own_radius[query], found)):
            other = found.point[i]
            if found.squared[i] <= (radius + own_radius[query] + own_radius[other]) ** 2:
                one, two = root(parent, query), root(parent, other)
                parent[max(one, two)] = min(one, two)
