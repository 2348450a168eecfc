"""Operators that give the same elements in another shape or order. Most move nothing."""

import math
from collections.abc import Sequence

import numpy as np

from tilewright.compiler.frontends.onnx.axis_order import Held
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.registry import Lowering, Result
from tilewright.compiler.library.quantized import layout
from tilewright.compiler.refusals import Unrunnable, require, supported


def reshape(node: Node) -> Result:
    source, shape = node.input(0), node.output.shape
    require(source.elements == node.output.elements, f"it reshapes {list(source.shape)} to {list(shape)}")
    return _regrouped(node.held(0), shape) or node.value(0)


def _regrouped(held: Held, shape: Sequence[int]) -> Held | None:
    """The same bytes in a new shape, unless that merges axes which do not lie side by side."""
    sizes = held.shape
    old = [axis for axis, size in enumerate(sizes) if size > 1]
    stored = [axis for axis in held.order if sizes[axis] > 1]
    groups: list[tuple[int, list[int]]] = []
    run: list[int] = []
    for axis in range(len(shape)):
        run.append(axis)
        size, taken = math.prod(shape[at] for at in run), 0
        while math.prod(sizes[at] for at in old[:taken]) < size:
            taken += 1
        if math.prod(sizes[at] for at in old[:taken]) == size:
            # An axis of size 1 stays behind its neighbour.
            place = stored.index(old[0]) if taken else groups[-1][0] if groups else -1
            if taken and stored[place : place + taken] != old[:taken]:
                return None
            groups.append((place, run))
            old, run = old[taken:], []
    return Held(held.value, tuple(axis for _, axes in sorted(groups) for axis in axes))


def transpose(node: Node) -> Held:
    rank = node.input(0).rank
    axes = node.attribute("perm", range(rank)[::-1])
    require(sorted(axes) == list(range(rank)), f"its perm {list(axes)} is no order of {rank} axes")
    return node.held(0).transposed(axes)


def dropout(node: Node) -> list[Result]:
    if node.has(2) and node.constant(2, "training_mode").any():
        is_idle = node.has(1) and not node.constant(1, "ratio").any()
        if not is_idle:
            raise Unrunnable("it is in training mode, whose random results cannot be verified")
    # Before opset 12 the mask means nothing outside training, and ONNX Runtime clears it.
    return [node.held(0), *(node.literal(np.full(mask.shape, node.opset >= 12)) for mask in node.outputs[1:])]


def depth_to_space(node: Node) -> Result:
    (n, c, h, w), block = node.input(0).shape, node.attribute("blocksize")
    require(c % block**2 == 0, f"its {c} channels are no multiple of {block**2}")
    mode = node.attribute("mode", "DCR")
    require(mode in ("DCR", "CRD"), f"its mode '{mode}' is unknown")
    if mode == "DCR":
        return _shuffled(node, (n, block, block, c // block**2, h, w), (0, 3, 4, 1, 5, 2))
    return _shuffled(node, (n, c // block**2, block, block, h, w), (0, 1, 4, 2, 5, 3))


def space_to_depth(node: Node) -> Result:
    (n, c, h, w), block = node.input(0).shape, node.attribute("blocksize")
    require(h % block == 0 and w % block == 0, f"its {h}x{w} pixels are no multiple of {block}")
    mode = node.attribute("mode", "DCR")
    supported(mode in ("DCR", "CRD"), f"its mode '{mode}' is unknown")
    axes = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return _shuffled(node, (n, c, h // block, block, w // block, block), axes)


def _shuffled(node: Node, split: Sequence[int], axes: Sequence[int]) -> Result:
    held = _regrouped(node.held(0), split)
    assert held is not None
    value = node.builder.reshape(held.value, [split[axis] for axis in held.order])
    return layout.transpose(node.builder, value, [held.order.index(axis) for axis in axes])


LOWERINGS = {
    "Reshape": Lowering(reshape, ("allowzero",)),
    "Flatten": Lowering(reshape, ("axis",)),
    "Squeeze": Lowering(reshape, ("axes",)),
    "Unsqueeze": Lowering(reshape, ("axes",)),
    "Identity": Lowering(lambda node: node.held(0)),
    "Transpose": Lowering(transpose, ("perm",)),
    "Dropout": Lowering(dropout, ("ratio", "seed")),
    "DepthToSpace": Lowering(depth_to_space, ("blocksize", "mode")),
    "SpaceToDepth": Lowering(space_to_depth, ("blocksize", "mode")),
}
