import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpukmeans as gk
from gpukmeans.lloyd import crossover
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


@pytest.mark.parametrize(
    ("shape", "k", "options"),
    [
        ((900, 2), 60, {}),
        ((2, 900, 2), 60, {"sample_weight": np.arange(900) % 3 + 1}),
        ((900, 3), 40, {"metric": "cosine"}),
        ((21_000, 2), 40, {}),
    ],
    ids=["table", "batch", "cosine", "long"],
)
def test_children_end_below_the_best_run(shape, k, options, rng, monkeypatch):
    X = rng.random(shape)
    options = {"n_init": 6, "random_state": 0, **options}
    bred = gk.fit(X, k, **options)
    monkeypatch.setattr(crossover, "MOST_CLUSTERS", 0)
    assert np.all(bred.inertia < gk.fit(X, k, **options).inertia)
    assert_array_equal(bred.labels, bred.predict(X))


def test_repeats_of_a_run_give_way_to_worse_ones():
    inertias = np.array([[5.0, 3.0, 3.0 + 1e-12, 4.0]])
    runs = crossover.Parents(inertias[..., None, None], inertias)
    kept = runs.joined(runs).joined(runs)
    assert_array_equal(kept.inertias[0, :3], [3, 4, 5])
    assert_array_equal(kept.points[..., 0, 0], kept.inertias)
    assert kept.inertias.shape == (1, crossover.PARENTS)
