"""Naive k-means in float64, from direct differences. It shares no code with the package."""

import numpy as np

PAIRS_AT_ONCE = 2**15


def _sum_of_squares(left, right):
    """Add column i to lane i % 8, then the lanes in pairs: the order that defines a tie."""
    lanes = [0.0] * 8
    for i in range(left.shape[-1]):
        difference = left[..., i].astype(np.float64) - right[..., i].astype(np.float64)
        lanes[i % 8] = lanes[i % 8] + difference * difference
    a, b, c, d, e, f, g, h = lanes
    return ((a + b) + (c + d)) + ((e + f) + (g + h))


def sq_distances(X, centers):
    """Return the (n, k) squared distances."""
    return _sum_of_squares(X[:, None, :], centers[None, :, :])


def own_sq_distances(X, centers, labels):
    """Return each row's squared distance to its labelled centre."""
    return _sum_of_squares(X, centers[labels])


def nearest(X, centers):
    """Return each row's nearest centre, the lowest index on a tie."""
    step = max(1, PAIRS_AT_ONCE // len(centers))
    parts = (sq_distances(X[i : i + step], centers) for i in range(0, len(X), step))
    return np.concatenate([part.argmin(axis=1) for part in parts])


def inertia(X, centers, labels, weights=None):
    own = own_sq_distances(X, centers, labels)
    return float(np.sum(own if weights is None else own * weights.astype(np.float64)))


def sums(X, labels, k, weights=None):
    """Return each cluster's (k, d) weighted sum and its (k,) weight."""
    w = np.ones(len(X)) if weights is None else weights.astype(np.float64)
    columns = [np.bincount(labels, w * column.astype(np.float64), k) for column in X.T]
    return np.stack(columns, axis=1), np.bincount(labels, w, k)


def means(X, labels, centers, weights=None):
    """Return the clusters' means in the dtype of `centers`. An empty one keeps its centre."""
    total, weight = sums(X, labels, len(centers), weights)
    result = centers.copy()
    result[weight > 0] = total[weight > 0] / weight[weight > 0, None]
    return result


def lloyd(X, centers, iterations, weights=None):
    """Return the centres and labels before the first iteration and after each."""
    states = [(centers, nearest(X, centers))]
    for _ in range(iterations):
        centers = means(X, states[-1][1], centers, weights)
        states.append((centers, nearest(X, centers)))
    return states


def greedy_seeds(X, weights, first, uniforms, together=False):
    """Return the rows of greedy k-means++, which keeps the best of `uniforms[step]`'s draws.

    With `together`, a round takes a step for every 8 seeds that it expects there to be, all from
    the same costs. It drops a pick that an earlier pick of the round would have brought nearer.
    Each round turns the random numbers on, so none is used twice. Every 32nd counts the seeds.
    """
    k, seeds, turn = len(uniforms) + 1, [first], 0

    def costs_to(rows):
        return weights * sq_distances(X, X[rows]).T

    while len(seeds) < k:
        expected = len(seeds)
        for _ in range(32):
            steps = min(max(expected // 8, 1), 64, k - expected) if together else 1
            costs, picks, count = costs_to(seeds).min(axis=0), [], len(seeds)
            for step in range(count - 1, min(count - 1 + steps, k - 1)):
                draws = (uniforms[step] + (turn - step) * np.float64(0.618034)) % 1
                trials = np.searchsorted(costs.cumsum(), draws * costs.sum(), side="right")
                left = np.minimum(costs, costs_to(trials)).sum(axis=1)
                pick = trials[np.argmax(left <= left.min() * (1 + 1e-9))]
                if not picks or costs_to(picks)[:, pick].min() >= costs[pick]:
                    seeds.append(pick)
                picks.append(pick)
            expected, turn = expected + steps, turn + 1
            if expected == k:
                break
    return seeds


def same_partition(left, right):
    """Return whether two labellings are equal up to renaming."""
    pairs = left.astype(np.int64) * (int(right.max()) + 1) + right
    return len(np.unique(pairs)) == len(np.unique(left)) == len(np.unique(right))
