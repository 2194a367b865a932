"""From a row to its point in the clustered space, in SQL. It mirrors `features.points.to_points`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from sqlglot import exp

from dbcluster.arrow import as_text, is_string
from dbcluster.errors import ClusterError
from dbcluster.export.syntax import FINITE, PREFIX, Sql, joined, number, own, sql, users
from dbcluster.features.space import UNSEEN, Feature
from dbcluster.features.sphere import latitude_first
from dbcluster.model.stored import StoredModel, shared_features
from dbcluster.options import EARTH_RADIUS

SOURCE, GROUPS = PREFIX + "source", PREFIX + "groups"

_SECONDS = {  # since 1970, of a date or timestamp; and since midnight, of a time
    "duckdb": ("EPOCH(:x)", "EPOCH(:x)"),
    "postgres": ("EXTRACT(EPOCH FROM :x)", "EXTRACT(EPOCH FROM :x)"),
    "sqlite": ("(JULIANDAY(:x) - 2440587.5) * 86400", "(JULIANDAY(:x) - 2451544.5) * 86400"),
    "snowflake": ("EXTRACT(EPOCH_MICROSECOND FROM CAST(:x AS TIMESTAMPLTZ)) / 1e6", None),
    "bigquery": ("UNIX_MICROS(CAST(:x AS TIMESTAMPTZ)) / 1e6", None),
    "spark": ("UNIX_MICROS(CAST(:x AS TIMESTAMPTZ)) / 1e6", None),
}


class Point:
    """Three stages of named expressions, each over the source and the stages before it.

    The last has the `coordinates` and `usable`, which says whether the row gets a label. Constants that
    differ between groups are columns of the `groups` table, whose rows meet the source's on `match`.
    """

    def __init__(self, stored: Sequence[StoredModel], dialect: str) -> None:
        self._dialect, self._partial = dialect, stored[0].model.options.missing == "use"
        features, categories = shared_features(stored)
        # Each category feature has one more dimension, for the values that no model has met.
        categories += [(each.name, UNSEEN) for each in features if each.kind == "category"]
        self.spaces = [each.model.digest.space.with_categories(categories) for each in stored]
        self.groups: dict[str, list[Sql]] = {"group": [number(place) for place in range(len(stored))]}
        self._varying: dict[bytes, str] = {}
        self._values: dict[str, Sql] = {}
        self._length: dict[str, Sql] = {}

        matches = [self._same_key(stored, place, name) for place, name in enumerate(stored[0].group_by)]
        self.match = joined(exp.And, matches) if matches else None
        numbers = [value for feature in features for value in self._numbers(feature)]
        if self.spaces[0].metric == "haversine":
            numbers = _on_the_sphere(*(numbers[::-1] if latitude_first(features) else numbers))
        elif self.spaces[0].metric == "cosine":
            squares = [sql("COALESCE(:x * :x, 0)" if self._partial else ":x * :x", x=x) for x in numbers]
            self._length["length"] = sql("NULLIF(SQRT(:total), 0)", total=joined(exp.Add, squares))
            numbers = [sql(":x / :length", x=x, length=own("length")) for x in numbers]
        texts = {
            each.name: self._named(self._text(each.name)) for each in features if each.kind == "category"
        }
        flags = [
            sql("CASE WHEN :test THEN 1 ELSE 0 END", test=_is(texts[name], value, name, categories))
            for name, value in categories
        ]
        gains = 1 / np.array([space.scale for space in self.spaces])
        scaled = {
            f"z{k + 1}": value if (gain == 1).all() else sql(":x * :gain", x=value, gain=self._constant(gain))
            for k, (value, gain) in enumerate(zip((*numbers, *flags), gains.T, strict=True))
        }
        self.coordinates = [own(name) for name in scaled]
        self.stages = [stage for stage in (self._values, self._length, scaled) if stage]
        self.usable = self._usable(self.coordinates[: len(numbers)], list(texts.values()))

    @property
    def may_lack_coordinates(self) -> bool:
        """Whether a usable row can have NULL coordinates, which distances leave out."""
        return self._partial and self.spaces[0].metric != "haversine"

    def _usable(self, numbers: Sequence[Sql], texts: Sequence[Sql]) -> Sql:
        if self.may_lack_coordinates:
            return joined(exp.Or, [sql(":x IS NOT NULL", x=each) for each in (*numbers, *texts)])
        total = joined(exp.Add, [sql("ABS(:x)", x=each) for each in numbers or self.coordinates[:1]])
        return sql(f":total < {FINITE}", total=total)

    def _column(self, name: str) -> Sql:
        return exp.Column(this=users(name, self._dialect), table=exp.to_identifier(SOURCE))

    def _text(self, name: str) -> Sql:
        return sql("CAST(:x AS TEXT)", x=self._column(name))

    def _named(self, value: Sql) -> Sql:
        self._values[name := f"x{len(self._values) + 1}"] = value
        return own(name)

    def _constant(self, by_group: np.ndarray) -> Sql:
        if (by_group == by_group[0]).all():
            return number(by_group[0])
        name = self._varying.setdefault(by_group.tobytes(), f"c{len(self._varying) + 1}")
        self.groups[name] = [number(value) for value in by_group]
        return own(name)

    def _numbers(self, feature: Feature) -> list[Sql]:
        if feature.kind == "category":
            return []
        column = self._column(feature.name)
        if feature.kind == "vector" and self._dialect != "sqlite":
            return self._elements(column, feature)
        if feature.kind != "number":
            what = "a vector, and SQLite has no arrays" if feature.kind == "vector" else "a GEOMETRY"
            raise _refusal(feature.name, f"is {what}", "its coordinates as columns")
        value = self._finite(self._double(column, feature))
        units = np.array([space.logs.get(feature.name, np.inf) for space in self.spaces])
        if np.isfinite(units).any():
            log = "SIGN(:x) * LN(1 + ABS(:x) / :unit)"
            log = log if np.isfinite(units).all() else f"COALESCE({log}, :x)"  # only some groups have a unit
            value = sql(log, x=value, unit=self._constant(units))
        return [self._named(value)]

    def _elements(self, column: Sql, feature: Feature) -> list[Sql]:
        """A vector of another length counts as NULL."""
        whole = self._named(sql(f"CASE WHEN ARRAY_LENGTH(:v) = {feature.width} THEN :v END", v=column))
        first = 1 if self._dialect in ("duckdb", "postgres") else 0
        place = "OFFSET({})" if self._dialect == "bigquery" else "{}"
        # Written out, since versions of sqlglot differ in when they shift an index.
        elements = [exp.var(f"{whole.name}[{place.format(first + k)}]") for k in range(feature.width)]
        return [self._finite(sql("CAST(:x AS DOUBLE)", x=each)) for each in elements]

    def _double(self, column: Sql, feature: Feature) -> Sql:
        if feature.stored_as == "text":
            raise _refusal(feature.name, "holds numbers as text", "a numeric type for it")
        if feature.stored_as in ("timestamp", "time"):
            if not (seconds := _SECONDS[self._dialect][feature.stored_as == "time"]):
                raise _refusal(
                    feature.name, f"is a TIME, which {self._dialect} lacks or reads otherwise", "seconds"
                )
            column = sql(seconds, x=column)
        elif feature.stored_as == "boolean":
            column = sql("CAST(:x AS INT)", x=column)
        elif self._dialect == "sqlite":  # any column can hold text, which a cast would turn into 0
            return sql("CASE WHEN CAST(:x AS DOUBLE) = :x THEN CAST(:x AS DOUBLE) END", x=column)
        return sql("CAST(:x AS DOUBLE)", x=column)

    def _finite(self, value: Sql) -> Sql:
        """Only where NaN and infinity would not simply carry through to `usable`."""
        needed = self._partial or self.spaces[0].metric == "haversine"
        return sql(f"CASE WHEN ABS(:x) < {FINITE} THEN :x END", x=value) if needed else value

    def _same_key(self, stored: Sequence[StoredModel], place: int, name: str) -> Sql:
        keys, column = pa.concat_arrays([each.tags[name] for each in stored]), self._column(name)
        kind = _key_type(keys.type, self._dialect, name)
        literals: list[Any] = [
            exp.Null() if text is None else exp.Literal.string(text) for text in as_text(keys)
        ]
        if self._dialect == "sqlite" and kind == "BOOLEAN":
            literals = [exp.convert(each) for each in keys.to_pylist()]
        self.groups[key := f"key{place + 1}"] = [sql(f"CAST(:x AS {kind})", x=each) for each in literals]
        test = ":x IS NOT DISTINCT FROM :key" if keys.null_count else ":x = :key"
        return sql(test, x=self._text(name) if kind == "TEXT" else column, key=own(key))


def _key_type(kind: pa.DataType, dialect: str, name: str) -> str:
    if pa.types.is_temporal(kind) and not pa.types.is_date(kind):
        if dialect == "sqlite":
            raise _refusal(name, "is a group's key with a time, which SQLite can spell in many ways", "text")
        return "TIME" if pa.types.is_time(kind) else "TIMESTAMPTZ" if kind.tz else "TIMESTAMP"
    if pa.types.is_decimal(kind) or kind == pa.uint64():
        return f"DECIMAL({getattr(kind, 'precision', 20)}, {getattr(kind, 'scale', 0)})"
    if is_string(kind) or pa.types.is_null(kind):
        return "TEXT"
    named = {pa.bool_(): "BOOLEAN", pa.float32(): "FLOAT", pa.float64(): "DOUBLE", pa.date32(): "DATE"}
    return named.get(kind, "BIGINT")


def _is(text: Sql, value: str | None, name: str, categories: Sequence[tuple[str, str | None]]) -> Sql:
    if value is None:
        return sql(":x IS NULL", x=text)
    if value != UNSEEN:
        return sql(":x = :value", x=text, value=exp.Literal.string(value))
    known = [each for owner, each in categories if owner == name and each != UNSEEN]
    listed = [exp.Literal.string(each) for each in known if each is not None]
    is_listed = exp.In(this=text.copy(), expressions=listed) if listed else sql(":x IS NULL", x=text)
    return sql("NOT COALESCE(:listed, :has_null)", listed=is_listed, has_null=exp.convert(None in known))


def _on_the_sphere(longitude: Sql, latitude: Sql) -> list[Sql]:
    """A latitude past a pole gives NULL."""
    degree = np.pi / 180
    east = sql(":x * :degree", x=longitude, degree=degree)
    north = sql("CASE WHEN ABS(:y) <= 90 THEN :y * :degree END", y=latitude, degree=degree)
    axes = "COS(:north) * COS(:east)", "COS(:north) * SIN(:east)", "SIN(:north)"
    return [sql(f":radius * {axis}", radius=EARTH_RADIUS, north=north, east=east) for axis in axes]


def _refusal(name: str, problem: str, remedy: str) -> ClusterError:
    return ClusterError(f'The model cannot be exported: "{name}" {problem}. Fit it on a view with {remedy}.')
