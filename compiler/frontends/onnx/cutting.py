"""Ends a model at some of its tensors."""

from collections.abc import Iterator

import onnx

from tilewright.compiler.frontends.edits import Edits


def cut(graph: onnx.GraphProto, edits: Edits) -> None:
    """Leaves the graph only the nodes and inputs that those need."""
    if not edits.until:
        return
    outputs = edits.ends([name for node in graph.node for name in node.output if name])
    needed, kept = set(outputs), []
    for node in reversed(graph.node):
        if not needed.isdisjoint(node.output):
            kept.append(node)
            needed.update(filter(None, reads(node)))
    inputs = [info for info in graph.input if info.name in needed]
    for field in ("node", "input", "output"):
        graph.ClearField(field)
    graph.node.extend(reversed(kept))
    graph.input.extend(inputs)
    graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, outputs))


def reads(node: onnx.NodeProto) -> Iterator[str]:
    """Its graphs may read any tensor around them."""
    yield from node.input
    for attribute in node.attribute:
        yield from (name for inner in attribute.g.node for name in reads(inner))
        yield from (info.name for info in attribute.g.output)
