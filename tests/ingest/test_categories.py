"""Text and ENUM features."""

import numpy as np
import pytest
from sql_support import NULL, ari, blobs, column, create, labels, records, refused, value

QUESTIONS = [f"q{i}" for i in range(10)]


def survey(con, rows, classes=4, noise=0.25, seed=0):
    """Each class has a usual answer to each question, and otherwise any of five."""
    random = np.random.default_rng(seed)
    usual = np.array([random.permutation(5)[:classes] for _ in QUESTIONS]).T
    truth = random.integers(0, classes, rows)
    answers = np.where(random.random((rows, 10)) < noise, random.integers(0, 5, (rows, 10)), usual[truth])
    create(con, "t", np.array(list("abcde"))[answers], QUESTIONS)
    return truth


@pytest.mark.parametrize("method", ["chameleon", "rock"])
@pytest.mark.parametrize(("rows", "noise"), [(5000, 0.15), (5000, 0.35), (60_000, 0.25)])
def test_latent_classes_are_recovered(con, method, rows, noise):
    truth = survey(con, rows, noise=noise)
    assert ari(truth, labels(con, f"birch_cluster('t', features := {QUESTIONS}, method := '{method}')")) > 0.9


@pytest.mark.parametrize("kind", ["VARCHAR", "ENUM('c', 'b', 'a')"])
def test_summaries_hold_frequencies_and_null_is_a_category(con, kind):
    con.execute(
        f"CREATE TABLE t AS SELECT ['b', 'a', 'a', NULL][i % 4 + 1]::{kind} AS c FROM range(400) r(i)"
    )
    (model,) = records(con, "FROM birch_fit('t', 100, features := ['c'])")
    assert [word["value"] for word in model["vocabulary"]] == ["a", "b", None]
    assert model["summaries"][0]["centroid"] == pytest.approx([0.5, 0.25, 0.25])
    found = labels(con, "birch_cluster('t', features := ['c'], n_clusters := 3)")
    assert ari(np.tile([0, 1, 1, 2], 100), found) == 1


@pytest.mark.parametrize("values", [2, 20])
@pytest.mark.parametrize("unit", [1, 1e4])
def test_a_category_weighs_about_as_much_as_a_number(con, values, unit):
    random = np.random.default_rng(0)
    word = random.integers(0, values, 2000)
    create(
        con, "t", x=random.normal(word, 1) * unit, c=[f"v{i}" for i in word], cluster_id=np.zeros(2000, int)
    )
    total = "SELECT value FROM cluster_validity('t', features := {}{}) WHERE metric = 'sse'"
    for option in "", ", standardize := true":
        assert (
            1.4 < value(con, total.format(["x", "c"], option)) / value(con, total.format(["x"], option)) < 2.1
        )


def test_a_category_tells_apart_what_numbers_cannot(con):
    points, truth = blobs(3000, [(0, 0), (1, 0), (12, 0)])
    create(con, "t", points, c=np.array(["a", "b", "b"])[truth])
    assert ari(truth, labels(con, "birch_cluster('t', features := ['x', 'y', 'c'])")) > 0.97


def test_a_new_value_is_equally_far_from_all_known_ones(con):
    """The words would put the first row with the heavy cluster, if a new one leant to the common one."""
    points, truth = blobs(2000, [(0, 0), (0, 0), (0, 0), (10, 0)])
    create(con, "t", points, c=np.where(truth < 3, "common", "rare"))
    con.execute("CREATE TABLE m AS FROM birch_fit('t', features := ['x', 'y', 'c'], n_clusters := 2)")
    create(con, "new", x=[6.5, 3.5, 0, 0, 0, 0], y=[0] * 6, c=["new", "new", "new", "other", None, "common"])
    found = con.sql("FROM birch_predict('new', 'm')").fetchnumpy()
    assert found["cluster_id"].tolist() == [1, 0, 0, 0, 0, 0]
    new, other, null, known = found["outlier_score"][2:]
    assert new == pytest.approx(other) == pytest.approx(null)
    assert new > known


