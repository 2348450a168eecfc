"""The primitives as people write them: their defaults, chains of sums, and what the verifier refuses."""

import numpy as np
import pytest

import tilewright
from tests.support.pto_checks import assert_compiles_right, interpret, program, refusal
from tilewright.fuzz.networks.builder import random_array
from tilewright.isa.errors import InputError

PARAMETERS = {
    "x": ("i8", (1, 5, 6, 4)),
    "w": ("i8", (3, 3, 4, 6)),
    "m": ("i8", (5, 7)),
    "v": ("u8", (7, 6)),
    "wide": ("i16", (5, 7)),
    "bias": ("i32", (6,)),
    "shifts": ("u8", (6,)),
    "table": ("i8", (256,)),
    "sums": ("i32", (5, 6)),
}
HEAD = ", ".join(f"%{name}: tensor<{dtype}{list(shape)}>" for name, (dtype, shape) in PARAMETERS.items())
TILES = "".join(
    f"%{name}.t = TLOAD %{name} : tile<{dtype}{list(shape)}>\n" for name, (dtype, shape) in PARAMETERS.items()
)


def convolve(x, w):
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    return sum(padded[:, i : i + 5, j : j + 6] @ w[i, j] for i in range(3) for j in range(3))


def channelwise(total, d):
    scaled = total.astype(np.int32) * d["bias"] >> np.minimum(d["shifts"], 62)
    return d["table"][np.clip(scaled, -128, 127) & 255]


CASES = {
    "qconv2d %x, %w {padding=[1, 1, 1, 1]}": lambda d: convolve(d["x"], d["w"]),
    "tw.conv2d %x.t, %w.t, %bias.t {padding=[1, 1], x_zero=3}": lambda d: (
        convolve(d["x"] - 3, d["w"]) + d["bias"]
    ).astype(np.int32),
    "tw.conv2d %x.t, %w.t {padding=[1, 1], shift=9} : tile<i8[1, 2, 6, 6]>": lambda d: np.clip(
        convolve(d["x"], d["w"])[:, :2] >> 9, -128, 127
    ),
    "qmatmul %m, %v {w_zero=200}": lambda d: d["m"] @ (d["v"] - 200),
    "qmatmul %wide, %v {w_zero=9}": lambda d: d["wide"] @ (d["v"] - 9),
    "qmatmul %m, %v, multipliers=%bias, shifts=%shifts, table=%table": lambda d: channelwise(
        d["m"] @ d["v"], d
    ),
    "tw.matmul %m.t, %v.t, sums=%sums.t {sums_shift=8}": lambda d: (
        d["m"] @ d["v"] + (d["sums"] << 8)
    ).astype(np.int32),
    "tw.matmul %m.t, %v.t, table=%table.t, sums=%sums.t {shift=24}": lambda d: d["table"][
        (d["m"] @ d["v"] + d["sums"]).astype(np.int32) >> 24 & 255
    ],
    "tw.matmul %m.t, %v.t, %bias.t, %bias.t, %shifts.t, %table.t, sums=%sums.t": lambda d: channelwise(
        d["m"] @ d["v"] + d["sums"] + d["bias"], d
    ),
    "requantize %wide {scalar=3, shift=4, rounding=up} : tensor<i8[5, 7]>": lambda d: np.clip(
        d["wide"] * 3 + 8 >> 4, -128, 127
    ),
    "qadd %m, %m {shift=19, a_zero=1}": lambda d: np.clip(2 * d["m"] - 1, -128, 127),
    "tw.qmul %m.t {scalar=70000, b_zero=5} : tile<i32[5, 7]>": lambda d: d["m"] * 69995,
    "tw.lookup %m.t, %table.t": lambda d: d["table"][d["m"] & 255],
    "clz %bias": lambda d: [32 - (int(n) % 2**32).bit_length() for n in d["bias"]],
    "round_shift %wide {scalar=3}": lambda d: np.sign(d["wide"]) * (abs(d["wide"]) + 4 >> 3),
    "pool_sum %x {window=[5, 6]} : tensor<i16[1, 1, 1, 4]>": lambda d: d["x"].sum((1, 2), keepdims=True),
    "tw.pool_max %x.t {window=[1, 2], stride=[2, 2]}": lambda d: d["x"][:, ::2].reshape(1, 3, 3, 2, 4).max(3),
    "view %m {offset=6, strides=[-1, 7]} : tensor<i8[7, 5]>": lambda d: d["m"].T[::-1],
    "take %m {axis=1, indices=[6, 0, 0]}": lambda d: d["m"][:, [6, 0, 0]],
    "assemble %shifts {offsets=[1], strides=[[1]], fill=9} : tensor<u8[8]>": lambda d: [9, *d["shifts"], 9],
    "bitcast %bias : tensor<u16[12]>": lambda d: d["bias"].astype("<i4").view("<u2"),
}


