"""Euclidean and cosine separations with one product for each strip of distances, and no recheck.

Each ‖y‖² is raised by the product's rounding bound, so that a squared distance s comes out at least
as large as it is, and at most E = 12γ‖y‖² larger, besides a relative 8γ. Where s > E / accuracy,
that is harmless. The other pairs are counted, and a row whose count could matter is left in doubt.
"""

from __future__ import annotations

import numpy as np
from array_api_compat import is_cupy_array

from gpukmeans.backend.arrays import (
    Array,
    HostArray,
    as_float64,
    concatenated,
    download,
    dtype_name,
    free_bytes,
    namespace,
    roots,
    sq_norms,
    take_rows,
    to_host,
)
from gpukmeans.kernels.contract import BYTES_A_ROW, Block
from gpukmeans.kernels.distance import Norm
from gpukmeans.kernels.generic.distances import RELATIVE_ERROR
from gpukmeans.kernels.generic.room import MOST_SCRATCH
from gpukmeans.kernels.generic.separation import Members, cut
from gpukmeans.kernels.rounding import UNIT64, product_error

PRODUCTS_FROM_ROWS = 200  # with fewer, rechecking each close pair costs no more
FLOAT32_ERROR = 1e-7  # in place of RELATIVE_ERROR for float32 rows, whose silhouettes are float32
UNDERFLOW = 2.0**-1000
HOST_BYTES = 2**24  # so that a strip stays in cache
SIDES = 8  # the points and the band each take one part in this many, and the strip the rest
STRIP_BYTES = 9  # for each pair: its distance, and whether it is counted


def measure_by_products(norm: Norm, block: Block, members: Members) -> HostArray:
    """Fill `members.found`, and return the places of the rows that must be measured again."""
    xp = namespace(block.X)
    _, n, d = block.X.shape
    room = min(block.allowance - BYTES_A_ROW * n, free_bytes(block.X) // 2, MOST_SCRATCH)
    room = room if is_cupy_array(block.X) else min(room, HOST_BYTES)
    side = room // (8 * SIDES)
    clusters = sum(members.ks)
    height = max(1, min(n, side // (d + 2 + clusters)))
    strip = max(1, room * (SIDES - 2) // (SIDES * STRIP_BYTES * height))
    gamma = product_error(d + 2, UNIT64)
    accuracy = FLOAT32_ERROR if dtype_name(block.X) == "float32" else RELATIVE_ERROR
    counts, errors = np.empty(n), np.empty(n)
    for places in cut(n, max(1, side // (d + 4 + 2 * clusters))):
        points = _extended(block, members.rows(places), gamma, norm_at=d)
        points[:, :d] *= -2.0
        limits = points[:, d : d + 1] * (13 * gamma / accuracy) + 4 * UNDERFLOW / accuracy
        sums = members.new_sums(points.shape[0])
        close = []
        for band in cut(n, height):
            rows = _extended(block, members.rows(band), gamma, norm_at=d + 1)
            matrix, met = members.matrix(band)
            products, near = [], []
            for some in cut(points.shape[0], strip):
                squares = points[some, :] @ rows.mT
                near.append(xp.count_nonzero(squares <= limits[some, :], axis=1))
                squares = _without_selves(squares, places.start + some.start - band.start)
                products.append((squares if norm == Norm.HALF_SQUARED else roots(squares)) @ matrix)
                del squares
            members.add(sums, concatenated(products), met)
            close.append(concatenated(near))
        members.finish([total / 2 for total in sums] if norm == Norm.HALF_SQUARED else sums, places)
        limit, *found = download(limits, *close)
        counts[places], errors[places] = sum(found) - 1, limit[:, 0] * accuracy
    errors = errors if norm == Norm.HALF_SQUARED else np.sqrt(errors)
    return _doubtful(block, members, counts, errors / accuracy)


def _extended(block: Block, rows: Array, gamma: float, norm_at: int) -> Array:
    """Return the (m, d + 2) rows less the origin, with a raised ‖y‖² at `norm_at` and a 1."""
    xp = namespace(block.X)
    d = block.X.shape[2]
    shifted = as_float64(take_rows(block.X, rows))[0, ...]
    shifted -= block.origin
    result = xp.ones((shifted.shape[0], d + 2), dtype=xp.float64)
    result[:, :d] = shifted
    result[:, norm_at : norm_at + 1] = sq_norms(shifted) * (1 + 2 * gamma) + UNDERFLOW
    return result


def _without_selves(squares: Array, offset: int) -> Array:
    """Return `squares` with zeros where point i meets itself, which is as row i + `offset`."""
    xp = namespace(squares)
    m, height = squares.shape
    first = max(0, -offset)
    last = min(m, height - offset) - 1
    flat = xp.reshape(squares, (-1,))
    if first <= last:
        step = height + 1
        flat[first * step + offset : last * step + offset + 1 : step] = 0.0
    return xp.reshape(flat, (m, height))


def _doubtful(block: Block, members: Members, counts: HostArray, errors: HostArray) -> HostArray:
    """Return the places where `counts` pairs, each off by `errors`, could outweigh a separation.

    A silhouette's error is that of the two mean distances, over the larger of them.
    """
    order = members.order
    doubtful = np.zeros(len(counts), bool)
    weights = np.ones(len(order)) if block.weights is None else to_host(block.weights)[0, order]
    mass = counts * weights.max()
    for partition, (_, nearest) in zip(members.partitions, members.found, strict=True):
        others = partition.weights[partition.labels[order]] - weights
        lightest = np.minimum(others, partition.weights[partition.weights > 0].min())
        shares = np.divide(mass, lightest, out=np.sign(mass), where=lightest > mass)
        doubtful |= shares * errors > nearest[order]
    return np.flatnonzero(doubtful)
