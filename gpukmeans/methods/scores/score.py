"""How well a labelling separates the rows: silhouette, Davies–Bouldin and Calinski–Harabasz."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, to_device_of, to_host
from gpukmeans.backend.devices import working_on
from gpukmeans.backend.interop import adopt
from gpukmeans.data import validation
from gpukmeans.data.kinds import as_features
from gpukmeans.data.kinds.base import Input
from gpukmeans.data.labels import check_labels
from gpukmeans.data.problem import Problem, make_problem
from gpukmeans.data.sources.memory import MemorySource
from gpukmeans.data.sources.weights import normalized
from gpukmeans.data.support import Needs
from gpukmeans.methods.batches import each_problem
from gpukmeans.methods.scores import dispersion, silhouette

# Rounding unit rows to float32 moves a cosine distance D by up to 1e-7 √D. Below this, that would
# show in a float32 silhouette, so the rows are viewed again in float64, at twice the cost.
LEAST_FLOAT32_COSINE = 1e-3


def _scores(results: list[float], data: Input) -> HostArray:
    return np.array(results)


def _samples(results: list[Array], data: Input) -> Array:
    return data.give_back(np.stack([to_host(adopt(widths, "X")) for widths in results]))


@each_problem(_samples)
def silhouette_samples(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    scale: str | None = None,
    columns: Sequence[str] | None = None,
    missing: str = "error",
    sample_weight: Any = None,
    device: str | None = None,
    kernels: str = "auto",
) -> Array:
    """Return each row's silhouette, from -1 (nearer another cluster) to 1 (well inside its own).

    It is (b − a) / max(a, b), for the mean distance a to the other rows of its cluster and the
    least mean distance b to the rows of another. A row alone in its cluster gets 0. Every pair of
    rows is measured, so the time grows with n², but the memory only with n.

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n, d)
        A dataset or Dask array is loaded, and must fit in memory.
    labels : array, series or list of shape (n,)
        Numbers, strings or other values. Each distinct one is a cluster, -1 included.
    metric, scale, columns, device, kernels
        As in `fit`. Give the `metric` and `scale` that the labels were fitted with. With
        `metric="precomputed"`, X[i, j] is the distance from row i to row j.
    missing : "error", "skip" or "mean"
        As in `fit`. A skipped row counts for nothing, and its silhouette is NaN.
    sample_weight : array of shape (n,), optional
        A whole number counts as that many copies of the row.

    Returns
    -------
    array of shape (n,)
        In X's library, with the dtype that its centres would have.

    Examples
    --------
    >>> silhouette_samples([[0.0], [1.0], [5.0]], ["a", "a", "b"]).tolist()
    [0.8, 0.75, 0.0]
    """
    options = {
        "metric": metric,
        "scale": scale,
        "missing": missing,
        "device": device,
        "kernels": kernels,
    }
    problem, numbers = _make_problem(
        "a score", Needs.NOTHING, X, labels, columns, sample_weight, **options
    )
    widths = _silhouettes(problem, numbers, None)
    if problem.skipped is not None:
        widths[problem.skipped[0]] = np.nan
    with working_on(problem.setup.gpu):
        return problem.data.give_back(widths.astype(problem.data.dtype)[None])


@each_problem(_scores)
def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    scale: str | None = None,
    columns: Sequence[str] | None = None,
    missing: str = "error",
    sample_weight: Any = None,
    sample_size: int | None = None,
    random_state: int | np.random.Generator | np.random.RandomState | None = None,
    device: str | None = None,
    kernels: str = "auto",
) -> float:
    """Return the weighted mean of `silhouette_samples`. Higher is better.

    Parameters
    ----------
    X, labels, metric, scale, columns, missing, sample_weight, device, kernels
        As in `silhouette_samples`.
    sample_size : int, optional
        Score only this many random rows, against each other. By default all rows are scored.
        A cluster that the sample misses adds a few of its rows, which count for its true share.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, optional
        Draws that sample.

    Examples
    --------
    >>> round(silhouette_score([[0.0], [1.0], [10.0], [11.0]], [0, 0, 1, 1]), 4)
    0.8997
    """
    count = None if sample_size is None else validation.check_count(sample_size, "sample_size")
    seed = validation.check_seed(random_state)
    options = {
        "metric": metric,
        "scale": scale,
        "missing": missing,
        "device": device,
        "kernels": kernels,
    }
    problem, numbers = _make_problem(
        "a score", Needs.NOTHING, X, labels, columns, sample_weight, **options
    )
    weights = problem.weights
    sample = None if count is None else silhouette.sample_clusters(numbers, weights, count, seed)
    rows, shares = sample or (None, None)
    if sample is None and weights is not None:
        shares = to_host(normalized(to_host(weights))[0])[0]
    return float(np.average(_silhouettes(problem, numbers, rows), weights=shares))


@each_problem(_scores)
def davies_bouldin_score(
    X: Any,
    labels: Any,
    *,
    scale: str | None = None,
    columns: Sequence[str] | None = None,
    missing: str = "error",
    sample_weight: Any = None,
    device: str | None = None,
) -> float:
    """Return the Davies–Bouldin index. Lower is better, and 0 is the least.

    A cluster's radius is its rows' mean Euclidean distance to their mean. Each cluster is scored
    by its worst ratio of two radii to the distance between two means, and the scores are averaged.

    Parameters
    ----------
    X : array or table of shape (n, d)
    labels, scale, columns, missing, sample_weight, device
        As in `silhouette_samples`.

    Examples
    --------
    >>> davies_bouldin_score([[0.0], [1.0], [10.0], [11.0]], [0, 0, 1, 1])
    0.1
    """
    options = {"scale": scale, "missing": missing, "device": device}
    problem, numbers = _make_problem(
        "davies_bouldin_score", Needs.DENSE, X, labels, columns, sample_weight, **options
    )
    with problem.whole_source(int(numbers.max()) + 1, dispersion.PASSES) as source:
        return dispersion.davies_bouldin(source, numbers)


@each_problem(_scores)
def calinski_harabasz_score(
    X: Any,
    labels: Any,
    *,
    scale: str | None = None,
    columns: Sequence[str] | None = None,
    missing: str = "error",
    sample_weight: Any = None,
    device: str | None = None,
) -> float:
    """Return the Calinski–Harabasz index. Higher is better.

    It is the variance between clusters over that within them, each per degree of freedom.

    Parameters
    ----------
    X : array or table of shape (n, d)
    labels, scale, columns, missing, sample_weight, device
        As in `silhouette_samples`.

    Examples
    --------
    >>> calinski_harabasz_score([[0.0], [1.0], [10.0], [11.0]], [0, 0, 1, 1])
    200.0
    """
    options = {"scale": scale, "missing": missing, "device": device}
    problem, numbers = _make_problem(
        "calinski_harabasz_score", Needs.DENSE, X, labels, columns, sample_weight, **options
    )
    with problem.whole_source(int(numbers.max()) + 1, dispersion.PASSES) as source:
        return dispersion.calinski_harabasz(source, numbers, _count_rows(problem))


def mean_silhouettes(
    problem: Problem, scored: MemorySource, rows: HostArray | None, labellings: list[HostArray]
) -> HostArray:
    """Return the score of each labelling of a fit's source `scored`, which holds `rows` or all."""
    some = slice(None) if rows is None else rows
    weights = None if problem.weights is None else to_host(problem.weights)[:, some]
    shares, unit = normalized(weights)
    if problem.directionless is not None:  # the fit left these rows out, but a score does not
        labellings = [np.where(problem.directionless[0, some], 0, own) for own in labellings]
        placed = None if shares is None else to_device_of(shares, scored.block.origin)
        scored = type(scored)(
            replace(scored.block, weights=placed), scored.metric, scored.dtype, unit
        )
    least = _least_resolved(problem) if problem.data.kind in ("array", "sparse") else 0.0
    found = silhouette.silhouettes(scored, labellings, least)
    if found is None:
        found = _in_float64(problem, labellings, rows)
    shares = None if shares is None else shares[0]
    return np.array([np.average(widths, weights=shares) for widths in found])


