"""K-means with exact labels and repeatable bits, on the CPU and on NVIDIA GPUs."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpukmeans.clustering import Clustering as Clustering
    from gpukmeans.clustering import load as load
    from gpukmeans.history import Iteration as Iteration

__version__ = "0.1.0"

# Each name is imported on first use, so nobody waits for a library that they do not call.
_HOMES = {
    "clustering": ["Clustering", "load"],
    "datasets": ["Dataset", "open_dataset"],
    "estimators": ["BisectingKMeans", "KMeans", "KMedoids", "MiniBatchKMeans"],
    "fitting.bfr": ["fit_bfr"],
    "fitting.bisecting": ["fit_bisecting"],
    "fitting.kmeans": ["fit"],
    "fitting.medoids": ["fit_medoids"],
    "fitting.minibatch": ["MiniBatch", "fit_minibatch"],
    "fitting.results": ["ConvergenceWarning"],
    "history": ["Iteration"],
    "images": ["Quantized", "quantize"],
    "scores": [
        "calinski_harabasz_score",
        "davies_bouldin_score",
        "silhouette_samples",
        "silhouette_score",
    ],
    "selection": ["Selection", "choose_k"],
}
_MODULES = {name: home for home, names in _HOMES.items() for name in names}
# The estimators are left out, so that a star import needs no extra.
__all__ = sorted(set(_MODULES) - set(_HOMES["estimators"]))


def __getattr__(name: str) -> Any:
    if name == "plot":
        return importlib.import_module("gpukmeans.plot")
    if name not in _MODULES:
        raise AttributeError(f"module 'gpukmeans' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"gpukmeans.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted([*_MODULES, "plot", "__version__"])
