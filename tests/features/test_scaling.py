"""The default scaling: different units are standardized, coordinates are not, and flags slice nothing."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sql_support import ari, blobs, create, labels, refused, rings, value

SIZES = [450, 30_000]


def standardized(con, options=""):
    return value(con, f"SELECT standardized FROM birch_fit('t', max_summaries := 100{options})")


def customers(rows):
    """Neither column alone tells the segments apart."""
    points, truth = blobs(rows, [(28, 40e3), (62, 40e3), (45, 110e3), (75, 110e3)], (3, 6e3))
    return points.round(), truth


@pytest.mark.parametrize("rows", SIZES)
@pytest.mark.parametrize("form", ["plain", "sorted", "sentinels", "rounded", "tens"])
def test_age_counts_beside_income(con, rows, form):
    points, truth = customers(rows)
    if form == "sorted":
        points, truth = points[np.argsort(points[:, 1])], truth[np.argsort(points[:, 1])]
    points[:, 1] = {"rounded": points[:, 1].round(-3), "tens": points[:, 1] / 10}.get(form, points[:, 1])
    if form == "sentinels":
        points[:2, 0], points[2:4, 1] = 999999, -99999999
    create(con, "t", points, ["age", "income"])
    assert standardized(con)
    assert ari(truth[4:], labels(con)[4:]) > 0.97


def row_of_blobs(rows, count, step):
    return blobs(rows, [(step * i, 0) for i in range(count)])


def row_of_rings(rows, count, step):
    points, truth = rings(rows, [1] * count)
    return points + truth[:, None] * [step, 0], truth


@pytest.mark.parametrize("rows", [3000, 30_000])
@pytest.mark.parametrize(
    ("shape", "count", "step"),
    [
        (row_of_blobs, 2, 100),
        (row_of_blobs, 5, 8),
        (row_of_blobs, 12, 7),
        (row_of_blobs, 30, 10),
        (row_of_rings, 3, 20),
        (row_of_rings, 12, 2.6),
    ],
)
def test_groups_strung_along_one_axis_are_not_distorted(con, rows, shape, count, step):
    points, truth = shape(rows, count, step)
    create(con, "t", points, "ab")
    assert not standardized(con)
    assert ari(truth, labels(con)) > 0.97


def test_a_handful_of_rows_along_one_axis_is_not_distorted(con):
    create(con, "t", row_of_blobs(9, 3, 100)[0], "ab")
    assert not standardized(con)


NAMES = [["x", "y"], ["x0", "x1"], ["pc1", "pc2"], ["price", "weight_kg"], ["elevation", "lat"]]


@pytest.mark.parametrize("names", NAMES)
def test_names_do_not_decide_the_scales(con, names):
    create(con, "t", customers(2000)[0], names)
    assert standardized(con)
    along = np.random.default_rng(0).uniform(0, 150, 4000)
    create(con, "t", np.c_[along, np.sin(along) + np.arange(4000) % 2], names)
    assert not standardized(con)


def test_a_longitude_and_its_latitude_share_a_unit(con):
    create(con, "t", np.random.default_rng(0).random((2000, 2)) * [40, 1], ["pickup_lon", "pickupLat"])
    assert not standardized(con, ", metric := 'euclidean'")


@pytest.mark.parametrize("columns", [15, 16, 23, 24, 60])
def test_any_number_of_columns_in_different_units_is_standardized(con, columns):
    points = blobs(600, np.random.default_rng(0).uniform(5, 25, (3, columns)))[0]
    create(con, "t", points * 10.0 ** (np.arange(columns) % 4), [f"x{i}" for i in range(columns)])
    assert standardized(con)


@pytest.mark.parametrize("kind", ["pixels", "components"])
def test_columns_of_one_family_keep_their_proportions(con, kind):
    points = load_digits().data
    if kind == "components":
        points = PCA(50, svd_solver="full").fit_transform(points)
    create(con, "t", points, [f"c{chr(0x3B1 + i % 20)}{i // 20}" for i in range(64)])
    assert not standardized(con)


def test_coordinates_beside_another_unit_keep_their_shape(con):
    points = np.random.default_rng(0).random((2000, 3)) * [5, 1, 1e5]
    create(con, "t", points, ["lon", "lat", "price"])
    lon, lat, price = value(con, "SELECT scales FROM birch_fit('t', max_summaries := 100)")
    assert lon == lat
    assert price == pytest.approx(points[:, 2].std())


def test_the_unused_axes_of_an_embedding_are_not_amplified(con):
    points, truth = rings(3000)
    create(
        con,
        "t",
        np.c_[points, np.random.default_rng(1).normal(0, 0.02, (3000, 6))],
        [f"f{i}" for i in range(8)],
    )
    assert not standardized(con)
    assert ari(truth, labels(con)) > 0.97


def test_weights_count_in_the_choice_of_scales(con):
    """Only the weights show that members spend more."""
    spend, member = np.tile(np.linspace(0, 1000, 200), 2), np.repeat([0, 1], 200)
    weights = np.where((spend > 500) == member, 9, 1)
    create(con, "t", spend=spend, member=member, w=weights)
    create(con, "repeated", spend=spend.repeat(weights), member=member.repeat(weights))
    scales = value(con, "SELECT scales FROM birch_fit('t', weight := 'w')")
    assert scales == pytest.approx(value(con, "SELECT scales FROM birch_fit('repeated')"))
    assert scales[1] == pytest.approx(0.5)


def test_a_sentinel_in_a_rating_does_not_let_it_slice(con):
    points, truth = blobs(3000)
    rating = np.random.default_rng(1).integers(1, 6, 3000)
    rating[:5] = 999
    create(con, "t", points, rating=rating)
    assert ari(truth[5:], labels(con)[5:]) > 0.97


def test_a_vector_is_not_standardized_unless_asked(con):
    points = customers(300)[0]
    create(con, "t", v=points)
    assert not standardized(con)
    scales = value(con, "SELECT scales FROM birch_fit('t', standardize := true)")
    assert scales == pytest.approx(points.std(axis=0))


@pytest.mark.parametrize("rows", SIZES)
def test_centroids_are_in_the_original_units(con, rows):
    points = customers(rows)[0]
    create(con, "t", points, ["age", "income"])
    con.execute("CREATE TABLE m AS FROM birch_fit('t', max_summaries := 200)")
    assert value(con, "SELECT scales FROM m") == pytest.approx(points.std(axis=0))
    mean = value(con, "SELECT sum(n * centroid[2]) / sum(n) FROM birch_summaries('m')")
    assert mean == pytest.approx(points[:, 1].mean())


def test_a_threshold_needs_a_choice_between_units(con):
    points, truth = customers(900)
    create(con, "t", points, ["age", "income"])
    refused(con, "FROM birch_cluster('t', 0.1)", '"age" and "income".*standardize := true')
    assert ari(truth, labels(con, "birch_cluster('t', 0.1, standardize := true)")) > 0.97
    assert not standardized(con, ", threshold := 500, standardize := false")


def test_a_threshold_needs_no_choice_for_sorted_coordinates(con):
    points, truth = rings(200_000)
    order = np.argsort(points[:, 0])
    create(con, "t", points[order], "ab")
    assert ari(truth[order], labels(con, "birch_cluster('t', 0.1)")) > 0.97


UNRELATED = {
    "flag": lambda random, rows: random.integers(0, 2, rows),
    "rare flag": lambda random, rows: (random.random(rows) < 0.1) * 1,
    "rating": lambda random, rows: random.choice([1, 2, 3, 4, 5], rows, p=[0.1, 0.05, 0.15, 0.3, 0.4]),
    "half stars": lambda random, rows: random.integers(1, 11, rows) / 2,
    "year": lambda random, rows: np.sort(random.integers(2007, 2010, rows)),
    "many years": lambda random, rows: random.integers(2000, 2025, rows),
    "hour": lambda random, rows: random.integers(0, 24, rows),
    "census year": lambda random, rows: random.choice([1990, 2010, 2011, 2020], rows),
}


@pytest.mark.parametrize("extra", UNRELATED)
@pytest.mark.parametrize(
    ("rows", "units", "options"),
    [
        (450, (1, 1), ""),
        (9000, (0.01, 0.01), ""),
        (9000, (1, 1e4), ""),
        (900, (1, 1), ", standardize := true"),
    ],
)
def test_an_unrelated_column_of_few_values_slices_nothing(con, extra, rows, units, options):
    points, truth = blobs(rows)
    create(con, "t", points * units, "ab", extra=UNRELATED[extra](np.random.default_rng(1), rows))
    assert ari(truth, labels(con, f"birch_cluster('t'{options})")) > 0.97


@pytest.mark.parametrize("twins", [False, True])
def test_several_unrelated_columns_slice_nothing(con, twins):
    points, truth = rings(9000)
    random = np.random.default_rng(1)
    extras = {name: draw(random, 9000) for name, draw in UNRELATED.items()}
    if twins:
        extras = {"is_male": extras["flag"], "is_female": 1 - extras["flag"]}
    create(con, "t", points, **extras)
    assert ari(truth, labels(con)) > 0.97


def test_a_flag_that_goes_with_the_other_columns_counts(con):
    points, truth = blobs(2000, [(0, 0), (2, 0)])
    create(con, "t", points * 1000, "ab", member=truth)
    assert ari(truth, labels(con)) > 0.97


@pytest.mark.parametrize("rounded", ["count", "both coordinates"])
def test_rounded_columns_that_matter_do_not_part_the_clusters_into_layers(con, rounded):
    points, truth = blobs(30_000)
    random = np.random.default_rng(1)
    if rounded == "count":
        create(con, "t", points / 10, children=random.normal(1 + 1.5 * truth, 0.8).round().clip(0, 5))
    else:
        create(con, "t", points.round(), z=random.normal(size=30_000))
    assert ari(truth, labels(con)) > 0.97


def test_ratings_alone_are_features(con):
    points, truth = blobs(3000, [(1.5,) * 6, (4.5,) * 6, (1.5, 4.5) * 3], 0.5)
    create(con, "t", points.round().clip(1, 5).astype(int), "abcdef")
    assert ari(truth, labels(con, "birch_cluster('t', n_clusters := 3)")) > 0.97


@pytest.mark.parametrize(
    "draw",
    [
        lambda random: random.lognormal(10, 1, 5000),
        lambda random: random.pareto(1.5, 5000) * 1e4,
        lambda random: random.exponential(500, 5000) * (random.random(5000) < 0.3),
        lambda random: random.choice([0, 1000, 2000, 5000], 5000) + random.normal(0, 100, 5000),
        lambda random: random.uniform(20, 120, 5000).round() * 1000,
    ],
    ids=["log-normal", "heavy tail", "mostly zero", "tiers", "rounded"],
)
def test_amounts_of_any_distribution_differ_from_age(con, draw):
    random = np.random.default_rng(0)
    create(con, "t", age=random.integers(18, 80, 5000) / 3, amount=draw(random))
    assert standardized(con)