def _silhouettes(problem: Problem, numbers: HostArray, rows: HostArray | None) -> HostArray:
    """Return the silhouettes of some `rows` among themselves, or of all."""
    labellings = [numbers if rows is None else check_labels(numbers[rows], len(rows))]
    found = _measure(problem, labellings, rows, _least_resolved(problem))
    return (found or _in_float64(problem, labellings, rows))[0]


def _least_resolved(problem: Problem) -> float:
    view = problem.setup.view
    narrow = view.unit and problem.data.working_dtype(view) == "float32"
    return LEAST_FLOAT32_COSINE if narrow else 0.0


def _in_float64(
    problem: Problem, labellings: list[HostArray], rows: HostArray | None
) -> list[HostArray]:
    found = _measure(replace(problem, data=problem.data.widened()), labellings, rows, 0.0)
    assert found is not None
    return found


def _measure(
    problem: Problem, labellings: list[HostArray], rows: HostArray | None, least: float
) -> list[HostArray] | None:
    problem = replace(problem, setup=problem.setup.keeping_zeros())
    work = len(labellings[0]) ** 2 // problem.data.shape[1] + 1
    with problem.whole_source(work, silhouette.PASSES) as source:
        scored = source if rows is None else source.subset(rows[None])
        return silhouette.silhouettes(scored, labellings, least)


def _make_problem(
    function: str,
    needs: Needs,
    X: Any,
    labels: Any,
    columns: Any,
    sample_weight: Any,
    **options: Any,
) -> tuple[Problem, HostArray]:
    """Return the problem, and its labels as numbers from 0."""
    data = as_features(X, columns)
    numbers = check_labels(labels, data.shape[1])
    problem = make_problem(
        function, data, needs | Needs.WHOLE, sample_weight=sample_weight, **options
    )
    weights = None if problem.weights is None else to_host(problem.weights)[0] > 0
    k = numbers.max() + 1 if weights is None else np.count_nonzero(np.bincount(numbers[weights]))
    counted = "" if weights is None else " with weight"
    if k < 2:
        raise ValueError(
            f"labels puts all rows{counted} in one cluster, but a score compares clusters. "
            "Pass labels with at least 2 distinct values."
        )
    if k >= _count_rows(problem):
        raise ValueError(
            f"labels puts each of the {k} rows{counted} in a cluster of its own, which leaves "
            f"nothing to score. Pass labels with at most {k - 1} distinct values."
        )
    return problem, numbers


def _count_rows(problem: Problem) -> float:
    """Return how many rows the weights stand for. A weight below 1 is still a row."""
    if problem.weights is None:
        return problem.data.shape[1]
    weights = to_host(problem.weights)
    return float(np.sum(np.maximum(weights, weights > 0)))
