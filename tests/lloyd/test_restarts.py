import numpy as np
from numpy.testing import assert_array_equal

import gpukmeans as gk
from tests.support.backends import COMPILED, host, only
from tests.support.cases import mixture


@only(*COMPILED)
def test_each_problem_keeps_its_own_best_run(backend):
    X = np.stack([mixture(200, 3, 8, seed=seed).X for seed in range(6)])
    starts = [X[:, i : i + 8] for i in (0, 8, 16)]
    runs, remaining = [backend.fit(X, 8, init=start) for start in starts], iter(starts)

    result = backend.fit(X, 8, init=lambda *_, **__: next(remaining), n_init=3, refine=False)

    winners = np.argmin([run.inertia for run in runs], axis=0)
    assert len(set(winners)) > 1
    for b, winner in enumerate(winners):
        for name in ("centers", "labels", "sizes", "inertia", "n_iter", "converged"):
            assert_array_equal(host(getattr(result, name))[b], host(getattr(runs[winner], name))[b])
        assert result.history[0].shift[b] == runs[winner].history[0].shift[b]
    assert len(result.history) == result.n_iter.max()
    assert_array_equal(result.history[-1].inertia, result.inertia)


def test_given_centers_run_once():
    case, seen = mixture(200, 3, 8), []
    result = gk.fit(case.X, 8, init=case.init, n_init=5, callback=seen.append)
    assert len(seen) == result.n_iter
