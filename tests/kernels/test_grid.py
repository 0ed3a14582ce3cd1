from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpukmeans.kernels.grid import Grid

FLOATS = {
    "float16": st.floats(width=16, allow_nan=False, allow_infinity=False),
    "float32": st.floats(width=32, allow_nan=False, allow_infinity=False),
    "float64": st.floats(-1e140, 1e140).filter(lambda x: x == 0 or abs(x) > 1e-200),
}


@pytest.mark.parametrize("dtype", FLOATS)
@given(data=st.data(), n=st.sampled_from([30, 10**6, 10**10]))
def test_limbs_hold_every_bit_and_their_sums_cannot_overflow(dtype, data, n):
    values = np.array(data.draw(st.lists(FLOATS[dtype], min_size=1, max_size=30)))
    size = np.abs(values)
    grid = Grid.covering(size.max(), size.min(where=size > 0, initial=np.inf), dtype, n, None)

    limbs = grid.split(values[:, None])[..., 0].tolist()

    for value, parts in zip(values, limbs, strict=True):
        assert sum(p * Fraction(u) for p, u in zip(parts, grid.units, strict=True)) == value
        assert n * max(map(abs, parts)) < 2**63


@given(
    values=st.lists(FLOATS["float64"].filter(bool), min_size=1, max_size=6),
    weight=st.none() | st.floats(1e-20, 1),
)
def test_thinning_drops_only_limbs_of_zeros(values, weight):
    values = np.array(values)
    full = Grid.covering(np.abs(values).max(), np.abs(values).min(), "float64", 30, weight)
    thin = full.thinned(np.frexp(values)[1].tolist(), "float64", weight)
    terms = np.append(values, full.one)[:, None] * [1, weight or 1]
    kept = [level for level in range(full.limbs) if level not in thin.skipped]
    assert np.array_equal(thin.split(terms), full.split(terms)[:, kept])
    assert np.count_nonzero(thin.split(terms)) == np.count_nonzero(full.split(terms))
    assert thin.limbs <= (len(values) + 1) * (3 if weight is None else 4)
