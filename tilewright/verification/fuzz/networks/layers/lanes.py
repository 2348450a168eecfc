"""Random layers that work element by element, and reductions."""

import numpy as np

from tilewright.verification.fuzz.networks.builder import Handle
from tilewright.verification.fuzz.networks.draw import LayerDraw

_FLOAT_FUNCTIONS = (
    "TANH",
    "LOGISTIC",
    "ELU",
    "GELU",
    "HARD_SWISH",
    "NEG",
    "ABS",
    "SQUARE",
    "EXP",
    "LOG",
    "SQRT",
    "RSQRT",
    "DIV",
    "SOFTMAX",
    "LOG_SOFTMAX",
)


def arithmetic(x: Handle, draw: LayerDraw) -> Handle | None:
    name = draw.choice(("add", "add", "sub", "mul"))
    ratio = draw.choice((1, 0.5, 10 ** draw.rng.uniform(-1, 1), 10 ** draw.rng.uniform(-3, 3)))
    scale = x.scale * ratio if x.scale and name != "mul" else None
    other = draw.earlier(x) or draw.partner(x, draw.broadcastable(x), scale=scale)
    a, b = draw.choice(
        ((x, other), (x, other), (other, x), (x, x) if other.tensor.data is not None else (x, other))
    )
    combine = {"add": a.add, "sub": a.sub, "mul": a.mul}[name]
    return combine(b, activation=draw.activation())


def maximum_or_minimum(x: Handle, draw: LayerDraw) -> Handle | None:
    combine = x.maximum if draw.chance() else x.minimum
    other = draw.earlier(x, alike=True) or draw.partner(x, draw.broadcastable(x), scale=x.scale, zero=x.zero)
    return combine(other)


def reduction(x: Handle, draw: LayerDraw) -> Handle | None:
    axes = [draw.axis(x) for _ in range(draw.number(1, 3))]
    keep_dims = draw.chance() or len(axes) >= len(x.shape)
    return x.reduce(
        draw.choice(("MEAN", "MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")), axes, keep_dims=keep_dims
    )


def arg_extreme(x: Handle, draw: LayerDraw) -> Handle | None:
    return x.arg(draw.choice(("ARG_MAX", "ARG_MIN")), draw.axis(x))


def rectifier(x: Handle, draw: LayerDraw) -> Handle | None:
    # LiteRT has the last two only for 8 bits and floats.
    name = draw.choice(("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1")[: 2 if x.dtype == "i16" else 4])
    return x.move(name, x.shape) if draw.chance(0.3) else x.unary(name)


def sloped_rectifier(x: Handle, draw: LayerDraw) -> Handle | None:
    if draw.chance():
        return x.unary("LEAKY_RELU", {"alpha": draw.choice((0.01, 0.1, 0.2, 0.5, 1.5, -0.3))})
    shape = [size if draw.chance() else 1 for size in x.shape][-3:]
    return x.prelu(draw.partner(x, shape, scale=draw.rng.uniform(0.001, 0.01)))


def smooth_activation(x: Handle, draw: LayerDraw) -> Handle | None:
    # Outside this range the functions are flat, or LiteRT's fixed point leaves its domain.
    if not 1e-4 < x.scale < 4:
        return None
    choice = draw.number(0, 3)
    if choice == 0:
        return x.softmax(draw.choice((1.0, 1.0, 0.5, 2.3))) if x.shape[-1] < 512 else None
    return x.unary("HARD_SWISH") if choice == 1 else x.logistic() if choice == 2 else x.tanh()


def requantize(x: Handle, draw: LayerDraw) -> Handle | None:
    return x.quantize(x.dtype, scale=x.scale * draw.choice((0.5, 1, 2, 4, draw.rng.uniform(0.5, 3))))


def float_function(x: Handle, draw: LayerDraw) -> Handle | None:
    """Each gets values within its domain, whose results fit fp16."""
    name = draw.choice(_FLOAT_FUNCTIONS)
    if name in ("LOG", "SQRT", "RSQRT", "DIV"):
        positive = x.unary("ABS").add(x.builder.constant(np.array(0.5, np.float32)))
        return (
            x.move(name, x.shape, positive, fused_activation_function=0)
            if name == "DIV"
            else positive.unary(name)
        )
    if name == "SOFTMAX":
        # The exponential magnifies the rounding of a large input beyond any relative tolerance.
        return x.unary(name, {"beta": draw.choice((1.0, 0.5))}) if x.rms < 5 else None
    if name == "SQUARE":
        return x.builder.operator(name, [x], x.builder.tensor(x.shape, "f32", rms=2 * x.rms**2))
    return (x.unary("RELU6") if name == "EXP" else x).unary(name)
