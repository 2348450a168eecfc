"""Operators that place tensors in a larger one."""

import numpy as np

from tilewright.compiler.frontends.tflite.checks import QUANTIZED
from tilewright.compiler.frontends.tflite.node import Lowering, Node, quantization
from tilewright.compiler.library.quantized import layout, tables
from tilewright.compiler.refusals import require, resolve_axis, supported
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.ir import Value


def concatenation(node: Node) -> Value:
    first, indices = node.input(0).shape, range(len(node.inputs))
    shapes = [node.input(index, rank=len(first)).shape for index in indices]
    supported(first, "it joins scalars")
    axis = resolve_axis(node.option("axis"), len(first))
    require(len({shape[:axis] + shape[axis + 1 :] for shape in shapes}) == 1, "its inputs' shapes differ")
    node.produces((*first[:axis], sum(shape[axis] for shape in shapes), *first[axis + 1 :]))
    node.same_type(None, *indices)
    supported(not node.option("fused_activation_function"), "it has a fused activation")
    parts = [_on_output_scale(node, index) for index in indices if shapes[index][axis]]
    return layout.concatenate(node.builder, parts, axis)


def _on_output_scale(node: Node, index: int) -> Value:
    x, result = node.input(index), node.output
    if x.dtype not in QUANTIZED or (x.scales, x.zeros) == (result.scales, result.zeros):
        return node.value(index)
    supported(x.dtype == "u8", "its inputs are quantised unlike its output")
    source, target = quantization(x), quantization(result)
    ratio = np.float32(source.scale) * (np.float32(1) / np.float32(target.scale))
    supported(ratio < 2**22, "its output scale is too fine for its inputs")

    def function(q: Array) -> Array:
        return tables.round_away(q.astype(np.float32) * ratio - np.float32(source.zero) * ratio) + target.zero

    return tables.tabulate(node.builder, node.value(index), function)


def pack(node: Node) -> Value:
    shape, indices = node.input(0).shape, range(len(node.inputs))
    require(all(node.input(index).shape == shape for index in indices), "its inputs' shapes differ")
    axis = resolve_axis(node.option("axis"), len(shape) + 1)
    node.produces((*shape[:axis], len(indices), *shape[axis:]))
    node.same_type(None, *indices)
    parts = [node.builder.reshape(node.value(at), (*shape[:axis], 1, *shape[axis:])) for at in indices]
    return layout.concatenate(node.builder, parts, axis)


def pad(node: Node) -> Value:
    margins = pad_margins(node)
    dtype = node.same_type((*QUANTIZED, "i32", "i64"), 0)
    if node.has(2):
        value = node.constant(2, "fill value")
        require(value.size == 1 and node.input(2).dtype == dtype, f"its fill value is not one {dtype}")
        fill = int(value.item())
    else:
        fill = quantization(node.output).zero if dtype in QUANTIZED and node.output.scales else 0
    return layout.pad(node.builder, node.value(0), margins, fill)


def mirror_pad(node: Node) -> Value:
    margins, x = pad_margins(node), node.value(0)
    node.same_type(None, 0)
    repeats_edge = bool(node.option("mode"))
    # The last axes go first, while their short pieces are few.
    for axis, margin in reversed(list(enumerate(margins))):
        require(max(margin) < x.shape[axis] + repeats_edge, "a margin is wider than its input")
        sources = np.pad(np.arange(x.shape[axis]), margin, "symmetric" if repeats_edge else "reflect")
        x = layout.take(node.builder, x, axis, sources.tolist())
    return x


def pad_margins(node: Node) -> list[tuple[int, int]]:
    shape, amounts = node.input(0).shape, node.integers(1, "paddings")
    require(len(amounts) == 2 * len(shape), "it needs two amounts for each axis")
    require(min(amounts, default=0) >= 0, "an amount is negative")
    margins = list(zip(amounts[::2], amounts[1::2], strict=True))
    node.produces([size + sum(margin) for size, margin in zip(shape, margins, strict=True)])
    return margins or [(0, 0)]


LOWERINGS: dict[str, Lowering] = {
    "CONCATENATION": concatenation,
    "PACK": pack,
    "PAD": pad,
    "PADV2": pad,
    "MIRROR_PAD": mirror_pad,
}