@pytest.mark.parametrize("rows", [300, 100_000])
def test_values_that_come_late_join_the_vocabulary(con, rows):
    con.execute(f"CREATE TABLE t AS SELECT 'v' || (5 - i * 5 // {rows}) AS c FROM range({rows}) r(i)")
    found = labels(con, "birch_cluster('t', features := ['c'], n_clusters := 5)")
    assert ari(np.arange(rows) * 5 // rows, found) == 1


@pytest.mark.parametrize(
    "call", ["birch_update('a', 'new')", "(WITH p AS (FROM a UNION ALL FROM b) FROM birch_merge('p'))"]
)
def test_updates_and_merges_unite_the_vocabularies(con, call):
    create(con, "old", c=["b", "d"] * 50, x=[0, 10] * 50)
    create(con, "new", c=["a", "d", "d", None] * 10, x=[20, 10, 10, 30] * 10)
    for model, source in ("a", "old"), ("b", "new"):
        con.execute(f"CREATE TABLE {model} AS FROM birch_fit('{source}', features := ['c', 'x'])")
    (model,) = records(con, f"FROM {call}")
    assert [word["value"] for word in model["vocabulary"]] == ["a", "b", "d", None]
    assert sorted((s["centroid"], s["n"]) for s in model["summaries"]) == [
        ([0, 0, 1, 0, 0], 50),
        ([10, 0, 0, 1, 0], 70),
        ([20, 1, 0, 0, 0], 10),
        ([30, 0, 0, 0, 1], 10),
    ]


@pytest.mark.parametrize(("kind", "expected"), [("VARCHAR", "number"), ("ENUM('0', '1', '2')", "category")])
def test_digits_are_numbers_unless_cast_to_an_enum(con, kind, expected):
    con.execute(f"CREATE TABLE t AS SELECT (i % 3)::VARCHAR::{kind} AS c FROM range(90) r(i)")
    con.execute("CREATE TABLE m AS FROM birch_fit('t', features := ['c'], n_clusters := 3)")
    assert value(con, "SELECT feature_types[1].kind FROM m") == expected
    con.execute("CREATE TABLE s AS SELECT c::VARCHAR::INT AS c FROM t")
    assert ari(np.arange(90) % 3, labels(con, "birch_predict('s', 'm')")) == 1


@pytest.mark.parametrize(
    "words", [["none", "low", "unknown"], ["1", "2", "3+"], ["none", "none", "1", "many"]]
)
def test_words_that_can_mean_missing_are_categories_among_words(con, words):
    create(con, "t", c=words * 100)
    found = labels(con, "birch_cluster('t', features := ['c'], n_clusters := 3)")
    assert (NULL in found, ari(words * 100, found)) == (False, 1)


def test_profiles_show_the_most_common_values(con):
    create(con, "t", c=[*"aaaabbbcc", None, *"dddddddddd"], cluster_id=[0] * 10 + [1] * 10)
    first, second = column(con, "SELECT {'v': common_values} FROM cluster_profile('t', features := ['c'])")
    assert [(each["value"], round(each["share"], 9)) for each in first["v"]] == [
        ("a", 0.4),
        ("b", 0.3),
        ("c", 0.2),
    ]
    assert second["v"] == [{"feature": "c", "value": "d", "share": 1}]


@pytest.mark.parametrize(
    ("rows", "word", "option", "message"),
    [
        (200, "'n' || i", "", '"c" has 200 different values'),
        (200_000, "'n' || i", "", '"c" has over 1,000'),
        (200, "'n' || i % 2", ", metric := 'cosine'", '"c" is text'),
        (200_000, "if(i < 100000, i::VARCHAR, 'word')", "", '"c" is read as numbers'),
    ],
)
def test_refusals_name_the_column(con, rows, word, option, message):
    con.execute(f"CREATE TABLE t AS SELECT {word} AS c, i AS x FROM range({rows}) r(i)")
    refused(con, f"FROM birch_cluster('t', features := ['x', 'c']{option})", message)
