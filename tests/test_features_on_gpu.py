"""Every feature gives on a GPU what it gives on the CPU, with either kernel set and any rows."""

import contextlib

import numpy as np
import pytest

import gpukmeans as gk
from gpukmeans.backend.devices import gpu_problem
from gpukmeans.cli import main
from tests.support.backends import SIMULATED, host
from tests.support.tables import with_gaps

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("gpu_kernels")]

METRICS = ("euclidean", "cosine", "manhattan", "chebyshev")
N, D, K = (120, 9, 5) if SIMULATED else (3000, 19, 5)
SEEDED = {"random_state": 0}


@pytest.fixture
def X(rng):
    centers = 30 * rng.standard_normal((K, D))
    return (centers[np.arange(N) % K] + rng.standard_normal((N, D))).astype(np.float32)


@pytest.fixture
def weights(rng):
    return rng.integers(0, 4, N).astype(np.float64)


@pytest.fixture(params=["numpy", "cupy", "cupy on another GPU"])
def both(request):
    """Return a function that checks `call(put, device)` against the CPU."""
    import cupy

    library, _, elsewhere = request.param.partition(" ")
    if elsewhere and gpu_problem(1):
        pytest.skip("needs two GPUs")

    def on_gpu(array):
        with cupy.cuda.Device(1 if elsewhere else 0):
            return cupy.asarray(array)

    def check(call):
        found = call(on_gpu if library == "cupy" else np.asarray, "cuda")
        assert_same(found, call(np.asarray, "cpu"), library)

    return check


def assert_same(found, expected, library="numpy"):
    if isinstance(expected, gk.Clustering):
        assert found.inertia == pytest.approx(expected.inertia, rel=1e-4)
        found, expected = ((r.centers, r.labels) for r in (found, expected))
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, library)
        return
    if isinstance(expected, np.ndarray):
        assert type(found).__module__.partition(".")[0] == library
    np.testing.assert_allclose(host(found), expected, rtol=1e-4, atol=1e-4)


def fitting(fit, X, k=K, **options):
    """Return the call that fits, with its arrays in the library under test."""

    def call(put, device):
        given = {name: put(v) if isinstance(v, np.ndarray) else v for name, v in options.items()}
        return fit(put(X), k, device=device, **SEEDED, **given)

    return call


