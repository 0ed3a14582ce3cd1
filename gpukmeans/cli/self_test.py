"""Run each kind of kernel on one device, and hold its results to direct float64 differences.

The sizes reach the paths that only large inputs take, such as pruning and bounding boxes.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

import gpukmeans as gk
from gpukmeans.backend.arrays import HostArray
from gpukmeans.cli.messages import explain
from gpukmeans.kernels.rounding import sq_distances
from gpukmeans.metrics import metric_named

FEW_ROWS = 3_000
MANY_ROWS = 280_000
FEW_CENTERS = 8
MANY_CENTERS = 520
ITERATIONS = 4
ORACLE_VALUES = 2 * 10**8  # of rows × centres × columns that the oracle measures in about a second
VALUES_AT_ONCE = 2**20


class Outcome(NamedTuple):
    """How one check went."""

    device: str
    check: str
    seconds: float
    problem: str | None


def outcomes(device: str) -> Iterator[Outcome]:
    """Run every check, whatever became of those before it."""
    for name, check in CHECKS.items():
        start = time.perf_counter()
        problem = None
        try:
            check(device)
        except Exception as error:
            problem = explain(error)
        yield Outcome(device, name, round(time.perf_counter() - start, 1), problem)


def _mixture(n: int, d: int, k: int, dtype: str = "float32") -> HostArray:
    rng = np.random.default_rng(0)
    centers = 2 * rng.standard_normal((k, d), np.float32)
    return (centers[rng.integers(k, size=n)] + rng.standard_normal((n, d), np.float32)).astype(
        dtype
    )


def _expect(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _verify(result: gk.Clustering, X: HostArray, weights: HostArray | None = None) -> None:
    """Check every row's cost, and the labels of as many evenly spaced rows as there is time for."""
    centers = result.centers
    labels = result.labels
    distance = metric_named(result.metric).distance
    rows = np.arange(0, len(X), -(-len(X) * centers.size // ORACLE_VALUES))
    parts = np.array_split(rows, -(-len(rows) * centers.size // VALUES_AT_ONCE))
    nearest = [distance.costs(X[part, None], centers).argmin(axis=1) for part in parts]
    wrong = np.count_nonzero(np.concatenate(nearest) != labels[rows])
    _expect(wrong == 0, f"{wrong:,} of {len(rows):,} labels are not the nearest centre")
    own = distance.costs(X, centers[labels])
    inertia = float(np.sum(own if weights is None else own * weights))
    _expect(
        np.isclose(result.inertia, inertia, 1e-9, 0), f"inertia {result.inertia}, not {inertia}"
    )


def _from_centers(device: str, X: HostArray, k: int, given: Any = None, **options: Any) -> None:
    """Fit X, or its other form `given`, and compare it with the oracle and with plain NumPy."""
    options |= {"init": X[:k], "max_iter": ITERATIONS, "tol": 0}
    result = gk.fit(X if given is None else given, k, device=device, **options)
    _verify(result, X, options.get("sample_weight"))
    options.update(kernels="generic", memory_limit=None)
    expected = gk.fit(X, k, device="cpu", **options)
    wrong = np.count_nonzero(result.labels != expected.labels)
    _expect(wrong == 0, f"{wrong:,} of {len(X):,} labels differ from NumPy's")
    _expect(np.array_equal(result.centers, expected.centers), "the centres differ from NumPy's")


def _default_fit(device: str) -> None:
    X = _mixture(10 * FEW_ROWS, 64, 5 * FEW_CENTERS)
    k = 5 * FEW_CENTERS
    first, second = (gk.fit(X, k, device=device, random_state=0) for _ in range(2))
    _verify(first, X)
    same = np.array_equal(first.centers, second.centers) and first.inertia == second.inertia
    _expect(same, "one seed gave two results")
    _expect(np.array_equal(first.predict(X), first.labels), "predict differs from the labels")


def _near_ties(device: str) -> None:
    """Put rows within rounding of the plane between two centres, in two groups far apart."""
    X = _mixture(FEW_ROWS, 64, 1, "float64")
    pair = _mixture(2, 64, 2, "float64")
    step = pair[1] - pair[0]
    X += np.outer((pair.mean(axis=0) - X) @ step / (step @ step), step)
    X[1::2] += 300
    X = X.astype(np.float32)
    centers = np.vstack([pair, pair + 300]).astype(np.float32)
    labels = gk.fit(centers, 4, init=centers, device=device).predict(X)
    wrong = np.count_nonzero(labels != sq_distances(X[:, None], centers).argmin(axis=1))
    _expect(wrong == 0, f"{wrong:,} of {len(X):,} near-ties fell the wrong way")


def _distances(device: str) -> None:
    X = _mixture(FEW_ROWS // 3, 64, FEW_CENTERS)
    model = gk.fit(X, FEW_CENTERS, init=X[:FEW_CENTERS], max_iter=1, device=device)
    expected = np.sqrt(sq_distances(X[:, None], model.centers))
    _expect(np.allclose(model.transform(X), expected, 1e-5), "transform is off")
    ranking = expected.argsort(axis=1, stable=True)[:, :2]
    _expect(np.array_equal(model.nearest(X, 2)[0], ranking), "nearest ranks otherwise")
    members = model.labels[:, None] == np.arange(FEW_CENTERS)
    sums = np.sqrt([sq_distances(row, X) for row in X]) @ members
    inside = sums[members] / np.maximum(model.sizes[model.labels] - 1, 1)
    outside = np.where(members, np.inf, sums / model.sizes).min(axis=1)
    widths = np.where(inside > 0, (outside - inside) / np.maximum(inside, outside), 0)
    found = gk.silhouette_samples(X, model.labels, device=device)
    _expect(np.allclose(found, widths, 0, 1e-5), "the silhouettes are off")


def _small(device: str, dtype: str = "float32", **options: Any) -> None:
    _from_centers(device, _mixture(FEW_ROWS, 64, FEW_CENTERS, dtype), FEW_CENTERS, **options)


def _sparse(device: str) -> None:
    from scipy.sparse import csr_array

    X = np.maximum(_mixture(FEW_ROWS, 64, FEW_CENTERS) - 2, 0)
    _from_centers(device, X, FEW_CENTERS, csr_array(X))


CHECKS: dict[str, Callable[[str], None]] = {
    "default fit, twice": _default_fit,
    "near-ties": _near_ties,
    "many centres": lambda on: _from_centers(
        on, _mixture(MANY_ROWS, 64, MANY_CENTERS), MANY_CENTERS
    ),
    "three columns": lambda on: _from_centers(on, _mixture(MANY_ROWS, 3, 64), FEW_CENTERS),
    "float16 with weights": lambda on: _small(on, "float16", sample_weight=np.arange(FEW_ROWS) % 4),
    "streamed": lambda on: _small(on, memory_limit=FEW_ROWS * 128 + 200_000),
    "Manhattan": lambda on: _small(on, metric="manhattan"),
    "generic kernels": lambda on: _small(on, kernels="generic"),
    "distances and silhouettes": _distances,
}
if find_spec("scipy"):
    CHECKS["sparse rows"] = _sparse
