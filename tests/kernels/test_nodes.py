import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpukmeans.kernels.lattice import FARTHEST, reach
from gpukmeans.kernels.records import Nodes, NodeSeeds
from gpukmeans.kernels.rounding import sq_distances
from tests.support.backends import COMPILED, only

ITERATIONS = 3


def on_lattice(rows, origin, scale):
    limit = reach(rows.shape[1])
    return np.rint(np.clip((rows - origin) * scale, -limit, limit)).astype(np.int64)


def squares(points, centers):
    return ((points[:, None] - centers) ** 2).sum(axis=2)


def naive_fit(rows, weights, candidates, wanted):
    """Return one node's scale and centres, in integers throughout."""
    scale = reach(rows.shape[1]) / max(np.abs(rows - rows[0]).max(), 1e-150)
    points = on_lattice(rows, rows[0], scale)
    distances = squares(points, points[candidates])
    nearest = np.full(len(rows), FARTHEST)
    centers = []
    for _ in range(wanted):
        gains = weights @ np.maximum(nearest[:, None] - distances, 0)
        if gains.max() > 0:
            centers.append(points[candidates[gains.argmax()]])
            nearest = np.minimum(nearest, distances[:, gains.argmax()])
    centers = np.array(centers)
    for _ in range(ITERATIONS):
        labels = squares(points, centers).argmin(axis=1)
        for c in np.unique(labels):
            own = labels == c
            centers[c] = np.rint(weights[own] @ points[own] / weights[own].sum())
    return scale, centers


@only(*COMPILED)
@pytest.mark.parametrize(
    ("d", "dtype", "spread"),
    [(1, "f8", 1e-9), (3, "u1", 1.0), (8, "f4", 1e20), (21, ">f8", 1.0), (70, "i2", 0.4)],
)
def test_nodes_of_all_sizes_have_the_naive_result(backend, rng, d, dtype, spread):
    X = np.asfortranarray(np.abs(spread * rng.normal(size=(1800, d))).astype(dtype))
    X[:5] = X[0]
    wide = X.astype(np.float64)
    edges = np.array([0, 5, 6, 23, 200, 500])
    rows = np.append(np.arange(5), 5 + rng.permutation(495))
    weights = rng.integers(1, 4000, 500)
    offered = np.array([5, 1, 17, 90, 33])
    wanted = np.array([3, 1, 17, 64, 2])
    candidates = rng.integers(np.diff(edges)[:, None], size=(5, 90))
    block = backend.block(X[None])
    kernels = backend.kernels()
    seeds = NodeSeeds(candidates, offered, wanted)
    books = kernels.fit_nodes(block, Nodes(rows, edges), weights * 1.0, seeds, ITERATIONS)
    # Other rows than the fitted ones, some beyond the lattice, and a node with none.
    others = Nodes(rng.permutation(1800), np.array([0, 40, 50, 50, 1500, 1800]))
    labels, costs = kernels.label_nodes(block, others, books)
    for node in range(5):
        span = slice(*edges[node : node + 2])
        own = wide[rows[span]]
        scale, centers = naive_fit(
            own, weights[span], candidates[node, : offered[node]], wanted[node]
        )
        assert (books.scales[node], books.counts[node]) == (scale, len(centers))
        assert_array_equal(books.centers[node, : len(centers)], centers)
        span = slice(*others.edges[node : node + 2])
        asked = wide[others.rows[span]]
        nearest = squares(on_lattice(asked, own[0], scale), centers).argmin(axis=1)
        assert_array_equal(labels[span], nearest)
        assert_array_equal(costs[span], sq_distances(asked, own[0] + centers[nearest] / scale))
    assert books.counts[0] == 1
