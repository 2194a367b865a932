"""Seeded tables, and short ways to read a query's answer."""

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import adjusted_rand_score as ari

import dbcluster

__all__ = ["NULL", "ari", "blobs", "column", "create", "labels", "records", "refused", "rings", "value"]

NULL = -99  # a NULL label in an array
TRIANGLE = ((0, 0), (12, 0), (6, 10))


def blobs(rows=600, centres=TRIANGLE, spread=1.0, seed=0):
    """Points and their true classes, in random order."""
    random = np.random.default_rng(seed)
    truth = random.permutation(rows) % len(centres)
    return random.normal(np.array(centres, float)[truth], spread), truth


def rings(rows=6000, radii=(1, 2, 3), seed=0):
    random = np.random.default_rng(seed)
    truth, angle = random.permutation(rows) % len(radii), random.uniform(0, 2 * np.pi, rows)
    circle = np.column_stack([np.cos(angle), np.sin(angle)])
    return random.normal(np.array(radii)[truth, None] * circle, 0.05), truth


def create(con, name="t", points=None, names="xyz", **columns):
    """A table of the points' coordinates and further columns. A matrix among those becomes a LIST."""
    coordinates = {} if points is None else dict(zip(names, points.T, strict=False))
    arrays = {key: pa.array(list(a) if np.ndim(a) == 2 else a) for key, a in (coordinates | columns).items()}
    con.register("incoming", pa.table(arrays))
    con.execute(f"CREATE OR REPLACE TABLE {name} AS FROM incoming")
    con.unregister("incoming")


def records(con, query):
    return con.sql(query).to_arrow_table().to_pylist()


def value(con, query):
    ((found,),) = con.sql(query).fetchall()
    return found


def column(con, query):
    return np.array([found for (found,) in con.sql(query).fetchall()])


def labels(con, call="birch_cluster('t')"):
    return column(con, f"SELECT coalesce(cluster_id, {NULL}) FROM {call}")


def refused(con, query, message):
    """The query fails with this message. Only what is found while labelling may bring a Python traceback."""
    with pytest.raises(duckdb.Error, match=message) as caught:
        con.sql(query).fetchall()
    assert ".py(" not in str(caught.value) or "db/chunks.py" in str(caught.value)


@pytest.fixture(scope="module")
def registered():
    with dbcluster.connect() as connection:
        yield connection


@pytest.fixture
def con(registered):
    """An empty database. A module's tests share the connection, since registering takes longer than most."""
    registered.execute("ATTACH ':memory:' AS fresh; USE fresh")
    yield registered
    registered.execute("USE memory; DETACH fresh; RESET TimeZone")
