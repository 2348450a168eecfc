"""MatMul, scale, mask, softmax and MatMul as blockwise attention, which never stores all the scores."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from tilewright.compiler.frontends.onnx.fusions.matching import (
    Match,
    follower,
    fusion,
    report,
    scalar,
    shape_of,
    source,
    with_scalar,
)
from tilewright.compiler.frontends.onnx.graph import Graph, Operator
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.registry import Lowering
from tilewright.compiler.library.floats.attention import attention
from tilewright.compiler.library.floats.elementwise import apply, cast, constant, select
from tilewright.compiler.library.quantized.layout import with_rank
from tilewright.compiler.library.tensor_forms import transposed
from tilewright.isa.pto.ir import Value

ATTENTION_ATTRIBUTES = ("scale", "masks", "zero_for_nan")
#: A Where that puts in no more than this leaves a weight of zero, and so is a mask.
_HIGHEST_FILL = -1e4
# Any score vanishes when added to this, as it does in a Where.
_ABSORBING = -1e30
_MOST_STEPS = 8


@dataclass(frozen=True)
class _Scores:
    """The way from `product` to the softmax. Each mask is its kind, its number and its tensor."""

    product: Operator
    steps: list[Operator] = field(default_factory=list)
    scale: float = 1
    masks: list[tuple[str, float, str]] = field(default_factory=list)

    def then(
        self, step: Operator, factor: float = 1, mask: tuple[str, float, str] | None = None
    ) -> "_Scores":
        masks = [(kind, number * factor, name) for kind, number, name in self.masks]
        return _Scores(
            self.product, [*self.steps, step], self.scale * factor, masks + ([mask] if mask else [])
        )


def _scaling(graph: Graph, name: str) -> tuple[Operator, str, float] | None:
    """The step that gives the tensor as another times a positive number, with those two."""
    if step := source(graph, name, "Cast", "Identity"):
        return (
            (step, step.inputs[0], 1)
            if graph.tensors[step.inputs[0]].dtype in ("f32", "f16", "bf16")
            else None
        )
    step = source(graph, name, "Mul", "Div")
    found = with_scalar(graph, step) if step else None
    return (step, *found) if step and found and 0 < found[1] < math.inf else None


def _scores(graph: Graph, name: str, steps: int = _MOST_STEPS) -> _Scores | None:
    step = graph.producer(name)
    if step is None or not steps:
        return None
    if step.op == "MatMul":
        return _Scores(step)
    ways: list[tuple[str, float, tuple[str, float, str] | None]] = []
    if scaling := _scaling(graph, name):
        ways = [(scaling[1], scaling[2], None)]
    elif step.op == "Add":
        ways = [(a, 1, ("add", 1, b)) for a, b in (step.inputs, step.inputs[::-1])]
    elif step.op == "Where":
        condition, a, b = step.inputs
        for kind, kept, fill in (("keep", a, scalar(graph, b)), ("drop", b, scalar(graph, a))):
            if fill is not None and fill <= _HIGHEST_FILL:
                ways.append((kept, 1, (kind, fill, condition)))
    for earlier, factor, mask in ways:
        if shape_of(graph, earlier) == shape_of(graph, name) and (
            found := _scores(graph, earlier, steps - 1)
        ):
            return found.then(step, factor, mask)
    return None


def _nan_guard(graph: Graph, softmax: Operator) -> list[Operator]:
    """PyTorch's `where(isnan(p), 0, p)`, for rows in which every key is masked."""
    users = {user.op: user for user in graph.users(softmax.outputs[0])}
    if users.keys() != {"IsNaN", "Where"}:
        return []
    (condition, zero, kept), test = users["Where"].inputs, users["IsNaN"]
    is_guard = (condition, scalar(graph, zero), kept) == (test.outputs[0], 0, softmax.outputs[0])
    return [test, users["Where"]] if is_guard else []


def _find(graph: Graph, softmax: Operator) -> Iterator[Match]:
    rank, axis = (
        len(shape_of(graph, softmax.inputs[0])),
        softmax.attributes.get("axis", -1 if graph.opset >= 13 else 1),
    )
    if axis not in (-1, rank - 1) or not (scores := _scores(graph, softmax.inputs[0])):
        return
    guard = _nan_guard(graph, softmax)
    parts = [scores.product, *scores.steps, softmax, *guard]
    while (user := follower(graph, parts[-1], "Cast", "Identity")) and _scaling(graph, user.outputs[0]):
        parts.append(user)
    mix = graph.only_user(parts[-1].outputs[0])
    if not mix or mix.op != "MatMul" or mix.inputs[0] != parts[-1].outputs[0]:
        return
    factors, scale = list(scores.product.inputs), scores.scale
    for index, name in enumerate(factors):
        if (scaling := _scaling(graph, name)) and graph.only_user(name):
            parts, factors[index], scale = [scaling[0], *parts], scaling[1], scale * scaling[2]
    inputs = [*factors, mix.inputs[1]]
    masks = tuple((kind, number) for kind, number, _ in scores.masks)
    are_masks = all(kind == "add" or number <= _HIGHEST_FILL for kind, number in masks)
    if are_masks and all(len(shape_of(graph, name)) > 1 for name in inputs):
        attributes = {"scale": scale, "masks": masks, "zero_for_nan": bool(guard)}
        yield Match("tw.Attention", [*parts, mix], [*inputs, *(mask[2] for mask in scores.masks)], attributes)


def additive_mask(node: Node, first: int) -> Value | None:
    """All masks as one addend of the scaled scores. They are the inputs from `first` on."""
    e, total = node.builder, None
    for index, (kind, number) in enumerate(node.attribute("masks"), first):
        if kind == "add":
            term = (
                node.value(index)
                if number == 1
                else apply(e, "fmul", node.value(index), float(number), "f32")
            )
            total = apply(e, "fadd", total, term, "f32") if total else term
        else:
            kept = cast(e, total, "f32") if total else constant(e, [0])
            fill = constant(e, [_ABSORBING if math.isfinite(number) else number])
            total = select(e, node.value(index), *((kept, fill) if kind == "keep" else (fill, kept)))
    if total is None:
        return None
    total = with_rank(e, total, max(len(total.shape), 2))
    # A mask by key alone becomes a product's bias, which is f32.
    return cast(e, total, "f32") if total.shape[-2] == 1 else total


def guarded(node: Node, result: Value) -> Value:
    if not node.attribute("zero_for_nan"):
        return result
    # A maximum or minimum of NaN and a number is the number.
    above, below = (apply(node.builder, name, result, 0.0) for name in ("fmax", "fmin"))
    return apply(node.builder, "fadd", above, below)


def _lower(node: Node) -> Value:
    report(node, "blockwise attention")
    e, (q, k, v), mask = node.builder, map(node.narrow, range(3)), additive_mask(node, 3)
    *batch, depth, keys = range(len(k.shape))
    node.macs = node.output.elements // v.shape[-1] * k.shape[keys] * (k.shape[depth] + v.shape[-1])
    k = transposed(e, k, [*batch, keys, depth])
    return guarded(node, attention(e, q, k, v, float(node.attribute("scale")), mask, node.result_type()))


REWRITES = [fusion(63, ("Softmax",), _find)]
LOWERINGS = {"tw.Attention": Lowering(_lower, ATTENTION_ATTRIBUTES)}
