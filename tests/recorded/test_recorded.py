import json

import pytest

from tests.recorded import CASES, RECORD, summary

RECORDED = json.loads(RECORD.read_text())


@pytest.mark.parametrize("name", CASES)
def test_a_seed_gives_the_recorded_result(name):
    digest, *figures = summary(CASES[name])
    assert digest == RECORDED[name][0]
    assert figures == pytest.approx(RECORDED[name][1:], rel=1e-6)
