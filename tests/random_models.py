"""Seeded random TFLite models that run wholly on the accelerator and are small enough for RTL.

`OPERATOR_CASES` maps a name to a function that gives a directed model's bytes.
"""

import math

import numpy as np

from tests.operator_cases import OPERATOR_CASES
from tilewright.fuzz.networks.builder import ModelBuilder, random_inputs

__all__ = ["OPERATOR_CASES", "random_inputs", "random_model"]

MAX_ELEMENTS = 4000
MAX_MACS = 150_000


def random_model(seed, *, dtype="i8", steps=None):
    """One to four operators, drawn from `steps`, by default all of them."""
    builder = ModelBuilder(seed, extreme=seed % 3 == 0)
    draw = Draw(builder.rng)
    x = builder.input(draw.shape(), dtype)
    spare, wanted = [], draw.number(1, 4)
    while len(builder.operators) < wanted:
        lists = (builder.tensors, builder.operators, builder.inputs)
        lengths = [len(entries) for entries in lists]
        result = draw.choice(steps or STEPS)(x, draw)
        results = result if isinstance(result, list) else [result]
        if result is None or not all(0 < math.prod(y.shape) <= MAX_ELEMENTS for y in results):
            for entries, length in zip(lists, lengths, strict=True):
                del entries[length:]
            continue
        spare += results[1:] + ([x] if builder.operators[:-1] and draw.chance(0.1) else [])
        x = results[0]
        if x.dtype == "i32":
            break
    return builder.build(x, *spare)


