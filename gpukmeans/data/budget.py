"""How much memory there is, and how a source that does not fit shares it out."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

from gpukmeans.backend import cgroups
from gpukmeans.backend.arrays import gpu_free_bytes
from gpukmeans.backend.errors import Argument, Message
from gpukmeans.kernels.contract import BYTES_A_ROW

HOST_SHARE = 0.5  # of the machine's memory, without a `memory_limit`; the rest caches the files
SURELY_FITS = 2**27  # bytes, for which asking how much memory there is would only cost time
GPU_SHARE = 0.9  # of the free memory
# For each value of the centres: their copies and sums, also while refinement doubles them.
CENTER_BYTES = 160
LEAST_CENTER_BYTES = 24  # that no fit can do without
LABEL_BYTES = 4
COVER_BYTES_A_ROW = 8  # seeding's cost; the nearest point takes the place of a label
WEIGHT_BYTES = 16  # as given and as normalised, both in float64
ROW_STATE_BYTES = 64  # a row of the block at hand: labels, costs and the kernels' queues
MOST_BOUNDS, CENTERS_A_BOUND = 64, 16  # for groups of centres; a row has one more for its own
KERNEL_RESERVE = 40_000_000  # that kernels leave unused of a block's limit, for their caller
# A larger block repays its set-up better, and a smaller one lets reading overlap computing sooner.
BLOCK_BYTES = 2**26
LEAST_BLOCK_ROWS = 64
# For the problems of a batch that are fitted together, besides this share of the batch's size.
GROUP_BYTES, GROUP_SHARE = 50_000_000, 0.5
USUAL_LIMBS = 3  # that CENTER_BYTES covers
LIMB_BYTES = 48  # for each value of the centres and each further limb, in all copies of the sums


@functools.cache
def host_bytes() -> int:
    """Return the memory of this machine, or of its container."""
    import psutil

    return int(min(psutil.virtual_memory().total, cgroups.memory_limit()))


def device_bytes(gpu: int | None) -> int:
    """Return the most that the host or the current GPU could give."""
    return host_bytes() if gpu is None else gpu_free_bytes()


def default_budget(gpu: int | None) -> int:
    """Return the bytes that a call without a `memory_limit` may use for rows and caches."""
    return int(device_bytes(gpu) * (HOST_SHARE if gpu is None else GPU_SHARE))


def readable_size(size: float) -> str:
    """Return such as "1.6GB", rounded up, which `memory_limit` takes."""
    power = min(4, max(1, int(math.log10(max(size, 1)) // 3)))
    return f"{math.ceil(size / 1000**power * 10) / 10:g}{' kMGT'[power]}B"


def too_small(limit: int, needed: float, reason: str) -> ValueError:
    """Return the error for a budget that cannot do."""
    return ValueError(
        Message(
            f"A memory_limit of {readable_size(limit)} is too small: ",
            reason,
            ". Pass ",
            Argument("memory_limit", readable_size(needed)),
            " or more.",
        )
    )


def check_answer_fits(shape: tuple[int, int, int], each: int, gpu: int | None) -> None:
    """Refuse a query whose answer, of `each` bytes a row, is larger than its memory."""
    rows = shape[0] * shape[1]
    if rows * each > SURELY_FITS:
        advice = "use predict, with out= to write the labels to disk, or nearest with a small n"
        advice = f"Pass a slice of the rows at a time, or {advice}."
        _check_fits(f"The answer for {rows:,} rows", rows * each, gpu, advice)


def check_fit_fits(shape: tuple[int, int, int], k: int, gpu: int | None, labelled: bool) -> None:
    """Refuse a fit whose centres, or labels if this machine keeps them, cannot be held at all."""
    batch, n, d = shape
    size = LEAST_CENTER_BYTES * batch * k * d
    if size > SURELY_FITS:
        what = f"{batch * k:,} dense centres of {d:,} columns, with their sums,"
        _check_fits(what, size, gpu, "Use fewer clusters, or fewer columns.")
    size = LABEL_BYTES * batch * n
    if labelled and size > SURELY_FITS:
        advice = "Pass a Dask array on a cluster, or use fit_bfr with compute_labels=False."
        _check_fits(f"The labels of {batch * n:,} rows", size, None, advice)


def _check_fits(what: str, size: int, gpu: int | None, advice: str) -> None:
    room = device_bytes(gpu)
    if size > room:
        raise MemoryError(
            f"{what} would take {readable_size(size)}, and there is {readable_size(room)} of "
            f"memory. {advice}"
        )


def center_bytes(k: int, d: int) -> int:
    """Return what k centres take during a fit."""
    return CENTER_BYTES * k * (d + 8)


def limb_bytes(k: int, d: int, limbs: int) -> int:
    """Return what the exact sums take beyond `center_bytes`, where values span a vast range."""
    return LIMB_BYTES * k * (d + 1) * max(0, limbs - USUAL_LIMBS)


def check_limbs_fit(shape: tuple[int, int, int], k: int, limbs: int, limit: int | None) -> None:
    """Refuse a `limit` that would hold the centres of ordinary values, but not sums this long."""
    if limit is not None and limbs > USUAL_LIMBS:
        needed = shape[0] * (center_bytes(k, shape[2]) + limb_bytes(k, shape[2], limbs))
        if needed > limit:
            raise too_small(limit, needed, "X's values span a vast range, which makes long sums")


def group_size(shape: tuple[int, int, int], size: int, viewed: int, k: int) -> int:
    """Return how many problems of a batch of `size` bytes to fit at once, in even groups."""
    batch, n, d = shape
    most = max(1, int(GROUP_BYTES + GROUP_SHARE * size) // (center_bytes(k, d) + n * viewed))
    return math.ceil(batch / math.ceil(batch / most))


@dataclass(frozen=True)
class Sizes:
    """The bytes that one row takes."""

    stored: int  # as it is read or uploaded; 0 where that is only a slice
    viewed: int  # in the copy that a view makes, if there is one
    d: int

    def whole(self, batch: int, n: int, k: int, weighted: bool) -> int:
        """Return the least that a fit takes with all rows in memory."""
        each = self.stored + self.viewed + BYTES_A_ROW + WEIGHT_BYTES * weighted
        return batch * (n * each + center_bytes(k, self.d))

    def passing(self) -> int:
        """While its block is worked on, with the next block on its way."""
        return 2 * self.stored + self.viewed + 2 * self.d + ROW_STATE_BYTES

    def resident(self, rows: int, k: int, limbs: int = USUAL_LIMBS) -> tuple[int, int]:
        """Return the bytes that a resident part takes in all, and the limit on its caches."""
        caches = rows * (BYTES_A_ROW + 2 * self.d + bound_bytes(2 * k))
        caches += center_bytes(k, self.d) + limb_bytes(k, self.d, limbs)
        return caches + rows * (self.viewed or self.stored), caches + KERNEL_RESERVE


@dataclass(frozen=True)
class Shares:
    """A budget, shared out."""

    block_rows: int
    kept: int  # bytes a row; see `Part`
    spare: int  # for resident parts


def bound_bytes(k: int) -> int:
    """Return the most that a row's bounds among k centres take."""
    return 4 * (1 + min(MOST_BOUNDS, -(-k // CENTERS_A_BOUND)))


def row_bytes(costed: bool, weighted: bool) -> int:
    """Return the bytes that streaming keeps for every row: its label, cost and weight."""
    return LABEL_BYTES + 8 * costed + WEIGHT_BYTES * weighted


def share_out(
    budget: int, n: int, k: int, sizes: Sizes, each: int, bounded: bool, limbs: int = USUAL_LIMBS
) -> Shares:
    """Share `budget` among n rows that need `each` bytes throughout, and may be `bounded`.

    Bounds for all rows save far more than holding a few of the rows does, so they come first.
    """
    fixed = n * each + center_bytes(k, sizes.d) + limb_bytes(k, sizes.d, limbs)
    least = fixed + min(n, LEAST_BLOCK_ROWS) * sizes.passing()
    if budget < least:
        raise too_small(budget, least, f"it must hold {n:,} labels, {k:,} centres and a few rows")
    rows = block_rows(sizes, (budget - fixed) // 2)
    spare = budget - fixed - rows * sizes.passing()
    kept = min(max(spare, 0) // n, bound_bytes(k) if bounded else COVER_BYTES_A_ROW)
    return Shares(rows, kept, spare - n * kept)


def left_for_blocks(limit: int | None, held: int) -> int | None:
    """Return the limit for a pass while `held` bytes are taken. Tiny blocks would take too long."""
    return None if limit is None else max(limit - held, limit // 16, 1)


def block_rows(sizes: Sizes, budget: int | None) -> int:
    """Return how many rows a block may have, if the blocks under way may take `budget`."""
    rows = BLOCK_BYTES // max(sizes.stored, sizes.viewed, sizes.d, ROW_STATE_BYTES)
    return max(LEAST_BLOCK_ROWS, rows if budget is None else min(rows, budget // sizes.passing()))
