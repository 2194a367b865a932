import os
import signal
from pathlib import Path

import duckdb
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

from dbcluster import ClusterError, label
from dbcluster.batch.dask.job import DaskJob
from tests.batch.cases import ari, blobs, files, metrics, run

ROWS = 60_000
PARTS = "'out/*.parquet'"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def events(folder, monkeypatch):
    """Three files that each hold one region, in plainly different units, and make twelve pieces."""
    monkeypatch.setattr("dbcluster.batch.dask.pieces.PIECE_ROWS", 6144)
    Path("events").mkdir()
    with duckdb.connect() as con:
        for kind in range(3):
            con.execute(f"""
                COPY (SELECT id, x AS age, 1000 * y AS income, kind FROM ({blobs(ROWS)})
                WHERE kind = 'k{kind}') TO 'events/{kind}.parquet' (ROW_GROUP_SIZE 2048)
            """)
        yield con


def assert_whole(con):
    written = con.sql(f"SELECT * EXCLUDE (cluster_id) FROM {PARTS}").fetchall()
    assert written == con.sql("FROM 'events/*.parquet'").fetchall()
    assert Path("out/_SUCCESS").exists()
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("keep", [None, ["id"]])
def test_regions_in_separate_files_match_the_local_job(events, client, keep):
    options = {"truth": "kind", "max_summaries": 500, "keep": keep}
    local = label(events, "events/*.parquet", "local.parquet", **options)
    spread = label(events, "events/*.parquet", "out/", client=client, **options)
    both = f"{PARTS} JOIN (SELECT id, cluster_id AS local FROM 'local.parquet') USING (id)"
    assert ari(events, both, "local") > 0.97
    assert (spread.n_rows, spread.scaling, spread.n_clusters) == (ROWS, "standardized", 3)
    assert metrics(spread)["ari"] == 1
    assert len(list(Path("out").glob("*.parquet"))) == 12
    scales = events.sql("SELECT scales FROM 'out_model.parquet'").fetchall()[0][0]
    assert scales == pytest.approx(
        events.sql("SELECT stddev_pop(age), stddev_pop(income) FROM 'events/*.parquet'").fetchall()[0]
    )
    for name in "sse", "davies_bouldin", "calinski_harabasz":
        assert metrics(spread)[name] == pytest.approx(metrics(local)[name])
    assert metrics(spread)["silhouette"] == pytest.approx(metrics(local)["silhouette"], abs=0.01)
    if not keep:
        assert_whole(events)


def test_curved_shapes_cut_across_files_match_the_local_job(events, client):
    Path("rings").mkdir()
    events.execute(f"""
        CREATE TABLE rings AS SELECT id, radius * cos(id) AS x, radius * sin(id) AS y
        FROM (SELECT id, 10 + x % 20 + 20 * (id % 2) AS radius FROM ({blobs(ROWS)}))
    """)
    for strip in range(4):
        events.execute(f"COPY (FROM rings WHERE floor(x / 20) = {strip - 2}) TO 'rings/{strip}.parquet'")
    label(events, "rings/", "local.parquet", max_summaries=1000)
    assert label(events, "rings/", "out/", client=client, max_summaries=1000).n_clusters == 2
    assert (
        ari(events, f"{PARTS} JOIN (SELECT id, cluster_id AS local FROM 'local.parquet') USING (id)", "local")
        > 0.97
    )


