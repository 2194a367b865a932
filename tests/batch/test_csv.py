"""CSV in and out, with Python's csv module as the reference."""

import csv
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dbcluster import ClusterError, label
from dbcluster.batch.page import write_page

BODY = "".join(f"n{i},{i % 2 * 50 + i / 100}\n" for i in range(30))


def write(text, name="in.csv"):
    Path(name).write_bytes(text.encode())
    return name


def records(name, **dialect):
    with open(name, newline="", encoding="utf-8") as file:
        return [record for record in csv.reader(file, **dialect) if record]


def copied(name):
    return [record[:-1] for record in records(name)]


@pytest.mark.parametrize(
    "text",
    [
        "name,x\nAnn,1\n't Hooft,2\nBob,3\nJones',4\nCy,5\n",
        "name,x\n#1,1\nb,2\n#3,3\n",
        "\n\nname,x\na,1\n\nb,2\n\n",
        'name,x\r\n"two\r\nlines",1\r\n"a ""b"", c",2\r\n5" nail,3\r\n',
        "version,part,at,ok,country,x\n1.10,12E3,2024-03-01T10:00:00+02:00,Yes,NO,1.50\n"
        "1.1,7E2,2024-03-01T10:00:00-05:00,No,NO,2\n",
        "iccid,x\n89014103211118510720,1.5\n89014103211118510721,2.5\n",
    ],
)
def test_a_csv_output_copies_every_record(con, text):
    label(con, write(text), "out.csv")
    assert copied("out.csv") == records("in.csv")


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.text("'\"#,;|\\ a1.\n", min_size=1, max_size=5), min_size=2, max_size=8),
    st.sampled_from(",;\t"),
)
def test_any_text_comes_out_as_it_went_in(con, texts, delimiter):
    rows = [["name", "x"], *([text, str(number)] for number, text in enumerate(texts))]
    with open("in.csv", "w", newline="") as file:
        csv.writer(file, delimiter=delimiter, lineterminator="\n").writerows(rows)
    label(con, "in.csv", "out.csv", features="x", replace=True)
    assert copied("out.csv") == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"name,x\n{BODY}name,x,z\n" + "a,1,2\n" * 70, "Line: 32"),
        (f"name,x\n{BODY}# note\n{BODY}", "Line: 32"),
        (f"name,x\n{BODY}   \n{BODY}", "(?s)Line: 32.*line of spaces"),
        (f'name,x\n{BODY}"open,1\n{BODY}', "Line: 32"),
        (f"name,x\n{BODY * 1000}short\n", "Line: 30002"),
        (f'name,x\n{BODY * 1000}a,"open\n{BODY}', "Line: 30002"),
        (f"Report\nname,x\n{BODY}", "(?s)Line: 2.*skip"),
        (f"name,x\n{BODY}a,1\r\n{BODY}", "line end"),
        (f"name,x\r\na,1\r\n{BODY}", "line end"),
    ],
    ids=["wider", "comment", "spaces", "quote", "late", "late quote", "title", "lf", "crlf"],
)
def test_an_odd_line_is_named(con, text, message):
    con.execute("SET threads = 2")  # DuckDB reads otherwise when files far outnumber threads
    write(f"name,x\n{BODY}", "a.csv")
    with pytest.raises(ClusterError, match=message) as caught:
        label(con, [*["a.csv"] * 8, write(text)], "out.csv")
    assert "in.csv" in str(caught.value)


def test_a_line_of_totals_is_refused(con):
    with pytest.raises(ClusterError, match=r'"x" is 754\.35 is the total'):
        label(con, write(f"name,x\n{BODY}Sum,754.35\n"), "out.csv")
    assert label(con, write(f"name,x\n{BODY}far,760\n"), "out.csv").n_rows == 31


def test_files_may_differ_in_delimiter_and_column_order(con):
    names = [write("x,y\n1,2\n", "a.csv"), write("", "b.csv"), write("y;x\n4;3.5\n", "c.csv")]
    label(con, names, "segments")
    assert con.sql("SELECT x, y FROM segments").fetchall() == [(1, 2), (3.5, 4)]


