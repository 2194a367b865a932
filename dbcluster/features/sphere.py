"""Longitude and latitude: known by name, and placed on the globe, where distances are chords in metres."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol

import numpy as np

from dbcluster.arrays import Floats
from dbcluster.errors import ClusterError, Option
from dbcluster.options import EARTH_RADIUS

AXES = "x", "y", "z"  # from the Earth's centre towards 0°E, 90°E and the north pole
LIMITS = {"longitude": 360, "latitude": 90}

_WORDS = dict.fromkeys(("lat", "latitude"), "latitude") | dict.fromkeys(
    ("lon", "lng", "long", "longitude"), "longitude"
)


class Named(Protocol):
    @property
    def name(self) -> str: ...


@lru_cache(4096)
def coordinate(name: str) -> tuple[str, tuple[str, ...]]:
    """Whether a name says "longitude", "latitude" or "", and its other words, which a pair has in common."""
    words = re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
    axes = [_WORDS[word] for word in words if word in _WORDS]
    return axes[0] if len(axes) == 1 else "", tuple(word for word in words if word not in _WORDS)


def pairs(features: Sequence[Named]) -> list[tuple[int, int]]:
    """The places of each longitude and its latitude, such as start_lon and start_lat."""
    place = {coordinate(feature.name): i for i, feature in enumerate(features)}
    return [
        (i, place["latitude", rest])
        for (axis, rest), i in place.items()
        if axis == "longitude" and ("latitude", rest) in place
    ]


def latitude_first(features: Sequence[Named]) -> bool:
    """The order is longitude, latitude unless the names say otherwise."""
    axes = [coordinate(feature.name)[0] for feature in features]
    return len(axes) == 2 and axes[0] != axes[1] and (axes[0] == "latitude" or axes[1] == "longitude")


def on_globe(degrees: Floats, features: Sequence[Named]) -> Floats:
    """A row that lacks a coordinate becomes NaN."""
    longitude, latitude = degrees.T[:: -1 if latitude_first(features) else 1].astype(np.float64, order="C")
    for (axis, limit), values in zip(LIMITS.items(), (longitude, latitude), strict=True):
        if (far := np.abs(values) > limit).any():
            if len(wrong := values[far & np.isfinite(values)]):
                raise _out_of_range(axis, wrong[0], features)
            values[far] = np.nan
    longitude *= np.pi / 180
    latitude *= np.pi / 180
    points, ring = np.empty((len(degrees), 3)), EARTH_RADIUS * np.cos(latitude)
    np.multiply(ring, np.cos(longitude), out=points[:, 0])
    np.multiply(ring, np.sin(longitude), out=points[:, 1])
    np.multiply(EARTH_RADIUS, np.sin(latitude), out=points[:, 2])
    return points


def in_degrees(points: Floats, features: Sequence[Named]) -> Floats:
    """The places above these points, which may be means, and so lie inside the globe."""
    x, y, z = points.T
    degrees = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    return np.ascontiguousarray(degrees[:: -1 if latitude_first(features) else 1].T)


def east_and_north(points: Floats, origin: Floats, features: Sequence[Named]) -> Floats:
    """How far the points lie in those directions from the origin, in metres and in the features' order."""
    longitude, latitude = np.radians(in_degrees(origin[None], ())[0])
    east = np.array([-np.sin(longitude), np.cos(longitude), 0])
    north = np.array([-east[1] * np.sin(latitude), east[0] * np.sin(latitude), np.cos(latitude)])
    return (points - origin) @ np.array([east, north][:: -1 if latitude_first(features) else 1]).T


def _out_of_range(axis: str, value: float, features: Sequence[Named]) -> ClusterError:
    name = features[-1 if (axis == "latitude") != latitude_first(features) else 0].name
    swap = " Are longitude and latitude swapped? Unless their names tell, the longitude comes first."
    return ClusterError(
        f'"{name}" holds the {axis} {value:g}, and {axis}s end at ±{LIMITS[axis]}.',
        swap * (axis == "latitude"),
        " For coordinates on a plane, set ",
        Option("metric", "euclidean"),
        ".",
    )
