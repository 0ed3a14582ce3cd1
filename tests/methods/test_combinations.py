"""Options that are drawn at random, held to a naive reading of the model's file."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse, stats

import gpukmeans as gk
from tests.support.backends import host

CASES = 120
EARTH = 6371.0088
FUNCTIONS = ["fit"] * 4 + ["fit_balanced", "fit_hierarchical", "fit_bisecting", "fit_minibatch"]


def draw_options(pick):
    """Return a function's name, and options that have a meaning together."""
    function = pick(FUNCTIONS)
    metric = pick(["euclidean"] * 4 + ["cosine", "haversine"])
    scales = {"euclidean": ["zscore", "minmax", "robust", "power"], "cosine": ["zscore"]}
    gaps = ["error", "skip"] + ["mean"] * (metric != "haversine")
    gaps += ["partial"] * (function == "fit" and metric == "euclidean")
    options = {"metric": metric, "scale": pick([None, *scales.get(metric, [])])}
    options["missing"] = pick(gaps)
    if function == "fit":
        options |= {"trim": pick([0.0, 0.0, 0.01, 0.2]), "n_init": pick([1, 1, 3])}
        options |= {
            "init": pick(["auto", "auto", "random", "k-means||", "hierarchical"]),
            "stop": "labels",
        }
    if function in ("fit_hierarchical", "fit_bisecting"):
        options["strategy"] = pick(["inertia", "size"])
    return function, options


def draw_rows(rng, pick, options, n):
    d = 2 if options["metric"] == "haversine" else pick([1, 2, 5, 40])
    d = max(d, 2 * (options["metric"] == "cosine" or options["missing"] == "partial"))
    X = 4 * rng.normal(size=(6, d))[rng.integers(6, size=n)] + rng.normal(size=(n, d))
    if options["metric"] != "haversine":
        X[:, 0] = pick([X[:, 0], np.exp(X[:, 0] / 3), X[:, 0] + 1e4])
    if options["missing"] != "error":
        gaps = rng.random(X.shape) < 0.15 / d
        gaps[:, 0] &= options["metric"] != "cosine"  # a row of means may have no direction
        X[gaps] = np.nan
    return X.astype(pick(["float32", "float64"]))


def as_kind(kind, X, rng, folder):
    """Return X as users would pass it, and the plain rows that it stands for."""
    if kind == "frame":
        values = rng.integers(3, size=len(X))
        frame = pd.DataFrame(X).add_prefix("x")
        frame["kind"] = pd.Categorical.from_codes(values, ["a", "b", "c"])
        return frame, np.hstack([X, np.eye(3)[values]])
    if kind == "files":
        for i, shard in enumerate(np.array_split(X, 3)):
            np.save(folder / f"{i}.npy", shard)
        return gk.open_dataset(f"{folder}/*.npy"), X
    if kind == "dask":
        return pytest.importorskip("dask.array").from_array(X, chunks=(len(X) // 3, -1)), X
    return sparse.csr_array(X) if kind == "sparse" else X, X


def measured(rows, saved):
    """Return rows as the file says that they are measured. A gap that stays is NaN."""
    rows = rows.astype(np.float64)
    if saved.get("gaps") == "mean":
        rows = np.where(np.isnan(rows), saved["fill"], rows)
    if "powers" in saved:
        rows = np.transpose([*map(stats.yeojohnson, rows.T, saved["powers"])])
    if "offset" in saved:
        rows = (rows - saved["offset"]) / saved["spread"]
    if saved["metric"] == "haversine":
        lat, lon = np.radians(rows.T)
        return EARTH * np.transpose(
            [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
        )
    if saved["metric"] == "cosine":
        return rows / np.linalg.norm(rows, axis=1, keepdims=True) / np.sqrt(2)
    return rows


def check_case(seed, folder, n=None, **settings):
    rng = np.random.default_rng(seed)

    def pick(choices):
        return choices[rng.integers(len(choices))]

    function, options = draw_options(pick)
    n, k = n or pick([60, 300, 1500]), pick([1, 2, 3, 7, 20])
    kinds = ["array", "files", "dask", "sparse"] + ["frame"] * (options["metric"] != "haversine")
    if options.get("init") == "hierarchical":
        kinds.remove("sparse")
    X, rows = as_kind(pick(kinds), draw_rows(rng, pick, options, n), rng, folder)
    weights = pick([None, rng.integers(4, size=n).astype(float), rng.lognormal(size=n)])
    options |= {"sample_weight": weights, "random_state": seed, **settings}
    result = getattr(gk, function)(X, k, **options)
    labels = host(result.labels)
    result.save(folder / "model.npz")
    with np.load(folder / "model.npz") as file:
        saved = dict(file)

    rows, centers = measured(rows, saved), measured(result.centers, saved)
    costs = np.nansum(np.square(rows[:, None] - centers), axis=2)
    gaps = np.isnan(rows)
    absent = gaps.all(axis=1) if options["missing"] == "partial" else gaps.any(axis=1)
    weights = np.where(absent, 0.0, 1.0 if weights is None else weights)
    kept = labels >= 0
    own = costs[kept, labels[kept]]
    slack = 1e-9 * np.median(costs)
    assert not kept[absent].any()
    assert weights[~kept].sum() <= options.get("trim", 0) * weights.sum() * (1 + 1e-12)
    assert (costs[~kept & ~absent].min(axis=1) >= own[weights[kept] > 0].max() - slack).all()
    priced = costs[kept] + saved.get("prices", np.zeros(k))
    assert (priced[np.arange(len(own)), labels[kept]] <= priced.min(axis=1) + slack).all()
    assert result.inertia == pytest.approx(own @ weights[kept], rel=1e-7)
    assert_array_equal(result.sizes, np.bincount(labels[kept], minlength=k))

    if function == "fit_balanced":
        loads = np.bincount(labels[kept], weights[kept], k)
        assert loads.min() >= (weights.sum() - k * weights.max()) / k - weights.max()
        assert loads.max() <= weights.sum() / k + weights.max() * (1 + 1e-9)
    else:  # whose ties may fall otherwise
        assert_array_equal(host(gk.load(folder / "model.npz").predict(X)), labels)
    if function == "fit" and options["metric"] == "euclidean":
        pulls = np.zeros_like(centers)
        np.add.at(
            pulls, labels[kept], np.nan_to_num(rows - centers[labels])[kept] * weights[kept, None]
        )
        last_place = np.abs(measured(result.centers + np.spacing(result.centers), saved) - centers)
        assert (np.abs(pulls) / weights.sum() <= last_place + 1e-9 * np.nanmax(np.abs(rows))).all()
    assert_array_equal(getattr(gk, function)(X, k, **options).centers, result.centers)


@pytest.mark.parametrize("seed", range(CASES))
def test_a_random_combination_keeps_the_promises(seed, tmp_path):
    check_case(seed, tmp_path)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(CASES, CASES + 12))
def test_a_random_combination_on_a_gpu(seed, tmp_path):
    check_case(seed, tmp_path, n=200, device="cuda", kernels="generic")
