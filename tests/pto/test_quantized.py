"""The primitives as people write them: their defaults, chains of sums, and what the verifier refuses."""

import numpy as np
import pytest

import tilewright
from tests.pto.quantized_cases import CASES, HEAD, PARAMETERS, TILES
from tests.support.pto_checks import assert_compiles_right, interpret, program, refusal
from tilewright.isa.errors import InputError
from tilewright.verification.fuzz.networks.builder import random_array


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
