import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from dbcluster import BirchChameleon, ClusterError


def blobs(rows=3000, seed=0):
    return make_blobs(rows, centers=[(0, 0), (12, 0), (0, 12)], random_state=seed)


def customers(rows=3000):
    """A key, numbers in different units with gaps, and columns that are no default features."""
    points, truth = blobs(rows)
    frame = pd.DataFrame(
        {
            "customer_id": np.arange(rows),
            "age": 40 + points[:, 0],
            "income": (50_000 + 1000 * points[:, 1]).astype(int),
            "plan": np.array(["free", "pro", None])[truth],
            "tier": pd.Categorical(np.array(["low", "mid", "top"])[truth]),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(400 * truth + np.arange(rows) % 30, "D"),
            "taste": list(points.astype(np.float32)),
        }
    )
    frame.loc[::97, "age"] = np.nan
    return frame


def sql_labels(con, query):
    return con.sql(f"SELECT coalesce(cluster_id, -2) AS label FROM {query}").fetchnumpy()["label"]


@parametrize_with_checks([BirchChameleon()])
def test_keeps_the_rules_of_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
@pytest.mark.parametrize("order", "CF")
def test_an_array_gets_the_model_and_labels_of_sql(con, dtype, order):
    points = np.asarray(100 * blobs(150_000)[0], dtype, order)
    con.register("points", pa.table({"x0": points[:, 0], "x1": points[:, 1]}))
    fitted = BirchChameleon(n_clusters=5, max_summaries=300).fit(points)
    call = "('points', n_clusters := 5, max_summaries := 300)"
    assert np.array_equal(fitted.labels_, sql_labels(con, "birch_cluster" + call))
    assert fitted.to_arrow().to_pylist() == pa.table(con.sql("FROM birch_fit" + call)).to_pylist()


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize(
    ("dropped", "features", "used"),
    [
        (["taste"], None, ["age", "income"]),
        ([], None, ["taste"]),
        ([], ["AGE", "plan", "tier", "joined"], ["age", "plan", "tier", "joined"]),
    ],
)
def test_a_frame_gets_the_features_and_labels_of_sql(con, library, dropped, features, used):
    frame = library(customers().drop(columns=dropped))
    con.register("customers", frame)
    fitted = BirchChameleon(n_clusters=4, features=features, max_summaries=200).fit(frame)
    options = f"n_clusters := 4, max_summaries := 200, features := {features or 'NULL'}"
    assert list(fitted.feature_names_in_) == used
    assert np.array_equal(fitted.labels_, sql_labels(con, f"birch_cluster('customers', {options})"))


@pytest.mark.parametrize(
    "vectors",
    [
        lambda points: pa.array(list(points), pa.list_view(pa.float32())),
        lambda points: pa.array(list(points), pa.large_list_view(pa.float32())),
        pa.FixedShapeTensorArray.from_numpy_ndarray,
    ],
)
def test_any_arrow_encoding_of_a_vector_is_one(vectors):
    points = blobs()[0].astype(np.float32)
    fitted = BirchChameleon(n_clusters=3).fit(
        pa.table({"price": np.arange(3000.0), "v": vectors(points)})[1:]
    )
    assert list(fitted.feature_names_in_) == ["v"]
    assert np.array_equal(
        fitted.labels_, BirchChameleon(n_clusters=3, features=["v"]).fit_predict(points[1:])
    )


def test_a_frame_takes_weights_as_an_array_does():
    points, weights = blobs()[0], np.arange(3000) % 3
    frame = pd.DataFrame(points, columns=["x0", "x1"])
    one, other = (BirchChameleon(n_clusters=5).fit(X, sample_weight=weights) for X in (points, frame))
    assert one.to_arrow() == other.to_arrow()


def test_predict_finds_columns_by_name_and_takes_arrays_by_position():
    frame = customers().drop(columns="taste")
    fitted = BirchChameleon(n_clusters=3).fit(frame)
    assert np.array_equal(fitted.predict(frame[["income", "plan", "age"]]), fitted.labels_)
    assert np.array_equal(fitted.predict(frame[["age", "income"]].to_numpy()), fitted.labels_)
    assert len(fitted.predict(frame[:0])) == 0
    with pytest.raises(ClusterError, match='needs "income"'):
        fitted.predict(frame[["age"]])


def test_rows_with_missing_values_are_left_out_and_marked():
    points = blobs()[0]
    damaged = np.vstack([points, [[np.nan, 1], [1, np.inf]]])
    fitted = BirchChameleon(n_clusters=3).fit(damaged)
    assert list(fitted.labels_) == [*BirchChameleon(n_clusters=3).fit_predict(points), -2, -2]
    assert list(np.isnan(fitted.outlier_scores(damaged))) == [False] * len(points) + [True, True]


def test_weights_are_those_of_sql(con):
    points, truth = blobs()
    weights = np.where(truth == 2, 9, np.arange(len(points)) % 3)
    con.register("points", pa.table({"x0": points[:, 0], "x1": points[:, 1], "n": weights}))
    labels = BirchChameleon(n_clusters=3).fit_predict(points, sample_weight=weights)
    assert set(labels[truth == 2]) == {0}
    assert np.array_equal(labels, sql_labels(con, "birch_cluster('points', n_clusters := 3, weight := 'n')"))


