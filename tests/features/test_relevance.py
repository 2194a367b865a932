"""A flag, rating or category counts as far as it bears on the structure."""

import numpy as np
import pytest
from sql_support import ari, blobs, create, labels, rings, value

EXTRAS = {
    "flag": lambda random, rows: random.integers(0, 2, rows),
    "code of 50": lambda random, rows: random.integers(1, 51, rows),
    "word of 2": lambda random, rows: random.choice(["yes", "no"], rows),
    "word of 7": lambda random, rows: random.choice(list("abcdefg"), rows, p=np.arange(1, 8) / 28),
    "word of 50": lambda random, rows: random.integers(0, 50, rows).astype(str).astype(object) + "th",
}


def call(con, options="", function="birch_cluster"):
    return f"{function}('t', features := {con.table('t').columns}{options})"


def muted(con):
    kinds = value(con, f"SELECT feature_types FROM {call(con, function='birch_fit')}")
    return [name for name, kind in zip(con.table("t").columns, kinds, strict=True) if kind["muted"]]


@pytest.mark.parametrize("extra", EXTRAS)
@pytest.mark.parametrize("options", ["", ", n_clusters := 3"])
@pytest.mark.parametrize("shape", [blobs, rings])
def test_an_unrelated_one_neither_multiplies_clusters_nor_wrecks_a_given_count(con, shape, extra, options):
    points, truth = shape(3000)
    create(con, "t", points, extra=EXTRAS[extra](np.random.default_rng(1), 3000))
    assert ari(truth, labels(con, call(con, options))) > 0.97


@pytest.mark.parametrize("noise", [1, 2, 5])
@pytest.mark.parametrize("values", [[0, 1], [0, 250, 500], [1, 2, 3, 4], ["red", "green", "blue"]])
@pytest.mark.parametrize("given", [False, True])
def test_one_that_holds_the_only_structure_is_found(con, values, noise, given):
    """The noise columns are correlated, but still one cloud."""
    random = np.random.default_rng(2)
    truth = random.integers(0, len(values), 2000)
    cloud = 20 + 3 * random.normal(size=(2000, noise)) + 2 * random.normal(size=(2000, 1))
    create(con, "t", cloud, "abcde", kind=np.array(values)[truth])
    assert ari(truth, labels(con, call(con, f", n_clusters := {len(values)}" * given))) > 0.97


@pytest.mark.parametrize("extra", EXTRAS)
def test_a_muted_one_has_no_say_among_overlapping_clusters(con, extra):
    points = blobs(1500, np.random.default_rng(4).normal(0, 1.5, (5, 8)))[0]
    create(con, "plain", points, "abcdefgh")
    create(con, "t", points, "abcdefgh", extra=EXTRAS[extra](np.random.default_rng(1), 1500))
    assert ari(labels(con, "birch_cluster('plain')"), labels(con, call(con))) > 0.97


def test_one_that_merely_leans_to_some_clusters_does_not_slice_them(con):
    points, truth = blobs(3000)
    create(con, "t", points, member=1 * (np.random.default_rng(1).random(3000) < 0.3 + 0.2 * truth))
    assert ari(truth, labels(con)) > 0.97


def test_flags_that_go_with_each_other_count_and_a_stray_one_does_not(con):
    random = np.random.default_rng(3)
    patterns = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 1, 1, 1, 0], [1, 0, 0, 0, 1, 1]])
    answers = patterns[random.integers(0, 3, 600)] ^ (random.random((600, 6)) < 0.1)
    create(con, "t", answers, "abcdef", coin=random.integers(0, 2, 600))
    assert muted(con) == ["coin"]


def test_a_category_spelled_out_as_flags_is_no_evidence_for_itself(con):
    region = np.random.default_rng(1).integers(0, 5, 2000)
    create(con, "t", blobs(2000)[0], **{f"region_{i}": 1 * (region == i) for i in range(4)})
    assert muted(con) == [f"region_{i}" for i in range(4)]


def test_whole_numbers_with_lumps_of_their_own_are_a_measure(con):
    points, truth = blobs(2400, [(0, 0), (9, 0), (0, 9), (9, 9)])
    create(con, "t", heat_idx=(2 * points[:, 0]).round().astype(int), wind=2 * points[:, 1])
    assert ari(truth, labels(con)) > 0.97


@pytest.mark.parametrize("seed", range(4))
def test_a_few_more_rows_change_no_scale(con, seed):
    """The flag's tie to the measures, and the ratio of their spreads, are both near their bars."""
    random = np.random.default_rng(seed)
    age, spend = random.normal(40, 5, 1040), random.lognormal(3, 0.92, 1040)
    flag = 1 * (random.normal(size=1040) + 0.06 * (age - 40) > 0)
    create(con, "rows", age=age, spend=spend, size=random.normal(500, 40, 1040), flag=flag)
    con.execute("CREATE VIEW t AS FROM rows LIMIT 1000; CREATE VIEW more AS FROM rows OFFSET 1000")
    con.execute("CREATE TABLE m AS FROM birch_fit('t', max_summaries := 200)")
    chosen = "SELECT [scales::VARCHAR, feature_types::VARCHAR, standardized::VARCHAR] FROM "
    assert value(con, chosen + "birch_update('m', 'more')") == value(con, chosen + "m")
