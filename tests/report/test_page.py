import os
import re
import sys
from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy.cluster import hierarchy
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA

import dbcluster
from dbcluster import BirchChameleon, ClusterError
from dbcluster.features.space import Feature, Space
from dbcluster.report import findings, plots, require, style, write_report
from dbcluster.report.findings import Outputs, read_findings
from dbcluster.report.projection import View, flat_view
from dbcluster.report.sample import Cloud
from dbcluster.report.tree import top_branches

OUTPUTS = {"rows": "out", "model": "out_model", "clusters": "out_clusters", "metrics": "out_metrics"}
PICTURES = ["Clusters", "Sizes", "Silhouettes", "Dendrogram", "SSE curve"]

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


class Page(HTMLParser):
    """What a reader sees: the text, the tables' cells, and the text inside each picture."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.tables, self.pictures, self.text = set(), [], [], [], ""
        self._cell = None
        self.feed(path.read_text("utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        self.addresses += [attributes[name] for name in ("src", "href") if name in attributes]
        if tag == "img":
            svg = ElementTree.fromstring(b64decode(attributes["src"].partition(",")[2]))
            self.pictures.append((attributes["alt"], [each.text for each in svg.iterfind(".//{*}text")]))
        elif tag == "table":
            self.tables.append([])
        elif tag == "tr":
            self.tables[-1].append([])
        elif tag in ("td", "th"):
            self._cell = ""

    def handle_endtag(self, tag):
        if tag in ("td", "th"):
            self.tables[-1][-1].append(" ".join(self._cell.split()))
            self._cell = None

    def handle_data(self, data):
        self.text += data
        if self._cell is not None:
            self._cell += data

    def column(self, table, name):
        """Of the tables other than examples."""
        header, *rows = [each for each in self.tables if each[0][0] != "Example"][table]
        return [row[header.index(name)] for row in rows]


@pytest.fixture
def report(con, tmp_path):
    def made(data, title="out", source=None, **options):
        dbcluster.label(con, pa.table(data) if isinstance(data, dict) else data, "out", **options)
        write_report(con, tmp_path / "page.html", **OUTPUTS, title=title, source=source)
        return Page(tmp_path / "page.html")

    return made


def blobs(sizes=(300, 200, 100)):
    centres = [(20 * (i % 8), 20 * (i // 8)) for i in range(len(sizes))]
    points, truth = make_blobs(list(sizes), centers=centres, random_state=0)
    return {"x": points[:, 0], "y": points[:, 1], "kind": [f"kind {each}" for each in truth]}


def as_numbers(cells):
    return [float(cell.replace(",", "").replace("\N{MINUS SIGN}", "-")) for cell in cells]


def test_the_page_shows_the_jobs_figures_and_needs_no_other_file(con, report):
    page = report(blobs(), n_clusters=3, truth="kind")
    assert [name for name, _ in page.pictures] == PICTURES
    assert all(address.startswith("data:") for address in page.addresses)
    assert {"x", "y", "0", "1", "2"} <= set(page.pictures[0][1])
    assert "All 600 labelled rows" in page.text
    assert 0 < page.text.index("Verdict: the clusters are plainly apart.") < page.text.index("All 600")

    assert page.column(0, "Rows") == ["300", "200", "100"]
    assert page.column(0, "Main class") == [f"kind {i} 100%" for i in range(3)]
    means = con.sql("SELECT avg(x) AS x FROM out GROUP BY cluster_id ORDER BY cluster_id").fetchnumpy()["x"]
    assert as_numbers(page.column(0, "x")) == pytest.approx(means, abs=0.051)
    stored = con.sql("SELECT value FROM out_metrics WHERE metric NOT LIKE '%_rows'").fetchnumpy()["value"]
    assert sorted(as_numbers(page.column(1, "Value"))) == pytest.approx(sorted(stored), rel=1e-3, abs=1e-3)
    assert all(page.column(1, "How to read it"))


def test_the_page_shows_names_rules_quartiles_and_examples(con, report):
    page = report(blobs(), n_clusters=3)
    explained = con.sql("SELECT name, rule, quartiles[1].median FROM cluster_explain('out')").fetchall()
    for name, rule, median in explained:
        assert name in page.text
        assert f"{rule} It finds 100% of the cluster" in page.text
        assert style.measure(median, 20) in page.text
    typical = con.sql("SELECT x, y, kind FROM cluster_examples('out', 1)").fetchall()
    assert [table[1] for table in page.tables[:3]] == [
        ["typical", f"{x:.6g}", f"{y:.6g}", kind] for x, y, kind in typical
    ]


def test_examples_show_no_column_that_the_job_left_out(con, report):
    con.from_arrow(pa.table(blobs() | {"email": ["a@example.org"] * 600})).to_table("people")
    page = report("people", source="people", keep=["kind"], n_clusters=3)
    assert page.tables[0][0] == ["Example", "x", "y", "kind"]


def test_ids_in_the_picture_do_not_overlap():
    random = np.random.default_rng(0)
    labels = np.arange(6000) % 150
    cloud = Cloud(random.normal(size=(150, 2))[labels] + random.normal(0, 0.1, (6000, 2)), labels)
    figure = Figure((3.6, 3.6), layout="constrained")
    plots.clusters(axes := figure.add_subplot(), View(cloud, ["x", "y"], None, True, 0), ())
    figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in axes.texts]
    assert len(boxes) > 20
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * len(boxes)


def test_sixty_clusters_each_have_a_row_an_id_and_a_colour(report):
    page = report(blobs([30] * 60), n_clusters=60, method="ward")
    ids = [str(cluster) for cluster in range(60)]
    assert page.column(0, "Cluster") == ids
    for name in "Clusters", "Dendrogram":
        assert set(ids) <= set(dict(page.pictures)[name])
    assert len({style.colour(cluster) for cluster in range(-1, 60)}) == 61


@pytest.mark.parametrize(
    ("data", "options", "pictures", "says"),
    [
        (blobs(), {"n_clusters": 1}, ["Clusters", "Sizes", "Dendrogram", "SSE curve"], "1cluster"),
        ({"x": [1.0], "y": [2.0]}, {}, ["Clusters", "Sizes"], "no merges"),
        ({"x": [1e30] * 9}, {}, ["Clusters", "Sizes"], "no merges"),
        ({"x": [1.0] * 9, "y": [1.0] * 9, "z": [1.0] * 9}, {}, ["Clusters", "Sizes"], "no merges"),
        ({"x": blobs()["x"]}, {"n_clusters": 3}, PICTURES, "All 600"),
        ({"x": [*blobs()["x"], 1e9, None]}, {"n_clusters": 3}, PICTURES, "1 far outside the picture is not"),
        (
            {"v": list(make_blobs(90, 300, random_state=0)[0])},
            {"metric": "cosine"},
            PICTURES,
            "Stands out by",
        ),
        (
            {"a": list("aabb" * 9), "b": list("ccdd" * 9)},
            {"features": ["a", "b"], "n_clusters": 2},
            PICTURES,
            "moved",
        ),
    ],
)
def test_odd_tables_get_the_pictures_that_make_sense(report, data, options, pictures, says):
    page = report(data, **options)
    assert [name for name, _ in page.pictures] == pictures
    assert says in page.text


@pytest.mark.parametrize("options", ["", ", group_by := 'shop'"])
def test_an_empty_table_has_nothing_to_draw(con, tmp_path, options):
    con.execute(f"""
        CREATE TABLE points (x DOUBLE, shop VARCHAR);
        CREATE TABLE out AS FROM birch_cluster('points'{options});
        CREATE TABLE out_model AS FROM birch_fit('points'{options});
        CREATE TABLE out_clusters AS FROM cluster_profile('out'{options});
        CREATE TABLE out_metrics AS FROM cluster_validity('out'{options});
    """)
    write_report(con, tmp_path / "page.html", **OUTPUTS, title="out")
    assert "nothing to draw" in Page(tmp_path / "page.html").text


def test_weighted_sizes_are_not_called_rows(report):
    page = report(blobs() | {"n": [2] * 600}, weight="n", n_clusters=3)
    assert page.column(0, "Weight") == ["600", "400", "200"]


def test_noise_is_counted_and_is_no_cluster(con, report):
    data, background = blobs([2000, 2000]), np.random.default_rng(0).uniform(-20, 40, (2, 300))
    page = report({"x": [*data["x"], *background[0]], "y": [*data["y"], *background[1]]}, noise=True)
    [(noise,)] = con.sql("SELECT count(*) FROM out WHERE cluster_id = -1").fetchall()
    assert f"{noise:,}noise" in page.text
    assert "Noise is grey" in page.text
    assert sum(as_numbers(page.column(0, "Rows"))) == 4300 - noise


def test_categories_dates_and_numbers_in_text_read_as_they_were_written(con, report):
    con.execute("""
        CREATE TABLE visits AS SELECT
            CASE WHEN i < 60 THEN 'free' WHEN i < 90 THEN 'pro' END AS plan,
            CASE WHEN i < 60 THEN DATE '2020-01-01' ELSE DATE '2024-06-01' END AS joined,
            CASE WHEN i < 60 THEN '1,5' ELSE '900,5' END AS spend
        FROM range(100) AS numbers(i)
    """)
    page = report("visits", features=["plan", "joined", "spend"], n_clusters=2, method="ward")
    assert page.column(0, "plan") == ["free 100%", "pro 75.0% NULL 25.0%"]
    assert page.column(0, "joined") == ["2020-01-01", "2024-06-01"]
    assert as_numbers(page.column(0, "spend")) == pytest.approx([1.5, 900.5], abs=0.5)


def test_groups_are_listed_and_the_largest_shown_with_their_own_rows(report, monkeypatch):
    monkeypatch.setattr(findings, "DETAILED_GROUPS", 2)
    shop = np.repeat([0, 1, 2], [40, 100, 60])
    data = {
        "shop": [("a", None, "it's")[each] for each in shop],
        "year": 2020 + shop,
        "x": 1000 * shop + np.arange(200) % 2 * 10.0,
    }
    page = report(data, group_by=["shop", "year"], n_clusters=2)
    assert [row[:4] for row in page.tables[0][1:]] == [
        ["NULL", "2021", "100", "2"],
        ["it's", "2022", "60", "2"],
        ["a", "2020", "40", "2"],
    ]
    assert re.findall(r"shop = (\S+), year = (\d+) .*? All (\d+) labelled", page.text) == [
        ("NULL", "2021", "100"),
        ("it's", "2022", "60"),
    ]
    assert sorted(as_numbers(page.column(1, "x"))) == [1000, 1010]


def test_users_text_stays_text(report):
    markup, formula = '<script>alert("1")</script>&amp;', r"$\frac$ 中 $x^$"
    data = blobs()
    page = report(
        {formula: data["x"], markup + "\x07": data["y"], "g" + markup: [markup] * 600, "t": [markup] * 600},
        title=markup + "{{ 1 + 1 }}",
        group_by="g" + markup,
        truth="t",
    )
    assert "script" not in page.tags
    assert markup + "{{ 1 + 1 }}" in page.text
    assert page.column(0, "g" + markup) == [markup]
    assert page.column(1, "Main class")[0] == markup + " 100%"
    assert {formula, markup} <= {text.strip() for text in page.pictures[0][1]}


def test_the_picture_comes_from_the_rows_then_the_source_then_the_model(con, monkeypatch):
    monkeypatch.setattr(findings, "SAMPLE_ROWS", 150)
    con.from_arrow(pa.table(blobs())).order("x").to_table("points")
    dbcluster.label(con, "points", "out", n_clusters=3, max_summaries=50)
    label_at = {(x, y): label for x, y, label in con.sql("SELECT x, y, cluster_id FROM out").fetchall()}
    bare = OUTPUTS | {"rows": "(SELECT cluster_id FROM out)"}

    def cloud(**outputs):
        return read_findings(con, Outputs(**outputs)).groups[0].detail.cloud

    for sample in cloud(**OUTPUTS), cloud(**bare, source="points"):
        assert [label_at[x, y] for x, y in sample.points] == list(sample.labels)
        assert np.bincount(sample.labels) == pytest.approx([75, 50, 25], abs=15)
    assert cloud(**bare).weights.sum() == 600


@pytest.mark.parametrize("ending", ["parquet", "csv", "json"])
def test_files_give_the_page_of_tables(con, report, tmp_path, monkeypatch, ending):
    monkeypatch.setattr(findings, "DETAILED_GROUPS", 1)
    data = blobs() | {"shop": ["a", "b", None] * 200}
    options = {"features": ["x", "y", "kind"], "group_by": "shop", "n_clusters": 3}
    page = report(data, **options)
    outputs = dbcluster.label(con, pa.table(data), tmp_path / f"out.{ending}", **options).outputs
    write_report(
        con, tmp_path / "files.html", **{name: f"'{path}'" for name, path in outputs.items()}, title="out"
    )
    assert Page(tmp_path / "files.html").text == page.text


def test_a_failure_is_named_and_leaves_the_old_page(con, report, tmp_path, monkeypatch):
    report(blobs())
    path = tmp_path / "page.html"
    before = path.read_bytes()
    con.execute("CREATE TABLE other AS FROM cluster_profile('out', features := ['x'])")
    for wrong, message in [
        ({"metrics": "absent"}, "absent"),
        ({"model": "out"}, "is no model"),
        ({"clusters": "other"}, "other features"),
    ]:
        with pytest.raises(ClusterError, match=message):
            write_report(con, path, **OUTPUTS | wrong, title="new")

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(ClusterError, match="No space left"):
        write_report(con, path, **OUTPUTS, title="new")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == before


def test_a_missing_extra_is_named_with_its_remedy(monkeypatch):
    require()
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ClusterError, match=r"needs matplotlib.*\.\[report\]"):
        require()


@pytest.mark.parametrize("dimensions", [3, 200])
def test_the_projection_is_that_of_scikit_learn(dimensions):
    points = make_blobs(500, dimensions, centers=4, random_state=0)[0]
    scale, weights = np.linspace(1, 2, dimensions), 1 + np.arange(500) % 3
    space = Space((Feature("v", "vector", dimensions),), (), scale, True, "euclidean")
    view = flat_view(Cloud(points, np.zeros(500, int), weights), space)
    pca = PCA(2, svd_solver="full").fit(np.repeat(points / scale, weights, axis=0))
    assert view.explained == pytest.approx(pca.explained_variance_ratio_.sum())
    for ours, theirs in zip(view.cloud.points.T, pca.transform(points / scale).T, strict=True):
        assert abs(np.corrcoef(ours, theirs)[0, 1]) > 0.9999


@given(st.integers(2, 60), st.integers(2, 70))
def test_the_dendrogram_is_the_top_of_scipys(rows, leaves):
    points = np.random.default_rng(rows).random((rows, 2))
    model = BirchChameleon(n_clusters=2, method="average", standardize=False).fit(points).model_
    branches = top_branches(model, leaves)
    drawn = min(rows, leaves)
    heights = sorted(branch.height for branch in branches if branch.children)
    assert heights == pytest.approx(hierarchy.linkage(points, "average")[rows - drawn :, 2], rel=1e-5)
    assert [branch.place for branch in branches if not branch.children] == list(range(drawn))
    assert {branch.cluster for branch in branches[-1].children} == {0, 1}
