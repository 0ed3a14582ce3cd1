"""Colour quantization of a photograph."""

from __future__ import annotations

from pathlib import Path

import numpy as np

import gpukmeans as gk

from . import Contest, case

SENSOR_NOISE = 2.0  # in levels of 255. Enlarging alone would leave too few distinct colours


def photograph(pixels: int) -> np.ndarray:
    """Return a 4:3 photograph of about that many pixels, with a camera's noise."""
    from PIL import Image
    from skimage import data

    height = round((pixels * 3 / 4) ** 0.5)
    picture = Image.fromarray(data.stereo_motorcycle()[0]).resize((height * 4 // 3, height))
    noise = np.random.default_rng(0).standard_normal((height, picture.width, 3), np.float32)
    return (picture + SENSOR_NOISE * noise).round().clip(0, 255).astype(np.uint8)


@case("quantize", rows=(1_200, 1_200_000, 12_000_000))
def quantize(rows: int, folder: Path) -> Contest:
    """Find 16 colours and each pixel's index, from an array."""
    from sklearn.cluster import KMeans

    image, k = photograph(rows), 16
    pixels = image.reshape(-1, 3)

    def ours() -> tuple[np.ndarray, np.ndarray]:
        result = gk.quantize(image, k, random_state=0)
        return result.palette, result.indices.ravel()

    def scikit_learn() -> tuple[np.ndarray, np.ndarray]:
        model = KMeans(k, random_state=0, copy_x=False).fit(pixels.astype(np.float32))
        return model.cluster_centers_.round(), model.labels_

    def loss(result: tuple[np.ndarray, np.ndarray]) -> float:
        errors = result[0].astype(np.float32)[result[1]] - pixels
        return float(np.square(errors).sum(dtype=np.float64))

    shape = f"{image.shape[1]:,} × {image.shape[0]:,} pixels, {k} colours"
    return Contest(shape, ours, {"scikit-learn": scikit_learn}, loss)
