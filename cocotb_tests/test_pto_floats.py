"""The float forms of the tile operations on the RTL give the interpreter's bits, with no host step."""

import pytest

from tests.pto.elementwise_cases import GROUPS
from tests.pto.tile_float_cases import FAMILIES, Batch, check_group, control
from tests.support.pto_checks import assert_compiles_right
from tilewright.isa.pto.ir import FLOATS

EVERYWHERE = [*(("tiny", dtype) for dtype in FLOATS), ("g2f", "f16")]


def check_families(machine, dtype, every):
    batch = Batch(2, every)
    for add in FAMILIES:
        add(batch, dtype)
    batch.run(machine, on="verilator")


def test_a_slice(tiny):
    check_group("elementwise", "bf16", (3, 7), tiny, on="verilator")
    source, inputs = control()
    assert_compiles_right(source, tiny, *inputs, on="verilator")


@pytest.mark.full
@pytest.mark.parametrize(("machine", "dtype"), EVERYWHERE)
def test_every_float_operation(machine, dtype, request):
    machine = request.getfixturevalue(machine)
    for group in GROUPS:
        check_group(group, dtype, (19, 19), machine, on="verilator")
    check_families(machine, dtype, 7)
