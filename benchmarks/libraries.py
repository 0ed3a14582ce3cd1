"""One adapter for each library, ours included. Nothing is imported until it is used."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array
from .data import Problem
from .workloads import Workload

Predictor = Callable[[Array], Array]


class Fit(NamedTuple):
    """A result. ``labels`` is None where a library returns none for its final centres."""

    centers: Array
    labels: Array | None
    n_iter: int


class Library:
    """What the jobs need from a library. Any conversion it requires is part of its timed call."""

    module = ""
    jobs: tuple[str, ...] = ("iterate", "predict")
    dtypes: tuple[str, ...] = ("float64", "float32", "float16", "uint8")
    weights = True
    batches = False
    gpu = False
    pooled = True  # its GPU memory comes from PyTorch's or CuPy's pool, where it can be metered
    stoppable = False  # slow, and returns to Python often enough for a signal to stop it
    note = ""

    def __init__(self, device: str) -> None:
        self.device = device

    def load(self) -> None:
        """Import the library."""
        self.lib: Any = importlib.import_module(self.module)

    def refusal(self, job: str, w: Workload) -> str | None:
        """Say why the library cannot take this workload, if it cannot."""
        if w.dtype not in self.dtypes:
            return f"no {w.dtype}"
        if w.weighted and not self.weights and job != "predict":
            return "no weights"
        return "no batches" if w.batch > 1 and not self.batches else None

    def iterate(self, problem: Problem, steps: int) -> Fit:
        """Run Lloyd from the problem's centres, with no tolerance.

        On the CPU ``steps`` counts centre updates; on a GPU it counts assignment passes.
        """
        raise NotImplementedError

    def default(self, problem: Problem, seed: int) -> Fit:
        """Fit with the library's defaults."""
        raise NotImplementedError

    def predictor(self, centers: Array) -> Predictor:
        """Return a function that labels rows by these centres."""
        raise NotImplementedError


def _float32(X: Array) -> Array:
    return np.ascontiguousarray(X, np.float32)


class Gpukmeans(Library):
    """Ours, with the kernels it picks by itself."""

    module = "gpukmeans"
    jobs = ("iterate", "default", "predict", "seed", "small")
    batches = True
    kernels = "auto"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.gpu = device == "cuda"

    def fit(self, problem: Problem, **options: Any) -> Any:
        """Call ``gpukmeans.fit`` quietly on the benchmark's device."""
        options.update(device=self.device, kernels=self.kernels, progress=False)
        return self.lib.fit(problem.X, problem.k, sample_weight=problem.weights, **options)

    def iterate(self, problem: Problem, steps: int) -> Fit:
        # The pass that labels the final centres is one of a GPU's passes.
        max_iter = steps - 1 if self.gpu else steps
        return self._unpack(self.fit(problem, init=problem.centers, max_iter=max_iter, tol=0.0))

    def default(self, problem: Problem, seed: int) -> Fit:
        return self._unpack(self.fit(problem, random_state=seed))

    def predictor(self, centers: Array) -> Predictor:
        # Clustering the centres themselves leaves them where they are.
        return self.fit(Problem(centers, centers), init=centers, max_iter=1).predict

    @staticmethod
    def _unpack(result: Any) -> Fit:
        n_iter = result.n_iter  # a batch may have one for each problem
        longest = n_iter.max() if hasattr(n_iter, "max") else np.max(n_iter)
        return Fit(result.centers, result.labels, int(longest))


class GpukmeansGeneric(Gpukmeans):
    """Ours, on the Array API code alone."""

    kernels = "generic"


