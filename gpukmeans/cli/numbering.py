"""Number a fit's clusters from the largest, so that cluster 0 means the same in every report."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

import gpukmeans as gk
from gpukmeans.model.clustering import from_arrays
from gpukmeans.model.storage import PER_CLUSTER


def is_free(settings: dict[str, Any], method: str, model: gk.Clustering) -> bool:
    """Return whether the numbers say nothing yet: not of given centres or limits, nor an order."""
    listed = any(isinstance(settings.get(name), list) for name in ("min_size", "max_size"))
    ordered = method == "hierarchical" or model.breaks is not None
    return isinstance(settings.get("init", ""), str) and not (listed or ordered)


def from_largest(model: gk.Clustering, X: Any) -> gk.Clustering:
    """Return the model of the fitted rows X with its clusters in falling order of size."""
    k = len(model.sizes)
    # A row that ties goes to the lower number, which may unsettle the order. Each round moves rows
    # to clusters that were larger, so this ends.
    while (np.diff(model.sizes) > 0).any():
        order = np.argsort(-model.sizes, stable=True)
        arrays = model._arrays()
        moved = from_arrays(
            arrays | {name: arrays[name][order] for name in PER_CLUSTER & set(arrays)}
        )
        own = model._setup
        setup = replace(
            moved._setup, gpu=own.gpu, kernels=own.kernels, memory_limit=own.memory_limit
        )
        if model.prices is None:
            labels = replace(moved, _setup=setup, _usual=None).predict(X)
        else:  # the limits have settled the ties
            labels = np.append(np.argsort(order), -1).astype(np.int32)[model.labels]
        sizes = np.bincount(labels + 1, minlength=k + 1)[1:]
        model = replace(moved, labels=labels, sizes=sizes, _setup=setup)
    return model
