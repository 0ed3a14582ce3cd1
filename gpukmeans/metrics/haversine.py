"""The great-circle distance between places, on a sphere of the Earth's mean radius, in kilometres.

The trigonometry runs on the host, so that every device gets the same bits.
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, dense_copy, namespace, to_device_of, to_host
from gpukmeans.backend.errors import Argument, Data, Message
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.distance import Distance, Norm
from gpukmeans.kernels.views import Embedding, View
from gpukmeans.metrics.sphere import SphericalMetric

RADIUS = 6371.0088
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LATITUDE = re.compile(r"lat|.*latitud.*")
_LONGITUDE = re.compile(r"lon|long|lng|.*longitud.*")


def to_points(places: HostArray) -> HostArray:
    """Return the (..., 3) points at float64 (..., 2) degrees, or NaN where there is none."""
    latitude = np.where(np.abs(places[..., 0]) <= 90, places[..., 0], np.nan)
    up, out = _sin_cos(latitude)
    sin, cos = _sin_cos(np.fmod(places[..., 1], 360))
    points: HostArray = RADIUS * np.stack([out * cos, out * sin, up], axis=-1)
    return points


def to_places(points: HostArray) -> HostArray:
    """Return the (..., 2) degrees of (..., 3) points. Longitudes run from −180 to 180."""
    x, y, z = np.moveaxis(points + 0.0, -1, 0)  # without −0, a pole has longitude 0
    angles = np.stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)], axis=-1)
    places: HostArray = np.degrees(angles)
    return places


def arcs(chords: Array) -> Array:
    """Return the great-circle distances between points that lie these float64 `chords` apart."""
    xp = namespace(chords)
    sines = chords / (2 * RADIUS)
    sines[sines > 1] = 1.0
    return (2 * RADIUS) * xp.asin(sines)


def unwrapped(longitudes: Array, middles: Array | float) -> Array:
    """Return the longitudes, moved by whole turns to within 180° of `middles`."""
    return longitudes - 360 * namespace(longitudes).round((longitudes - middles) / 360)


def _sin_cos(degrees: HostArray) -> tuple[HostArray, HostArray]:
    """Take right angles off exactly, so that a pole is one point and 180° is −180°."""
    quarters = np.round(degrees / 90)
    angles = np.radians(degrees - 90 * quarters)
    sin = np.sin(angles)
    cos = np.cos(angles)
    turn = quarters.astype(np.int8)
    sin, cos = np.where(turn & 1, cos, sin), np.where(turn & 1, -sin, cos)
    signs = 1 - (turn & 2)
    return sin * signs, cos * signs


def _named(column: str, name: re.Pattern[str]) -> bool:
    return any(name.fullmatch(word.lower()) for word in _WORD.findall(column))


def _fault(place: HostArray, where: str) -> str:
    return Message(
        Data(),
        f" has {place[0]:.9g} at ",
        where,
        ", but a latitude lies from -90 to 90. For ",
        Argument("metric", "haversine"),
        ", pass latitude and then longitude, in degrees.",
    )


class Haversine(SphericalMetric):
    """Rows hold latitude and longitude in degrees, and become points in space."""

    name = "haversine"
    view = View(embedding=Embedding(3, to_points, to_places, _fault))
    distance = Distance(Norm.L2, arcs)
    radius = RADIUS
    scalable = False

    def check_columns(self, d: int, names: tuple[str, ...] | None) -> None:
        if d != 2:
            raise ValueError(
                Message(
                    Data(),
                    f" has {d} column{'s' * (d > 1)}, but ",
                    Argument("metric", "haversine"),
                    " takes 2. Pass only latitude and then longitude, in degrees.",
                )
            )
        first, second = names or ("", "")
        if _named(first, _LONGITUDE) > _named(first, _LATITUDE) or (
            _named(second, _LATITUDE) > _named(second, _LONGITUDE)
        ):
            raise ValueError(
                Message(
                    Data(),
                    f" has the columns {[first, second]}, but ",
                    Argument("metric", "haversine"),
                    " takes latitude and then longitude. Pass them in the order "
                    f"{[second, first]}.",
                )
            )

    def check_centers(self, centers: Array, name: str) -> None:
        xp = namespace(centers)
        latitude = float(xp.max(xp.abs(centers[..., 0])))
        if latitude > 90:
            raise ValueError(
                Message(
                    f"{name} has a latitude {latitude:g} degrees from the equator. For ",
                    Argument("metric", "haversine"),
                    ", pass latitudes from -90 to 90 and then longitudes.",
                )
            )

    def unwrap(self, rows: Array, centers: HostArray, labels: Array) -> Array:
        rows = dense_copy(rows, "float64")
        rows[..., 1] = unwrapped(rows[..., 1], to_device_of(centers[to_host(labels), 1], rows))
        return rows

    def nearest(self, block: Block, centers: Array, count: int, dtype: Any) -> tuple[Array, Array]:
        xp = namespace(centers)
        indices, chords = super().nearest(block, centers, count, xp.float64)
        return indices, xp.astype(arcs(chords), dtype, copy=False)


METRIC = Haversine()
