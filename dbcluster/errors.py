"""The one error that users are meant to see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Option:
    """An option that a message mentions, and perhaps the value that it recommends."""

    name: str
    value: bool | int | str | Sequence[str] | None = None

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name} := {_in_sql(self.value)}"


class ClusterError(ValueError):
    """Bad input or a passed limit. The message names the cause and the remedy.

    Options are parts of their own, so that each front end can spell them as its users type them:
    `ClusterError("There are too many groups. Raise ", Option("max_summaries"), ".")`.
    """

    def __init__(self, *parts: str | Option) -> None:
        self.parts = parts
        super().__init__(self.message(str))

    def message(self, spell: Callable[[Option], str]) -> str:
        return "".join(spell(part) if isinstance(part, Option) else part for part in self.parts)


def _in_sql(value: bool | int | str | Sequence[str]) -> str:
    if isinstance(value, int):
        return str(value).lower()
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return f"[{', '.join(map(_in_sql, value))}]"
