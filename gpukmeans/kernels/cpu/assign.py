"""The CPU assigner: it plans the memory, and runs the kernels for each step."""

from __future__ import annotations

import math

import numpy as np

from gpukmeans.arrays import Array, HostArray
from gpukmeans.kernels.base import Block, Totals
from gpukmeans.kernels.cpu import lanes, tile
from gpukmeans.kernels.cpu.distances import labelled_distances
from gpukmeans.kernels.cpu.grouped import assign_in_groups
from gpukmeans.kernels.cpu.images import FIELDS, residual_ratio
from gpukmeans.kernels.cpu.packing import prepare
from gpukmeans.kernels.cpu.rows import aligned, padded
from gpukmeans.kernels.cpu.sheet import SPARE, scratch_sizes
from gpukmeans.kernels.cpu.simd import WIDTH
from gpukmeans.kernels.cpu.state import COUNTERS, GAP_SAVINGS, RECHECKED, SCORED, State
from gpukmeans.kernels.cpu.threads import LONGEST_CALL, run, thread_count
from gpukmeans.kernels.groups import group_order, group_size
from gpukmeans.kernels.rounding import UNIT32, product_error

# Rows go in lanes up to these sizes. Beyond, transposing them or scoring every centre costs more
# than the groups' bookkeeping.
LANES_COLUMNS = 32
LANES_WORK = 4096  # k × (d + 4)
FEW = 64  # with no more rows and centres than this, padding to whole panels would dominate
MOST_GROUPS = 64  # a bit each in an int64; and every row pays for every bound at every step
LARGEST_GROUP = 1024  # where nothing is skipped; each doubling takes a bit from the keys
FINE_GROUPS_COLUMNS = 192  # below this a panel costs less than its bookkeeping: groups take two
# A chunk's scratch should stay in cache, yet give each group enough rows to fill its tiles.
LANES_CHUNK_VALUES, GROUPS_CHUNK_VALUES = 2**14, 2**17
LEAST_CHUNK, MOST_CHUNK = 256, 1024
LARGEST_SCRATCH = 2**20  # values, however long the rows are
GAP_ROWS = 4  # gaps cost as much as scoring k rows, so they need this many rows a centre
# For a single pass they must also repay the grouping, which costs like this many more centres.
GAP_ROWS_ONCE, GROUPING_ROWS = 12, 1024
GAP_REST = 8  # steps without gaps after one in which they did not pay
CALLER_BYTES_A_ROW = 12
CALLER_BYTES = 40_000_000  # temporaries, and the compiled code's own memory


