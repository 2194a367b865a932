"""A model is an ordinary row: it travels, it is checked, and it can be inspected."""

import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist
from sql_support import NULL, ari, blobs, column, create, labels, records, refused, rings, value

import dbcluster
from dbcluster.options import METHODS

DATA = Path(__file__).parent.parent / "data"
POINTS, TRUTH = blobs()


@pytest.fixture
def _fitted(con):
    create(con, "t", POINTS)
    con.execute("CREATE TABLE m AS FROM birch_fit('t', n_clusters := 3)")


fitted = pytest.mark.usefixtures("_fitted")


@pytest.mark.parametrize(
    "options", ["", ", 0.3", ", noise := true", ", method := 'ward', standardize := true"]
)
def test_cluster_is_fit_and_predict(con, options):
    create(con, "t", np.random.default_rng(0).normal(size=(20_000, 3)) ** 3 * [1, 1.5, 2])
    options += ", n_clusters := 7, max_summaries := 600"
    con.execute(f"CREATE TABLE m AS FROM birch_fit('t'{options})")
    assert np.array_equal(labels(con, "birch_predict('t', 'm')"), labels(con, f"birch_cluster('t'{options})"))


@fitted
def test_plain_columns(con):
    (model,) = records(con, "FROM m")
    expected = {"format_version": 2, "features": ["x", "y"], "n_rows": 600, "n_skipped": 0, "threshold": 0}
    expected |= {"max_summaries": 8000, "n_summaries": 600, "n_clusters": 3, "method": "chameleon"}
    assert {name: model[name] for name in expected} == expected
    assert 0.5 < model["cpcc"] <= 1


@fitted
def test_a_model_survives_another_process(con, tmp_path):
    con.execute(f"COPY m TO '{tmp_path}/m.parquet'; COPY t TO '{tmp_path}/t.parquet'")
    query = "COPY (FROM birch_predict('t.parquet', 'm.parquet')) TO 'out.parquet'"
    script = f"import dbcluster; dbcluster.connect().execute({query!r})"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert records(con, f"FROM '{tmp_path}/out.parquet'") == records(con, "FROM birch_predict('t', 'm')")


def test_a_model_survives_a_rollback_and_a_restart(tmp_path):
    with dbcluster.connect(tmp_path / "shop.duckdb") as con:
        create(con, "t", POINTS)
        con.execute("CREATE TABLE m AS FROM birch_fit('t', n_clusters := 3)")
        con.execute(
            "BEGIN; CREATE OR REPLACE TABLE m AS FROM birch_recluster('m', n_clusters := 1); ROLLBACK"
        )
    with dbcluster.connect(tmp_path / "shop.duckdb") as con:
        assert ari(TRUTH, labels(con, "birch_predict('t', 'm')")) == 1


@fitted
@pytest.mark.parametrize("frame", ["df", "pl", "to_arrow_table"])
def test_a_model_survives_a_data_frame(con, frame):
    con.register("frame", getattr(con.sql("FROM m"), frame)())
    assert ari(TRUTH, labels(con, "birch_predict('t', 'frame')")) == 1


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with dbcluster.connect() as connection:
        yield connection, tmp_path_factory.mktemp("models") / "m.parquet"


NUMBERS = st.one_of(st.none(), st.integers(-3, 3), st.floats(-1e12, 1e12), st.floats(width=32))
WORDS = st.sampled_from([None, "", "a", "A", "é", "NULL", '"', "a\0b"])


def _is_finite(number):
    return number is not None and np.isfinite(number)


@given(
    rows=st.lists(st.tuples(NUMBERS, NUMBERS, WORDS, WORDS), max_size=40),
    features=st.sampled_from(["['a', 'b']", "['a']", "['v']", "['c', 'a']", "['c']", "['b', 'v', 'c']"]),
    method=st.sampled_from(METHODS),
    options=st.sets(
        st.sampled_from(
            [
                "standardize := true",
                "max_summaries := 8",
                "group_by := 'g'",
                "n_clusters := 3",
                "noise := true",
            ]
        )
    ),
)
def test_any_model_survives_parquet(shared, rows, features, method, options):
    assume(rows or "group_by := 'g'" not in options)  # no groups, no models
    con, path = shared
    con.execute(
        "CREATE OR REPLACE TABLE t (a DOUBLE, b DOUBLE, c ENUM('a', 'A', 'é', 'NULL', '\"'), g VARCHAR)"
    )
    for row in rows:
        con.execute(
            "INSERT INTO t VALUES (?::DOUBLE, ?::DOUBLE, try_cast(? AS ENUM('a', 'é', 'NULL')), ?)", row
        )
    con.execute("CREATE OR REPLACE VIEW s AS SELECT *, [a, b] AS v FROM t")
    needed = [place for place, name in enumerate("ab") if f"'{name}'" in features or "'v'" in features]
    assume(not rows or any(all(_is_finite(row[place]) for place in needed) for row in rows))  # none is empty
    call = ", ".join(["'s'", f"features := {features}", f"method := '{method}'", *sorted(options)])
    con.execute(f"COPY (FROM birch_fit({call})) TO '{path}'")
    found = records(con, f"SELECT cluster_id, outlier_score FROM birch_predict('s', '{path}')")
    assert [row["cluster_id"] for row in found] == column(
        con, f"SELECT cluster_id FROM birch_cluster({call})"
    ).tolist()
    assert all(row["cluster_id"] is None or 0 <= row["outlier_score"] < np.inf for row in found)
    assert records(con, f"FROM birch_recluster('{path}')") == records(con, f"FROM '{path}'")


