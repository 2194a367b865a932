import re

import numpy as np
import pytest
from scipy.stats import norm
from sql_support import blobs, create, rings, value

from dbcluster import BirchChameleon
from dbcluster.explain.verdict import border_shares, is_verdict, verdict
from dbcluster.summaries import Summaries


def pair(distance, dimensions=2, rows=6000):
    return blobs(rows, [np.zeros(dimensions), distance * np.eye(dimensions)[0]])


@pytest.mark.parametrize("distance", [3, 4, 6])
def test_the_share_on_the_border_is_that_of_two_gaussians(distance):
    bell = norm.ppf((np.arange(700) + 0.5) / 700)
    points = np.append(bell, bell + distance)[:, None]
    shares = border_shares(Summaries.of_rows(points), (points[:, 0] > distance / 2).astype(np.int64))
    expected = norm.cdf(-3 * distance / 8) - norm.cdf(-5 * distance / 8)
    assert shares == pytest.approx([expected] * 2, abs=0.01)


@pytest.mark.parametrize(
    ("points", "options", "says"),
    [
        (pair(8)[0], {}, "plainly apart"),
        (pair(8, 100)[0], {"n_clusters": 2}, "plainly apart"),
        (rings()[0], {}, "plainly apart"),
        (pair(4)[0], {"n_clusters": 2}, "overlapping"),
        (pair(4, 20)[0], {"n_clusters": 2, "method": "kmeans"}, "overlapping"),
        (pair(0)[0], {"n_clusters": 4}, "slices of one cloud.*leave out n_clusters"),
        (pair(0, 300, 200)[0], {"n_clusters": 4, "method": "kmeans"}, "slices of one cloud"),
        (pair(0)[0], {}, "no distinct clusters. Give n_clusters"),
        (pair(8)[0], {"n_clusters": 1}, "Leave that out"),
        (pair(0)[0], {"n_clusters": 3, "method": "single"}, "nearly all rows.*kmeans"),
        (pair(20)[0], {"max_distance": 2}, "plainly apart"),
        (pair(0)[0], {"max_distance": 2}, "lower max_distance"),
        (pair(0, rows=20)[0], {"n_clusters": 18, "method": "ward"}, "lower n_clusters"),
    ],
)
def test_verdicts(points, options, says):
    assert re.search(says, verdict(BirchChameleon(standardize=False, **options).fit(points).model_))


def test_a_model_ends_its_notes_with_one_verdict_on_its_present_clusters(con):
    create(con, "t", pair(8)[0])
    con.execute("CREATE TABLE model AS FROM birch_fit('t')")
    for call, says in {
        "model": "plainly apart",
        "birch_update('model', 't')": "plainly apart",
        "birch_recluster('model', n_clusters := 12, method := 'kmeans')": "slices",
    }.items():
        *others, last = value(con, f"SELECT notes FROM {call}")
        assert says in last
        assert not any(map(is_verdict, others))
