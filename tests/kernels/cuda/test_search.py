"""Pruning, wide groups and short memory change the filter's work, and never its results."""

import itertools

import numpy as np
import pytest

from gpukmeans.kernels.contract import Block
from tests.support.backends import TRITON, host, only
from tests.support.steps import assert_steps_match, batch_problem, journey

CUDA = "gpukmeans.kernels.cuda"


@pytest.fixture
def always_prune(backend, monkeypatch):
    monkeypatch.setattr(f"{CUDA}.budget.PRUNE_FROM_PRODUCTS", 0)
    monkeypatch.setattr(f"{CUDA}.search.PRUNE_FROM_EXPLAINED", 0)
    monkeypatch.setattr(f"{CUDA}.budget.RUNS_FROM_VALUES", 0)


def along_a_line(n, d, k, dtype=np.float32):
    """Return rows whose centres fall into groups that are far apart, some of them twice."""
    rng = np.random.default_rng(0)
    X = (20 * rng.random((1, n, 1)) + 0.2 * rng.normal(size=(1, n, d))).astype(dtype)
    X[:, k - 3 : k] = X[:, :3]
    return X, X[:, :k].astype(np.float32)


@pytest.mark.quick_to_interpret
@only(*TRITON)
@pytest.mark.usefixtures("always_prune")
@pytest.mark.parametrize("most_groups", [64, 3])
def test_pruned_steps_skip_work_and_match(backend, monkeypatch, most_groups):
    monkeypatch.setattr(f"{CUDA}.budget.MOST_GROUPS", most_groups)
    monkeypatch.setattr(f"{CUDA}.budget.PRUNE_FROM_GROUPS", 2)
    X, start = along_a_line(500 if backend.interpreted else 20_000, 8, 380)
    steps = list(itertools.islice(journey(X, start), 5 if backend.interpreted else None))

    search = assert_steps_match(backend, X, None, start, steps[:3])._search
    assert_steps_match(backend, X, None, start, steps)

    assert search.budget.prune
    assert (search.budget.group_tiles > 1) == (most_groups == 3)
    assert host(search.state["needed"])[:, 1].mean() < 0.8 * search.budget.groups


@only("cupy-fused")
@pytest.mark.usefixtures("always_prune")
@pytest.mark.parametrize(
    ("n", "d", "k", "dtype"),
    [
        (3001, 3, 1000, np.float32),
        (9001, 8, 4500, np.float16),
        (3001, 17, 700, np.float64),
        (3001, 130, 400, np.float32),
        (1501, 300, 520, np.float32),
    ],
)
def test_pruned_batches_match_through_jumps_and_resorting(backend, monkeypatch, n, d, k, dtype):
    monkeypatch.setattr(f"{CUDA}.search.SORT_STEPS", (1, 6))
    X, weights, start = batch_problem(n, d, k, weighted=True, dtype=dtype)
    assert assert_steps_match(backend, X, weights, start)._search.budget.prune


@pytest.mark.quick_to_interpret
@only(*TRITON)
def test_short_memory_means_chunks_and_no_kept_images(backend, monkeypatch):
    monkeypatch.setattr(Block, "allowance", 0)
    monkeypatch.setattr(f"{CUDA}.budget.SCRATCH_BYTES", 80_000)
    X, weights, start = batch_problem(backend.rows(1000), 17, 70, weighted=True)
    steps = list(itertools.islice(journey(X, start), backend.iterations(9)))
    budget = assert_steps_match(backend, X, weights, start, steps)._search.budget
    assert not budget.keep_quantized
    assert budget.chunk_blocks <= 4


@only("cupy-fused")
def test_a_nearly_full_card_gives_the_same_result(backend):
    import cupy

    X = cupy.random.default_rng(0).standard_normal((1_000_000, 130), dtype=np.float32)
    expected = backend.fit(X, 400, init=X[:400], max_iter=4)
    pool = cupy.cuda.MemoryPool()
    pool.set_limit(80_000_000)  # less than a third of the rows' float16 copies
    with cupy.cuda.using_allocator(pool.malloc):
        result = backend.fit(X, 400, init=X[:400], max_iter=4)
    assert bool((result.labels == expected.labels).all())
    assert bool((result.centers == expected.centers).all())


@pytest.mark.quick_to_interpret
@only(*TRITON)
@pytest.mark.parametrize(("d", "weighted"), [(64, False), (50, True)])
def test_moving_rows_in_runs(backend, monkeypatch, d, weighted):
    monkeypatch.setattr(f"{CUDA}.budget.RUNS_FROM_VALUES", 0)
    X, weights, start = batch_problem(backend.rows(5001), d, backend.iterations(70), weighted)
    steps = list(itertools.islice(journey(X, start), 2 if backend.interpreted else None))
    assert assert_steps_match(backend, X, weights, start, steps)._search.budget.in_runs


@only(*TRITON)
def test_copies_of_a_center_contest_no_row(backend):
    X = np.repeat(100 * np.eye(8, dtype=np.float32), 16, axis=0)[None]
    X[0, :, 0] += np.arange(128) // 16  # copies are found by their norms
    assigner = assert_steps_match(backend, X, None, X, [X])
    assert host(assigner._search.state["queued"])[0] & 0xFFFFFFFF == 0
