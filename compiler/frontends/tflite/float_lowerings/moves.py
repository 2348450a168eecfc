"""Joining, padding, resizing and converting floats. The other moves are the same for every type."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tilewright.compiler.frontends.tflite.checks import QUANTIZED
from tilewright.compiler.frontends.tflite.float_node import FloatLowering, FloatNode, rounded
from tilewright.compiler.frontends.tflite.float_weights import real_values
from tilewright.compiler.frontends.tflite.lowerings import indexing, joining, logic, resizing
from tilewright.compiler.frontends.tflite.node import Lowering
from tilewright.compiler.library.floats.elementwise import apply, cast, constant, reinterpret
from tilewright.compiler.library.quantized import layout
from tilewright.compiler.library.quantized.resize import Sampling
from tilewright.compiler.refusals import require, supported
from tilewright.isa.dtypes import DTYPES, FLOATS, Array, item_bytes
from tilewright.isa.pto.ir import Value

_CONVERTIBLE = (*FLOATS, "i8", "u8", "i16", "u16", "i32", "u32")


def join(lowering: Lowering, node: FloatNode) -> Value:
    """The parts must be held in one type."""
    node.same_type(FLOATS, *range(len(node.inputs)))
    node.values = [
        value and node.cast(value, node.result, f"'{node.input(index).name}'")
        for index, value in enumerate(node.values)
    ]
    joined = lowering(node)
    assert isinstance(joined, Value)
    return joined


def in_one_type(lowering: Lowering, indices: tuple[int, ...], node: FloatNode) -> Value | Sequence[Value]:
    """Those inputs take the type in which all are held, or else f32."""
    types = {node.real(at).dtype for at in indices}
    dtype = types.pop() if len(types) == 1 else "f32"
    node.values = [
        node.cast(node.real(at), dtype, f"'{node.input(at).name}'") if at in indices else value
        for at, value in enumerate(node.values)
    ]
    return lowering(node)


def pad(node: FloatNode) -> Value:
    builder, margins, x = node.builder, joining.pad_margins(node), node.real(0)
    fill = node.constant(2, "fill value") if node.has(2) else np.zeros(1, np.float32)
    require(fill.size == 1 and fill.dtype.kind == "f", "its fill value is not one float")
    if not fill.any():
        return layout.pad(builder, x, margins, 0)
    # Only an integer type takes another fill.
    bits = f"i{8 * item_bytes(x.dtype)}"
    pattern = rounded(fill.reshape(1), x.dtype, "its fill value").view(DTYPES[bits]).item()
    return reinterpret(builder, layout.pad(builder, reinterpret(builder, x, bits), margins, pattern), x.dtype)


def resize_bilinear(node: FloatNode) -> Value:
    builder, (size, sampling), x = node.builder, resizing.bilinear_geometry(node), node.real(0)
    for axis, dtype in ((2, "f32"), (1, node.result)):
        positions = _source_positions(x.shape[axis], size[axis - 1], sampling)
        lower, upper = (
            layout.take(builder, x, axis, whole(positions).astype(int).tolist())
            for whole in (np.floor, np.ceil)
        )
        weights = constant(builder, (positions % 1).reshape([-1 if at == axis else 1 for at in range(4)]))
        step = apply(builder, "fmul", apply(builder, "fsub", upper, lower, "f32"), weights)
        x = apply(builder, "fadd", step, lower, dtype)
    return x


def _source_positions(old: int, new: int, sampling: Sampling) -> Array:
    numerator, denominator = sampling.ratio(old, new)
    half = 0.5 * sampling.half_pixel
    return np.clip((np.arange(new) + half) * numerator / denominator - half, 0, old - 1)


def dequantize(node: FloatNode) -> Value:
    """Weights that are stored in fp16 or as integers become constants."""
    x = node.input(0)
    node.produces(x.shape)
    if x.dtype in QUANTIZED and x.scales:
        return node.builder.constant(real_values(x, node.constant(0, "input")))
    value = node.real(0)
    return value if x.data is None else node.builder.constant(x.data.astype(np.float32))


def convert(node: FloatNode) -> Value:
    source, target = node.input(0).dtype, node.output.dtype
    node.produces(node.input(0).shape)
    usable = source in (*_CONVERTIBLE, "bool") and target in _CONVERTIBLE
    supported(usable, f"the accelerator has no form of it from {source} to {target}")
    # Integers stay exact in f32, and are often beyond a 16-bit float.
    return cast(node.builder, node.value(0), target)


LOWERINGS: dict[str, FloatLowering] = {
    "CONCATENATION": partial(join, joining.concatenation),
    "PACK": partial(join, joining.pack),
    **dict.fromkeys(("SELECT", "SELECT_V2"), partial(in_one_type, logic.choose, (1, 2))),
    "DYNAMIC_UPDATE_SLICE": partial(in_one_type, indexing.dynamic_update_slice, (0, 1)),
    "PAD": pad,
    "PADV2": pad,
    "RESIZE_BILINEAR": resize_bilinear,
    "DEQUANTIZE": dequantize,
    "CAST": convert,
}
