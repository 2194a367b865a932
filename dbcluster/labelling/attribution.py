"""Which feature contributes most to an outlier score: where a row is farthest from its nearest landmark."""

from collections.abc import Sequence

import numpy as np

from dbcluster.arrays import Floats, Ints
from dbcluster.features.space import Space, number_names
from dbcluster.features.sphere import latitude_first
from dbcluster.labelling.index import Targets


class Attribution:
    """`names` has the numbers and vector elements, and then each category feature."""

    def __init__(self, space: Space, landmarks: Sequence[Targets]) -> None:
        owners = [name for name, _ in space.categories]
        categories = list(dict.fromkeys(owners))
        self.names = number_names(space.features) + categories
        self._space = space
        self._owner = np.equal.outer(np.array(owners, object), np.array(categories, object))
        self._points = np.concatenate([each.point for each in landmarks])
        self._scales = np.stack([each.scale for each in landmarks])
        self._first = np.cumsum([0, *(len(each.point) for each in landmarks)])

    def largest(self, points: Floats, numbers: Floats, model: Ints, landmark: Ints) -> Ints:
        """Places in `names`. The `numbers` are those of the rows, so that a missing one is never named."""
        nearest, space = self._points[self._first[model] + landmark], self._space
        if space.metric == "haversine":
            east, north = (1, 0) if latitude_first(space.features) else (0, 1)
            degrees = (numbers - space.original(nearest) + 180) % 360 - 180
            degrees[:, east] *= np.cos(np.radians(numbers[:, north]))
            return np.abs(degrees).argmax(axis=1)
        squared = ((points - nearest) / self._scales[model]) ** 2
        own = np.where(np.isfinite(numbers), squared[:, : space.numbers], -1)
        return np.hstack([own, squared[:, space.numbers :] @ self._owner]).argmax(axis=1)
