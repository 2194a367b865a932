"""File formats, known by the ending of a name."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

import pyarrow as pa

SMALL_DICTIONARY = 2048  # values


class Format(NamedTuple):
    ending: str  # as it was written, with that of any compression
    kind: str  # parquet, csv or json
    copy_options: str

    @property
    def reader(self) -> str:
        return f"read_{self.kind}"

    def suited_to(self, sample: pa.RecordBatch | None) -> Format:
        """DuckDB spends a quarter of a Parquet write on dictionaries that distinct values then overflow.

        It may give up early where each column has either few values or hardly any repeats.
        """
        if self.kind != "parquet" or sample is None or any(map(_is_composite, sample.schema.types)):
            return self
        counts = (len(column.unique()) for column in sample.columns)
        if any(SMALL_DICTIONARY / 2 < count < len(sample) * 0.9 for count in counts):
            return self
        return self._replace(copy_options=f"{self.copy_options}, DICTIONARY_SIZE_LIMIT {SMALL_DICTIONARY}")


PARQUET = Format(".parquet", "parquet", "FORMAT parquet")
CSV = Format(".csv", "csv", "FORMAT csv")

_ENDING = re.compile(r"\.(?:(parquet|pq)|(csv|tsv|json|jsonl|ndjson)(?:\.(gz|zst))?)$", re.IGNORECASE)
_COMPRESSIONS = {"": "none", "gz": "gzip", "zst": "zstd"}
_DIALECTS = {"tsv": ", DELIMITER '\t'", "json": ", ARRAY true"}


def format_of(name: str) -> Format | None:
    if not (match := _ENDING.search(name)):
        return None
    parquet, text, compression = (group.lower() for group in match.groups(""))
    if parquet:
        return PARQUET._replace(ending=match[0])
    kind = "json" if "json" in text else "csv"
    return Format(
        match[0], kind, f"FORMAT {kind}, COMPRESSION {_COMPRESSIONS[compression]}{_DIALECTS.get(text, '')}"
    )


def _is_composite(kind: pa.DataType) -> bool:
    return pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType)


def is_url(name: str) -> bool:
    return "://" in name


def names_folder(name: str) -> bool:
    return name.endswith(("/", os.sep))
