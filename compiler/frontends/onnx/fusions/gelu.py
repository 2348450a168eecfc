"""GELU, however it is spelt: the operators around an Erf or a Tanh are multiplied out and compared."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import product

from tilewright.compiler.frontends.groups.graph import Graph, Operator
from tilewright.compiler.frontends.groups.matching import Match, scalar, shape_of, source
from tilewright.compiler.frontends.onnx.axis_order import Held
from tilewright.compiler.frontends.onnx.fusions.fusing import fusion, report
from tilewright.compiler.frontends.onnx.lowerings.norms import lower_gelu
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.registry import Lowering

#: The coefficient for each pair of powers: of x, and of the Erf's or Tanh's result.
Polynomial = Mapping[tuple[int, int], float]

_ARITHMETIC = ("Add", "Mul", "Div", "Pow")
_ROOT = math.sqrt(2 / math.pi)
_ARGUMENTS = {"Erf": {(1, 0): math.sqrt(0.5)}, "Tanh": {(1, 0): _ROOT, (3, 0): _ROOT * 0.044715}}
_RESULT = {(1, 0): 0.5, (1, 1): 0.5}
_DEEPEST = 6
# A model in fp16 has its constants rounded.
_TOLERANCE = 1e-3


def _times(a: Polynomial, b: Polynomial) -> Polynomial:
    terms: dict[tuple[int, int], float] = defaultdict(float)
    for (first, x), (second, y) in product(a.items(), b.items()):
        terms[first[0] + second[0], first[1] + second[1]] += x * y
    return terms


def _expand(
    graph: Graph, name: str, symbols: Mapping[str, Polynomial], parts: list[Operator], depth: int = _DEEPEST
) -> Polynomial | None:
    """The tensor in terms of `symbols`. Adds the operators on the way to `parts`."""
    if name in symbols:
        return symbols[name]
    if (number := scalar(graph, name)) is not None:
        return {(0, 0): number}
    if not depth or not (operator := source(graph, name, *_ARITHMETIC)):
        return None
    a, b = (_expand(graph, operand, symbols, parts, depth - 1) for operand in operator.inputs)
    if a is None or b is None:
        return None
    parts.append(operator)
    if operator.op == "Add":
        return {powers: a.get(powers, 0) + b.get(powers, 0) for powers in {*a, *b}}
    if operator.op == "Mul":
        return _times(a, b)
    number = scalar(graph, operator.inputs[1])
    if operator.op == "Div":
        return _times(a, {(0, 0): 1 / number}) if number else None
    return _times(a, a) if number == 2 else _times(a, _times(a, a)) if number == 3 else None


def _equal(found: Polynomial | None, wanted: Polynomial) -> bool:
    if found is None or found.keys() != wanted.keys():
        return False
    return all(math.isclose(found[powers], wanted[powers], rel_tol=_TOLERANCE) for powers in wanted)


def _ancestors(graph: Graph, name: str) -> list[str]:
    names = [name]
    for _ in range(_DEEPEST):
        producers = filter(None, (source(graph, each, *_ARITHMETIC) for each in names))
        names = list(dict.fromkeys([*names, *(each for operator in producers for each in operator.inputs)]))
    return names


def _find(graph: Graph, curve: Operator) -> Iterator[Match]:
    for x in _ancestors(graph, curve.inputs[0]):
        inner: list[Operator] = []
        if not _equal(_expand(graph, curve.inputs[0], {x: {(1, 0): 1}}, inner), _ARGUMENTS[curve.op]):
            continue
        symbols, last = {x: {(1, 0): 1.0}, curve.outputs[0]: {(0, 1): 1.0}}, curve
        while (user := graph.only_user(last.outputs[0])) and user.op in _ARITHMETIC:
            parts, last = [*inner, curve], user
            is_gelu = _equal(_expand(graph, last.outputs[0], symbols, parts), _RESULT)
            if is_gelu and shape_of(graph, last.outputs[0]) == shape_of(graph, x):
                yield Match("tw.Gelu", parts, [x], {"approximate": "tanh" if curve.op == "Tanh" else "none"})


def _lower(node: Node) -> Held:
    report(node, "GELU")
    return lower_gelu(node)


REWRITES = [fusion(60, tuple(_ARGUMENTS), _find)]
LOWERINGS = {"tw.Gelu": Lowering(_lower, ("approximate",))}
