"""Convolutions of NHWC images: on the array, or one tap at a time on the vector unit."""

import math

import numpy as np

from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.floats.elementwise import constant, reinterpret
from tilewright.compiler.library.floats.products import finish, fits_array, on_array, sum_products
from tilewright.compiler.library.quantized.windows import Slide, window_attributes
from tilewright.compiler.library.tensor_forms import tap_reader
from tilewright.compiler.plan.array_mapping import depthwise_spec
from tilewright.isa.dtypes import Array, item_bytes
from tilewright.isa.pto.ir import Value
from tilewright.isa.pto.scalars import Number, weighted_sum

_DIAGONAL_BLOCK = 8


def conv2d(
    e: Emitter,
    x: Value,
    w: Value,
    rows: Slide,
    columns: Slide,
    bias: Value | None = None,
    dtype: str = "f32",
    low: float = -math.inf,
    high: float = math.inf,
    finite: bool = False,
) -> Value:
    """`w` is KH x KW x (C / groups) x O.

    `finite` promises that `x` holds no infinity or NaN, which would spread to neighbouring groups.
    """
    rows, columns = rows.simplified(), columns.simplified()
    shape = (x.shape[0], rows.positions, columns.positions, w.shape[3])
    if (
        not _slides(e, x, w)
        and finite
        and fits_array(x, w)
        and x.shape[3] > w.shape[2]
        and (weights := e.data(w)) is not None
    ):
        w = e.constant(_merge_groups(weights, x.shape[3] // w.shape[2]), "weights")
    groups = x.shape[3] // w.shape[2]
    if suits_array(e, x, w):
        geometry = {"dilation": (rows.dilation, columns.dilation), **window_attributes(rows, columns)}
        return on_array(e, "fconv2d", shape, x, w, bias, dtype, low, high, groups=groups, **geometry)
    return finish(e, e.reshape(_by_taps(e, x, w, rows, columns), shape), bias, dtype, low, high)


def _slides(e: Emitter, x: Value, w: Value) -> bool:
    return w.shape[2:] == (1, x.shape[3]) and depthwise_spec(e.machine, e.options, x.dtype) is not None


def suits_array(e: Emitter, x: Value, w: Value) -> bool:
    """Groups take turns on the array, so those of one input and one output are faster on the vector unit."""
    groups = x.shape[3] // w.shape[2]
    return fits_array(x, w) and (groups == 1 or w.shape[2] * w.shape[3] > groups or _slides(e, x, w))


def _merge_groups(weights: Array, groups: int) -> Array:
    """Thin groups side by side as the diagonal of a wider one. The zeros between them change no sum."""
    kh, kw, depth, outputs = weights.shape
    count = max(n for n in range(1, max(_DIAGONAL_BLOCK // depth, 1) + 1) if groups % n == 0)
    merged = np.zeros((kh, kw, count, depth, outputs), weights.dtype)
    for member in range(count):
        own = np.arange(outputs) // (outputs // groups) % count == member
        merged[:, :, member][..., own] = weights[..., own]
    return merged.reshape(kh, kw, count * depth, outputs)


def _by_taps(e: Emitter, x: Value, w: Value, rows: Slide, columns: Slide) -> Value:
    kh, kw, depth, outputs = w.shape
    groups, pixels = x.shape[3] // depth, rows.positions * columns.positions
    read_tap, known = tap_reader(e, x, rows, columns, 0, depth), e.data(w)
    bits, read_inside = f"i{8 * item_bytes(w.dtype)}", None
    # A weight that is not finite would turn the padding's zeros into NaN, so it is masked there.
    padded = rows.before or rows.after or columns.before or columns.after
    if padded and (known is None or not np.isfinite(known.astype(np.float32)).all()):
        inside = constant(e, np.full((1, *x.shape[1:3], 1), -1), bits)
        read_inside = tap_reader(e, inside, rows, columns, 0)

    def factors(ky: Number, kx: Number, channel: Number) -> tuple[Value, Value]:
        offset = weighted_sum((ky, kw * depth * outputs), (kx, depth * outputs), (channel, outputs))
        weights = e.read(w, (1, 1, groups, outputs // groups), offset)
        if read_inside:
            mask = e.reshape(read_inside(ky, kx), (1, pixels, 1, 1))
            weights = reinterpret(e, e.elementwise("and", reinterpret(e, weights, bits), mask), w.dtype)
        return e.reshape(read_tap(ky, kx, channel), (x.shape[0], pixels, groups, 1)), weights

    return sum_products(e, (x.shape[0], pixels, groups, outputs // groups), [kh, kw, depth], factors)
