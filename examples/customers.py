"""Segment the customers of an online music shop by recency, frequency and spend.

    pip install ".[examples]"
    python examples/customers.py

The purchase log is CDNOW's, published by Peter Fader and Bruce Hardie, through the lifetimes package.
"""

from importlib.resources import files

import pandas as pd
from duckdb import DuckDBPyConnection

import dbcluster

SEGMENT = """
CREATE TABLE customers AS
SELECT customer_id,
       DATE '1998-07-01' - max(strptime(date::VARCHAR, '%Y%m%d'))::DATE AS recency,
       count(*) AS frequency,
       sum(dollar_value) AS spend
FROM purchases GROUP BY customer_id;

CREATE TABLE model AS FROM birch_fit('customers', n_clusters := 5);
CREATE TABLE segments AS FROM birch_predict('customers', 'model');
"""

PROFILES = """
SELECT name, profile.size::BIGINT AS customers, round(centroid[1]) AS recency,
       round(centroid[2], 1) AS frequency, round(centroid[3]) AS spend
FROM cluster_profile('segments') AS profile JOIN cluster_explain('segments') USING (cluster_id)
ORDER BY spend DESC
"""


def segment(con: DuckDBPyConnection) -> None:
    with (files("lifetimes") / "datasets" / "CDNOW_master.txt").open() as log:
        con.register("purchases", pd.read_csv(log, sep=r"\s+"))
    con.execute(SEGMENT)
    for (note,) in con.sql("SELECT unnest(notes) FROM model").fetchall():
        print(note)
    con.sql(PROFILES).show(max_width=120)


if __name__ == "__main__":
    with dbcluster.connect() as con:
        segment(con)
