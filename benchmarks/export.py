"""An exported model in plain DuckDB, beside birch_predict."""

from functools import partial
from timeit import repeat

import dbcluster

CASES = (10_000_000, 8, 10), (100_000, 2, 2000), (50_000, 384, 20)  # rows, dimensions, prototypes


def main() -> None:
    for rows, dimensions, prototypes in CASES:
        columns = ", ".join(f"{value(k, prototypes)} AS x{k}" for k in range(dimensions))
        columns = (
            columns
            if dimensions < 100
            else f"[({value('k', prototypes)})::FLOAT FOR k IN range({dimensions})] AS v"
        )
        with dbcluster.connect() as con:
            con.execute(f"""
                CREATE TABLE points AS SELECT {columns} FROM range({rows}) AS numbers(i);
                CREATE TABLE few AS FROM points LIMIT 8000;
                CREATE TABLE model AS FROM birch_fit('few', n_clusters := {prototypes}, method := 'kmeans');
            """)
            [(query, count)] = con.sql(
                "SELECT sql, len(prototypes) FROM birch_to_sql('model', 'points'), model"
            ).fetchall()
            exported, predicted = (
                min(repeat(partial(total, con, source), number=1, repeat=2))
                for source in (f"({query})", "birch_predict('points', 'model')")
            )
        print(
            f"{rows:,} x {dimensions}, {count} prototypes: {exported:.2f} s, birch_predict {predicted:.2f} s"
        )


def value(dimension: int | str, clusters: int) -> str:
    return f"hash(i % {clusters} * 1000 + {dimension}) % 1000 + random()"


def total(con, source: str) -> None:
    con.execute(f"SELECT sum(cluster_id) FROM {source}").fetchall()


if __name__ == "__main__":
    main()
