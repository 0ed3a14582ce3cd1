"""The Manhattan and Chebyshev passes on the CPU: they plan the memory, and run the kernels."""

from __future__ import annotations

from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray
from gpukmeans.kernels.contract import Block
from gpukmeans.kernels.cpu.norms import labels, medians, sums
from gpukmeans.kernels.cpu.norms.labels import (
    CHUNK,
    PANEL,
    ROW_EXPONENT,
    TILE,
    NormRows,
    NormSearch,
)
from gpukmeans.kernels.cpu.norms.medians import Medians
from gpukmeans.kernels.cpu.runtime.jit import Kernel
from gpukmeans.kernels.cpu.runtime.rows import aligned, padded
from gpukmeans.kernels.cpu.runtime.simd import WIDTH
from gpukmeans.kernels.cpu.runtime.threads import run, thread_count
from gpukmeans.kernels.distance import Distance, Norm
from gpukmeans.kernels.generic.norms import NormPasses
from gpukmeans.kernels.rounding import UNIT32

SCRATCH_SHARE = 8  # a kernel takes fewer threads rather than more than 1 / this of the allowance

Job = TypeVar("Job", bound=NormRows)


def dense(values: HostArray) -> HostArray:
    """Return a float64 copy, past whose end a kernel may read a vector."""
    copy = aligned(values.shape, np.float64)
    copy[...] = values
    return copy


