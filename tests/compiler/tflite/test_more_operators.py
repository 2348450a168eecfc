"""Functions, comparisons and look-ups equal LiteRT's bit for bit, with nothing on the host."""

import numpy as np
import pytest

import tilewright
from tests.support.calls import assert_calls_agree
from tilewright.compiler.frontends.tflite import schema
from tilewright.verification.fuzz.networks.builder import ModelBuilder, recurrent


@pytest.fixture
def check(model_path, g2):
    def run(results, inputs=None, machine=g2):
        results = results if isinstance(results, list) else [results]
        model_path.write_bytes(results[0].builder.build(*results))
        assert_calls_agree(model_path, machine, 2, inputs and [x[None] for x in inputs])

    return run


def every(dtype, least=None):
    info = np.iinfo(f"{'u' * (dtype[0] == 'u')}int{dtype[1:]}")
    return np.arange(info.min if least is None else least, info.max + 1).astype(info.dtype)


@pytest.mark.parametrize("scale", [2.0**-12, 2.0**-11, 3.1e-4, 4e-5])
@pytest.mark.parametrize("name", ["LOGISTIC", "TANH", "EXP", "LEAKY_RELU", "ABS"])
def test_a_function_of_every_int16(check, name, scale):
    x, options = (
        ModelBuilder().input((1 << 16,), "i16", scale),
        {"alpha": 0.2} if name == "LEAKY_RELU" else None,
    )
    result = 2.0**-15 if name in ("LOGISTIC", "TANH") else 0.7 * scale
    check(x.unary(name, options, scale=result), [every("i16")])


@pytest.mark.parametrize(
    "name, dtype, least",
    [
        *((name, "i8", None) for name in ("GELU", "EXP", "ELU", "ABS")),
        *((name, "i8", -9) for name in ("RSQRT", "LOG", "SQRT")),
        ("GELU", "u8", None),
        ("RSQRT", "i16", 1),
        ("LOG", "i16", 1),
    ],
)
def test_a_function_over_its_domain(check, name, dtype, least):
    values, is_wide = every(dtype, least), dtype == "i16"
    x = ModelBuilder().input(
        values.shape, dtype, 0.04 / 256**is_wide, {"i8": -10, "u8": 118, "i16": 0}[dtype]
    )
    check(x.unary(name, {"approximate": False} if name == "GELU" else None), [values])


@pytest.mark.parametrize("length", [1, 10, 300])
def test_an_int16_softmax(check, length):
    check(ModelBuilder().input((5, length), "i16", 2e-4).unary("SOFTMAX", {"beta": 1.0}, scale=2.0**-15))


def binary(name, x, y, dtype="bool"):
    return x.builder.operator(name, [x, y], x.builder.tensor(np.broadcast_shapes(x.shape, y.shape), dtype))


