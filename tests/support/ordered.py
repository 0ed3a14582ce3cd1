"""Rows that are sorted by cluster, which a method that sees few rows at a time finds hardest."""

import numpy as np


def sorted_blobs(seed, sizes, d, spread=10.0, last_far=1.0):
    """Return unit Gaussians of these sizes, one after another. The last lies that much further."""
    rng = np.random.default_rng(seed)
    means = rng.uniform(-spread, spread, (len(sizes), d))
    means[-1] *= last_far
    return np.repeat(means, sizes, axis=0) + rng.standard_normal((sum(sizes), d))


# Each makes the rows from a seed, and says how many clusters they have.
ORDERED = {
    "even": (lambda seed: sorted_blobs(seed, [1500] * 8, 6), 8),
    "uneven": (lambda seed: sorted_blobs(seed, [9000, 30, 3000, 300, 60, 1000], 12), 6),
    "wide": (lambda seed: sorted_blobs(seed, [900] * 6, 100, spread=1.0), 6),
    "few-late-and-far": (lambda seed: sorted_blobs(seed, [8000] * 4 + [2], 4, last_far=100), 5),
}
