"""The nearest centre against brute force."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from dbcluster.spatial.centres import nearest_centre


@pytest.mark.parametrize("precision", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("points", "centres", "dimensions"), [(1, 1, 1), (7, 16, 2), (302, 17, 3), (45, 90, 33)]
)
def test_the_first_of_the_nearest_centres_wins(points, centres, dimensions, precision):
    random = np.random.default_rng(points)
    points, centres = (
        random.integers(4, size=(count, dimensions)).astype(float) for count in (points, centres)
    )
    exact = cdist(points, centres, "sqeuclidean")
    squared, nearest = nearest_centre(points, centres, precision=precision)
    np.testing.assert_array_equal(nearest, exact.argmin(axis=1))
    np.testing.assert_array_equal(squared, exact.min(axis=1))


def test_a_point_passes_over_the_centres_that_it_avoids():
    random = np.random.default_rng(0)
    points, centres = random.normal(size=(200, 3)), random.normal(size=(40, 3))
    avoid = np.sort(random.integers(40, size=(200, 2)))
    exact = cdist(points, centres)
    exact[(np.arange(40) >= avoid[:, :1]) & (np.arange(40) < avoid[:, 1:])] = np.inf
    np.testing.assert_array_equal(nearest_centre(points, centres, avoid)[1], exact.argmin(axis=1))
