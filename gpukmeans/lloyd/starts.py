"""Check `init`, and make starting centres from it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import Array, namespace, with_device_of
from gpukmeans.data import validation
from gpukmeans.data.kinds.base import Input
from gpukmeans.data.kinds.frames import from_frame, library_of
from gpukmeans.data.problem import Problem
from gpukmeans.data.sources.base import Source
from gpukmeans.data.sources.memory import MemorySource
from gpukmeans.lloyd.nodes import load_room
from gpukmeans.lloyd.seeding import SEEDINGS, Seeding, Tick, hierarchical
from gpukmeans.lloyd.trimming import trimmed_seeds
from gpukmeans.metrics.base import Metric
from gpukmeans.metrics.partial import Partial, filled

# "auto" takes the tree from this many clusters on. With more rows a cluster than this, seeding is
# a small part of a fit.
TREE_CLUSTERS = 512
TREE_ROWS_A_CLUSTER = 1024
# Rows in memory take it from fewer clusters, once k-means++ would read this many values, counting
# each row as so many more. With more rows than these, the tree's lists would strain the memory.
FEW_TREE_CLUSTERS = 32
TREE_VALUES = 10**8
ROW_VALUES = 24
MOST_TREE_ROWS = 2**21
FILLED_TREE_COLUMNS = 24  # in fewer, rows with the same gaps filled would pass for clusters


def check_init(init: Any, data: Input, k: int) -> str | Callable[..., Any] | Array:
    """Return `init` as a name, a callable, or centres (batch, k, d) in the data's units."""
    if isinstance(init, str):
        validation.check_option(init, "init", SEEDINGS)
    elif library_of(init):
        init = from_frame(init, data.columns, "init").original
    return init if is_drawn(init) else validation.check_centers(init, data.shape, data.dtype, k)


def check_refine(refine: Any, init: Any, sparse: bool) -> bool:
    """Return whether to refine. On sparse rows it triples the time and gains next to nothing."""
    validation.check_option(refine, "refine", ("auto", True, False))
    return is_drawn(init) and not sparse if refine == "auto" else bool(refine)


def is_drawn(init: Any) -> bool:
    """Return whether `init` makes centres, rather than holds them."""
    return isinstance(init, str) or callable(init)


def suits_tree(source: Source, k: int) -> bool:
    """Return whether a tree seeds sooner and better. A GPU's fused kernels favour the others."""
    batch, n, d = source.shape
    many = k >= TREE_CLUSTERS and n <= TREE_ROWS_A_CLUSTER * k
    costly = k >= FEW_TREE_CLUSTERS and n * (d + ROW_VALUES) * k >= TREE_VALUES
    many = many or (costly and n <= MOST_TREE_ROWS and not source.streamed)
    plain = batch == 1 and not source.sparse and source.metric.distance.squared
    if isinstance(source.metric, Partial):
        plain = plain and d // 2 >= FILLED_TREE_COLUMNS and not source.streamed
    return many and plain and isinstance(source.place(np.ones((1, 1, d))), np.ndarray)


def reads_scattered_rows(problem: Problem) -> bool:
    """Return whether a tree's loads are cheap, even if streamed. Each may read a whole file."""
    kind = problem.data.kind
    return kind == "array" or (kind == "dataset" and problem.setup.memory_limit is None)


def _tree_of_filled_rows(source: Source, k: int, rng: np.random.Generator, tick: Tick) -> Array:
    """Return seeds for `Partial`, from a tree of the rows with their columns' means in the gaps."""
    if source.streamed:
        raise ValueError(
            "init='hierarchical' cannot be used with missing='partial' on rows that are streamed. "
            "Use init='auto'."
        )
    whole = source.subset(None)
    metric = Metric(whole.metric.kernels)
    plain = MemorySource.of(filled(whole.block.X), whole.block.weights, metric, whole.dtype)
    seeds = hierarchical(plain, k, rng, tick)
    xp = namespace(seeds)
    return xp.concat([seeds, xp.zeros_like(seeds), xp.zeros_like(seeds[..., :1])], axis=2)


def _seeding(name: str, problem: Problem, source: Source, k: int) -> Seeding:
    if name == "auto" and suits_tree(source, k):
        name = "hierarchical" if not source.streamed or reads_scattered_rows(problem) else name
    if name == "hierarchical" and isinstance(source.metric, Partial):
        return _tree_of_filled_rows
    # Within a limit, the parts that an earlier run has kept may leave no room for larger loads.
    if name == "hierarchical" and source.streamed and problem.setup.memory_limit is None:
        return functools.partial(hierarchical, room=load_room(problem))
    return SEEDINGS[name]


def starting_centers(
    init: Any, problem: Problem, source: Source, k: int, rng: np.random.Generator, tick: Tick
) -> Array:
    """Return centres in the source's view, from a checked `init`."""
    if isinstance(init, str) and problem.setup.trim:
        return trimmed_seeds(
            _seeding(init, problem, source, k), problem.setup.trim, source, k, rng, tick
        )
    if isinstance(init, str):
        return _seeding(init, problem, source, k)(source, k, rng, tick)
    data, view = problem.data, problem.setup.view
    if callable(init):
        chosen = init(data.original, k, random_state=np.random.RandomState(rng.integers(2**32)))
        init = validation.check_centers(chosen, data.shape, data.dtype, k)
    if view.spread is None:
        with with_device_of(init):
            source.metric.check_centers(init, "init")
    # Placing the centres brings them to unit length, where the metric wants that.
    unplaced = replace(view, unit=False)
    centers = source.place(unplaced.apply(init) if unplaced else init)
    if view and not bool(namespace(centers).all(namespace(centers).isfinite(centers))):
        raise ValueError(
            "init has a centre that is too far from X to scale, or that is all zero after "
            "scaling, and so has no direction. Pass other centres."
        )
    return centers
