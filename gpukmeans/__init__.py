"""K-means with exact labels and repeatable bits, on the CPU and on NVIDIA GPUs."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from gpukmeans.backend import old_pickles as _old_pickles

if TYPE_CHECKING:
    from gpukmeans import plot as plot
    from gpukmeans.data.formats import Dataset as Dataset
    from gpukmeans.data.formats import open_dataset as open_dataset
    from gpukmeans.estimators import BalancedKMeans as BalancedKMeans
    from gpukmeans.estimators import BisectingKMeans as BisectingKMeans
    from gpukmeans.estimators import KMeans as KMeans
    from gpukmeans.estimators import KMedoids as KMedoids
    from gpukmeans.estimators import MiniBatchKMeans as MiniBatchKMeans
    from gpukmeans.images import Quantized as Quantized
    from gpukmeans.images import quantize as quantize
    from gpukmeans.methods.balanced.fit import fit_balanced as fit_balanced
    from gpukmeans.methods.bfr.fit import fit_bfr as fit_bfr
    from gpukmeans.methods.choose_k import Selection as Selection
    from gpukmeans.methods.choose_k import choose_k as choose_k
    from gpukmeans.methods.hierarchical.bisecting import fit_bisecting as fit_bisecting
    from gpukmeans.methods.hierarchical.fit import fit_hierarchical as fit_hierarchical
    from gpukmeans.methods.kmeans import fit as fit
    from gpukmeans.methods.medoids.fit import fit_medoids as fit_medoids
    from gpukmeans.methods.minibatch.fit import fit_minibatch as fit_minibatch
    from gpukmeans.methods.minibatch.stream import MiniBatch as MiniBatch
    from gpukmeans.methods.scores.score import calinski_harabasz_score as calinski_harabasz_score
    from gpukmeans.methods.scores.score import davies_bouldin_score as davies_bouldin_score
    from gpukmeans.methods.scores.score import silhouette_samples as silhouette_samples
    from gpukmeans.methods.scores.score import silhouette_score as silhouette_score
    from gpukmeans.model.clustering import Clustering as Clustering
    from gpukmeans.model.clustering import load as load
    from gpukmeans.model.drift import DriftWarning as DriftWarning
    from gpukmeans.model.history import Iteration as Iteration
    from gpukmeans.model.profiles import Profile as Profile
    from gpukmeans.model.results import ConvergenceWarning as ConvergenceWarning

__version__ = "0.1.0"
_old_pickles.install()

# Each name is imported on first use, so nobody waits for a library that they do not call.
_HOMES = {
    "data.formats": ["Dataset", "open_dataset"],
    "estimators": ["BalancedKMeans", "BisectingKMeans", "KMeans", "KMedoids", "MiniBatchKMeans"],
    "images": ["Quantized", "quantize"],
    "methods.balanced.fit": ["fit_balanced"],
    "methods.bfr.fit": ["fit_bfr"],
    "methods.choose_k": ["Selection", "choose_k"],
    "methods.hierarchical.bisecting": ["fit_bisecting"],
    "methods.hierarchical.fit": ["fit_hierarchical"],
    "methods.kmeans": ["fit"],
    "methods.medoids.fit": ["fit_medoids"],
    "methods.minibatch.fit": ["fit_minibatch"],
    "methods.minibatch.stream": ["MiniBatch"],
    "methods.scores.score": [
        "calinski_harabasz_score",
        "davies_bouldin_score",
        "silhouette_samples",
        "silhouette_score",
    ],
    "model.clustering": ["Clustering", "load"],
    "model.drift": ["DriftWarning"],
    "model.history": ["Iteration"],
    "model.profiles": ["Profile"],
    "model.results": ["ConvergenceWarning"],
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
