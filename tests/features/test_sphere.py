"""Longitude and latitude on the globe, as two columns or as GEOMETRY points."""

import struct

import numpy as np
import pyarrow as pa
import pytest
from sklearn.cluster import DBSCAN
from sklearn.metrics import silhouette_score
from sklearn.metrics.pairwise import haversine_distances
from sql_support import NULL, ari, blobs, column, create, labels, records, refused, value

import dbcluster
from dbcluster.ingest.geometry import coordinates

RADIUS = 6_371_008.8
CENTRES = [(180, -17), (176, -22), (-174, -12), (0, 90)]
POINT = "('POINT(' || lon || ' ' || lat || ')')::GEOMETRY"


def islands(rows=1200):
    """One group is on the date line, and one around the north pole."""
    places, truth = blobs(rows, CENTRES, 0.3)
    polar = truth == 3
    places[polar] = np.c_[np.linspace(-180, 180, polar.sum()), 90 - np.hypot(*(places[polar] - CENTRES[3]).T)]
    places[:, 0] = (places[:, 0] + 180) % 360 - 180
    return places, truth


def metres(one, other):
    return RADIUS * haversine_distances(np.radians(one)[:, ::-1], np.radians(other)[:, ::-1])


PLACES, TRUTH = islands()


@pytest.fixture(autouse=True)
def _places(con):
    create(con, "places", PLACES, ["lon", "lat"], n=np.arange(len(PLACES)))


def select(con, columns):
    con.execute(f"CREATE OR REPLACE TABLE t AS SELECT {columns} FROM places")


@pytest.mark.parametrize(
    ("columns", "options", "metric"),
    [
        ("lon, lat, n", "", "haversine"),
        ("lat AS Latitude, lon % 360 + 360 * (lon < 0)::INT AS Longitude", "", "haversine"),
        ("lat::VARCHAR AS pickup_lat, lon::DECIMAL(9, 5) AS pickup_lng", "", "haversine"),
        ("lon AS a, lat AS b", ", metric := 'haversine'", "haversine"),
        ("[lon, lat] AS v", ", metric := 'haversine'", "haversine"),
        (f"{POINT} AS g, lon AS price", ", metric := 'haversine'", "haversine"),
        (f"ST_SetCRS({POINT}, 'OGC:CRS84') AS g", "", "haversine"),
        (f"ST_SetCRS({POINT}, 'EPSG:4326') AS g", "", "haversine"),
        (f"ST_SetCRS({POINT}, 'EPSG:3857') AS g", "", "euclidean"),
        (f"{POINT} AS g", "", "euclidean"),
        ("lon, lat", ", metric := 'euclidean'", "euclidean"),
        ("lon AS a, lat AS b", "", "euclidean"),
        ("lon * 1e5 AS lon, lat * 1e5 AS lat", "", "euclidean"),
        ("lon, lat, lat AS height", "", "euclidean"),
    ],
)
def test_the_globe_is_the_default_for_just_a_place(con, columns, options, metric):
    select(con, columns)
    con.execute(f"CREATE TABLE m AS FROM birch_fit('t'{options})")
    assert value(con, "SELECT metric FROM m") == metric
    found = labels(con, f"birch_cluster('t'{options})")
    assert np.array_equal(labels(con, "birch_predict('t', 'm')"), found)
    assert (ari(TRUTH, found) == 1) == (metric == "haversine")


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ("lat AS a, lon AS b", ", metric := 'haversine'", '"b" holds the latitude.*swapped'),
        ("lat AS lon, lon AS lat", "", '"lat" holds the latitude.*swapped'),
        ("lon * 9 AS a, lat AS b", ", metric := 'haversine'", '"a" holds the longitude'),
        ("lon, lat, lat AS z", ", metric := 'haversine'", "needs just a longitude and a latitude"),
        ("lon, lat", ", metric := 'haversine', standardize := true", "Drop one"),
        ("'LINESTRING(0 0, 1 1)'::GEOMETRY AS g", "", '"g" holds a LINESTRING.*centroid'),
        (f"{POINT} AS a, {POINT} AS b", "", 'several GEOMETRY columns: "a", "b"'),
    ],
)
def test_errors_give_the_remedy(con, columns, options, message):
    select(con, columns)
    refused(con, f"FROM birch_cluster('t'{options})", message)


def test_null_and_empty_geometries_get_null(con):
    odd = "[NULL, 'POINT EMPTY', 'POLYGON EMPTY'][n + 1]::GEOMETRY"
    select(con, f"if(n < 3, {odd}, ('POINT Z (' || lon || ' ' || lat || ' ' || n || ')')::GEOMETRY) AS g")
    found = labels(con, "birch_cluster('t', metric := 'haversine')")
    assert (set(found[:3]), ari(TRUTH[3:], found[3:])) == ({NULL}, 1)


