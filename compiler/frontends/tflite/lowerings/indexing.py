"""Operators whose positions may be known only at run time."""

import numpy as np

from tilewright.compiler.frontends.tflite.node import Lowering, Node
from tilewright.compiler.library import indexing, integers
from tilewright.compiler.library.quantized import layout
from tilewright.compiler.library.ranking import top_k
from tilewright.compiler.refusals import require, resolve_axis, supported
from tilewright.isa.pto.ir import Value, dense_strides


def _indices(node: Node, index: int) -> Value:
    """As i32. One of 64 bits that does not fit becomes -1."""
    e, x = node.builder, node.value(index)
    require(x.dtype in ("i16", "i32", "i64"), f"its indices must be integers, not {x.dtype}")
    if x.dtype != "i64":
        return integers.cast(e, x, "i32")
    if (data := e.data(x)) is not None:
        return e.constant(np.where(data >> 31, -1, data).astype(np.int32))
    halves = e.emit("bitcast", (x.type.elements, 2), "i32", {"x": x})
    low, high = (layout.select_along(e, halves, 1, range(at, at + 1)) for at in range(2))
    return e.reshape(integers.select(e, integers.compare(e, "eq", high, 0), low, -1), x.shape)


def gather(node: Node) -> Value:
    shape, given = node.input(0).shape, node.input(1).shape
    axis, first = resolve_axis(node.option("axis"), len(shape)), node.option("batch_dims")
    first += len(given) * (first < 0)
    require(
        0 <= first <= axis and shape[:first] == given[:first], "its data and indices differ in their batch"
    )
    node.produces(shape[:axis] + given[first:] + shape[axis + 1 :])
    return indexing.gather_along(node.builder, node.value(0), _indices(node, 1), axis, first)


def embedding_lookup(node: Node) -> Value:
    node.produces(node.input(0, rank=1).shape + node.input(1).shape[1:])
    node.same_type(None, 1)
    return indexing.gather_along(node.builder, node.value(1), _indices(node, 0), 0)


def gather_nd(node: Node) -> Value:
    shape, given = node.input(0).shape, node.input(1).shape
    require(given and given[-1] <= len(shape), "its indices name more axes than its data has")
    node.produces(given[:-1] + shape[given[-1] :])
    return indexing.gather_slices(node.builder, node.value(0), _indices(node, 1))


def dynamic_slice(node: Node) -> Value:
    """A `SLICE` whose start is computed."""
    e, x, sizes = node.builder, node.value(0), node.shapes[0] or (1,)
    room = [whole - size + 1 for whole, size in zip(x.shape, sizes, strict=True)]
    starts = indexing.checked(e, _indices(node, 1), room)
    return e.read(x, sizes, indexing.flat_place(e, starts, dense_strides(x.shape)), dense_strides(x.shape))


def dynamic_update_slice(node: Node) -> Value:
    """A start that would leave the tensor is moved back into it."""
    e, shape = node.builder, node.input(0).shape
    part = node.input(1, rank=len(shape)).shape
    fits = node.input(2).shape == (len(shape),) and all(a <= b for a, b in zip(part, shape, strict=True))
    require(
        fits,
        f"it cannot put {list(part)} into {list(shape)} at a start of the shape {list(node.input(2).shape)}",
    )
    node.produces(shape)
    supported(node.same_type(None, 0, 1) != "i64" and shape, "its elements have 64 bits, or it has no axis")
    last = e.constant(np.subtract(shape, part).astype(np.int32))
    starts = e.elementwise("min", e.elementwise("max", _indices(node, 2), 0), last)
    place, update = indexing.flat_place(e, starts, dense_strides(shape)), node.value(1)
    result = e.copy(node.value(0))
    e.write(update, result, place, dense_strides(shape))
    return e.settle(result)


def top_k_v2(node: Node) -> list[Value]:
    shape, counts = node.input(0).shape, node.integers(1, "count")
    require(shape and len(counts) == 1 and 0 < counts[0] <= shape[-1], "its count does not fit its last axis")
    node.produces(*[(*shape[:-1], counts[0])] * 2)
    supported(node.input(0).dtype != "i64", "its elements have 64 bits")
    supported(node.input(0).dtype[0] != "f" or node.builder.machine.arch.floats, "the machine has no floats")
    values, indices = top_k(node.builder, node.value(0), counts[0])
    return [values, integers.cast(node.builder, indices, node.outputs[1].dtype)]


LOWERINGS: dict[str, Lowering] = {
    "GATHER": gather,
    "GATHER_ND": gather_nd,
    "EMBEDDING_LOOKUP": embedding_lookup,
    "DYNAMIC_UPDATE_SLICE": dynamic_update_slice,
    "TOPK_V2": top_k_v2,
}