@pytest.mark.parametrize("line", CASES)
def test_each_gives_what_numpy_does(line, tiny):
    rng = np.random.default_rng(5)
    inputs = {name: random_array(rng, shape, dtype) for name, (dtype, shape) in PARAMETERS.items()}
    inputs["shifts"] = np.array([0, 38, 40, 55, 62, 200], np.uint8)
    source = program(HEAD, f"{TILES}%r = {line}\nreturn %r")
    (result,) = interpret(source, *inputs.values())
    assert (
        result.tolist()
        == np.asarray(CASES[line]({k: v.astype(np.int64) for k, v in inputs.items()})).tolist()
    )
    assert_compiles_right(source, tiny, *inputs.values())


def test_a_scalar_may_come_at_run_time(tiny):
    source = program(HEAD, "%n = element %shifts\n%r = round_shift %wide {scalar=%n % 9}\nreturn %r")
    assert_compiles_right(source, tiny)


@pytest.mark.parametrize(
    "line, problem",
    [
        ("qconv2d %x, %w {groups=2}", "has 2 group"),
        ("qconv2d %x, %w {dilation=[3, 1]}", "window that spans [7, 3]"),
        ("qconv2d %x, %w, %sums", "needs 6 elements in its bias"),
        ("qconv2d %x, %w, shifts=%shifts", "together"),
        ("qconv2d %x, %w {x_zero=128}", "cannot have 128"),
        ("qmatmul %wide, %v {x_zero=1}", "cannot have 1"),
        ("qmatmul %m, %m", "cannot multiply"),
        ("qmatmul %m, %v : tensor<f32[5, 6]>", "cannot give f32"),
        ("tw.matmul %m.t, %v.t, sums=%m.t", "adds to sums of i32[5, 6]"),
        ("tw.depthwise %x.t, %w.t", "has 4 group"),
        ("requantize %m", "either a second operand or `scalar`"),
        ("requantize %m, %m", "takes i32"),
        ("qadd %m, %v", "cannot broadcast"),
        ("lookup %m, %shifts", "needs 256 elements"),
        ("pool_max %x {window=[2, 2], padding=[2, 0, 0, 0]}", "all padding"),
        ("tw.pool_min %x.t {window=[1, 1]} : tile<i8[1, 6, 6, 4]>", "all padding"),
        ("view %m {offset=1} : tensor<i8[35]>", "leaves %m"),
        ("take %m {indices=[5]}", "do not suit axis 0"),
        ("bitcast %m : tensor<i16[17]>", "cannot give"),
        ("assemble %m {offsets=[0], strides=[[6, 1]]} : tensor<i8[40]>", "an element twice"),
        ("assemble %m {offsets=[6], strides=[[7, 1]]} : tensor<i8[40]>", "no such place"),
        ("assemble %m {offsets=[0], strides=[[7, 1]], fill=200} : tensor<i8[40]>", "cannot fill"),
        ("host %m {kind=dequantize} : tensor<f32[5, 7]>", "positive `scale`"),
        ("host %m {kind=quantize, scale=1, zero=0} : tensor<i8[5, 7]>", "cannot quantize"),
        ("host %m {kind=convert} : tensor<i32[3]>", "another of its size"),
        ("host %m {kind=tflite} : tensor<i8[1]>", "needs a payload"),
    ],
)
def test_refusals(line, problem):
    assert problem in str(refusal(program(HEAD, f"{TILES}%r = {line}\nreturn %r")))


@pytest.mark.parametrize("kind", ["tflite", "pto"])
@pytest.mark.parametrize("on", ["pto", "golden"])
def test_a_damaged_payload_is_bad_input(kind, on, tiny):
    line = f'%r = host %m {{kind={kind}, payload=b64"e30="}} : tensor<i8[1]>'
    with pytest.raises(InputError, match=r"layer \d"):
        tilewright.run(program(HEAD, f"{line}\nreturn %r"), tiny, on=on)


def test_the_host_converts_to_floats_and_back(tiny):
    body = """
        %real = host %m {kind=dequantize, scale=0.5, zero=1} : tensor<f32[5, 7]>
        %r = host %real {kind=quantize, scale=0.25, zero=0} : tensor<i16[5, 7]>
        return %r"""
    source, m = program("%m: tensor<i8[5, 7]>", body), np.arange(35, dtype=np.int8).reshape(5, 7)
    assert interpret(source, m)[0].tolist() == (2 * (m - 1)).tolist()
    assert_compiles_right(source, tiny, m, host=True)
