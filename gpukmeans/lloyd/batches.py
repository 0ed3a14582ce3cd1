"""Fit a large batch a group of problems at a time, so that their state stays within the promise."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

from gpukmeans.backend.arrays import namespace, nbytes
from gpukmeans.data.budget import group_size
from gpukmeans.data.kinds.dense import DenseInput
from gpukmeans.data.problem import Problem
from gpukmeans.lloyd.loop import Solution
from gpukmeans.lloyd.restarts import padded_history


def groups(problem: Problem, k: int) -> Iterator[tuple[slice, Problem]]:
    """Yield consecutive problems and their places. The cuts depend on no device or limit."""
    data, setup, batch = problem.data, problem.setup, problem.data.shape[0]
    if batch == 1:
        yield slice(0, 1), problem
        return
    assert isinstance(data, DenseInput)
    step = group_size(data.shape, nbytes(data.rows), data.row_sizes(0, setup).viewed, k)
    for start in range(0, batch, step):
        span = slice(start, min(start + step, batch))
        weights = None if problem.weights is None else problem.weights[span, ...]
        own = replace(setup, view=setup.view.of(span))
        yield (
            span,
            replace(problem, data=data.problems(span), weights=weights, setup=own, skipped=None),
        )


def united(solutions: list[Solution]) -> Solution:
    """Return the solutions of consecutive groups as one, and empty the list."""
    if len(solutions) == 1:
        return solutions.pop()
    length = max(one.history.shape[1] for one in solutions)
    for i, one in enumerate(solutions):
        solutions[i] = replace(one, history=padded_history(one, length))
    merged: dict[str, Any] = {}
    for field in fields(Solution):
        parts = [getattr(one, field.name) for one in solutions]
        merged[field.name] = namespace(parts[0]).concat(parts, axis=0)
    solutions.clear()
    return Solution(**merged)
