"""The CPU assigner against the generic one, step by step."""

import ml_dtypes
import numpy as np
import pytest

from gpukmeans.data.sources.blocks import make_block
from gpukmeans.kernels import contract
from gpukmeans.kernels.cpu.assign import assigner as assign
from gpukmeans.kernels.cpu.kernels import CpuKernels
from gpukmeans.kernels.generic import GenericKernels
from gpukmeans.kernels.origin import robust_origin

# (d, k): rows in lanes, one group, fine groups, wide groups, several vectors of bounds.
SHAPES = [(1, 5), (3, 40), (24, 9), (30, 7), (40, 100), (9, 333), (2, 700), (33, 530)]


def blobs(n, d, seed=0, batch=1):
    rng = np.random.default_rng(seed)
    means = 4 * rng.standard_normal((batch, 60, d))
    return means[:, rng.integers(60, size=n)] + rng.standard_normal((batch, n, d))


def follow(X, k, weights=None, steps=6, disturb=None, dtype=np.float32):
    """Run Lloyd's algorithm on both kernel sets, comparing all bits. Return the CPU assigner."""
    fused, generic = CpuKernels(), GenericKernels()
    block = make_block(X, weights, fused, robust_origin(X))
    ours, theirs = fused.assigner(block, k), generic.assigner(block, k)
    centers, running = X[:, :k].astype(np.float64).astype(dtype), np.ones(len(X), bool)
    for step in range(steps):
        totals, expected = ours.step(centers), theirs.step(centers)
        np.testing.assert_array_equal(ours.labels, theirs.labels)
        np.testing.assert_array_equal(totals.sums.sum(axis=0), expected.sums[0])
        np.testing.assert_array_equal(totals.moved, expected.moved)
        np.testing.assert_array_equal(ours.costs(centers), theirs.costs(centers))
        once = fused.assigner(block, k)
        once.assign(centers)
        np.testing.assert_array_equal(once.labels, theirs.labels)

        update = fused.updater(block, k)(totals, centers, running)
        reference = generic.updater(block, k)(expected, centers, running)
        np.testing.assert_array_equal(update.centers, reference.centers, strict=True)
        np.testing.assert_array_equal(update.has_empty, reference.has_empty)
        np.testing.assert_equal(vars(update.report()), vars(reference.report()))
        centers = update.centers
        if disturb is not None:
            disturb(step, centers)
    return ours


@pytest.mark.parametrize(("d", "k"), SHAPES)
@pytest.mark.parametrize("data", ["blobs", "ties", "far", "tiny"])
def test_every_step_agrees(d, k, data):
    X = blobs(3001, d)
    if data == "ties":
        X = np.round(X / 4)
    elif data == "far":
        X[:, ::2] += 1e4
    elif data == "tiny":
        X *= 1e-130
    follow(X, k, dtype=np.float64 if data == "tiny" else np.float32)


@pytest.mark.parametrize(("d", "k"), SHAPES)
@pytest.mark.parametrize("distance", [1.0, 1e6, 1e30, 1e130])
def test_centres_may_jump(d, k, distance):
    X = blobs(2900, d).astype(np.float32)

    def disturb(step, centers):
        centers[:, step % k] = X[:, -step] * np.float64(distance if step == 1 else 1)
        centers[:, 1] = X[:, step] if step == 3 else centers[:, 1]
        centers[:, -1] = centers[:, 0]

    follow(X, k, disturb=disturb, dtype=np.float64)


@pytest.mark.parametrize(("d", "k"), [(3, 6), (27, 35)])
@pytest.mark.parametrize(
    "dtype",
    [*"?bBhHiIqQefd", ">f2", ">f4", ">f8", ">i2", ">u4", ">i8", ml_dtypes.bfloat16],
    ids=lambda dtype: str(np.dtype(dtype)),
)
def test_dtypes_and_layouts(dtype, d, k):
    X = blobs(200, d, batch=2) * 4
    X = (X > 0 if dtype == "?" else abs(X) if np.dtype(dtype).kind == "u" else X).astype(dtype)
    repeated = np.broadcast_to(X[:1, :, :1], X.shape)
    for view in (X, np.asfortranarray(X), X[::-1, ::-2, ::-1], repeated):
        follow(view, k, steps=2)


@pytest.mark.parametrize(("n", "d", "k"), [(20, 40, 3), (300, 2, 5), (150, 30, 36)])
def test_many_weighted_problems(n, d, k):
    weights = np.random.default_rng(1).random((100, n)) ** 8
    follow(blobs(n, d, batch=100), k, weights * (weights > 1e-6), steps=4)


