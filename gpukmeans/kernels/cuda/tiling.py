"""Tile shapes for the filter, from the row length and the card. Nothing is tuned at run time."""

from __future__ import annotations

from dataclasses import dataclass

from gpukmeans.kernels.cuda.launch import Options
from gpukmeans.kernels.cuda.rows import ceil_div, power_of_two
from gpukmeans.kernels.cuda.runtime import INTERPRETED, Card


@dataclass(frozen=True)
class Tiling:
    """The shape of one program's work. See `filter.filter_rows`."""

    rows: int
    tiles: int
    head: int
    tail: int
    step: int
    options: Options
    asm: bool = not INTERPRETED

    def packed_width(self, d: int) -> int:
        """Return the columns of a packed centre."""
        return self.step * ceil_div(d, self.step) if self.step else self.head + self.tail


def choose_tiling(d: int, k: int, card: Card) -> Tiling:
    """Return the tiling for rows of d columns and k centres."""
    tiles = 1 if k <= 64 else 2
    head, tail = max(16, power_of_two(d)), 0
    if d > 16 and d <= head * 3 // 4:
        head //= 2
        tail = max(16, power_of_two(d - head))
    # Two programs on a processor let one multiply while the other takes minima.
    paired = Options(8, 2, maxnreg=128)
    if head + tail > (256 if card.arch == 90 else 128):
        return Tiling(128, tiles, 0, 0, 64 if card.arch == 90 else 32, Options(8, 3))
    if d > 128 or card.arch != 90:
        return Tiling(128, 1, head, tail, 0, Options(4, 2))
    return Tiling(128, tiles, head, tail, 0, paired if tiles > 1 else Options(4, 2))