class CpuNormPasses(NormPasses):
    """The passes, fused. Costs, bounds and brackets last from call to call, to save time."""

    def __init__(self, distance: Distance, block: Block, k: int) -> None:
        super().__init__(distance, block, k)
        batch, n, d = block.X.shape
        self._batch, self._reading = batch, batch * n * (12 + d)
        self._scoring = self._reading + batch * n * k * (d + 2) / WIDTH
        self._threads = thread_count(self._scoring)

    def label(self, centers: Array, tracked: bool) -> None:
        job = self._search
        if tracked and job.fresh:
            job.own, job.lower = np.empty(self.labels.shape), np.empty(self.labels.shape, "f4")
        job.tracked, job.stamp = tracked, job.stamp + 1
        self._run_search(centers, labelling=True)
        job.fresh = not tracked
        np.add.reduce(job.moved, axis=1, out=self.moved)

    def costs(self, centers: Array) -> Array:
        job = self._search
        if not job.fresh:
            return self._own(centers).copy()
        job.own = np.empty(self.labels.shape)
        job.measured.fill(np.nan)
        result = self._own(centers)
        job.own = None
        return result

    def nearest(self, centers: Array, count: int, dtype: Any) -> tuple[Array, Array]:
        job = self._search
        shape = (*self.labels.shape, count)
        job.ranks, job.ranked, job.ranked_costs = count, np.empty(shape, np.int32), np.empty(shape)
        self._run_search(centers, labelling=True, kernel=labels.rank)
        return job.ranked, job.ranked_costs.astype(dtype, copy=False)

    def totals(self, centers: Array) -> tuple[HostArray, HostArray]:
        job = self._adding
        job.own = self.costs(centers) if self._search.fresh else self._own(centers)
        job.out = np.zeros((self._batch, self.k, 2))
        self._run_by_problem(sums.total, job, 4 * self.labels.size)
        return job.out[..., 0], job.out[..., 1]

    def medians(self, X: Array, guesses: Array, scale: HostArray) -> Array:
        job = self._medians if X is self.block.X else self._plan_medians(X)
        result = job.medians = guesses.astype(np.float64, order="C")
        job.scale, job.wanted = scale, np.flatnonzero(scale)
        if len(job.wanted):
            job.ends.fill(0)
            job.order = np.empty_like(self.labels)
            self._run_by_problem(medians.group, job, 6 * self.labels.size)
            cost = self.labels.size * (20 + 3 * job.d) * len(job.wanted) / scale.size
            run(medians.select, job, len(job.wanted) * job.strips, cost, len(job.scratch))
            job.order = None
        return result

    def pulls(self, points: HostArray, widths: HostArray, scale: HostArray) -> HostArray:
        job = self._pulling
        job.points[...], job.widths[...], job.scale[...] = points, widths, scale
        job.out.fill(0)
        cost = self.labels.size * (2 + (20 + 2 * job.d) * np.count_nonzero(scale) / scale.size)
        run(sums.pull, job, self._batch * job.chunks, cost, len(job.out))
        pulls: HostArray = np.add.reduce(job.out)
        return pulls.transpose(2, 0, 1, 3)[..., : job.d]

    def cover(self, near: Array, seeds: Array) -> None:
        if seeds.shape[1] == 1:
            self._adding.owners = np.zeros_like(self.labels)
        self._try(near, seeds, seeds[:, -1:], covering=True)

    def gains(self, near: Array, seeds: Array, trials: Array, scale: HostArray) -> Array:
        job = self._adding
        job.scale, job.out = scale, np.zeros((self._batch, job.chunks, trials.shape[1]))
        self._try(near, seeds, trials, covering=False)
        return np.add.reduce(job.out, axis=1)

    def _try(self, near: HostArray, seeds: HostArray, points: HostArray, covering: bool) -> None:
        job, count = self._adding, points.shape[1]
        job.own, job.covering = near, covering
        job.seeds, job.seeded = dense(seeds), seeds.shape[1]
        job.points, job.count = dense(points), count
        job.safe = np.empty((self._batch, job.seeded, count + 1))
        self._run_by_problem(sums.separate, job, seeds.size * count)
        items = self._batch * job.chunks
        run(sums.try_points, job, items, self._reading * count, self._threads)

    def _own(self, centers: HostArray) -> HostArray:
        """Return the search's own array of costs, measured again where the centres differ."""
        if np.count_nonzero(centers != self._search.measured):
            self._run_search(centers, labelling=False)
        own: HostArray = self._search.own
        return own

    def _run_search(
        self, centers: HostArray, labelling: bool, kernel: Kernel = labels.search
    ) -> None:
        job = self._search
        job.centers[...], job.labelling = centers, labelling
        self._run_by_problem(labels.prepare, job, 4 * centers.size)
        cost = self._scoring if labelling else self._reading
        run(kernel, job, self._batch * job.chunks, cost, len(job.floats))

    def _run_by_problem(self, kernel: Kernel, job: NormRows, cost: float) -> None:
        run(kernel, job, self._batch, cost, self._threads)

    def _affordable(self, bytes_each: int) -> int:
        return max(1, min(self._threads, self.block.allowance // SCRATCH_SHARE // bytes_each))

    def _job(self, kind: type[Job], X: HostArray) -> Job:
        job = kind(X, self.block.weights)
        job.k, job.chunks, job.pitch = self.k, -(-job.n // CHUNK), padded(job.d, 8)
        job.chebyshev, job.labels = self.distance.norm == Norm.LINF, self.labels
        job.doubles = aligned((self._threads, 2 * job.pitch + 16), np.float64)
        return job

    @cached_property
    def _adding(self) -> sums.Sums:
        return self._job(sums.Sums, self.block.X)

    @cached_property
    def _pulling(self) -> sums.Sums:
        job = self._job(sums.Sums, self.block.X)
        shape = (self._batch, self.k)
        job.batch, job.widths, job.scale = self._batch, np.empty(shape), np.empty(shape)
        job.points = aligned((*shape, job.d), np.float64)
        threads = self._affordable(16 * job.scale.size * job.pitch)
        job.out = aligned((threads, *shape, 2, job.pitch), np.float64)
        return job

    @cached_property
    def _search(self) -> NormSearch:
        job = self._job(NormSearch, self.block.X)
        stats = self.block.stats
        batch, k, d = shape = (self._batch, self.k, job.d)
        job.fresh, job.stamp, job.places = True, 0, padded(k, PANEL)
        # A sum of d terms rounds d times, and a maximum not at all. The bounds add a few more.
        job.share, job.floor = ((0 if job.chebyshev else d) + 8) * UNIT32 * 1.05, d * 2.0**-124
        job.origin = dense(stats.origin)
        job.scale = np.ldexp(1.0, np.minimum(ROW_EXPONENT - np.frexp(stats.radius)[1], 1000))
        job.centers, job.measured, job.labelled = (aligned(shape, np.float64) for _ in range(3))
        job.stale, job.drift = np.zeros((batch, k), np.int32), np.zeros((batch, k))
        job.packed = np.full((batch, job.places, d), np.inf, np.float32)
        job.versions, job.moved = self.versions, np.zeros((batch, job.chunks), np.int64)
        floats = (2 * job.pitch + job.places + 4) * TILE
        job.floats = aligned((self._affordable(4 * floats), floats), np.float32)
        job.ints = aligned((len(job.floats), CHUNK + TILE), np.int32)
        return job

    @cached_property
    def _medians(self) -> Medians:
        return self._plan_medians(self.block.X)

    def _plan_medians(self, X: HostArray) -> Medians:
        job = self._job(Medians, X)
        job.strips, job.room = (
            -(-job.d // medians.STRIP),
            padded(min(job.n, medians.MOST_KEPT), 16) + 8,
        )
        job.each = medians.FIGURES * medians.STRIP + 2 * job.room * (min(job.d, medians.STRIP) + 1)
        job.scratch = np.empty((self._affordable(8 * job.each), job.each))
        job.ends = np.empty((self._batch, self.k + 1), np.int64)
        job.reach = np.full((self._batch, self.k, job.d), np.inf)
        return job
