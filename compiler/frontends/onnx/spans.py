"""The ranges in which random integer inputs make sense to a model."""

from tilewright.compiler.frontends.groups.graph import Graph, Operator
from tilewright.compiler.frontends.onnx.control_flow import CHECKED, IF, LOOP
from tilewright.compiler.frontends.onnx.masks import MOVING
from tilewright.compiler.frontends.onnx.recurrence import GATES

Span = tuple[int, int]
_SMALL, _FEW_ITERATIONS = (0, 100), (0, 8)


def input_spans(graph: Graph) -> tuple[Span | None, ...]:
    """Bytes are data, and keep their whole range unless an operator cannot take it."""
    spans: list[Span | None] = []
    for tensor in (graph.tensors[name] for name in graph.inputs):
        found = _spans(graph, tensor.name) if tensor.dtype[0] in "iu" else []
        if tensor.dtype in ("i32", "i64") and not found:
            found = [_SMALL]
        low, high = max((s[0] for s in found), default=0), min((s[1] for s in found), default=0)
        spans.append((min(low, high), high) if found else None)
    return tuple(spans)


def _spans(graph: Graph, source: str) -> list[Span]:
    demands, pending, seen = [], [source], {source}
    is_mask = False
    while pending:
        name = pending.pop()
        for user in graph.users(name):
            if span := _demand(graph, user, name):
                demands.append(span)
            elif _is_mask_use(graph, user):
                is_mask = graph.tensors[source].dtype in ("i32", "i64")
            elif user.op == "Concat" or (user.op in MOVING and user.inputs[0] == name):
                pending += [output for output in user.outputs if output and output not in seen]
                seen.update(user.outputs)
    # Token ids that are also compared with the padding id are still indices.
    return demands or [(0, 1)] * is_mask


def _demand(graph: Graph, user: Operator, name: str) -> Span | None:
    if user.op == LOOP and user.inputs[0] == name:
        return _FEW_ITERATIONS
    if user.op in GATES and user.inputs[4:5] == (name,):
        return 1, graph.tensors[user.inputs[0]].shape[user.attributes.get("layout", 0)]
    if user.op == "Equal":
        return _selector(graph, user)
    if user.inputs[1:2] != (name,):
        return None
    if user.op in ("Gather", "GatherElements", "ScatterElements"):
        return 0, graph.tensors[user.inputs[0]].shape[user.attributes.get("axis", 0)] - 1
    if user.op in ("GatherND", "ScatterND"):
        first = user.attributes.get("batch_dims", 0)
        return 0, min(graph.tensors[user.inputs[0]].shape[first:][: graph.tensors[name].shape[-1]]) - 1
    return {"Div": (1, 100), "Mod": (1, 100), "Pow": (0, 3), "BitShift": (0, 7)}.get(user.op)


def _selector(graph: Graph, equal: Operator) -> Span | None:
    """A number that picks a branch takes each that can run."""
    numbers = [
        int(data.item()) for data in map(graph.constant, equal.inputs) if data is not None and data.size == 1
    ]
    for user in graph.users(equal.outputs[0]) if numbers else ():
        if user.op in (IF, CHECKED):
            holds = user.attributes.get("holds")
            return numbers[0] + (holds is False), numbers[0] + (holds is not True)
    return None


def _is_mask_use(graph: Graph, user: Operator) -> bool:
    """It becomes a truth value or a float, or is set against 0 or 1."""
    if user.op in ("Cast", "CastLike"):
        return graph.tensors[user.outputs[0]].dtype[0] not in "iu"
    constants = [data for data in map(graph.constant, user.inputs) if data is not None]
    return user.op in ("Equal", "Greater", "Sub") and any(((c == 0) | (c == 1)).all() for c in constants)
