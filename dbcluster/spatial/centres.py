"""The nearest of a few centres, by comparing with all of them."""

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.jit import lean_kernel, read_only
from dbcluster.parallel import slices
from dbcluster.spatial.distances import steps_per_call
from dbcluster.spatial.lanes import ALL_LANES, LANES, nearest_lane

_NOTHING = np.empty((0, 2), np.int64)


def nearest_centre(points: Floats, centres: Floats, avoid: Ints = _NOTHING) -> tuple[Floats, Ints]:
    """Each point's squared distance to its nearest centre, and that centre.

    Point i passes over the centres from avoid[i, 0] up to avoid[i, 1].
    """
    padded = np.full((-(-len(centres) // LANES) * LANES, centres.shape[1]), np.inf)
    padded[: len(centres)] = centres
    lanes = padded.reshape(-1, LANES, centres.shape[1]).transpose(0, 2, 1).copy()
    points, avoid = read_only(np.ascontiguousarray(points, np.float64)), read_only(avoid)
    squared, nearest = np.full(len(points), np.inf), np.zeros(len(points), np.int64)
    for part in slices(len(points), steps_per_call(centres.size)):
        _compare(lanes, points[part], avoid[part], squared[part], nearest[part])
    return squared, nearest


@lean_kernel
def _compare(lanes: Floats, points: Floats, avoid: Ints, squared: Floats, nearest: Ints) -> None:
    for node in range(len(lanes)):
        first = node * LANES
        for i in range(len(points)):
            allowed = ALL_LANES
            if len(avoid):
                start, stop = min(max(avoid[i, 0] - first, 0), LANES), min(max(avoid[i, 1] - first, 0), LANES)
                allowed ^= (1 << stop) - (1 << start)
            distance, lane = nearest_lane(lanes, node, points, i, allowed)
            if distance < squared[i]:
                squared[i], nearest[i] = distance, first + np.int64(lane)
