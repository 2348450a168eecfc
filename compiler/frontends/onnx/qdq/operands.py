"""The operands of a fused group, as its lowering sees them."""

from collections.abc import Sequence

import numpy as np

from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.qdq.encoding import Encoding
from tilewright.compiler.frontends.onnx.qdq.groups import Group
from tilewright.compiler.library.quantized.affine import Affine, Target
from tilewright.compiler.refusals import supported
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.ir import Value


def group_of(node: Node) -> Group:
    group: Group = node.attribute("qdq")
    return group


def target_of(node: Node) -> Target:
    target = group_of(node).target
    assert target is not None
    return target


def encoding_at(node: Node, index: int) -> Encoding:
    encoding = group_of(node).encodings[index]
    assert encoding is not None
    return encoding


def real_constant(node: Node, index: int, what: str) -> Array:
    """Whether it is given as floats or is quantised."""
    data, encoding = node.constant(index, what), group_of(node).encodings[index]
    real = encoding.real(data) if encoding else data.astype(np.float64)
    supported(np.isfinite(real).all(), f"its {what} must be finite")
    return real


def standing_for(node: Node, index: int, value: Value) -> Affine:
    """`value` is some arrangement of that input."""
    encoding = encoding_at(node, index).target
    return Affine(value, encoding.scale, encoding.zero)


def common_order(node: Node, count: int) -> tuple[int, ...]:
    """An order of the result's axes in which one of the first `count` inputs already lies."""
    rank = node.output.rank
    computed = [at for at in range(count) if node.input(at).data is None and node.input(at).rank == rank]
    if not computed:
        return tuple(range(rank))
    return node.held(max(computed, key=lambda at: node.input(at).elements)).order


def operand(node: Node, index: int, order: Sequence[int]) -> Affine:
    """An input in that order of axes, with leading axes of size 1 if it has too few."""
    tensor = node.input(index)
    missing = len(order) - tensor.rank
    value = node.value(index, [axis - missing for axis in order if axis >= missing])
    shape = [tensor.shape[axis - missing] if axis >= missing else 1 for axis in order]
    return standing_for(node, index, node.builder.reshape(value, shape or (1,)))
