"""The one place that reads and quotes SQL names."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError
from sqlglot.tokens import Token, TokenType

from dbcluster.errors import ClusterError

# 'a', ['a', 'b'], or that list as DuckDB writes it in a view: main.list_value('a', 'b')
_CONSTANT_ARGUMENT = re.compile(r"\((S|\[S(,S)*\]|(m\.)?l\(S(,S)*\))[,)]")


def identifier(name: str) -> str:
    """Any name, quoted so that SQL reads it as one name."""
    return exp.to_identifier(name, quoted=True).sql("duckdb")


def literal(text: str) -> str:
    """Text as an SQL string, for the places where DuckDB takes no parameter."""
    return exp.Literal.string(text).sql("duckdb")


@dataclass(frozen=True)
class TableName:
    parts: tuple[str, ...]  # the table's own name comes last, after any database and schema

    @classmethod
    def parse(cls, text: str) -> TableName:
        """`schema.table` or `"odd.name"` as in SQL. Any other text is one name, just as it is written."""
        if not text.strip():
            raise ClusterError("The name of a table cannot be empty.")
        tokens = _tokens(text)
        words, dots = tokens[::2], tokens[1::2]
        if (
            len(tokens) in (1, 3, 5)
            and all(word.token_type == TokenType.IDENTIFIER or word.text.isidentifier() for word in words)
            and all(word.text and word.token_type != TokenType.STRING for word in words)
            and all(dot.token_type == TokenType.DOT for dot in dots)
            and "".join(text[token.start : token.end + 1] for token in tokens) == text
        ):
            return cls(tuple(word.text for word in words))
        return cls((text,))

    @property
    def sql(self) -> str:
        return ".".join(map(identifier, self.parts))

    def with_suffix(self, suffix: str) -> TableName:
        return TableName((*self.parts[:-1], self.parts[-1] + suffix))

    def __str__(self) -> str:
        return ".".join(part if part.isidentifier() else identifier(part) for part in self.parts)


def constant(value: Any) -> str:
    """A Python value as an SQL constant. A mapping becomes a struct."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{literal(str(key))}: {constant(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(constant, value)) + "]"
    return exp.convert(value).sql("duckdb")


def call(function: str, argument: Any, options: Mapping[str, Any]) -> str:
    """A call of a table function with constants."""
    named = (f", {identifier(name)} = {constant(value)}" for name, value in options.items())
    return f"{function}({constant(argument)}{''.join(named)})"


def projection(fields: Mapping[str, str], rows: str) -> str:
    """A FROM clause that gives each SQL expression its name."""
    return f"(SELECT {', '.join(f'{sql} AS {identifier(name)}' for name, sql in fields.items())} FROM {rows})"


def subquery(query: str) -> str:
    """A statement in brackets, without the semicolons and comments that may follow it."""
    last = max(token.end for token in _tokens(query) if token.token_type != TokenType.SEMICOLON)
    return f"({query[: last + 1]})"


def starts_query(text: str) -> bool:
    """Whether the text begins as a SELECT statement does, and is more than that one word."""
    tokens = _tokens(text)
    starts = TokenType.SELECT, TokenType.FROM, TokenType.WITH, TokenType.VALUES, TokenType.L_PAREN
    return len(tokens) > 1 and tokens[0].token_type in starts and tokens[1].token_type != TokenType.DOT


def mentions(query: str) -> set[str]:
    """Every word, name and string of a query, and its dotted names whole, since those can be files."""
    found, dotted, continues = set(), "", False
    for token in _tokens(query):
        is_dot = token.token_type == TokenType.DOT
        dotted, continues = (dotted if is_dot or continues else "") + token.text, is_dot
        found |= {token.text, dotted}
    return found


def first_arguments(query: str, functions: Collection[str]) -> list[str | None]:
    """The strings that it gives these functions as first arguments, with None for each that it computes."""
    tokens = _tokens(query)
    # One character for each token, and S for a string, so that a pattern can match the arguments.
    shapes = "".join("S" if t.token_type == TokenType.STRING else t.text.lower()[:1] or "?" for t in tokens)
    found: list[str | None] = [None] if query.strip() and not tokens else []
    for place, token in enumerate(tokens):
        if token.text.lower() in functions and shapes.startswith("(", place + 1):
            match = _CONSTANT_ARGUMENT.match(shapes, place + 1)
            if match and token.text.lower() != "query":  # whose string is more SQL
                found += [tokens[at].text for at in range(*match.span()) if shapes[at] == "S"]
            else:
                found.append(None)
    return found


def _tokens(text: str) -> list[Token]:
    """Text that is no SQL has none."""
    try:
        return Dialect.get_or_raise("duckdb").tokenize(text)
    except SqlglotError:
        return []
