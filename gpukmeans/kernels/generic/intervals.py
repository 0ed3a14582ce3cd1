"""The dynamic programme of `kernels.intervals` in NumPy calls, a stretch at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpukmeans.backend.arrays import HostArray
from gpukmeans.kernels.intervals import Intervals, SortedValues

MOST_PAIRS = 2**13  # that are compared outright; halving fewer saves less than its calls cost
STRETCH_SHARE = 128
LEAST_STRETCH = 2**16


class Parts(NamedTuple):
    """The parts that reach from a pivot to each of some values."""

    costs: HostArray
    distances: HostArray  # from the pivot to the mean
    inverses: HostArray  # of the weight


def cut_intervals(rows: SortedValues, problems: HostArray, penalties: HostArray) -> Intervals:
    """Return the best intervals of the numbered `problems`, each at its own penalty."""
    ends = np.zeros((len(problems), rows.values.shape[1]), bool)
    costs = np.zeros(len(problems))
    for item, (b, penalty) in enumerate(zip(problems, penalties, strict=True)):
        stop = int(rows.lengths[b])
        x = rows.values[b, :stop]
        w = np.broadcast_to(1.0, stop) if rows.weights is None else rows.weights[b, :stop]
        links = _links(x, w, penalty)
        while stop:
            start = links[stop - 1]
            ends[item, stop - 1] = True
            costs[item] += _whole(x[start:stop], w[start:stop], x[start]).costs[0]
            stop = start
    return Intervals(ends, np.count_nonzero(ends, axis=1), costs)


def _links(x: HostArray, w: HostArray, penalty: float) -> HostArray:
    """Return the start of the best interval that ends with each value."""
    totals = np.zeros(len(x) + 1)
    links = np.zeros(len(x), np.int32)
    start = pivot = 0
    while pivot < len(x):
        backwards = x[start:pivot][::-1], w[start:pivot][::-1], x[pivot]
        after = _affordable(x[pivot:], w[pivot:], _whole(*backwards), penalty, pivot - start)
        reached = slice(pivot, pivot + len(after.costs))
        totals[1:][reached] = totals[pivot] + after.costs
        links[reached] = pivot
        last = pivot - 1
        for before in _parts(*backwards):
            starts = last - np.arange(len(before.costs))
            before = before._replace(costs=totals[starts] + before.costs)
            choices = _choices(before, after, 0, len(starts), 0, len(after.costs))
            least = _joined(before, choices, after, slice(None)) + after.costs
            lower = least < totals[1:][reached]
            totals[1:][reached][lower] = least[lower]
            links[reached][lower] = starts[choices[lower]]
            last -= len(starts)
        pivot = reached.stop
        start = links[pivot - 1]
    return links


def _parts(x: HostArray, w: HostArray, pivot: float) -> Iterator[Parts]:
    """Yield the parts that grow away from the pivot through `x`, a stretch at a time."""
    stretch = _stretch(len(x))
    cost = mass = about_pivot = about_last = np.zeros(1)
    for start in range(0, len(x), stretch):
        values = x[start : start + stretch]
        weights = w[start : start + stretch]
        gaps = np.abs(values - np.append(x[max(start - 1, 0)], values[:-1]))
        mass = _continued(mass, weights)
        inverses = 1.0 / np.where(mass > 0, mass, np.inf)
        about_last = _continued(about_last, mass[:-1] * gaps)[1:]
        cost = _continued(cost, about_last * inverses[:-1] * (about_last * inverses[1:]) * weights)
        about_pivot = _continued(about_pivot, weights * np.abs(values - pivot))
        yield Parts(cost[1:], about_pivot[1:] * inverses[1:], inverses[1:])


def _stretch(n: int) -> int:
    return max(LEAST_STRETCH, n // STRETCH_SHARE)


def _continued(sums: HostArray, terms: HostArray) -> HostArray:
    """Return the last of some running sums, and those that follow it."""
    return np.append(sums[-1], terms).cumsum()


def _whole(x: HostArray, w: HostArray, pivot: float) -> Parts:
    """Return the one part that holds all of `x`."""
    whole = Parts(np.zeros(1), np.zeros(1), np.full(1, np.inf))
    for parts in _parts(x, w, pivot):
        whole = Parts(*(field[-1:] for field in parts))
    return whole


def _affordable(x: HostArray, w: HostArray, interval: Parts, penalty: float, guess: int) -> Parts:
    """Return the parts, at least one, that join `interval` for a penalty at most. They pay it."""
    most = min(len(x), _stretch(len(x)))
    count = guess + 16
    while True:
        count = min(2 * count, most)
        after = next(_parts(x[:count], w[:count], x[0]))
        apart = interval.distances + after.distances
        dear = after.costs + apart * apart / (interval.inverses + after.inverses) > penalty
        dear[0] = False
        if dear.any() or count == most:
            count = int(dear.argmax()) or count
            paid = after._replace(costs=after.costs + penalty)
            return Parts(*(field[:count] for field in paid))


def _joined(before: Parts, some: HostArray | slice, after: Parts, others: Any) -> HostArray:
    """Return the costs of `some` parts before the pivot, plus those of joining `others` to them."""
    apart = before.distances[some] + after.distances[others]
    joins = apart * apart / (before.inverses[some] + after.inverses[others])
    costs: HostArray = before.costs[some] + joins
    return costs


def _choices(before: Parts, after: Parts, low: int, high: int, first: int, end: int) -> HostArray:
    """Return the best part from `low` up to `high` for each from `first` up to `end`.

    Longer parts after the pivot choose shorter ones before it, so a choice bounds the others.
    """
    if end - first <= 1 or (end - first) * (high - low) <= MOST_PAIRS:
        costs = _joined(before, slice(low, high), after, (slice(first, end), None))
        choices: HostArray = low + costs.argmin(axis=1)
        return choices
    middle = (first + end) // 2
    choice = _choices(before, after, low, high, middle, middle + 1)
    shorter = _choices(before, after, choice[0], high, first, middle)
    longer = _choices(before, after, low, choice[0] + 1, middle + 1, end)
    return np.concatenate([shorter, choice, longer])
