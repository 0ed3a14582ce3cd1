import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukmeans as gk
from tests.support import oracle
from tests.support.backends import COMPILED, host, only
from tests.support.ordered import sorted_blobs


@pytest.fixture(name="X")
def blobs(rng):
    return rng.permutation(sorted_blobs(1, [200, 100, 150, 50], 3))


def fed(stream, X, size):
    for start in range(0, len(X), size):
        stream.update(X[start : min(start + size, X.shape[0]), :])
    return stream


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@only(*COMPILED)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_centres_are_running_means(backend, X, rng, metric):
    view = unit if metric == "cosine" else np.copy
    centers, sums, counts, sizes, inertia = view(X[:4]), 0.0, 0.0, 0, 0.0
    kernels = "fused" if backend.fused else "generic"
    stream = gk.MiniBatch(4, init=X[:4], metric=metric, kernels=kernels)
    for block in np.split(X, 5):
        weights = rng.random(100) * 10 ** rng.uniform(-1, 1)
        assert stream.update(backend.put(block), backend.put(weights)) is stream
        labels = oracle.nearest(view(block), centers)
        inertia += oracle.inertia(view(block), centers, labels, weights)
        more = oracle.sums(view(block), labels, 4, weights)
        sums, counts, sizes = sums + more[0], counts + more[1], sizes + np.bincount(labels, None, 4)
        centers = view(sums / counts[:, None])
        assert_allclose(host(stream.centers), centers, rtol=1e-9)
    model = stream.clustering()
    assert type(model.centers) is type(backend.put(X))
    assert_array_equal(host(model.sizes), sizes)
    assert_allclose(model.inertia, inertia / (2 if metric == "cosine" else 1))
    assert_array_equal(host(stream.predict(backend.put(X))), oracle.nearest(view(X), centers))
    assert stream.n_steps == model.n_iter == 5


@pytest.mark.parametrize("size", [1, 3, 100])
def test_blocks_of_any_size_find_the_clusters(X, size):
    X = X[:200]
    stream = fed(gk.MiniBatch(4, random_state=0), X, size)
    assert stream.clustering().sizes.sum() == len(X)
    found = oracle.inertia(X, stream.centers, stream.predict(X))
    assert found < 1.05 * gk.fit(X, 4, random_state=0).inertia


def test_held_rows_count_once_a_large_block_comes(X):
    stream = gk.MiniBatch(4, random_state=0).update(X[:2]).update(X[:0])
    with pytest.raises(ValueError, match="2 rows have come"):
        stream.predict(X)
    assert stream.update(X[2:]).clustering().sizes.sum() == len(X)
    assert stream.n_steps == 2


@only(*COMPILED)
def test_clusters_that_come_late_get_centres(backend):
    X = sorted_blobs(0, [300] * 5, 8)
    stream = gk.MiniBatch(5, random_state=0)
    for block in np.split(X, 15):
        stream.update(backend.put(block))
    assert_array_equal(host(stream.clustering().sizes), [300] * 5)
    means = X.reshape(5, 300, 8).mean(axis=1)
    assert_allclose(np.sort(host(stream.centers), axis=0), np.sort(means, axis=0))


def test_light_centres_are_reassigned():
    rows = np.r_[np.zeros((99, 1)), [[50.0]]] + np.linspace(0, 1, 100)[:, None]
    for ratio, stays in [(0.001, True), (0.1, False)]:
        stream = gk.MiniBatch(2, init=[[0.0], [50.0]], reassignment_ratio=ratio, random_state=0)
        assert (stream.update(rows).centers[1, 0] == 51) == stays


@pytest.mark.parametrize("first", [0, 2, 100])
def test_a_bad_block_and_a_pickle_change_nothing(X, first):
    def run(disturb):
        stream = gk.MiniBatch(4, random_state=0, reassignment_ratio=0.3).update(X[:first])
        return fed(disturb(stream), X[first:], 50).clustering()

    def disturb(stream):
        bad = [(X * np.nan, None), (X[:1] * np.inf, None), (X, -X[:, 0]), (X[None], None)]
        for block, weights in bad + [(X[:, :2], None)] * (first > 0):
            with pytest.raises(ValueError, match=r"NaN|inf|negative|3-D|columns"):
                stream.update(block, weights)
        return pickle.loads(pickle.dumps(stream))

    plain, disturbed = run(lambda stream: stream), run(disturb)
    for name in ("centers", "sizes", "inertia", "n_iter"):
        assert_array_equal(getattr(plain, name), getattr(disturbed, name))


def test_the_model_is_a_snapshot_that_can_be_saved(X, tmp_path):
    stream = gk.MiniBatch(4, random_state=0).update(X[:100].astype(np.float32))
    model = stream.clustering()
    model.save(tmp_path / "model")
    stream.update(X[100:])
    loaded = gk.load(tmp_path / "model")
    assert loaded.labels is None
    assert loaded.centers.dtype == np.float32
    assert_array_equal(loaded.centers, model.centers)
    assert not np.array_equal(stream.centers, model.centers)


def test_counts_let_a_stream_go_on_from_a_fit():
    stream = gk.MiniBatch(2, init=[[0.0], [10.0]], counts=[3, 1]).update([[4.0], [12.0]])
    assert stream.centers.tolist() == [[1.0], [11.0]]
    assert stream.clustering().sizes.tolist() == [4, 2]


@pytest.mark.parametrize(
    "options",
    [
        {"counts": [1, 1]},
        {"counts": [1, -1], "init": [[0], [1]]},
        {"metric": "manhattan"},
        {"device": "tpu"},
        {"init": "best"},
    ],
)
def test_a_bad_argument_is_refused_at_once(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        gk.MiniBatch(2, **options)
