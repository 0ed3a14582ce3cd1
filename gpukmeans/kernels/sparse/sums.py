"""Floating-point sums over ragged rows on a GPU, whose own atomics add in no fixed order."""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import FEW_VALUES, Array, download, namespace, to_device_of, to_host

RUN = 8  # terms that one level of a `SumTree` adds; longer runs pad short rows more
# Segments still under way, below which the host adds their terms sooner than a step is launched.
FEW_SEGMENTS = 2**12


def owners(indptr: Array) -> Array:
    """Return the row of each value, where row i holds those from `indptr[i]` to `indptr[i + 1]`."""
    if isinstance(indptr, np.ndarray):
        return np.repeat(np.arange(len(indptr) - 1), indptr[1:] - indptr[:-1])
    xp = namespace(indptr)
    return xp.searchsorted(indptr[1:], xp.arange(int(indptr[-1])), side="right")


class SumTree:
    """Adds up each row in short runs, then those sums in runs, until one is left."""

    def __init__(self, indptr: Array, longest: int) -> None:
        xp = namespace(indptr)
        self._levels: list[tuple[Array, Array]] = []
        while longest > RUN:
            counts = (indptr[1:] - indptr[:-1] + (RUN - 1)) // RUN
            runs = xp.cumulative_sum(counts, include_initial=True)
            rows = owners(runs)
            starts = (indptr[:-1] - runs[:-1] * RUN)[rows] + xp.arange(0, len(rows) * RUN, RUN)
            self._add_level(starts, indptr[1:][rows])
            indptr = runs
            longest = -(-longest // RUN)
        self._add_level(indptr[:-1], indptr[1:])

    def sums(self, terms: Array) -> Array:
        """Return the (..., n) sums of `terms` (..., stored), of which there is at least one."""
        xp = namespace(terms)
        for places, inside in self._levels:
            terms = xp.sum(xp.where(inside, terms[..., places], 0.0), axis=-1)
        return terms

    def _add_level(self, starts: Array, stops: Array) -> None:
        xp = namespace(starts)
        places = starts[:, None] + xp.arange(RUN)
        inside = places < stops[:, None]
        self._levels.append((xp.where(inside, places, 0), inside))


def sums_in_order(segments: Array, terms: Array, count: int) -> Array:
    """Return what `numpy.bincount` does, which adds each segment's terms one after another."""
    if terms.shape[0] <= FEW_VALUES:
        return _on_host(segments, terms, count)
    xp = namespace(terms)
    order = xp.argsort(segments, stable=True)
    edges = xp.searchsorted(segments[order], xp.arange(count + 1))
    lengths = edges[1:] - edges[:-1]
    longest_first = xp.argsort(-lengths, stable=True)
    starts = edges[:-1][longest_first]
    ranked = -lengths[longest_first]
    steps = -int(ranked[FEW_SEGMENTS]) if count > FEW_SEGMENTS else 0
    running = xp.zeros(count, dtype=xp.float64)
    sums = xp.empty(count, dtype=xp.float64)
    grouped = terms[order]
    # Step r adds the r-th term of every segment that has one.
    for step, live in enumerate(to_host(xp.searchsorted(ranked, -xp.arange(steps))).tolist()):
        running[:live] += grouped[starts[:live] + step]
    sums[longest_first] = running
    unfinished = lengths > steps
    (rest,) = xp.nonzero(unfinished[segments])
    return xp.where(unfinished, _on_host(segments[rest], terms[rest], count), sums)


def _on_host(segments: Array, terms: Array, count: int) -> Array:
    places, values = download(segments, terms)
    return to_device_of(np.bincount(places, values, count).astype(np.float64), terms)
