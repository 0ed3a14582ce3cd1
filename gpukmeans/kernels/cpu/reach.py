"""Find the largest magnitude in dense floats at the speed of memory, which is all a query needs."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpukmeans.arrays import HostArray
from gpukmeans.kernels.base import Frame
from gpukmeans.kernels.cpu import simd
from gpukmeans.kernels.cpu.jit import I32, Kernel, Struct, opener
from gpukmeans.kernels.cpu.simd import WIDTH
from gpukmeans.kernels.cpu.threads import run, thread_count

CHUNK = 2**14  # words
MAGNITUDE = 0x7FFFFFFF
WORDS_A_CYCLE = 6


class Reach(Struct):
    """The arguments of `_greatest`. An item is a chunk of X, read as 32-bit words."""

    words: I32
    count: int
    masks: I32  # (2 × WIDTH,) the bits that order magnitudes: of a float64, only its upper word's
    found: I32  # (chunks,)


_open = opener(Reach)


@Kernel
def _greatest(address: int, thread: int, first: int, end: int) -> None:
    job = _open(address)
    mask = simd.load_pair(job.masks, 0)
    for item in range(first, end):
        start, stop = item * CHUNK, min((item + 1) * CHUNK, job.count)
        whole, best = stop - (stop - start) % (2 * WIDTH), mask & 0
        for i in range(start, whole, 2 * WIDTH):
            best = simd.maximum(simd.load_pair(job.words, i) & mask, best)
        job.found[item] = simd.greatest(best)
        for i in range(whole, stop):
            job.found[item] = max(job.found[item], job.words[i] & job.masks[i % 2])


_MASKS = {
    np.dtype("<f4"): np.full(2 * WIDTH, MAGNITUDE, np.int32),
    np.dtype("<f8"): np.tile(np.array([0, MAGNITUDE], np.int32), WIDTH),
}


def suits_reach(X: Any) -> bool:
    """Return whether X is one problem of float32 or float64 values that lie side by side."""
    return isinstance(X, np.ndarray) and len(X) == 1 and X.dtype in _MASKS and X.flags.forc


def reach(X: HostArray, origin: HostArray) -> Frame:
    """See `Kernels.reach`. A NaN's bits lie above those of every number."""
    job = Reach()
    job.words, job.count, job.masks = X, X.nbytes // 4, _MASKS[X.dtype]
    job.found = np.empty(-(-job.count // CHUNK), np.int32)
    cost = job.count // WORDS_A_CYCLE
    run(_greatest, job, len(job.found), cost, thread_count(cost))
    top = job.found.max(keepdims=True)
    bits = top.view(np.float32) if X.itemsize == 4 else np.array([-1, top[0]], np.int32).view(float)
    largest = (
        float(bits[0]) if top[0] < (0x7F800000 if X.itemsize == 4 else 0x7FF00000) else math.nan
    )
    radius = np.array([largest + float(np.abs(origin).max())])
    return Frame(origin, radius, origin, radius, largest, largest)
