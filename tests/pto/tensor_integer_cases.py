"""Random uses of the integer tensor operations, each with an independent statement of its result."""

import math
from fractions import Fraction
from itertools import product

import numpy as np

from tests.pto.tensor_cases import Case, in_layout, over_windows
from tilewright.isa.dtypes import DTYPES

INTEGERS = ("i8", "u8", "i16", "u16", "i32", "u32")
BINARY = {
    "add": lambda a, b, bits: a + b,
    "sub": lambda a, b, bits: a - b,
    "mul": lambda a, b, bits: a * b,
    "max": lambda a, b, bits: max(a, b),
    "min": lambda a, b, bits: min(a, b),
    "and": lambda a, b, bits: a & b,
    "or": lambda a, b, bits: a | b,
    "xor": lambda a, b, bits: a ^ b,
    "shl": lambda a, b, bits: a << b % bits,
    "shr": lambda a, b, bits: a >> b % bits,
}


def values(rng, dtype, shape):
    """Random, with many at the ends of the range."""
    info = np.iinfo(DTYPES[dtype])
    ends = rng.choice([info.min, info.max, 0, 1], shape)
    return np.where(rng.random(shape) < 0.25, ends, rng.integers(info.min, info.max + 1, shape)).astype(
        info.dtype
    )


def sizes(rng, rank, most=9):
    return tuple(rng.integers(1, most + 1, rank).tolist())


def wrapped(numbers, dtype):
    return np.array(np.asarray(numbers, object) % 2**32, np.int64).astype(DTYPES[dtype])


def each(function, dtype, *arrays):
    """With Python's integers, which do not overflow."""
    return wrapped(np.frompyfunc(function, len(arrays), 1)(*(np.asarray(x, object) for x in arrays)), dtype)


def rounded(value, mode):
    if mode == "floor":
        return math.floor(value)
    if mode == "away" and value < 0:
        return -rounded(-value, mode)
    return math.floor(value + Fraction(1, 2))


def binary(rng, dtype, name):
    shape, form = sizes(rng, rng.integers(0, 4)), rng.integers(4)
    a = values(rng, dtype, tuple(size if rng.random() < 0.8 else 1 for size in shape))
    if form == 0:
        b = int(rng.integers(-(2**32), 2**32))
        text, inputs = f"%r = {name} %0 {{scalar={b}}}", [a]
    elif form == 1:
        inputs = [a, values(rng, "i32", (1,))]
        text, b = f"%s = element %1\n%r = {name} %0 {{scalar=%s}}", int(inputs[1][0])
    else:
        b = values(rng, dtype, tuple(size if rng.random() < 0.7 else 1 for size in shape[rng.integers(2) :]))
        text, inputs = f"%r = {name} %0, %1", [a, b]
    bits = 8 * a.itemsize
    return Case(
        text, inputs, lambda: each(lambda x, y: BINARY[name](x, y, bits), dtype, a, wrapped(b, dtype))
    )


def relu(rng, dtype):
    a = values(rng, dtype, sizes(rng, 2))
    return Case("%r = relu %0", [a], lambda: a * (a > 0))


def cast(rng, dtype, to, sat):
    a, info = values(rng, dtype, sizes(rng, 2)), np.iinfo(DTYPES[to])
    keep = (lambda x: min(max(x, info.min), info.max)) if sat else int
    return Case(f"%r = cast %0 {{dtype={to}, sat={int(sat)}}}", [a], lambda: each(keep, to, a))