def test_groups_categories_and_a_stored_model(events, client):
    for number in range(2):
        events.execute(f"""
            COPY (SELECT *, id // 3 % {number + 2} AS store FROM ({blobs(3600)}))
            TO 'shops{number}.csv'
        """)
    options = {"group_by": "store", "features": ["x", "y", "kind"], "truth": "kind", "max_summaries": 200}
    fitted = label(events, "shops*.csv", "out/", client=client, **options)
    assert (fitted.n_rows, fitted.n_clusters) == (7200, 9)
    assert [row["value"] for row in fitted.metrics if row["metric"] == "ari"] == [1, 1, 1]
    events.execute(
        "COPY (SELECT id, x, y, 'new' AS kind, store + 1 AS store FROM 'shops1.csv') TO 'shops2.csv'"
    )
    local = label(events, "shops*.csv", "local.parquet", model="out_model.parquet")
    spread = label(events, "shops*.csv", "again/", model="out_model.parquet", client=client)
    assert events.sql("FROM 'again/*.parquet'").fetchall() == events.sql("FROM 'local.parquet'").fetchall()
    assert spread.n_skipped == local.n_skipped == 1200
    assert [row["sse"] for row in spread.clusters] == pytest.approx([row["sse"] for row in local.clusters])


def test_files_with_other_columns_and_no_rows(events, client):
    events.execute("""
        COPY (SELECT 1 AS x, 5 AS file_row_number WHERE false) TO 'a0.parquet';
        COPY (SELECT range % 2 * 100 AS x, 5 AS file_row_number FROM range(20000))
        TO 'a1.parquet' (ROW_GROUP_SIZE 2048);
        COPY (SELECT 'b' AS note, 0.5::DOUBLE AS x) TO 'a2.parquet';
    """)
    label(events, "a?.parquet", "out/", client=client, features=["x"])
    expected = events.sql("FROM read_parquet('a?.parquet', union_by_name = true)").fetchall()
    assert events.sql(f"SELECT * EXCLUDE (cluster_id) FROM {PARTS}").fetchall() == expected
    assert label(events, "a0.parquet", "none/", client=client).n_rows == 0


@pytest.mark.parametrize("ending", ["csv", "json", "parquet"])
def test_pieces_have_the_values_of_the_whole_source(con, client, monkeypatch, ending):
    Path("run=7").mkdir()
    monkeypatch.chdir("run=7")
    for store, version, day in ("0x1F", "1.10", "2024-01-02T03:04:05"), ("main", "beta", "never"):
        Path(f"in/store={store}").mkdir(parents=True)
        query = f"SELECT x, y, '{version}' AS version, '{day}' AS day FROM points LIMIT 30"
        con.execute(f"COPY ({query}) TO 'in/store={store}/a.{ending}'")
    for number, source in enumerate([f"in/*/*.{ending}", f"in/store=main/a.{ending}"]):
        local = label(con, source, f"local{number}.parquet")
        spread = label(con, source, f"out{number}/", client=client)
        ours, theirs = con.sql(f"FROM 'out{number}/*.parquet'"), con.sql(f"FROM 'local{number}.parquet'")
        assert spread.features == local.features == ["x", "y"]
        assert (ours.columns, ours.types, ours.fetchall()) == (
            theirs.columns,
            theirs.types,
            theirs.fetchall(),
        )
    first = con.sql("SELECT store, version, day FROM 'out0/*.parquet'").fetchall()[0]
    assert first == ("0x1F", "1.10", "2024-01-02T03:04:05")


def test_a_file_that_changes_fails_the_job(events, client, monkeypatch):
    write = DaskJob.label

    def change_and_write(*arguments):
        events.execute(
            "COPY (SELECT * REPLACE (age + 1 AS age) FROM 'events/0.parquet') TO 'other'  (FORMAT parquet)"
        )
        os.replace("other", "events/0.parquet")
        return write(*arguments)

    monkeypatch.setattr(DaskJob, "label", change_and_write)
    with pytest.raises(ClusterError, match="source changed"):
        label(events, "events/0.parquet", "out/", client=client, max_summaries=100)
    assert os.listdir() == ["events"]


def test_a_failure_on_a_worker_keeps_the_earlier_output(events, client):
    label(events, "events/0.parquet", "out/", max_summaries=100)
    events.execute("COPY (SELECT 1e300 AS age, 1 AS income FROM range(3)) TO 'events/3.parquet'")
    before = files()
    with pytest.raises(ClusterError, match='"age" holds 1e'):
        label(events, "events/*.parquet", "out/", client=client, replace=True)
    assert files() == before


