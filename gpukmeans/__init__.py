"""K-means with exact labels and repeatable bits, on the CPU and on NVIDIA GPUs."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpukmeans import plot as plot
    from gpukmeans.clustering import Clustering as Clustering
    from gpukmeans.clustering import load as load
    from gpukmeans.datasets import Dataset as Dataset
    from gpukmeans.datasets import open_dataset as open_dataset
    from gpukmeans.estimators import BisectingKMeans as BisectingKMeans
    from gpukmeans.estimators import KMeans as KMeans
    from gpukmeans.estimators import KMedoids as KMedoids
    from gpukmeans.estimators import MiniBatchKMeans as MiniBatchKMeans
    from gpukmeans.fitting.bfr import fit_bfr as fit_bfr
    from gpukmeans.fitting.bisecting import fit_bisecting as fit_bisecting
    from gpukmeans.fitting.kmeans import fit as fit
    from gpukmeans.fitting.medoids import fit_medoids as fit_medoids
    from gpukmeans.fitting.minibatch import MiniBatch as MiniBatch
    from gpukmeans.fitting.minibatch import fit_minibatch as fit_minibatch
    from gpukmeans.fitting.results import ConvergenceWarning as ConvergenceWarning
    from gpukmeans.history import Iteration as Iteration
    from gpukmeans.images import Quantized as Quantized
    from gpukmeans.images import quantize as quantize
    from gpukmeans.scores import calinski_harabasz_score as calinski_harabasz_score
    from gpukmeans.scores import davies_bouldin_score as davies_bouldin_score
    from gpukmeans.scores import silhouette_samples as silhouette_samples
    from gpukmeans.scores import silhouette_score as silhouette_score
    from gpukmeans.selection import Selection as Selection
    from gpukmeans.selection import choose_k as choose_k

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
