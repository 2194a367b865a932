"""cluster_validity and cluster_profile, against scikit-learn and SciPy."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import entropy
from sklearn import metrics
from sklearn.preprocessing import normalize
from sql_support import blobs, create, records, refused, rings, value

POINTS, TRUTH = blobs(900, spread=3.0)
LABELS = (POINTS[:, 0] > 6) + 2 * (POINTS[:, 1] > 5)


def validity(con, options="", source="t"):
    return dict(con.sql(f"SELECT metric, value FROM cluster_validity('{source}'{options})").fetchall())


def reference(points, labels, truth):
    table = metrics.cluster.contingency_matrix(labels, truth)
    centred = points - points.mean(axis=0)
    return {
        "sse": sum(np.sum(labels == c) * centred[labels == c].var(axis=0).sum() for c in set(labels)),
        "silhouette": metrics.silhouette_score(centred, labels),
        "correlation": np.corrcoef(pdist(centred), pdist(labels[:, None]) == 0)[0, 1],
        "davies_bouldin": metrics.davies_bouldin_score(centred, labels),
        "calinski_harabasz": metrics.calinski_harabasz_score(centred, labels),
        "entropy": np.average(entropy(table, base=2, axis=1), weights=table.sum(axis=1)),
        "purity": table.max(axis=1).sum() / table.sum(),
        "ari": metrics.adjusted_rand_score(truth, labels),
        "nmi": metrics.normalized_mutual_info_score(truth, labels),
    }


def agrees(found, expected):
    return {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize(
    ("stored", "options", "measured"),
    [
        (POINTS, "", POINTS),
        (POINTS + 1e7, "", POINTS),
        (POINTS * [1, 1000], "", POINTS / POINTS.std(axis=0)),
        (POINTS * [1, 1000], ", standardize := false", POINTS * [1, 1000]),
        (POINTS, ", metric := 'cosine'", normalize(POINTS)),
        (POINTS, ", features := ['b']", POINTS[:, 1:]),
    ],
    ids=["plain", "far", "units", "raw", "cosine", "one feature"],
)
def test_metrics_are_those_of_the_clustered_space(con, stored, options, measured):
    create(con, "t", stored, "ab", cluster_id=LABELS, kind=TRUTH)
    assert agrees(validity(con, f", truth := 'kind'{options}"), reference(measured, LABELS, TRUTH))


CODINGS = ["'c' || {}", "{} * 0.5", "{}::UBIGINT", "DATE '2020-01-01' + {}::INT", "[{}]", "{}::VARCHAR::BLOB"]


@pytest.mark.parametrize("coding", CODINGS)
def test_labels_and_classes_of_any_type(con, coding):
    create(con, "s", POINTS, l=LABELS, k=TRUTH)
    con.execute(f"CREATE TABLE t AS SELECT x, y, {coding.format('l')} AS l, {coding.format('k')} AS k FROM s")
    assert agrees(validity(con, ", label := 'l', truth := 'k'"), reference(POINTS, LABELS, TRUTH))
    sizes = con.sql("SELECT cluster_id, size FROM cluster_profile('t', label := 'l') ORDER BY 1").fetchall()
    assert [size for _, size in sizes] == np.bincount(LABELS).tolist()
    if "[" not in coding and "BLOB" not in coding:  # these come back as text
        assert sizes == con.sql("SELECT l, count(*) FROM t GROUP BY l ORDER BY l").fetchall()


def test_a_weight_of_three_acts_like_three_rows(con):
    weights = np.arange(900) % 4
    create(con, "t", POINTS, cluster_id=LABELS, kind=TRUTH, w=weights)
    expected = reference(*(np.repeat(each, weights, axis=0) for each in (POINTS, LABELS, TRUTH)))
    assert agrees(validity(con, ", truth := 'kind', weight := 'w'"), expected)


@pytest.mark.parametrize("kind", ["INTEGER", "DOUBLE", "DECIMAL(4, 1)", "VARCHAR"])
def test_noise_and_nulls_are_left_out_and_counted(con, kind):
    create(con, "s", POINTS, l=LABELS, kind=TRUTH)
    con.execute(
        "CREATE TABLE t AS SELECT if(rowid IN (30, 31), NULL, x) AS x, y, kind, "
        f"(CASE WHEN rowid < 20 THEN -1 WHEN rowid >= 30 THEN l END)::{kind} AS cluster_id FROM s"
    )
    counts = {"noise_rows": 20, "unlabelled_rows": 10, "skipped_rows": 2}
    assert agrees(
        validity(con, ", truth := 'kind'"), reference(POINTS[32:], LABELS[32:], TRUTH[32:]) | counts
    )
    assert value(con, "SELECT rows_used FROM cluster_validity('t') WHERE metric = 'sse'") == 868


@pytest.mark.parametrize(("rows", "label", "defined"), [(900, 0, {"sse"}), (900, -1, set()), (0, 0, set())])
def test_undefined_metrics_are_null(con, rows, label, defined):
    create(con, "t", POINTS[:rows], cluster_id=np.full(rows, label))
    found = validity(con)
    assert {name for name in found if found[name] is not None and not name.endswith("_rows")} == defined
    assert len(records(con, "FROM cluster_profile('t')")) == len(defined)


def test_only_dbcv_prefers_the_rings(con):
    points, truth = rings(2000, (1, 2))
    create(con, "t", points, ring_id=truth, half_id=(points[:, 0] > 0) * 1)
    right, wrong = validity(con, ", label := 'ring_id'"), validity(con, ", label := 'half_id'")
    assert right["dbcv"] > 0 > wrong["dbcv"]
    assert right["silhouette"] < wrong["silhouette"]


def test_a_large_table_is_sampled_for_pairwise_metrics_only(con):
    points, truth = blobs(14_000, spread=3.0)
    points[:30], truth[:30] = points[:30] + 100, 3
    create(con, "t", points, cluster_id=truth)
    found = {row["metric"]: row for row in records(con, "FROM cluster_validity('t')")}
    assert found["silhouette"]["rows_used"] < found["davies_bouldin"]["rows_used"] == 14_000
    assert found["silhouette"]["value"] == pytest.approx(metrics.silhouette_score(points, truth), abs=0.01)
    assert found["davies_bouldin"]["value"] == pytest.approx(metrics.davies_bouldin_score(points, truth))


def test_a_clustering_can_be_judged_in_the_same_query(con):
    points, truth = blobs(3000)
    create(con, "t", points, kind=truth.astype(str).astype(object) + "th")
    query = "WITH c AS (FROM birch_cluster('t', n_clusters := 3)) FROM cluster_validity('c', truth := 'kind')"
    assert value(con, f"SELECT value FROM ({query}) WHERE metric = 'ari'") == 1


def test_a_source_that_changes_between_scans_is_refused(con):
    create(con, "s", blobs(9000)[0], cluster_id=np.arange(9000) % 2)
    con.execute("CREATE SEQUENCE reads; CREATE VIEW t AS FROM s WHERE nextval('reads') < 12000")
    refused(con, "FROM cluster_validity('t')", "second scan")


def test_profiles(con):
    create(con, "t", POINTS, cluster_id=LABELS, kind=TRUTH)
    profiles = records(con, "FROM cluster_profile('t', truth := 'kind')")
    assert [profile["cluster_id"] for profile in profiles] == [0, 1, 2, 3]
    silhouettes = metrics.silhouette_samples(POINTS, LABELS)
    for profile in profiles:
        member = profile["cluster_id"] == LABELS
        rows, classes = POINTS[member], np.bincount(TRUTH[member])
        variance = rows.var(axis=0).sum()
        expected = {
            "size": len(rows),
            "share": member.mean(),
            "spread": variance**0.5,
            "sse": len(rows) * variance,
        }
        expected |= {"entropy": entropy(classes, base=2), "purity": classes.max() / len(rows)}
        assert agrees(profile, expected | {"silhouette": silhouettes[member].mean()})
        assert (profile["centroid"], profile["truth"]) == (
            pytest.approx(rows.mean(axis=0)),
            str(classes.argmax()),
        )


def test_a_profile_names_what_sets_a_cluster_apart(con):
    points, truth = blobs(2000, [(0, 0, 0), (0, -9, 0)])
    create(con, "t", points, cluster_id=truth)
    (found,) = value(con, "SELECT distinguishing FROM cluster_profile('t') WHERE cluster_id = 1")
    y = points[:, 1]
    assert found == {"feature": "y", "contrast": pytest.approx((y[truth == 1].mean() - y.mean()) / y.std())}


@pytest.mark.parametrize("function", ["cluster_validity", "cluster_profile"])
@pytest.mark.parametrize(
    ("options", "message"),
    [("", 'label names the column "cluster_id"'), (", label := 'x', truth := 'z'", '"z"')],
)
def test_a_missing_column_is_named(con, function, options, message):
    create(con, "t", POINTS)
    refused(con, f"FROM {function}('t'{options})", message)
