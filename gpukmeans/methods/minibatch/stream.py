"""`MiniBatch`: centres that follow an endless stream of blocks."""

from __future__ import annotations

import math
import numbers
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    as_float64,
    dense_copy,
    namespace,
    to_device_of,
    to_host,
)
from gpukmeans.backend.devices import choose_gpu
from gpukmeans.data import validation
from gpukmeans.data.kinds import as_input
from gpukmeans.data.kinds.base import Input
from gpukmeans.data.kinds.frames import library_of
from gpukmeans.data.problem import Problem, make_problem
from gpukmeans.data.sources.base import Source
from gpukmeans.data.sources.memory import MemorySource, inertia_share
from gpukmeans.data.support import check_support
from gpukmeans.kernels.choice import ALL_METRICS, KERNELS
from gpukmeans.lloyd.seeding import SEEDINGS, Tick
from gpukmeans.lloyd.starts import check_init, check_refine, is_drawn, starting_centers
from gpukmeans.methods.kmeans import USUAL_PASSES
from gpukmeans.methods.minibatch import steps
from gpukmeans.methods.minibatch.steps import Means, Policy
from gpukmeans.model.clustering import Clustering
from gpukmeans.model.unlabelled import block_input, is_empty, unlabelled_model

STEPPING = 12  # a purpose of random numbers


@dataclass(frozen=True)
class Seeding:
    """The checked arguments from which the first centres come."""

    k: int
    init: Any
    init_size: int | None
    n_init: int
    refine: bool
    seed: tuple[int, ...]

    def start(self, problem: Problem, source: Source, rows: int, tick: Tick) -> Means:
        """Return the given centres, or those of a fit to a sample of that many rows."""
        init = check_init(self.init, problem.data, self.k)

        def draw(sample: Source, rng: np.random.Generator) -> Array:
            return starting_centers(init, problem, sample, self.k, rng, tick)

        if not is_drawn(init):
            centers = as_float64(draw(source, np.random.default_rng(self.seed)))
            return Means(centers, np.zeros(self.k), np.zeros(self.k, np.int64))
        return steps.seeded(source, rows, draw, self.n_init, self.refine, self.seed, tick)


def check_seeding(
    k: int,
    init: Any,
    init_size: Any,
    n_init: Any,
    refine: Any,
    random_state: Any,
    sparse: bool = False,
) -> Seeding:
    """Return the checked arguments. `init` is checked against the rows, once they are known."""
    if init_size is not None and (init_size := validation.check_count(init_size, "init_size")) < k:
        raise ValueError(f"init_size={init_size} is less than n_clusters={k}. Use {3 * k} or more.")
    if isinstance(init, str):
        validation.check_option(init, "init", SEEDINGS)
    refine = check_refine(refine, init, sparse)
    n_init = validation.check_count(n_init, "n_init")
    return Seeding(k, init, init_size, n_init, refine, (validation.check_seed(random_state),))


