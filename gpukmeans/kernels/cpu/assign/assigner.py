"""The CPU assigner: it runs the kernels for each step."""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray
from gpukmeans.kernels.contract import Block, Bounds, Totals
from gpukmeans.kernels.cpu.assign.distances import labelled_distances
from gpukmeans.kernels.cpu.assign.grouped import assign_in_groups
from gpukmeans.kernels.cpu.assign.lanes import assign_in_lanes
from gpukmeans.kernels.cpu.assign.packing import prepare
from gpukmeans.kernels.cpu.assign.planning import Copies, Kept, plan
from gpukmeans.kernels.cpu.assign.state import GAP_SAVINGS, RECHECKED, SCORED, STRAYED, State
from gpukmeans.kernels.cpu.runtime.rows import padded
from gpukmeans.kernels.cpu.runtime.simd import WIDTH
from gpukmeans.kernels.cpu.runtime.threads import run, thread_count

GAP_REST = 8  # steps without gaps after one in which they did not pay


class CpuAssigner:
    """An `Assigner` that skips what bounds rule out, and filters the rest in low precision."""

    _sums: HostArray
    _lent: Bounds | None = None
    _resumed = False
    _steps_without_gaps = 0

    def __init__(self, block: Block, k: int) -> None:
        batch, n, d = block.X.shape
        job = State(block.X, block.weights)
        self._job, self._block = job, block
        job.cost = batch * n * (8 + d + k * (d + 4) / (2 * WIDTH))
        job.k, job.batch, job.fresh, job.threads = k, batch, True, thread_count(job.cost)
        job.labels = np.empty((batch, n), np.int32)
        self.labels = job.labels

    def __del__(self) -> None:
        """Leave the rows' copies to the block's next assigner, as refinement makes several."""
        # There are no labels if `__init__` was interrupted.
        if hasattr(self, "labels") and not self._job.fresh and self._job.keeps_quantized:
            job = self._job
            self._block.cache["quantized"] = Copies(
                job.quantized, job.scale, job.origin, job.direct
            )

    @property
    def work(self) -> tuple[int, int]:
        """The (row, centre) pairs scored and the rows rechecked by the latest call."""
        counters = self._job.counters.sum(axis=0)
        return int(counters[SCORED]), int(counters[RECHECKED])

    def resume(self, labels: Array | None, bounds: Bounds | None = None) -> None:
        self.labels[...] = -1 if labels is None else labels
        self._resumed, self._lent = True, bounds

    def assign(self, centers: Array) -> None:
        if self._job.fresh:
            plan(self._job, self._block, centers, stepping=False, lent=None)
        self._label(centers)

    def guess(self, centers: HostArray, costs: HostArray | None) -> bool:
        """Assign in a frame that is only a guess, and return whether all rows lay in it.

        The rows are measured into `costs` while they are in cache.
        """
        job = self._job
        plan(job, self._block, centers, stepping=False, lent=None)
        job.guessing, job.costing, job.distances = True, costs is not None, costs
        self._label(centers)
        return not np.count_nonzero(job.counters[:, STRAYED])

    def step(self, centers: Array, unless: Array | None = None) -> Totals:
        job, lent = self._job, self._lent
        if not job.summing:
            if not self._resumed:
                self.labels.fill(-1)
            job.summing = True
            plan(job, self._block, centers, not self._resumed or lent is not None, lent)
            self._sums = job.sums[..., : job.d + 1]
        if unless is None or not np.count_nonzero(unless):
            self._label(centers)
            if lent is not None and job.bounded:
                grouping = (job.lower, job.order) if job.groups else (None, None)
                lent.held = Kept(centers, job.scale, job.upper, *grouping)
        return Totals(self._sums, np.add.reduce(job.moved))

    def costs(self, centers: Array) -> Array:
        return labelled_distances(self._job, centers)

    def _label(self, centers: HostArray) -> None:
        job = self._job
        job.centers[...] = centers
        job.counters.fill(0)
        prepare(job)
        if self._lent is not None and self._lent.held is not None:
            job.fresh = False  # only the centres had to be packed afresh
        if job.groups:
            self._label_in_groups()
        else:
            run(assign_in_lanes, job, job.batch * job.chunks, job.cost, job.threads)
        job.fresh = False

    def _label_in_groups(self) -> None:
        job, chunk, chunks = self._job, self._job.chunk, self._job.chunks
        job.use_gaps = job.has_gaps and self._steps_without_gaps == 0
        if job.use_gaps:
            job.chunk = min(chunk, padded(-(-job.k // job.threads), 16))
            job.measuring, job.chunks = True, -(-job.k // job.chunk)
            cost = job.cost * job.k / job.n
            run(assign_in_groups, job, job.batch * job.chunks, cost, job.threads)
            job.measuring, job.chunk, job.chunks = False, chunk, chunks
        run(assign_in_groups, job, job.batch * chunks, job.cost, job.threads)
        if not job.use_gaps:
            self._steps_without_gaps = max(0, self._steps_without_gaps - 1)
        elif job.counters[:, GAP_SAVINGS].sum() < job.batch * job.k * job.groups:
            self._steps_without_gaps = GAP_REST
