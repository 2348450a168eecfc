"""MatMul, scale, mask, softmax and MatMul as blockwise attention, which never stores all the scores."""

from tilewright.compiler.frontends.groups.attention import find_attention
from tilewright.compiler.frontends.onnx.fusions.fusing import fusion, report
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.registry import Lowering
from tilewright.compiler.library.floats.attention import attention, summed_masks
from tilewright.compiler.library.floats.elementwise import apply
from tilewright.compiler.library.tensor_forms import transposed
from tilewright.isa.pto.ir import Value

ATTENTION_ATTRIBUTES = ("scale", "masks", "zero_for_nan")


def additive_mask(node: Node, first: int) -> Value | None:
    """The masks are the inputs from `first` on."""
    masks = node.attribute("masks")
    return summed_masks(
        node.builder, [(kind, number, node.value(at)) for at, (kind, number) in enumerate(masks, first)]
    )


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


REWRITES = [fusion(63, ("Softmax",), find_attention)]
LOWERINGS = {"tw.Attention": Lowering(_lower, ATTENTION_ATTRIBUTES)}