def test_only_files_and_folders_are_taken(con, client):
    with pytest.raises(ClusterError, match="workers read files"):
        label(con, "points", "out/", client=client)
    with pytest.raises(ClusterError, match="with a slash"):
        label(con, "points.parquet", "out.parquet", client=client)


def test_command_line(events, client):
    address = client.scheduler.address
    done = run(
        "label", "events/*.parquet", "--into", "out/", "--scheduler", address, "--max-summaries", "300"
    )
    assert done.returncode == 0, done.stderr
    assert_whole(events)


class KillOnce(WorkerPlugin):
    """Kills the first worker that has written a part's rows, before the part has its name."""

    def __init__(self, flag):
        self.flag = flag

    def setup(self, worker):
        from dbcluster.batch.dask import tasks

        copy = self.copy = tasks.copy

        def copy_and_die(session, query, path, *rest):
            copy(session, query, path, *rest)
            if any(path.parent.glob("rows/*")) and not self.flag.exists():
                self.flag.touch()
                os.kill(os.getpid(), signal.SIGKILL)

        tasks.copy = copy_and_die

    def teardown(self, worker):
        from dbcluster.batch.dask import tasks

        tasks.copy = self.copy


def test_neither_a_killed_worker_nor_the_number_of_workers_changes_anything(events, client, folder):
    def result():
        summary = label(
            events, "events/*.parquet", "out/", client=client, replace=True, max_summaries=300, n_clusters=7
        )
        assert_whole(events)
        return [
            events.sql(f"FROM {rows}").fetchall() for rows in (PARTS, "'out_model.parquet'")
        ], summary.metrics

    expected = result()
    client.register_plugin(KillOnce(folder / "killed"), name="kill")
    assert result() == expected
    assert (folder / "killed").exists()
    client.unregister_worker_plugin("kill")
    client.wait_for_workers(2)
    client.retire_workers(list(client.nthreads())[:1], close_workers=True)
    assert len(client.nthreads()) == 1
    assert result() == expected


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ("(x + 355) % 360 - 180 AS lon, y AS lat", {}),
        ("ST_SetCRS(format('POINT({} {})', (x + 355) % 360 - 180, y)::GEOMETRY, 'OGC:CRS84') AS g", {}),
        ("exp(x / 2 + 5) AS spend, y, id % 2 AS coin, id AS ticket, NULL::INT AS unused", {}),
        ("if(id % 20 = 0, NULL, x) AS x, y, x + y AS z, x - y AS w", {"missing": "use"}),
    ],
    ids=["places", "geometry", "amounts", "gaps"],
)
def test_columns_are_treated_as_in_the_local_job(events, client, columns, options):
    rows = f"SELECT {columns}, kind FROM ({blobs(ROWS)}) ORDER BY kind"
    events.execute(f"COPY ({rows}) TO 'rows.parquet' (ROW_GROUP_SIZE 2048)")
    options = options | {"truth": "kind", "max_summaries": 500}
    label(events, "rows.parquet", "local.parquet", **options)
    label(events, "rows.parquet", "out/", client=client, **options)
    assert ari(events, PARTS) > 0.97
    chosen = (
        "SELECT features, metric, left_out, [(k.log_unit, k.muted, k.n_missing) FOR k IN feature_types] FROM "
    )
    local, spread = (events.sql(f"{chosen} '{name}_model.parquet'").fetchall() for name in ("local", "out"))
    assert spread == local
    centroids = "SELECT unnest(centroid) FROM (FROM '{}_clusters.parquet' ORDER BY truth)"
    local, spread = (
        [v for (v,) in events.sql(centroids.format(name)).fetchall()] for name in ("local", "out")
    )
    assert spread == pytest.approx(local, rel=0.01, abs=0.05)
