"""Give clusters that lost all their rows a new centre. No rule ever raises the inertia."""

from __future__ import annotations

import numpy as np

from gpukmeans.backend.arrays import Array, HostArray, namespace, to_device_of, to_host
from gpukmeans.data.sources.base import Assignment, Source

# A split's new centre lies this share of a column's spread from the old one, so that it takes
# nearly half of the rows.
SPLIT_STEP = 0.05
SPREAD_LEVELS = 251  # prime, so that the spreads of round numbers do not lie between two levels


def refill(
    source: Source, assignment: Assignment, centers: Array, empty: HostArray
) -> tuple[Array, HostArray]:
    """Move the centres where `empty` (batch, k) is true onto the rows that add most to inertia.

    Return the centres, and which problems had one moved. A centre stays where it is when every
    row already lies on a centre.
    """
    rows = np.full(empty.shape, -1)
    for b, picks in enumerate(assignment.costliest(centers, empty.sum(axis=1))):
        rows[b, np.flatnonzero(empty[b])[: len(picks)]] = picks
    return _placed(centers, source.take(np.maximum(rows, 0)), rows >= 0)


def at_random(
    source: Source, centers: Array, empty: HostArray, rng: np.random.Generator
) -> tuple[Array, HostArray]:
    """As `refill`, onto rows drawn in proportion to weight."""
    return _placed(centers, source.take(source.draw(rng.random(empty.shape))), empty)


def beside_largest(
    source: Source,
    assignment: Assignment,
    centers: Array,
    weights: HostArray,
    empty: HostArray,
    rng: np.random.Generator,
) -> tuple[Array, HostArray]:
    """As `refill`, next to the centres of the heaviest clusters that hold different rows."""
    costs = assignment.inertia(centers, by_cluster=True)[1]
    parents = np.argsort(np.where(costs > 0, -weights, 1.0), axis=1, kind="stable")
    parents = np.take_along_axis(parents, np.maximum(empty.cumsum(axis=1) - 1, 0), axis=1)
    problems = np.arange(len(parents))[:, None]
    steps = nudges(source, costs[problems, parents], weights[problems, parents], rng)
    places = to_host(centers)[problems, parents] + SPLIT_STEP * steps
    return _placed(centers, source.place(places), empty & (costs[problems, parents] > 0))


def nudges(
    source: Source, costs: HostArray, weights: HostArray, rng: np.random.Generator
) -> HostArray:
    """Return steps (..., d) in random directions, about as long as one column's spread."""
    d = source.shape[2]
    spread = source.metric.spread(costs / np.where(weights > 0, weights, 1.0), d)
    # The last bits of a cost depend on the blocks that it was summed in, and must not matter.
    fractions, exponents = np.frexp(spread)
    spread = np.ldexp(np.round(fractions * SPREAD_LEVELS) / SPREAD_LEVELS, exponents)
    directions = rng.standard_normal((*costs.shape, d))
    directions *= (spread / np.linalg.norm(directions, axis=-1))[..., None]
    return directions


def _placed(centers: Array, places: Array, moved: HostArray) -> tuple[Array, HostArray]:
    centers = namespace(centers).where(to_device_of(moved, centers)[..., None], places, centers)
    return centers, np.asarray(moved.any(axis=1))
