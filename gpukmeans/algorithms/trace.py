"""Each iteration's figures, without a pass over the rows for any of them."""

from __future__ import annotations

import numpy as np

from gpukmeans.arrays import HostArray
from gpukmeans.kernels.base import Report


class Trace:
    """Collects one run's reports. Every figure is a (batch,) array."""

    def __init__(self) -> None:
        self.shifts: list[HostArray] = []
        self.moved: list[HostArray] = []
        self._drops: list[HostArray] = []
        self._last: Report | None = None

    def __len__(self) -> int:
        """Return the number of iterations so far."""
        return len(self.shifts)

    def record(self, report: Report) -> HostArray:
        """Add an iteration, and return its summed squared shift."""
        self.shifts.append(np.add.reduce(report.shifts, axis=1))
        self.moved.append(report.moved - (0 if self._last is None else self._last.moved))
        self._note_drop(report)
        return self.shifts[-1]

    def history(self, final: Report, inertia: HostArray, weight_unit: HostArray) -> HostArray:
        """Return (batch, iterations, 3): inertia, shift and rows moved.

        Inertia after each iteration is the final one plus the drops that came later.
        """
        self._note_drop(final)
        later = np.maximum([*self._drops[1:], np.zeros_like(inertia)], 0)
        inertias = (inertia + later[::-1].cumsum(axis=0)[::-1]) * weight_unit
        return np.array([inertias, self.shifts, self.moved]).T

    def _note_drop(self, report: Report) -> None:
        # Subtracting cluster by cluster cancels a far, unchanged cluster exactly.
        if self._last is not None:
            self._drops.append(np.add.reduce(self._last.potentials - report.potentials, axis=1))
        self._last = report
