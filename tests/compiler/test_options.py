"""Each optimisation changes the program and never the result."""

import numpy as np
import pytest

from tests.compiler.checks import assert_compiles_right, instructions
from tilewright.compiler.options import Options
from tilewright.compiler.pipeline import compile_function
from tilewright.isa.binary.program import Layer
from tilewright.isa.errors import InputError
from tilewright.isa.pto.builder import Builder
from tilewright.isa.spec.loader import load_machine
from tilewright.verification.fuzz.networks.builder import random_array


@pytest.fixture(scope="module")
def network():
    """A thin convolution, a depthwise one with a look-up, a pointwise one, and a residual sum."""
    rng, builder = np.random.default_rng(0), Builder()

    def conv(x, kernel, outputs, groups=1):
        weights = random_array(rng, (kernel, kernel, x.shape[3] // groups, outputs), "i8") >> 2
        operands = {"x": x, "w": builder.constant(weights)}
        operands["bias"] = builder.constant(rng.integers(-99, 99, outputs, np.int32))
        geometry = {"stride": (1, 1), "dilation": (1, 1), "padding": (kernel // 2,) * 4, "groups": groups}
        drain = {"multiplier": 1, "shift": 9, "rounding": "up", "zero": 0, "low": -128, "high": 127}
        shape = (*x.shape[:3], outputs)
        return builder.emit("qconv2d", shape, "i8", operands, x_zero=1, w_zero=0, **geometry, **drain)

    first = conv(builder.input((1, 40, 40, 3), "i8"), 3, 32)
    table = builder.constant(random_array(rng, (256,), "i8"))
    second = builder.emit("lookup", first.shape, "i8", {"a": conv(first, 3, 32, 32), "table": table})
    total = builder.elementwise("add", conv(second, 1, 32), first)
    return builder.finish([total], layers=[Layer("network", "test")])


@pytest.mark.parametrize("name", [*Options.names()[: Options.names().index("unrolling")], "all"])
def test_switching_one_off(g2, g3, network, name):
    tight = load_machine("g4", settings=["sram.kib=64", "flash.bytes_per_cycle=1"])
    machine = {"sharding": g3, "chains": tight, "compression": tight}.get(name, g2)
    without = assert_compiles_right(network, machine, Options.without([name]))
    assert without.steps[0].code != compile_function(network, machine).program.steps[0].code


def test_only_the_edges_leave_the_scratchpad(g2, network):
    program = compile_function(network, g2).program
    assert program.steps[0].scratch_bytes == 0
    assert "vlookup" not in {instruction.name for instruction in instructions(g2, program)}


def test_compiling_twice_gives_the_same_program(g2, network):
    assert compile_function(network, g2).program == compile_function(network, g2).program


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match=r"no optimisation is called 'fuse'.*fusion"):
        Options.without(["fuse"])
