import io

import numpy as np
import pytest

import gpukmeans as gk

Figure = pytest.importorskip("matplotlib.figure").Figure


@pytest.fixture
def ax():
    return Figure(figsize=(4, 3), dpi=50).subplots()


def blobs(rng, n, d, k=3):
    return rng.normal(size=(n, d)) + 8 * rng.normal(size=(k, d))[np.arange(n) % k]


def drawn(ax):
    """Return the rows' markers, in the order of their first coordinate, and the centres'."""
    rows, centers = (np.asarray(marks.get_offsets()) for marks in ax.collections)
    return rows[np.lexsort(rows.T[::-1])], centers


def gaps(points):
    return np.linalg.norm(points[:, None] - points, axis=2)


def test_two_columns_are_drawn_as_they_are_in_their_clusters_colours(ax, rng):
    X = blobs(rng, 60, 2)
    result = gk.fit(X, 3, scale="zscore", random_state=0)
    assert gk.plot.clusters(result, X, ax) is ax
    rows, centers = drawn(ax)
    assert np.array_equal(rows, X[X[:, 0].argsort()])
    assert np.array_equal(centers, result.centers)
    marks = ax.collections[0]
    pairs = zip(result.predict(marks.get_offsets()), map(tuple, marks.get_facecolor()), strict=True)
    assert len(set(pairs)) == len(np.unique(marks.get_facecolor(), axis=0)) == 3


@pytest.mark.parametrize("options", [{}, {"scale": "zscore"}, {"metric": "cosine"}])
@pytest.mark.parametrize("k", [1, 2, 3])
def test_a_projection_keeps_the_models_distances_between_three_centres(ax, rng, k, options):
    X = blobs(rng, 90, 7) * np.arange(1, 8)
    result = gk.fit(X, k, random_state=0, **options)
    rows, centers = drawn(gk.plot.clusters(result, X, ax))
    seen = result.centers / (X.std(axis=0) if "scale" in options else 1)
    assert np.allclose(gaps(centers), gaps(seen))
    assert (rows.std(axis=0) > 0.01).all()
    if not options:
        assert f"{rows[:, 0].var() / X.var(axis=0).sum():.0%} of the variance" in ax.get_xlabel()


@pytest.mark.parametrize(("metric", "k"), [("euclidean", 4), ("cosine", 2)])
def test_sparse_rows_are_drawn_like_dense_ones(ax, rng, metric, k):
    sparse, X = pytest.importorskip("scipy.sparse"), blobs(rng, 50, 6).clip(0) + np.eye(6)[0]
    result, other = gk.fit(X, k, metric=metric, random_state=0), Figure().subplots()
    gk.plot.clusters(result, X, ax)
    gk.plot.clusters(result, sparse.csr_array(X), other)
    assert np.allclose(drawn(ax)[0], drawn(other)[0])
    assert ax.get_xlabel() == other.get_xlabel()


def test_rows_of_another_array_library_are_drawn(ax, rng):
    X = pytest.importorskip("array_api_strict").asarray(blobs(rng, 40, 4))
    assert len(drawn(gk.plot.clusters(gk.fit(X, 2, random_state=0), X, ax))[0]) == 40


@pytest.mark.parametrize("kind", ["dataset", "memmap", "dask"])
def test_rows_outside_memory_are_drawn_like_others(ax, rng, tmp_path, kind):
    X, path, other = blobs(rng, 50, 4), tmp_path / "x.npy", Figure().subplots()
    np.save(path, X)
    outside = gk.open_dataset(path) if kind == "dataset" else np.load(path, mmap_mode="r")
    if kind == "dask":
        outside = pytest.importorskip("dask.array").from_array(X, chunks=((0, 20, 30), 3))
        outside = outside[outside[:, 0] < 1e9]  # leaves the chunks' sizes unknown
    result = gk.fit(X, 2, random_state=0)
    gk.plot.clusters(result, X, ax)
    assert np.allclose(drawn(gk.plot.clusters(result, outside, other))[0], drawn(ax)[0])