def check_ratio(ratio: Any) -> float | None:
    """Return `reassignment_ratio` as None or a float."""
    if ratio is None:
        return None
    if isinstance(ratio, bool) or not isinstance(ratio, numbers.Real):
        raise TypeError(
            f"reassignment_ratio={ratio!r} is not a number. Pass None, or such as 0.01."
        )
    if not 0 <= float(ratio) < math.inf:
        raise ValueError(
            f"reassignment_ratio={ratio!r} must be finite and not negative. Pass None, or such "
            "as 0.01."
        )
    return float(ratio)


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
        self._seeding = check_seeding(k, init, init_size, n_init, refine, random_state)
        self._policy = Policy(check_ratio(reassignment_ratio), self._seeding.refine)
        self._counts = _check_counts(counts, self._seeding)
        validation.check_option(metric, "metric", ALL_METRICS)
        validation.check_option(kernels, "kernels", KERNELS)
        check_support("fit_minibatch", "array", metric=metric)
        choose_gpu(device, None)
        self._options: dict[str, Any] = {"device": device, "metric": metric, "kernels": kernels}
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
        problem, k = self._make_problem(data, sample_weight), self._seeding.k
        if seen.state is None and is_drawn(self._seeding.init) and data.shape[1] < k:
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
                f"There are no centres yet: n_clusters={self._seeding.k}, and {held} rows have "
                "come. Call update with more rows first."
            )
        return seen.model

    def __getstate__(self) -> dict[str, Any]:
        """Pickle host arrays, so that the result opens without a GPU."""
        seen = self._seen
        if seen.state is not None:
            seen = seen._replace(state=replace(seen.state, means=to_host(seen.state.means)))
        return vars(self) | {"_seen": seen}

    def __repr__(self) -> str:
        """Summarise the stream in one line."""
        return f"MiniBatch(n_clusters={self._seeding.k}, n_steps={self.n_steps})"

    def _make_problem(self, data: Input, sample_weight: Any) -> Problem:
        return make_problem("fit_minibatch", data, sample_weight=sample_weight, **self._options)

    def _stepped(self, seen: _Seen, problem: Problem, latest: Input) -> _Seen:
        """Return what is known after a step on the problem's rows."""
        state, seeding = seen.state, self._seeding
        passes = USUAL_PASSES if state is None and is_drawn(seeding.init) else 1
        with problem.source(seeding.k, passes, whole=True) as source:
            if not isinstance(source, MemorySource):
                raise ValueError("The block does not fit in memory. Pass fewer rows at a time.")
            if state is None:  # the step below counts the rows that gave the centres
                rows = seeding.init_size or steps.sample_size(
                    seeding.k, sys.maxsize, source.shape[2]
                )
                state = seeding.start(problem, source, rows, lambda: None)
                sizes = np.rint(np.minimum(self._counts, 2.0**62 / seeding.k)).astype(np.int64)
                state = replace(state, counts=self._counts, sizes=sizes)
            if (means := to_device_of(state.means, source.block.origin)) is not state.means:
                state = replace(state, means=means)
            weights = problem.pulls
            mass = source.shape[1] if weights is None else float(namespace(weights).sum(weights))
            seed = (*seeding.seed, STEPPING, seen.n_steps)
            assignment = steps.assignment_of(source, seeding.k)
            state, outcome = steps.step(state, source, assignment, mass, self._policy, seed)
            inertia = seen.inertia + outcome.cost * mass * inertia_share(source.kernels.metric)
            inertia += float(np.sum(problem.fixed_inertia))
            centers = dense_copy(steps.directions(state.means, source.kernels), seen.dtype)
            figures = centers, inertia, state.sizes, seen.n_steps
            model = unlabelled_model(problem, latest, *figures, seen.columns)
        return seen._replace(state=state, inertia=inertia, model=model)


def _check_counts(counts: Any, seeding: Seeding) -> HostArray:
    if counts is None:
        return np.zeros(seeding.k)
    if is_drawn(seeding.init):
        raise ValueError("counts belong to given centres. Pass those as init, or leave counts out.")
    values = to_host(validation.numeric(counts, "counts")).astype(np.float64)
    if values.shape != (seeding.k,) or not ((values >= 0) & (values < np.inf)).all():
        raise ValueError(
            f"counts has shape {values.shape}, or a value that is negative or not finite. Pass "
            f"one weight of at least 0 for each of the {seeding.k} centres."
        )
    return values


def _held(
    waiting: tuple[HostArray, HostArray] | None, problem: Problem
) -> tuple[HostArray, HostArray]:
    """Return the waiting rows and weights with the problem's, which are fewer than the centres."""
    n = problem.data.shape[1]
    with problem.source(1, 1, whole=True) as source:
        rows = to_host(source.take(np.arange(n)[None]))[0]
    weights = np.ones(n) if problem.weights is None else np.array(to_host(problem.weights)[0])
    if waiting is None:
        return rows, weights
    return np.concatenate([waiting[0], rows]), np.concatenate([waiting[1], weights])
