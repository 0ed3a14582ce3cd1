"""Curves that judge a fit, or a choice of k."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpukmeans.backend.arrays import HostArray, to_host
from gpukmeans.backend.interop import adopt
from gpukmeans.backend.wording import counted
from gpukmeans.data.kinds.dense import DenseInput
from gpukmeans.data.labels import as_array, check_labels
from gpukmeans.methods.choose_k import Selection
from gpukmeans.methods.scores.score import silhouette_samples
from gpukmeans.model.clustering import Clustering
from gpukmeans.plot import style
from gpukmeans.plot.points import drawn_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_DOTS = 40  # on a curve; more run together
OUTLINE_POINTS = 4000  # in a silhouette diagram, which is finer than a screen shows
MOST_TICKS = 20


def elbow(selection: Selection, ax: Axes | None = None) -> Axes:
    """Draw the inertia of a `choose_k` result against k, and mark the elbow.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from gpukmeans import choose_k
    >>> X, ax = [[0, 0], [0, 1], [8, 8], [8, 9], [9, 9]], Figure().subplots()
    >>> elbow(choose_k(X, [1, 2, 3, 4]), ax).get_ylabel()
    'Inertia'
    """
    _check(selection)
    ax = _against_k(ax, selection.ks, selection.inertia, "Elbow", selection.elbow_k)
    _say_if_unclustered(ax, selection)
    ax.set_ylabel("Inertia")
    return ax


def silhouette_by_k(selection: Selection, ax: Axes | None = None) -> Axes:
    """Draw the mean silhouette of a `choose_k` result against k, and mark the best k.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from gpukmeans import choose_k
    >>> X, ax = [[0, 0], [0, 1], [8, 8], [8, 9], [9, 9]], Figure().subplots()
    >>> silhouette_by_k(choose_k(X, [2, 3]), ax).get_legend_handles_labels()[1]
    ['Best: k = 2']
    """
    _check(selection)
    ax = _against_k(ax, selection.ks, selection.silhouette, "Best", selection.best_k)
    _say_if_unclustered(ax, selection)
    sampled = selection.sampled_rows
    ax.set_ylabel("Mean silhouette" + (f" (a sample of {sampled:,} rows)" if sampled else ""))
    return ax


def _check(selection: Selection) -> None:
    if not isinstance(selection, Selection):
        raise TypeError(f"selection is a {type(selection).__name__}. Pass what choose_k returned.")


def _say_if_unclustered(ax: Axes, selection: Selection) -> None:
    if not selection.shows_clusters:
        ax.set_title("The data show no clusters at these k")


def _against_k(ax: Axes | None, ks: HostArray, values: HostArray, word: str, k: int | None) -> Axes:
    """Draw `values` against `ks`, with a ring at `k` that the legend calls `word`."""
    ax = style.axes(ax)
    ax.plot(ks, values, marker="o" if len(ks) <= MOST_DOTS else "", markersize=5)
    if k is not None:
        ring: dict[str, Any] = {"markersize": 13, "fillstyle": "none", "markeredgewidth": 1.6}
        ax.plot(k, values[ks == k][0], "oC3", label=f"{word}: k = {k}", **ring)
        ax.legend(frameon=False, markerscale=0.7)
    steps = np.diff(ks)
    if len(ks) > 3 and ks[-1] >= 16 * ks[0] and steps[-1] >= 8 * steps[0]:  # such as 2, 4, 8 ...
        ax.set_xscale("log")
        ax.set_xticks([], minor=True)
        ticks = ks[:: -(-len(ks) // 12)]
        ax.set_xticks(ticks, [f"{k:,}" for k in ticks])
    else:
        style.count_on(ax.xaxis)
    ax.set_xlabel("Clusters, k")
    ax.grid(alpha=0.25)
    return ax


def silhouette(
    X: Any,
    labels: Any,
    ax: Axes | None = None,
    *,
    metric: str | None = None,
    scale: str | None = None,
    device: str | None = None,
) -> Axes:
    """Draw the silhouette diagram: each cluster's values in falling order, and their mean.

    Every row's value is exact, which takes time in proportion to the square of their number.

    Parameters
    ----------
    X : array or data frame of shape (n, d)
    labels : array of shape (n,), or Clustering
        A `Clustering` gives its labels for X, less any of −1, and the defaults of `metric` and
        `scale`.
    ax : matplotlib.axes.Axes, optional
    metric, scale, device
        As in `silhouette_samples`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from gpukmeans import fit
    >>> X, ax = [[0, 0], [0, 1], [8, 8], [8, 9], [9, 9]], Figure().subplots()
    >>> silhouette(X, fit(X, 2), ax).get_legend_handles_labels()[1]
    ['Mean: 0.91']
    """
    collections = style.matplotlib("collections")
    if isinstance(X, Clustering):
        raise TypeError("X is a Clustering. Pass the rows first: silhouette(X, result).")
    if isinstance(labels, Clustering):
        metric = metric or labels.metric
        scale = scale or labels.scale
        X = labels._as_input(X)
        if labels.missing == "error" and not labels.trim:
            labels = labels.predict(X, device=device)
        else:
            drawn = drawn_rows(labels, X, device)
            X = DenseInput(np.concatenate(list(map(to_host, drawn.pieces()))), labels.columns)
            labels = drawn.labels[drawn.labels >= 0]
    found = silhouette_samples(X, labels, metric=metric or "euclidean", scale=scale, device=device)
    values = to_host(adopt(found, "silhouette"))
    owners = check_labels(labels, len(values))
    _, firsts, sizes = np.unique(owners, return_index=True, return_counts=True)
    names = as_array(labels).ravel()[firsts]
    n = len(owners)
    k = len(sizes)
    gap = n * min(0.02, 0.2 / k)
    tops = np.cumsum(sizes + gap) - sizes - gap
    outlines = []
    groups = np.split(values[np.lexsort((-values, owners))], np.cumsum(sizes)[:-1])
    for top, group in zip(tops, groups, strict=True):
        count = min(len(group), max(2, OUTLINE_POINTS * len(group) // n))
        x = np.repeat(group[np.linspace(0, len(group) - 1, count).round().astype(int)], 2)
        y = np.repeat(top + np.linspace(0, len(group), count + 1), 2)
        outlines.append(np.column_stack([[0, *x, 0], y]))

    ax = style.axes(ax)
    colors = style.colors(names if names.dtype.kind in "iu" else np.arange(k))
    ax.add_collection(collections.PolyCollection(outlines, color=colors, linewidths=0.5))
    mean = float(values.mean(dtype=np.float64))
    ax.axvline(0, color="black", linewidth=0.6)
    ax.axvline(mean, color="black", linestyle="--", linewidth=1, label=f"Mean: {mean:.2f}")
    height = n + (k - 1) * gap
    middles = tops + sizes / 2
    ticks = [0]
    for i in range(1, k):
        if middles[i] - middles[ticks[-1]] >= height / MOST_TICKS:
            ticks.append(i)
    ax.set_yticks(middles[ticks], [style.literal(str(name)) for name in names[ticks]])
    ax.set(xlim=(min(-0.1, values.min() - 0.03), 1), ylim=(1.02 * height, -0.02 * height))
    ax.set(xlabel="Silhouette", ylabel="Cluster")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, borderaxespad=0)
    return ax


def convergence(result: Clustering, ax: Axes | None = None) -> Axes:
    """Draw the inertia after each iteration, and on a second scale the rows that moved.

    A batch of problems is drawn as its sum.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from gpukmeans import fit
    >>> X, ax = [[0, 0], [0, 1], [8, 8], [8, 9], [9, 9]], Figure().subplots()
    >>> convergence(fit(X, 2), ax).get_xlabel()
    'Iteration'
    """
    if not isinstance(result, Clustering):
        raise TypeError(f"result is a {type(result).__name__}. Pass what fit returned.")
    if not result.history:
        raise ValueError("result has no iterations to draw: its history is empty.")
    ax = style.axes(ax)
    steps, inertia, moved = np.transpose(
        [(it.iteration, np.sum(it.inertia), np.sum(it.moved)) for it in result.history]
    )
    dots: dict[str, Any] = {"marker": "o" if len(steps) <= MOST_DOTS else "", "markersize": 4}
    ax.plot(steps, inertia, color="C0", **dots)
    ax.set_ylabel("Inertia", color="C0")
    ax.set_xlabel("Iteration")
    style.count_on(ax.xaxis)
    ax.grid(alpha=0.25)
    second = ax.twinx()
    second.plot(steps, moved, color="C1", linewidth=1, linestyle="--", **dots)
    second.set_yscale("symlog", linthresh=1, linscale=0.4)
    second.set_ylim(-0.3, 2 * max(1, moved.max()))
    second.set_ylabel("Rows that changed cluster", color="C1")
    ending = "Converged" if np.all(result.converged) else "Stopped without converging"
    ax.set_title(f"{ending} after {counted(int(np.max(result.n_iter)), 'iteration')}")
    return ax