class Sklearn(Library):
    """scikit-learn's Lloyd."""

    module = "sklearn.cluster"
    jobs = ("iterate", "default", "predict", "small")
    algorithm = "lloyd"

    def iterate(self, problem: Problem, steps: int) -> Fit:
        options = {"n_init": 1, "max_iter": steps, "tol": 0.0, "algorithm": self.algorithm}
        return self._fit(problem, init=problem.centers, **options)

    def default(self, problem: Problem, seed: int) -> Fit:
        return self._fit(problem, random_state=seed)

    def predictor(self, centers: Array) -> Predictor:
        # Two copies of the centres cluster to the centres; intelex needs more rows than clusters.
        model = self.lib.KMeans(len(centers), init=centers, n_init=1, max_iter=1)
        model.fit(np.repeat(centers, 2, axis=0))
        model.cluster_centers_ = centers  # undo the rounding from its centring
        return lambda X: model.predict(self._convert(X))

    def _fit(self, problem: Problem, **options: Any) -> Fit:
        model = self.lib.KMeans(problem.k, **options)
        model.fit(self._convert(problem.X), sample_weight=problem.weights)
        return Fit(model.cluster_centers_, model.labels_, int(model.n_iter_))

    @staticmethod
    def _convert(X: Array) -> Array:
        # Left alone it would widen narrow types to float64, which is slower.
        return X if X.itemsize >= 4 else _float32(X)


class Elkan(Sklearn):
    """scikit-learn's Elkan."""

    jobs = ("iterate",)
    algorithm = "elkan"
    stoppable = True


class Intelex(Sklearn):
    """scikit-learn-intelex (oneDAL)."""

    module = "sklearnex.cluster"
    note = "falls back to scikit-learn for inputs that it does not support, such as weights"


class Faiss(Library):
    """faiss-cpu with subsampling off."""

    module = "faiss"
    note = "computes in float32; its fit returns no labels, and labelling is not timed"

    def iterate(self, problem: Problem, steps: int) -> Fit:
        n, d = problem.X.shape
        limits = {"min_points_per_centroid": 1, "max_points_per_centroid": n // problem.k + 1}
        model = self.lib.Kmeans(d, problem.k, niter=steps, **limits)
        model.train(_float32(problem.X), problem.weights, _float32(problem.centers))
        return Fit(model.centroids, None, len(model.obj))

    def predictor(self, centers: Array) -> Predictor:
        index = self.lib.IndexFlatL2(centers.shape[1])
        index.add(_float32(centers))
        return lambda X: index.search(_float32(X), 1)[1]


class Superkmeans(Library):
    """superkmeans, flat, with subsampling and early termination off."""

    module = "superkmeans"
    weights = False
    note = (
        "cannot take starting centres, so it draws its own and its objective is not comparable; "
        "computes in float32; its fit returns no labels, and labelling is not timed"
    )

    def refusal(self, job: str, w: Workload) -> str | None:
        return "d > 16,384" if w.d > 2**14 else super().refusal(job, w)

    def iterate(self, problem: Problem, steps: int) -> Fit:
        n, d = problem.X.shape
        model = self.lib.SuperKMeans(
            problem.k,
            d,
            hierarchical=False,
            iters=steps,
            sampling_fraction=1.0,
            max_points_per_cluster=n // problem.k + 1,
            early_termination=False,
        )
        return Fit(model.train(_float32(problem.X)), None, steps)

    def predictor(self, centers: Array) -> Predictor:
        model, centers = self.lib.SuperKMeans(*centers.shape), _float32(centers)
        return lambda X: model.assign(_float32(X), centers)


class Rabitq(Library):
    """rabitqlib's RaBitQKMeans."""

    module = "rabitqlib"
    jobs = ("iterate",)
    weights = False
    note = "draws its own starting centres; its labels are approximate; computes in float32"

    def refusal(self, job: str, w: Workload) -> str | None:
        return "d < 64" if w.d < 64 else super().refusal(job, w)

    def iterate(self, problem: Problem, steps: int) -> Fit:
        d = problem.X.shape[1]
        model = self.lib.RaBitQKMeans(d, problem.k, niter=steps, min_points_per_centroid=1)
        model.train(_float32(problem.X))
        return Fit(model.centroids, model.assignments.astype(np.int32), len(model.obj))


class KDTree(Library):
    """SciPy's k-d tree on all cores, for few columns."""

    module = "scipy.spatial"
    jobs = ("predict",)
    note = "building the tree is not timed"

    def refusal(self, job: str, w: Workload) -> str | None:
        return "d > 4" if w.d > 4 else super().refusal(job, w)

    def predictor(self, centers: Array) -> Predictor:
        tree = self.lib.cKDTree(centers)
        return lambda X: tree.query(X, workers=-1)[1]
