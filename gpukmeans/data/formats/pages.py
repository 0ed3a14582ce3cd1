"""Bring a memory map's pages into this process for just as long as an array needs them."""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import sys
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from gpukmeans.backend.arrays import HostArray

HUGE_PAGE = 2**21  # one page fault maps at most this much around its address
MADV_POPULATE_READ = 22  # Linux 5.14
LINUX = sys.platform == "linux"


@functools.cache
def _libc() -> Any:
    libc = ctypes.CDLL(None, use_errno=True)  # Python's own mmap holds the GIL while it advises
    libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    return libc


class _Lease:
    """Read-only bytes that NumPy keeps as the base of every view of them."""

    def __init__(self, address: int, size: int) -> None:
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (size,),
            "data": (address, True),
        }


def _lease(address: int, size: int, end: Callable[[], object]) -> HostArray:
    """Return the bytes at `address`, and call `end` when their last view is dropped."""
    lease = _Lease(address, size)
    weakref.finalize(lease, end).atexit = False  # another thread may still read at exit
    return np.asarray(lease)


def borrow(view: HostArray, mapping: mmap.mmap) -> HostArray:
    """Return a contiguous `view` of a shared map, resident from now until it is dropped."""
    low, high = byte_bounds(view)
    lead = low % mmap.PAGESIZE
    if not LINUX or _libc().madvise(low - lead, high - low + lead, MADV_POPULATE_READ):
        view.reshape(-1).view(np.uint8)[:: mmap.PAGESIZE].max()  # touches each page
    raw = _lease(low, high - low, lambda: release(view, mapping))
    return raw.view(view.dtype).reshape(view.shape)


def release(view: HostArray, mapping: mmap.mmap) -> None:
    """Unmap the pages around `view` of a shared map. The page cache keeps their contents."""
    if os.name != "posix" or mapping.closed:
        return
    base = address_of(mapping)
    low, high = byte_bounds(view)
    low = max(base, low - low % HUGE_PAGE)
    high = min(base + len(mapping), high + -high % HUGE_PAGE)
    _libc().madvise(low, high - low, mmap.MADV_DONTNEED)


def address_of(mapping: mmap.mmap) -> int:
    """Return the address of a map's first byte."""
    return int(np.frombuffer(mapping, np.uint8).ctypes.data)
