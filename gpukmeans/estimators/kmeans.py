"""The estimator over `fit`."""

from __future__ import annotations

from typing import Any

from gpukmeans.backend.public import public
from gpukmeans.data import validation
from gpukmeans.data.kinds.base import Input
from gpukmeans.estimators.base import ALGORITHMS, Clusterer, starts
from gpukmeans.methods.kmeans import fit
from gpukmeans.model.history import Iteration


@public
class KMeans(Clusterer):
    """K-means, with the parameters and attributes of `sklearn.cluster.KMeans`.

    X may be an array of any library, on the host or a GPU, a sparse matrix or a data frame.

    Parameters
    ----------
    n_clusters : int
    init : "k-means++", "random", array, callable, or another name that `fit` takes
        A callable is called as ``init(X, n_clusters, random_state=numpy.random.RandomState)``.
    n_init : "auto" or int
        "auto" is 10 for "random" or a callable, and otherwise 1.
    max_iter : int
    tol : float
        Stop once the centres' summed squared shift is at most `tol` times the mean of X's column
        variances.
    verbose : int
        Print each iteration's inertia, which costs a pass over X.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, optional
        None draws from NumPy's global generator, which `numpy.random.seed` fixes.
    copy_x : bool
        Changes nothing: X is never written to.
    algorithm : "lloyd" or "elkan"
        Changes nothing: the engine always skips the distances that cannot matter.
    device : None, "cpu", "cuda", "cuda:1" or "auto"
        None works where X lives. An unpickled model whose GPU is missing predicts on the CPU.
    metric : "euclidean", "cosine", "manhattan", "chebyshev" or "haversine"
    refine : bool
        Search for a lower inertia after Lloyd's algorithm, by merging and splitting clusters.

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, n_features)
        In the library and on the device of X. Queries use it as it is when they are called.
    labels_ : int32 array of shape (n_samples,)
    inertia_ : float
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if X had column names that are all strings.

    Examples
    --------
    >>> model = KMeans(2, init=[[0.0], [9.0]]).fit([[0.0], [1.0], [10.0], [11.0]])
    >>> model.cluster_centers_.tolist(), model.predict([[2.0], [8.0]]).tolist()
    ([[0.5], [10.5]], [0, 1])
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        device: str | None = None,
        metric: str = "euclidean",
        refine: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.device = device
        self.metric = metric
        self.refine = refine

    def _fit(self, data: Input, sample_weight: Any) -> None:
        validation.check_option(self.algorithm, "algorithm", ALGORITHMS)
        model = fit(
            data,
            self.n_clusters,
            **starts(self.init, self.n_init, unguided_runs=10),
            device=self.device,
            metric=self.metric,
            refine=self.refine,
            max_iter=self.max_iter,
            tol=self.tol,
            sample_weight=sample_weight,
            **self._seeded,
            progress=False,
            callback=_report if self.verbose else None,
        )
        self._keep(model)
        if self.verbose and model.converged:
            last = model.history[-1]
            reason = f"center shift {last.shift} within tolerance"
            reason = reason if last.moved else "strict convergence"
            print(f"Converged at iteration {model.n_iter - 1}: {reason}.")


def _report(step: Iteration) -> None:
    """Print the lines that readers of scikit-learn's logs look for, which count from 0."""
    if step.iteration == 1:
        print("Initialization complete")
    print(f"Iteration {step.iteration - 1}, inertia {step.inertia}.")
