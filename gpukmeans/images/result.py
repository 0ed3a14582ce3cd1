"""An image with few colours."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.backend.extras import require
from gpukmeans.backend.files import PathLike, replacing
from gpukmeans.backend.public import public
from gpukmeans.images.pixels import pillow, profile_space, to_8_bits
from gpukmeans.model.history import frozen

PNG_COLORS = 256  # the most that a PNG's palette holds
DIM = 2**14  # a 16-bit image below this would keep fewer than 64 levels at 8 bits


@public
@dataclass(frozen=True, eq=False, repr=False)
class Quantized:
    """An image as a palette and an index for each pixel. `quantize` makes one.

    Attributes
    ----------
    palette : array of shape (colours, channels), or (colours,) for a 2-D image
        In the image's own units: uint8, uint16 or floats. It runs from dark to light, after the
        fully transparent colour if there is one. Every colour is used.
    indices : array of shape (height, width)
        Each pixel's colour, as uint8 for up to 256 colours.
    icc_profile : bytes or None
        The colour profile that the palette's values refer to.
    """

    palette: HostArray
    indices: HostArray
    icc_profile: bytes | None = None

    def __post_init__(self) -> None:
        frozen(self.palette)
        frozen(self.indices)

    def __repr__(self) -> str:
        height, width = self.indices.shape
        return f"Quantized(n_colors={len(self.palette)}, height={height}, width={width})"

    @property
    def image(self) -> HostArray:
        """The reduced image, ``palette[indices]``, in the shape of the original."""
        return self.palette.take(self.indices, axis=0)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        return np.asarray(self.image, dtype)

    def save(self, path: PathLike) -> None:
        """Write a palette PNG of 8 bits a channel, with transparency and profile, atomically.

        A palette PNG cannot hold over 256 colours or a grey profile, so those get a plain PNG.
        So does a dim 16-bit image, at 16 bits, which 8 would turn nearly black.
        """
        if Path(path).suffix.lower() != ".png":
            raise ValueError(f"Cannot save {path}: the image is a PNG. End the name in .png.")
        shades = self.palette.reshape(len(self.palette), -1)
        if shades.dtype == np.uint16 and shades[:, : 1 if shades.shape[1] < 3 else 3].max() < DIM:
            codecs = require("imagecodecs", "plot", "Writing an image of 16 bits a channel")
            with replacing(path) as file:
                file.write(codecs.png_encode(self.image))
            return
        colors = to_8_bits(shades)
        channels = colors.shape[1]
        options: dict[str, Any] = {"icc_profile": self.icc_profile}
        grey_profile = profile_space(self.icc_profile) == b"GRAY"
        if channels < 3 and not grey_profile:
            colors = colors[:, [0, 0, *range(channels)]]
        if len(colors) > PNG_COLORS or grey_profile:
            plain = colors[:, 0] if colors.shape[1] == 1 else colors
            picture = pillow().fromarray(plain.take(self.indices, axis=0))
        else:
            picture = pillow().fromarray(self.indices)
            picture.putpalette(colors[:, :3].tobytes())
            if (colors[:, 3:] < 255).any():
                options["transparency"] = colors[:, 3].tobytes()
        with replacing(path) as file:
            picture.save(file, "PNG", **options)
