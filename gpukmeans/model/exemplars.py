"""The rows of each cluster that lie nearest to its centre."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, download

RUN_ROWS = 2**14  # ranked at once; after the first runs, few rows beat those that are held


def closest_rows(
    answers: Iterable[tuple[Array, ...]], batch: int, k: int, count: int
) -> tuple[HostArray, HostArray]:
    """Return the (batch, k, count) indices and distances of each cluster's nearest rows.

    `answers` give the labels and distances of one stretch of rows after another.
    """
    indices = np.full((batch, k, count), -1, np.int64)
    distances = np.full((batch, k, count), np.inf)
    first = 0
    for answer in answers:
        labels, found = (array.reshape(batch, -1) for array in download(*answer))
        for b in range(batch):
            for start in range(0, labels.shape[1], RUN_ROWS):
                run = slice(start, start + RUN_ROWS)
                _admit(indices[b], distances[b], labels[b, run], found[b, run], first + start)
        first += labels.shape[1]
    return indices, distances


def _admit(
    indices: HostArray, distances: HostArray, labels: HostArray, found: HostArray, first: int
) -> None:
    """Let the rows from `first` on displace farther ones. Sorts are stable, so a tie does not."""
    rows = np.flatnonzero((labels >= 0) & (found < distances[labels, -1]))
    touched = np.unique(labels[rows])
    count = indices.shape[1]
    owners = np.concatenate([np.repeat(touched, count), labels[rows]])
    lengths = np.concatenate([distances[touched].ravel(), found[rows]])
    order = np.lexsort((lengths, owners))
    best = order[np.searchsorted(owners[order], touched)[:, None] + np.arange(count)]
    indices[touched] = np.concatenate([indices[touched].ravel(), first + rows])[best]
    distances[touched] = lengths[best]
