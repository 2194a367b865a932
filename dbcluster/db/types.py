"""Between SQL types and Arrow's. DuckDB itself translates them, in an empty database of our own.

The user's connection cannot be asked, since it is busy with the query that wants to know.
"""

import re
from functools import cache, lru_cache

import duckdb
import pyarrow as pa

from dbcluster.ingest.schema import Column

_PAST_ARROW = re.compile(r"^(UHUGEINT|BIGNUM)\b")  # whole numbers that no Arrow type can hold
_EXACT_DIGITS = 15  # a DOUBLE tells apart all decimals of so many digits
_LOSSLESS = {"threads": 1, "arrow_lossless_conversion": True, "autoinstall_known_extensions": False}


def sql_column(name: str, sql_type: str) -> Column:
    return Column(name, sql_type, _arrow_type(sql_type))


@cache
def sql_type(kind: pa.DataType) -> str:
    with _scratch().cursor() as cursor:
        return str(cursor.from_arrow(pa.table({"value": pa.nulls(0, kind)})).types[0])


def carried_as(column: Column) -> str:
    """The SQL type in which a column is handed to Python."""
    if column.is_geometry:
        return "GEOMETRY"  # without its CRS, which only an extension may know
    if column.is_vector:
        element = "FLOAT" if column.arrow.value_type == pa.float32() else "DOUBLE"
        return f"{element}[{column.length or ''}]"
    if _PAST_ARROW.match(column.type):
        return "VARCHAR" if column.exact else "DOUBLE"
    if pa.types.is_decimal(column.arrow) and column.arrow.scale:
        # DuckDB converts decimals faster than Arrow does.
        return "DOUBLE" if column.arrow.precision <= (_EXACT_DIGITS if column.exact else 18) else column.type
    return column.type if column.is_number or column.is_ordered else "VARCHAR"


def as_literals(values: pa.Array) -> list[str | None]:
    """The text that DuckDB casts back to exactly these values."""
    with _scratch().cursor() as cursor:
        return [
            text for (text,) in cursor.from_arrow(pa.table({"v": values})).project("v::VARCHAR").fetchall()
        ]


@lru_cache(256)
def _arrow_type(sql_type: str) -> pa.DataType:
    query = f"SELECT NULL::{_PAST_ARROW.sub('HUGEINT', sql_type)} LIMIT 0"
    try:
        with _scratch().cursor() as cursor:
            return cursor.sql(query).to_arrow_table().schema.types[0]
    except duckdb.Error:  # the type of an extension, or one that Arrow lacks: no feature either way
        return pa.binary()


@cache
def _scratch() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config=dict(_LOSSLESS))
