"""Cases in which a wrong precision or rounding shows, which ordinary random data rarely meets."""

import numpy as np
import pytest

from tilewright.verification.fuzz.networks.builder import ModelBuilder

EVERY_BYTE = np.arange(-128, 128, dtype=np.int8)


@pytest.mark.parametrize("method", ["add", "sub", "mul", "prelu"])
@pytest.mark.parametrize("seed", range(3))
def test_every_pair_of_bytes(equals_litert, method, seed):
    model = ModelBuilder(seed, extreme=seed > 0)
    result = getattr(model.input((256, 256)), method)(model.input((1, 256)))
    equals_litert(model.build(result), [EVERY_BYTE[:, None].repeat(256, axis=1), EVERY_BYTE[None]])


UNARY = {
    "relu": lambda x, scale: x.unary("RELU", scale=scale, zero=0),
    "leaky_relu": lambda x, scale: x.unary("LEAKY_RELU", {"alpha": 0.7}, scale=scale, zero=0),
    "quantize": lambda x, scale: x.quantize(scale=scale, zero=0),
    "mul": lambda x, scale: x.mul(x.builder.constant(np.int8([1]), 0.7, 0), scale=scale, zero=0),
}


@pytest.mark.parametrize("name", UNARY)
def test_factors_next_to_a_tie_are_computed_in_double_precision(equals_litert, name):
    model = ModelBuilder()
    x = model.input((256,), scale=0.0371, zero=0)
    scales = [x.scale * slope * q / (q - 20.5) for q in range(70, 128) for slope in (1, 0.7)]
    equals_litert(model.build(*(UNARY[name](x, scale) for scale in scales)), [EVERY_BYTE])


@pytest.mark.parametrize("name", ["hard_swish", "logistic", "tanh"])
def test_tables_over_many_scales(equals_litert, name):
    model = ModelBuilder(extreme=True)
    inputs = [model.input((256,), scale=scale) for scale in np.geomspace(1e-4, 4, 60)]
    results = [x.unary("HARD_SWISH") if name == "hard_swish" else getattr(x, name)() for x in inputs]
    equals_litert(model.build(*results), [EVERY_BYTE] * len(inputs))


@pytest.mark.parametrize("scale", [1e-5, 0.003, 0.06, 0.25, 0.9, 40])
def test_softmax_to_16_bits_shows_the_reciprocal(equals_litert, scale):
    model = ModelBuilder()
    equals_litert(model.build(model.input((2000, 6), scale=scale).softmax(dtype="i16")))


def _dense_at_every_step(output_scale, input_scale=1.0):
    """A dense layer whose sums are the integers around each step of its rounding."""
    model = ModelBuilder()
    steps = np.round(
        (np.arange(-128, 127) + 0.5) * float(np.float32(output_scale)) / float(np.float32(input_scale))
    )
    x = model.input((5, 1), scale=input_scale, zero=0)
    exact = {"weights": np.ones((255, 1), np.int8), "weight_scale": 1, "scale": output_scale, "zero": 0}
    return model.build(x.dense(255, bias=steps, **exact)), [np.arange(-2, 3, dtype=np.int8)[:, None]]


@pytest.mark.parametrize("output_scale", [2, 6, 7.3, 1234.567, 0.4])
def test_dense_steps_lie_where_double_precision_puts_them(equals_litert, output_scale):
    function, _ = equals_litert(*_dense_at_every_step(output_scale))
    assert {op.name for op in function.ops} == {"reshape", "qmatmul"}


def test_dense_uses_a_wide_factor_when_no_multiplier_is_exact(equals_litert):
    scales = np.random.default_rng(0).uniform(1e6, 3e6, 12)
    functions = [equals_litert(*_dense_at_every_step(scale, 0.77))[0] for scale in scales]
    assert any(op.name == "mul" for function in functions for op in function.ops)


def test_dense_goes_to_the_host_when_its_ties_fall_both_ways(equals_litert):
    # In double precision 49 * (1 / 98) is below a half, while other odd multiples are exact ties.
    function, _ = equals_litert(*_dense_at_every_step(98), allow_host=True)
    assert [op.name for op in function.ops] == ["host"]


@pytest.mark.parametrize("method", ["dense", "conv"])
def test_int16_results_at_scale(equals_litert, method):
    model = ModelBuilder()
    equals_litert(model.build(getattr(model.input((1, 40, 40, 16), "i16"), method)(24, per_channel=True)))


@pytest.mark.parametrize("name", ["ARG_MAX", "ARG_MIN"])
def test_the_first_of_equal_extremes_wins(equals_litert, name):
    model = ModelBuilder()
    values = np.random.default_rng(0).choice(np.int8([-128, 0, 127]), (200, 5))
    equals_litert(model.build(model.input(values.shape).arg(name, 1)), [values])
