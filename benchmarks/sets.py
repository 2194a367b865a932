"""The public sets with known classes: one folder for each kind, and a Parquet file for each set."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dbcluster.arrays import Ints

KINDS = "tables", "embeddings", "data", "more_shapes"
FOLDER_HELP = f"holds the folders {', '.join(KINDS)}, of Parquet files whose last column is truth"
NOISY_SETS = "chameleon_t4_8k", "chameleon_t5_8k", "chameleon_t7_10k", "chameleon_t8_8k"
CHAMELEON_SETS = *NOISY_SETS, "disk_4000n", "dense_disk_5000"
# Sets that are copies or redrawings of others, under another name.
RELATIVES = {
    "complex": "chameleon",
    "statlog": "segment",
    "dense": "disk",
    "biopsy": "breast",
    "st": "square",
}


@dataclass(frozen=True)
class KnownSet:
    kind: str
    name: str
    rows: pa.Table
    truth: Ints  # -1 is noise

    @property
    def options(self) -> dict[str, Any]:
        """All that a benchmark may tell the method."""
        has_text = any(
            pa.types.is_large_string(kind) or pa.types.is_string(kind) for kind in self.rows.schema.types
        )
        features = {"features": self.rows.column_names} if has_text else {}
        return features | ({"metric": "cosine"} if self.kind == "embeddings" else {})

    @property
    def family(self) -> str:
        """Sets of one family are never on both sides of a cross-validation."""
        stem = re.split(r"(?<=[a-z])[\d_]", self.name)[0]
        return RELATIVES.get(stem, stem)


def known_sets(folder: Path, kinds: tuple[str, ...] = KINDS) -> list[KnownSet]:
    tables = {
        path: pq.read_table(path) for kind in kinds for path in sorted((folder / kind).glob("*.parquet"))
    }
    if not tables:
        raise SystemExit(
            f"{folder} has no sets in {', '.join(kinds)}. docs/quality.md says where they come from."
        )
    return [
        KnownSet(path.parent.name, path.stem, table.drop_columns("truth"), table["truth"].to_numpy())
        for path, table in tables.items()
    ]
