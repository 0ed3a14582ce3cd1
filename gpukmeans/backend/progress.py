"""A progress bar that costs nothing unless it is shown."""

from __future__ import annotations

import sys
import time
from typing import Any

from gpukmeans.backend.arrays import HostArray

DELAY_SECONDS = 1.5


class Progress:
    """Counts iterations. With "auto" it appears after a while, in a terminal or notebook only."""

    def __init__(self, progress: bool | str) -> None:
        self._bar: Any = None
        self._count = 0
        self._due: float | None = None
        if progress is True:
            self._due = 0.0
        elif progress == "auto" and _watched():
            self._due = time.monotonic() + DELAY_SECONDS

    @property
    def may_show(self) -> bool:
        """Whether there is any point in telling it of iterations."""
        return self._due is not None

    def seeding(self) -> None:
        """Show that seeding goes on."""
        self._show("seeding")

    def iterated(self, moved: HostArray) -> None:
        """Count an iteration in which `moved` rows of each problem changed cluster."""
        self._count += 1
        if self._due is not None:
            self._show(f"{moved.sum():,} rows moved")

    def close(self) -> None:
        """End the bar, if there is one."""
        if self._bar is not None:
            self._bar.close()

    def _show(self, status: str) -> None:
        if self._due is None or time.monotonic() < self._due:
            return
        if self._bar is None:
            from tqdm.auto import tqdm

            self._bar = tqdm(desc="k-means", initial=self._count, miniters=0)
        self._bar.set_postfix_str(status, refresh=False)
        self._bar.update(self._count - self._bar.n)


def _watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
