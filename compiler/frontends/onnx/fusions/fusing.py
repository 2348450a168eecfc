"""What the fusions share: replacing a group that was found, and reporting it."""

import math
from collections.abc import Sequence

from tilewright.compiler.frontends.groups.graph import Graph, Operator
from tilewright.compiler.frontends.groups.matching import Finder, Match, best_match
from tilewright.compiler.frontends.onnx.node import Node, Target
from tilewright.compiler.frontends.onnx.registry import Rewrite
from tilewright.compiler.frontends.onnx.types import tensor_of


def fusion(rank: int, anchors: Sequence[str], find: Finder) -> Rewrite:
    """Takes the best match at each operator among `anchors`."""

    def apply(graph: Graph, target: Target) -> Graph:
        if not target.options.fusion or not target.machine.arch.floats:
            return graph
        for anchor in graph.operators:
            if anchor.op in anchors and graph.producer(anchor.outputs[0]) is anchor:
                match = best_match(graph, anchor, find)
                graph = _replaced(graph, match) if match else graph
        return graph

    return Rewrite(rank, apply)


def _replaced(graph: Graph, match: Match) -> Graph:
    result, names, constants = match.parts[-1].outputs[0], [], []
    for index, source in enumerate(match.inputs):
        if isinstance(source, str):
            names.append(source)
        else:
            constants.append(tensor_of(graph.fresh_name(f"{result}:{match.op}{index}"), source))
            names.append(constants[-1].name)
    return graph.fused(match.parts, Operator(match.op, tuple(names), (result,), match.attributes), constants)


def report(node: Node, text: str) -> None:
    """Notes the fusion, with the types of the model's operators that it stands for."""

    def originals(operator: Operator) -> list[str]:
        return [op for part in operator.parts for op in originals(part)] or [operator.op]

    node.note("fusion", f"{text}, from {', '.join(originals(node.operator))}")


def bounds_of(node: Node) -> tuple[float, float]:
    return node.attribute("low", -math.inf), node.attribute("high", math.inf)
