"""Uses of the float tensor operations, on data with zeros, infinities and NaN."""

import numpy as np

from tests.pto.tensor_cases import Case, in_layout
from tilewright.isa.dtypes import DTYPES, FLOATS
from tilewright.isa.pto.signatures.tensor_elementwise import FLOAT_FUNCTIONS

SUMS = "accum_dtype=f32"
EDGES = [0.0, -0.0, np.inf, -np.inf, -np.nan, 6e-8, 1e-40, 65504, 3e38]


def floats(rng, dtype, *shape, edges=0.0):
    """`edges` is the share of zeros, infinities, NaN and the like."""
    plain = rng.normal(size=shape) * 4 ** rng.uniform(-2, 1, shape)
    with np.errstate(over="ignore"):
        return np.where(rng.random(shape) < edges, rng.choice(EDGES, shape), plain).astype(DTYPES[dtype])


def elementwise_cases(rng, dtype):
    a, b = floats(rng, dtype, 3, 5, 7, edges=0.3), floats(rng, dtype, 5, 1, edges=0.3)
    whole = np.int32([-70000, 2049, 2051, 2**31 - 1, 0])
    for name in ("add", "sub", "mul", "div", "max", "min"):
        yield Case(f"%r = {name} %0, %1", [b, a])
        yield Case(f"%r = {name} %0 {{scalar=0.1}}", [a])
    yield Case("%s = element %1\n%r = div %0 {scalar=%s}", [a, whole[1:2]])
    yield Case("%r = add %0, %0", [floats(rng, dtype)])
    for name in (*FLOAT_FUNCTIONS, "relu", "gelu"):
        yield Case(f"%r = {name} %0", [a])
    for given in ("factor=0.3", "over_sqrt=7", "factor=1e300"):
        yield Case(f"%r = scale %0 {{{given}}}", [a])
    for sat, mode in enumerate(rng.choice(["rne", "rtz", "rtm", "rtp", "rna", "rto", "rhb"], 2)):
        for to in (*FLOATS, "i8", "u32"):
            yield Case(f"%r = cast %0 {{dtype={to}, rmode={mode}, sat={sat}}}", [a])
        yield Case(f"%r = cast %0 {{dtype={dtype}, rmode={mode}, sat={sat}}}", [whole])


def fold_cases(rng, dtype):
    for shape, axes in (
        ((3, 1), [1]),
        ((2, 15), [1]),
        ((3, 43), [1]),
        ((1061,), [0]),
        ((131, 3), [0]),
        ((3, 4, 1, 5, 2, 9), [0, 3, 2, 5]),
    ):
        x = floats(rng, dtype, *shape, edges=2 / np.prod(shape))
        yield Case(f"%r = reduce_sum %0 {{axes={axes}, {SUMS}}}", [x])
        yield Case(f"%r = reduce_max %0 {{axes={axes}, keep=true}}", [x])
        yield Case(f"%r = softmax %0 {{axis={axes[0]}, {SUMS}}}", [x])
    for length in (1, 9, 150):
        x, affine = floats(rng, dtype, 2, 3, length, edges=0.002), floats(rng, dtype, 2, length)
        yield Case(f"%r = layer_norm %0, %1, %2 {{{SUMS}}}", [x, *affine])
    yield Case(f"%r = layer_norm %0 {{{SUMS}, epsilon=0.1}}", [floats(rng, dtype, 21)])
    x = floats(rng, dtype, 2, 13, 12, 3, edges=0.004)
    for window in (
        "window=[1, 1]",
        "window=[3, 2], stride=[2, 1], padding=[1, 1, 2, 0]",
        "window=[13, 12]",
        "window=[12, 11], stride=[1, 2], padding=[1, 0, 0, 2]",
    ):
        yield Case(f"%r = avg_pool %0 {{{window}, {SUMS}}}", [x])
        yield Case(f"%r = max_pool %0 {{{window}}}", [in_layout(x, "nchw")], layout="nchw")


def product_cases(rng, dtype):
    for depth in (1, 6, 19):
        a, b = floats(rng, dtype, 2, 5, depth, edges=0.02), floats(rng, dtype, 2, depth, 7, edges=0.02)
        yield Case(f"%r = matmul %0, %1 {{{SUMS}}}", [a[0], b[0]])
        yield Case(f"%r = batch_matmul %0, %1 {{{SUMS}}}", [a[: 1 + depth % 2], b])
    x = floats(rng, dtype, 2, 6, 5, 6, edges=0.01)
    for groups, outputs, geometry in (
        (1, 5, "padding=[1, 0, 2, 1], stride=[2, 1]"),
        (2, 4, "dilation=[2, 1]"),
        (6, 6, "padding=[1, 1, 1, 1]"),
        (6, 12, "stride=[1, 2]"),
    ):
        w, bias = floats(rng, dtype, 3, 2, 6 // groups, outputs), floats(rng, "f32", outputs)
        w[0, 0, 0, 0] = np.inf
        yield Case(f"%r = conv2d %0, %1, %2 {{{SUMS}, groups={groups}, {geometry}}}", [x, w, bias])
