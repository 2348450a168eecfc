"""Loops, conditionals and variables."""

import math
from collections.abc import Sequence

from tilewright.compiler.frontends.tflite.model import Model
from tilewright.compiler.frontends.tflite.node import Lowering, Node
from tilewright.compiler.library.control import choose, repeat_while
from tilewright.compiler.library.floats.elementwise import cast
from tilewright.compiler.refusals import require
from tilewright.isa.pto.ir import FLOATS, Value


def while_(node: Node) -> list[Value]:
    test, body = node.operator.graphs
    counts = {len(node.outputs), len(test.inputs), len(body.inputs), len(body.outputs)}
    require(counts == {len(node.inputs)} and len(test.outputs) == 1, "its graphs do not fit its inputs")
    node.produces(*(node.input(at).shape for at in range(len(node.inputs))))
    given = [_as_declared(node, at) for at in range(len(node.inputs))]
    # What only passes through stays a constant, as weights must.
    changing = [at for at in range(len(given)) if body.outputs[at] != body.inputs[at]]

    def whole(carried: Sequence[Value]) -> list[Value]:
        new = dict(zip(changing, carried, strict=True))
        return [new.get(at, value) for at, value in enumerate(given)]

    def step(_: object, carried: Sequence[Value]) -> list[Value]:
        results = node.call(body, whole(carried))
        return [results[at] for at in changing]

    firsts = [given[at] for at in changing]
    return whole(repeat_while(node.builder, firsts, lambda x: _flag(node, test, whole(x)), step))


def if_(node: Node) -> list[Value]:
    then, otherwise = node.operator.graphs
    sizes = {(len(graph.inputs), len(graph.outputs)) for graph in (then, otherwise)}
    require(
        sizes == {(len(node.inputs) - 1, len(node.outputs))}, "its graphs do not fit its inputs and outputs"
    )
    require(
        node.input(0).dtype == "bool" and node.value(0).type.elements == 1, "its condition is not one bool"
    )
    given = [node.value(at) for at in range(1, len(node.inputs))]
    node.produces(*(tensor.shape for tensor in node.outputs))
    results = choose(
        node.builder, node.value(0), lambda: node.call(then, given), lambda: node.call(otherwise, given)
    )
    for value, tensor in zip(results, node.outputs, strict=True):
        require(
            value.type.elements == math.prod(tensor.shape),
            f"its graphs do not give '{tensor.name}' its shape",
        )
    return results


def _as_declared(node: Node, index: int) -> Value:
    dtype = node.input(index).dtype
    return cast(node.builder, node.value(index), dtype) if dtype in FLOATS else node.value(index)


def _flag(node: Node, graph: Model, values: Sequence[Value]) -> Value:
    (flag,) = node.call(graph, values)
    require(flag.type.elements == 1 and flag.dtype == "u8", "its condition is not one bool")
    return flag


def access(node: Node) -> Value:
    node.produces(node.input(0).shape)
    return node.value(0)


LOWERINGS: dict[str, Lowering] = {
    "WHILE": while_,
    "IF": if_,
    "READ_VARIABLE": access,
    "ASSIGN_VARIABLE": access,
}
