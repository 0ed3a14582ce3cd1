"""The float64 costs that define a label, from a row that `rows.locate` has found."""

from __future__ import annotations

from gpukmeans.kernels.cpu.runtime import simd
from gpukmeans.kernels.cpu.runtime.jit import F64, inlined
from gpukmeans.kernels.cpu.runtime.rows import read, read_doubles
from gpukmeans.kernels.cpu.runtime.simd import Vector


@inlined
def sq_distance(address: int, form: int, center: F64, d: int) -> float:
    """Return `rounding.sq_distances` of a located row and a centre, bit for bit."""
    lanes: Vector = simd.zeros8()
    for j in range(0, d, 8):
        difference = read(address, form, j, d) - read_doubles(center, j, d)
        lanes = lanes + difference * difference
    result: float = simd.total(lanes)
    return result


@inlined
def sq_distances_to_two(
    address: int, form: int, pair: F64, pitch: int, d: int
) -> tuple[float, float]:
    """As `sq_distance`, to two centres that lie `pitch` apart and are padded with zeros."""
    left = right = simd.zeros8()
    for j in range(0, d, 8):
        x = read(address, form, j, d)
        a, b = x - simd.load8(pair, j), x - simd.load8(pair, pitch + j)
        left, right = left + a * a, right + b * b
    return simd.total(left), simd.total(right)


@inlined
def include(sums: Vector, gaps: Vector, chebyshev: int) -> Vector:
    """Return running Manhattan or Chebyshev distances, after more columns' `gaps`."""
    return simd.maximum(sums, simd.magnitude(gaps)) if chebyshev else sums + simd.magnitude(gaps)


@inlined
def norm_cost(address: int, form: int, center: F64, d: int, chebyshev: int) -> float:
    """As `sq_distance`, for the Manhattan or Chebyshev `Distance.costs`."""
    lanes = simd.zeros8()
    for j in range(0, d, 8):
        lanes = include(lanes, read(address, form, j, d) - read_doubles(center, j, d), chebyshev)
    result: float = simd.greatest(lanes) if chebyshev else simd.total(lanes)
    return result
