"""Rows that do not fit give what they give in memory."""

import itertools
import re
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpukmeans as gk
from gpukmeans.data.sources import local as reading
from tests.support.backends import CPU, GPU, NATIVE, TRITON, host, only
from tests.support.cases import mixture
from tests.support.checks import assert_exact, assert_same_clustering
from tests.support.parts import count_reads
from tests.support.processes import run_python

TIGHT, ROOMY = "160kB", "700kB"  # every part is read for each pass; some parts stay


def shards(folder, X, cuts=(700, 700, 1900)):
    for i, part in enumerate(np.split(X, cuts)):
        np.save(folder / f"shard{i}.npy", part)
    return gk.open_dataset(folder / "shard*.npy")


def options_for(backend):
    device = "cuda" if backend.on_gpu else "cpu"
    return {"device": device, "kernels": "fused" if backend.fused else "generic", "random_state": 0}


@pytest.fixture
def X():
    return mixture(4000, 36, 9).X.astype(np.float16)


@only(*NATIVE)
@pytest.mark.parametrize("limit", [TIGHT, ROOMY, None])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_same_fit_as_in_memory(backend, X, limit, weighted, tmp_path, rng):
    weights = rng.integers(0, 4, len(X)) / 3 if weighted else None
    options = options_for(backend) | {"init": X[:7], "sample_weight": weights, "refine": True}
    limit = "200kB" if limit == TIGHT and weighted else limit

    result = gk.fit(shards(tmp_path, X), 7, memory_limit=limit, **options)

    expected = gk.fit(X, 7, **options)
    assert_exact(result, X, weights)
    assert_same_clustering(result, expected)
    assert [i.moved for i in result.history] == [i.moved for i in expected.history]
    assert_allclose(*([i.inertia for i in r.history] for r in (result, expected)), rtol=1e-9)


@pytest.mark.quick_to_interpret
@only(*TRITON)
def test_the_triton_kernels_resume_from_labels(backend):
    X = mixture(130, 3, 3).X
    options = options_for(backend) | {"init": X[:3], "max_iter": 2}
    result = gk.fit(gk.Dataset.of(X), 3, memory_limit=12_500, **options)
    assert_same_clustering(result, gk.fit(X, 3, **options))


@only(*CPU)
@pytest.mark.parametrize(
    "options",
    [
        *({"init": init} for init in ("k-means++", "k-means||", "random", "farthest")),
        {"metric": "cosine"},
        {"scale": "zscore"},
        {"scale": "minmax", "metric": "cosine"},
        {"stop": "inertia", "n_init": 2},
    ],
    ids=str,
)
def test_options_mean_the_same(backend, X, options, tmp_path):
    options = {"init": "k-means||"} | options | options_for(backend)
    result = gk.fit(shards(tmp_path, X), 7, memory_limit="400kB", **options)
    expected = gk.fit(X, 7, **options)
    assert_array_equal(result.labels, expected.labels)
    assert_allclose(result.centers, expected.centers, rtol=1e-5, atol=1e-6)
    assert_allclose(result.inertia, expected.inertia, rtol=1e-9)


@only("numpy-fused", *GPU)
@pytest.mark.parametrize("empty", ["farthest", "random", "split", "keep"])
def test_empty_clusters_are_refilled_alike(backend, X, empty):
    options = options_for(backend) | {"init": X[[0, 0, 0, 1, 2]], "empty": empty, "max_iter": 6}
    assert_same_clustering(gk.fit(X, 5, memory_limit="120kB", **options), gk.fit(X, 5, **options))


@pytest.mark.parametrize("seed", range(6))
def test_a_split_has_the_same_bits_in_blocks(seed):
    X = np.random.default_rng(seed).normal(size=(4000, 5))
    options = {"init": X[[0, 0, 0, 1]], "empty": "split", "max_iter": 1, "random_state": seed}
    streamed = gk.fit(X, 4, memory_limit="60kB", **options)
    assert_array_equal(streamed.centers, gk.fit(X, 4, **options).centers)