def test_a_stored_model_of_format_1(con):
    """Every release must open this file, so never write it anew. It has groups and each kind of feature.

    The rows hold the label of their nearest summary, found by brute force when the model was stored.
    """
    model, rows = f"'{DATA}/format_1_model.parquet'", f"'{DATA}/format_1_rows.parquet'"
    found = records(con, f"SELECT cluster_id, expected FROM birch_predict({rows}, {model})")
    assert [row["cluster_id"] for row in found] == [row["expected"] for row in found]
    assert {row["expected"] for row in found} == {0, 1, 2, None}
    assert value(con, f"SELECT sum(n_rows) FROM birch_update({model}, {rows})") == 659
    assert column(con, f"SELECT n_clusters FROM birch_recluster({model}, n_clusters := 2)").tolist() == [2, 2]


def test_a_stored_model_of_format_2(con):
    """Never write this file anew either. It has groups, a log scale, a category and noise.

    The rows hold the label of their nearest prototype, found by brute force when the model was stored.
    """
    model, rows = f"'{DATA}/format_2_model.parquet'", f"'{DATA}/format_2_rows.parquet'"
    found = records(con, f"SELECT cluster_id, expected FROM birch_predict({rows}, {model})")
    assert [row["cluster_id"] for row in found] == [row["expected"] for row in found]
    assert {row["expected"] for row in found} == {-1, 0, 1, 2}
    assert value(con, f"SELECT sum(n_rows) FROM birch_update({model}, {rows})") == 600 + len(found)
    assert column(con, f"SELECT n_clusters FROM birch_recluster({model}, n_clusters := 2)").tolist() == [2, 2]


def test_a_model_of_format_1_is_rewritten_with_its_labels_and_mixes_with_new_ones(con):
    model, rows = f"'{DATA}/format_1_model.parquet'", f"'{DATA}/format_1_rows.parquet'"
    con.execute(f"CREATE TABLE old AS SELECT 'mine' AS notes, * FROM {model}")
    con.execute(f"CREATE TABLE new AS FROM birch_merge({model})")
    one = f"FROM {model} LIMIT 1"
    con.execute(f"CREATE TABLE mixed AS ({one}) UNION ALL BY NAME (FROM new ANTI JOIN ({one}) USING (store))")
    assert column(con, "SELECT format_version FROM new").tolist() == [2, 2]
    assert sorted(column(con, "SELECT format_version FROM mixed")) == [1, 2]
    for name in "old", "new", "mixed":
        found = records(con, f"SELECT cluster_id, expected FROM birch_predict({rows}, '{name}')")
        assert [row["cluster_id"] for row in found] == [row["expected"] for row in found]
    refused(con, "FROM birch_merge('old')", '"notes".*Rename')


def test_new_rows_get_the_cluster_of_their_nearest_prototype(con):
    create(con, "t", rings(5000)[0] * [1, 1000], "ab")
    con.execute("CREATE TABLE m AS FROM birch_fit('t', max_summaries := 300, n_clusters := 9)")
    new = np.random.default_rng(1).normal(0, [3, 3000], (5000, 2))
    create(con, "new", new, "ab")
    scales, prototypes = con.sql("SELECT scales, prototypes FROM m").fetchall()[0]
    centroids, ids = (np.array([each[name] for each in prototypes]) for name in ("centroid", "cluster_id"))
    nearest = cdist(new / scales, centroids / scales).argmin(axis=1)
    assert np.array_equal(labels(con, "birch_predict('new', 'm')"), ids[nearest])


