"""Give a batch to a function that takes one problem at a time."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from gpukmeans.backend.interop import holds_arrays
from gpukmeans.data.kinds import as_input
from gpukmeans.data.kinds.dense import DenseInput
from gpukmeans.data.validation import check_weights

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
# The number of axes with which an argument holds a value for each problem.
_BATCHED = {"init": 3, "labels": 2, "sample_weight": 2}


def each_problem(
    join: Callable[[list[Any], DenseInput], Any], unless: Callable[[Any], bool] = lambda X: False
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Return a decorator that calls its function on each problem of a 3-D X, and joins those."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            X = args[0] if args else kwargs.get("X")
            if _axes(X) != 3 or unless(X):
                return function(*args, **kwargs)
            given = inspect.signature(function).bind(*args, **kwargs).arguments
            data = cast("DenseInput", as_input(X))
            check_weights(given.get("sample_weight"), data.shape)
            results = []
            for b in range(data.shape[0]):
                own = {name: _share(name, value, b, data.shape[0]) for name, value in given.items()}
                results.append(cast("Any", function)(**own | {"X": data.problem(b)}))
            return join(results, data)

        return call

    return decorate


def _axes(value: Any) -> int:
    """Count an array's axes, or how deep lists and arrays nest."""
    if (isinstance(value, list | tuple) and value) or holds_arrays(value):
        return 1 + _axes(value[0])
    return int(getattr(value, "ndim", 3 if getattr(value, "batched", False) else 0))


def _share(name: str, value: Any, b: int, batch: int) -> Any:
    if _axes(value) != _BATCHED.get(name):
        return value
    count = len(value) if isinstance(value, list | tuple) else value.shape[0]
    if count != batch:
        raise ValueError(f"{name} is for {count} problems, but X holds {batch}. Give each its own.")
    return value[b] if isinstance(value, list | tuple) else value[b, ...]
