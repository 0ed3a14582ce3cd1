"""Cluster an image's distinct colours, each weighted by its pixels."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.backend.errors import Argument, Message
from gpukmeans.data import validation
from gpukmeans.images.pixels import load, white
from gpukmeans.images.result import Quantized
from gpukmeans.methods.kmeans import fit
from gpukmeans.model.clustering import Clustering

FLOAT_LEVELS = 65535  # floats closer than one of these steps count as one colour in the fit
TABLE_BYTES = 3  # colours this short look their index up in a table of all of them


def quantize(
    image: Any,
    n_colors: int = 16,
    *,
    device: str | None = None,
    n_init: int = 1,
    max_iter: int = 300,
    tol: float = 1e-4,
    random_state: int | np.random.Generator | np.random.RandomState | None = None,
    progress: bool | str = "auto",
) -> Quantized:
    """Reduce an image to at most `n_colors` colours with k-means over all its pixels.

    Each pixel gets the nearest colour of the returned palette. Colours are multiplied by their
    alpha, which is one more channel, so that a faint pixel's colour counts as little as it shows.
    Fully transparent pixels share one colour, which no pixel over half opaque is given. An image
    with no more colours than asked comes back unchanged.

    Parameters
    ----------
    image : path, Pillow image, or array of shape (height, width) or (height, width, channels)
        Grey, grey and alpha, RGB or RGBA, as uint8, uint16 or floats from 0 to 1. A file or
        Pillow image is turned upright by its EXIF tag, and other modes are converted to RGB.
    n_colors : int
    device, n_init, max_iter, tol, random_state, progress
        As in `fit`. The result is always in NumPy arrays.

    Returns
    -------
    Quantized

    Examples
    --------
    >>> quantize([[0, 10], [200, 250]], 2, random_state=0).image.tolist()
    [[5, 5], [225, 225]]
    """
    k = validation.check_count(n_colors, "n_colors")
    pixels, profile = load(image)
    rows = pixels.reshape(pixels.shape[0] * pixels.shape[1], -1)
    visible = _visible(rows) if rows.shape[1] % 2 == 0 else None
    clear = visible is not None and not visible.all()
    keys = _keys(rows)
    if clear:
        keys *= visible
    distinct, counts = np.unique(keys, return_counts=True)
    if len(distinct) <= k and rows.dtype.kind == "f":  # the values themselves, not their levels
        colors = rows[np.unique(keys, return_index=True)[1]] * (distinct > 0)[:, None]
    else:
        colors = _colors(distinct, rows)
    if clear and k == 1 < len(colors):
        raise ValueError(
            Message(
                Argument("n_colors", 1),
                " is too small for an image that is partly transparent. Use at least 2.",
            )
        )

    options: dict[str, Any] = {"device": device, "n_init": n_init, "max_iter": max_iter, "tol": tol}
    options |= {"random_state": random_state, "progress": progress}
    if len(colors) <= k:
        # This model only measures distances.
        model = fit(_premultiplied(colors), 1, **options)
        palette = colors
    else:
        shown = colors[clear:]  # the transparent key, 0, comes first
        weights = counts[clear:]
        model = fit(_premultiplied(shown), k - clear, sample_weight=weights, **options)
        palette = np.concatenate([colors[:clear], _rounded_centers(model, shown, weights)])
    palette, labels = _use_every_color(model, palette, colors, counts, clear)

    if rows[0].nbytes <= TABLE_BYTES:
        table = np.empty(int(distinct[-1]) + 1, np.min_scalar_type(len(palette) - 1))
        table[distinct] = labels
        indices = table[keys]
    else:
        indices = _nearest(model, palette, rows, clear).astype(np.min_scalar_type(len(palette) - 1))
    return Quantized(
        palette.reshape(-1, *pixels.shape[2:]), indices.reshape(pixels.shape[:2]), profile
    )


def _visible(rows: HostArray) -> HostArray:
    """Tell which pixels have an alpha above 0, even when it is rounded to a level."""
    return rows[:, -1] > (0.75 / FLOAT_LEVELS if rows.dtype.kind == "f" else 0)


def _premultiplied(colors: HostArray) -> HostArray:
    """Return colours as they are compared: multiplied by their alpha, if they have one."""
    if colors.shape[1] % 2:
        return colors
    result: HostArray = colors.astype(np.float32 if colors.itemsize == 1 else np.float64)
    result[:, :-1] *= result[:, -1:] / white(colors.dtype)
    return result


def _keys(rows: HostArray) -> HostArray:
    """Return each pixel's channels packed into one integer, which NumPy sorts quickly."""
    size = min(rows.itemsize, 2)
    packed = np.zeros((len(rows), 4), f"u{size}")
    for channel, values in enumerate(rows.T):
        floats = rows.dtype.kind == "f"
        packed[:, channel] = np.rint(values.clip(0, 1) * FLOAT_LEVELS) if floats else values
    return packed.view(f"u{4 * size}")[:, 0]


def _colors(keys: HostArray, rows: HostArray) -> HostArray:
    """Return the pixels, like `rows`, that `keys` stand for."""
    levels = keys.view(f"u{keys.itemsize // 4}").reshape(-1, 4)[:, : rows.shape[1]]
    return (levels / FLOAT_LEVELS if rows.dtype.kind == "f" else levels).astype(rows.dtype)


def _rounded_centers(model: Clustering, colors: HostArray, counts: HostArray) -> HostArray:
    centers = np.array(model.centers)
    solid = white(colors.dtype)
    if colors.shape[1] % 2 == 0:
        centers[:, :-1] = np.minimum(centers[:, :-1] * solid / centers[:, -1:], solid)
        # A few soft edge pixels must not make a solid area see-through.
        votes = np.where(colors[:, -1] >= solid, counts, -counts)
        centers[np.bincount(model.labels, votes, len(centers)) > 0, -1] = solid
    return (centers if colors.dtype.kind == "f" else np.rint(centers)).astype(colors.dtype)


def _use_every_color(
    model: Clustering, palette: HostArray, colors: HostArray, counts: HostArray, clear: bool
) -> tuple[HostArray, HostArray]:
    """Return the palette in order, with every colour in use, and the labels of `colors`."""
    while True:
        lightness = np.abs(palette).sum(axis=1, dtype=np.float64)
        palette = palette[lightness.argsort(kind="stable")]
        labels = _nearest(model, palette, colors, clear)
        unused = np.flatnonzero(np.bincount(labels, minlength=len(palette)) == 0)
        if not len(unused):
            return palette, labels
        # Rounding made centres coincide. Replacing them lowers the error, so this loop ends.
        gaps = _premultiplied(colors) - _premultiplied(palette)[labels].astype(np.float64)
        errors = counts * np.square(gaps).sum(axis=1)
        palette[unused] = colors[errors.argsort(kind="stable")[-len(unused) :]]


def _nearest(model: Clustering, palette: HostArray, rows: HostArray, clear: bool) -> HostArray:
    """Return each row's index in `palette`, whose first colour is transparent if `clear`."""
    centers = _premultiplied(palette).astype(model.centers.dtype)
    model = dataclasses.replace(model, centers=centers, _usual=None)  # no colour is drift
    labels = np.array(model.predict(_premultiplied(rows)))
    if clear:
        labels *= _visible(rows)
        lost = np.flatnonzero((labels == 0) & (rows[:, -1] > white(rows.dtype) / 2))
        if len(lost):
            labels[lost] = 1 + _nearest(model, palette[1:], rows[lost], clear=False)
    return labels
