"""Squared distances from sparse rows to dense centres, at three levels of accuracy."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import Array, as_float64, dense_copy, namespace
from gpukmeans.kernels.rounding import UNIT64, contest_limit, product_error
from gpukmeans.kernels.sparse.rows import SparseRows, library, spans, sq_gaps
from gpukmeans.kernels.sparse.sums import RUN

# A cost below this share of ‖c‖² may have lost digits to cancellation, even in two parts.
CANCELLED = 2.0**-36
TERM_COPIES = 4  # of a product that is added up by a `SumTree`


class SparseDistances:
    """Measures rows against one set of centres (1, k, d).

    Rows and centres are named by int64 arrays. For a row x and a centre c:

    ======== ========================== ===============================================
    `scores` ‖x‖² − 2x·c + ‖c‖²         within `gamma` × (‖x‖ + ‖c‖)²
    `costs`  reads x's columns of c     accurate relative to the distance itself
    `exact`  reads all that c holds too the bits of `sq_distances`, which decide a label
    ======== ========================== ===============================================

    cuSPARSE's product may round differently on each run, so it serves only as `label`'s filter.

    `costs` takes the squares in x's columns out of ‖c‖². So that this does not cancel, each
    square s is split into (s + R) − R and the rest, where R = 2‖c‖². The first parts are
    multiples of R's last bit, and add up exactly. The rest are below 4u‖c‖² for a rounding u, so
    d of them add up to within 4(du)²‖c‖².
    """

    def __init__(self, X: SparseRows, centers: Array) -> None:
        self.X = X
        self.centers = centers[0, ...]
        self.xp = namespace(X.data)
        self.gamma = product_error(X.longest + 4, UNIT64) + 4 * (X.d * UNIT64) ** 2
        # `sq_distances` has d / 8 roundings of its own, but they are relative to the distance.
        self.widening = 1 + 3 * product_error(X.d, UNIT64)

    def limit(self, best: Array, norms: Array) -> Array:
        return contest_limit(best, norms, self.gamma) * self.widening

    def tiles(
        self, rows: Array | None = None, repeatable: bool = True
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Yield runs of rising `rows` (by default all), each with its `scores`."""
        rows = self.xp.arange(self.X.shape[1]) if rows is None else rows
        by_terms = repeatable and not isinstance(rows, np.ndarray)
        sizes = (
            (self.X.lengths[rows] + RUN) * TERM_COPIES * len(self.centers)
            if by_terms
            else self._footprints(rows)
        )
        for span in spans(sizes):
            yield rows[span], *self.scores(rows[span], by_terms)

    def label(self, labels: Array, rows: Array | None = None) -> None:
        """Write the nearest centre of `rows` (by default all) to their places in `labels` (n,)."""
        xp = self.xp
        for tile, scores, norms in self.tiles(rows, repeatable=False):
            close = scores <= self.limit(xp.min(scores, axis=1, keepdims=True), norms)
            places, rivals = xp.nonzero(close & (xp.sum(close, axis=1, keepdims=True) > 1))
            if places.shape[0]:
                scores[~close] = xp.inf
                scores[places, rivals] = self.exact(tile[places], rivals)
            labels[tile] = xp.argmin(scores, axis=1)

    def scores(self, rows: Array, by_terms: bool) -> tuple[Array, Array]:
        """Return the rows' (m, k) scores and their (m, 1) ‖x‖². `by_terms` avoids the library."""
        part = self.X if len(rows) == self.X.shape[1] else self.X.take(rows)
        if by_terms:
            products = part.repeatable_sums(
                self._factors.T[:, part.indices] * as_float64(part.data)
            ).T
        else:
            products = part.matrix() @ self._factors
        norms = self.X.sq_norms[rows, None]
        _, high, low = self._norms
        return products + (high + low) + norms, norms

    def costs(self, rows: Array, chosen: Array) -> Array:
        """Return the squared distance from each of `rows` to the centre chosen for it."""
        costs = self._split_costs(rows, chosen)
        (doubtful,) = self.xp.nonzero(costs < CANCELLED * self._norms[1][chosen])
        if doubtful.shape[0]:
            costs[doubtful] = self.exact(rows[doubtful], chosen[doubtful])
        return costs

    def exact(self, rows: Array, chosen: Array) -> Array:
        """As `costs`, with the bits of `sq_distances`."""
        xp, centers = self.xp, self._sparse_centers
        result = xp.empty(rows.shape[0], dtype=xp.float64)
        for span in spans(self.X.lengths[rows] + xp.diff(centers.indptr)[chosen] + 8):
            result[span] = sq_gaps(self.X.take(rows[span]), centers[chosen[span]])
        return result

    def _footprints(self, rows: Array) -> Array:
        """Return how many temporary values each row's scores take."""
        return self.X.lengths[rows] + self.centers.shape[0]

    def _split_costs(self, rows: Array, chosen: Array) -> Array:
        rounders, high, low = self._norms
        result = self.xp.empty(rows.shape[0], dtype=self.xp.float64)
        for span in spans((self.X.lengths[rows] + RUN) * TERM_COPIES):
            part = self.X.take(rows[span])
            own = chosen[span]
            whose = own[part.owners]
            values = as_float64(self.centers[whose, part.indices])
            terms = *_split(values * values, rounders[whose]), (as_float64(part.data) - values) ** 2
            first, rest, inside = map(part.repeatable_sums, terms)
            result[span] = inside + ((high[own] - first) + (low[own] - rest))
        return result

    @cached_property
    def _norms(self) -> Array:
        """(3, k) each centre's R, and the two parts of its ‖c‖²."""
        xp = self.xp
        k, d = self.centers.shape
        norms = xp.empty((3, k), dtype=xp.float64)
        for span in spans(xp.full(k, d)):
            squares = as_float64(self.centers[span, :]) ** 2
            norms[0, span] = 2 * xp.sum(squares, axis=1)
            for row, terms in enumerate(_split(squares, norms[0, span, None]), 1):
                norms[row, span] = xp.sum(terms, axis=1)
        return norms

    @cached_property
    def _factors(self) -> Array:
        if not isinstance(self.centers, np.ndarray):  # CuPy would copy them to column-major order
            return (-2.0 * as_float64(self.centers)).T
        factors = dense_copy(self.centers.T, "float64")
        factors *= -2.0
        return factors

    @cached_property
    def _sparse_centers(self) -> Any:
        return library(self.X.data).csr_matrix(as_float64(self.centers))


def _split(squares: Array, rounders: Array) -> tuple[Array, Array]:
    first = (squares + rounders) - rounders
    return first, squares - first
