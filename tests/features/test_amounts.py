"""Amounts that span orders of magnitude are compared by ratio, and reported in their own units."""

import numpy as np
import pytest
from sklearn.metrics import silhouette_score
from sql_support import ari, blobs, column, create, labels, records, refused, value


def spenders(rows, seed=0):
    random = np.random.default_rng(seed)
    truth = random.integers(0, 3, rows)
    return 20 * 30.0**truth * random.lognormal(0, 0.3, rows), random.normal(40, 8, rows), truth


def logs(con, call="birch_fit('t')"):
    (model,) = records(con, f"SELECT features, feature_types FROM {call}")
    return {name: kind["log_unit"] for name, kind in zip(*model.values(), strict=True) if kind["log_unit"]}


@pytest.mark.parametrize(
    ("rows", "order"), [(900, ""), (9000, "spend"), (600_000, "spend"), (600_000, "-spend")]
)
def test_tiers_of_spend_are_found_in_any_order(con, rows, order):
    spend, age, truth = spenders(rows)
    places = np.argsort({"": np.arange(rows), "spend": spend, "-spend": -spend}[order])
    create(con, "t", spend=spend[places], age=age[places])
    found = con.sql("SELECT cluster_id FROM birch_cluster('t')").fetchnumpy()["cluster_id"]
    assert ari(truth[places], found) > 0.97


def test_small_amounts_below_a_common_large_one_are_told_apart(con):
    random = np.random.default_rng(0)
    truth = random.choice(3, 3000, p=[0.1, 0.1, 0.8])
    create(con, "t", spend=10 * 30.0**truth * random.lognormal(0, 0.3, 3000), age=random.normal(40, 5, 3000))
    assert ari(truth, labels(con, "birch_cluster('t', n_clusters := 3)")) > 0.97


def test_zeros_and_refunds_are_allowed(con):
    spend, age, truth = spenders(3000)
    spend[:300], truth[:300] = 0, 3
    spend[300:600], truth[300:600] = -np.random.default_rng(1).lognormal(6, 0.3, 300), 4
    create(con, "t", spend=spend, age=age)
    assert ari(truth, labels(con, "birch_cluster('t', n_clusters := 5)")) > 0.97


@pytest.mark.parametrize(
    "draw",
    [
        lambda random: np.abs(random.normal(size=3000)),
        lambda random: random.lognormal(0, 0.5, 3000),
        lambda random: random.standard_t(2, 3000),
        lambda random: random.normal(random.choice([5, 5, 5, 1000, 1010], 3000)),
        lambda random: np.where(random.random(3000) < 0.01, 999999, random.normal(50, 5, 3000)),
    ],
    ids=["half normal", "mild skew", "heavy tails", "far groups", "sentinels"],
)
def test_other_columns_are_left_linear(con, draw):
    create(con, "t", a=draw(np.random.default_rng(0)), b=blobs(3000)[0][:, 0])
    assert not logs(con)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", ["spend"]),
        (", log_scale := []", []),
        (", log_scale := ['AGE']", ["age"]),
        (", standardize := false", []),
        (", standardize := false, log_scale := 'spend'", ["spend"]),
        (", max_distance := 5", []),
        (", threshold := 0.1, standardize := true", []),
    ],
)
def test_the_options_decide(con, options, expected):
    spend, age, _ = spenders(600)
    create(con, "t", spend=spend, age=age)
    assert list(logs(con, f"birch_fit('t'{options})")) == expected


def test_only_a_number_among_the_features_can_be_named(con):
    create(con, "t", blobs()[0])
    refused(con, "FROM birch_cluster('t', log_scale := ['z'])", 'log_scale names "z".*"x", "y"')
    refused(con, "FROM birch_cluster('t', log_scale := [1])", "log_scale must be a list")


def test_centroids_are_in_the_original_units_and_metrics_in_the_clustered_space(con):
    spend, age, _ = spenders(1500)
    create(con, "t", spend=spend, age=age)
    con.execute("CREATE TABLE m AS FROM birch_fit('t'); CREATE TABLE c AS FROM birch_cluster('t')")
    assert np.sort(column(con, "SELECT centroid[1] FROM birch_summaries('m')")) == pytest.approx(
        np.sort(spend)
    )
    means = column(con, "SELECT [avg(spend), avg(age)] FROM c GROUP BY cluster_id ORDER BY cluster_id")
    assert column(con, "SELECT centroid FROM cluster_profile('c')") == pytest.approx(means)
    points = np.c_[np.log1p(spend / logs(con, "m")["spend"]), age]
    found = value(con, "SELECT value FROM cluster_validity('c') WHERE metric = 'silhouette'")
    assert found == pytest.approx(silhouette_score(points / points.std(axis=0), labels(con, "c")), abs=1e-4)


def test_each_group_has_its_own_logarithms(con):
    (spend, age, truth), (points, other) = spenders(900), blobs(900)
    create(con, "t", np.r_[np.c_[spend, age], points], g=np.repeat(["a", "b"], 900))
    found = labels(con, "birch_cluster('t', group_by := 'g')")
    assert min(ari(truth, found[:900]), ari(other, found[900:])) > 0.97


def test_models_with_and_without_logarithms_merge_and_update(con):
    spend, age, truth = spenders(6000)
    create(con, "t", spend=spend, age=age)
    con.execute("CREATE VIEW low AS FROM t WHERE spend < 100; CREATE VIEW high AS FROM t WHERE spend >= 100")
    con.execute("CREATE TABLE parts AS FROM birch_fit('low') UNION ALL FROM birch_fit('high')")
    con.execute("CREATE TABLE first AS FROM birch_fit('low')")
    assert not logs(con, "first")
    for made in "birch_merge('parts')", "birch_update('first', 'high')":
        con.execute(f"CREATE OR REPLACE TABLE m AS FROM {made}")
        assert ari(truth, labels(con, "birch_predict('t', 'm')")) > 0.97