@fitted
@pytest.mark.parametrize(
    ("columns", "option"),
    [
        ("y, x", ""),
        ("'a' AS note, y AS Y, [1, 2] AS v, x AS X, {'a': 1} AS s, 5 AS z", ""),
        ("x::VARCHAR AS x, y::DECIMAL(9, 4) AS y", ""),
        ("x, y, 5 AS z", ", features := ['y', 'x']"),
    ],
)
def test_predict_matches_features_by_name(con, columns, option):
    con.execute(f"CREATE VIEW s AS SELECT {columns} FROM t")
    assert np.array_equal(
        labels(con, f"birch_predict('s', 'm'{option})"), labels(con, "birch_predict('t', 'm')")
    )


@fitted
@pytest.mark.parametrize(
    ("source", "model", "message"),
    [
        ("SELECT x FROM t", "FROM m", 'needs "y"'),
        ("SELECT x, [y] AS y FROM t", "FROM m", '"y" as a number'),
        ("SELECT x, 'tall' AS y FROM t", "FROM m", '"y"'),
        ("SELECT x, 1e300 AS y FROM t", "FROM m", '"y" holds'),
        ("SELECT *, 0 AS outlier_score FROM t", "FROM m", "already has"),
        ("FROM t", "FROM t", "is no model"),
        ("FROM m", "FROM t", "order of the arguments"),
        ("FROM t", "FROM m LIMIT 0", "no rows"),
        ("FROM t", "FROM m UNION ALL FROM m", "birch_merge"),
        ("FROM t", "SELECT * REPLACE (3 AS format_version) FROM m", "Upgrade"),
        ("FROM t", "SELECT 3 AS format_version", "Upgrade"),
        ("FROM t", "SELECT * EXCLUDE (scales) FROM m", 'lacks "scales"'),
        ("FROM t", "SELECT COLUMNS(*)::VARCHAR FROM m", "CSV"),
    ],
)
def test_predict_refuses(con, source, model, message):
    refused(con, f"WITH s AS ({source}), n AS ({model}) FROM birch_predict('s', 'n')", message)


@pytest.mark.parametrize("kind", ["DOUBLE[]", "DOUBLE[3]"])
def test_a_wrong_vector_length_is_refused(con, kind):
    create(con, "t", v=POINTS)
    query = (
        f"WITH m AS (FROM birch_fit('t')), s AS (SELECT [1, 2, 3]::{kind} AS v) FROM birch_predict('s', 'm')"
    )
    refused(con, query, '"v" has a vector of 3 elements where 2')


def in_each(name, **changes):
    changed = ", ".join(f"{field} := {to}" for field, to in changes.items())
    return f"[struct_update(e, {changed}) FOR e IN {name}] AS {name}"


DAMAGE = [
    *(f"{bad} AS scales" for bad in ("[1]", "[0, 1]", "[1, NULL]", "[1, 'nan'::DOUBLE]", "[1, 1e-300]")),
    *(f"{bad} AS features" for bad in ("['x']", "['x', 'X']", "['x', NULL]")),
    *(f"{bad} AS summaries" for bad in ("summaries[2:]", "summaries[:0]", "summaries[2:] || [NULL]", "[1]")),
    *(f"{bad} AS merges" for bad in ("merges[2:]", "list_reverse(merges)", "merges || merges")),
    *(in_each("summaries", centroid=bad) for bad in ("[1]", "NULL", "[1, NULL]", "[1, 1e300]")),
    *(in_each("summaries", n=bad) for bad in ("0", "-1", "NULL")),
    *(in_each("summaries", cluster_id=bad) for bad in ("-5", "2000000000", "NULL", "0.5::DOUBLE")),
    *(in_each("summaries", leaf=bad) for bad in ("-1", "1000000")),
    *(in_each("summaries", ssd=bad) for bad in ("[-1, 0]", "[1e308, 1e308]")),
    "9223372036854775807 AS n_rows",
    in_each("merges", left_node="1000000"),
    in_each("merges", height="NULL"),
    in_each("feature_types", kind="'picture'"),
    in_each("feature_types", width="NULL"),
    in_each("feature_types", levels="[1, NULL]"),
    "'dbscan' AS method",
    "'manhattan' AS metric",
    "-1 AS threshold",
    "0 AS format_version",
    "0 AS next_cluster_id",
    "['shop'] AS group_by",
    "[{'feature': 'x', 'value': 'a'}] AS vocabulary",
    "struct_update(options, max_summaries := 1) AS options",
]


def test_damaged_models_are_refused(shared):
    con, _ = shared
    create(con, "t", POINTS)
    con.execute("CREATE OR REPLACE TABLE m AS FROM birch_fit('t', max_summaries := 50)")
    needed = "format_version features group_by n_rows threshold method metric standardized next_cluster_id"
    needed += " options feature_types vocabulary scales summaries merges"
    nulls = [f"NULL AS {name}" for name in needed.split()]
    accepted = []
    for damage in DAMAGE + nulls:
        try:
            labels(con, f"(WITH d AS (SELECT * REPLACE ({damage}) FROM m) FROM birch_predict('t', 'd'))")
            accepted.append(damage)
        except duckdb.Error as error:
            accepted += [] if "model is damaged" in str(error) else [(damage, str(error))]
    assert accepted == []