@pytest.mark.parametrize("into", ["segments", "'out.parquet'"])
def test_a_column_takes_a_type_only_if_that_gives_its_text_back(con, into):
    columns = {
        "x": (["1.50", "2e0"], [1.5, 2]),
        "count": (["1", "-20"], [1, -20]),
        "ratio": (["0.25", "3"], [0.25, 3]),
        "price": (["1.10", "22.00"], [Decimal("1.10"), Decimal("22.00")]),
        "day": (["2024-03-01", "2024-12-31"], [date(2024, 3, 1), date(2024, 12, 31)]),
        "flag": (["true", "false"], [True, False]),
        "version": (["1.10", "1.1"], None),
        "part": (["12E3", "7E2"], None),
        "zip": (["10001", "00501"], None),
        "iccid": (["89014103211118510720", "89014103211118510721"], None),
        "country": (["NO", "NO"], None),
        "seen": (["2024-03-01T10:00:00+02:00", "2024-03-01T10:00:00-05:00"], None),
        "born": (["01/02/2024", "03/04/2024"], None),
    }
    lines = columns, *zip(*(texts for texts, _ in columns.values()), strict=True)
    label(con, write("".join(",".join(line) + "\n" for line in lines)), into.strip("'"), features="x")
    for name, (texts, values) in columns.items():
        assert [value for (value,) in con.sql(f'SELECT "{name}" FROM {into}').fetchall()] == (values or texts)


def test_long_whole_numbers_keep_their_digits_by_default(con):
    label(con, write("iccid,x\n89014103211118510720,1.5\n89014103211118510721,2.5\n"), "out.parquet")
    assert con.sql("SELECT max(iccid) FROM 'out.parquet'").fetchall() == [("89014103211118510721",)]


@pytest.mark.parametrize(
    ("values", "remedy", "mean"),
    [
        (["303", "1.206"], {"thousands": ".", "decimal_separator": ","}, 754.5),
        (["303", "1.206"], {"decimal_separator": "."}, 152.103),
        (["01/02/1970", "01/04/1970"], {"dateformat": "%m/%d/%Y"}, 2 * 86400),
    ],
)
def test_an_ambiguous_feature_is_refused_by_name_until_it_is_explained(con, values, remedy, mean):
    write("name;spend\n" + "".join(f"a;{value}\n" for value in values))
    with pytest.raises(ClusterError, match=f'"spend" holds .*{next(iter(remedy))}'):
        label(con, "in.csv", "out.csv", features="spend")
    summary = label(con, "in.csv", "out.csv", features="spend", n_clusters=1, read_options=remedy)
    assert summary.clusters[0]["centroid"] == pytest.approx([mean])
    assert copied("out.csv") == records("in.csv", delimiter=";")


def test_groups_are_told_apart_by_their_text(con):
    write("version,x\n1.1,1\n1.10,2\n")
    summary = label(con, "in.csv", "out.csv", group_by="version")
    assert sorted(row["version"] for row in summary.clusters) == ["1.1", "1.10"]


def test_users_text_is_inert_in_the_files_that_the_job_composes(con):
    groups = ['=HYPERLINK("x")', "'=1", "@a", "-1+2", "Yes", "-5"]
    with open("in.csv", "w", newline="") as file:
        csv.writer(file).writerows(
            [["=g", "class", "x"], *([g, "+1+1", x] for g in groups for x in (1, 2, 9))]
        )
    label(con, "in.csv", "out.csv", group_by="=g", truth="class", n_clusters=2)
    assert copied("out.csv") == records("in.csv")
    for output in "out_clusters.csv", "out_metrics.csv":
        assert {record[0] for record in records(output)} == {
            "'=g",
            "Yes",
            "-5",
            *(f"'{g}" for g in groups[:4]),
        }
    assert "'+1+1" in records("out_clusters.csv")[1]
    write_page(con, "out.csv", Path("out.html"))
    label(con, "in.csv", "typed.parquet", group_by="=g", truth="class", n_clusters=2)
    write_page(con, "typed.parquet", Path("typed.html"))
    page, expected = (Path(name).read_text() for name in ("out.html", "typed.html"))
    assert page.count("<img") == expected.count("<img") > 0
    assert "&#39;+1" not in page
