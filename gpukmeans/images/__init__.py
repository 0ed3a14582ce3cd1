"""Reduce an image to a few colours, for compression or segmentation."""

from gpukmeans.images.quantizing import quantize
from gpukmeans.images.result import Quantized

__all__ = ["Quantized", "quantize"]