def test_column_names_label_the_axes(ax, rng):
    names = ["$ a_ $", "b", "c"]
    frame = pytest.importorskip("pandas").DataFrame(blobs(rng, 40, 3) * [99, 1, 1], columns=names)
    result = gk.fit(frame, 3, random_state=0)
    assert r"+1.00 \$ a_ \$" in gk.plot.clusters(result, frame, ax).get_xlabel()
    ax.figure.savefig(io.BytesIO())
    ax.clear()
    gk.plot.clusters(result, frame[names[::-1]], ax, columns=("c", 1))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("c", "b")
    assert np.array_equal(drawn(ax)[0][:, 0], np.sort(frame["c"]))
    with pytest.raises(ValueError, match=r"names from: .*'b', 'c'"):
        gk.plot.clusters(result, frame, ax, columns="d")


@pytest.mark.parametrize("whole", [False, True])
def test_a_density_image_shows_every_row(ax, rng, whole):
    X = blobs(rng, 21_000, 2)
    X[7] = 80
    X = X.round() if whole else X
    gk.plot.clusters(gk.fit(X[::50], 40, random_state=0), X, ax)
    (image,) = ax.images
    opacity, (left, right, bottom, top) = image.get_array()[..., 3], image.get_extent()
    counts = np.histogram2d(X[:, 1], X[:, 0], opacity.shape, [(bottom, top), (left, right)])[0]
    assert counts.sum() == len(X)
    assert np.array_equal(opacity > 0.4, counts > 0)
    assert np.abs(ax.collections[0].get_offsets() - 80).max(axis=1).min() < 1
    assert ax.get_xlim()[1] > right


@pytest.mark.parametrize("spread", [0, 1])
def test_one_column_gives_bars_that_count_every_row(ax, rng, spread):
    X = blobs(rng, 500, 1) * spread
    gk.plot.clusters(gk.fit(X, 1 + 2 * spread, random_state=0), X, ax)
    assert sum(np.ptp(bar.vertices[:, 1]) for bar in ax.collections[0].get_paths()) == 500


@pytest.mark.parametrize("ks", [range(1, 7), [2, 3], [2, 4, 8, 16, 32]])
def test_curves_against_k_mark_the_choice(ax, rng, ks):
    selection = gk.choose_k(blobs(rng, 90, 2), ks, silhouette_rows=60, random_state=0)
    assert gk.plot.elbow(selection, ax) is ax
    assert np.array_equal(ax.lines[0].get_data(), [ks, selection.inertia])
    marked = [line.get_xdata()[0] for line in ax.lines[1:]]
    assert marked == [selection.elbow_k] * (len(ks) > 2)
    ax.clear()
    assert gk.plot.silhouette_by_k(selection, ax) is ax
    assert ax.lines[1].get_xydata().tolist() == [
        [selection.best_k, np.nanmax(selection.silhouette)]
    ]
    assert "a sample of 60 rows" in ax.get_ylabel()


@pytest.mark.parametrize("named", [False, True])
def test_the_silhouette_diagram_holds_each_clusters_values(ax, rng, named):
    X = blobs(rng, 60, 3) * [1, 50, 1]
    result = gk.fit(X, 3, scale="zscore", random_state=0)
    values = gk.silhouette_samples(X, result.labels, scale="zscore")
    if named:
        gk.plot.silhouette(X, np.array(["a", "b", "c"])[result.labels], ax, scale="zscore")
    else:
        assert gk.plot.silhouette(X, result, ax) is ax
    assert "".join(tick.get_text() for tick in ax.get_yticklabels()) == ("abc" if named else "012")
    for cluster, outline in enumerate(ax.collections[0].get_paths()):
        own = np.sort(values[result.labels == cluster])[::-1]
        assert np.allclose(outline.vertices[1:-2:2, 0], own)
    assert ax.lines[1].get_xdata()[0] == pytest.approx(values.mean())


def test_convergence_draws_the_history(ax, rng):
    result = gk.fit(rng.random((2, 200, 2)), 5, max_iter=3, refine=False, random_state=0)
    assert gk.plot.convergence(result, ax) is ax
    inertia, moved = (axes.lines[0].get_ydata() for axes in ax.figure.axes)
    assert inertia[-1] == pytest.approx(result.inertia.sum())
    assert moved[0] == 400
    assert ax.get_title() == "Stopped without converging after 3 iterations"


def test_without_axes_a_new_figure_is_made(rng):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    result = gk.fit(rng.random((20, 2)), 2, random_state=0)
    assert gk.plot.convergence(result).figure is not gk.plot.convergence(result).figure
    pyplot.close("all")


