"""Drops the operators that change nothing, which would hide a pattern from the fusions."""

from dataclasses import replace

from tilewright.compiler.frontends.groups.graph import Graph, Operator

_KEEPING = ("Identity", "Cast", "CastLike", "Expand", "Reshape", "Flatten", "Squeeze", "Tile")


def drop_identities(graph: Graph) -> Graph:
    """One that gives an output of the graph stays, unless the operator before it can give that instead."""
    sources: dict[str, str] = {}
    renamed: dict[str, str] = {}
    kept = []
    for operator in graph.operators:
        source, result = _passed_on(graph, operator), operator.outputs[0]
        source = sources.get(source, source)
        if source and result not in graph.outputs:
            sources[result] = source
        elif graph.producer(source) and source not in graph.outputs and source not in renamed:
            renamed[source] = result
        else:
            kept.append(operator)

    def final(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(renamed.get(source, source) for source in (sources.get(name, name) for name in names))

    operators = tuple(replace(op, inputs=final(op.inputs), outputs=final(op.outputs)) for op in kept)
    return replace(graph, operators=operators).pruned()


def _passed_on(graph: Graph, operator: Operator) -> str:
    """The input that the only result equals, or else ""."""
    name = operator.inputs[0] if operator.op in _KEEPING else ""
    if operator.op == "Dropout" and len(operator.outputs) == 1 and not any(operator.inputs[2:]):
        name = operator.inputs[0]
    if operator.op == "Where" and (condition := graph.constant(operator.inputs[0])) is not None:
        name = operator.inputs[1] if condition.all() else "" if condition.any() else operator.inputs[2]
    if not name:
        return ""
    source, result = graph.tensors[name], graph.tensors[operator.outputs[0]]
    return name if (source.shape, source.dtype) == (result.shape, result.dtype) else ""
