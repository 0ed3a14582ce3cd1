import numpy as np
import pytest


def _write(path, X, **options):
    """Write X in the format of `path`'s suffix. Parquet gets one list column."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, X)
    elif path.suffix == ".parquet":
        pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
        offsets = pa.array(np.arange(len(X) + 1) * X.shape[1], pa.int32())
        vectors = pa.ListArray.from_arrays(offsets, pa.array(X.ravel()))
        pq.write_table(pa.table({"id": np.arange(len(X)), "vector": vectors}), path, **options)
    else:
        values = X.astype("<f4" if path.suffix == ".fvecs" else "u1").view(np.uint8)
        widths = np.full((len(X), 1), X.shape[1], "<i4").view(np.uint8)
        np.hstack([widths, values]).tofile(path)
    return path


@pytest.fixture
def write():
    return _write


@pytest.fixture
def check_reads(rng):
    """Assert that every way of reading a dataset gives the rows of X."""

    def check(dataset, X):
        assert (dataset.shape, len(dataset), dataset.ndim) == (X.shape, len(X), 2)
        assert np.array_equal(np.asarray(dataset), X)
        for most in (len(X) // 7 + 1, len(X)):
            blocks = dataset.blocks(most)
            assert [start for start, _ in blocks] == [0] + [stop for _, stop in blocks[:-1]]
            assert blocks[-1][1] == len(X)
            for start, stop in blocks:
                assert 0 < stop - start <= most
                block = dataset.read(start, stop)
                assert block.dtype == dataset.dtype
                assert np.array_equal(block, X[start:stop])
        for start, stop in np.sort(rng.integers(len(X) + 1, size=(5, 2))):
            assert np.array_equal(dataset.read(start, stop), X[start:stop])
        for count in (0, 1, 5, 300):
            rows = rng.integers(-len(X), len(X), size=count)
            assert np.array_equal(dataset.take(rows), X[rows])

    return check
