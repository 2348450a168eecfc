"""Conditionals and loops. What they carry keeps its declared type, and the model's order of axes."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tilewright.compiler.frontends.groups.graph import Graph
from tilewright.compiler.frontends.onnx.axis_order import Held
from tilewright.compiler.frontends.onnx.control_flow import CHECKED, IF, LOOP, SCAN
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.registry import Lowering, Result
from tilewright.compiler.frontends.onnx.types import HELD_AS
from tilewright.compiler.library.control import choose, repeat, repeat_while
from tilewright.compiler.refusals import supported
from tilewright.isa.pto.ir import Value
from tilewright.isa.pto.scalars import HIGHEST, Number, weighted_sum

_SCAN_LISTS = ("scan_input_axes", "scan_input_directions", "scan_output_axes", "scan_output_directions")


def _declared(node: Node, index: int, order: Sequence[int] | None = None) -> Value:
    return node.value(index, order, HELD_AS.get(node.input(index).dtype, ""))


def _named(node: Node, results: Sequence[Result]) -> list[Result]:
    return [result for name, result in zip(node.operator.outputs, results, strict=True) if name]


def _own_inputs(node: Node) -> int:
    return len(node.operator.inputs) - int(node.attribute("around"))


def conditional(node: Node) -> list[Result]:
    then, otherwise = node.attribute("graphs")
    branches = (lambda: node.call(then, []), lambda: node.call(otherwise, []))
    return _named(node, choose(node.builder, node.value(0), *branches))


def checked(node: Node) -> Held:
    """Passes on a result of the only branch of an `If` that fits the shapes."""
    holds = int(node.attribute("holds"))
    node.builder.check(node.builder.as_scalar(node.value(1)), holds, holds, node.attribute("problem"))
    return node.held(0)


def loop(node: Node) -> list[Result]:
    e, (body,) = node.builder, node.attribute("graphs")
    true = e.constant(np.ones(1, np.uint8))
    flag = e.reshape(node.value(1), (1,)) if node.has(1) else true
    firsts = [_declared(node, at) for at in range(2, _own_inputs(node))]
    most: Number = HIGHEST
    if node.has(0) and (known := node.input(0).data) is not None:
        most = int(known.clip(0, HIGHEST).item())
    elif node.has(0):
        most = e.as_scalar(e.elementwise("max", node.value(0), 0))
    stacks = _stacks(node, body, 1 + len(firsts), most)

    def step(index: Number, carried: Sequence[Value]) -> list[Value]:
        if stacks:
            e.check(e.as_scalar(carried[0]), 1, 1, f"{e.subject} ends before its scan outputs are full")
        results = node.call(body, [e.as_tensor(index), *carried])
        _push(node, stacks, results[len(carried) :], lambda _: index)
        return results[: len(carried)]

    if stacks or _always_goes_on(body, e.data(flag)):
        given = [] if _always_goes_on(body, e.data(flag)) else [flag]
        lead = [true] * (not given)
        lasts = repeat(e, most, [*given, *firsts], lambda at, x: step(at, [*lead, *x])[len(lead) :])
        return _named(node, [*lasts[len(given) :], *map(e.settle, stacks)])
    return _named(node, repeat_while(e, [flag, *firsts], lambda carried: carried[0], step, most)[1:])


def _always_goes_on(body: Graph, first: np.ndarray | None) -> bool:
    name = body.outputs[0]
    while (source := body.producer(name)) and source.op in ("Identity", "Cast"):
        name = source.inputs[0]
    later = first if name == body.inputs[1] else body.constant(name)
    return first is not None and later is not None and bool(first.all() and later.all())


def scan(node: Node) -> list[Result]:
    e, (body,), own = node.builder, node.attribute("graphs"), _own_inputs(node)
    input_axes, backwards, output_axes, reversed_outputs = map(node.attribute, _SCAN_LISTS)
    carried = own - len(input_axes)
    sequences = [
        _declared(node, at, _leading(axis, node.input(at).rank))
        for at, axis in enumerate(input_axes, carried)
    ]
    count = sequences[0].shape[0]
    stacks = _stacks(node, body, carried, count)

    def step(index: Number, states: Sequence[Value]) -> list[Value]:
        places = [index, weighted_sum((count - 1, 1), (index, -1))]
        sizes = [x.type.elements // count for x in sequences]
        rows = [
            e.read(x, (size,), weighted_sum((places[bool(back)], size)))
            for x, size, back in zip(sequences, sizes, backwards, strict=True)
        ]
        results = node.call(body, [*states, *rows])
        _push(node, stacks, results[carried:], lambda at: places[bool(reversed_outputs[at])])
        return results[:carried]

    lasts = repeat(e, count, [_declared(node, at) for at in range(carried)], step)
    ranks = [body.tensors[name].rank + 1 for name in body.outputs[carried:]]
    held = map(Held, map(e.settle, stacks), map(_leading, output_axes, ranks))
    return _named(node, [*lasts, *held])


def _leading(axis: int, rank: int) -> tuple[int, ...]:
    return (axis, *(at for at in range(rank) if at != axis))


def _stacks(node: Node, body: Graph, first: int, count: Number) -> list[Value]:
    """A variable with a row for each iteration, for each of the body's outputs from the `first` on."""
    stacks = []
    for tensor in (body.tensors[name] for name in body.outputs[first:]):
        assert isinstance(count, int)
        supported(count and tensor.elements and tensor.dtype in HELD_AS, f"it cannot stack '{tensor.name}'")
        stacks.append(node.builder.variable((count, math.prod(tensor.shape)), HELD_AS[tensor.dtype]))
    return stacks


def _push(node: Node, stacks: Sequence[Value], rows: Sequence[Value], place: Callable[[int], Number]) -> None:
    e = node.builder
    for at, (stack, row) in enumerate(zip(stacks, rows, strict=True)):
        e.write(e.reshape(row, stack.shape[1:]), stack, weighted_sum((place(at), stack.shape[1])))


LOWERINGS = {
    IF: Lowering(conditional, ("graphs", "around")),
    LOOP: Lowering(loop, ("graphs", "around")),
    SCAN: Lowering(scan, ("graphs", "around", *_SCAN_LISTS)),
    CHECKED: Lowering(checked, ("holds", "problem")),
}
