"""Which of a source's columns play which part, from their names and SQL types alone."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from dbcluster.errors import ClusterError
from dbcluster.options import Roles, folded

OUTPUTS = ("cluster_id", "outlier_score")

_WHOLE = r"U?(?:TINY|SMALL|BIG|HUGE)INT|U?INTEGER|BIGNUM|DECIMAL\(\d+, ?0\)"
NUMBER_TYPE = rf"(?:{_WHOLE}|FLOAT|DOUBLE|DECIMAL\(\d+, ?\d+\))"
_KEY_WORDS = ("id", "key", "pk", "fk", "uid", "uuid", "guid", "idx")
_CODE_WORDS = ("code", "isbn", "phone", "sku", "zip")  # as text, such digits are no quantity
# Keys written as one word. Their stems are listed, since many plain words end like them.
_KEY_NAME = re.compile(
    r"index|level_\d+|__index_level_\d+__|unnamed: ?\d+|row_?(?:id|no|num|number|names?)"
    r"|(?:.*_)?(?:account|client|cust|customer|device|employee|event|geoname|item|member|movie|object|order"
    r"|part|passenger|patient|person|product|record|row|session|store|student|supp|transaction|user)(?:id|key)"
)


@dataclass(frozen=True)
class Column:
    name: str
    type: str  # as DuckDB writes it

    @property
    def is_number(self) -> bool:
        return bool(re.fullmatch(NUMBER_TYPE, self.type))

    @property
    def is_vector(self) -> bool:
        return bool(re.fullmatch(rf"{NUMBER_TYPE}\[\d*\]", self.type))

    @property
    def length(self) -> int | None:
        """The length of an ARRAY."""
        match = re.search(r"\[(\d+)\]$", self.type)
        return int(match[1]) if match else None

    @property
    def is_text(self) -> bool:
        return self.type.startswith("VARCHAR") and not self.type.endswith("]")

    @property
    def is_enum(self) -> bool:
        return self.type.startswith("ENUM") and not self.type.endswith("]")

    @property
    def is_ordered(self) -> bool:
        """Not a number, but usable as one."""
        return bool(re.fullmatch(r"BOOLEAN|DATE|TIME|TIMESTAMP(?:_M?N?S| WITH TIME ZONE)?", self.type))

    @property
    def is_plain(self) -> bool:
        """Whether its values keep their identity as text, in Arrow and in DuckDB alike."""
        number = self.is_number and self.type not in ("UHUGEINT", "BIGNUM")
        return number or self.is_text or self.is_enum or self.is_ordered or self.type in ("UUID", '"NULL"')

    @property
    def is_key(self) -> bool:
        """Whole numbers or text under a key's name, or a list of whole numbers such as tag_ids."""
        if self.is_vector:
            return bool(re.match(_WHOLE, self.type)) and Column(self.name.removesuffix("s"), "").has_key_name
        if self.is_text and self._words[-1].endswith(_CODE_WORDS):
            return True
        return (self.is_text or bool(re.fullmatch(_WHOLE, self.type))) and self.has_key_name

    @property
    def has_key_name(self) -> bool:
        words = self._words
        return words[-1] in _KEY_WORDS or words[0] == "id" or bool(_KEY_NAME.fullmatch(self.name.lower()))

    @property
    def _words(self) -> list[str]:
        return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+", self.name)] or [""]

    @property
    def carried_as(self) -> str:
        """The SQL type in which its values are handed to Python."""
        if self.is_vector:
            element, length = self.type.split("[")
            return f"{'FLOAT' if element == 'FLOAT' else 'DOUBLE'}[{length}"
        if self.type in ("BIGNUM", "UHUGEINT") or re.fullmatch(
            r"DECIMAL\((\d|1[0-8]), ?[1-9]\d*\)", self.type
        ):
            return "DOUBLE"  # longer and whole decimals may be keys, and keep every digit
        return self.type if self.is_number or self.is_ordered else "VARCHAR"


@dataclass(frozen=True)
class Selection:
    features: tuple[Column, ...]
    by_default: bool = False  # whether the features were chosen rather than named
    weight: Column | None = None
    group_by: tuple[Column, ...] = ()
    label: Column | None = None
    truth: Column | None = None

    @property
    def columns(self) -> tuple[Column, ...]:
        """Every column that has a part, once."""
        parts = (*self.features, self.weight, *self.group_by, self.label, self.truth)
        return tuple(dict.fromkeys(column for column in parts if column))