def test_partial_fit_is_birch_update(con):
    frame = customers().drop(columns="taste")
    early, late = frame[frame.plan == "free"], frame[frame.plan != "free"]
    con.register("early", early)
    con.register("late", late)
    estimator = BirchChameleon(features=["age", "income", "plan"], max_summaries=200)
    estimator.partial_fit(early).partial_fit(late)
    updated = con.sql("""
        WITH m AS (FROM birch_fit('early', features := ['age', 'income', 'plan'], max_summaries := 200))
        FROM birch_update('m', 'late')
    """)
    assert estimator.to_arrow().to_pylist() == pa.table(updated).to_pylist()
    assert len(estimator.labels_) == len(late)


def test_partial_fit_without_rows_clusters_the_summaries_anew():
    points = blobs()[0]
    estimator = BirchChameleon(n_clusters=3, max_summaries=200).fit(points)
    estimator.set_params(n_clusters=5).partial_fit()
    assert not hasattr(estimator, "labels_")
    assert len(set(estimator.predict(points))) == estimator.n_clusters_ == 5
    with pytest.raises(ClusterError, match="metric has changed"):
        estimator.set_params(metric="cosine").partial_fit(points)


def test_labels_can_be_left_for_later():
    points, truth = blobs()
    estimator = BirchChameleon(n_clusters=3, compute_labels=False)
    assert adjusted_rand_score(truth, estimator.fit_predict(points)) > 0.99
    assert not hasattr(estimator, "labels_")


def test_works_in_a_pipeline_and_pickles():
    points, truth = blobs()
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), BirchChameleon(n_clusters=3))
    labels = pipeline.fit_predict(points * [1, 1000])
    assert adjusted_rand_score(truth, labels) > 0.99
    assert np.array_equal(pickle.loads(pickle.dumps(pipeline)).predict(points * [1, 1000]), labels)


@pytest.mark.parametrize(("features", "columns"), [(["x", "y"], "x, y"), (["v"], "[x, y] AS v")])
def test_a_model_goes_to_sql_and_back(con, features, columns):
    fitted = BirchChameleon(n_clusters=4, features=features, max_summaries=200).fit(blobs()[0])
    fresh = np.random.default_rng(0).uniform(-10, 20, (2000, 2))
    con.from_arrow(fitted.to_arrow()).to_table("model")
    con.from_arrow(pa.table({"x": fresh[:, 0], "y": fresh[:, 1]})).select(columns).to_table("fresh")
    in_sql = con.sql("FROM birch_predict('fresh', 'model')").fetchnumpy()
    loaded = BirchChameleon.from_arrow(con.table("model"))
    assert loaded.get_params() == fitted.get_params()
    for estimator in fitted, loaded:
        assert np.array_equal(estimator.predict(fresh), in_sql["cluster_id"])
        assert np.allclose(estimator.outlier_scores(fresh), in_sql["outlier_score"])


@pytest.mark.parametrize("order", "CF")
def test_a_large_array_is_never_copied_whole(order):
    points = np.asarray(np.random.default_rng(0).random((2_000_000, 8), np.float32), order=order)
    estimator = BirchChameleon(max_summaries=50, compute_labels=False).fit(points[:100_000])
    tracemalloc.start()
    try:
        estimator.fit(points)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < points.nbytes / 3


@pytest.mark.parametrize(
    ("options", "data", "weights", "message"),
    [
        ({"n_clusters": 0}, np.eye(3), None, "n_clusters must be"),
        ({"features": ["a", "b"]}, np.eye(3), None, "2 names for an array of 3"),
        ({"features": ["agee"]}, pd.DataFrame({"age": [1.0]}), None, 'Did you mean "age"'),
        ({}, pd.DataFrame({"a": [1.0, 2.0], "b": ["1,500", "2"]}), None, '"b" holds.*thousands'),
        ({}, pd.DataFrame({"a": [1.0], "A": [2.0]}), None, "twice"),
        ({}, pd.DataFrame({"a": [1.0, "b"]}), None, "cannot be read"),
        ({}, pd.DataFrame({"a": np.empty(0)}), None, "no row to cluster"),
        ({}, np.full((3, 2), np.nan), None, '"x0" has no value'),
        ({}, np.eye(3), [1, -1, 1], "0 or more"),
        ({}, np.eye(3), [1, 1], "one for each row"),
    ],
)
def test_bad_input_is_named(options, data, weights, message):
    with pytest.raises(ClusterError, match=message):
        BirchChameleon(**options).fit(data, sample_weight=weights)


def test_an_estimator_holds_one_model():
    model = BirchChameleon().fit(np.eye(3)).to_arrow()
    with pytest.raises(ClusterError, match="has 2 rows"):
        BirchChameleon.from_arrow(pa.concat_tables([model, model]))


def test_never_imports_duckdb():
    script = (
        "import sys, dbcluster, pandas\n"
        "dbcluster.BirchChameleon().fit(pandas.DataFrame({'x': [1.0, 2.0, 9.0]})).to_arrow()\n"
        "assert 'duckdb' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