def scale(rng, dtype, mode):
    a, to = values(rng, dtype, sizes(rng, 2)), str(rng.choice(INTEGERS[:5]))
    low, high = np.iinfo(DTYPES[to]).min + 3, np.iinfo(DTYPES[to]).max - 5
    multiplier, zero = int(rng.integers(-(2**31), 2**31)), int(rng.integers(-100, 100))
    shift = 31 + max(8 * (a.itemsize - DTYPES[to].itemsize), 0)
    if rng.random() < 0.4:
        multiplier, shift = 3, 1

    def one(x):
        if mode == "double":
            first = min(shift, 31)
            value = rounded(
                Fraction(rounded(Fraction(x * multiplier, 2**first), "up"), 2 ** (shift - first)), "away"
            )
        else:
            value = rounded(Fraction(x * multiplier, 2**shift), mode)
        return min(max(value + zero, low), high)

    given = f"multiplier={multiplier}, shift={shift}, rounding={mode}, zero={zero}, low={low}, high={high}"
    return Case(f"%r = scale %0 {{{given}, dtype={to}}}", [a], lambda: each(one, to, a))


def matmul(rng, dtype, batches=((), ())):
    m, k, n = sizes(rng, 3, 19)
    a = values(rng, dtype, (*batches[0], m, k))
    b = values(rng, rng.choice([f"i{dtype[1:]}", f"u{dtype[1:]}", "i8"]), (*batches[1], k, n))
    name, to = "batch_matmul" if batches[0] else "matmul", rng.choice(["i32", "u32"])
    text = f"%r = {name} %0, %1 {{accum_dtype={to}}}"
    return Case(text, [a, b], lambda: wrapped(a.astype(object) @ b.astype(object), to))


def _image(rng, dtype, channels, kernel, dilation):
    padding = [int(rng.integers(size)) for size in kernel * 2]
    spans = [(size - 1) * gap + 1 for size, gap in zip(kernel, dilation, strict=True)]
    x = values(rng, dtype, (*sizes(rng, 1, 2), *(span + rng.integers(5) for span in spans), channels))
    return x, list(sizes(rng, 2, 3)), padding, str(rng.choice(["row", "nhwc", "nchw"]))


