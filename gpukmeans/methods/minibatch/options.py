"""Check the arguments of mini-batch k-means, and make the first centres from them."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import Array, as_float64
from gpukmeans.data import validation
from gpukmeans.data.problem import Problem
from gpukmeans.data.sources.base import Source
from gpukmeans.data.support import Needs
from gpukmeans.lloyd.seeding import SEEDINGS, Tick
from gpukmeans.lloyd.starts import check_init, check_refine, is_drawn, starting_centers
from gpukmeans.methods.minibatch import steps
from gpukmeans.methods.minibatch.steps import Means


@dataclass(frozen=True)
class Options:
    """The checked arguments that `fit_minibatch` and `MiniBatch` share."""

    k: int
    init: Any
    init_size: int | None
    n_init: int
    refine: bool
    seed: tuple[int, ...]
    reassignment_ratio: float | None

    def start(self, problem: Problem, source: Source, rows: int, tick: Tick) -> Means:
        """Return the given centres, or those of a fit to a sample of that many rows."""
        init = check_init(self.init, problem.data, self.k)

        def draw(sample: Source, rng: np.random.Generator) -> Array:
            return starting_centers(init, problem, sample, self.k, rng, tick)

        if not is_drawn(init):
            centers = as_float64(draw(source, np.random.default_rng(self.seed)))
            return Means(centers, np.zeros(self.k), np.zeros(self.k, np.int64))
        return steps.seeded(source, rows, draw, self.n_init, self.refine, self.seed, tick)


def check_options(
    k: int,
    init: Any,
    init_size: Any,
    n_init: Any,
    refine: Any,
    random_state: Any,
    reassignment_ratio: Any,
    sparse: bool = False,
) -> Options:
    """Return the checked arguments. `init` is checked against the rows, once they are known."""
    init_size = None if init_size is None else validation.check_count(init_size, "init_size")
    if init_size is not None and init_size < k:
        raise ValueError(f"init_size={init_size} is less than n_clusters={k}. Use {3 * k} or more.")
    if isinstance(init, str):
        validation.check_option(init, "init", SEEDINGS)
    refine = check_refine(refine, init, sparse)
    n_init = validation.check_count(n_init, "n_init")
    return Options(
        k,
        init,
        init_size,
        n_init,
        refine,
        (validation.check_seed(random_state),),
        _check_ratio(reassignment_ratio),
    )


def _check_ratio(ratio: Any) -> float | None:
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


NEEDS = Needs.COORDINATES | Needs.MEANS | Needs.LOCAL
