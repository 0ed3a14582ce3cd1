import itertools

import numpy as np
import pytest

from tests.support.backends import TRITON, host, only


@only(*TRITON)
@pytest.mark.parametrize("d", [1, 2, 3, 4])
def test_the_curve_steps_from_each_cell_to_a_neighbour(backend, d, rng):
    from gpukmeans.kernels.cuda.curve import _curve_keys
    from gpukmeans.kernels.cuda.launch import Launch
    from gpukmeans.kernels.cuda.rows import row_arguments

    cells = rng.permutation(list(itertools.product(range(8), repeat=d)))
    edges = backend.put(np.tile(np.linspace(0, 8, 257), (1, d, 1)))
    keys = backend.put(np.zeros((1, len(cells)), np.int32))
    state = row_arguments(backend.put(cells[None] + 0.5)) | {"edges": edges, "keys": keys}
    Launch(_curve_keys, -(-len(cells) // 512), state | {"BITS": 3, "ROWS": 512})()

    assert sorted(host(keys)[0]) == list(range(len(cells)))
    path = cells[np.argsort(host(keys)[0])]
    assert (np.abs(np.diff(path, axis=0)).sum(axis=1) == 1).all()