def test_wrong_arguments_are_named(ax, rng):
    X = rng.random((2, 20, 3))
    result = gk.fit(X[0], 2, random_state=0)
    with pytest.raises(TypeError, match="Pass what fit returned"):
        gk.plot.clusters(X[0], result, ax)
    with pytest.raises(TypeError, match="Pass the rows first"):
        gk.plot.silhouette(result, X[0], ax)
    with pytest.raises(TypeError, match="Pass what choose_k returned"):
        gk.plot.elbow(result, ax)
    with pytest.raises(TypeError, match="ax is a Figure"):
        gk.plot.convergence(result, ax.figure)
    with pytest.raises(ValueError, match="has 2 columns"):
        gk.plot.clusters(result, X[0, :, :2], ax)
    with pytest.raises(ValueError, match="batch"):
        gk.plot.clusters(gk.fit(X, 2, random_state=0), X, ax)


def texts(ax):
    return [text.get_text().replace("\N{NO-BREAK SPACE}", " ") for text in ax.texts]


def test_a_profile_shows_medians_and_commonest_values_from_the_largest_cluster(ax):
    pd = pytest.importorskip("pandas")
    spend = [1.0, 2, 3, 4, np.nan, 1000, 2000, 2400, 2500, 3000, 9000]
    frame = pd.DataFrame({"$pend$": spend, "town": ["Leeds"] * 4 + ["York"] * 6 + ["Bath"]})
    frame.loc[5, "$pend$"] = 1900
    model = gk.fit(frame, 2, columns="$pend$", init=[[0], [2000]], missing="skip")
    shown = texts(gk.plot.profile(model, frame[:-1], ax, describe_by="town"))
    assert ax.get_title("left") == "9 rows in 2 clusters, and 1 in none"
    assert shown[:5] == [
        "Cluster 1",
        "5 rows, 56%",
        r"high \$pend\$, all York",
        "2,400",
        "York\n100%",
    ]
    assert shown[8:14] == ["2.5", "Leeds\n100%", "All", "9 rows", "1,900", "York\n56%"]
    higher, lower = (ax.patches[i].get_facecolor() for i in (1, 4))
    assert (higher[0] > higher[2], lower[0] > lower[2]) == (True, False)
    ax.figure.savefig(io.BytesIO())


def test_a_large_profile_keeps_the_largest_clusters_and_the_most_telling_columns(ax, rng):
    X = rng.normal(size=(600, 30))
    X[:, 27] += 20 * (np.arange(600) % 15)
    gk.plot.profile(gk.fit(X, 15, random_state=0), X, ax)
    assert "the 12 largest; the 10 most telling of 30 columns" in ax.get_title("left")
    assert "x27" in texts(ax)
    with pytest.raises(TypeError, match="Pass what fit returned"):
        gk.plot.profile(X, X, ax)


def test_the_curves_say_when_there_are_no_clusters(ax, rng):
    selection = gk.choose_k(rng.normal(size=(300, 2)), [2, 3, 4], random_state=0)
    assert "no clusters" in gk.plot.elbow(selection, ax).get_title()


@pytest.mark.parametrize("missing", ["skip", "mean", "partial"])
@pytest.mark.parametrize("columns", [None, [0, 1]])
def test_rows_without_a_cluster_are_counted_and_not_drawn(ax, rng, missing, columns):
    X = blobs(rng, 200, 4)
    X[::10, 1] = np.nan
    X[1, 0] = 1e4
    model = gk.fit(X, 3, missing=missing, trim=0.01, scale="power", random_state=0)
    n = model.sizes.sum()
    rows, _ = drawn(gk.plot.clusters(model, X, ax, columns=columns))
    assert (len(rows), np.abs(rows).max() < 100) == (n, True)
    assert ax.get_title() == f"{n} rows in 3 clusters, and {200 - n} in none"
    ax.clear()
    ticks = gk.plot.silhouette(X, model, ax).get_yticklabels()
    assert [tick.get_text() for tick in ticks] == ["0", "1", "2"]
    with pytest.raises(ValueError, match="No row of X has a cluster"):
        gk.plot.clusters(model, X[1:2], ax)
