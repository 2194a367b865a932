import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

pytest.importorskip("dbt.adapters.duckdb", reason="needs the dbt extra")

ROOT = Path(__file__).parent.parent

# Other ways to materialize, beside the example's tables.
MORE_MODELS = {
    "adults": "{{ config(materialized='ephemeral') }} SELECT * FROM {{ ref('customers') }} WHERE age > 30",
    "over_ephemeral": """SELECT * FROM birch_cluster('{{ ref("adults") }}', n_clusters := 2)""",
    "growing": """
        {{ config(materialized='incremental') }}
        WITH fresh AS (
            FROM {{ ref('customers') }}
            {% if is_incremental() %} WHERE customer_id > (SELECT max(customer_id) FROM {{ this }})
            {% else %} WHERE customer_id < 1000 {% endif %}
        )
        FROM birch_predict('fresh', '{{ ref("regional_model") }}')
    """,
}


def dbt(project, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", "from dbt.cli.main import cli; cli()", *arguments],
        cwd=project,
        env=os.environ | {"DO_NOT_TRACK": "1", "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads((project / "target" / "run_results.json").read_text())["results"]


def test_the_example_project_builds_on_several_threads(tmp_path):
    leftovers = shutil.ignore_patterns("target", "logs", "*.duckdb")
    project = shutil.copytree(ROOT / "examples" / "dbt", tmp_path / "project", ignore=leftovers)
    for name, text in MORE_MODELS.items():
        (project / "models" / f"{name}.sql").write_text(text)

    results = dbt(project, "build", "--threads", "4")
    assert {result["status"] for result in results} == {"success", "pass"}
    assert len({result["thread_id"] for result in results}) > 1
    dbt(project, "run", "--select", "growing")

    with duckdb.connect(project / "segments.duckdb") as con:  # the results need no dbcluster
        counts = "SELECT count(cluster_id), count(DISTINCT cluster_id) FROM "
        assert con.sql(counts + "segments").fetchall() == [(30_000, 3)]
        assert con.sql(counts + "over_ephemeral").fetchall() == [(20_000, 2)]
        assert con.sql(counts + "segment_profiles").fetchall() == [(3, 3)]
        labels = "SELECT cluster_id FROM {} ORDER BY customer_id"
        assert (
            con.sql(labels.format("growing")).fetchall()
            == con.sql(labels.format("regional_segments")).fetchall()
        )
        assert not con.sql("FROM duckdb_functions() WHERE function_name LIKE 'birch%'").fetchall()
