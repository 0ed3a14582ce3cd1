"""How far a run of Lloyd's algorithm has come, and each iteration's figures."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.contract import Report


@dataclass
class Trace:
    """With the centres, all that a run needs in order to go on. Figures are (batch,) arrays."""

    running: HostArray
    n_iter: HostArray
    shifts: list[HostArray] = field(default_factory=list)
    moved: list[HostArray] = field(default_factory=list)
    drops: list[HostArray] = field(default_factory=list)  # in inertia, from each report to the next
    potentials: HostArray | None = None  # (batch, k) of the latest report
    refilled: HostArray | None = None  # (batch, k) clusters that the latest iteration refilled
    counted: HostArray | None = None  # the assignment's moved rows that `moved` already holds

    @classmethod
    def start(cls, running: HostArray) -> Trace:
        """Return the trace of a new run of the problems where `running` is true."""
        return cls(running, np.zeros(len(running), np.int64))

    def __len__(self) -> int:
        """Return the number of iterations so far."""
        return len(self.shifts)

    def record(self, report: Report) -> None:
        """Add an iteration."""
        self.n_iter = self.n_iter + self.running
        self.shifts.append(np.add.reduce(report.shifts, axis=1))
        self.moved.append(report.moved - (0 if self.counted is None else self.counted))
        self.counted = report.moved
        if self.potentials is not None:
            self.drops.append(self._drop(report))
        self.potentials = report.potentials

    def history(self, final: Report, inertia: HostArray, unit: HostArray) -> HostArray:
        """Return (batch, iterations, 3): inertia, shift and rows moved.

        Inertia after each iteration is the final one plus the drops that came later, so it needs
        no pass over the rows.
        """
        if not self.shifts:
            return np.zeros((len(inertia), 0, 3))
        later = np.maximum([*self.drops, self._drop(final), np.zeros(len(inertia))][1:], 0)
        inertias = (inertia + later[::-1].cumsum(axis=0)[::-1]) * unit
        return np.array([inertias, self.shifts, self.moved]).T

    def _drop(self, report: Report) -> HostArray:
        # Subtracting cluster by cluster cancels a far, unchanged cluster exactly.
        drop: HostArray = np.add.reduce(self.potentials - report.potentials, axis=1)
        return drop
