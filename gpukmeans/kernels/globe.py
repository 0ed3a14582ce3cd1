"""Latitude and longitude as points on a sphere of the Earth's mean radius, in kilometres.

The trigonometry runs on the host, so that every device gets the same bits.
"""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, namespace

RADIUS = 6371.0088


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
    sin, cos, turn = np.sin(angles), np.cos(angles), quarters.astype(np.int8)
    sin, cos = np.where(turn & 1, cos, sin), np.where(turn & 1, -sin, cos)
    signs = 1 - (turn & 2)
    return sin * signs, cos * signs
