"""The least and the greatest load of each cluster, in whole units of weight."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpukmeans.backend.arrays import HostArray, to_host
from gpukmeans.backend.errors import Argument, Data, Message
from gpukmeans.backend.wording import listing
from gpukmeans.data import validation

# The total weight is about 2 to this power of units. That leaves int64 room for sums of limits.
TOTAL_BITS = 52
ROUNDING = 1e-12  # of a sum of weights, by which limits may fall short and still count as met


@dataclass(frozen=True)
class Limits:
    """What the rows supply and what the clusters may take, all int64."""

    supplies: HostArray  # (n,)
    lows: HostArray  # (k,)
    highs: HostArray

    def scaled(self, supplies: HostArray) -> Limits:
        """Return limits in the same proportions, for rows with other supplies."""
        total = int(supplies.sum())
        share = total / int(self.supplies.sum())
        return _widened(supplies, np.floor(self.lows * share), np.ceil(self.highs * share))


def check_limits(
    min_size: Any, max_size: Any, k: int, present: HostArray, weights: HostArray | None
) -> Limits:
    """Return the limits on k clusters of the `present` rows, or refuse those that cannot hold."""
    n = int(np.count_nonzero(present))
    lows = _per_cluster(min_size, "min_size", k, 0.0)
    highs = _per_cluster(max_size, "max_size", k, math.inf)
    if weights is None:
        supplies, unit = present.astype(np.int64), 1.0
        total = float(n)
        whole = Message(Data(), f" has {n:,} rows", " without a gap" * (n < len(present)))
    else:
        weights = weights * present
        heaviest = math.ldexp(1.0, math.frexp(weights.max())[1] - 1)
        shares = weights / heaviest
        bits = min(TOTAL_BITS, 61 - k.bit_length()) - math.frexp(shares.sum())[1]
        supplies, unit = (
            np.rint(np.ldexp(shares, bits)).astype(np.int64),
            math.ldexp(heaviest, -bits),
        )
        total = float(shares.sum()) * heaviest
        whole = Message(f"the weights add up to {total:,.12g}")
    if min_size is None and max_size is None:
        supplies = _capped(supplies, k)
        each, left = divmod(int(supplies.sum()), k)
        return Limits(supplies, np.full(k, each), np.full(k, each + (left > 0)))
    if weights is None:
        lows, highs = np.ceil(lows), np.floor(highs)
    if (lows > highs).any():
        j = int(np.argmax(lows > highs))
        raise ValueError(
            Message(
                f"Cluster {j} must hold at least {lows[j]:,.12g} by ",
                Argument("min_size", _shown(min_size)),
                f", and at most {highs[j]:,.12g} by ",
                Argument("max_size", _shown(max_size)),
                ". Lower the first, or raise the second.",
            )
        )
    if lows.sum() > total * (1 + ROUNDING):
        most = total / k if weights is not None else n // k
        raise ValueError(
            Message(
                Argument("min_size", _shown(min_size)),
                f" asks for {_summed(lows)}, but ",
                whole,
                f". Lower it to {most:,.12g} a cluster on average, or use fewer clusters.",
            )
        )
    if highs.sum() < total * (1 - ROUNDING):
        least = total / k if weights is not None else -(-n // k)
        raise ValueError(
            Message(
                Argument("max_size", _shown(max_size)),
                f" leaves room for {_summed(highs)}, but ",
                whole,
                f". Raise it to {least:,.12g} a cluster on average, or use more clusters.",
            )
        )
    return _widened(supplies, np.floor(lows / unit), np.ceil(np.minimum(highs, total) / unit))


def _capped(supplies: HostArray, k: int) -> HostArray:
    """Let a row that outweighs an equal share count as one share, so that no cluster is empty."""
    total = int(supplies.sum())
    if int(supplies.max()) * k <= total or np.count_nonzero(supplies) < k:
        return supplies
    heaviest = np.sort(supplies)[::-1][:k]
    shares = (total - (np.cumsum(heaviest) - heaviest)) // np.arange(k, 0, -1)
    capped: HostArray = np.minimum(supplies, shares[np.argmax(heaviest <= shares)])
    return capped


def _per_cluster(value: Any, name: str, k: int, default: float) -> HostArray:
    if value is None:
        return np.full(k, default)
    if isinstance(value, bool):
        raise TypeError(f"{name}={value!r} is not a size. Pass a number, or one for each cluster.")
    sizes = to_host(validation.numeric(value, name)).astype(np.float64)
    if sizes.shape not in ((), (k,)):
        raise ValueError(
            Message(
                Argument(name, _shown(value)),
                f" has {sizes.size} values, but ",
                Argument("n_clusters", k),
                f". Pass one number, or a list of {k}.",
            )
        )
    if not (sizes >= 0).all():
        raise ValueError(
            Message(Argument(name, _shown(value)), " is not a size. Pass numbers of at least 0.")
        )
    return np.broadcast_to(sizes, (k,))


def _shown(value: Any) -> Any:
    """Return a limit as a message should show it: a long list is cut short."""
    return (
        value
        if isinstance(value, numbers.Real)
        else listing(to_host(validation.numeric(value, "")).flat, 4)
    )


def _summed(sizes: HostArray) -> str:
    if (sizes == sizes[0]).all():
        return f"{len(sizes):,} × {sizes[0]:,.12g} = {sizes.sum():,.12g}"
    return f"{sizes.sum():,.12g} in all"


def _widened(supplies: HostArray, lows: HostArray, highs: HostArray) -> Limits:
    """Return the limits, moved apart by whatever rounding left them short of the total."""
    total = int(supplies.sum())
    lows, highs = (np.minimum(sizes, total).astype(np.int64) for sizes in (lows, highs))
    lows[lows.argmax()] -= max(0, int(lows.sum()) - total)
    highs[highs.argmax()] += max(0, total - int(highs.sum()))
    return Limits(supplies, lows, highs)
