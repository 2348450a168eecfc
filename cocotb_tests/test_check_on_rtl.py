"""`check` on the RTL."""

import pytest

import tilewright
from tests.support.paths import PTO_EXAMPLES

ADD = PTO_EXAMPLES / "add.pto"


@pytest.mark.full
def test_cycles_are_the_rtls_own(g1):
    options = {"dims": {"M": 3, "N": 5}}
    found = tilewright.check(ADD, g1, simulator="verilator", **options).to_json()
    assert (found["ok"], found["cycles_from"]) == (True, "verilator")
    assert found["generations"]["g1"]["cycles"] == tilewright.run(ADD, g1, on="verilator", **options).cycles