def select(columns: Sequence[Column], roles: Roles) -> Selection:
    def named(option: str) -> Column | None:
        name = getattr(roles, option)
        return None if name is None else find(columns, name, option)

    weight, label, truth = named("weight"), named("label"), named("truth")
    group_by = tuple(find(columns, name, "group_by") for name in roles.group_by)
    if weight and not (weight.is_number or weight.is_text):
        raise ClusterError(f'weight must name a column of numbers, and "{weight.name}" is {weight.type}.')
    if odd := [column for column in group_by if not column.is_plain]:
        raise ClusterError(
            f'group_by names "{odd[0].name}", which is {odd[0].type}. Cast it to VARCHAR first.'
        )
    if roles.features is None:
        features = _default_features(columns, roles)
    else:
        features = tuple(find(columns, name, "features") for name in roles.features)
    for column in features:
        if not (
            column.is_number or column.is_vector or column.is_ordered or column.is_text or column.is_enum
        ):
            raise ClusterError(
                f'The feature "{column.name}" is {column.type}. '
                "Cast it to a number, a list of numbers or text."
            )
    return Selection(features, roles.features is None, weight, group_by, label, truth)


def find(columns: Sequence[Column], name: str, option: str) -> Column:
    """The column of that name, ignoring case as DuckDB does."""
    for column in columns:
        if folded(column.name) == folded(name):
            return column
    names = [column.name for column in columns]
    close = get_close_matches(name, names, 1)
    hint = f'Did you mean "{close[0]}"?' if close else f"Its columns are {listed(names)}."
    if "," in name:
        hint = f"Several columns take a list: {_list_literal(part.strip() for part in name.split(','))}."
    raise ClusterError(f'{option} names the column "{name}", which the source does not have. {hint}')


def candidates(columns: Sequence[Column], roles: Roles) -> list[Column]:
    """The columns that may be default features, whatever their type."""
    taken = {folded(name) for name in (*roles.others, *OUTPUTS)}
    unnamed = [column for column in columns if re.fullmatch(r"column\d+", column.name)]
    if unnamed == list(columns[:1]) and len(columns) > 1:  # a data frame's index, saved under an empty header
        taken |= {column.name for column in unnamed if re.fullmatch(_WHOLE, column.type)}
    return [column for column in columns if folded(column.name) not in taken and not column.is_key]


def text_to_probe(columns: Sequence[Column], roles: Roles) -> tuple[Column, ...]:
    """The text columns that would be default features if they held numbers."""
    free = candidates(columns, roles)
    if roles.features is not None or any(column.is_vector for column in free):
        return ()
    return tuple(column for column in free if column.is_text)


def refuse_outputs(columns: Sequence[Column], outputs: Sequence[str]) -> None:
    if taken := [column.name for column in columns if folded(column.name) in outputs]:
        raise ClusterError(
            f"The source already has {listed(taken)}, which the result would hide. Leave it out or rename it "
            f"first, as in: WITH fresh AS (SELECT * EXCLUDE ({', '.join(taken)}) FROM ...)"
        )


def listed(names: Iterable[str], most: int = 12) -> str:
    quoted = [f'"{name}"' for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")


def features_option(names: Iterable[str]) -> str:
    """The option as a user would type it."""
    return f"features := {_list_literal(names)}"


def _list_literal(names: Iterable[str]) -> str:
    return "[" + ", ".join("'" + name.replace("'", "''") + "'" for name in names) + "]"


def _default_features(columns: Sequence[Column], roles: Roles) -> tuple[Column, ...]:
    free = candidates(columns, roles)
    vectors = [column for column in free if column.is_vector]
    if len(vectors) > 1:
        raise ClusterError(
            f"The source has several vector columns: {listed(column.name for column in vectors)}. "
            f"Choose one, as in {features_option([vectors[0].name])}."
        )
    if not (chosen := vectors or [column for column in free if column.is_number]):
        described = ", ".join(f'"{column.name}" {column.type}' for column in columns[:12])
        raise ClusterError(
            f"The source has no numeric column to cluster by, keys aside. It has {described}. "
            "Name the columns in features, which also takes text, dates and booleans."
        )
    return tuple(chosen)
