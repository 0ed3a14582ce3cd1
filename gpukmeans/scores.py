"""How well a labelling separates the rows: silhouette, Davies–Bouldin and Calinski–Harabasz."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpukmeans import validation
from gpukmeans.algorithms import dispersion, silhouette
from gpukmeans.arrays import Array, HostArray, to_host
from gpukmeans.inputs import take_features
from gpukmeans.labelling import check_labels
from gpukmeans.problem import Problem, pose
from gpukmeans.support import check_support


def silhouette_samples(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    scale: str | None = None,
    columns: Sequence[str] | None = None,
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
    labels : array, series or list of shape (n,)
        Numbers, strings or other values. Each distinct one is a cluster, -1 included.
    metric, scale, columns, device, kernels
        As in `fit`. Give the `metric` and `scale` that the labels were fitted with.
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
    options = {"metric": metric, "scale": scale, "device": device, "kernels": kernels}
    problem, numbers = _pose("a score", X, labels, columns, sample_weight, **options)
    with problem.whole_source(len(numbers), silhouette.PASSES) as source:
        (widths,) = silhouette.silhouettes(source, [numbers])
        return problem.data.give_back(widths.astype(problem.data.dtype)[None])


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    scale: str | None = None,
    columns: Sequence[str] | None = None,
    sample_weight: Any = None,
    sample_size: int | None = None,
    random_state: int | np.random.Generator | np.random.RandomState | None = None,
    device: str | None = None,
    kernels: str = "auto",
) -> float:
    """Return the weighted mean of `silhouette_samples`. Higher is better.

    Parameters
    ----------
    X, labels, metric, scale, columns, sample_weight, device, kernels
        As in `silhouette_samples`.
    sample_size : int, optional
        Score only this many random rows, against each other. By default all rows are scored.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, optional
        Draws that sample.

    Examples
    --------
    >>> round(silhouette_score([[0.0], [1.0], [10.0], [11.0]], [0, 0, 1, 1]), 4)
    0.8997
    """
    count = None if sample_size is None else validation.check_count(sample_size, "sample_size")
    seed = validation.check_seed(random_state)
    options = {"metric": metric, "scale": scale, "device": device, "kernels": kernels}
    problem, numbers = _pose("a score", X, labels, columns, sample_weight, **options)
    n = len(numbers)
    rows = None if count is None else silhouette.sample_rows(n, problem.weights, count, seed)
    if rows is not None:
        numbers = check_labels(numbers[rows], len(rows))
        if not 0 < numbers.max() < len(rows) - 1:
            raise ValueError(
                f"sample_size={count} drew rows from {numbers.max() + 1} of the clusters, but the "
                "silhouette needs two clusters, and two rows in one of them. Raise sample_size."
            )
    with problem.whole_source(len(numbers) ** 2 // n + 1, silhouette.PASSES) as source:
        scored = source if rows is None else source.subset(rows[None])
        return float(silhouette.mean_silhouettes(scored, [numbers])[0])


def davies_bouldin_score(
    X: Any,
    labels: Any,
    *,
    scale: str | None = None,
    columns: Sequence[str] | None = None,
    sample_weight: Any = None,
    device: str | None = None,
) -> float:
    """Return the Davies–Bouldin index. Lower is better, and 0 is the least.

    A cluster's radius is its rows' mean Euclidean distance to their mean. Each cluster is scored
    by its worst ratio of two radii to the distance between two means, and the scores are averaged.

    Parameters
    ----------
    X : array or table of shape (n, d)
    labels, scale, columns, sample_weight, device
        As in `silhouette_samples`.

    Examples
    --------
    >>> davies_bouldin_score([[0.0], [1.0], [10.0], [11.0]], [0, 0, 1, 1])
    0.1
    """
    options = {"scale": scale, "device": device}
    problem, numbers = _pose("davies_bouldin_score", X, labels, columns, sample_weight, **options)
    with problem.whole_source(int(numbers.max()) + 1, dispersion.PASSES) as source:
        return dispersion.davies_bouldin(source, numbers)


def calinski_harabasz_score(
    X: Any,
    labels: Any,
    *,
    scale: str | None = None,
    columns: Sequence[str] | None = None,
    sample_weight: Any = None,
    device: str | None = None,
) -> float:
    """Return the Calinski–Harabasz index. Higher is better.

    It is the variance between clusters over that within them, each per degree of freedom.

    Parameters
    ----------
    X : array or table of shape (n, d)
    labels, scale, columns, sample_weight, device
        As in `silhouette_samples`.

    Examples
    --------
    >>> calinski_harabasz_score([[0.0], [1.0], [10.0], [11.0]], [0, 0, 1, 1])
    200.0
    """
    options = {"scale": scale, "device": device}
    problem, numbers = _pose(
        "calinski_harabasz_score", X, labels, columns, sample_weight, **options
    )
    with problem.whole_source(int(numbers.max()) + 1, dispersion.PASSES) as source:
        return dispersion.calinski_harabasz(source, numbers, _count_rows(problem))


def _pose(
    function: str, X: Any, labels: Any, columns: Any, sample_weight: Any, **options: Any
) -> tuple[Problem, HostArray]:
    """Return the problem, and its labels as numbers from 0."""
    data = take_features(X, columns)
    check_support(function, data.kind)
    numbers = check_labels(labels, data.shape[1])
    problem = pose(function, data, sample_weight=sample_weight, **options)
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
