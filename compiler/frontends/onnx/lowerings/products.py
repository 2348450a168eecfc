"""MatMul and Gemm."""

import math
from collections.abc import Sequence

import numpy as np

from tilewright.compiler.frontends.groups.graph import REALS
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.registry import Lowering
from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.floats.elementwise import apply
from tilewright.compiler.library.floats.products import matmul
from tilewright.compiler.library.products import matmul_by_outer_products
from tilewright.compiler.library.quantized import layout
from tilewright.compiler.refusals import require, supported
from tilewright.isa.pto.ir import Value


def _factor(node: Node, index: int, order: Sequence[int] | None = None) -> Value:
    dtype = node.input(index).dtype
    supported(dtype != "i64", "a sum of 64-bit products may not fit 32 bits")
    return node.narrow(index, order) if dtype in REALS else node.value(index, order)


def _matmul(node: Node) -> Value:
    e, a, b = node.builder, _factor(node, 0), _factor(node, 1)
    a = e.reshape(a, (1, *a.shape)) if len(a.shape) == 1 else a
    b = e.reshape(b, (*b.shape, 1)) if len(b.shape) == 1 else b
    batch, depth = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-1]
    node.macs = node.output.elements * depth
    x, w = _stacked(e, a, batch), _stacked(e, b, batch)
    if w.shape[0] == 1:
        # One tall product loads the weights once.
        x = e.reshape(x, (1, x.type.elements // depth, depth))
    return (
        matmul(e, x, w, dtype=node.result_type()) if x.dtype in REALS else matmul_by_outer_products(e, x, w)
    )


def _stacked(e: Emitter, x: Value, batch: Sequence[int]) -> Value:
    """One matrix, or one for each entry of the batch."""
    if 1 < math.prod(x.shape[:-2]) < math.prod(batch):
        x = layout.broadcast(e, x, (*batch, *x.shape[-2:]))
    return e.reshape(x, (math.prod(x.shape[:-2]), *x.shape[-2:]))


def _gemm_factor(node: Node, index: int, flag: str) -> Value:
    axes = list(range(node.input(index).rank))
    x = node.narrow(index, axes[:-2] + axes[-2:][::-1] if node.attribute(flag, 0) else axes)
    return node.builder.reshape(x, (1, x.type.elements // x.shape[-1], x.shape[-1]))


def _gemm(node: Node) -> Value:
    supported(node.output.dtype in REALS, "its factors are integers")
    e, dtype, shape = node.builder, node.result_type(), node.output.shape
    x, w = _gemm_factor(node, 0, "transA"), _gemm_factor(node, 1, "transB")
    require(x.shape[2] == w.shape[1], f"it multiplies {x.shape[1:]} by {w.shape[1:]}")
    node.macs = node.output.elements * x.shape[2]
    alpha, beta, addend = float(node.attribute("alpha", 1)), float(node.attribute("beta", 1)), None
    if node.has(2) and beta:
        require_broadcast(node, 2, shape)
        addend = node.value(2) if beta == 1 else apply(e, "fmul", node.value(2), beta, "f32")
    if alpha == 1 and (addend is None or addend.type.elements == addend.shape[-1] == shape[-1]):
        return matmul(e, x, w, addend, dtype)
    sums = matmul(e, x, w)
    if alpha != 1:
        sums = apply(e, "fmul", sums, alpha, "f32" if addend else dtype)
    if addend is None:
        return sums
    return apply(e, "fadd", e.reshape(sums, shape) if len(shape) > 2 else sums, addend, dtype)


def broadcasts_to(shape: Sequence[int], whole: Sequence[int]) -> bool:
    pairs = zip(reversed(shape), reversed(whole), strict=False)
    return len(shape) <= len(whole) and all(size in (1, wanted) for size, wanted in pairs)


def require_broadcast(node: Node, index: int, whole: Sequence[int]) -> None:
    tensor = node.input(index)
    require(
        broadcasts_to(tensor.shape, whole), f"'{tensor.name}' is {tensor.shape}, which does not fit {whole}"
    )


LOWERINGS = {"MatMul": Lowering(_matmul), "Gemm": Lowering(_gemm, ("alpha", "beta", "transA", "transB"))}
