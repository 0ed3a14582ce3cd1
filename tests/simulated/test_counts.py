"""No feature is bound by launches: what calls ask of the GPU, counted. See docs/performance.md."""

import numpy as np
import pytest
from scipy import sparse

import gpukmeans as gk
from gpukmeans.data.sources.memory import MemorySource
from gpukmeans.methods.medoids import sampled as sampled_medoids
from gpukmeans.metrics.base import Metric
from tests.support.backends import BACKENDS
from tests.support.cases import mixture
from tests.support.counting import count, triton_at_any_size
from tests.support.processes import run_python

pytestmark = pytest.mark.gpu
GENERIC = {"device": "cuda", "kernels": "generic"}


def one_iteration(X, k, **options):
    """Return what a third iteration adds to a fit of two."""

    def fit(iterations):
        assert gk.fit(X, k, init=X[:k], max_iter=iterations, tol=0, **options).n_iter == iterations

    fit(1)  # the first call also probes the card
    two, three = count(lambda: fit(2)), count(lambda: fit(3))
    return type(two)(**{name: vars(three)[name] - before for name, before in vars(two).items()})


def test_a_generic_iteration(rng):
    used = one_iteration(rng.standard_normal((200_000, 16), np.float32), 64, **GENERIC)
    assert 0 < used.launches <= 80
    assert 0 < used.synchronizations <= 2


def test_a_generic_iteration_of_wide_rows(rng):
    used = one_iteration(rng.standard_normal((3000, 768), np.float32), 64, **GENERIC)
    assert 0 < used.launches <= 200


@pytest.mark.parametrize("given", [True, False], ids=["from centres", "seeded"])
def test_two_iterations_on_sparse_rows_of_which_one_is_long(given, rng):
    dense = rng.random((500, 2000)) * (rng.random((500, 2000)) < 0.005)
    dense[7, :1500] = 1.5
    options = {"init": dense[4:8] if given else "auto", "random_state": 0, "device": "cuda"}
    used = count(lambda: gk.fit(sparse.csr_array(dense), 4, max_iter=2, **options))
    assert 0 < used.launches <= 1000


@pytest.mark.parametrize(("n", "most"), [(2100, 60), (50_000, 2000)])
def test_a_silhouette(n, most):
    X = mixture(n, 16, 8).X
    labels, scores = gk.fit(X, 8, random_state=0).labels, []
    used = count(lambda: scores.append(gk.silhouette_score(X, labels, **GENERIC)))
    assert 0 < used.launches <= most
    assert scores[0] == pytest.approx(gk.silhouette_score(X, labels), abs=1e-6)


DEFAULT_FIT = """
import simulated_gpu, numpy as np, gpukmeans as gk
from gpukmeans.lloyd import search
from tests.support.counting import count, triton_at_any_size

def counted_round(*arguments, refine_once=search.refine_once):
    results = []
    rounds.append(count(lambda: results.append(refine_once(*arguments))).launches)
    return results[0]

rounds, search.refine_once, rng = [], counted_round, np.random.default_rng(0)
X = 2 * rng.standard_normal((1500, 128), np.float32)[rng.integers(1500, size=100_000)]
X += rng.standard_normal(X.shape, np.float32)
with triton_at_any_size():
    gk.fit(X, 1024, device="cuda", random_state=0)
print(len(simulated_gpu.compiler.requested), max(rounds))
print(simulated_gpu.interpreter.launched["plan"])
"""


def test_a_default_fit_compiles_little_and_refines_in_few_launches():
    compiled, launches_a_round, pruned_passes = map(int, run_python(DEFAULT_FIT).split())
    assert pruned_passes > 0
    assert 0 < compiled <= 60
    assert 0 < launches_a_round <= 200


@pytest.mark.parametrize("kernels", ["generic", "fused"])
def test_a_streamed_pass_downloads_its_totals_at_most_once(kernels, rng):
    X = rng.standard_normal((20_000, 64), np.float32)
    with triton_at_any_size():
        used = one_iteration(X, 32, device="cuda", kernels=kernels, memory_limit="3MB")
    sums, centers = 32 * 2 * 65 * 8, 32 * 64 * 4
    assert used.launches > 100  # there are many blocks
    assert used.downloaded_bytes <= sums + centers + 1000


def test_sampled_medoids_wait_no_more_often_for_more_clusters():
    backend = BACKENDS["cupy-generic"]
    source = MemorySource.of(
        backend.put(mixture(2000, 8, 5).X[None]), None, Metric(backend.kernels()), "float32"
    )

    def waits(k):
        def find_candidates():
            sampled_medoids._loss_and_candidates(source, np.arange(k))[1]()
            sampled_medoids.nearest_rows(source, source.take(np.arange(k)[None]), np.arange(k))

        return count(find_candidates).synchronizations

    waits(2)
    assert 0 < waits(100) <= waits(4) + 2


@pytest.mark.parametrize(
    ("fit", "options", "most"),
    [
        (gk.fit, {}, 1300),
        (gk.fit, {"metric": "cosine"}, 2800),
        (gk.fit, {"metric": "manhattan"}, 3800),
        (gk.fit, {"metric": "chebyshev"}, 12_000),
        (gk.fit_medoids, {}, 3600),
        (gk.fit_bisecting, {}, 4600),
        (gk.fit_hierarchical, {}, 800),
        (gk.fit_minibatch, {"batch_size": 512}, 2300),
        (gk.fit_bfr, {}, 1400),
        (gk.fit_balanced, {}, 2900),
        (gk.fit, {"scale": "power"}, 1400),
        (gk.fit, {"missing": "mean"}, 1900),
        (gk.fit, {"missing": "partial"}, 3300),
        (gk.fit, {"trim": 0.01}, 4700),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_each_other_fit(fit, options, most, rng):
    X = (3 * rng.normal(size=(16, 16))[np.arange(2000) % 16] + rng.normal(size=(2000, 16))).astype(
        np.float32
    )
    if "missing" in options:
        X[::5, 3] = np.nan
    used = count(lambda: fit(X, 16, random_state=0, **options, **GENERIC))
    assert 0 < used.launches <= most


def test_a_tree_fits_the_nodes_of_a_level_together(rng):
    X = rng.standard_normal((20_000, 8), np.float32)

    def used(k):
        options = {"compute_labels": False, "random_state": 0}
        return count(lambda: gk.fit_hierarchical(X, k, **options, **GENERIC))

    few, many = used(100), used(8000)  # which has many times as many nodes
    assert 0 < many.launches <= 5 * few.launches
    assert 0 < many.synchronizations <= 3 * few.synchronizations


def test_a_fit_of_one_column(rng):
    used = count(lambda: gk.fit(rng.standard_normal((2000, 1), np.float32), 16, **GENERIC))
    assert 0 < used.launches <= 140


@pytest.mark.parametrize(("query", "most"), [("predict", 70), ("exemplars", 80), ("profile", 70)])
def test_each_query(query, most):
    X = mixture(2000, 16, 16).X
    model = gk.fit(X, 16, random_state=0, **GENERIC)
    assert 0 < count(lambda: getattr(model, query)(X)).launches <= most
