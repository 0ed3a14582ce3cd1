"""Stored rows that were read into memory, for work that needs them all at once."""

from __future__ import annotations

from gpukmeans.backend.arrays import Array
from gpukmeans.backend.errors import Message
from gpukmeans.data.budget import SURELY_FITS, default_budget, readable_size, too_small
from gpukmeans.data.kinds.base import Input, Setup
from gpukmeans.data.kinds.dense import DenseInput
from gpukmeans.data.sources.blocks import Naming


class LoadedInput(DenseInput):
    """Stored rows, now in memory. Results and errors are in the terms of the stored input."""

    def __init__(self, rows: Array, stored: Input, naming: Naming) -> None:
        super().__init__(rows)
        self._stored, self.columns, self.naming = stored, stored.columns, naming

    def choose_gpu(self, device: str | None) -> int | None:
        return (
            super().choose_gpu(device)
            if self._stored.kind == "dask"
            else self._stored.choose_gpu(device)
        )

    def give_back(self, array: Array) -> Array:
        return self._stored.give_back(array)

    def _in_place(self, setup: Setup) -> bool:
        """Return False: unlike the caller's own array, this copy counts against a limit."""
        return False


def check_loadable(size: int, limit: int | None, purpose: str, copies: int = 1) -> None:
    """Refuse to load rows of `size` bytes, which takes that many `copies`, if they do not fit."""
    needed = size * copies
    taken = readable_size(size) + ", twice while they are loaded" * (copies > 1)
    reason = Message(purpose, f" needs all rows of X in memory, and they take {taken}")
    if limit is not None and needed > limit:
        raise too_small(limit, needed, reason)
    room = default_budget(None) if limit is None and needed > SURELY_FITS else needed
    if needed > room:
        raise MemoryError(
            f"X is too large: {reason}, but a call may use {readable_size(room)} here. "
            "Pass a sample of the rows."
        )
