"""Turn a path, a Pillow image or an array into upright pixels."""

from __future__ import annotations

import io
import os
import sys
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import HostArray, to_host
from gpukmeans.backend.extras import require
from gpukmeans.data import validation

FLOAT_SLACK = 1e-3  # beyond 0 to 1, as resizing leaves it
BITS_TAG = 258  # of TIFF and EXIF
ORIENTATION_TAG = 274
PLANAR_TAG = 284


def pillow(module: str = "Image") -> Any:
    """Return one of Pillow's modules."""
    return require(f"PIL.{module}", "plot", "Reading or writing an image")


def white(dtype: np.dtype[Any]) -> int:
    """Return the value of full intensity, which is also that of full opacity."""
    return 1 if dtype.kind == "f" else int(np.iinfo(dtype).max)


def to_8_bits(colors: HostArray) -> HostArray:
    """Return colours as uint8."""
    levels: HostArray = colors * (255 / white(colors.dtype))
    return levels.clip(0, 255).round().astype(np.uint8)


def profile_space(profile: bytes | None) -> bytes:
    """Return the colour space in an ICC profile's header, such as b"GRAY"."""
    return (profile or b"")[16:20].strip()


def load(image: Any) -> tuple[HostArray, bytes | None]:
    """Return uint8, uint16 or float pixels, (height, width[, channels]), and their ICC profile."""
    if isinstance(image, str | os.PathLike) or hasattr(image, "read"):
        return _load_file(image)
    if "PIL.Image" in sys.modules and isinstance(image, pillow().Image):
        return _load_picture(image)
    return _check_array(to_host(validation.numeric(image, "image"))), None


def _load_file(path: Any) -> tuple[HostArray, bytes | None]:
    try:
        with pillow().open(path) as picture:
            # A camera's MPO file is a JPEG with previews attached.
            if getattr(picture, "n_frames", 1) > 1 and picture.format not in ("MPO", "PSD"):
                raise ValueError(
                    f"{path} has {picture.n_frames} frames. Save one as its own file, or open it "
                    "with Pillow, seek to a frame and pass that."
                )
            return _load_picture(picture)
    except pillow().DecompressionBombError as error:
        raise ValueError(
            f"{path}: {error} To allow it, raise PIL.Image.MAX_IMAGE_PIXELS."
        ) from None
    except (OSError, SyntaxError, RuntimeError) as error:
        if getattr(error, "filename", None):
            raise
        raise ValueError(
            f"{path} is damaged or is not an image ({error}). Pass a PNG, JPEG or TIFF file, or "
            "another kind that Pillow reads."
        ) from error


def _load_picture(picture: Any) -> tuple[HostArray, bytes | None]:
    deep = _read_16_bit_color(picture)
    picture = pillow("ImageOps").exif_transpose(picture) if deep is None else picture
    mode = picture.mode
    profile = picture.info.get("icc_profile") or None
    if mode == "CMYK" and profile and profile_space(profile) == b"CMYK":
        cms = pillow("ImageCms")
        picture = cms.profileToProfile(
            picture, io.BytesIO(profile), cms.createProfile("sRGB"), outputMode="RGB"
        )
    if deep is not None:
        pixels = deep
    elif mode == "F" or mode.startswith("I"):  # Pillow would clip these to 255
        pixels = _check_array(np.asarray(picture))
        pixels = pixels if mode == "F" else pixels.astype(np.uint16, copy=False)
        if mode != "F" and "transparency" in picture.info:
            opaque = pixels != picture.info["transparency"]
            pixels = np.dstack([pixels, opaque * np.uint16(white(pixels.dtype))])
    else:
        grey = mode in ("1", "L", "LA", "La")
        target = ("L" if grey else "RGB") + ("A" if picture.has_transparency_data else "")
        pixels = _check_array(np.asarray(picture if mode == target else picture.convert(target)))
    grey = pixels.ndim == 2 or pixels.shape[2] < 3
    fits = profile_space(profile) in ((b"RGB", b"GRAY") if grey else (b"RGB",))
    return pixels, profile if fits else None


def _read_16_bit_color(picture: Any) -> HostArray | None:
    """Return the upright pixels of a PNG or TIFF file of 16-bit colour, of which Pillow keeps 8."""
    if picture.mode not in ("RGB", "RGBA") or not getattr(picture, "tile", None):
        return None
    purpose = "Reading an image of 16 bits a channel"
    if picture.format == "PNG" and ";16" in str(picture.tile[0][3]):
        picture.fp.seek(0)
        pixels = require("imagecodecs", "plot", purpose).png_decode(picture.fp.read())
    elif picture.format == "TIFF" and max(picture.tag_v2.get(BITS_TAG, [8])) == 16:
        picture.fp.seek(0)
        page = io.BytesIO(picture.fp.read())
        pixels = require("tifffile", "plot", purpose).imread(page, key=picture.tell())
        pixels = np.moveaxis(pixels, 0, 2) if picture.tag_v2.get(PLANAR_TAG) == 2 else pixels
        pixels = pixels[..., : len(picture.mode)]
    else:
        return None
    # Pillow knows how each orientation turns an image, so it turns one channel after another.
    channels = []
    orientation = picture.getexif().get(ORIENTATION_TAG, 1)
    for channel in np.moveaxis(pixels, 2, 0):
        plane = pillow().fromarray(np.ascontiguousarray(channel, np.uint16))
        plane.getexif()[ORIENTATION_TAG] = orientation
        channels.append(np.asarray(pillow("ImageOps").exif_transpose(plane)))
    return np.dstack(channels)


def _check_array(array: HostArray) -> HostArray:
    if array.ndim not in (2, 3) or not array.size or (array.ndim == 3 and array.shape[2] > 4):
        raise ValueError(
            f"image has shape {array.shape}. Pass (height, width), or (height, width, channels) "
            "with the channels last: grey, grey and alpha, RGB or RGBA."
        )
    if array.dtype.kind == "b":
        return array * np.uint8(255)
    if array.dtype.kind == "u" and array.itemsize <= 2:
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    low, high = array.min(), array.max()
    if array.dtype.kind in "iu":
        if low < 0 or high > 65535:
            raise ValueError(
                f"image has integers from {low} to {high}. Rescale them to 0–255 or 0–65535."
            )
        return array.astype(np.uint8 if high <= 255 else np.uint16)
    if not -FLOAT_SLACK <= float(low) <= float(high) <= 1 + FLOAT_SLACK:
        fault = "a NaN" if np.isnan(low) else f"floats from {float(low):g} to {float(high):g}"
        raise ValueError(
            f"image has {fault}, but floats must lie between 0 and 1. Rescale it, or convert "
            "values up to 255 with image.round().astype('uint8')."
        )
    return array.astype(np.float64 if array.itemsize == 8 else np.float32, copy=False)