def test_seeding_without_room_for_costs_draws_the_same_rows():
    X = mixture(20_000, 2, 8).X
    options = {"init": "k-means||", "max_iter": 1, "random_state": 1}
    assert_same_clustering(gk.fit(X, 8, memory_limit="200kB", **options), gk.fit(X, 8, **options))


def test_seeds_come_from_every_shard(tmp_path, rng):
    X = np.repeat(np.arange(8.0) * 50, 500)[:, None] + rng.normal(size=(4000, 20))
    dataset = shards(tmp_path, X, np.arange(500, 4000, 500))
    result = gk.fit(dataset, 8, init="k-means||", memory_limit=TIGHT, random_state=0)
    assert result.sizes.tolist() == [500] * 8


def test_a_tight_limit_reads_small_blocks_and_a_roomy_one_keeps_some(X, tmp_path, monkeypatch):
    dataset, spans, rows_read = shards(tmp_path, X), count_reads(monkeypatch), {}
    for limit in (TIGHT, ROOMY):
        spans.clear()
        assert gk.fit(dataset, 7, init=X[:7], max_iter=4, tol=0, memory_limit=limit).n_iter == 4
        rows_read[limit] = sum(stop - start for start, stop in spans)
    assert rows_read[TIGHT] == 8 * len(X)  # survey, five assignments, inertia and labels
    assert rows_read[ROOMY] < rows_read[TIGHT]


def test_a_memory_map_and_array_stores(X, tmp_path):
    import h5py
    import zarr

    np.save(tmp_path / "X.npy", X)
    stored = zarr.create_array(tmp_path / "X.zarr", data=X, chunks=(1000, 36))
    expected = gk.fit(X, 5, init=X[:5], max_iter=2)
    with h5py.File(tmp_path / "X.h5", "w") as file:
        kinds = [np.load(tmp_path / "X.npy", "r"), stored, file.create_dataset("X", data=X)]
        for rows, limit in itertools.product(kinds, ("400kB", None)):
            result = gk.fit(rows, 5, init=X[:5], max_iter=2, memory_limit=limit)
            assert_same_clustering(result, expected)
            assert_array_equal(result.predict(rows), expected.labels)


def test_queries_take_a_dataset(X, tmp_path):
    dataset = shards(tmp_path, X)
    model = gk.fit(dataset, 5, max_iter=2, memory_limit=TIGHT, random_state=0)
    assert_allclose(model.transform(dataset), model.transform(X), rtol=1e-6)
    assert_array_equal(model.nearest(dataset, 2)[0], model.nearest(X, 2)[0])

    written = model.predict(dataset, out=tmp_path / "labels.npy")

    assert_array_equal(written, model.labels, strict=True)
    assert_array_equal(np.load(tmp_path / "labels.npy"), model.labels, strict=True)


@only(*NATIVE)
def test_a_batch_of_labels_is_written_too(backend, tmp_path, rng):
    X = backend.put(rng.normal(size=(3, 50, 2)))
    model = backend.fit(X, 4)
    assert_array_equal(model.predict(X, out=tmp_path / "labels.npy"), host(model.labels))


def test_ctrl_c_is_not_lost_while_the_reader_stops(X, tmp_path, monkeypatch):
    class Interrupted(reading.ThreadPoolExecutor):
        def __exit__(self, *error):
            super().__exit__(*error)
            raise KeyboardInterrupt

    dataset = shards(tmp_path, X)
    model = gk.fit(dataset, 3, max_iter=1, memory_limit=TIGHT)
    monkeypatch.setattr(reading, "ThreadPoolExecutor", Interrupted)
    with pytest.raises(KeyboardInterrupt):
        gk.fit(dataset, 3, max_iter=1, memory_limit=TIGHT)
    with pytest.raises(KeyboardInterrupt):
        model.predict(dataset)


def test_labels_replace_labels_but_never_rows(X, tmp_path):
    dataset, shard = shards(tmp_path, X), tmp_path / "shard0.npy"
    model = gk.fit(X, 3, max_iter=1)
    for rows in (dataset, np.load(shard, mmap_mode="r"), np.load(shard)):
        with pytest.raises(FileExistsError, match="holds rows like X's"):
            model.predict(rows, out=shard)
        assert len(model.predict(rows, out=tmp_path / "labels.npy")) == len(rows)
    assert_array_equal(np.load(shard), X[:700])


