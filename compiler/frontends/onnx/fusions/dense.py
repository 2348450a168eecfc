"""A product with constant weights takes in its bias, and then an activation or a residual."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tilewright.compiler.frontends.groups.graph import Graph, Operator
from tilewright.compiler.frontends.groups.matching import (
    Match,
    along_axis,
    clamp_after,
    follower,
    optional,
    other_input,
    shape_of,
)
from tilewright.compiler.frontends.onnx.fusions.fusing import bounds_of, fusion, report
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.registry import Lowering
from tilewright.compiler.library.floats.activations import gelu
from tilewright.compiler.library.floats.elementwise import apply
from tilewright.compiler.library.floats.products import matmul
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.ir import Value

ACTIVATION_ATTRIBUTES = ("gelu", "low", "high")


@dataclass(frozen=True)
class Linear:
    """`x @ weights + bias`, as `parts` compute it."""

    parts: list[Operator]
    x: str
    weights: Array
    bias: Array | None

    @property
    def inputs(self) -> list[str | Array]:
        return [self.x, self.weights, "" if self.bias is None else self.bias]


def with_bias(graph: Graph, product: Operator) -> tuple[list[Operator], Array | None] | None:
    """A MatMul or a plain Gemm of something computed, with the Add of a bias if one follows."""
    shape, given = shape_of(graph, product.outputs[0]), product.attributes
    if given.get("transA") or given.get("alpha", 1) != 1 or given.get("beta", 1) != 1:
        return None
    if graph.constant(product.inputs[0]) is not None:
        return None
    if optional(product, 2):
        bias = along_axis(graph, product.inputs[2], shape, -1)
        return None if bias is None else ([product], bias)
    user = follower(graph, product, "Add")
    bias = along_axis(graph, other_input(user, product), shape, -1) if user else None
    return [product, user] if user and bias is not None else [product], bias


def linear_from(graph: Graph, product: Operator) -> Linear | None:
    """Such a product by a constant matrix."""
    weights, found = graph.constant(product.inputs[1]), with_bias(graph, product)
    if weights is None or weights.ndim != 2 or not weights.size or not found:
        return None
    weights = weights.T if product.attributes.get("transB") else weights
    fits = shape_of(graph, product.inputs[0])[-1] == len(weights)
    return Linear(found[0], product.inputs[0], weights, found[1]) if fits else None


def activation_after(graph: Graph, operator: Operator) -> tuple[Operator, dict[str, object]] | None:
    if user := follower(graph, operator, "Gelu", "tw.Gelu"):
        form = user.attributes.get("approximate", "none")
        return (user, {"gelu": form}) if form in ("none", "tanh") else None
    clamp = clamp_after(graph, operator)
    return (clamp[0], dict(clamp[1])) if clamp else None


def residual_after(graph: Graph, operator: Operator) -> tuple[Operator, str] | None:
    if not (user := follower(graph, operator, "Add")):
        return None
    name = other_input(user, operator)
    is_whole = shape_of(graph, name) == shape_of(graph, user.outputs[0])
    return (user, name) if is_whole and name != operator.outputs[0] else None


def _find(graph: Graph, product: Operator) -> Iterator[Match]:
    if not (linear := linear_from(graph, product)):
        return
    if activation := activation_after(graph, linear.parts[-1]):
        yield Match("tw.Dense", [*linear.parts, activation[0]], linear.inputs, activation[1])
    elif residual := residual_after(graph, linear.parts[-1]):
        yield Match("tw.Dense", [*linear.parts, residual[0]], [*linear.inputs, residual[1]])
    elif len(linear.parts) > 1:
        yield Match("tw.Dense", linear.parts, linear.inputs)


def as_rows(node: Node, x: Value) -> Value:
    return node.builder.reshape(x, (1, x.type.elements // x.shape[-1], x.shape[-1]))


def parameters(
    node: Node, index: int, columns: slice = slice(None), scale: float = 1
) -> tuple[Value, Value | None]:
    """Some columns of the weights at input `index`, and of the bias after them."""
    weights = node.weights(node.constant(index, "weights")[None, :, columns].astype(np.float32) * scale)
    if not node.has(index + 1):
        return weights, None
    return weights, node.literal(node.constant(index + 1, "bias")[columns] * scale, "f32")


def activated(node: Node, x: Value, weights: Value, bias: Value | None, dtype: str) -> Value:
    """The product, through the node's activation if it has one."""
    if form := node.attribute("gelu"):
        return gelu(node.builder, matmul(node.builder, x, weights, bias), dtype, tanh=form == "tanh")
    return matmul(node.builder, x, weights, bias, dtype, *bounds_of(node))


def _lower(node: Node) -> Value:
    report(node, "dense layer")
    e, x, (weights, bias) = node.builder, as_rows(node, node.narrow(0)), parameters(node, 1)
    node.macs = node.output.elements * x.shape[2]
    if not node.has(3):
        return activated(node, x, weights, bias, node.result_type())
    residual = as_rows(node, node.value(3))
    return apply(e, "fadd", matmul(e, x, weights, bias), residual, node.result_type())


REWRITES = [fusion(69, ("MatMul", "Gemm"), _find)]
LOWERINGS = {"tw.Dense": Lowering(_lower, ACTIVATION_ATTRIBUTES)}
