import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gpukmeans as gk
from gpukmeans.data.kinds.base import Setup
from gpukmeans.data.kinds.sparse import SparseInput
from gpukmeans.data.problem import make_problem
from tests.support.checks import assert_same_bits
from tests.support.sparse import documents, each_metric

RUNNING = np.ones(1, bool)


@each_metric
def test_any_number_of_threads_gives_the_same_bits(metric, monkeypatch, rng):
    X, weights = documents(400, 203), rng.random(400)
    options = {"metric": metric, "sample_weight": weights, "random_state": 0}
    alone = gk.fit(X, 9, **options)
    monkeypatch.setattr("gpukmeans.kernels.cpu.runtime.threads.WORTH_A_THREAD", 500)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(5), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert_same_bits(gk.fit(X, 9, **options), alone)


@each_metric
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_what_an_assignment_remembers_changes_no_result(metric, dtype, rng):
    """Centres jump, stand still and hold unused columns, beside an assignment with no past."""
    X = documents(120, 301, dtype=dtype)
    with make_problem("fit", X, metric=metric, sample_weight=rng.random(120) ** 40).source(
        7, 1
    ) as source:
        kept, centers = source.assignment(7), source.take(np.arange(7)[None])
        for step in range(24):
            if step % 11 == 10:
                centers = source.place(centers + 0.1 * rng.normal(size=centers.shape))
            fresh, running = source.assignment(7), RUNNING & (step % 5 != 3)
            kept.step(centers)
            fresh.step(centers.copy())
            assert_array_equal(kept.labels, fresh.labels)
            ours, theirs = kept.update(centers, running), fresh.update(centers.copy(), running)
            assert_array_equal(ours.centers, theirs.centers)
            for name in ("weights", "shifts", "potentials"):
                assert_array_equal(getattr(ours.report(), name), getattr(theirs.report(), name))
            centers = ours.centers


def test_rows_that_cancel_out_keep_their_centre():
    X = documents()[:1]
    rows = sparse.csr_array(np.concatenate([X.toarray(), -X.toarray()]))
    init = np.eye(1, 61, 60)
    assert_array_equal(gk.fit(rows, 1, init=init, metric="cosine").centers, init)


@pytest.mark.parametrize("longest", [70, 3000])
def test_rows_of_any_length_are_sorted(longest, rng):
    lengths = np.array([*range(70), longest])
    indices = np.concatenate([rng.permutation(4000)[:length] for length in lengths])
    indptr = np.cumulative_sum(lengths, include_initial=True)
    X = sparse.csr_array((rng.random(len(indices)), indices, indptr), (71, 4000))
    rows, expected = SparseInput(X).rows(Setup()), X.sorted_indices()
    assert_array_equal(rows.indices, expected.indices)
    assert_array_equal(rows.data, expected.data)
