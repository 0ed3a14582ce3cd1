"""The distance that defines a label, and how far a matrix product can stray from it."""

from __future__ import annotations

import numpy as np
from array_api_compat import is_cupy_array

from gpukmeans.backend.arrays import Array, as_float64, namespace

# Outside these magnitudes, sums of squares overflow or underflow float64.
LARGEST_VALUE = 1e140
SMALLEST_SPREAD = 1e-140

UNIT32, UNIT64 = 2.0**-24, 2.0**-53  # relative error of one rounding
UNIT_TF32 = 2.0**-10  # of cutting a float32 to the 10 bits that tensor cores keep
LANES = 8
# Seeding takes the first candidate within this share of the best. Two rows that would each take
# the other tie exactly, and rounding, which differs among kernel sets, must not choose for them.
SEED_TIE = 1e-9
LONG_ROW = 64  # from here, one reduction beats a call for every eight columns


def ordered_sum(terms: Array) -> Array:
    """Return the float64 sums over the last axis, in an order that every kernel set can follow.

    Column `i` is added to lane `i % 8`, in order and without fused multiply-add, and the lanes
    are added as ((0 + 1) + (2 + 3)) + ((4 + 5) + (6 + 7)). SIMD units and GPUs do that at full
    speed.
    """
    xp = namespace(terms)
    d = terms.shape[-1]
    whole = d - d % LANES  # columns that are added at once
    if whole and is_cupy_array(terms):
        from gpukmeans.backend.cupy_fused import add_in_order

        lanes = add_in_order([terms[..., i : i + LANES] for i in range(0, whole, LANES)])
        lanes = lanes.copy() if whole == LANES < d else lanes
    elif d >= LONG_ROW and isinstance(terms, np.ndarray):
        # NumPy adds along an axis that is not the last in order, so the bits are the same.
        runs = np.ascontiguousarray(terms[..., :whole], np.float64)
        lanes = np.add.reduce(runs.reshape(*terms.shape[:-1], whole // LANES, LANES), axis=-2)
    else:
        whole = 0
        count = min(LANES, 1 << (d - 1).bit_length())
        lanes = xp.zeros((*terms.shape[:-1], count), dtype=xp.float64)
    for start in range(whole, d, LANES):
        stop = min(start + LANES, d)
        lanes[..., : stop - start] += terms[..., start:stop]
    while lanes.shape[-1] > 1:
        lanes = lanes[..., 0::2] + lanes[..., 1::2]
    return lanes[..., 0]


def sq_distances(rows: Array, centers: Array) -> Array:
    """Return squared distances over the last axis, from float64 differences.

    Every kernel set gets these same bits, and so breaks near-ties alike.
    """
    squares = as_float64(rows) - as_float64(centers)
    squares *= squares
    return ordered_sum(squares)


def sq_shifts(new: Array, old: Array) -> Array:
    """Return how far centres moved, squared. No label depends on the order of this sum."""
    steps = as_float64(new) - as_float64(old)
    return namespace(steps).sum(steps * steps, axis=-1)


def product_error(d: int, unit: float) -> float:
    """Return γ such that ‖y‖² − 2y·z + ‖z‖² is within γ(‖y‖ + ‖z‖)² of `sq_distances`.

    Here y and z are a row and a centre less the origin, and each operation rounds by `unit`.
    A sum of d products in any order takes d roundings, joining the three terms takes two, and
    shifting moves the distance by at most unit × (‖y‖ + ‖z‖), so its square by two more. The
    reference has d / 8 + 5 roundings of its own. The last factor covers second-order terms.
    """
    first_order = (d + 4) * unit + (d / LANES + 6) * UNIT64
    return first_order * (1.01 + 2 * first_order)


def tf32_product_error(d: int) -> float:
    """Return `product_error` for float32 operands that may be multiplied as TF32.

    Cutting both factors moves 2y·z by up to 4u‖y‖‖z‖ and cutting ‖z‖² moves it by u‖z‖², which
    together is under 4/3 u(‖y‖ + ‖z‖)². Tensor cores also truncate as they add, and each addition
    is allowed two last places for that.
    """
    return 1.35 * UNIT_TF32 + product_error(d, 4 * UNIT32)


def contest_limit(best: Array, sq_norm: Array, gamma: float) -> Array:
    """Return the computed squared distance above which a centre cannot beat one computed as `best`.

    A centre at squared distance D has ‖z‖ ≤ ‖y‖ + √D, so its error is at most γ(8‖y‖² + 2D),
    however far other centres lie. Allow that once for each of the two.
    """
    slack = 8 * gamma * sq_norm + 2.0**-1000  # the constant covers underflow
    return (best + slack) * ((1 + 2 * gamma) / (1 - 2 * gamma)) + slack
