"""Small, ragged fits that reach every CUDA kernel: compute-sanitizer python -m ci.sanitize."""

import cupy
import numpy as np

import gpukmeans as gk
from gpukmeans.kernels.cuda import boxes, budget, search

cupy.cuda.set_allocator(None)  # a pool would hide reads past an array's end
boxes.BOXES_FROM_ROWS = budget.PRUNE_FROM_PRODUCTS = budget.RUNS_FROM_VALUES = 0
search.PRUNE_FROM_EXPLAINED = 0

rng = np.random.default_rng(0)
for n, d, k, dtype in [
    (2601, 3, 5, "float32"),
    (131, 3, 65, "float64"),
    (901, 72, 391, "float16"),
    (391, 259, 131, "float32"),
]:
    X = rng.normal(size=(2, n, d)).astype(dtype)
    weights = rng.random((2, n))
    model = gk.fit(X, k, device="cuda", sample_weight=weights, max_iter=3, random_state=0)
    if not (model.predict(X) == model.labels).all():
        raise SystemExit(f"predict differs from the labels at {n} × {d} × {k}")
    print(model)