def test_either_byte_order_is_read():
    points = [struct.pack(">BIdd", 0, 1, 3.5, -4), None, struct.pack("<BIdd", 1, 1, 1, 2)]
    assert np.array_equal(
        coordinates(pa.array(points), "g"), [[3.5, -4], [np.nan] * 2, [1, 2]], equal_nan=True
    )


@pytest.mark.parametrize("columns", ["lon, lat", "lat, lon", f"ST_SetCRS({POINT}, 'OGC:CRS84') AS g"])
def test_centroids_and_metrics_hold_across_the_date_line_and_at_the_pole(con, columns):
    select(con, columns)
    con.execute("CREATE TABLE c AS FROM birch_cluster('t'); CREATE TABLE m AS FROM birch_fit('t')")
    order = slice(None, None, -1 if columns == "lat, lon" else 1)
    centroids = column(con, "SELECT centroid FROM cluster_profile('c')")[:, order]
    assert metres(CENTRES, centroids).min(axis=1).max() < 10_000
    assert column(con, "SELECT spread FROM cluster_profile('c')") == pytest.approx([47_000] * 4, rel=0.1)
    assert (
        metres(PLACES, column(con, "SELECT centroid FROM birch_summaries('m')")[:, order]).min(axis=1).max()
        < 1
    )
    silhouette = value(con, "SELECT value FROM cluster_validity('c') WHERE metric = 'silhouette'")
    expected = silhouette_score(metres(PLACES, PLACES), TRUTH, metric="precomputed")
    assert silhouette == pytest.approx(expected, abs=0.002)
    assert value(con, "SELECT count(*) FROM cluster_examples('c', n := 2)") == 8
    assert value(con, "SELECT count(*) FROM cluster_explain('c')") == 4


@pytest.mark.parametrize(("distance", "least"), [(12_000, 5), (750_000, 1), (12_000_000, 1)])
def test_max_distance_is_in_metres_along_the_surface(con, distance, least):
    select(con, "lon, lat")
    found = labels(con, f"birch_cluster('t', max_distance := {distance}, min_cluster_size := {least})")
    expected = DBSCAN(distance, min_samples=least, metric="precomputed").fit_predict(metres(PLACES, PLACES))
    assert ari(expected, found) > 0.99


def test_a_quarter_of_the_globe_is_an_arc_and_no_chord(con):
    create(con, "t", lon=[0.0, 90.0], lat=[0.0, 0.0])
    counts = [
        value(con, f"SELECT n_clusters FROM birch_fit('t', max_distance := {d})") for d in (9.9e6, 10.1e6)
    ]
    assert counts == [2, 1]


def test_a_threshold_is_in_metres(con):
    select(con, "lon, lat")
    con.execute("CREATE TABLE m AS FROM birch_fit('t', 20000)")
    assert 10_000 < value(con, "SELECT max(diameter) FROM birch_summaries('m')") <= 20_000


@pytest.mark.parametrize("columns", ["lat, lon", f"ST_SetCRS({POINT}, 'OGC:CRS84') AS g"])
def test_updates_groups_merges_the_job_and_the_estimator(con, columns, tmp_path):
    select(con, f"{columns}, (n < 600)::VARCHAR AS half")
    con.execute("CREATE VIEW a AS FROM t WHERE half::BOOL; CREATE VIEW b AS FROM t WHERE NOT half::BOOL")
    con.execute(
        "CREATE TABLE ma AS FROM birch_fit('a'); CREATE TABLE ms AS FROM ma UNION ALL FROM birch_fit('b')"
    )
    for made in "birch_update('ma', 'b')", "birch_merge('ms')":
        con.execute(f"CREATE OR REPLACE TABLE m AS FROM {made}")
        assert ari(TRUTH, labels(con, "birch_predict('t', 'm')")) == 1
    assert ari(TRUTH[600:], labels(con, "birch_cluster('t', group_by := 'half')")[600:]) == 1
    assert ari(TRUTH, dbcluster.BirchChameleon().fit_predict(pa.table(con.table("t")))) == 1
    con.execute(f"COPY t TO '{tmp_path}/t.parquet'")
    for source, output in ("t", "job"), (f"{tmp_path}/t.parquet", f"{tmp_path}/out.parquet"):
        dbcluster.label(con, source, output)
        assert ari(TRUTH, labels(con, f"'{output}'")) == 1
        assert con.sql(f"FROM '{output}'").types[:-1] == con.table("t").types
    assert len(records(con, "FROM job_clusters")) == 4


def test_an_array_is_on_the_globe_by_its_names_or_the_metric():
    for options in {"metric": "haversine"}, {"features": ["lon", "lat"]}:
        fitted = dbcluster.BirchChameleon(**options).fit(PLACES[:600]).partial_fit(PLACES[600:])
        assert ari(TRUTH, fitted.predict(PLACES)) == 1
        assert metres(fitted.subcluster_centers_, PLACES).min(axis=1).max() < 1
