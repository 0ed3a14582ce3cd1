"""The CPU's greedy k-means++ against the generic one."""

import numpy as np
import pytest

from gpukmeans.data.sources.blocks import make_block
from gpukmeans.kernels.cpu import seeding as seeds
from gpukmeans.kernels.cpu.kernels import CpuKernels
from gpukmeans.kernels.generic import GenericKernels
from gpukmeans.kernels.origin import robust_origin


def choose(kernels, X, k, trials, weights=None):
    block = make_block(X, weights, kernels, robust_origin(X))
    uniforms = np.random.default_rng(1).random((k - 1, len(X), trials))
    return kernels.greedy_seeds(block, np.full(len(X), 3), uniforms, lambda: None)


@pytest.mark.parametrize(("d", "trials"), [(2, 3), (19, 8), (8, 11)])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("split", [False, True])
def test_skipping_rows_changes_no_seed(d, trials, weighted, split, monkeypatch):
    if split:
        monkeypatch.setattr(seeds, "LONGEST_CALL", 1)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2, 1700, d)) + 9 * rng.integers(3, size=(2, 1700, 1))
    weights = rng.random((2, 1700)) if weighted else None
    ours, theirs = (choose(k, X, 25, trials, weights) for k in (CpuKernels(), GenericKernels()))
    np.testing.assert_array_equal(ours, theirs)


def test_with_nothing_left_to_draw_the_first_seed_repeats():
    X = (np.arange(1200) % 3 * 0.1).reshape(1, -1, 1)
    chosen = choose(CpuKernels(), X, 5, 3)[0]
    assert sorted(chosen[:3] % 3) == [0, 1, 2]
    assert chosen[3:].tolist() == [3, 3]


@pytest.mark.parametrize("data", ["pairs", "far groups", "copies"])
def test_ties_and_cancellation_change_no_seed(data, rng):
    X = {
        "pairs": np.repeat(rng.normal(size=(30, 3)) * 50, 2, axis=0) + rng.normal(size=(60, 3)),
        "far groups": rng.normal(size=(60, 3)) + 1e9 * rng.integers(3, size=(60, 1)),
        "copies": rng.normal(size=(9, 3))[rng.integers(9, size=60)],
    }[data][None]
    ours, theirs = (choose(kernels, X, 40, 5) for kernels in (CpuKernels(), GenericKernels()))
    np.testing.assert_array_equal(ours, theirs)
