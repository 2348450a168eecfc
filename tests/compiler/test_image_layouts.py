"""Transposes of a few planes, and the loads of strided pointwise convolutions."""

import numpy as np
import pytest

import tilewright
from tilewright.compiler.library.quantized import layout, matrix
from tilewright.compiler.library.quantized.windows import Slide
from tilewright.compiler.options import Options
from tilewright.compiler.pipeline import compile_function
from tilewright.isa.binary.program import Layer
from tilewright.isa.dtypes import DTYPES
from tilewright.isa.pto.builder import Builder


def run(machine, build, x, dtype, on="golden", options=None):
    builder = Builder()
    function = builder.finish([build(builder, builder.input(x.shape, dtype))], layers=[Layer("only", "Test")])
    return tilewright.run(compile_function(function, machine, options).program, machine, on=on, inputs=x)


@pytest.mark.parametrize(
    ("shape", "order", "dtype"),
    [
        ((1, 3, 32, 32), (0, 2, 3, 1), "i8"),
        ((2, 2, 35, 30), (0, 2, 3, 1), "u8"),
        ((2, 3, 700), (1, 2, 0), "u8"),
        ((3, 32, 32), (2, 1, 0), "i8"),
        ((2, 2, 3, 720), (1, 0, 3, 2), "i8"),
    ],
)
def test_planes_become_pixels(g1, shape, order, dtype):
    x = np.random.default_rng(0).integers(0, 256, shape).astype(DTYPES[dtype])
    (y,) = run(g1, lambda b, v: layout.transpose(b, v, order), x, dtype).outputs.values()
    np.testing.assert_array_equal(y, x.transpose(order))


def test_the_array_interleaves_faster_than_a_copy(g2):
    x = np.zeros((1, 3, 48, 48), np.int8)
    fast, slow = (
        run(g2, lambda b, v: layout.transpose(b, v, (0, 2, 3, 1)), x, "i8", "cycle", options).cycles
        for options in (Options(), Options(tap_packing=False))
    )
    assert fast < slow / 2


def test_a_strided_pointwise_convolution_loads_only_what_it_reads(g2):
    random = np.random.default_rng(0)
    x, w = (random.integers(-128, 128, shape, np.int8) for shape in ((2, 19, 20, 32), (1, 1, 32, 4)))

    def build(b, v):
        return matrix.conv2d(b, v, b.constant(w), Slide(19, 1, 2), Slide(20, 1, 3), matrix.Arithmetic())

    (y,) = run(g2, build, x, "i8").outputs.values()
    np.testing.assert_array_equal(y, x[:, ::2, ::3].astype(int) @ w[0, 0])
    assert run(g2, build, x, "i8", "cycle").cycles < x.size / g2.arch.bus_bytes / 2
