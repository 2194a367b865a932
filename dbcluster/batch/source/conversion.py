"""The types of a CSV file's columns, each checked against all of the column's text.

A feature takes any type that can read its values. Every other column takes a type only if that type gives
the text back, so that 1.10, 007, NO and a time's offset stay as they were written.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from dbcluster.batch.session import Session
from dbcluster.batch.source.csv import Csv
from dbcluster.db.names import identifier, literal
from dbcluster.errors import ClusterError, Option
from dbcluster.ingest.schema import Column

_NUMBERS = "BIGINT", "HUGEINT", "UHUGEINT", "BIGNUM", "DOUBLE"
_CODE = r"^\s*[-+]?(0[\dxXbB]|\d{19,}\s*$)"  # digits that a number would not keep
_THOUSANDS = r"-?(0|[1-9]\d{0,2}(\.\d{3})?)"
_COLUMNS_AT_A_TIME = 100  # DuckDB's planning is quadratic in a query's aggregates


class Conversion:
    """Its methods give SQL over the text columns of `rows`. A column that they leave out stays as it is."""

    def __init__(self, session: Session, rows: str, columns: Sequence[Column], csv: Csv) -> None:
        self._session, self._rows, self._csv = session, rows, csv
        self._types = {
            each.name: csv.suggested[each.name]
            for each in columns
            if each.is_text and each.name in csv.suggested
        }
        self._ambiguous: dict[str, str] = {}
        self._totals: dict[str, float | None] = {}
        self.readable = self._readable()

    def exact(self, names: Iterable[str]) -> dict[str, str]:
        """The conversions of these columns that lose nothing."""
        names = [name for name in names if name in self.readable and name not in self._ambiguous]
        facts = self._facts({name: self._round_trips(name) for name in names})
        exact = {}
        for name, found in facts.items():
            if found["same"] or found.get("same_without_zero"):
                exact[name] = self.readable[name]
            elif found.get("scale"):
                exact[name] = f"{self._digits(name)}::DECIMAL(18, {found['scale']})"
        return exact

    def refuse_ambiguous(self, names: Iterable[str]) -> None:
        for name in filter(self._ambiguous.__contains__, names):
            raise ClusterError(f'"{name}" holds {self._ambiguous[name]} in ', Option("read_options"), ".")

    def refuse_total(self, features: Iterable[str]) -> None:
        """A sheet's line of totals lies so far from the rest that it would decide the scales."""
        totals = {name: self._totals[name] for name in features if name in self._totals}
        if totals and all(totals.values()):
            name, total = next(iter(totals.items()))
            raise ClusterError(
                f'The row in which "{name}" is {total:.15g} is the total of the others. Remove that line, '
                "or choose the rows in a query: SELECT * FROM 'file.csv' WHERE ..."
            )

    def _readable(self) -> dict[str, str]:
        facts = self._facts(
            {
                name: self._number_checks(name) if kind in _NUMBERS else self._other_checks(name)
                for name, (kind, _) in self._types.items()
            }
        )
        readable = {}
        for name, found in facts.items():
            if self._types[name][0] not in _NUMBERS:
                if found["reads"]:
                    readable[name] = self._cast(name)
                if "example" in found and (found["swaps"] or not found["reads"]):
                    option = f"{self._types[name][0].lower()}format"
                    self._ambiguous[name] = (
                        f"'{found['example']}', whose day and month are unclear. Set {option}"
                    )
            elif found["whole"] or found["reads"]:
                readable[name] = f"{self._digits(name)}::{'BIGINT' if found['whole'] else 'DOUBLE'}"
                self._totals[name] = found["total"]
                if found.get("grouped") and not found["whole"]:
                    self._ambiguous[name] = (
                        f"'{found['example']}', where the dot may mark decimals or thousands. "
                        "Set decimal_separator=. for decimals, or thousands=. and decimal_separator=,"
                    )
        return readable

    def _number_checks(self, name: str) -> dict[str, str]:
        text = self._digits(name)
        checks = {
            "whole": _all(text, f"TRY_CAST({text} AS BIGINT)::VARCHAR = ltrim({text}, ' +')"),
            "reads": _all(
                text, f"TRY_CAST({text} AS DOUBLE) IS NOT NULL AND NOT regexp_matches({text}, '{_CODE}')"
            ),
        }
        value = f"TRY_CAST({text} AS DOUBLE)"
        sums_up = f"count_if({value} <> 0) > 10 AND abs(sum({value}) / max({value}) - 2) < 1e-6"
        checks["total"] = f"CASE WHEN {sums_up} THEN max({value}) END"
        if not {"decimal_separator", "thousands"} & self._csv.options.keys():
            checks["grouped"] = _all(text, f"regexp_full_match({text}, '{_THOUSANDS}')")
            checks["example"] = f"max({text}) FILTER (contains({text}, '.'))"
            if all(dialect.get("delim") == "," for dialect in self._csv.dialects.values()):
                # Between commas, three decimals in every value are ordinary. 303 beside 1.206 is not.
                checks["grouped"] += f" AND bool_or(NOT contains({text}, '.'))"
        return checks

    def _other_checks(self, name: str) -> dict[str, str]:
        text, (kind, form) = identifier(name), self._types[name]
        checks = {"reads": _all(text, f"{self._cast(name)} IS NOT NULL")}
        if form and not form.startswith("%Y") and f"{kind.lower()}format" not in self._csv.options:
            swapped = re.sub("%[dm]", lambda field: "%m" if field[0] == "%d" else "%d", form)
            checks["swaps"] = _all(text, f"try_strptime({text}, {literal(swapped)}) IS NOT NULL")
            checks["example"] = f"min({text})"
        return checks

    def _round_trips(self, name: str) -> dict[str, str]:
        kind, back = self._types[name][0], f"({self.readable[name]})::VARCHAR"
        if kind not in _NUMBERS:
            asked_for = f"{kind.lower()}format" in self._csv.options
            return {
                "same": "bool_and(true)"
                if asked_for
                else _all(identifier(name), f"{back} = {identifier(name)}")
            }
        text = f"ltrim({self._digits(name)})"
        scale = f"len({text}) - strpos({text}, '.')"
        fixed = _all(text, rf"regexp_full_match({text}, '-?\d+\.\d+') AND len({text}) < 20")
        return {
            "same": _all(text, f"{back} = {text}"),
            "same_without_zero": _all(text, rf"regexp_replace({back}, '\.0$', '') = {text}"),
            "scale": f"CASE WHEN {fixed} AND min({scale}) = max({scale}) THEN min({scale}) END",
        }

    def _digits(self, name: str) -> str:
        """The text with a decimal point and no thousands mark."""
        text = identifier(name)
        for option, standard in ("thousands", ""), ("decimal_separator", "."):
            if option in self._csv.options:
                text = f"replace({text}, {literal(self._csv.options[option])}, '{standard}')"
        return text

    def _cast(self, name: str) -> str:
        text, (kind, form) = identifier(name), self._types[name]
        return f"try_strptime({text}, {literal(form)})::{kind}" if form else f"TRY_CAST({text} AS {kind})"

    def _facts(self, aggregates: Mapping[str, Mapping[str, str]]) -> dict[str, dict[str, Any]]:
        """The values of each column's named aggregates."""
        names = list(aggregates)
        facts: dict[str, dict[str, Any]] = {}
        for start in range(0, len(names), _COLUMNS_AT_A_TIME):
            some = names[start : start + _COLUMNS_AT_A_TIME]
            fields = ", ".join(sql for name in some for sql in aggregates[name].values())
            values = iter(self._session.rows(f"SELECT {fields} FROM {self._rows}")[0])
            facts |= {name: {fact: next(values) for fact in aggregates[name]} for name in some}
        return facts


def _all(text: str, condition: str) -> str:
    return f"bool_and({text} IS NULL OR coalesce({condition}, false))"