@pytest.mark.parametrize(("d", "k"), [(3, 40), (40, 100)])
def test_without_memory_for_bounds_or_separate_sums(d, k, monkeypatch):
    monkeypatch.setattr(contract.Block, "allowance", 0)
    monkeypatch.setattr(assign, "thread_count", lambda cost: 4)
    follow(blobs(30_000, d), k, steps=3)


@pytest.mark.parametrize(("d", "k"), [(3, 40), (40, 256), (2, 1024)])
def test_most_distances_are_skipped(d, k):
    X = blobs(6000, d)
    scored, rechecked = follow(X, k, steps=12).work
    assert scored < 0.4 * 6000 * k
    assert rechecked < 60


def test_a_first_labelling_skips_far_groups():
    X = np.random.default_rng(0).random((1, 50_000, 2))
    block = make_block(X, None, CpuKernels(), robust_origin(X))
    assigner = CpuKernels().assigner(block, 4096)
    assigner.assign(X[:, :4096])
    assert assigner.work[0] - 4096**2 < 0.1 * 50_000 * 4096  # the gaps take k × k


@pytest.mark.parametrize(("d", "k"), [(3, 40), (40, 40), (9, 333), (33, 530)])
@pytest.mark.parametrize("floats", [1, 2, 4, 17])
def test_lent_bounds_spare_a_new_assigner_work_and_change_no_sum(d, k, floats):
    X, fused = blobs(6000, d), CpuKernels()
    block, bounds = make_block(X, None, fused), contract.Bounds(floats)
    reference, centers, labels, sums = fused.assigner(block, k), X[:, :k].copy(), None, 0
    for step in range(40):
        passing, totals = fused.assigner(block, k), reference.step(centers)
        passing.resume(labels, bounds)
        sums, labels = sums + passing.step(centers).sums.sum(axis=0), passing.labels
        np.testing.assert_array_equal(labels, reference.labels)
        np.testing.assert_array_equal(sums, totals.sums.sum(axis=0))
        centers = fused.updater(block, k)(totals, centers, np.ones(1, bool)).centers
        centers[0, 1] *= 1e30 if step == 2 else 1  # which changes the scale
        centers[0, 1] = X[0, -1] if step == 4 else centers[0, 1]
    unbounded = fused.assigner(block, k)
    unbounded.resume(labels)
    unbounded.step(centers)
    if floats > 1 or d == 3:
        assert passing.work[0] - k * (k + 64) < 0.3 * unbounded.work[0]
        kept = (bounds.held.upper, bounds.held.lower)
        assert sum(array.size for array in kept if array is not None) <= 6000 * floats


def with_gaps(X, code, columns=1):
    X = X.copy()
    X[..., :columns][np.random.default_rng(1).random((*X.shape[:2], columns)) < 0.3] = code
    return X


@pytest.mark.parametrize(("d", "k"), [*SHAPES[1:], (600, 40)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("code", "columns"), [(-9999, 1), (999_999_999, 2), (-1e30, 1)])
def test_codes_for_gaps_change_no_label(d, k, dtype, code, columns):
    X = blobs(1500, d, batch=2)
    X[:, ::2] = np.round(X[:, ::2] / 4)  # which makes ties
    follow(with_gaps(X, code, columns).astype(dtype), k, steps=4, dtype=dtype)


@pytest.mark.parametrize(("d", "k"), [(12, 8), (3, 40), (40, 100), (600, 40)])
def test_a_code_for_gaps_leaves_few_rows_in_doubt(d, k):
    X = with_gaps(blobs(6000, d) / 4, -9999).astype(np.float32)
    block = make_block(X, None, CpuKernels(), robust_origin(X))
    assigner = CpuKernels().assigner(block, k)
    assigner.assign(X[:, :k])
    assert assigner.work[1] < 0.05 * 6000


@pytest.mark.parametrize("d", [511, 512, 513, 1030, 5000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_of_several_segments(d, dtype):
    X = np.random.default_rng(0).standard_normal((1, 300, d))
    X[:, ::3, -40:] *= 30  # the longest segment is another for these
    X[:, 1::3] = np.sign(X[:, 1::3])
    follow(X.astype(dtype), 70, steps=3, dtype=dtype)


def test_a_later_assigner_reads_the_copies_as_they_were_made():
    X = with_gaps(blobs(3000, 40), -9999).astype(np.float32)
    block = make_block(X, None, CpuKernels(), robust_origin(X))
    CpuKernels().assigner(block, 100).step(X[:, :100])
    assert len(block.cache["quantized"].direct) == 1
    centers = X[:, X[0, :, 0] > -9999][:, :100]  # these alone would make no column direct
    ours, theirs = (kernels.assigner(block, 100) for kernels in (CpuKernels(), GenericKernels()))
    ours.step(centers)
    theirs.step(centers)
    np.testing.assert_array_equal(ours.labels, theirs.labels)
