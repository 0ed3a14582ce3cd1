"""Tile shapes for the filter, from the row length and the card. Nothing is tuned at run time."""

from __future__ import annotations

from dataclasses import dataclass

from gpukmeans.kernels.cuda.launch import Options
from gpukmeans.kernels.cuda.rows import ceil_div, power_of_two
from gpukmeans.kernels.cuda.runtime import Card


@dataclass(frozen=True)
class Tiling:
    """The shape of one program's work. See `filter.filter_rows`."""

    rows: int
    tiles: int
    head: int
    tail: int
    step: int
    options: Options

    def packed_width(self, d: int) -> int:
        """Return the columns of a packed centre."""
        return self.step * ceil_div(d, self.step) if self.step else self.head + self.tail


def choose_tiling(d: int, k: int, card: Card) -> Tiling:
    """Return the tiling for rows of d columns and k centres."""
    head, tail = max(16, power_of_two(d)), 0
    if d > 16 and d <= head * 3 // 4:
        head //= 2
        tail = max(16, power_of_two(d - head))
    width, tiles = head + tail, ceil_div(k, 64)
    # Hopper's shapes were measured. Those for other cards are only known to fit 99 KB.
    if card.arch != 90:
        if width > 128:
            return Tiling(128, min(tiles, 2), 0, 0, 32, Options(8, 3))
        return Tiling(128, 1, head, tail, 0, Options(4, 2))
    if width > 192:  # rows stream through once for each product, so make the products wide
        return Tiling(128, min(power_of_two(tiles), 4), 0, 0, 64, Options(8, 3))
    if tiles == 1 or width == 16:
        return Tiling(128, 1, head, tail, 0, Options(4, 3 if width == 16 else 2))
    # Two programs on a processor let one multiply while the other takes minima.
    options = Options(8, 3 if width <= 64 else 2, maxnreg=128)
    return Tiling(128, 2 if width <= 128 else 1, head, tail, 0, options)
