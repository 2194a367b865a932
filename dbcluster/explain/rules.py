"""A rule: clauses joined by AND, each of conditions joined by OR. It selects rows exactly as its SQL does."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dbcluster.arrays import Bools, Floats, Ints
from dbcluster.explain.variables import Variable


class Condition(NamedTuple):
    variable: int
    operator: str  # '<', '>=', 'IN', 'NOT IN', 'IS NULL' or 'IS NOT NULL'
    operands: tuple[float, ...]
    cost: float  # what it takes from the rule's score, for being hard to read

    def holds(self, values: Floats) -> Bools:
        if self.operator in ("<", ">="):
            return values < self.operands[0] if self.operator == "<" else values >= self.operands[0]
        if self.operator == "IS NULL":
            return np.isnan(values)
        listed = np.isin(values, self.operands)
        return listed if self.operator == "IN" else ~listed & ~np.isnan(values)

    def sql(self, variable: Variable) -> str:
        operands = [variable.literal(each) for each in self.operands]
        if len(operands) == 1:
            operator = {"IN": "=", "NOT IN": "<>"}.get(self.operator, self.operator)
            return f"{variable.sql} {operator} {operands[0]}"
        return f"{variable.sql} {self.operator}" + (f" ({', '.join(operands)})" if operands else "")


Rule = list[list[Condition]]


def selected(rule: Rule, values: Floats) -> Ints:
    """The rows that pass, where `values` has a row for each variable."""
    rows = None
    for clause in rule:
        passing = np.logical_or.reduce(
            [
                each.holds(values[each.variable] if rows is None else values[each.variable, rows])
                for each in clause
            ]
        )
        rows = np.flatnonzero(passing) if rows is None else rows[passing]
    return np.arange(values.shape[1]) if rows is None else rows


def as_sql(rule: Rule, variables: Sequence[Variable]) -> str:
    """In the order of the columns, with a lower bound before an upper one, and any OR last."""

    def order(each: Condition) -> tuple[int, bool]:
        return each.variable, each.operator == "<"

    clauses = sorted((sorted(clause, key=order) for clause in rule), key=lambda c: (len(c), order(c[0])))
    texts = [" OR ".join(each.sql(variables[each.variable]) for each in clause) for clause in clauses]
    bracketed = [f"({text})" if len(own) > 1 else text for text, own in zip(texts, clauses, strict=True)]
    return " AND ".join(bracketed) or "TRUE"
