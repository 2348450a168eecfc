"""The float kernels that no PTO tensor operation reaches, on the golden model, against float64 NumPy."""

import math

import numpy as np
import pytest

import tilewright
from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.floats import activations, elementwise, norms
from tilewright.compiler.library.floats.convolution import conv2d
from tilewright.compiler.library.floats.pools import average_pool
from tilewright.compiler.library.floats.products import matmul
from tilewright.compiler.library.floats.reductions import reduce
from tilewright.compiler.library.quantized.windows import Slide
from tilewright.compiler.options import Options
from tilewright.compiler.pipeline import compile_function
from tilewright.isa.binary.program import Layer
from tilewright.isa.dtypes import DTYPES, dtype_name


def report_of(machine, build, *inputs, on="golden"):
    e = Emitter(machine, Options())
    result = build(e, *(e.input(x.shape, dtype_name(x.dtype)) for x in inputs))
    program = compile_function(e.finish([result], layers=[Layer("kernel", "kernel")]), machine).program
    return tilewright.run(program, machine, on=on, inputs=list(inputs))


def run(machine, build, *inputs):
    (output,) = report_of(machine, build, *inputs).outputs.values()
    return output


def normals(dtype, *shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(DTYPES[dtype]) for shape in shapes]


def test_signs_and_selection_keep_every_bit(tiny):
    x, y = np.float16([[0.0, -0.0, -np.inf, 6e-8, -3]]), np.float16([[7], [-np.nan]])
    assert run(tiny, elementwise.negate, x).tobytes() == (-x).tobytes()
    assert run(tiny, elementwise.absolute, x).tobytes() == np.abs(x).tobytes()
    condition = np.int32([1 << 16, 0, -1, 2, 0])
    for pair in ((x, y), (np.uint8([[200]]), np.uint8([[1], [255]]))):
        assert (
            run(tiny, elementwise.select, condition, *pair).tobytes() == np.where(condition, *pair).tobytes()
        )


def test_activations(tiny):
    x = np.float32([-6e4, -100, *np.linspace(-9, 9, 301), 100, 6e4])
    real = x.astype(float)
    inner = math.sqrt(2 / math.pi) * (real + 0.044715 * real**3)
    for build, wanted in (
        (activations.sigmoid, (1 + np.tanh(real / 2)) / 2),
        (activations.gelu, real * (1 + np.vectorize(math.erf)(real / 2**0.5)) / 2),
        (lambda e, x: activations.gelu(e, x, tanh=True), real * (1 + np.tanh(inner)) / 2),
    ):
        np.testing.assert_allclose(run(tiny, build, x), wanted, rtol=2**-20, atol=2**-20)


@pytest.mark.parametrize("kind", ["mean", "min", "prod"])
def test_reductions(kind, tiny):
    x = 1 + normals("f16", (3, 2, 1101))[0] / 64
    actual = run(tiny, lambda e, x: reduce(e, kind, x, [0, -1], "f32"), x)
    np.testing.assert_allclose(actual, getattr(np, kind)(x.astype(float), (0, 2), keepdims=True), rtol=1e-5)


def test_log_softmax_and_layer_norm_over_two_axes(tiny):
    x, gamma = normals("f16", (3, 4, 7), (4, 7))
    x, real = x + 100, (x + 100).astype(float)
    actual = run(tiny, lambda e, x: norms.log_softmax(e, x, 1, "f32"), x)
    np.testing.assert_allclose(actual, real - np.log(np.exp(real).sum(1, keepdims=True)), atol=1e-6)
    actual = run(tiny, lambda e, x, gamma: norms.layer_norm(e, x, gamma, None, 0, "f32", axes=2), x, gamma)
    normal = (real - real.mean((1, 2), keepdims=True)) / real.std((1, 2), keepdims=True)
    np.testing.assert_allclose(actual, normal * gamma, atol=2e-5)


def test_log_softmax_keeps_a_tiny_result_and_counts_ties(tiny):
    actual = run(tiny, lambda e, x: norms.log_softmax(e, x, 1), np.float32([[0, -20], [3, 3]]))
    np.testing.assert_allclose(actual, [[-math.exp(-20), -20], [-math.log(2)] * 2], rtol=1e-6)


def test_an_average_may_count_its_padding(tiny):
    slide = Slide(2, 2, before=1)
    build = lambda e, x: average_pool(e, x, slide, slide, counts=np.full((2, 2), 4))  # noqa: E731
    assert run(tiny, build, np.float16([4, 8, 16, 32]).reshape(1, 2, 2, 1)).ravel().tolist() == [1, 3, 5, 15]


def test_the_vector_unit_multiplies_as_the_array_does(tiny):
    x, w, bias = normals("f16", (2, 5, 14), (1, 14, 3), 3)

    def build(e, x, w, bias):
        return matmul(e, x, w, bias, "f16", low=0, high=2)

    on_array = run(tiny, build, x, w, bias)
    np.testing.assert_array_equal(run(tiny, build, np.float32(x), w, bias), on_array, strict=True)
    np.testing.assert_allclose(on_array, (x.astype(float) @ w + bias).clip(0, 2), atol=2**-10)


@pytest.mark.parametrize(("channels", "depth", "outputs"), [(16, 1, 16), (6, 1, 12), (12, 2, 6)])
def test_merged_groups_give_the_same_bits_sooner(channels, depth, outputs, g2f):
    x, w = normals("f16", (1, 9, 9, channels), (3, 3, depth, outputs))
    slide = Slide(9, 3, before=1, after=1)

    def build(finite):
        return lambda e, x: conv2d(e, x, e.constant(w), slide, slide, finite=finite)

    np.testing.assert_array_equal(run(g2f, build(True), x), run(g2f, build(False), x))
    merged, plain = (report_of(g2f, build(finite), x, on="cycle").cycles for finite in (True, False))
    assert merged < plain / 2
