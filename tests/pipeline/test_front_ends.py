"""SQL, the batch job and the estimator give the same features, scales and labels on awkward tables."""

import numpy as np
import pyarrow as pa
import pytest
from sql_support import blobs, create, records

import dbcluster

WORD = "['low', 'mid', 'top'][truth + 1]"
TABLES = {
    "units and keys": ("n AS customer_id, n::DOUBLE AS user_id, 40 + x AS age, 1000 * y AS income", None),
    "gaps": ("if(n % 9 = 0, NULL, x) AS a, if(n % 11 = 0, 'nan'::DOUBLE, y) AS b, 'note' AS c", None),
    "numbers in text": ("if(n % 7 = 0, 'NA', '$' || x::DECIMAL(9, 2)) AS a, y, '0' || n AS article", None),
    "only text": ("replace(x::DECIMAL(9, 2)::VARCHAR, '.', ',') AS a, printf('(%.2f)', y + 9) AS b", None),
    "late text": ("x, if(n < 70000, NULL, y::DECIMAL(9, 1)::VARCHAR) AS late", None),
    "narrow types": ("x::FLOAT AS a, (5 * y)::TINYINT AS b, (n % 2)::UTINYINT AS flag", None),
    "decimals": ("x::DECIMAL(9, 2) AS a, y::DECIMAL(30, 1) AS b, (9 * x)::HUGEINT AS c", None),
    "a list": ("n AS price, if(n % 5 = 0, NULL, [x, y]) AS v, 'text' AS c", None),
    "an array of integers": ("[9 * x, 9 * y]::SMALLINT[2] AS v", None),
    "categories": (f"x, {WORD} AS a, ({WORD})::ENUM('top', 'low', 'mid') AS b", ["x", "a", "b"]),
    "times": (
        "DATE '2020-01-01' + (30 * x)::INT AS a, to_timestamp(9000 * y) AS b, x > 5 AS c",
        ["a", "b", "c"],
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_front_ends_agree(name):
    columns, features = TABLES[name]
    points, truth = blobs(80_000)
    options = {"features": features, "n_clusters": 4, "max_summaries": 100}
    arguments = f"'t', features := {features or 'NULL'}, n_clusters := 4, max_summaries := 100"
    with dbcluster.connect() as con:
        create(con, "base", points, n=np.arange(len(points)), truth=truth)
        con.execute(f"CREATE TABLE t AS SELECT {columns} FROM base")
        dbcluster.label(con, "t", "job", **options)
        estimator = dbcluster.BirchChameleon(**options).fit(pa.table(con.table("t")))
        con.register("estimated", estimator.to_arrow())

        chosen = "SELECT features, feature_types, vocabulary, n_rows, n_skipped, scales FROM "
        (expected,) = records(con, f"{chosen} birch_fit({arguments})")
        expected["scales"] = pytest.approx(expected["scales"], rel=1e-9)
        assert records(con, chosen + "job_model") == [expected]
        assert records(con, chosen + "estimated") == [expected]
        for labelled in "job", f"birch_cluster({arguments})":
            found = con.sql(f"SELECT coalesce(cluster_id, -2) AS label FROM {labelled}").fetchnumpy()
            assert np.array_equal(found["label"], estimator.labels_)