def conv2d(rng, dtype):
    (groups, depth, each_group), kernel, dilation = sizes(rng, 3, 3), sizes(rng, 2, 3), list(sizes(rng, 2, 2))
    x, stride, padding, layout = _image(rng, dtype, groups * depth, kernel, dilation)
    w = values(rng, rng.choice([dtype, "i8"]), (*kernel, depth, groups * each_group))
    bias = [values(rng, "i32", w.shape[3:])] * int(rng.integers(2))

    def fold(window):
        return [
            sum(int(one[o]) for one in bias)
            + sum(
                int(pixel[o // each_group * depth + c]) * int(w[tap][c, o])
                for (tap, pixel), c in product(window.items(), range(depth))
            )
            for o in range(w.shape[3])
        ]

    given = f"accum_dtype=i32, stride={stride}, padding={padding}, dilation={dilation}, groups={groups}"
    return Case(
        f"%r = conv2d %0, %1{', %2' * len(bias)} {{{given}}}",
        [in_layout(x, layout), w, *bias],
        lambda: in_layout(wrapped(over_windows(x, kernel, stride, padding, dilation, fold), "i32"), layout),
        layout,
    )


def pool(rng, dtype, name):
    kernel, accumulator = list(sizes(rng, 2, 4)), "u32" if dtype == "u32" else "i32"
    x, stride, padding, layout = _image(rng, dtype, sizes(rng, 1)[0], kernel, (1, 1))

    def fold(window):
        pixels = np.array(list(window.values()), np.int64)
        if name == "max_pool":
            return pixels.max(0).tolist()
        return [
            rounded(Fraction(int(total), len(pixels)), "away")
            for total in wrapped(pixels.sum(0), accumulator)
        ]

    given = f"window={kernel}, stride={stride}, padding={padding}"
    given += f", accum_dtype={accumulator}" * (name == "avg_pool")
    return Case(
        f"%r = {name} %0 {{{given}}}",
        [in_layout(x, layout)],
        lambda: in_layout(wrapped(over_windows(x, kernel, stride, padding, (1, 1), fold), dtype), layout),
        layout,
    )


def reduction(rng, dtype, name):
    x, keep = values(rng, dtype, sizes(rng, rng.integers(1, 5), 7)), bool(rng.integers(2))
    axes = tuple(axis - x.ndim for axis in range(x.ndim) if rng.random() < 0.6) or (0,)
    text = f"%r = {name} %0 {{axes={list(axes)}, keep={int(keep)}"
    if name == "reduce_max":
        return Case(text + "}", [x], lambda: x.max(axes, keepdims=keep))
    to = rng.choice([wide for wide in INTEGERS if DTYPES[wide].itemsize >= x.itemsize])
    return Case(
        f"{text}, accum_dtype={to}}}", [x], lambda: wrapped(x.astype(object).sum(axes, keepdims=keep), to)
    )


def moves(rng, dtype):
    x, order = values(rng, dtype, (7, *sizes(rng, 2))), rng.permutation(3).tolist()
    part = f"sizes=[3, {x.shape[1]}, 1], steps=[-2, 1, 1]"
    start = np.array([rng.integers(4, 7)], np.int32)
    wanted = x[start[0] :: -2][:3, :, :1]
    return [
        Case("%r = copy %0", [x], lambda: x),
        Case(f"%r = reshape %0 {{shape=[{x.size}]}}", [x], x.ravel),
        Case(
            f"%t = transpose %0 {{order={order}}}\n%r = transpose %t",
            [x],
            lambda: x.transpose(order).swapaxes(1, 2),
        ),
        Case(f"%r = slice %0 {{starts=[{start[0]}, 0, 0], {part}}}", [x], lambda: wanted),
        Case(f"%s = element %1\n%r = slice %0 {{starts=[%s, 0, 0], {part}}}", [x, start], lambda: wanted),
        Case("%r = layout_transform %0 {layout=col}", [x], lambda: x.swapaxes(1, 2)),
        Case("%r = layout_transform %0 {layout=nhwc}", [x[None]], lambda: np.moveaxis(x[None], 1, 3), "nchw"),
    ]


def neural(rng, dtype):
    x, step = values(rng, dtype, sizes(rng, 3)), float(rng.choice([0.004, 0.06, 0.5, 20]))
    affine = [values(rng, rng.choice(["i8", "i16"]), x.shape[-1:]) for _ in range(2)]
    scales = [f"{2 / np.iinfo(one.dtype).max:.9f}" for one in affine]
    norm = f"accum_dtype=i32, scale={step}, out_scale=0.03, out_zero=7"
    softmax = f"accum_dtype=i32, scale={step}, axis={rng.integers(3)}, dtype={rng.choice(INTEGERS[:4])}"
    return [
        Case(f"%r = softmax %0 {{{softmax}}}", [x]),
        Case(
            f"%r = gelu %0 {{scale={step}, zero=9, out_scale={step / 2}, dtype={rng.choice(INTEGERS[:4])}}}",
            [x],
        ),
        Case(f"%r = layer_norm %0 {{{norm}}}", [x]),
        Case(
            f"%r = layer_norm %0, %1, %2 {{{norm}, gamma_scale={scales[0]}, beta_scale={scales[1]}}}",
            [x, *affine],
        ),
    ]


def elementwise_cases(rng, dtype):
    cases = [relu(rng, dtype), *(binary(rng, dtype, name) for name in BINARY)]
    cases += [cast(rng, dtype, to, sat) for to in INTEGERS for sat in (False, True)]
    cases += [scale(rng, dtype, mode) for mode in ("floor", "up", "away", "double") if dtype != "u32"]
    return cases + moves(rng, dtype) + (neural(rng, dtype) if dtype.endswith("8") else [])


def summing_cases(rng, dtype):
    """The operations that have more than one lowering."""
    batches = [((3,), (3,)), ((1,), (2,)), ((2,), (1,))][rng.integers(3)]
    return [
        matmul(rng, dtype),
        matmul(rng, dtype, batches),
        conv2d(rng, dtype),
        *(pool(rng, dtype, name) for name in ("max_pool", "avg_pool")),
        *(reduction(rng, dtype, name) for name in ("reduce_sum", "reduce_max")),
    ]
