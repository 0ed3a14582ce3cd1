"""Reduce a photograph to 16 colours, on the GPU if there is one. Needs scikit-image."""

import tempfile
import time
from pathlib import Path

import numpy as np
from skimage import data

import gpukmeans as gk

pixels = data.astronaut().reshape(-1, 3)  # 262,144 rows of uint8 red, green and blue

print("Fitting. The first call on a machine also compiles the kernels.")
for call in ("first", "second"):
    start = time.perf_counter()
    result = gk.fit(pixels, 16, device="auto", random_state=0)
    print(f"The {call} call took {time.perf_counter() - start:.2f} s.")
print(result)

print("\nThe largest clusters:")
for cluster in np.argsort(-result.sizes)[:5]:
    colour = bytes(result.centers[cluster].round().astype(np.uint8)).hex()
    print(f"  #{colour}  {result.sizes[cluster] / len(pixels):5.1%} of the pixels")
print(f"Root-mean-square error: {(result.inertia / pixels.size) ** 0.5:.1f} levels of 255")

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "palette.npz"
    result.save(path)
    model = gk.load(path)
print("A saved model predicts the same labels:", (model.predict(pixels) == result.labels).all())
