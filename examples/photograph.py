"""Reduce a photograph to 16 colours, on the GPU if there is one. Needs scikit-image.

Usage: python examples/photograph.py [folder to keep the PNG in]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from skimage import data

import gpukmeans as gk

photo = data.astronaut()  # a path or a Pillow image works too

print("Fitting. The first call on a machine also compiles the kernels.")
for call in ("first", "second"):
    start = time.perf_counter()
    result = gk.quantize(photo, 16, device="auto", random_state=0)
    print(f"The {call} call took {time.perf_counter() - start:.2f} s.")
print(result)

print("\nThe commonest colours:")
shares = np.bincount(result.indices.ravel()) / result.indices.size
for index in np.argsort(-shares)[:5]:
    print(f"  #{bytes(result.palette[index]).hex()}  {shares[index]:5.1%} of the pixels")
error = np.sqrt(np.mean(np.square(result.image - photo.astype(float))))
print(f"Root-mean-square error: {error:.1f} levels of 255")

with tempfile.TemporaryDirectory() as scratch:
    path = Path(sys.argv[1] if len(sys.argv) > 1 else scratch, "astronaut.png")
    result.save(path)
    print(f"{path.name} takes {path.stat().st_size:,} bytes, and the pixels {photo.nbytes:,}.")
