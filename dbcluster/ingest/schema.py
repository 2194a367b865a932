"""A source's columns, and what their Arrow types make them fit for."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import pyarrow as pa

from dbcluster.arrow import is_list, is_string, plain_type

# The codes of the common geographic systems, and how PROJJSON and WKT begin one.
_GEOGRAPHIC = re.compile(r"CRS84|CRS83|\b(4326|4269|4258|4283|4979)\b|Geographic(CRS)?\b|GEOG(CRS|CS)", re.I)
_PROJECTED = re.compile(r"ProjectedCRS|PROJ(CRS|CS)", re.I)


@dataclass(frozen=True)
class Column:
    name: str
    type: str  # as the source spells it: in SQL, if the source is DuckDB
    arrow: pa.DataType = field(compare=False)
    exact: bool = field(default=False, compare=False)  # whether its values are keys, and must not be rounded

    @classmethod
    def of_arrow(cls, name: str, kind: pa.DataType) -> Column:
        return cls(name, str(kind), kind)

    @classmethod
    def of_field(cls, field: pa.Field) -> Column:
        """GeoArrow marks a geometry in the field's metadata, unless a package has registered its type."""
        kind, metadata = field.type, field.metadata or {}
        if getattr(kind, "extension_name", "") == "geoarrow.wkb":
            return cls(field.name, f"GEOMETRY({kind.__arrow_ext_serialize__().decode()})", kind)
        if metadata.get(b"ARROW:extension:name") == b"geoarrow.wkb":
            return cls(
                field.name, f"GEOMETRY({metadata.get(b'ARROW:extension:metadata', b'').decode()})", kind
            )
        return cls.of_arrow(field.name, kind)

    def as_key(self) -> Column:
        return replace(self, exact=True)

    @cached_property
    def _plain(self) -> pa.DataType:
        return plain_type(self.arrow)

    @property
    def is_number(self) -> bool:
        return _is_number(self._plain)

    @property
    def is_vector(self) -> bool:
        return is_list(self._plain) and _is_number(self._plain.value_type)

    @property
    def is_geometry(self) -> bool:
        return self.type.startswith("GEOMETRY") and not self.type.endswith("]")

    @property
    def is_geographic(self) -> bool:
        """Whether it is a geometry whose CRS is in degrees."""
        return self.is_geometry and bool(_GEOGRAPHIC.search(self.type)) and not _PROJECTED.search(self.type)

    @property
    def is_whole(self) -> bool:
        """Whether it holds whole numbers, or lists of them."""
        kind = self._plain.value_type if self.is_vector else self._plain
        return bool(pa.types.is_integer(kind) or (pa.types.is_decimal(kind) and not kind.scale))

    @property
    def length(self) -> int | None:
        """The length of its lists, if the type fixes one."""
        return getattr(self._plain, "list_size", None)

    @property
    def is_enum(self) -> bool:
        return isinstance(self.arrow, pa.DictionaryType) and is_string(self._plain)

    @property
    def is_text(self) -> bool:
        """Free text, unlike an ENUM, a UUID or JSON."""
        return is_string(self._plain) and not isinstance(self.arrow, pa.DictionaryType | pa.BaseExtensionType)

    @property
    def is_ordered(self) -> bool:
        """A boolean, date or time: no number, but usable as one."""
        tests = pa.types.is_boolean, pa.types.is_date, pa.types.is_time, pa.types.is_timestamp
        return any(test(self._plain) for test in tests)

    @property
    def stored_as(self) -> Literal["number", "boolean", "timestamp", "time", "text"]:
        if self.is_ordered and self._plain != pa.bool_():
            return "time" if pa.types.is_time(self._plain) else "timestamp"
        return "boolean" if self.is_ordered else "text" if is_string(self._plain) else "number"

    @property
    def is_scalar_feature(self) -> bool:
        return self.is_number or self.is_ordered or self.is_text or self.is_enum

    @property
    def is_plain(self) -> bool:
        """Whether its values can be keys of groups."""
        return self.is_scalar_feature or self.arrow in (pa.uuid(), pa.null())


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))