class Draw:
    def __init__(self, rng):
        self.rng = rng

    def number(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def chance(self, probability=0.5):
        return bool(self.rng.random() < probability)

    def choice(self, options):
        return options[self.number(0, len(options) - 1)]

    def pair(self, options):
        return self.choice(options), self.choice(options)

    def channels(self):
        return self.choice((1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 20, 33))

    def axis(self, x):
        return self.number(-len(x.shape), len(x.shape) - 1)

    def activation(self):
        return self.choice((None, None, None, None, "relu", "relu", "relu6", "relu1"))

    def shape(self):
        shape = (self.choice((1, 1, 1, 2, 3)), *self.pair((1, 2, 3, 4, 5, 6, 7, 8, 11)), self.channels())
        return (
            shape[self.choice((0, 0, 0, 0, 0, 1, 2, 3)) :]
            if math.prod(shape) < MAX_ELEMENTS
            else self.shape()
        )

    def window(self):
        return {
            "stride": self.pair((1, 1, 1, 2, 2, 3, 4)),
            "padding": self.choice(("same", "same", "valid")),
            "activation": self.activation(),
        }

    def partner(self, x, shape, **quantization):
        """A second operand: a new input or a constant."""
        make = x.builder.input if self.chance() else x.builder.random_constant
        return make(shape, x.dtype, **quantization)

    def broadcastable(self, x):
        if self.chance():
            return x.shape
        shape = [1 if self.chance() else size if size > 1 else self.number(1, 3) for size in x.shape]
        return shape[self.number(0, len(shape)) :]


KERNELS = (1, 1, 2, 3, 3, 3, 4, 5, 7)


def convolution(x, draw):
    if len(x.shape) != 4:
        return None
    kernel, dilation = draw.pair(KERNELS), draw.pair((1, 1, 1, 2, 3))
    divisors = [groups for groups in range(2, 6) if x.shape[3] % groups == 0]
    groups = draw.choice(divisors) if divisors and draw.chance(0.3) else 1
    channels = math.ceil(draw.channels() / groups) * groups
    window = draw.window() | {"per_channel": draw.chance(0.8)}
    y = x.conv(channels, kernel, dilation=dilation, groups=groups, **window)
    return _if_cheap(y, math.prod(kernel) * x.shape[3] // groups)


def depthwise(x, draw):
    if len(x.shape) != 4:
        return None
    kernel, dilation = draw.pair(KERNELS), draw.pair((1, 1, 1, 2, 3))
    more = draw.window() | {"per_channel": draw.chance(0.8)}
    y = x.depthwise(kernel, multiplier=draw.choice((1, 1, 1, 2, 3)), dilation=dilation, **more)
    return _if_cheap(y, math.prod(kernel))


def transposed_convolution(x, draw):
    if len(x.shape) != 4:
        return None
    kernel, window = draw.pair(KERNELS), draw.window()
    size = []
    for n, k, s in zip(x.shape[1:3], kernel, window["stride"], strict=True):
        size.append((n - 1) * s + (1 if window["padding"] == "same" else k) + draw.number(0, s - 1))
    y = x.transpose_conv(draw.channels(), kernel, size=size, bias=draw.chance(), **window)
    return _if_cheap(y, math.prod(kernel) * x.shape[3] / math.prod(window["stride"]))


def _if_cheap(y, depth):
    return y if min(y.shape) > 0 and math.prod(y.shape) * depth <= MAX_MACS else None


def dense(x, draw):
    flags = {name: draw.chance() for name in ("keep_dims", "per_channel", "bias")}
    return _if_cheap(x.dense(draw.channels(), activation=draw.activation(), **flags), x.shape[-1])


def batch_matmul(x, draw):
    if not 2 <= len(x.shape) <= 4:
        return None
    adj_x, adj_y = draw.chance(0.3), draw.chance(0.3)
    depth = x.shape[-2 if adj_x else -1]
    batch = [1 if draw.chance(0.3) else size if size > 1 else draw.number(1, 2) for size in x.shape[:-2]]
    other = draw.partner(x, (*batch[draw.number(0, 1) :], *(depth, draw.channels())[:: -1 if adj_y else 1]))
    return _if_cheap(x.matmul(other, adj_x=adj_x, adj_y=adj_y), depth)


def arithmetic(x, draw):
    name = draw.choice(("add", "add", "sub", "mul"))
    ratio = draw.choice((1, 0.5, 10 ** draw.rng.uniform(-1, 1), 10 ** draw.rng.uniform(-3, 3)))
    other = draw.partner(x, draw.broadcastable(x), scale=None if name == "mul" else x.scale * ratio)
    a, b = (
        draw.choice(((x, other), (x, other), (other, x), (x, x)))
        if other.tensor.data is not None
        else (x, other)
    )
    return getattr(a, name)(b, activation=draw.activation())


def maximum_or_minimum(x, draw):
    other = draw.partner(x, draw.broadcastable(x), scale=x.scale, zero=x.zero)
    return x.maximum(other) if draw.chance() else x.minimum(other)


def pool(x, draw):
    if len(x.shape) != 4:
        return None
    y = (x.average_pool if draw.chance() else x.max_pool)(draw.pair(KERNELS), **draw.window())
    return _if_cheap(y, 1)


def reduction(x, draw):
    axes = [draw.axis(x) for _ in range(draw.number(1, 3))]
    keep_dims = draw.chance() or len(axes) >= len(x.shape)
    return x.reduce(
        draw.choice(("MEAN", "MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")), axes, keep_dims=keep_dims
    )


def arg_extreme(x, draw):
    return x.arg(draw.choice(("ARG_MAX", "ARG_MIN")), draw.axis(x))


def rectifier(x, draw):
    name = draw.choice(("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1"))
    return x.move(name, x.shape) if draw.chance(0.3) else x.unary(name)


def sloped_rectifier(x, draw):
    if draw.chance():
        return x.unary("LEAKY_RELU", {"alpha": draw.choice((0.01, 0.1, 0.2, 0.5, 1.5, -0.3))})
    shape = [size if draw.chance() else 1 for size in x.shape][-3:]
    return x.prelu(draw.partner(x, shape, scale=draw.rng.uniform(0.001, 0.01)))


def smooth_activation(x, draw):
    # Outside this range the functions are flat, or LiteRT's fixed point leaves its domain.
    if not 1e-4 < x.scale < 4:
        return None
    choice = draw.number(0, 3)
    if choice == 0:
        return x.softmax(draw.choice((1.0, 1.0, 0.5, 2.3))) if x.shape[-1] < 512 else None
    return x.unary("HARD_SWISH") if choice == 1 else x.logistic() if choice == 2 else x.tanh()


def requantize(x, draw):
    return x.quantize(x.dtype, scale=x.scale * draw.choice((0.5, 1, 2, 4, draw.rng.uniform(0.5, 3))))


def rearrangement(x, draw):
    choice, rank = draw.number(0, 4), len(x.shape)
    if choice == 0:
        return x.reshape(
            draw.choice(
                ((-1,), (1, -1), (-1, x.shape[-1]), (1, x.shape[-1], -1, x.shape[0] if rank > 1 else 1))
            )
        )
    if choice == 1 and rank < 4:
        axis = draw.number(-rank - 1, rank)
        return x.move("EXPAND_DIMS", np.expand_dims(np.empty(x.shape), axis).shape, axis)
    if choice == 2 and max(x.shape) > 1:
        return x.move("SQUEEZE", [size for size in x.shape if size > 1], squeeze_dims=[])
    return x.transpose(draw.rng.permutation(rank).tolist())


def padding(x, draw):
    margins = [draw.pair((0, 0, 0, 1, 1, 2, 3)) for _ in x.shape]
    return x.pad(margins, draw.number(0, 127) if draw.chance() else None)


def join(x, draw):
    axis, count = draw.axis(x), draw.number(1, 3)
    if len(x.shape) < 4 and draw.chance():
        return x.pack(
            *(draw.partner(x, x.shape, scale=x.scale, zero=x.zero) for _ in range(count)), axis=axis
        )
    others = []
    for _ in range(count):
        shape = list(x.shape)
        shape[axis] = draw.number(1, 6)
        others.append(x if draw.chance(0.2) else draw.partner(x, shape, scale=x.scale, zero=x.zero))
    return x.concatenate(*others, axis=axis)


def split(x, draw):
    axis = draw.axis(x)
    size = x.shape[axis]
    if size <= 4 and len(x.shape) > 1 and draw.chance():
        return x.unpack(axis)
    if size > 1 and draw.chance():
        return x.split([draw.number(1, size - 1), -1], axis)
    return x.split(draw.choice([parts for parts in range(1, 5) if size % parts == 0]), axis)


def part(x, draw):
    if draw.chance(0.2):
        axis = draw.axis(x)
        return x.gather([draw.number(0, x.shape[axis] - 1) for _ in range(draw.number(1, 5))], axis)
    if draw.chance(0.3):
        starts = [draw.number(0, size // 2) for size in x.shape]
        return x.slice(
            starts, [draw.choice((-1, draw.number(1, n - at))) for n, at in zip(x.shape, starts, strict=True)]
        )
    key = []
    for size in x.shape:
        start, stop = (draw.number(-size - 2, size + 2) if draw.chance(0.4) else None for _ in range(2))
        entry = slice(start, stop, draw.choice((1, 1, 1, 2, 3, -1, -1, -2)))
        key.append(draw.number(-size, size - 1) if draw.chance(0.15) else entry)
    if draw.chance(0.3):
        key = key[: draw.number(1, len(key))] if draw.chance() else [..., *key[draw.number(1, len(key)) :]]
    if len(x.shape) < 4 and draw.chance(0.2):
        key.insert(draw.number(0, len(key)), None)
    y = x[tuple(key)]
    return y if y.shape else None


def resize(x, draw):
    if len(x.shape) != 4:
        return None
    size = [
        draw.choice((n, 2 * n, 2 * n, 3 * n, draw.number(1, 14), draw.number(1, 14))) for n in x.shape[1:3]
    ]
    sampling = draw.choice(({}, {"align_corners": True}, {"half_pixel": True}))
    return x.resize(size, bilinear=x.dtype == "i8" and draw.chance(), **sampling)


STEPS = (
    *(convolution,) * 4,
    *(depthwise,) * 3,
    *(dense, arithmetic, pool) * 2,
    transposed_convolution,
    batch_matmul,
    maximum_or_minimum,
    reduction,
    arg_extreme,
    rectifier,
    sloped_rectifier,
    smooth_activation,
    requantize,
    rearrangement,
    padding,
    join,
    split,
    part,
    resize,
)