@pytest.mark.parametrize("dtype", ["i8", "u8", "i32"])
@pytest.mark.parametrize("name", ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"])
def test_a_comparison_and_a_selection(check, name, dtype):
    b = ModelBuilder(1)
    x, y = b.input((40, 1), dtype), b.input((1, 50), dtype)
    flags = binary(name, x, y)
    other = b.input((1, 50), dtype, x.scale, x.zero)
    check([flags, b.operator("SELECT_V2", [flags, x, other], x.like(flags.shape))])


def test_a_squared_difference(check):
    b, dtype = ModelBuilder(1), "i8"
    x, y = b.input((40, 9), dtype), b.input((9,), dtype)
    check(b.operator("SQUARED_DIFFERENCE", [x, y], b.tensor(x.shape, dtype, rms=x.rms**2 + y.rms**2)))


@pytest.mark.parametrize("scale", [1e-9, 3e-35, 1.3e-35])
def test_a_product_on_a_dead_tensors_scale_wraps_as_the_reference_does(check, scale):
    b = ModelBuilder(1)
    check(b.input((300,), "u8", 0.02, 0).mul(b.input((300,), "u8", 2.0**-8, 120), scale=scale, zero=3))


MOVES = {
    "tile": lambda x: x.move("TILE", (2, 12, 5, 6), [1, 3, 1, 2]),
    "reflect": lambda x: x.move("MIRROR_PAD", (2, 7, 9, 3), [[0, 0], [1, 2], [4, 0], [0, 0]], mode=0),
    "symmetric": lambda x: x.move("MIRROR_PAD", (3, 7, 5, 6), [[1, 0], [1, 2], [0, 0], [0, 3]], mode=1),
    "to batch": lambda x: x.move("SPACE_TO_BATCH_ND", (12, 3, 2, 3), [2, 3], [[1, 1], [0, 1]]),
    "to space": lambda x: x.move("BATCH_TO_SPACE_ND", (1, 7, 4, 3), [2, 1], [[0, 1], [1, 0]]),
    "broadcast": lambda x: x.builder.operator(
        "BROADCAST_TO", [x[:, :1], [2, 6, 5, 3]], x.like((2, 6, 5, 3)), version=2
    ),
    "top k": lambda x: x.builder.operator(
        "TOPK_V2", [x, 2], [x.like((2, 4, 5, 2)), x.builder.tensor((2, 4, 5, 2), "i32")]
    ),
    "gather": lambda x: x.move("GATHER", (2, 4, 7, 3), x.builder.input((7,), "i32"), axis=2),
    "gather slices": lambda x: x.move("GATHER_ND", (6, 5, 3), x.builder.input((6, 2), "i32")),
    "update": lambda x: x.move(
        "DYNAMIC_UPDATE_SLICE", x.shape, x.builder.input((1, 2, 5, 2), x.dtype, x.scale, x.zero),
        x.builder.input((4,), "i32"),
    ),
}  # fmt: skip


@pytest.mark.parametrize("dtype", ["i8", "f32"])
@pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
def test_a_move(check, g2, g2f, move, dtype):
    check(move(ModelBuilder(1).input((2, 4, 5, 3), dtype)), machine=g2 if dtype == "i8" else g2f)


@pytest.mark.parametrize("size, machine", [((9, 17), "g2"), ((7, 11), "g2f")])
def test_a_uint8_bilinear_resize(check, request, size, machine):
    x = ModelBuilder(1).input((1, 3, 5, 4), "u8")
    check(x.resize(size, bilinear=True, align_corners=True), machine=request.getfixturevalue(machine))


def test_a_dilation_spelt_as_batches_is_one_convolution(check, model_path, g2):
    x = ModelBuilder(1).input((1, 8, 8, 3))
    y = x.move("SPACE_TO_BATCH_ND", (4, 6, 6, 3), [2, 2], [[2, 2], [2, 2]]).conv(5, padding="valid")
    check(y.move("BATCH_TO_SPACE_ND", (1, 8, 8, 5), [2, 2], [[0, 0], [0, 0]]))
    layers = assert_calls_agree(model_path, g2).layers
    assert [layer.op for layer in layers if layer.outputs] == ["CONV_2D"]


@pytest.mark.parametrize("name", ["SIN", "COS"])
def test_a_float_sine(check, g2f, name):
    check(ModelBuilder().input((999,), "f32").unary(name), [np.linspace(-50, 50, 999, dtype="f4")], g2f)


def test_a_float_convolution_in_three_dimensions(check, g2f):
    b = ModelBuilder()
    w, bias = b.random_constant((2, 3, 3, 4, 5), "f32"), b.random_constant((5,), "f32")
    options = {"padding": schema.SAME, "stride_d": 2, "stride_h": 1, "stride_w": 2}
    options |= {f"dilation_{axis}_factor": 1 for axis in "dhw"}
    x = b.input((2, 5, 4, 6, 4), "f32")
    check(b.operator("CONV_3D", [x, w, bias], b.tensor((2, 3, 4, 3, 5), "f32"), options), machine=g2f)


def test_truth_values(check):
    b = ModelBuilder(1)
    x, y = b.input((9, 3), "bool"), b.input((3,), "bool")
    results = [binary("LOGICAL_AND", x, y), binary("LOGICAL_OR", x, y), x.unary("LOGICAL_NOT")]
    results += [
        b.operator(name, [x, [1]], b.tensor((9,), "bool"), options_table="ReducerOptions")
        for name in ("REDUCE_ANY", "REDUCE_ALL")
    ]
    rows = b.input((3, 4))
    check([*results, b.operator("SELECT", [y, rows, rows[::-1]], rows.like())])


def test_plain_integers(check):
    b = ModelBuilder(1)
    x, y = b.input((6,), "i32"), b.input((6,), "i32")
    table = b.random_constant((9, 5))
    results = [binary("FLOOR_DIV", x, y, "i32"), binary("FLOOR_MOD", x, y, "i32"), x.unary("NEG")]
    results.append(b.operator("EMBEDDING_LOOKUP", [x.unary("ABS"), table], table.like((6, 5))))
    check(results, [np.int32([7, -7, 8, -8, 0, 1]), np.int32([2, 2, -3, -3, 5, 9])])


def test_a_table_that_is_too_long_for_the_scratchpad_is_looked_up_in_pieces(model_path, g2, tiny):
    b = ModelBuilder(1)
    model_path.write_bytes(b.build(recurrent.lstm(b.input((40, 2, 7)), 9)))
    program = tilewright.compile(model_path, g2, embed_pto=True)
    np.testing.assert_equal(tilewright.run(program, tiny).outputs, tilewright.run(program, g2).outputs)
