"""`MiniBatch`: centres that follow an endless stream of blocks."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, dtype_name, namespace, to_device_of, to_host
from gpukmeans.backend.devices import choose_gpu
from gpukmeans.backend.public import public
from gpukmeans.data import validation
from gpukmeans.data.categories import category_arrays, with_categories
from gpukmeans.data.kinds import as_input
from gpukmeans.data.kinds.base import Input
from gpukmeans.data.kinds.frames import library_of
from gpukmeans.data.problem import Problem, make_problem
from gpukmeans.data.support import check_support
from gpukmeans.kernels.choice import KERNELS
from gpukmeans.lloyd.starts import is_drawn
from gpukmeans.methods.kmeans import USUAL_PASSES
from gpukmeans.methods.minibatch import steps
from gpukmeans.methods.minibatch.options import NEEDS, Options, check_options
from gpukmeans.methods.minibatch.steps import Means
from gpukmeans.metrics import metric_named
from gpukmeans.model.clustering import Clustering
from gpukmeans.model.unlabelled import block_input, is_empty, unlabelled_model

STEPPING = 12  # a purpose of random numbers


class _Seen(NamedTuple):
    """All that the blocks so far have left. An update replaces it whole, or not at all."""

    n_steps: int = 0
    width: int | None = None
    dtype: str = ""
    columns: tuple[str, ...] | None = None
    waiting: tuple[HostArray, HostArray] | None = None  # fewer than k rows, and their weights
    state: Means | None = None
    inertia: float = 0.0
    model: Clustering | None = None


@public
class MiniBatch:
    """Mini-batch k-means on a stream without end: each `update` is one step.

    Each centre is the running mean of the rows that it has been given. Memory does not grow with
    the stream, and the object can be pickled at any point and goes on to the same result.
    Arguments not listed here are as in `fit_minibatch`.

    Parameters
    ----------
    n_clusters : int
    init : str, array or callable
        Unless centres are given, they are fitted to the first block. Smaller blocks are held
        until `n_clusters` rows have come.
    counts : array of shape (n_clusters,), optional
        The weight that given centres already stand for, such as the `sizes` of an earlier fit.
    refine : "auto" or bool
        When rows come that lie far from every centre, merge two close centres to free one.

    Examples
    --------
    >>> stream = MiniBatch(2, random_state=0)
    >>> for block in ([[0.0]], [[10.0], [1.0]], [[11.0]]):
    ...     _ = stream.update(block)
    >>> sorted(stream.centers[:, 0].tolist()), stream.n_steps
    ([0.5, 10.5], 3)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "auto",
        counts: Any = None,
        init_size: int | None = None,
        n_init: int = 1,
        reassignment_ratio: float | None = None,
        refine: bool | str = "auto",
        device: str | None = None,
        metric: str = "euclidean",
        columns: Sequence[str] | None = None,
        random_state: int | np.random.Generator | np.random.RandomState | None = None,
        kernels: str = "auto",
    ) -> None:
        k = validation.check_count(n_clusters, "n_clusters")
        if not is_drawn(init) and not library_of(init):  # the caller may go on to change it
            init = to_host(validation.numeric(init, "init")).copy()
        self._options = check_options(
            k, init, init_size, n_init, refine, random_state, reassignment_ratio
        )
        self._counts = _check_counts(counts, self._options)
        validation.check_option(kernels, "kernels", KERNELS)
        check_support("fit_minibatch", NEEDS, metric_named(metric))
        choose_gpu(device, None)
        self._placement: dict[str, Any] = {"device": device, "metric": metric, "kernels": kernels}
        self._seen = _Seen(columns=validation.check_columns(columns))

    @property
    def n_steps(self) -> int:
        """The number of blocks so far."""
        return self._seen.n_steps

    @property
    def centers(self) -> Array:
        """The (k, d) centres, in the library of the latest block. Later updates leave them be."""
        return self.clustering().centers

    def update(self, block: Any, sample_weight: Any = None) -> MiniBatch:
        """Move the centres towards the (m, d) rows of `block`, and return this object.

        A block that is refused, for a NaN or a wrong width say, changes nothing.
        """
        if is_empty(block):
            return self
        seen = self._seen
        data = block_input(block, seen.width, seen.columns)
        if seen.width is None:
            seen = seen._replace(width=data.shape[2], columns=data.columns)
        seen = seen._replace(n_steps=seen.n_steps + 1, dtype=max(seen.dtype, data.dtype))
        problem = self._make_problem(data, sample_weight)
        k = self._options.k
        if seen.state is None and is_drawn(self._options.init) and data.shape[1] < k:
            seen = seen._replace(waiting=_held(seen.waiting, problem))
        else:
            seen = self._stepped(seen, problem, data)
        if seen.waiting is not None and (seen.state is not None or len(seen.waiting[0]) >= k):
            rows, weights = seen.waiting
            held = self._make_problem(as_input(rows), weights)
            held = replace(held, setup=problem.setup)
            seen = self._stepped(seen._replace(waiting=None), held, data)
        self._seen = seen
        return self

    def predict(self, X: Any, *, device: str | None = None) -> Array:
        """Return the int32 index of each row's nearest centre. See `Clustering.predict`."""
        return self.clustering().predict(X, device=device)

    def clustering(self) -> Clustering:
        """Return the model as it stands, which can be saved and has no `labels`.

        The rows are gone, so its `sizes` count those that each centre was given, and its `inertia`
        adds up each row's cost at the time that it came. `n_iter` is `n_steps`.
        """
        seen = self._seen
        if seen.model is None:
            held = 0 if seen.waiting is None else len(seen.waiting[0])
            raise ValueError(
                f"There are no centres yet: n_clusters={self._options.k}, and {held} rows have "
                "come. Call update with more rows first."
            )
        return seen.model

    def __getstate__(self) -> dict[str, Any]:
        """Pickle plain values and host arrays, so that the result opens without a GPU."""
        seen = self._seen._asdict()
        if self._seen.state is not None:
            seen["state"] = vars(self._seen.state) | {"means": to_host(self._seen.state.means)}
        seen["categories"] = category_arrays(self._seen.columns)
        return vars(self) | {"_options": vars(self._options), "_seen": seen}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_seeding" in state:  # as version 0.1.0 had it
            old = state["_seen"]
            ratio = {"reassignment_ratio": state["_policy"].reassignment_ratio}
            state = {
                "_options": vars(state["_seeding"]) | ratio,
                "_counts": state["_counts"],
                "_placement": state["_options"],
                "_seen": old._asdict() | {"state": old.state and vars(old.state)},
            }
        seen = state["_seen"].copy()
        categories = seen.pop("categories", {})
        seen["columns"] = seen["columns"] and with_categories(seen["columns"], categories)
        vars(self).update(state)
        self._options = Options(**state["_options"])
        self._seen = _Seen(**seen | {"state": seen["state"] and Means(**seen["state"])})

    def __repr__(self) -> str:
        """Summarise the stream in one line."""
        return f"MiniBatch(n_clusters={self._options.k}, n_steps={self.n_steps})"

    def _make_problem(self, data: Input, sample_weight: Any) -> Problem:
        return make_problem(
            "fit_minibatch", data, NEEDS, sample_weight=sample_weight, **self._placement
        )

    def _stepped(self, seen: _Seen, problem: Problem, latest: Input) -> _Seen:
        """Return what is known after a step on the problem's rows."""
        state, options = seen.state, self._options
        passes = USUAL_PASSES if state is None and is_drawn(options.init) else 1
        with problem.source(options.k, passes, whole=True) as opened:
            if opened.streamed:
                raise ValueError("The block does not fit in memory. Pass fewer rows at a time.")
            source = opened.subset(None)
            if state is None:  # the step below counts the rows that gave the centres
                rows = options.init_size or steps.sample_size(
                    options.k, sys.maxsize, source.shape[2]
                )
                state = options.start(problem, source, rows, lambda: None)
                sizes = np.rint(np.minimum(self._counts, 2.0**62 / options.k)).astype(np.int64)
                state = replace(state, counts=self._counts, sizes=sizes)
            means = to_device_of(state.means, source.block.origin)
            if means is not state.means:
                state = replace(state, means=means)
            weights = problem.pulls
            mass = source.shape[1] if weights is None else float(namespace(weights).sum(weights))
            seed = (*options.seed, STEPPING, seen.n_steps)
            assignment = steps.assignment_of(source, options.k)
            state, outcome = steps.step(
                state, source, assignment, mass, seed, options.reassignment_ratio, options.refine
            )
            inertia = seen.inertia + outcome.cost * mass * source.metric.inertia_share
            inertia += float(np.sum(problem.fixed_inertia))
            centers = problem.setup.view.undo(source.metric.center_of(state.means), seen.dtype)
            figures = centers, inertia, state.sizes, seen.n_steps
            model = unlabelled_model(problem, latest, *figures, seen.columns)
        return seen._replace(state=state, inertia=inertia, model=model)


def _check_counts(counts: Any, options: Options) -> HostArray:
    if counts is None:
        return np.zeros(options.k)
    if is_drawn(options.init):
        raise ValueError("counts belong to given centres. Pass those as init, or leave counts out.")
    values = to_host(validation.numeric(counts, "counts")).astype(np.float64)
    if values.shape != (options.k,) or not ((values >= 0) & (values < np.inf)).all():
        raise ValueError(
            f"counts has shape {values.shape}, or a value that is negative or not finite. Pass "
            f"one weight of at least 0 for each of the {options.k} centres."
        )
    return values


def _held(
    waiting: tuple[HostArray, HostArray] | None, problem: Problem
) -> tuple[HostArray, HostArray]:
    """Return the waiting rows and weights with the problem's, which are fewer than the centres."""
    n = problem.data.shape[1]
    with problem.source(1, 1, whole=True) as source:
        rows = source.take(np.arange(n)[None])
        rows = to_host(problem.setup.view.undo(rows, dtype_name(rows)))[0]
    weights = np.ones(n) if problem.weights is None else np.array(to_host(problem.weights)[0])
    if waiting is None:
        return rows, weights
    return np.concatenate([waiting[0], rows]), np.concatenate([waiting[1], weights])
