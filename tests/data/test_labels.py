import enum

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpukmeans.data.labels import check_labels

pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
Side = enum.Enum("Side", "LEFT RIGHT MIDDLE")


@pytest.mark.parametrize(
    "labels",
    [
        [-1, 2, -1, 0],
        np.int8([-128, 127, -128, 0]),
        np.uint64([2**64 - 1, 2**64 - 2, 2**64 - 1, 0]),
        np.array([[0.5], [0.25], [0.5], [-np.inf]]),
        np.array(list("bcba")),
        [1, "1", 1, 2.5],
        [Side.LEFT, Side.RIGHT, Side.LEFT, Side.MIDDLE],
        np.array([5, 9, 5, 7], "datetime64[D]"),
        pd.Series(list("bcba"), index=[3, 2, 1, 0]),
        pd.Categorical(list("bcba"), categories=list("zabc")),
        pl.Series(list("bcba"), dtype=pl.Categorical),
    ],
)
def test_any_values_are_numbered_without_gaps(labels):
    numbers = check_labels(labels, 4)
    assert numbers.dtype == np.int32
    assert numbers[0] == numbers[2]
    assert_array_equal(np.sort(numbers[1:]), [0, 1, 2])


@pytest.mark.parametrize(
    "labels",
    [
        [0, np.nan, 1],
        ["a", None, "b"],
        pd.array(["a", None, "b"], dtype="string"),
        pl.Series([1, None, 2]),
    ],
)
def test_missing_labels_are_refused(labels):
    with pytest.raises(ValueError, match=r"missing value .* at row 1"):
        check_labels(labels, 3)
