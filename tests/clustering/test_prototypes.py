"""Few prototypes draw the clusters, and all that a model shows agrees with their labels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sql_support import ari, blobs, create, rings, value

from benchmarks import generators
from dbcluster import BirchChameleon
from dbcluster.clustering.classic.closest_pair import ward_joins
from dbcluster.clustering.dendrogram import conformed, cut, dense, from_joins
from dbcluster.clustering.prototypes import draw
from dbcluster.options import METHODS
from dbcluster.summaries import Summaries


def prototypes_of(points, **options):
    return BirchChameleon(**options).fit(points).model_.clustering.prototypes


@pytest.mark.parametrize(("rows", "dimensions", "apart"), [(900, 2, 12), (30_000, 2, 12), (30_000, 16, 5)])
def test_a_round_cluster_has_one_prototype(rows, dimensions, apart):
    points, _ = generators.gaussians(np.random.default_rng(0), rows, 5, dimensions, apart)
    assert len(prototypes_of(points)) == 5


def test_rings_have_far_fewer_prototypes_than_summaries_and_new_rows_are_right():
    points, truth = rings(30_000)
    estimator = BirchChameleon().fit(points[:20_000])
    assert 3 < len(estimator.model_.clustering.prototypes) < 100
    assert ari(truth[20_000:], estimator.predict(points[20_000:])) > 0.998


@given(st.integers(0, 2**32), st.sampled_from([1, 2, 9]), st.integers(1, 6))
def test_any_labels_are_drawn_exactly(seed, dimensions, count):
    random = np.random.default_rng(seed)
    points, labels = random.normal(size=(150, dimensions)), dense(random.integers(count, size=150))
    scale = random.uniform(0.5, 2, dimensions)
    found = draw(Summaries.of_rows(points), scale, labels)
    assert np.array_equal(found.label[cdist(points / scale, found.point / scale).argmin(axis=1)], labels)


@given(st.integers(0, 2**32), st.integers(1, 8), st.integers(2, 40))
def test_any_hierarchy_can_be_made_to_hold_any_labels(seed, count, leaves):
    random = np.random.default_rng(seed)
    tree = from_joins(*ward_joins(Summaries.of_rows(random.normal(size=(leaves, 2)))))
    part, labels = random.permutation(100) % leaves, dense(random.integers(count, size=100))
    found = conformed(type(tree)(part, tree.children, tree.height), labels)
    assert ari(labels, cut(found, labels.max() + 1)) == 1
    assert np.array_equal(np.sort(found.children, axis=None), np.arange(2 * found.part.max()))
    assert np.all(np.diff(found.height) >= 0)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_clusters", ["NULL", 7])
def test_the_sse_curve_passes_through_the_clusters(con, method, n_clusters):
    create(con, "t", blobs(700, spread=2.5)[0])
    con.execute(f"CREATE TABLE m AS FROM birch_fit('t', method := '{method}', n_clusters := {n_clusters})")
    con.execute("CREATE TABLE labelled AS FROM birch_predict('t', 'm')")
    on_curve = value(con, "SELECT sse FROM birch_sse_curve('m') JOIN m USING (n_clusters)")
    assert on_curve == pytest.approx(value(con, "SELECT sum(sse) FROM cluster_profile('labelled')"))
