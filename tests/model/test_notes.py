"""A model says what was decided."""

import numpy as np
import pytest
from sql_support import blobs, create, value


@pytest.fixture(autouse=True)
def _fitted(con):
    (points, truth), random = blobs(3000), np.random.default_rng(0)
    points[:7, 0] = np.nan
    create(
        con,
        "t",
        points,
        user_id=truth,
        ticket=random.permutation(3000),
        unused=np.full(3000, np.nan),
        town=["Oslo"] * 3000,
        spend=10.0 ** (truth + 1) * random.lognormal(0, 0.3, 3000),
        coin=random.integers(0, 2, 3000),
    )
    con.execute("CREATE TABLE m AS FROM birch_fit('t', 0.01, max_summaries := 100, standardize := true)")


def test_each_decision_has_a_sentence(con):
    assert value(con, "SELECT notes FROM birch_fit('t')")[:8] == [
        'Left out "user_id": the name is that of a key or a code.',
        'Left out "town": only numbers are features by default.',
        'Left out "ticket": the values are running numbers.',
        'Left out "unused": there is no value.',
        'Compared "spend" by ratio, on a log scale: the values span orders of magnitude.',
        'Standardized "x", "y", "spend", to a scale of one standard deviation: they are in different units.',
        'Muted "coin": unrelated to the structure in the other features.',
        "Skipped 7 of 3,000 rows. Values are missing from \"x\" in 7. Set missing to 'use' to keep them.",
    ]


def test_a_threshold_that_the_budget_raised_is_noted(con):
    raised = f"raised the threshold from 0.01 to {value(con, 'SELECT threshold FROM m'):.3g}."
    assert any(note.endswith(raised) for note in value(con, "SELECT notes FROM m"))
    roomy = value(con, "SELECT notes FROM birch_fit('t', 0.5, standardize := true)")
    assert not any("threshold" in note for note in roomy)


@pytest.mark.parametrize(
    ("made", "lacking"),
    [("birch_recluster('m')", 7), ("birch_update('m', 't')", 14), ("birch_merge('two')", 14)],
)
def test_notes_outlast_the_fit(con, made, lacking):
    con.execute("CREATE TABLE two AS FROM m UNION ALL FROM m")
    notes = " ".join(value(con, f"SELECT notes FROM {made}"))
    assert all(part in notes for part in ('Left out "ticket"', 'Muted "coin"', f'"x" in {lacking}.'))
