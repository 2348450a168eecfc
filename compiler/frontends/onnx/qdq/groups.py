"""Makes one operator of each float computation between DequantizeLinear and QuantizeLinear."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tilewright.compiler.frontends.groups.graph import Graph, Operator
from tilewright.compiler.frontends.onnx.qdq.editing import Sweep
from tilewright.compiler.frontends.onnx.qdq.encoding import (
    DEQUANTIZE,
    INTEGERS,
    QUANTIZE,
    Encoding,
    encoding_of,
    plain_encoding,
)
from tilewright.compiler.library.quantized.affine import Target
from tilewright.compiler.library.quantized.scaling import limits

PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
ALL_OPERANDS = ("Add", "Sub", "Mul", "Concat")
FIRST_OPERAND = frozenset(
    """Softmax AveragePool GlobalAveragePool GlobalMaxPool ReduceMean ReduceSum Resize BatchNormalization
    PRelu LayerNormalization RMSNormalization""".split()
)
POINTWISE = frozenset(
    """Abs Add Atan Ceil Celu Clip Cos Div Elu Erf Exp Floor Gelu HardSigmoid HardSwish Identity LeakyRelu Log
    Max Min Mish Mul Neg Pow PRelu Reciprocal Relu Round Selu Sigmoid Sign Sin Softplus Softsign Sqrt Sub Tanh
    ThresholdedRelu""".split()
)
#: A score that is so far below another adds nothing to a softmax of 16 bits.
MASK_MARGIN = 24
_LONGEST_FUNCTION = 32


@dataclass(frozen=True, eq=False)
class Group:
    """What the operator `tw.Q...` stands for, as its attribute `qdq`.

    Each input has an encoding, unless it is not quantised. Without a `target`, the result is the raw
    sums. `steps` are the operators of a function of one value, and `argument` that value.
    """

    encodings: tuple[Encoding | None, ...]
    target: Target | None
    steps: tuple[Operator, ...] = ()
    argument: str = ""


def fuse_groups(graph: Graph) -> Graph:
    sweep, position = Sweep(graph), {operator: at for at, operator in enumerate(graph.operators)}
    seen: dict[tuple[str, Target], str] = {}
    for operator in graph.operators:
        target = plain_encoding(graph, operator, QUANTIZE)
        if operator.op in PRODUCTS:
            _as_raw_sums(sweep, operator)
        elif (
            target
            and (twin := seen.setdefault((operator.inputs[0], target), operator.outputs[0]))
            != operator.outputs[0]
        ):
            sweep.add(Operator("Identity", (twin,), operator.outputs, name=operator.name))
        elif target and (found := _match(graph, operator.inputs[0], target)):
            fused, members = found
            parts = operator.parts or (*sorted(members, key=position.__getitem__), operator)
            sweep.add(
                replace(fused, outputs=operator.outputs, name=fused.name or operator.label, parts=parts)
            )
        sweep.add(operator.parts[0] if operator.parts and operator.op == QUANTIZE else operator)
    return sweep.finish()


def _match(graph: Graph, name: str, target: Target) -> tuple[Operator, list[Operator]] | None:
    """The operator that gives tensor `name` in integers, and those that it stands for."""
    core, clamped, clamps = graph.producer(name), target, []
    while core and (bounds := _bounds(graph, core)):
        low, high = np.clip(bounds, clamped.low, clamped.high).tolist()
        clamped = replace(clamped, low=low, high=high)
        clamps.append(core)
        core = graph.producer(core.inputs[0])
    if core and (source := encoding_of(graph, core, DEQUANTIZE)) and source.axis is None:
        group = Group((source,), clamped)
        label = clamps[0].label if clamps else ""
        return Operator("tw.Requantize", core.inputs[:1], (), {"qdq": group}, label), [core, *clamps]
    for whole, members in _spellings(graph, core) if core else ():
        if found := _on_integers(graph, whole, clamped):
            return found[0], [*found[1], *members, *clamps]
    return _as_table(graph, name, target)


def _spellings(graph: Graph, core: Operator) -> Iterator[tuple[Operator, list[Operator]]]:
    """The operator itself; or with an `Add` as one more input, a product's bias or a softmax's mask."""
    yield core, [core]
    add = graph.producer(core.inputs[0]) if core.op == "Softmax" else core
    if add is None or add.op != "Add":
        return
    for main, other in (add.inputs, add.inputs[::-1]):
        source, extra, shape = graph.producer(main), graph.producer(other), graph.tensors[main].shape
        if source is None or shape != graph.tensors[add.outputs[0]].shape:
            continue
        if add is not core:
            scores, mask = (plain_encoding(graph, each, DEQUANTIZE) for each in (source, extra))
            if scores and mask and mask.scale > scores.scale * np.ptp(limits(scores.dtype)) + MASK_MARGIN:
                yield replace(core, inputs=(main, other)), [add, core]
        elif source.op == "MatMul" and graph.tensors[source.inputs[1]].rank == 2:
            stored = extra.inputs[0] if extra and encoding_of(graph, extra, DEQUANTIZE) else other
            if graph.constant(stored) is not None and graph.tensors[other].shape == shape[-1:]:
                yield replace(source, inputs=(*source.inputs, other)), [source, add]


def _bounds(graph: Graph, operator: Operator) -> tuple[float, float] | None:
    if operator.op != "Clip":
        return (0, math.inf) if operator.op == "Relu" else None
    bounds = [-math.inf, math.inf]
    for at, name in enumerate(operator.inputs[1:]):
        if name:
            data = graph.constant(name)
            bounds[at] = float(data.item()) if data is not None and data.size == 1 else math.nan
    return (bounds[0], bounds[1]) if bounds[0] <= bounds[1] else None


def _on_integers(
    graph: Graph, core: Operator, target: Target | None
) -> tuple[Operator, list[Operator]] | None:
    if core.op not in (*PRODUCTS, *ALL_OPERANDS, *FIRST_OPERAND) or len(core.outputs) > 1:
        return None
    sources = [graph.producer(name) for name in core.inputs]
    encodings = [encoding_of(graph, source, DEQUANTIZE) for source in sources]
    inputs = [
        s.inputs[0] if s and e else name for name, s, e in zip(core.inputs, sources, encodings, strict=True)
    ]
    plain = len(inputs) if core.op in ALL_OPERANDS else 1
    if not all(encoding and encoding.is_plain for encoding in encodings[:plain]):
        return None
    if core.op in PRODUCTS and not (encodings[1] and encodings[1].dtype in INTEGERS):
        return None
    attributes = {**core.attributes, "qdq": Group(tuple(encodings), target)}
    used = [source for source, encoding in zip(sources, encodings, strict=True) if source and encoding]
    return Operator(f"tw.Q{core.op}", tuple(inputs), (), attributes, core.label), list(dict.fromkeys(used))


def _as_raw_sums(sweep: Sweep, core: Operator) -> None:
    """A product whose result stays float still sums in integers. This is dead code if it is quantised."""
    if found := _on_integers(sweep.graph, core, None):
        sweep.add(replace(found[0], outputs=core.outputs, parts=(*found[1], core)))


def _as_table(graph: Graph, name: str, target: Target) -> tuple[Operator, list[Operator]] | None:
    """Any function of one quantised tensor and of single numbers, however it is spelt."""
    steps: dict[Operator, None] = {}
    arguments: set[Operator] = set()

    def visit(tensor: str, depth: int) -> bool:
        source, known = graph.producer(tensor), graph.tensors[tensor]
        if known.data is not None or source is None or depth > _LONGEST_FUNCTION:
            return known.data is not None and known.elements == 1
        if source in steps:
            return True
        if plain_encoding(graph, source, DEQUANTIZE) and graph.constant(source.inputs[0]) is None:
            arguments.add(source)
            return True
        if source.op not in (*POINTWISE, DEQUANTIZE) or len(steps) > _LONGEST_FUNCTION:
            return False
        visited = all(visit(operand, depth + 1) for operand in source.inputs if operand)
        steps[source] = None
        return visited

    if not visit(name, 0) or len(arguments) != 1 or not steps:
        return None
    (source,) = arguments
    group = Group((encoding_of(graph, source, DEQUANTIZE),), target, tuple(steps), source.outputs[0])
    return Operator("tw.QTable", source.inputs[:1], (), {"qdq": group}, [*steps][-1].label), [source, *steps]


def edges_outermost(graph: Graph) -> Graph:
    """Converts all inputs first and all outputs last, so that the host does not cut the kernel."""
    late, early = set[str](), set[Operator]()
    for operator in graph.operators:
        if operator.op in (QUANTIZE, DEQUANTIZE) or "." in operator.op or late.intersection(operator.inputs):
            late.update(operator.outputs)
    # With an input's conversion go the steps that lead to it, such as those that make a mask.
    for operator in reversed(graph.operators):
        leads = any(user in early for name in operator.outputs for user in graph.users(name))
        if leads or (operator.op == QUANTIZE and late.isdisjoint(operator.inputs)):
            early.add(operator)

    def place(operator: Operator) -> int:
        if operator in early:
            return -1
        return int(operator.op == DEQUANTIZE and not graph.users(operator.outputs[0]))

    operators: Sequence[Operator] = sorted(graph.operators, key=place)
    return replace(graph, operators=tuple(operators)).pruned()
