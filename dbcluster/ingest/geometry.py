"""The coordinates of GEOMETRY points, which arrive in well-known binary (WKB)."""

import numpy as np
import pyarrow as pa

from dbcluster.arrays import Floats
from dbcluster.errors import ClusterError

_HEADER, _POINT = 5, 21  # bytes: the byte order and the type, and then two doubles
_SHAPES = [
    "GEOMETRY",
    "POINT",
    "LINESTRING",
    "POLYGON",
    "MULTIPOINT",
    "MULTILINESTRING",
    "MULTIPOLYGON",
    "GEOMETRYCOLLECTION",
]
_FLAT_POINT = np.dtype([("little_endian", "u1"), ("type", "<u4"), ("xy", "<f8", 2)])


def coordinates(array: pa.Array, name: str) -> Floats:
    """Each point's x and y, which are NaN for a NULL or empty geometry. A z or m is ignored."""
    array = array.storage if isinstance(array, pa.ExtensionArray) else array
    present = array.drop_null().cast(pa.large_binary())
    points = np.full((len(array), 2), np.nan)
    if not len(present):
        return points
    _, ends, content = present.buffers()
    offsets, data = (
        np.frombuffer(ends, np.int64, len(present) + 1, 8 * present.offset),
        np.frombuffer(content, "u1"),
    )
    found = None
    if np.all(np.diff(offsets) == _POINT):
        flat = data[offsets[0] : offsets[-1]].view(_FLAT_POINT)
        found = flat["xy"] if np.all((flat["type"] == 1) & (flat["little_endian"] == 1)) else None
    rows = array.is_valid().to_numpy(zero_copy_only=False) if array.null_count else slice(None)
    points[rows] = _of_any_shapes(data, offsets[:-1], name) if found is None else found
    return points


def _of_any_shapes(data: np.ndarray, starts: np.ndarray, name: str) -> Floats:
    def field(at: int, kind: str) -> np.ndarray:
        raw = data.take(starts[:, None] + at + np.arange(np.dtype(kind).itemsize), mode="clip")
        return np.where(data[starts] == 1, raw.view(f"<{kind}")[:, 0], raw.view(f">{kind}")[:, 0])

    shape = field(1, "u4") % 1000  # the thousands tell of z and m
    if len(others := shape[(shape != 1) & (field(_HEADER, "u4") > 0)]):
        raise ClusterError(
            f'"{name}" holds a {_SHAPES[others[0] if others[0] < len(_SHAPES) else 0]}, and only points can '
            "be clustered. Use each shape's centroid, such as ST_Centroid of the spatial extension gives."
        )
    return np.where(
        (shape == 1)[:, None], np.column_stack([field(_HEADER, "f8"), field(_HEADER + 8, "f8")]), np.nan
    )
