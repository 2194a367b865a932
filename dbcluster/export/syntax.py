"""Small pieces of sqlglot syntax trees."""

import math
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from sqlglot import exp, parse_one

Sql = exp.Expression

PREFIX = "__dbcluster_"  # of every name that the query adds, so that none meets a name of the source
FINITE = "1e300"  # NaN is not below this in any dialect, as NULL and infinity are not


def sql(template: str, **parts: Any) -> Any:
    """A piece of SQL, with a copy of a tree or a number in place of each :name."""

    def filled(node: Sql) -> Sql:
        if not isinstance(node, exp.Placeholder):
            return node
        part = parts[node.name]
        return bracketed(part.copy() if isinstance(part, exp.Expression) else number(part))

    return _parsed(template).transform(filled)


def bracketed(part: Sql) -> Sql:
    """sqlglot writes a tree as it is, without the brackets that precedence needs."""
    return exp.Paren(this=part) if isinstance(part, exp.Binary) and not isinstance(part, exp.Func) else part


def number(value: float) -> Sql:
    """A float has an exponent, since DuckDB and Spark would read 0.5 as a DECIMAL."""
    if isinstance(value, int):
        return exp.Literal(this=str(value), is_string=False)
    if not math.isfinite(value):
        return exp.Null()
    text = repr(float(value))
    return exp.Literal(this=text if "e" in text else f"{text}e0", is_string=False)


def joined(operator: type[exp.Add | exp.And | exp.Or], terms: Sequence[Sql]) -> Sql:
    """As a balanced tree, since engines limit the depth of an expression."""
    if len(terms) == 1:
        return terms[0]
    middle = (len(terms) + 1) // 2
    left, right = joined(operator, terms[:middle]), joined(operator, terms[middle:])
    return operator(this=left, expression=bracketed(right) if len(terms) - middle > 1 else right)


def own(name: str, table: str | None = None) -> exp.Column:
    """A column that the query adds."""
    return exp.column(PREFIX + name, table and PREFIX + table)


def users(name: str, dialect: str) -> exp.Identifier:
    """A name of the user's. Snowflake stores plain names in capitals."""
    plain = dialect == "snowflake" and re.fullmatch(r"[a-z_][a-z\d_]*", name, re.ASCII)
    return exp.Identifier(this=name.upper() if plain else name, quoted=True)


@cache
def _parsed(template: str) -> Any:
    return parse_one(template, "duckdb")
