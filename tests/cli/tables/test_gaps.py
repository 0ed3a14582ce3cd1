"""A gap is missing, however the numbers around it are spelled."""

import csv
import io

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st


def european(text):
    return text.translate(str.maketrans(",.", ".,"))


SPELLINGS = {
    "plain": "{:.2f}".format,
    "grouped": "{:,.2f}".format,
    "european": lambda x: european(f"{x:,.2f}"),
    "spaced": lambda x: f"{x:,.2f}".replace(",", " ").replace(".", ","),
    "dollars": lambda x: f"{'-' * (x < 0)}${abs(x):,.2f}",
    "euros": lambda x: european(f"{x:,.2f} €"),
    "accounting": lambda x: f"({-x:,.2f})" if x < 0 else f"{x:,.2f}",
    "percent": "{:.2f}%".format,
    "unit": "{:.2f} kg".format,
    "scientific": "{:.10E}".format,
}
GAPS = ["", " ", "NA", "n/a", "NaN", "null", "?", "-", "#N/A"]
CENTS = st.integers(-(10**8), 10**8)


@pytest.mark.parametrize("spelling", SPELLINGS)
@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(cells=st.lists(CENTS | st.sampled_from(GAPS), max_size=8), last=st.sampled_from(GAPS))
def test_spellings_and_gaps(find, spelling, cells, last):
    cells = [123_456_78, *cells, last]
    typed = [c if isinstance(c, str) else SPELLINGS[spelling](c / 100) for c in cells]
    text = io.StringIO()
    rows = [(f"n{i}", 30 + i * i, cell) for i, cell in enumerate(typed)]
    csv.writer(text).writerows([("name", "age", "pay"), *rows])
    values = find(text.getvalue(), ["pay"], header=1).values[:, 0]
    np.testing.assert_array_equal(
        values, [np.nan if isinstance(c, str) else c / 100 for c in cells]
    )
