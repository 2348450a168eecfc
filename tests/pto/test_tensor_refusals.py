"""What the verifier says of a tensor operation that is misused."""

import numpy as np
import pytest

import tilewright
from tests.support.pto_checks import program, refusal

PARAMETERS = (
    "%a: tensor<i8[4, 6]>, %b: tensor<i8[6, 3]>, %h: tensor<i16[4, 6]>, %u: tensor<u32[4]>, "
    "%c: tensor<i8[4, 6], layout=col>, %f: tensor<f32[4, 6]>, %x: tensor<i8[1, 5, 5, 4]>, "
    "%w: tensor<i8[3, 3, 4, 2]>, %p: tensor<i8[2, 4, 4]>, %q: tensor<i8[3, 4, 4]>, %long: tensor<i8[4096]>"
)
NORM = "accum_dtype=i32, scale=0.1, out_scale=0.1"
REFUSED = {
    "add %a, %h": "needs the same dtype",
    "add %a, %c": "needs the same layout",
    "add %a, %b": "cannot broadcast",
    "add %a": "needs one second operand",
    "add %a, %a {scalar=1}": "needs one second operand",
    "mul %a {scalar=0.5}": "has a float scalar",
    "shl %f, %f": "but %f is",
    "add %a, %a : tensor<i32[4, 6]>": "no cast is implicit",
    "cast %a": "needs the type of its result",
    "cast %a : tensor<raw[4, 6]>": "cannot give raw",
    "scale %a {factor=0.5}": "takes no `factor`",
    "scale %f {factor=0.5, shift=1}": "takes no `shift`",
    "scale %a {multiplier=1, low=5, high=4}": "cannot have high=4",
    "scale %u {multiplier=1}": "but %u is",
    "matmul %a, %b": "needs the attribute",
    "matmul %a, %b {accum_dtype=i16}": "cannot sum i8 in i16",
    "matmul %a, %a {accum_dtype=i32}": "needs shapes MxK and KxN",
    "matmul %f, %b {accum_dtype=f32}": "no cast is implicit",
    "matmul %p, %p {accum_dtype=i32}": "needs 2 axes",
    "batch_matmul %p, %q {accum_dtype=i32}": "two sizes of batch",
    "conv2d %x, %w {accum_dtype=i32, groups=2}": "4 channels in 2 group(s)",
    "conv2d %x, %w, %u {accum_dtype=i32}": "needs a bias of i32[2]",
    "conv2d %x, %w {accum_dtype=i32, dilation=[3, 1]}": "window of 7x3",
    "conv2d %x, %w {accum_dtype=i32, stride=[0, 1]}": "cannot be 0",
    "max_pool %x {window=[2, 2], padding=[0, 2, 0, 0]}": "all padding",
    "avg_pool %x {window=[2, 2], accum_dtype=u32}": "cannot average i8 in u32",
    "reduce_sum %h {accum_dtype=i8}": "cannot sum i16 in i8",
    "reduce_max %a {axes=[2]}": "has no axis 2",
    "reduce_max %a {axes=[1, -1]}": "names an axis twice",
    "softmax %a {accum_dtype=i32}": "needs the attribute `scale`",
    "softmax %a {accum_dtype=i32, scale=0}": "cannot have scale=0",
    "softmax %long {accum_dtype=i32, scale=1}": "rows of at most 4,095",
    "softmax %f {accum_dtype=f32, scale=1}": "takes no `scale`",
    f"layer_norm %a, %long {{{NORM}}}": "needs a gamma for each column",
    f"layer_norm %a {{{NORM}, epsilon=-1}}": "cannot have epsilon",
    "gelu %a {scale=1, out_scale=1, zero=200}": "cannot have zero=200",
    "reshape %a {shape=[5, 5]}": "cannot make 25 elements of 24",
    "slice %a {starts=[2, 0], sizes=[2, 1], steps=[2, 1]}": "leaves axis 0",
    "slice %a {sizes=[2]}": "has 1 sizes",
    "transpose %a {order=[0, 0]}": "needs each axis once",
    "layout_transform %a {layout=nchw}": "nchw",
}


@pytest.mark.parametrize(("operation", "problem"), REFUSED.items())
def test_refusal(operation, problem):
    message = str(refusal(program(PARAMETERS, f"%r = {operation}\nreturn %r")))
    assert message.startswith("test.pto:3:")
    assert problem in message.replace(operation, "")


def test_a_slice_is_checked_when_it_runs(tiny):
    body = "%s = element %k\n%r = slice %a {starts=[%s], sizes=[3], steps=[-2]}\nreturn %r"
    source, inputs = (
        program("%a: tensor<i8[9]>, %k: tensor<i32[1]>", body),
        [np.zeros(9, np.int8), np.int32([3])],
    )
    assert "leaves axis 0" in str(refusal(source, *inputs))
    assert tilewright.run(source, tiny, on="golden", inputs=inputs).fault.name == "check_failed"
