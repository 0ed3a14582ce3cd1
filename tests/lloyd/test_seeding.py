import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukmeans as gk
from gpukmeans.data.sources.memory import MemorySource
from gpukmeans.lloyd.seeding import SEEDINGS
from gpukmeans.metrics.base import Metric
from tests.support import oracle
from tests.support.backends import COMPILED, REFERENCE, host, only
from tests.support.cases import CASES, mixture


def seeds(backend, init, X, k, weights=None, seed=0):
    """Return the starting centres for the batch X."""
    source = MemorySource.of(
        backend.put(X), backend.put(weights), Metric(backend.kernels()), X.dtype.name
    )
    return host(SEEDINGS[init](source, k, np.random.default_rng(seed), lambda: None))


@only(*COMPILED)
@pytest.mark.parametrize("init", ["k-means++", "k-means||", "hierarchical"])
@pytest.mark.parametrize(
    "name",
    ["separated_blobs", "rare_cluster", "exactly_k_distinct", "zero_weight_outliers", "k_equals_n"],
)
def test_every_well_separated_cluster_is_found(backend, init, name):
    case = CASES[name]()
    result = backend.fit(case.X, case.k, init=init, sample_weight=case.weights)
    counted = slice(None) if case.weights is None else case.weights > 0
    assert oracle.same_partition(host(result.labels)[counted], case.truth[counted])


@only(*COMPILED)
@pytest.mark.parametrize("name", ["far_groups", "offset_float64", "sentinel_row", "tiny_float32"])
def test_kmeans_plusplus_sees_through_cancellation(backend, name):
    case = CASES[name]()
    chosen = seeds(backend, "k-means++", case.X[None], case.k)[0]
    assert len(set(oracle.nearest(chosen, case.init))) >= case.k - 1


@only(*COMPILED)
@pytest.mark.parametrize("init", SEEDINGS)
def test_rows_without_weight_are_never_seeds(backend, init, rng):
    X, weights = mixture(300, 3, 8).X, np.float64(rng.random(300) < 0.1)
    X[weights == 0] += 1000
    assert seeds(backend, init, X[None], 8, weights[None]).max() < 100


@only(*COMPILED)
@pytest.mark.parametrize("init", ["random", "k-means++"])
def test_seeds_are_distinct_rows(backend, init):
    X = np.arange(60, dtype=np.float32).reshape(1, 20, 3)
    assert_array_equal(np.sort(seeds(backend, init, X, 20), axis=1), X)


@pytest.mark.parametrize("init", ["random", "k-means++"])
def test_the_first_seed_is_drawn_in_proportion_to_weight(init):
    X = np.tile(np.arange(4.0)[:, None], (4000, 1, 1))
    weights = np.tile([1.0, 0, 3, 6], (4000, 1))
    drawn = seeds(REFERENCE, init, X, 1, weights).astype(int).ravel()
    assert_allclose(np.bincount(drawn) / 4000, [0.1, 0, 0.3, 0.6], atol=0.03)


def test_a_callable_gets_the_callers_rows_and_a_fresh_generator_for_each_run():
    X, draws = mixture(200, 3, 4).X, []

    def init(rows, n_clusters, random_state):
        assert rows is X
        draws.append(random_state.permutation(len(rows))[:n_clusters])
        return rows[draws[-1]]

    result = gk.fit(X, 4, init=init, n_init=3, random_state=0)
    assert len({tuple(draw) for draw in draws}) == 3
    assert result.inertia == min(gk.fit(X, 4, init=X[draw], refine=True).inertia for draw in draws)
