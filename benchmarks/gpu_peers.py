"""Adapters for the GPU peers. They take and return PyTorch tensors."""

from __future__ import annotations

from typing import Any

from .arrays import Array
from .data import Problem
from .libraries import Fit, Library, Predictor


def _batch(values: Array) -> Array:
    return (values if values.ndim == 3 else values[None]).contiguous()


class _TritonPeer(Library):
    gpu = True
    batches = True
    weights = False
    dtypes = ("float32", "float16")
    note = (
        "its labels lag its centres by a step, so the labels judged are from one more, untimed, "
        "call of its assignment kernel"
    )


class FlashKmeans(_TritonPeer):
    """flash-kmeans."""

    # The top-level package would silently substitute a slow fallback if Triton were broken.
    module = "flash_kmeans.kmeans_triton_impl"

    def iterate(self, problem: Problem, steps: int) -> Fit:
        _, centers, n_iter = self.lib.batch_kmeans_Euclid(
            _batch(problem.X),
            problem.k,
            max_iters=steps,
            tol=0.0,
            init_centroids=_batch(problem.centers),
        )
        return Fit(centers, None, n_iter)

    def predictor(self, centers: Array) -> Predictor:
        def predict(X: Array) -> Array:
            X = _batch(X)
            # Row norms in the data's type, as in its own loop.
            return self.lib.euclid_assign_triton(X, _batch(centers), (X**2).sum(-1))

        return predict


class Flashlib(_TritonPeer):
    """flashlib's Triton backend."""

    module = "flashlib.primitives.kmeans"

    def iterate(self, problem: Problem, steps: int) -> Fit:
        _, centers, n_iter = self.lib.flash_kmeans(
            _batch(problem.X),
            problem.k,
            max_iters=steps,
            tol=0.0,
            init_centroids=_batch(problem.centers).clone(),  # it overwrites them
            backend="triton",
        )
        return Fit(centers, None, n_iter)

    def predictor(self, centers: Array) -> Predictor:
        return lambda X: self.lib.euclid_assign_triton(_batch(X), _batch(centers))


class Cuml(Library):
    """RAPIDS cuML."""

    module = "cuml.cluster"
    gpu = True
    pooled = False
    dtypes = ("float64", "float32")

    def iterate(self, problem: Problem, steps: int) -> Fit:
        # Like ours, it spends a last pass on labels. It rejects a tolerance of zero.
        model = self._model(problem.centers, max_iter=steps - 1, tol=1e-30)
        model.fit(problem.X, sample_weight=problem.weights)
        return Fit(model.cluster_centers_, model.labels_, int(model.n_iter_))

    def predictor(self, centers: Array) -> Predictor:
        return self._model(centers, max_iter=1).fit(centers).predict

    def _model(self, centers: Array, **options: float) -> Any:
        import cupy

        init = cupy.from_dlpack(centers.clone())
        return self.lib.KMeans(
            n_clusters=len(init), init=init, n_init=1, output_type="cupy", **options
        )
