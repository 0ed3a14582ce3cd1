"""Move each centre to the mean of its cluster, with the same bits as the generic update."""

from __future__ import annotations

import numpy as np
import triton
import triton.language as tl

from gpukmeans.backend.arrays import Array, HostArray
from gpukmeans.kernels.contract import Block, Report, Totals, Update
from gpukmeans.kernels.cuda.launch import Launch
from gpukmeans.kernels.cuda.rows import EXACT, power_of_two
from gpukmeans.kernels.cuda.runtime import Download, upload, xp
from gpukmeans.kernels.grid import MEAN_ROUNDING

_MEAN_ROUNDING = tl.constexpr(MEAN_ROUNDING)


def grid_arguments(block: Block) -> dict[str, int]:
    """Return the kernel arguments that describe the block's grid, which has every limb."""
    assert not block.grid.skipped
    return {"top": block.grid.top, "bits": block.grid.bits, "limbs": block.grid.limbs}


class CudaUpdater:
    """An `Updater` on the device. A report must be read before the next update."""

    def __init__(self, block: Block, k: int) -> None:
        self._block, self._k = block, k
        batch = block.X.shape[0]
        self._download = Download(batch * (3 * k + 1))
        self._flags = list(xp.zeros((2, 4 * batch), np.int32)[:, :batch])  # used in turn
        self._known_running = b""
        self._running: Array = None
        self._launch: Launch | None = None

    def __call__(self, totals: Totals, centers: Array, running: HostArray) -> Update:
        if running.tobytes() != self._known_running:
            self._known_running, self._running = running.tobytes(), upload(running)
        self._flags.reverse()
        means = xp.empty(centers.shape, centers.dtype)
        changes = {"sums": totals.sums, "moved": totals.moved, "running": self._running}
        changes |= {"centers": centers, "means": means}
        changes |= {"has_empty": self._flags[0], "next_has_empty": self._flags[1]}
        batch, k, d = centers.shape
        if self._launch is None:
            parts = totals.sums.shape[0]
            fixed = {"origin": self._block.origin, "figures": self._download.buffer}
            fixed |= {"batch": batch, "k": k}
            fixed |= {"D": d, "PARTS": parts, "COLUMNS": min(power_of_two(d), 256)}
            warps = 1 if parts * d <= 256 else 4
            arguments = fixed | changes | grid_arguments(self._block)
            self._launch = Launch(_update, batch * k, arguments, EXACT._replace(num_warps=warps))
        self._launch(**changes)
        fetch = self._download.mark()

        def report() -> Report:
            figures = fetch()
            weights, shifts, potentials = figures[:-batch].reshape(3, batch, k)
            return Report(weights, shifts, potentials, figures[-batch:].astype(np.int64))

        return Update(means, self._flags[0], report)


@triton.jit
def two_to(exponent: tl.tensor) -> tl.tensor:
    """Return 2**exponent in float64."""
    return ((exponent + 1023).to(tl.int64) << 52).to(tl.float64, bitcast=True)


@triton.jit
def _join(
    cells: tl.tensor, inside: tl.tensor, top: tl.tensor, bits: tl.tensor, limbs: tl.tensor,
    D: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """Return `Grid.join` of the first limbs `cells` (parts, columns), summed over parts."""
    total = tl.zeros((cells.shape[1],), tl.float64)
    for i in range(limbs):
        limb = limbs - 1 - i
        whole = tl.sum(tl.load(cells + limb * (D + 1), inside, 0), 0)
        total += whole.to(tl.float64) * two_to(top - bits * (limb + 1))
    return total


@triton.jit
def _update(
    sums: tl.tensor, moved: tl.tensor, running: tl.tensor, centers: tl.tensor, origin: tl.tensor,
    means: tl.tensor, figures: tl.tensor, has_empty: tl.tensor, next_has_empty: tl.tensor,
    batch: tl.tensor, k: tl.tensor, top: tl.tensor, bits: tl.tensor, limbs: tl.tensor,
    D: tl.constexpr, PARTS: tl.constexpr, COLUMNS: tl.constexpr,
) -> None:  # fmt: skip
    cluster = tl.program_id(0).to(tl.int64)
    b, clusters = tl.program_id(0) // k, batch.to(tl.int64) * k
    cells = (sums + (tl.arange(0, PARTS) * clusters + cluster) * limbs * (D + 1))[:, None]
    weight = tl.sum(_join(cells + D, tl.full((1, 1), 1, tl.int1), top, bits, limbs, D), 0)
    weight *= two_to(1 - top)
    active = tl.load(running + b) != 0
    shift, potential = tl.zeros((COLUMNS,), tl.float64), tl.zeros((COLUMNS,), tl.float64)
    for start in range(0, D, COLUMNS):
        columns = start + tl.arange(0, COLUMNS)
        inside = columns < D
        total = _join(cells + columns[None, :], inside[None, :], top, bits, limbs, D)
        old = tl.load(centers + cluster * D + columns, inside, 0.0).to(tl.float64)
        mean = total / tl.where(weight > 0, weight, 1.0)
        moves = active & (weight > 0) & (tl.abs(mean - old) > tl.abs(mean) * _MEAN_ROUNDING)
        new = tl.where(moves, mean, old).to(means.dtype.element_ty)
        tl.store(means + cluster * D + columns, new, inside)
        step = new.to(tl.float64) - old
        shift += step * step
        middle = tl.load(origin + b.to(tl.int64) * D + columns, inside, 0.0)
        potential += (old - middle) * (weight * (old + middle) - 2.0 * total)
    tl.store(figures + cluster, weight)
    tl.store(figures + clusters + cluster, tl.sum(shift, 0))
    tl.store(figures + 2 * clusters + cluster, tl.sum(potential, 0))
    tl.store(has_empty + b, 1, active & (weight == 0))
    if tl.program_id(0) % k == 0:
        tl.store(figures + 3 * clusters + b, tl.load(moved + b).to(tl.float64))
        tl.store(next_has_empty + b, 0)
