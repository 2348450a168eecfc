"""Finds layer norm and RMS norm, spelt out with ReduceMean."""

from collections.abc import Iterator

from tilewright.compiler.frontends.groups.graph import Graph, Operator
from tilewright.compiler.frontends.groups.matching import (
    Match,
    follower,
    optional,
    other_input,
    scalar,
    shape_of,
    source,
    with_scalar,
)


def _mean_axes(graph: Graph, mean: Operator) -> tuple[int, ...]:
    """Nothing, unless they are known and stay in the shape."""
    rank, given = len(shape_of(graph, mean.inputs[0])), graph.constant(optional(mean, 1))
    axes = mean.attributes.get("axes", ()) if given is None else given.reshape(-1).tolist()
    return (
        tuple(sorted({axis % rank for axis in axes})) if rank and mean.attributes.get("keepdims", 1) else ()
    )


def _squared(graph: Graph, square: Operator) -> str:
    a, b = square.inputs
    return a if (a == b if square.op == "Mul" else scalar(graph, b) == 2) else ""


def _centring(graph: Graph, name: str, axes: tuple[int, ...]) -> list[Operator]:
    """The ReduceMean and the Sub, if the tensor is another less its mean."""
    difference = source(graph, name, "Sub")
    mean = source(graph, difference.inputs[1], "ReduceMean") if difference else None
    if difference and mean and mean.inputs[0] == difference.inputs[0] and _mean_axes(graph, mean) == axes:
        return [mean, difference]
    return []


def _division(graph: Graph, root: Operator) -> tuple[str, list[Operator]]:
    """What is divided by the root, and the operators that do so."""
    user = graph.only_user(root.outputs[0])
    if user is None or user.op not in ("Div", "Reciprocal") or user.inputs[-1] != root.outputs[0]:
        return "", []
    if user.op == "Div" and scalar(graph, user.inputs[0]) != 1:
        return user.inputs[0], [user]
    product = graph.only_user(user.outputs[0])
    return (other_input(product, user), [user, product]) if product and product.op == "Mul" else ("", [])


def find_layer_norm(graph: Graph, root: Operator) -> Iterator[Match]:
    guard = source(graph, root.inputs[0], "Add")
    if not guard or not (guarded := with_scalar(graph, guard)):
        return
    variance = source(graph, guarded[0], "ReduceMean")
    if not variance or not (square := source(graph, variance.inputs[0], "Pow", "Mul")):
        return
    axes, x, (dividend, division) = (
        _mean_axes(graph, variance),
        _squared(graph, square),
        _division(graph, root),
    )
    if axes and x:
        yield from _folded(
            graph, [*_centring(graph, x, axes), square, variance, guard, root], axes, guarded[1]
        )
    if not (axes and x and division) or shape_of(graph, division[-1].outputs[0]) != shape_of(graph, x):
        return
    tail, attributes = [square, variance, guard, root, *division], {"axes": axes, "epsilon": guarded[1]}
    if dividend == x:
        yield from _with_gain_and_bias(graph, tail, x, {**attributes, "centred": False})
    first, second = _centring(graph, x, axes), _centring(graph, dividend, axes)
    if first and second and first[0].inputs[0] == second[0].inputs[0]:
        yield from _with_gain_and_bias(graph, [*first, *second, *tail], first[0].inputs[0], attributes)


def _folded(graph: Graph, parts: list[Operator], axes: tuple[int, ...], epsilon: float) -> Iterator[Match]:
    """As Keras writes it: `x * scale + (bias - mean * scale)`, where `scale` is the gain over the root."""
    mean, inverse = parts[0], follower(graph, parts[-1], "Reciprocal")
    if mean.op != "ReduceMean" or not inverse:
        return
    x, gain, parts = mean.inputs[0], "", [*parts, inverse]
    if (user := graph.only_user(inverse.outputs[0])) and user.op == "Mul":
        gain, parts = other_input(user, inverse), [*parts, user]
    users = {
        other_input(user, parts[-1]): user for user in graph.users(parts[-1].outputs[0]) if user.op == "Mul"
    }
    if users.keys() != {x, mean.outputs[0]} or not (total := follower(graph, users[x], "Add")):
        return
    shift = source(graph, other_input(total, users[x]), "Sub")
    if shift and shift.inputs[1] == users[mean.outputs[0]].outputs[0]:
        inputs = [x, gain, shift.inputs[0]]
        is_plain = all(graph.constant(name) is not None for name in inputs[1:] if name)
        if is_plain and shape_of(graph, total.outputs[0]) == shape_of(graph, x):
            parts += [*users.values(), shift, total]
            yield Match("tw.LayerNorm", parts, inputs, {"axes": axes, "epsilon": epsilon})


def _with_gain_and_bias(
    graph: Graph, parts: list[Operator], x: str, attributes: dict[str, object]
) -> Iterator[Match]:
    inputs = [x]
    for op in ("Mul", "Add"):
        user = follower(graph, parts[-1], op)
        if user and graph.constant(name := other_input(user, parts[-1])) is not None:
            inputs, parts = [*inputs, name], [*parts, user]
        else:
            inputs.append("")
    yield Match("tw.LayerNorm", parts, inputs, attributes)
