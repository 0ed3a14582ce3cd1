import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukmeans as gk
from tests.support import oracle
from tests.support.backends import COMPILED, host, only
from tests.support.cases import CASES, mixture
from tests.support.checks import assert_same_bits


@pytest.mark.parametrize("weighted", [False, True])
def test_history_and_callback_follow_the_oracle(backend, weighted, rng):
    n, steps, seen = backend.rows(1000), backend.iterations(6), []
    case, w = mixture(n, 3, 12, np.float64), rng.uniform(0, 9, n) if weighted else None
    result = backend.fit(
        case.X, 12, init=case.init, sample_weight=w, max_iter=steps, tol=0, callback=seen.append
    )
    centers, labels = zip(*oracle.lloyd(case.X, case.init, steps, w), strict=True)

    for records in (result.history, seen):
        assert [record.iteration for record in records] == list(range(1, steps + 1))
        for i, record in enumerate(records, start=1):
            assert_allclose(record.inertia, oracle.inertia(case.X, centers[i], labels[i], w), 1e-10)
            assert_allclose(record.shift, np.sum((centers[i] - centers[i - 1]) ** 2), 1e-9)
            assert record.moved == (n if i == 1 else np.sum(labels[i - 1] != labels[i - 2]))
    assert_allclose([host(record.centers) for record in seen], centers[1:], atol=1e-12)
    assert {record.centers for record in result.history} == {None}
    assert result.history[-1].inertia == result.inertia


@only(*COMPILED)
@pytest.mark.parametrize(
    ("name", "rtol"),
    [
        *((n, 1e-4) for n in ("offset_float32", "sentinel_row", "far_groups", "identical_centers")),
        ("offset_float64", 0.05),  # 1e13 spreads from zero, where a mean has three digits left
    ],
)
def test_the_inertia_in_history_survives_cancellation(backend, name, rtol):
    case, seen = CASES[name](), []
    result = backend.fit(case.X, case.k + 5, tol=0, max_iter=8, callback=seen.append)
    assert len(seen) > 2
    assert_allclose(*([i.inertia for i in records] for records in (result.history, seen)), rtol)


@only(*COMPILED)
def test_a_callback_changes_nothing_even_by_writing_to_its_centers(backend):
    def vandal(iteration):
        iteration.centers[...] = 0

    X = mixture(500, 3, 8).X
    assert_same_bits(backend.fit(X, 8, callback=vandal), backend.fit(X, 8))


def test_an_error_in_the_callback_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        gk.fit(mixture(100, 3, 8).X, callback=lambda iteration: 1 / 0)


def test_a_batch_has_a_figure_for_each_problem():
    X, seen = np.stack([mixture(300, 3, 8, seed=seed).X for seed in range(3)]), []
    result = gk.fit(X, random_state=0, callback=seen.append)
    assert_array_equal(result.history[0].moved, [300] * 3)
    assert_array_equal(result.history[-1].inertia, result.inertia)
    assert_array_equal(seen[-1].centers, result.centers)
