"""The nearest of a few centres, by comparing with all of them."""

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.jit import lean_kernel, read_only
from dbcluster.parallel import in_parallel, slices
from dbcluster.spatial.distances import steps_per_call
from dbcluster.spatial.lanes import ALL_LANES, LANES, as_lanes, nearest_lane, scan


def nearest_centre(
    points: Floats, centres: Floats, avoid: Ints | None = None, precision: type[np.floating] = np.float64
) -> tuple[Floats, Ints]:
    """Each point's squared distance to its nearest centre, and that centre. The first wins a tie.

    Point i passes over the centres from avoid[i, 0] up to avoid[i, 1].
    """
    lanes, points = as_lanes(centres, precision), read_only(np.ascontiguousarray(points, precision))
    squared, nearest = np.full((len(points), 2), np.inf, precision), np.zeros(len(points), np.int32)

    def compare(part: slice) -> None:
        if avoid is None:
            _compare(lanes, points[part], squared[part], nearest[part])
        else:
            _compare_others(lanes, points[part], read_only(avoid[part]), squared[part], nearest[part])

    in_parallel(compare, slices(len(points), steps_per_call(lanes.size)))
    return squared[:, 0], nearest.astype(np.int64)


@lean_kernel
def _compare(lanes: Floats, points: Floats, squared: Floats, nearest: Ints) -> None:
    scan(lanes, points, len(points), squared, nearest)


@lean_kernel
def _compare_others(lanes: Floats, points: Floats, avoid: Ints, squared: Floats, nearest: Ints) -> None:
    for node in range(len(lanes)):
        first = node * LANES
        for i in range(len(points)):
            start, stop = min(max(avoid[i, 0] - first, 0), LANES), min(max(avoid[i, 1] - first, 0), LANES)
            distance, lane = nearest_lane(lanes, node, points, i, ALL_LANES ^ (1 << stop) - (1 << start))
            if distance < squared[i, 0]:
                squared[i, 0], nearest[i] = distance, first + np.int64(lane)
