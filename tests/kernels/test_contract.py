"""The contract of `kernels.base`: every kernel set gives the generic NumPy kernels' bits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpukmeans.data.validation import center_dtype
from gpukmeans.kernels.origin import robust_origin
from tests.support import oracle
from tests.support.backends import NATIVE, REFERENCE, TRITON, host, only
from tests.support.cases import CASES, SHAPES, mixture
from tests.support.steps import assert_same_state, assert_steps_match, batch_problem, journey

MOST_ROWS = 2100


def problem(case, rows):
    """Return a case's rows, weights and starting centres as the kernels take them."""
    case = case.shrunk(rows)
    X, weights = case.X, case.weights
    init = X[: case.k] if case.init is None else case.init
    weights = None if weights is None else (weights / np.float64(weights.max()))[None]
    return X[None], weights, np.ascontiguousarray(init, center_dtype(X))[None]


def assert_case_matches(backend, case):
    """The interpreter can afford the whole journey only in the other tests."""
    X, weights, start = problem(case, backend.rows(MOST_ROWS))
    steps = list(journey(X, start))
    steps = [steps[i] for i in (0, 5, 8)] if backend.interpreted else steps
    assert_steps_match(backend, X, weights, start, steps)


@pytest.mark.parametrize("name", CASES)
def test_steps_on_hard_case(backend, name):
    assert_case_matches(backend, CASES[name]())


@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
def test_steps_on_shape(backend, n, d, k):
    assert_case_matches(backend, mixture(n, d, k))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("d", [3, 64])
