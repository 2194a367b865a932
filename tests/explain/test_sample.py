import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dbcluster.explain.sample import ClusterSample


def drawn(cluster, weights, budget, batch):
    sample, rows = ClusterSample(budget), pa.table({"row": np.arange(len(cluster))})
    for start in range(0, len(cluster), batch):
        sample.add(
            rows[start : start + batch], cluster[start : start + batch], weights[start : start + batch]
        )
    return sample.drawn()


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=6), st.integers(50, 2000))
def test_the_budget_holds_small_clusters_stay_whole_and_batches_change_nothing(sizes, batch):
    cluster = np.repeat(np.arange(len(sizes)), sizes)
    whole, pieces = (drawn(cluster, np.ones(len(cluster)), 600, each) for each in (len(cluster), batch))
    assert whole.rows == pieces.rows
    assert len(whole.rows) <= 600
    assert np.all(np.bincount(whole.cluster) >= np.minimum(sizes, 600 // len(sizes)))
    assert np.bincount(pieces.cluster, pieces.stands_for) == pytest.approx(sizes)


def test_a_weighted_mean_is_estimated_from_a_sorted_table():
    row = np.arange(50_000)
    weights = np.exp(row / 10_000)
    sample = drawn(np.zeros(len(row), np.int64), weights, 2000, 1000)
    estimate = np.average(sample.rows["row"], weights=sample.stands_for)
    assert estimate == pytest.approx(np.average(row, weights=weights), rel=0.01)
