"""File formats, known by the ending of a name."""

from __future__ import annotations

import os
import re
from typing import NamedTuple


class Format(NamedTuple):
    ending: str  # as it was written, with that of any compression
    kind: str  # parquet, csv or json
    copy_options: str


PARQUET = Format(".parquet", "parquet", "FORMAT parquet")

_ENDING = re.compile(r"\.(?:(parquet|pq)|(csv|tsv|json|jsonl|ndjson)(?:\.(gz|zst))?)$", re.IGNORECASE)
_COMPRESSIONS = {"": "none", "gz": "gzip", "zst": "zstd"}
_DIALECTS = {"tsv": ", DELIMITER '\t'", "json": ", ARRAY true"}


def format_of(name: str) -> Format | None:
    if not (match := _ENDING.search(name.partition("?")[0] if is_url(name) else name)):
        return None
    parquet, text, compression = (group.lower() for group in match.groups(""))
    if parquet:
        return PARQUET._replace(ending=match[0])
    kind = "json" if "json" in text else "csv"
    return Format(
        match[0], kind, f"FORMAT {kind}, COMPRESSION {_COMPRESSIONS[compression]}{_DIALECTS.get(text, '')}"
    )


def is_url(name: str) -> bool:
    return "://" in name


def names_folder(name: str) -> bool:
    return name.endswith(("/", os.sep))
