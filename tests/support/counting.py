"""Count what a call asks of the simulated GPU."""

import contextlib
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np

from gpukmeans.kernels.contract import Totals
from gpukmeans.kernels.cpu.kernels import CpuKernels
from gpukmeans.kernels.cuda import CudaKernels
from gpukmeans.kernels.cuda.assigner import CudaAssigner
from simulated_gpu import interpreter
from simulated_gpu.libraries import on_host
from simulated_gpu.runtime import Counters, counters


def count(call):
    """Return how far `call()` advances each of the simulation's counters."""
    before = Counters.from_buffer_copy(counters)
    call()
    names = (name for name, _ in Counters._fields_)
    return SimpleNamespace(**{n: getattr(counters, n) - getattr(before, n) for n in names})


@contextlib.contextmanager
def triton_at_any_size():
    """Let the fused GPU kernels' host code run in full, but have the CPU's do the arithmetic.

    Every launch is made, and none is interpreted. Only Euclidean distances are covered.
    """
    with (
        interpreter.skipping(),
        np.errstate(all="ignore"),  # the host code reads memory that no kernel has filled
        mock.patch("gpukmeans.kernels.cuda.CudaKernels", _Shadowed),
    ):
        yield


def _host_block(block):
    if "on host" not in block.cache:
        weights = None if block.weights is None else on_host(block.weights)
        block.cache["on host"] = replace(block, X=on_host(block.X), weights=weights)
    return block.cache["on host"]


class _Shadowed(CudaKernels):
    def column_stats(self, X, origin):
        super().column_stats(X, origin)
        return CpuKernels().column_stats(on_host(X), origin)

    def assigner(self, block, k):
        return _ShadowedAssigner(block, k)

    def updater(self, block, k):
        on_gpu, on_cpu = super().updater(block, k), CpuKernels().updater(_host_block(block), k)

        def update(totals, centers, running):
            queued = on_gpu(totals, centers, running)
            totals = Totals(on_host(totals.sums), on_host(totals.moved))
            done = on_cpu(totals, on_host(centers), running)
            on_host(queued.centers)[...], on_host(queued.has_empty)[...] = (
                done.centers,
                done.has_empty,
            )
            report = done.report()
            return replace(queued, report=lambda: queued.report() and report)

        return update

    def greedy_seeds(self, block, first, uniforms, tick):
        # No seed is ever accepted, so the first look at their number must end the rounds.
        k = len(uniforms) + 1
        with mock.patch("gpukmeans.kernels.cuda.seeds.to_host", lambda counts: counts.get() + k):
            seeds = super().greedy_seeds(block, first, uniforms, tick)
        on_host(seeds)[...] = CpuKernels().greedy_seeds(_host_block(block), first, uniforms, tick)
        return seeds


class _ShadowedAssigner(CudaAssigner):
    def __init__(self, block, k):
        super().__init__(block, k)
        self._shadow = CpuKernels().assigner(_host_block(block), k)

    def resume(self, labels, bounds=None):
        super().resume(labels, bounds)
        self._shadow.resume(None if labels is None else on_host(labels).copy())

    def assign(self, centers):
        super().assign(centers)
        self._shadow.assign(on_host(centers).copy())
        on_host(self.labels)[...] = self._shadow.labels

    def step(self, centers, unless=None):
        queued = super().step(centers, unless)
        done = self._shadow.step(
            on_host(centers).copy(), None if unless is None else on_host(unless) > 0
        )
        on_host(queued.sums)[...] = 0
        on_host(queued.sums)[0], on_host(queued.moved)[...] = done.sums.sum(axis=0), done.moved
        on_host(self.labels)[...] = self._shadow.labels
        return queued

    def costs(self, centers):
        costs = super().costs(centers)
        on_host(costs)[...] = self._shadow.costs(on_host(centers).copy())
        return costs