class CpuAssigner:
    """See `Assigner`."""

    _sums: HostArray

    def __init__(self, block: Block, k: int) -> None:
        (batch, n, d), job = block.X.shape, State(block.X, block.weights)
        self._job, self._block, self._steps_without_gaps, self._resumed = job, block, 0, False
        self._cost = batch * n * (8 + d + k * (d + 4) / (2 * WIDTH))
        self._threads = thread_count(self._cost)
        job.k, job.batch, job.fresh, job.summing, job.bounded = k, batch, True, False, False
        self.labels = job.labels = np.full((batch, n), -1, np.int32)

    def __del__(self) -> None:
        """Leave the rows' images to the block's next assigner, as refinement makes several."""
        # There are no labels if `__init__` was interrupted.
        if hasattr(self, "labels") and not self._job.fresh and self._job.keeps_images:
            self._block.cache["images"] = self._job.images, self._job.scale

    @property
    def work(self) -> tuple[int, int]:
        """The (row, centre) pairs scored and the rows rechecked by the latest call."""
        counters = self._job.counters.sum(axis=0)
        return int(counters[SCORED]), int(counters[RECHECKED])

    def resume(self, labels: Array | None) -> None:
        """See `Assigner.resume`."""
        if labels is not None:
            self.labels[...] = labels
        self._resumed = True

    def assign(self, centers: Array) -> None:
        """See `Assigner.assign`."""
        if self._job.fresh:
            self._plan(centers, summing=False)
        self._label(centers)

    def step(self, centers: Array, unless: Array | None = None) -> Totals:
        """See `Assigner.step`."""
        job = self._job
        if not job.summing:
            self._plan(centers, summing=True)
        if unless is None or not np.count_nonzero(unless):
            self._label(centers)
        return Totals(self._sums, np.add.reduce(job.moved))

    def costs(self, centers: Array) -> Array:
        """See `Assigner.costs`."""
        if self._job.fresh:
            self._plan(centers, summing=False)
        return labelled_distances(self._job, centers, self._threads)

    def _label(self, centers: HostArray) -> None:
        job, threads = self._job, self._threads
        job.previous, job.centers = job.centers, job.previous
        job.centers[...] = centers
        job.counters.fill(0)
        prepare(job, threads)
        if job.groups:
            self._label_in_groups()
        else:
            run(lanes.assign_in_lanes, job, job.batch * job.chunks, self._cost, threads)
        job.fresh = False

    def _label_in_groups(self) -> None:
        job, chunk, chunks = self._job, self._job.chunk, self._job.chunks
        job.use_gaps = job.gaps is not None and self._steps_without_gaps == 0
        if job.use_gaps:
            job.chunk = min(chunk, padded(-(-job.k // self._threads), 16))
            job.measuring, job.chunks = True, -(-job.k // job.chunk)
            cost = self._cost * job.k / job.n
            run(assign_in_groups, job, job.batch * job.chunks, cost, self._threads)
            job.measuring, job.chunk, job.chunks = False, chunk, chunks
        run(assign_in_groups, job, job.batch * chunks, self._cost, self._threads)
        if not job.use_gaps:
            self._steps_without_gaps = max(0, self._steps_without_gaps - 1)
        elif job.counters[:, GAP_SAVINGS].sum() < job.batch * job.k * job.groups:
            self._steps_without_gaps = GAP_REST

    def _plan(self, centers: HostArray, summing: bool) -> None:
        """Allocate what is needed, and then what saves time while the allowance lasts."""
        block, job = self._block, self._job
        batch, k, d = centers.shape
        job.origin = aligned((batch, d), np.float64)
        job.origin[...] = block.frame.origin
        job.radius = np.ascontiguousarray(block.frame.radius, np.float64)
        job.scale, job.floor = np.zeros(batch), np.zeros(batch, np.float32)
        job.centers, job.previous = (aligned(centers.shape, np.float64) for _ in range(2))
        job.moves, job.rescaled = aligned((batch, k), np.float32), np.zeros(batch, np.int32)

        rows = batch * job.n
        spare = block.allowance - CALLER_BYTES - (CALLER_BYTES_A_ROW + 8) * rows
        # Besides weights: our copies of the centres, and the updater's temporaries.
        spare -= 8 * rows * job.weighted + 48 * centers.size
        if summing:
            spare -= self._plan_sums(spare // 4)
        stepping = summing and not self._resumed
        if (d <= LANES_COLUMNS and k * (d + 4) <= LANES_WORK) or max(job.n, k) <= FEW:
            self._plan_lanes(stepping)
        else:
            self._plan_groups(centers, stepping, spare * 7 // 8)
        job.chunks = -(-job.n // job.chunk)
        job.packed = aligned((batch, job.places, job.height), np.float32)
        job.upper = np.zeros(rows, np.float32) if job.bounded else None

        job.doubles_each = padded(max(d, job.chunk) + 8, 16)
        each = 8 * job.doubles_each + 4 * (job.floats_each + job.ints_each)
        threads = self._threads = min(self._threads, max(2, spare // 8 // each))
        job.doubles = aligned((threads, job.doubles_each), np.float64)
        job.floats = aligned((threads, job.floats_each), np.float32)
        job.ints = aligned((threads, job.ints_each), np.int32)
        job.counters = aligned((threads, COUNTERS), np.int64)

        self._plan_rounding()

    def _plan_rounding(self) -> None:
        """Bound a score's error by slack × ‖y‖² + share × D, at a true squared distance D.

        It is at most γ(‖y‖ + ‖z‖)², and ‖z‖ ≤ ‖y‖ + √D, so at most γ(4.5‖y‖² + 9D). In groups the
        products are exact, and only joining the terms rounds. A key also loses its lowest bits, and
        a bound takes a few roundings more.
        """
        job = self._job
        gamma = product_error(2 if job.groups else job.d + 1, UNIT32)
        lost = (2 * job.index_mask + 32) * UNIT32
        share = 9 * gamma + lost * (1 + 9 * gamma)
        job.slack = 4.5 * gamma * (1 + lost)
        job.grow, job.shrink = 1 / math.sqrt(1 - share), 1 / math.sqrt(1 + share)

    def _plan_sums(self, budget: int) -> int:
        """Allocate a part for each thread, or as many as fit `budget`, and return their bytes."""
        job, grid = self._job, self._block.grid
        job.summing, job.limbs, job.one = True, grid.limbs, grid.one
        job.width, job.rounders = padded(job.d + 1, 8), np.array(grid.units) * (1.5 * 2.0**52)
        part = (job.batch, job.k, job.limbs, job.width)
        job.parts = max(1, min(self._threads, budget // (8 * math.prod(part))))
        job.sums = aligned((job.parts, *part), np.int64)
        self._sums = job.sums[..., : job.d + 1]
        job.shared = job.parts < self._threads
        job.locks = np.zeros((job.parts, job.batch, job.k), np.int32) if job.shared else None
        job.moved = np.zeros((self._threads, job.batch), np.int64)
        return int(job.sums.nbytes)

    def _plan_lanes(self, stepping: bool) -> None:
        job = self._job
        self._block.cache.pop("images", None)
        job.groups, job.bounded, job.depth, job.height = 0, stepping, job.d, job.d + 1
        job.panel, job.places = lanes.PANEL, padded(job.k, lanes.PANEL)
        job.index_mask = (1 << (job.places - 1).bit_length()) - 1
        job.chunk = padded(min(job.n, MOST_CHUNK, max(1, LANES_CHUNK_VALUES // job.d)), 32)
        job.pitch = job.chunk + 16  # not a power of two, which would crowd a few cache sets
        job.floats_each = padded(job.d, 8) * (job.pitch + 8) + job.pitch
        job.ints_each = 2 * job.pitch + SPARE
        job.row_offsets = np.zeros((self._threads, job.pitch), np.int64)

    def _plan_groups(self, centers: HostArray, stepping: bool, budget: int) -> None:
        job, (batch, k, d) = self._job, centers.shape
        earlier = self._block.cache.pop("images", None)
        affordable = budget // (4 * batch * (job.n + k)) // WIDTH * WIDTH
        job.bounded = stepping and affordable > 0
        fine = k <= tile.PANEL or (job.bounded and d >= FINE_GROUPS_COLUMNS)
        most = min(MOST_GROUPS, affordable) if job.bounded else MOST_GROUPS
        enough = GAP_ROWS * k if stepping else GAP_ROWS_ONCE * max(k, GROUPING_ROWS)
        use_gaps = job.n >= enough and 4 * batch * k * MOST_GROUPS <= budget
        if not (job.bounded or use_gaps):
            most = min(-(-k // LARGEST_GROUP), MOST_GROUPS)
        job.size = group_size(k, tile.PANEL * (1 if fine else 2), most)
        job.groups = -(-k // job.size)
        job.stride = padded(job.groups, WIDTH)
        means = padded(job.groups, tile.PANEL)
        job.panel, job.places = tile.PANEL, job.groups * job.size + means
        job.index_mask = (1 << (max(job.size, means) - 1).bit_length()) - 1

        order = np.broadcast_to(np.arange(k), (batch, k))
        if job.groups > 1 and (job.bounded or use_gaps):
            order = group_order(centers, job.size)
        job.order = np.ascontiguousarray(order, np.int32)
        job.place = np.ascontiguousarray(np.argsort(order, axis=1), np.int32)
        job.home = job.place // np.int32(job.size)
        job.drift = aligned((batch, job.stride), np.float32)
        job.gaps = aligned((batch, k, job.stride), np.float32) if use_gaps else None
        job.lower = aligned((batch, job.n, job.stride), np.float32) if job.bounded else None

        job.residuals = np.zeros((batch, k), np.float32)
        job.coarseness = aligned((batch, job.stride), np.float32)
        job.depth, job.ratio = -(-d // 2), residual_ratio(d)
        job.height = job.depth + FIELDS
        job.pitch = padded(job.height, 8)
        kept = job.pitch + job.stride * job.bounded
        job.keeps_images = stepping and 4 * batch * (job.n + k) * kept <= budget
        job.images = None
        if job.keeps_images:
            shape = (batch, job.n, job.pitch)
            job.images, job.scale = earlier or (aligned(shape, np.float32), job.scale)
        chunk = max(
            LEAST_CHUNK, min(MOST_CHUNK, GROUPS_CHUNK_VALUES // (job.pitch + 2 * job.stride))
        )
        longest = int(LONGEST_CALL * batch * job.n / self._cost)
        shared = -(-batch * job.n // self._threads)
        job.chunk = padded(max(1, min(chunk, job.n, shared, longest, LARGEST_SCRATCH // d)), 16)
        job.floats_each, job.ints_each = scratch_sizes(job.chunk, job.pitch, job.stride)
