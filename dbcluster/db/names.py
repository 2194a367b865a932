"""The one place that reads and quotes SQL names."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError
from sqlglot.tokens import Token, TokenType

from dbcluster.errors import ClusterError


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


def _tokens(text: str) -> list[Token]:
    """Text that is no SQL has none."""
    try:
        return Dialect.get_or_raise("duckdb").tokenize(text)
    except SqlglotError:
        return []
