"""The tensor cores' real error stays under the filter's bound. Run with -s to see by how much."""

import numpy as np
import pytest

from tests.support.backends import TRITON, host, only

ROWS = 4096


def same_sign(rng, d):
    """Every cut goes the same way, and the sum is as large as the norms allow."""
    return rng.uniform(0.9, 1, (ROWS, d)) * 1000, rng.uniform(0.9, 1, (2, d)) * 1000


def one_large_term(rng, d):
    """The first product fixes the exponent, and all others lie just under a cut-off place."""
    X = 2.0 ** -rng.integers(0, 6, (ROWS, 1)) * rng.uniform(0.97, 1, (ROWS, d))
    centers = np.full((2, d), 0.25)
    X[:, 0] = centers[:, 0] = 1024
    return X, centers


def near_ties(rng, d):
    """Rows lie on the bisector of two centres that nearly coincide."""
    middle, step = rng.normal(size=d) * 300, rng.normal(size=d)
    noise = rng.normal(size=(ROWS, d))
    noise -= np.outer(noise @ step, step) / (step @ step)
    return middle + noise, np.stack([middle + step, middle - step])


def subnormal(rng, d):
    return rng.random((ROWS, d)) * 2.0**-17, rng.random((2, d)) * [[2.0**-17], [1000]]


@only(*TRITON)
@pytest.mark.parametrize("d", [16, 128, 768])
@pytest.mark.parametrize("make", [same_sign, one_large_term, near_ties, subnormal])
def test_scores_are_within_the_bound(backend, monkeypatch, rng, make, d):
    from gpukmeans.kernels.cuda.bounds import score_error

    if backend.interpreted and d > 16:
        pytest.skip("the interpreter shows no tensor-core rounding, so one width will do")
    # Unshifted float16 values are their own quantized copies, so all error is the accumulator's.
    monkeypatch.setattr("gpukmeans.kernels.cuda.float16.SHIFT_BEYOND", 1e30)
    monkeypatch.setattr("gpukmeans.kernels.cuda.search.COPIES_FROM_CENTERS", 129)
    X, pair = (values.astype(np.float16) for values in make(rng, d))
    X = X[: backend.rows(ROWS)]
    assigner = backend.kernels().assigner(backend.block(X[None]), 128)
    assigner.assign(backend.put(np.repeat(pair, 64, axis=0)[None].astype(np.float32)))

    state = assigner._search.state
    assert state["IN_PLACE"]
    halves = host(state["minima"]).view(np.float32).transpose(0, 2, 1)[..., :2].reshape(-1, 2)
    X, pair = X.astype(np.float64), pair.astype(np.float64)
    error = np.abs(2.0 * halves[: len(X)] - ((X[:, None] - pair) ** 2).sum(axis=2))
    norms = np.linalg.norm(X, axis=1)[:, None], np.linalg.norm(pair, axis=1)
    used = np.max(error / score_error.fn(*norms, d, state["ERROR"]))
    print(f"\n{make.__name__}, d={d}: the largest error is {used:.1%} of the bound")
    assert used <= 1