def test_steps_on_a_batch(backend, d, weighted):
    assert_steps_match(backend, *batch_problem(backend.rows(1400) // 2 + 1, d, 20, weighted))


@pytest.mark.parametrize("d", [3, 64])
@pytest.mark.parametrize(("rows", "centers"), [("float32", "float64"), ("float64", "float32")])
def test_steps_with_centers_of_another_dtype(backend, d, rows, centers):
    case = mixture(backend.rows(1000) // 2, d, 20, np.float64)
    assert_steps_match(backend, case.X.astype(rows)[None], None, case.init.astype(centers)[None])


@only(*NATIVE[1:])
@pytest.mark.parametrize(("n", "d", "k"), [(40_001, 3, 129), (12_001, 64, 300)])
def test_steps_through_a_long_run(backend, n, d, k):
    """Bounds go stale, and work is split among threads or many programs, only at some size."""
    case, steps = mixture(n, d, k), []
    REFERENCE.fit(case.X, k, init=case.init, max_iter=20, tol=0, callback=steps.append)
    steps = [step.centers[None] for step in steps]
    assert_steps_match(backend, case.X[None], None, steps[0], steps)


@pytest.mark.parametrize("d", [3, 64])
def test_assign_matches_the_oracle(backend, d):
    X, _, start = batch_problem(backend.rows(700) // 2, d, 20)
    assigner = backend.kernels().assigner(backend.block(X), 20)
    for centers in journey(X, start):
        assigner.assign(backend.put(centers))
        labels, distances = host(assigner.labels), host(assigner.costs(backend.put(centers)))
        for b in range(3):
            assert_array_equal(labels[b], oracle.nearest(X[b], centers[b]))
            assert_array_equal(distances[b], oracle.own_sq_distances(X[b], centers[b], labels[b]))


@pytest.mark.parametrize("d", [3, 64])
@pytest.mark.parametrize("held", [[False] * 3, [False, True, False], [True] * 3], ids=sum)
def test_unless_holds_labels_and_spoils_no_later_step(backend, d, held):
    X, _, start = batch_problem(backend.rows(700) // 2, d, 20)
    _, second, third, *_ = journey(X, start)
    held = np.array(held)
    assigner = backend.kernels().assigner(backend.block(X), 20)
    reference = REFERENCE.kernels().assigner(REFERENCE.block(X), 20)
    assigner.step(backend.put(start))
    reference.step(start)

    totals = assigner.step(backend.put(second), unless=backend.put(held))

    assert_array_equal(host(assigner.labels)[held], reference.labels[held])
    if held.any():  # as after a refill, which moves only the held problems' centres
        second = np.where(held[:, None, None], np.roll(second, 1, axis=1), second)
        totals = assigner.step(backend.put(second))
    assert_same_state(backend, assigner, totals, reference, reference.step(second), second)
    totals = assigner.step(backend.put(third))
    assert_same_state(backend, assigner, totals, reference, reference.step(third), third)


SURVEYED = ["plain_blobs", "offset_float64", "sentinel_float32_max", "subnormal_float32"]
SURVEYED += ["float16_extremes", "wide_integers", "all_zero", "one_row", "fortran_order"]


@pytest.mark.parametrize("name", [*SURVEYED, "batch"])
def test_survey(backend, name):
    rows = backend.rows(MOST_ROWS)
    X = (batch_problem(rows, 17, 8) if name == "batch" else problem(CASES[name](), rows))[0]
    origin = robust_origin(X)
    frame = backend.kernels().column_stats(backend.put(X), origin)

    values = X.astype(np.float64)
    shifted = values - origin[:, None]
    assert_array_equal(frame.origin, origin)
    assert (frame.radius >= np.abs(shifted).max(axis=(1, 2)) * (1 - 1e-6)).all()
    assert np.isfinite(frame.radius).all()
    assert_allclose(frame.variance, shifted.var(axis=1).mean(axis=1), rtol=1e-9)
    assert frame.largest == np.abs(values).max()
    assert frame.smallest == np.abs(values).min(where=values != 0, initial=np.inf)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("place", [(0, 0), (100, 9), (-1, -1)], ids=str)
def test_survey_notices_a_value_that_is_not_finite(backend, value, place):
    X = batch_problem(backend.rows(1000), 17, 8)[0]
    origin = robust_origin(X)
    X[1][place] = value
    assert not np.isfinite(backend.kernels().column_stats(backend.put(X), origin).radius[1])


@pytest.mark.parametrize(
    ("d", "weighted", "dtype"),
    [
        (3, False, np.float32),
        (3, True, np.float64),
        (64, True, np.float32),
        (130, False, np.float32),
    ],
)
def test_updater(backend, d, weighted, dtype):
    X, weights, centers = batch_problem(backend.rows(700) // 2, d, 20, weighted, dtype)
    centers[1:, 7] += 1e4  # an empty cluster in a running problem, and one in a stopped one
    running = np.array([True, True, False])

    def updates(backend):
        kernels, block, current = backend.kernels(), backend.block(X, weights), backend.put(centers)
        assigner, updater = kernels.assigner(block, 20), kernels.updater(block, 20)
        totals = assigner.step(current)
        for _ in range(3):
            before = host(current).copy()
            update = updater(totals, current, running)
            totals = assigner.step(update.centers)  # before the report, as in Lloyd's loop
            report = update.report()
            assert_array_equal(host(current), before)
            current = update.centers
            yield host(current), host(update.has_empty).astype(bool), report

    # Listing them first shows that a later update overwrites no earlier report.
    for got, expected in zip(list(updates(backend)), updates(REFERENCE), strict=True):
        (new, has_empty, report), (expected_new, _, expected_report) = got, expected
        assert_array_equal(new, expected_new, strict=True)
        assert_array_equal(new[2], centers[2])
        assert_array_equal(new[1, 7], centers[1, 7])
        assert_array_equal(has_empty, running & (expected_report.weights == 0).any(axis=1))
        assert_array_equal(report.moved, expected_report.moved)
        assert_allclose(report.weights, expected_report.weights, rtol=1e-14)
        assert_allclose(report.shifts, expected_report.shifts, rtol=1e-12)
        scale = np.abs(expected_report.potentials).max(axis=1, keepdims=True)
        assert_allclose(report.potentials / scale, expected_report.potentials / scale, atol=1e-11)


def seeds(backend, X, weights, first, uniforms):
    block = backend.block(X, weights)
    return host(backend.kernels().greedy_seeds(block, first, uniforms, lambda: None))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("d", [3, 64])
def test_greedy_seeds_keep_the_best_draw(backend, d, weighted, rng):
    n, k = backend.rows(1500) // 2, 6
    X, weights, _ = batch_problem(n, d, k, weighted)
    w = np.ones((3, n)) if weights is None else weights
    first, uniforms = w.argmax(axis=1), rng.random((k - 1, 3, 3))

    chosen = seeds(backend, X, weights, first, uniforms)

    for b in range(3):
        assert_array_equal(chosen[b], oracle.greedy_seeds(X[b], w[b], first[b], uniforms[:, b]))


@pytest.mark.quick_to_interpret
@pytest.mark.parametrize(("d", "weighted"), [(3, False), (64, True)])
def test_greedy_seeds_beyond_16_centres(backend, d, weighted, rng):
    """The Triton kernels then take several steps a round, and the others one."""
    n, k = backend.rows(1500), 40
    X, weights = mixture(n, d, 12).X[None], rng.choice([0, 0.3, 1], (1, n)) if weighted else None
    w = np.ones(n) if weights is None else weights[0]
    first, uniforms = w.argmax(keepdims=True), rng.random((k - 1, 1, 3))

    chosen = seeds(backend, X, weights, first, uniforms)[0]

    together = backend.name in TRITON
    assert_array_equal(chosen, oracle.greedy_seeds(X[0], w, first[0], uniforms[:, 0], together))
    if together:
        assert list(chosen) != oracle.greedy_seeds(X[0], w, first[0], uniforms[:, 0], False)


@pytest.mark.parametrize("uniform", [0.0, 0.5, 1 - 2.0**-53])
def test_greedy_seeds_draw_only_rows_that_cost_something(backend, uniform):
    X = np.float32([[0, 0, 0], [4, 0, 0], [0, 8, 0], [64, 64, 64]])[np.arange(200) % 4][None]
    weights = (np.arange(200) % 4 < 3).astype(np.float64)[None]
    chosen = seeds(backend, X, weights, np.array([4]), np.full((4, 1, 3), uniform))[0]
    assert sorted(chosen[:3] % 4) == [0, 1, 2]
    assert_array_equal(chosen[[0, 3, 4]], 4)
