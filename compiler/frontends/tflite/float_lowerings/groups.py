"""The operators that fusion makes."""

import math

from tilewright.compiler.frontends.tflite.float_node import FloatLowering, FloatNode
from tilewright.compiler.frontends.tflite.fusions import ATTENTION, LAYER_NORM
from tilewright.compiler.frontends.tflite.lowerings.arithmetic import broadcast_shape
from tilewright.compiler.library.floats import norms
from tilewright.compiler.library.floats.attention import attention, summed_masks
from tilewright.compiler.library.tensor_forms import transposed
from tilewright.compiler.refusals import require
from tilewright.isa.pto.ir import Value


def blockwise_attention(node: FloatNode) -> Value:
    e, given = node.builder, node.operator.options
    e.note("fusion", f"blockwise attention, from {given['parts']}")

    def factor(index: int, turn: bool) -> Value:
        x = node.narrow(index)
        *batch, rows, columns = range(len(x.shape))
        return transposed(e, x, [*batch, columns, rows]) if turn else x

    q, k, v = factor(0, False), factor(1, not given["turned"][1]), factor(2, given["turned"][2])
    masks = [(kind, number, node.value(at)) for at, (kind, number) in enumerate(given["masks"], 3)]
    require((q.shape[-1], k.shape[-2]) == (k.shape[-1], v.shape[-2]), "its factors' shapes do not fit")
    scores = (*broadcast_shape(q.shape[:-2], k.shape[:-2]), q.shape[-2], k.shape[-2])
    require(all(broadcast_shape(scores, mask.shape) == scores for *_, mask in masks), "a mask does not fit")
    rows = (*broadcast_shape(scores[:-2], v.shape[:-2]), q.shape[-2])
    node.produces((*rows, v.shape[-1]))
    node.macs = math.prod(rows) * k.shape[-2] * (k.shape[-1] + v.shape[-1])
    return attention(e, q, k, v, float(given["scale"]), summed_masks(e, masks), node.result)


def layer_norm(node: FloatNode) -> Value:
    given, shape = node.operator.options, node.input(0).shape
    centred = given.get("centred", True)
    node.builder.note("fusion", f"{'layer' if centred else 'RMS'} norm, from {given['parts']}")
    node.produces(shape)
    gain, bias = (node.real(index) if node.has(index) else None for index in (1, 2))
    fits = all(broadcast_shape(shape, each.shape) == shape for each in (gain, bias) if each)
    require(fits and len(given["axes"]) <= len(shape), "its gain or bias does not fit")
    return norms.layer_norm(
        node.builder,
        node.real(0),
        gain,
        bias,
        given["epsilon"],
        node.result,
        len(given["axes"]),
        centred=centred,
    )


LOWERINGS: dict[str, FloatLowering] = {ATTENTION: blockwise_attention, LAYER_NORM: layer_norm}
