"""Build a workload's data from a seed, identically in every process."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .arrays import Array, Arrays, arrays_on
from .workloads import Workload

# Values generated at a time. Each needs an 8-byte index, so this bounds the scratch memory.
CHUNK_VALUES = 1 << 24

# All are inside scikit-image's wheel.
COLOR_PHOTOS = (
    "astronaut",
    "chelsea",
    "coffee",
    "rocket",
    "hubble_deep_field",
    "retina",
    "immunohistochemistry",
)
GREY_PHOTOS = ("camera", "brick", "grass", "gravel", "moon", "coins")
MIXTURE_COMPONENTS = 200
# Token embeddings: 30,522 × 384, 250,037 × 384 and 28,996 × 768, in downloads of 90 to 470 MB.
MODELS = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "bert": "google-bert/bert-base-cased",
}
TOKEN_EMBEDDINGS = "embeddings.word_embeddings.weight"
SENTINEL, SENTINEL_SHARE = -9999, 0.3  # stands for a gap in one column of that share of the rows

Sampler = Callable[[int], Array]  # a row count -> that many new rows, shape (rows, d)


@dataclass(frozen=True)
class Problem:
    """Data (n, d), starting centres (k, d) and optional weights (n,); a batch axis may lead."""

    X: Array
    centers: Array
    weights: Array | None = None

    @property
    def k(self) -> int:
        """The number of clusters."""
        return int(self.centers.shape[-2])


def make(workload: Workload, device: str | None = None, seed: int = 0) -> Problem:
    """Build a workload: NumPy arrays by default, PyTorch tensors if ``device`` is given.

    The starting centres are the rows at distinct random indices. NumPy and each PyTorch device
    type draw different rows from the same distribution.
    """
    w = workload
    xp = arrays_on(device, seed)
    rng = np.random.default_rng([seed, 1])
    X = _rows(w, xp)
    picks = [b * w.n + rng.choice(w.n, w.k, replace=False) for b in range(w.batch)]
    centers = X[xp.asarray(np.concatenate(picks))].reshape(*w.shape[:-2], w.k, w.d)
    # The GPU peers want centres of the data's type; the CPU peers compute in float32 or wider.
    if w.dtype == "uint8" or (w.dtype == "float16" and device is None):
        centers = xp.astype(centers, "float32")
    weights = None
    if w.weighted:
        weights = xp.asarray(rng.uniform(0.1, 2.0, w.shape[:-1]).astype(np.float32))
    X = X.reshape(w.shape)
    if w.order == "F":
        X = np.asfortranarray(X) if device is None else X.mT.contiguous().mT
    return Problem(X, centers, weights)


def patch_shape(d: int) -> tuple[int, int, int]:
    """Return the (height, width, channels) of a nearly square patch of ``d`` values."""
    side = math.isqrt(d // 3)
    if 3 * side * side == d:
        return side, side, 3
    height = max(h for h in range(1, math.isqrt(d) + 1) if d % h == 0)
    if d // height > 2 * height:
        raise ValueError(f"No photo patch has d={d} values. Use source='mixture'.")
    return height, d // height, 1


def _rows(w: Workload, xp: Arrays) -> Array:
    """Return the rows of all the problems, shape (batch * n, d)."""
    total = w.batch * w.n
    if w.source not in _SAMPLERS:
        return xp.astype(xp.asarray(np.ascontiguousarray(_table(w.source)[:total])), w.dtype)
    sample = _SAMPLERS[w.source](w.d, xp)
    X = xp.empty((total, w.d), w.dtype)
    step = max(1, CHUNK_VALUES // w.d)
    for start in range(0, total, step):
        rows = sample(min(step, total - start))
        if w.dtype == "uint8":
            rows = (rows * 255 if w.source == "photos" else rows * 32 + 128).round().clip(0, 255)
        X[start : start + step] = rows
    return X


def _noise(d: int, xp: Arrays) -> Sampler:
    return lambda rows: xp.normal((rows, d))


def _mixture(d: int, xp: Arrays) -> Sampler:
    """Overlapping Gaussians of very unequal sizes and spreads."""
    means = xp.normal((MIXTURE_COMPONENTS, d))
    spreads = 0.5 * 2 ** (0.5 * xp.normal((MIXTURE_COMPONENTS, 1)))

    def sample(rows: int) -> Array:
        # The cube of a uniform variable: the first of 200 components gets a sixth of the rows.
        component = xp.integers(4096, rows) ** 3 * MIXTURE_COMPONENTS // 4096**3
        return means[component] + spreads[component] * xp.normal((rows, d))

    return sample


def _patches(d: int, xp: Arrays) -> Sampler:
    """Patches at random positions of random photographs, scaled to [0, 1]."""
    height, width, channels = patch_shape(d)
    pixels, starts, heights, widths = (xp.asarray(part) for part in _album(channels))
    down, across = (xp.asarray(part) for part in np.divmod(np.arange(d), width * channels))

    def sample(rows: int) -> Array:
        photo = xp.integers(len(starts), rows)
        top = xp.integers(1 << 30, rows) % (heights[photo] - height + 1)
        left = xp.integers(1 << 30, rows) % (widths[photo] - width + 1)
        stride = widths[photo] * channels
        corner = starts[photo] + top * stride + left * channels
        return xp.astype(pixels[corner[:, None] + down * stride[:, None] + across], "float32") / 255

    return sample


def _with_sentinels(d: int, xp: Arrays) -> Sampler:
    """Patches in which one column has many gaps, as a data logger writes them."""
    patches = _patches(d, xp)

    def sample(rows: int) -> Array:
        X = patches(rows)
        X[xp.integers(1000, rows) < 1000 * SENTINEL_SHARE, 0] = SENTINEL
        return X

    return sample


def _descriptors(d: int, xp: Arrays) -> Sampler:
    """DAISY descriptors of the photographs: histograms of gradients, like SIFT's."""
    from skimage.color import rgb2gray
    from skimage.feature import daisy

    options = {"step": 3, "rings": 3, "histograms": 5, "orientations": d // 16}
    found = [daisy(rgb2gray(photo[:600, :600]), **options) for photo in _color_photos()]
    table = xp.asarray(np.concatenate([each.reshape(-1, d).astype(np.float32) for each in found]))
    return lambda rows: table[xp.integers(len(table), rows)]


_SAMPLERS = {
    "noise": _noise,
    "mixture": _mixture,
    "photos": _patches,
    "sentinels": _with_sentinels,
    "descriptors": _descriptors,
}


@functools.cache
def _color_photos() -> list[Array]:
    import skimage.data

    photos = [getattr(skimage.data, name)() for name in COLOR_PHOTOS]
    return [*photos, skimage.data.stereo_motorcycle()[0]]


@functools.cache
def _album(channels: int) -> tuple[Array, Array, Array, Array]:
    """Return all the photographs in one flat uint8 array, and their starts, heights and widths."""
    import skimage.data

    photos = _color_photos()
    if channels == 1:
        luma = np.array([54, 183, 19], np.uint16)  # Rec. 709 weights, in 256ths
        photos = [(photo @ luma >> 8).astype(np.uint8) for photo in photos]
        photos += [getattr(skimage.data, name)() for name in GREY_PHOTOS]
    starts = np.cumsum([0, *(photo.size for photo in photos[:-1])])
    heights, widths = (np.array([photo.shape[axis] for photo in photos]) for axis in (0, 1))
    return np.concatenate([photo.ravel() for photo in photos]), starts, heights, widths


def _table(source: str) -> Array:
    """Load a data set of fixed size. A model is downloaded once."""
    if source in MODELS:
        from huggingface_hub import hf_hub_download
        from safetensors import safe_open

        path = hf_hub_download(MODELS[source], "model.safetensors")
        with safe_open(path, "np") as tensors:
            return tensors.get_tensor("bert." * (source == "bert") + TOKEN_EMBEDDINGS)
    from sklearn import datasets

    return {"iris": datasets.load_iris, "digits": datasets.load_digits}[source]().data
