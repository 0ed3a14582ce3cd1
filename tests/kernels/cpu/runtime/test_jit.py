import numpy as np

from gpukmeans.kernels.cpu.runtime.jit import data_address


def test_an_address_is_found_for_any_layout():
    X = np.arange(24.0).reshape(4, 6)
    for view in (X, X[1:, 2:], X[::-1].T, np.broadcast_to(X[2], (3, 6)), X.view(np.memmap)[3]):
        assert data_address(view) == view.ctypes.data
