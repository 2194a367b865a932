"""`dbcluster sql`: run statements, and print the rows of those that return any."""

import csv
import sys
from collections.abc import Iterator
from itertools import chain, islice

import duckdb

_ROWS_AT_A_TIME = 2048


def run_statements(con: duckdb.DuckDBPyConnection, text: str, style: str) -> None:
    for statement in con.extract_statements(text):
        result = con.sql(statement)
        if result is None or (statement.type != duckdb.StatementType.SELECT and result.columns == ["Count"]):
            continue
        if style == "table":
            result.show()
        elif style == "csv":
            rows = _streamed(result.project("COLUMNS(*)::VARCHAR"))
            first = list(islice(rows, 1))  # a query that fails prints no header
            csv.writer(sys.stdout, lineterminator="\n").writerows(chain([result.columns], first, rows))
        else:
            objects = result.project("to_json(struct_pack(*COLUMNS(*)))::VARCHAR")
            sys.stdout.writelines(f"{row}\n" for (row,) in _streamed(objects))


def _streamed(result: duckdb.DuckDBPyRelation) -> Iterator[tuple[str | None, ...]]:
    for batch in result.to_arrow_reader(_ROWS_AT_A_TIME):
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)