def batched(fit):
    """Return the option that gives mini-batches one size on every device."""
    return {"batch_size": N // 4} if fit is gk.fit_minibatch else {}


def tight(X):
    """Return a `memory_limit` under which X is streamed in several blocks."""
    return X.nbytes // 2 + (30_000 if SIMULATED else 40_000)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("weighted", [False, True])
def test_metrics_and_queries(both, X, weights, metric, weighted):
    def call(put, device):
        extra = {"sample_weight": weights} if weighted else {}
        result = fitting(gk.fit, X, metric=metric, init=X[:K], **extra)(put, device)
        rows = put(X[:50])
        return result, result.predict(rows), result.transform(rows), *result.nearest(rows, 2)

    both(call)


@pytest.mark.parametrize("scale", ["zscore", "minmax", "robust", "power"])
@pytest.mark.parametrize("weighted", [False, True])
def test_scales(both, X, weights, scale, weighted):
    extra = {"sample_weight": weights} if weighted else {}
    both(fitting(gk.fit, X, scale=scale, init=X[:K], **extra))


@pytest.mark.parametrize(
    ("missing", "scale"), [("skip", "robust"), ("mean", "power"), ("partial", "zscore")]
)
def test_gaps(both, X, weights, missing, scale):
    gappy = with_gaps(X, 0.05)

    def call(put, device):
        options = {"missing": missing, "scale": scale, "sample_weight": weights}
        result = fitting(gk.fit, gappy, init=X[:K], **options)(put, device)
        rows = put(gappy[:50])
        return result, result.predict(rows), result.transform(rows), *result.nearest(rows, 2)

    both(call)


@pytest.mark.parametrize("form", ["weighted batch", "streamed"])
def test_trimming(both, X, weights, form):
    X[3, 0] = 1e5
    if form == "weighted batch":
        options = {"init": X[5:10], "sample_weight": weights.reshape(2, -1), "scale": "zscore"}
        both(fitting(gk.fit, X.reshape(2, -1, D), trim=0.05, **options))
    else:
        both(fitting(gk.fit, X, trim=0.05, init=X[5:10], memory_limit=tight(X)))


def test_gaps_beside_a_vast_outlier(both, X):
    gappy = with_gaps(X[:60], 0.1)
    X[0, 0] = gappy[0, 0] = 1e12
    both(fitting(gk.fit, gappy, init=X[:K], missing="partial", max_iter=2))


def test_choosing_k_with_gaps_and_outliers(X):
    X[3, 0] = 1e5
    options = {"missing": "partial", "trim": 0.02, "device": "cuda", **SEEDED}
    assert gk.choose_k(with_gaps(X, 0.1), [2, K], **options).best_k == K


def test_categories(X):
    frame = pytest.importorskip("pandas").DataFrame({"x": X[:, 0], "c": np.arange(N) % K})
    frame = frame.astype({"c": "category"})
    found, expected = (gk.fit(frame, K, init=frame[:K], device=on) for on in ("cuda", "cpu"))
    assert_same((found, found.predict(frame)), (expected, expected.labels))


@pytest.mark.parametrize("metric", METRICS)
def test_refinement_mends_a_poor_start(both, X, metric):
    both(fitting(gk.fit, X, metric=metric, init=X[[0, K, 2 * K, 1, 2]], refine=True))


@pytest.mark.parametrize("k", [1, K])
@pytest.mark.parametrize("init", ["auto", "k-means||", "hierarchical", "random", "farthest"])
def test_seedings(both, X, init, k):
    both(fitting(gk.fit, X, k, init=init, n_init=2))


@pytest.mark.parametrize("empty", ["farthest", "random", "split", "keep"])
def test_empty_clusters(both, X, empty):
    both(fitting(gk.fit, X, init=X[[0, 0, 1, 2, 3]], empty=empty, stop="inertia"))


@pytest.mark.parametrize("metric", METRICS)
def test_batches(both, X, metric):
    batch = X.reshape(2, -1, D)
    both(fitting(gk.fit, batch, metric=metric, scale="robust", init=batch[:, :K], refine=True))


def test_rounding_moves_no_centre_along_a_flat_cost(both, rng):
    centers = 30 * rng.standard_normal((K, 9))
    rows = (centers[np.arange(120) % K] + rng.standard_normal((120, 9))).astype(np.float32)
    rows = rows.reshape(2, 60, 9)
    both(fitting(gk.fit, rows, metric="chebyshev", scale="robust", init=rows[:, :K]))


@pytest.mark.parametrize("metric", METRICS[:2])
@pytest.mark.parametrize("init", ["auto", "k-means++", "farthest"])
def test_streaming(both, X, weights, metric, init):
    options = {"metric": metric, "init": init, "scale": "zscore", "sample_weight": weights}
    both(fitting(gk.fit, X, memory_limit=tight(X), **options))


@pytest.mark.parametrize("fit", [gk.fit, gk.fit_minibatch, gk.fit_bfr])
@pytest.mark.parametrize("own_stream", [False, True])
def test_datasets(X, tmp_path, fit, own_stream):
    import cupy

    np.save(tmp_path / "rows.npy", X)
    rows = gk.open_dataset(tmp_path / "rows.npy")
    options = SEEDED | {"memory_limit": "5MB" if fit is gk.fit_bfr else tight(X)}
    options |= batched(fit)
    with cupy.cuda.Stream(non_blocking=True) if own_stream else contextlib.nullcontext():
        found = fit(rows, K, device="cuda", **options)
        labels = found.predict(rows)
    assert_same((found, labels), (expected := fit(rows, K, **options), expected.labels))


def test_dask(both, X):
    da = pytest.importorskip("dask.array")

    def call(put, device):
        rows = da.from_array(put(X), (N // 3, D), asarray=False)
        result = gk.fit(rows, K, device=device, scale="zscore", **SEEDED)
        return put(host(result.centers)), put(result.labels.compute()), result.inertia

    both(call)


def test_checkpoints_and_model_files(both, X, tmp_path):
    def call(put, device):
        def stop(_):
            raise KeyboardInterrupt

        options = {"init": X[[0, K, 2 * K, 1, 2]], "checkpoint": tmp_path / f"{device}.state"}
        with pytest.raises(KeyboardInterrupt):
            fitting(gk.fit, X, callback=stop, **options)(put, device)
        result = fitting(gk.fit, X, **options)(put, device)
        result.save(tmp_path / "model.npz")
        return result, gk.load(tmp_path / "model.npz").predict(put(X))

    both(call)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("sampled", [False, True])
def test_medoids(both, X, weights, metric, sampled):
    extra = {"sample_size": N // 4, "sample_weight": weights} if sampled else {}
    both(fitting(gk.fit_medoids, X, metric=metric, **extra))


@pytest.mark.parametrize(
    "fit", [gk.fit_bisecting, gk.fit_hierarchical, gk.fit_minibatch, gk.fit_bfr]
)
@pytest.mark.parametrize("plain", [True, False])
def test_other_fits(both, X, weights, fit, plain):
    extra = {} if plain else {"metric": "cosine", "scale": "zscore", "sample_weight": weights}
    if fit is gk.fit_bfr:
        extra.pop("metric", None)
    both(fitting(fit, X, **extra, **batched(fit)))


@pytest.mark.parametrize("weighted", [False, True])
def test_scores(both, X, weights, weighted):
    def call(put, device):
        given = put(X), put(np.arange(N) % K)
        options = {"device": device, "sample_weight": put(weights) if weighted else None}
        return (
            *(gk.silhouette_samples(*given, metric=metric, **options) for metric in METRICS),
            gk.silhouette_score(*given, sample_size=N // 2, **SEEDED, **options),
            gk.davies_bouldin_score(*given, scale="zscore", **options),
            gk.calinski_harabasz_score(*given, **options),
        )

    both(call)


def test_choose_k(both, X):
    both(lambda put, device: gk.choose_k(put(X), [1, 2, K], device=device, **SEEDED).best)


@pytest.mark.parametrize("fit", [gk.fit, gk.fit_bisecting, gk.fit_minibatch])
@pytest.mark.parametrize("metric", METRICS[:2])
def test_sparse_rows(both, X, fit, metric):
    from cupyx.scipy.sparse import csr_matrix
    from scipy import sparse

    def call(put, device):
        rows = sparse.csr_matrix(np.where(np.abs(X) > 10, X, 0))
        if put is not np.asarray:
            parts = tuple(map(put, (rows.data, rows.indices, rows.indptr)))
            with parts[0].device:
                rows = csr_matrix(parts, shape=rows.shape)
        result = fit(rows, K, device=device, metric=metric, **SEEDED, **batched(fit))
        return result, result.transform(rows), *result.nearest(rows, 2)

    both(call)


@pytest.mark.parametrize("name", ["KMeans", "MiniBatchKMeans", "BisectingKMeans", "KMedoids"])
def test_estimators(both, X, name):
    pytest.importorskip("sklearn")

    def call(put, device):
        extra = batched(gk.fit_minibatch) if name == "MiniBatchKMeans" else {}
        model = getattr(gk, name)(K, device=device, **SEEDED, **extra).fit(put(X))
        if hasattr(model, "partial_fit"):
            model.partial_fit(put(X))
        rows = put(X[:50])
        return model.cluster_centers_, model.predict(rows), model.transform(rows), model.score(rows)

    both(call)


def test_quantize(both, X):
    pytest.importorskip("PIL")
    image = (X[:, :3] + 128).clip(0, 255).astype(np.uint8).reshape(10, -1, 3)

    def call(put, device):
        result = gk.quantize(put(image), K, device=device, **SEEDED)
        return put(host(result.palette)[host(result.indices)])

    both(call)


def test_command(X, tmp_path, capsys):
    np.save(tmp_path / "rows.npy", X)
    for device in ("cpu", "cuda"):
        arguments = ["fit", tmp_path / "rows.npy", "-k", K, "--device", device, "--seed", 0]
        assert main([*map(str, arguments), "-o", str(tmp_path / f"{device}.npy")]) == 0
    assert_same(np.load(tmp_path / "cuda.npy"), np.load(tmp_path / "cpu.npy"))
    assert main(["info"]) == 0
    assert "cuda:0" in capsys.readouterr().out


@pytest.mark.parametrize("fit", [gk.fit, gk.fit_bisecting, gk.fit_medoids])
def test_places(both, X, fit):
    places = np.stack([X[:, 0].clip(-90, 90), 3 * X[:, 1]], axis=1).astype(np.float64)

    def call(put, device):
        result, rows = fitting(fit, places, metric="haversine")(put, device), put(places)
        widths = gk.silhouette_samples(rows, result.labels, metric="haversine", device=device)
        spreads = result.profile(rows)["x1_spread"].tolist()
        return result, result.transform(rows), *result.nearest(rows, 2), widths, spreads

    both(call)


@pytest.mark.parametrize("sparse", [False, True])
def test_zero_rows_under_cosine(both, X, sparse):
    X[::7] = 0

    def call(put, device):
        rows = put(X)
        if sparse:
            name = "scipy.sparse" if isinstance(rows, np.ndarray) else "cupyx.scipy.sparse"
            rows = pytest.importorskip(name).csr_matrix(rows)
        options = {"metric": "cosine", "device": device}
        result = gk.fit(rows, K, init=X[1 : K + 1], **options)
        widths = gk.silhouette_samples(rows, result.labels, **options)
        return result, result.transform(rows), *result.nearest(rows, 2), widths

    both(call)


def test_precomputed_distances(both, X):
    distances = np.abs(X[:, None] - X).sum(axis=2)

    def call(put, device):
        rows, options = put(distances), {"metric": "precomputed", "device": device}
        result = gk.fit_medoids(rows, K, **options, **SEEDED)
        widths = gk.silhouette_samples(rows, result.labels, **options)
        return result, result.transform(rows[:9]), *result.nearest(rows[:9], 2), widths

    both(call)


@pytest.mark.parametrize("fit", [gk.fit_bisecting, gk.fit_medoids])
def test_datasets_that_are_loaded(X, fit, tmp_path):
    np.save(tmp_path / "x.npy", X)
    rows = gk.open_dataset(tmp_path / "x.npy")
    assert_same(fit(rows, K, device="cuda", **SEEDED), fit(X, K, **SEEDED))


def test_one_column_is_solved_exactly(both, X, weights):
    both(fitting(gk.fit, X[:, :1], 9, sample_weight=weights, scale="zscore"))
    both(fitting(gk.fit, X.T[..., None], 4))
    assert gk.fit(X[:, :1], 9, device="cuda").breaks.shape == (8,)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_runs_learn_from_each_other(both, X, metric):
    def init(rows, k, random_state):
        return rows[random_state.permutation(N)[:k]]

    both(fitting(gk.fit, X, init=init, n_init=2, metric=metric))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_size_limits(both, X, weights, metric, weighted):
    given = {"sample_weight": weights} if weighted else {}
    fit = fitting(gk.fit_balanced, X[np.arange(N) % (N - 3)], K + 1, metric=metric, **given)

    def call(put, device):
        model = fit(put, device)
        return model, model.predict(put(X[::2] + 1)), *model.nearest(put(X[::2] + 1), 2)

    both(call)


def test_profiles_and_exemplars(both, X, weights):
    def call(put, device):
        result = fitting(gk.fit, X, init=X[:K], scale="zscore")(put, device)
        table = result.profile(put(X), sample_weight=put(weights))
        figures = [table[name].tolist() for name in ("weight_share", "x1_median", "x2_mean")]
        return *result.exemplars(put(X), 4), figures

    both(call)


def test_sparse_rows_made_dense(X):
    import cupy
    from cupyx.scipy.sparse import csr_matrix

    for options in ({"metric": "manhattan"}, {"scale": "zscore"}):
        model = gk.fit(csr_matrix(cupy.asarray(X)), K, init=X[:K], **options)
        assert_same(model, gk.fit(X, K, init=X[:K], **options), "cupy")


def test_drift_and_a_cloud_without_clusters(both, X, rng):
    cloud = rng.standard_normal((N, 40), np.float32)

    def call(put, device):
        result = fitting(gk.fit, X, init=X[:K])(put, device)
        with pytest.warns(gk.DriftWarning):
            labels = result.predict(put(100 * X))
        found = [gk.choose_k(put(rows), [K], device=device, **SEEDED) for rows in (X, cloud)]
        assert [selection.shows_clusters for selection in found] == [True, False]
        return labels

    both(call)
