"""The one place that reads and quotes SQL names."""

from __future__ import annotations

from dataclasses import dataclass

from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError
from sqlglot.tokens import TokenType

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
        try:
            tokens = Dialect.get_or_raise("duckdb").tokenize(text)
        except SqlglotError:
            return cls((text,))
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
