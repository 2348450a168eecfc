"""Operators that cut, join, repeat and pad. Each keeps the order in which its input lies."""

import math
from collections.abc import Mapping
from itertools import accumulate

import numpy as np

from tilewright.compiler.frontends.onnx.axis_order import Held
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.operands import aligned, float_type, is_real, leading_order
from tilewright.compiler.frontends.onnx.registry import Lowering
from tilewright.compiler.library.floats import elementwise as floats
from tilewright.compiler.library.quantized import layout
from tilewright.compiler.library.tensor_forms import walk_of
from tilewright.compiler.refusals import require, resolve_axis, supported
from tilewright.isa.dtypes import DTYPES, item_bytes
from tilewright.isa.pto.ir import Value

# `take` costs an instruction for each entry.
_MOST_TAKEN = 1 << 12


def _part(node: Node, ranges: Mapping[int, range]) -> Held:
    """Reads through any view that gave the input."""
    held = node.held(0)
    source, offset, strides = walk_of(node.builder, held.value)
    chosen = [ranges.get(axis, range(held.shape[axis])) for axis in held.order]
    offset += sum(indices.start * stride for indices, stride in zip(chosen, strides, strict=False))
    steps = [r.step * stride if len(r) > 1 else 0 for r, stride in zip(chosen, strides, strict=False)]
    return Held(layout.view(node.builder, source, [len(r) for r in chosen], steps, offset), held.order)


def slice_(node: Node) -> Held:
    shape, starts = node.input(0).shape, node.integers(1, "starts")
    axes = node.integers(3, "axes") if node.has(3) else range(len(starts))
    steps = node.integers(4, "steps") if node.has(4) else [1] * len(starts)
    ranges = {}
    for named, start, step in zip(axes, starts, steps, strict=True):
        axis = resolve_axis(named, len(shape))
        first = min(max(start + shape[axis] * (start < 0), 0), shape[axis] - 1)
        ranges[axis] = range(first, first + step * node.output.shape[axis], step)
    return _part(node, ranges)


def split(node: Node) -> list[Held]:
    source = node.input(0)
    axis = resolve_axis(node.attribute("axis", 0), source.rank)
    sizes = [tensor.shape[axis] for tensor in node.outputs]
    require(sum(sizes) == source.shape[axis], f"it splits {source.shape[axis]} entries into {sizes}")
    return [
        _part(node, {axis: range(end - size, end)}) if size else node.held(0)
        for size, end in zip(sizes, accumulate(sizes), strict=True)
    ]


def concatenate(node: Node) -> Held:
    filled = [index for index in range(len(node.operator.inputs)) if node.input(index).elements]
    order = leading_order(node, filled)
    parts = [node.value(index, order) for index in filled]
    if is_real(node):
        dtype = float_type(node, parts)
        parts = [node.cast(part, dtype) for part in parts]
    axis = resolve_axis(node.attribute("axis"), node.output.rank)
    return Held(layout.concatenate(node.builder, parts, order.index(axis)), order)


def expand(node: Node) -> Held:
    operands = aligned(node, 0)
    shape = [node.output.shape[axis] for axis in operands.order] or [1]
    return operands.give(layout.broadcast(node.builder, operands.values[0], shape))


def tile(node: Node) -> Held:
    held, e = node.held(0), node.builder
    x = held.value
    for at, axis in reversed(list(enumerate(held.order))):
        outer = math.prod(held.value.shape[:at])
        x = e.reshape(x, (outer, 1, x.type.elements // outer))
        x = layout.broadcast(e, x, (outer, node.output.shape[axis] // held.shape[axis], x.shape[2]))
    return Held(x, held.order)


def pad(node: Node) -> Held:
    source, amounts, mode = node.input(0), node.integers(1, "pads"), node.attribute("mode", "constant")
    require(mode in ("constant", "edge", "reflect", "wrap"), f"its mode '{mode}' is unknown")
    axes = node.integers(3, "axes") if node.has(3) else range(source.rank)
    margins = {resolve_axis(axis, source.rank): amounts[at :: len(axes)] for at, axis in enumerate(axes)}
    kept = {a: range(max(-first, 0), source.shape[a] + min(last, 0)) for a, (first, last) in margins.items()}
    supported(all(kept.values()), "its negative pads leave nothing of its input")
    held = _part(node, kept)
    x, added = held.value, [[max(n, 0) for n in margins.get(axis, (0, 0))] for axis in held.order]
    if mode == "constant":
        return Held(_filled(node, x, added), held.order)
    for at, (before, after) in enumerate(added):
        x = _continued(node, x, at, before, after, mode)
    return Held(x, held.order)


def _continued(node: Node, x: Value, axis: int, before: int, after: int, mode: str) -> Value:
    e, size = node.builder, x.shape[axis]
    if mode != "edge" and max(before, after) >= size:
        supported(before + after <= _MOST_TAKEN, "its pads dwarf its input")
        return layout.take(e, x, axis, np.pad(np.arange(size), (before, after), mode).tolist())  # type: ignore[call-overload]
    sources = {
        "edge": (range(1), range(size - 1, size)),
        "reflect": (range(before, 0, -1), range(size - 2, size - 2 - after, -1)),
        "wrap": (range(size - before, size), range(after)),
    }

    def margin(count: int, source: range) -> list[Value]:
        shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
        return [layout.broadcast(e, layout.select_along(e, x, axis, source), shape)] if count else []

    return layout.concatenate(
        e, [*margin(before, sources[mode][0]), x, *margin(after, sources[mode][1])], axis
    )


def _filled(node: Node, x: Value, margins: list[list[int]]) -> Value:
    e, given = node.builder, node.constant(2, "value") if node.has(2) else np.zeros(0)
    require(given.size <= 1, "its value is not a scalar")
    if not given.any():
        return layout.pad(e, x, margins, 0)
    fill = e.data(node.literal(given, x.dtype, "its value"))
    assert fill is not None
    bits = f"i{8 * item_bytes(x.dtype)}" if is_real(node) else x.dtype
    padded = layout.pad(e, floats.reinterpret(e, x, bits), margins, fill.view(DTYPES[bits]).item())
    return floats.reinterpret(e, padded, x.dtype)


def triangle(node: Node) -> Value:
    e, x, diagonal = node.builder, node.value(0), node.integers(1, "k")[0] if node.has(1) else 0
    rows, columns = np.ogrid[: x.shape[-2], : x.shape[-1]]
    keep = columns - rows >= diagonal if node.attribute("upper", 1) else columns - rows <= diagonal
    bits = f"i{8 * item_bytes(x.dtype)}"
    kept = floats.apply(e, "and", floats.reinterpret(e, x, bits), floats.constant(e, -1 * keep, bits))
    return floats.reinterpret(e, kept, x.dtype)


LOWERINGS = {
    "Slice": Lowering(slice_),
    "Split": Lowering(split, ("axis", "split", "num_outputs")),
    "Concat": Lowering(concatenate, ("axis",)),
    "Expand": Lowering(expand),
    "Tile": Lowering(tile),
    "Pad": Lowering(pad, ("mode",)),
    "Trilu": Lowering(triangle, ("upper",)),
}
