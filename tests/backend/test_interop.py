"""PyTorch and JAX arrays come back in their library and on their device."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpukmeans as gk
from gpukmeans.backend.interop import adopt
from tests.support.backends import REFERENCE, host
from tests.support.cases import mixture
from tests.support.checks import assert_same_clustering

PLACES = ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, pytest.mark.card])]
CASE = mixture(500, 3, 8)


def to_torch(array, place):
    torch = pytest.importorskip("torch")
    if place == "cuda" and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    if array.dtype == ml_dtypes.bfloat16:
        return torch.tensor(array.astype(np.float32), dtype=torch.bfloat16, device=place)
    return torch.tensor(array, device=place)


def to_jax(array, place):
    jax = pytest.importorskip("jax")
    if place == "cuda" and jax.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA")
    return jax.device_put(array, jax.devices(place)[0])


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("convert", [to_torch, to_jax])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.uint8])
def test_in_and_out(convert, place, dtype, tmp_path):
    rows, weights = (100 + 10 * CASE.X).astype(dtype), np.resize(np.float32([1, 2, 3]), 500)
    X = convert(rows, place)

    result = gk.fit(X, 8, init=X[:8], sample_weight=convert(weights, place))

    expected = REFERENCE.fit(rows, 8, init=rows[:8], sample_weight=weights)
    assert_same_clustering(result, expected)
    answers = (result.predict(X), result.transform(X), *result.nearest(X, 2))
    for array in (result.centers, result.labels, result.sizes, *answers):
        assert (type(array), array.device) == (type(X), X.device)
    assert_array_equal(host(answers[0]), expected.labels, strict=True)
    assert_array_equal(result.predict(rows), expected.labels, strict=True)
    result.save(tmp_path / "model")
    assert_same_clustering(gk.load(tmp_path / "model"), expected)


@pytest.mark.gpu
@pytest.mark.card
@pytest.mark.parametrize("convert", [to_torch, to_jax])
@pytest.mark.parametrize(("place", "device"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_results_return_from_another_device(convert, place, device):
    X = convert(CASE.X, place)
    result = gk.fit(X, 8, init=CASE.init, device=device)
    assert result.centers.device == result.labels.device == result.predict(X).device == X.device
    assert_same_clustering(result, REFERENCE.fit(CASE.X, 8, init=CASE.init))


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("convert", [to_torch, to_jax])
@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_arrays_enter_without_a_copy(convert, place, dtype):
    X = convert(CASE.X.astype(dtype), place)
    adopted = adopt(X, "X")
    address = X.data_ptr() if convert is to_torch else X.unsafe_buffer_pointer()
    assert address == (adopted.data.ptr if place == "cuda" else adopted.ctypes.data)


@pytest.mark.parametrize("place", PLACES)
def test_a_transposed_tensor_that_requires_grad(place):
    X = to_torch(CASE.X.T.copy(), place).requires_grad_().T
    result = gk.fit(X, 8, init=CASE.init)
    assert not result.centers.requires_grad
    assert_same_clustering(result, REFERENCE.fit(CASE.X, 8, init=CASE.init))


@pytest.mark.gpu
@pytest.mark.card
def test_a_tensor_still_being_written_on_another_stream():
    source, torch = to_torch(CASE.X, "cuda"), pytest.importorskip("torch")
    expected = gk.fit(source, 8, init=CASE.init)  # compiling would hide a race
    X = torch.zeros_like(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        X.copy_(source)
        assert_same_clustering(gk.fit(X, 8, init=CASE.init), expected)


def test_bad_tensors():
    X = to_torch(CASE.X, "cpu")
    with pytest.raises(TypeError, match=r"sparse.*to_dense\(\)"):
        gk.fit(X.to_sparse())
    with pytest.raises(TypeError, match="complex"):
        gk.fit(X * 1j)


@pytest.mark.parametrize("kind", ["tensors", "objects", "lists", "unmasked"])
def test_a_list_of_rows_is_their_stack(kind):
    X, rows = CASE.X, np.empty(len(CASE.X), object)
    if kind == "tensors":
        rows = [to_torch(x, "cpu").requires_grad_() * 1 for x in X]
    elif kind == "unmasked":
        rows = list(np.ma.masked_invalid(X))
    else:
        X = X.astype(np.float64)
        rows[:] = list(X) if kind == "objects" else X.tolist()
    assert_array_equal(gk.fit(rows, 8, init=X[:8]).labels, gk.fit(X, 8, init=X[:8]).labels)
    assert_array_equal(gk.KMeans(8, init=X[:8]).fit(rows).labels_, gk.fit(X, 8, init=X[:8]).labels)


def test_a_mask_in_a_list_of_rows_is_refused():
    rows = list(np.ma.masked_equal([[1.0, 2.0], [3.0, -9999.0], [5.0, 6.0]], -9999))
    for fit in (lambda X: gk.fit(X, 2), gk.KMeans(2).fit):
        with pytest.raises(ValueError, match="mask"):
            fit(rows)
