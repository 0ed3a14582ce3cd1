"""The kernels in Array API calls alone: they run on NumPy, CuPy and any conforming library."""

from __future__ import annotations

import functools
from collections.abc import Callable

from gpukmeans.arrays import Array, HostArray
from gpukmeans.kernels.base import Assigner, Block, Frame, Updater
from gpukmeans.kernels.generic.assign import GenericAssigner
from gpukmeans.kernels.generic.seeds import greedy_seeds
from gpukmeans.kernels.generic.survey import survey
from gpukmeans.kernels.generic.update import update


class GenericKernels:
    """The reference implementation of `Kernels`. Fused sets override what they do faster."""

    name = "generic"

    def survey(self, X: Array, origin: HostArray) -> Frame:
        """See `Kernels.survey`."""
        return survey(X, origin)

    def assigner(self, block: Block, k: int) -> Assigner:
        """See `Kernels.assigner`."""
        return GenericAssigner(block, k)

    def updater(self, block: Block, k: int) -> Updater:
        """See `Kernels.updater`."""
        return functools.partial(update, block.grid, block.origin)

    def greedy_seeds(
        self, block: Block, first: HostArray, uniforms: HostArray, tick: Callable[[], None]
    ) -> Array:
        """See `Kernels.greedy_seeds`."""
        return greedy_seeds(block, first, uniforms, tick)