def test_a_model_of_no_rows(con):
    create(con, "t", POINTS)
    con.execute("CREATE TABLE m AS WITH none AS (FROM t LIMIT 0) FROM birch_fit('none')")
    assert records(con, "SELECT n_rows, n_clusters, cpcc FROM m") == [
        {"n_rows": 0, "n_clusters": 0, "cpcc": None}
    ]
    assert set(labels(con, "birch_predict('t', 'm')")) == {NULL}
    for function in "birch_summaries", "birch_dendrogram", "birch_sse_curve":
        assert records(con, f"FROM {function}('m')") == []
    con.execute("CREATE TABLE grown AS FROM birch_update('m', 't')")
    assert np.array_equal(labels(con, "birch_predict('t', 'grown')"), labels(con))


@fitted
def test_own_columns_travel_with_a_model(con):
    con.execute(
        "CREATE TABLE n AS SELECT 'v1' AS name, DATE '2020-01-02' AS day, ['a'] AS notes, 1.50 AS price, * "
        "FROM m"
    )
    for call in "birch_update('n', 't')", "birch_recluster('n')", "birch_merge('n')", "birch_sse_curve('n')":
        assert records(con, f"SELECT DISTINCT name, day, price FROM {call}") == records(
            con, "SELECT name, day, price FROM n"
        )


@pytest.mark.parametrize(
    "change", ["n_clusters := 5", "method := 'ward'", "n_clusters := NULL", "noise := true"]
)
def test_recluster_equals_a_fit_with_that_option(con, change):
    create(con, "t", blobs(5000)[0])
    kept = "max_summaries := 300" + ("" if "n_clusters" in change else ", n_clusters := 2")
    con.execute(f"CREATE TABLE direct AS FROM birch_fit('t', {kept}, {change})")
    con.execute("CREATE TABLE m AS FROM birch_fit('t', max_summaries := 300, n_clusters := 2); DROP TABLE t")
    assert records(con, f"FROM birch_recluster('m', {change})") == records(con, "FROM direct")


def test_summaries_describe_their_rows(con):
    points, truth = blobs(300, [(0, 0), (1000, 0), (0, 1000)])
    create(con, "t", points)
    for summary in records(con, "WITH m AS (FROM birch_fit('t', 100)) FROM birch_summaries('m')"):
        rows = points[truth == truth[cdist([summary["centroid"]], points).argmin()]]
        assert (summary["n"], summary["centroid"]) == (100, pytest.approx(rows.mean(axis=0)))
        assert summary["radius"] == pytest.approx(np.sqrt(rows.var(axis=0).sum()))
        assert summary["diameter"] == pytest.approx(np.sqrt(np.mean(pdist(rows) ** 2)))


@pytest.mark.parametrize("method", ["chameleon", "average"])
def test_the_dendrogram_is_a_linkage_matrix_that_explains_the_sse_curve(con, method):
    create(con, "t", POINTS)
    con.execute(f"CREATE TABLE m AS FROM birch_fit('t', method := '{method}')")
    merges = con.sql(
        "SELECT left_node, right_node, height, n_leaves FROM birch_dendrogram('m') ORDER BY step"
    )
    linkage = np.array(merges.fetchall(), float)
    assert hierarchy.is_valid_linkage(linkage, throw=True)
    leaf = column(con, "SELECT leaf FROM birch_summaries('m')")
    points = column(con, "SELECT centroid FROM birch_summaries('m')")  # each row is a summary
    curve = dict(con.sql("SELECT n_clusters, sse FROM birch_sse_curve('m')").fetchall())
    linkage[:, 2] = np.arange(len(linkage))  # so that tied heights are cut in the order of the merges
    for k in 1, 3, 10:
        cut = hierarchy.fcluster(linkage, k, "maxclust")[leaf]
        assert curve[k] == pytest.approx(
            sum(np.sum(cut == c) * points[cut == c].var(axis=0).sum() for c in set(cut))
        )


def test_cpcc_matches_scipy(con):
    create(con, "t", POINTS)
    expected = hierarchy.cophenet(hierarchy.linkage(POINTS, "average"), pdist(POINTS))[0]
    assert value(con, "SELECT cpcc FROM birch_fit('t', method := 'average')") == pytest.approx(
        expected, abs=1e-6
    )
