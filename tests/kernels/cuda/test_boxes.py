"""The search by bounding boxes gives the generic kernels' bits."""

import itertools

import numpy as np
import pytest

from tests.support.backends import TRITON, only
from tests.support.cases import CASES
from tests.support.steps import assert_steps_match, batch_problem, journey


@pytest.fixture(autouse=True)
def _always_boxes(backend, monkeypatch):
    monkeypatch.setattr("gpukmeans.kernels.cuda.assigner.suits_boxes", lambda *_: True)


def check(backend, X, weights, start):
    steps = list(itertools.islice(journey(X, start), backend.iterations(9)))
    assigner = assert_steps_match(backend, X, weights, start, steps)
    assert type(assigner._search).__name__ == "BoxSearch"


@pytest.mark.quick_to_interpret
@only(*TRITON)
@pytest.mark.parametrize(
    ("d", "dtype", "weighted"),
    [(1, np.float64, True), (2, np.float16, False), (3, np.float32, True), (4, np.float32, False)],
)
def test_batches(backend, d, dtype, weighted):
    n, k = (backend.rows(5001), 5 if backend.interpreted else 150)
    check(backend, *batch_problem(n, d, k, weighted, dtype))


@only(*TRITON)
def test_ties_on_a_lattice_go_to_the_lowest_index(backend, rng):
    X = rng.integers(0, 9, (1, backend.rows(20_000), 3)).astype(np.uint8)
    check(backend, X, None, 2 * rng.integers(0, 5, (1, 12, 3)).astype(np.float32))


@only(*TRITON)
@pytest.mark.parametrize("name", ["far_groups", "sentinel_float32_max", "offset_float64"])
def test_hard_cases(backend, name):
    case = CASES[name]().shrunk(backend.rows(2100))
    check(backend, case.X[None], None, case.init[None])
