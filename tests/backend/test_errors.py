import pickle

import numpy as np
import pytest

import gpukmeans as gk
from gpukmeans.backend.errors import Argument, Place, parts_of


def test_an_error_keeps_its_fields_through_a_pickle():
    X = np.ones((5, 2))
    X[3, 1] = np.nan
    with pytest.raises(ValueError, match="X has a NaN at row 3, column 1") as caught:
        gk.fit(X, 2)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert str(copy) == str(caught.value)
    assert [(p.row, p.column) for p in parts_of(copy) if isinstance(p, Place)] == [(3, 1)]


def test_an_error_about_a_value_that_cannot_be_pickled_can_be():
    with pytest.raises(TypeError, match="tol=<function") as caught:
        gk.fit(np.eye(3), 2, tol=lambda: 0)
    first = parts_of(pickle.loads(pickle.dumps(caught.value)))[0]
    assert isinstance(first, Argument)
    assert first.name == "tol"