def test_a_failed_prediction_leaves_the_earlier_labels(X, tmp_path):
    model, out = gk.fit(X, 3, max_iter=1, memory_limit=TIGHT), tmp_path / "out" / "labels.npy"
    out.parent.mkdir()
    model.predict(X, out=out)
    X[-1, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.predict(shards(tmp_path, X), out=out)
    assert_array_equal(np.load(out), model.labels)
    assert list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize("limit", [TIGHT, None])
@pytest.mark.parametrize("scale", [None, "zscore"])
@pytest.mark.parametrize("row", [0, 2500])
def test_a_nan_names_its_file_and_row(X, tmp_path, limit, scale, row):
    X[row, 3] = np.nan
    place = r"row 600 of \S*shard3.npy" if row else r"row 0 of \S*shard0.npy"
    with pytest.raises(ValueError, match=f"NaN at {place}, column 3"):
        gk.fit(shards(tmp_path, X), 3, memory_limit=limit, scale=scale)


@pytest.mark.parametrize("batched", [False, True])
def test_too_small_a_limit_says_what_is_needed(X, batched):
    X = X[None] if batched else X
    with pytest.raises(ValueError, match="memory_limit of 10kB is too small") as refusal:
        gk.fit(X, 5, memory_limit="10kB")
    enough = re.search(r"memory_limit='(.+)'", str(refusal.value))[1]
    assert np.all(gk.fit(X, 5, memory_limit=enough, max_iter=1, init="random").n_iter == 1)


@pytest.mark.parametrize("limit", ["lots", -1, "2 GB x", True, float("nan"), ""])
def test_a_limit_must_be_a_size(limit):
    with pytest.raises(ValueError, match="is not a size"):
        gk.fit([[0.0], [1.0]], 1, memory_limit=limit)


def test_an_answer_too_large_for_memory_is_refused():
    model = gk.fit(np.arange(5000.0)[:, None], 5000, init=np.arange(5000.0)[:, None])
    with pytest.raises(MemoryError, match=r"would take 400TB.*slice"):
        model.transform(np.broadcast_to(1.0, (10**10, 1)))
    with pytest.raises(MemoryError, match=r"would take 400TB.*out="):
        model.predict(np.broadcast_to(1.0, (10**14, 1)))


@pytest.mark.parametrize(
    ("shape", "k", "cause"),
    [((10**14, 1), 2, "labels.*400TB"), ((10**7, 10**6), 10**7, "centres.*240TB")],
)
def test_a_fit_too_large_for_memory_is_refused(shape, k, cause):
    with pytest.raises(MemoryError, match=cause):
        gk.fit(np.broadcast_to(1.0, shape), k)


@pytest.mark.parametrize(("metric", "limit"), [("euclidean", 46e6), ("cosine", 62e6)])
def test_what_is_kept_for_each_row_stays_within_the_limit(metric, limit, tmp_path, rng):
    X = rng.random((2_000_000, 2), "f4") + 1
    weights, dataset = X[:, 0].copy(), shards(tmp_path, X)
    options = {"metric": metric, "init": "random", "max_iter": 1, "kernels": "fused"}
    gk.fit(X[:99], 2, sample_weight=weights[:99], **options)  # compiling is not working memory
    tracemalloc.start()
    try:
        gk.fit(dataset, 2, sample_weight=weights, memory_limit=int(limit), **options)
        assert tracemalloc.get_traced_memory()[1] <= limit
    finally:
        tracemalloc.stop()


@pytest.mark.large
def test_the_resident_size_follows_the_limit(tmp_path, rng):
    for i in range(8):
        np.save(tmp_path / f"{i}.npy", rng.standard_normal((500_000, 128), "f4").astype("f2"))
    script = f"""
        import gpukmeans as gk
        gk.fit(gk.open_dataset({str(tmp_path)!r}), 16, max_iter=3, memory_limit="200MB")
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """
    assert int(run_python(script)) < 550_000  # kB, with the compiler's own memory
