"""If, Loop and Scan as operators that hold graphs of fixed shapes.

A graph's inputs are its own, then the run-time tensors that it reads from around it. Those also follow the
operator's own inputs.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import onnx

from tilewright.compiler.frontends.groups.graph import Graph, Operator, Tensor
from tilewright.compiler.refusals import Malformed, Unrunnable, require, resolve_axis

IF, LOOP, SCAN, CHECKED = "tw.If", "tw.Loop", "tw.Scan", "tw.Checked"

#: Works out a graph, given tensors like its inputs.
Build = Callable[[onnx.GraphProto, Sequence[Tensor]], Graph]
Made = tuple[Operator, list[Tensor]]


def graph_of(operator: Operator, name: str, inputs: int, outputs: int) -> onnx.GraphProto:
    graph = operator.attributes.get(name)
    if not isinstance(graph, onnx.GraphProto) or (len(graph.input), len(graph.output)) != (inputs, outputs):
        raise Malformed(f"its {name} must have {inputs} input(s) and {outputs} output(s)")
    return graph


def conditional(operator: Operator, then: Graph, otherwise: Graph) -> Made:
    results = _results(then)
    _check_alike(results, _results(otherwise), "its branches give {} and {}")
    return _made(operator, IF, [then, otherwise], 0, results)


def loop(operator: Operator, tensors: Mapping[str, Tensor], build: Build) -> Made:
    require(len(operator.inputs) >= 2 and all(operator.inputs[2:]), "it lacks an input")
    most, condition = (tensors.get(name) for name in operator.inputs[:2])
    for tensor, dtype in ((most, "i64"), (condition, "bool")):
        require(
            not tensor or (tensor.dtype, tensor.elements) == (dtype, 1), f"it needs one {dtype} for a limit"
        )
    firsts = [tensors[name] for name in operator.inputs[2:]]
    require(len(operator.outputs) >= len(firsts), "it has fewer outputs than it carries")
    proto = graph_of(operator, "body", len(operator.inputs), 1 + len(operator.outputs))
    ranks = [len(info.type.tensor_type.shape.dim) for info in proto.input[:2]]
    counters = [Tensor("", (1,) * rank, dtype) for rank, dtype in zip(ranks, ("i64", "bool"), strict=True)]
    body = build(proto, [*counters, *firsts])
    flag, *results = _results(body)
    require((flag.dtype, flag.elements) == ("bool", 1), "its body's condition is not one bool")
    _check_alike(firsts, results[: len(firsts)], "its body turns {} into {}")
    stacks = results[len(firsts) :]
    if stacks and (most is None or most.data is None):
        raise Unrunnable(
            "the length of its scan outputs depends on run-time values; give it a constant count"
        )
    count = max(int(most.data.item()), 0) if most and most.data is not None else 0
    stacks = [replace(tensor, shape=(count, *tensor.shape)) for tensor in stacks]
    return _made(operator, LOOP, [body], len(proto.input), [*firsts, *stacks])


def scan(operator: Operator, tensors: Mapping[str, Tensor], build: Build) -> Made:
    """Its lists of axes and directions are made whole."""
    given = operator.attributes
    count = given.get("num_scan_inputs")
    require(isinstance(count, int) and 0 < count <= len(operator.inputs), "it must scan some of its inputs")
    carried, inputs = (
        len(operator.inputs) - given["num_scan_inputs"],
        [tensors.get(n) for n in operator.inputs],
    )
    require(all(inputs) and len(operator.outputs) >= carried, "it lacks an input or an output")
    firsts, sequences = (list(filter(None, part)) for part in (inputs[:carried], inputs[carried:]))
    lists = {
        name: tuple(given.get(name, (0,) * size))
        for role, size in (("input", len(sequences)), ("output", len(operator.outputs) - carried))
        for name in (f"scan_{role}_axes", f"scan_{role}_directions")
    }
    sizes = [len(sequences)] * 2 + [len(operator.outputs) - carried] * 2
    require(list(map(len, lists.values())) == sizes, "its axes and directions do not fit what it scans")
    axes = [resolve_axis(axis, x.rank) for axis, x in zip(lists["scan_input_axes"], sequences, strict=True)]
    lengths = {x.shape[axis] for x, axis in zip(sequences, axes, strict=True)}
    require(len(lengths) == 1, "its sequences differ in length")
    rows = [replace(x, shape=x.shape[:at] + x.shape[at + 1 :]) for x, at in zip(sequences, axes, strict=True)]
    body = build(graph_of(operator, "body", len(inputs), len(operator.outputs)), [*firsts, *rows])
    results = _results(body)
    _check_alike(firsts, results[:carried], "its body turns {} into {}")
    pairs = list(zip(results[carried:], lists["scan_output_axes"], strict=True))
    places = [resolve_axis(axis, x.rank + 1) for x, axis in pairs]
    stacks = [
        replace(x, shape=(*x.shape[:at], *lengths, *x.shape[at:]))
        for x, at in zip(results[carried:], places, strict=True)
    ]
    lists |= {"scan_input_axes": tuple(axes), "scan_output_axes": tuple(places)}
    return _made(operator, SCAN, [body], len(inputs), [*firsts, *stacks], **lists)


def _results(graph: Graph) -> list[Tensor]:
    return [graph.tensors[name] for name in graph.outputs]


def _check_alike(ours: Sequence[Tensor], theirs: Sequence[Tensor], problem: str) -> None:
    for pair in zip(ours, theirs, strict=True):
        first, second = (f"{tensor.dtype} {list(tensor.shape)}" for tensor in pair)
        if first != second:
            raise Unrunnable(f"{problem.format(first, second)}; shapes and types must be fixed")


def _made(
    operator: Operator, op: str, graphs: Sequence[Graph], own: int, results: Sequence[Tensor], **more: object
) -> Made:
    around = tuple(dict.fromkeys(name for graph in graphs for name in graph.inputs[own:]))
    graphs = tuple(replace(graph, inputs=graph.inputs[:own] + around) for graph in graphs)
    attributes = {"graphs": graphs, "around": len(around), **more}
    outputs = [
        Tensor(name, x.shape, x.dtype) for name, x in zip(operator.outputs, results, strict=True) if name
    ]
    return Operator(op, operator.inputs + around, operator.outputs, attributes, operator.name), outputs
