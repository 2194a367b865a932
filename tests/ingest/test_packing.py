"""Chunks that are packed as they arrive give the model that the same rows give as an array."""

import numpy as np
from sql_support import NULL, blobs, create, labels

import dbcluster


def test_uneven_chunks_of_mixed_types_with_gaps(con):
    create(con, "base", blobs(400_000)[0], n=np.arange(400_000))
    con.execute("""
        CREATE VIEW t AS
        SELECT if(n % 97 = 0, NULL, x) AS a, y::FLOAT AS b, (9 * x)::INT AS c, (9 * y)::BIGINT AS d
        FROM base WHERE hash(n) % 10 > 0""")
    estimator = dbcluster.BirchChameleon(n_clusters=4, max_summaries=100).fit(con.table("t").to_arrow_table())
    found = labels(con, "birch_cluster('t', n_clusters := 4, max_summaries := 100)")
    np.testing.assert_array_equal(np.where(found == NULL, -2, found), estimator.labels_)
    con.execute("CREATE TABLE model AS FROM birch_fit('t', n_clusters := 4, max_summaries := 100)")
    weights = con.sql("SELECT n FROM birch_summaries('model')").fetchnumpy()["n"]
    np.testing.assert_array_equal(weights, estimator.model_.digest.summaries.weight)
