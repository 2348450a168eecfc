"""Finds the very negative constants of attention masks, and saturates them to fp16's range."""

from dataclasses import replace

import numpy as np

from tilewright.compiler.frontends.groups.graph import REALS, Graph, Operator
from tilewright.compiler.frontends.onnx.types import tensor_of
from tilewright.compiler.notes import Note
from tilewright.isa.numbers import FP16_MAX

#: A constant of this size or more is a mask's, as no score is as large.
MASK_LIMIT = 1e4
#: These hand on the elements of their first input.
MOVING = frozenset(
    """Identity Reshape Flatten Squeeze Unsqueeze Transpose Expand Tile Slice Split Gather Trilu Cast
    CastLike Dropout""".split()
)
_COMBINING = frozenset(("Add", "Sum", "Where", "Min", "Max", "Clip", "Concat"))


def saturate_masks(graph: Graph) -> tuple[Graph, list[Note]]:
    """A mask is a constant that reaches nothing but a softmax, and whose other values fit."""
    tensors, notes = dict(graph.tensors), []
    masking = _only_for_softmax(graph)
    for name, tensor in graph.tensors.items():
        if tensor.data is None or tensor.dtype not in REALS or name not in masking:
            continue
        wide = tensor.data.astype(np.float64)
        beyond = np.isfinite(wide) & (wide < -FP16_MAX)
        # A factor of the scores is no mask, but one of zeros and ones is.
        factors = [op for op in graph.users(name) if op.op == "Mul"]
        if beyond.any() and not any(_follows_product(graph, op) for op in factors):
            tensors[name] = tensor_of(name, np.where(beyond, -FP16_MAX, wide).astype(tensor.data.dtype))
            text = f"the mask constant '{name}' is saturated from {wide[beyond].min():.6g} to {-FP16_MAX:.0f}"
            notes.append(Note("saturation", 0, str(graph.users(name)[0]), text))
    return replace(graph, tensors=tensors), notes


def _only_for_softmax(graph: Graph) -> set[str]:
    found: set[str] = set()

    def passes(operator: Operator) -> bool:
        if operator.op == "Softmax":
            return True
        hands_on = operator.op in MOVING or operator.op in _COMBINING or operator.op == "Mul"
        return hands_on and all(output in found for output in operator.outputs if output)

    for operator in reversed(graph.operators):
        for name in filter(None, operator.inputs):
            if name not in graph.outputs and all(passes(user) for user in graph.users(name)):
                found.add(name)
    return found


def _follows_product(graph: Graph, operator: Operator) -> bool:
    pending, seen = [operator], {operator}
    while pending:
        if (current := pending.pop()).op in ("MatMul", "Gemm", "Conv", "Einsum"):
            return True
        reals = [name for name in current.inputs if name and graph.tensors[name].dtype in REALS]
        earlier = set(filter(None, map(graph.producer, reals))) - seen
        seen |= earlier
        pending += earlier
    return False
