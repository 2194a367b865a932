"""Each recipe in sql/ runs, and shows what it says it shows."""

from pathlib import Path

import pytest
from sql_support import records, value

RECIPES = Path(__file__).parent.parent.parent / "sql"


def run(con, name):
    return records(con, (RECIPES / f"{name}.sql").read_text())


def test_segment_customers(con):
    segments = run(con, "segment_customers")
    assert len(segments) == 5
    assert max(each["share"] for each in segments) < 0.5
    assert sum(each["customers"] for each in segments) == value(
        con, "SELECT count(DISTINCT customer_id) FROM orders"
    )
    total = sum(each["customers"] * each["spend"] for each in segments)
    assert total == pytest.approx(value(con, "SELECT sum(amount) FROM orders"), rel=0.01)
    assert "high" in segments[0]["name"]


def test_choose_k(con):
    cuts = run(con, "choose_k")
    assert [cut["n_clusters"] for cut in cuts] == [2, 3, 4, 5, 6]
    assert max(cuts, key=lambda cut: cut["silhouette"])["n_clusters"] == 4


def test_score_anomalies(con):
    worst = run(con, "score_anomalies")
    assert {row["reading_id"] for row in worst[:2]} == {9001, 9002}
    assert worst[1]["outlier_score"] > 2 * worst[2]["outlier_score"]


def test_update_nightly(con):
    found = [(row["day"].day, row["cluster_id"], row["x"]) for row in run(con, "update_nightly")]
    first_day = [place[1:] for place in found if place[0] == 1]
    assert [place[1:] for place in found if place[0] == 2] == [*first_day, (2, pytest.approx(20))]
    (night,) = [
        each for each in (RECIPES / "update_nightly.sql").read_text().split(";") if "Each night" in each
    ]
    con.execute(night)
    assert value(con, "SELECT n_rows FROM trip_model") == 6000


def test_name_topics(con):
    topics = [set(topic["topic"].split(", ")) for topic in run(con, "name_topics")]
    assert sorted(map(sorted, topics)) == [
        ["charged", "invoice", "refund"],
        ["courier", "late", "parcel"],
        ["locked", "login", "password"],
    ]


def test_every_recipe_has_a_test():
    assert all(f"test_{path.stem}" in globals() for path in RECIPES.glob("*.sql"))
