"""The float matrix primitives, whose sums may go on from those of an earlier step."""

import numpy as np

from tilewright.golden.pto.call import Call, Semantics
from tilewright.golden.pto.primitives import evaluate
from tilewright.golden.pto.primitives.windows import taps
from tilewright.golden.pto.semantics.quantized import as_op
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.primitive_names import FLOAT_MATRIX_NAMES


def _continued_sums(name: str, call: Call) -> Array:
    x, w, sums = (call[role].astype(np.float32) for role in ("x", "w", "sums"))
    if name == "matmul":
        for k in range(x.shape[-1]):
            sums += x[..., k, None] * w[..., k, None, :]
        return sums
    _, _, depth, outputs = w.shape
    firsts = np.arange(outputs) // (outputs // call.attributes["groups"]) * depth
    for ky, kx, pixels, values in taps(as_op(name, call), x, w.shape[:2]):
        for channel in range(depth):
            sums[pixels] += values[..., firsts + channel] * w[ky, kx, channel]
    return sums


def _matrix(call: Call) -> Array:
    name, operands = FLOAT_MATRIX_NAMES[call.op.name], dict(call.operands)
    if "bias" in operands:
        operands["bias"] = call["bias"].reshape(-1)
    if "sums" in operands:
        sums = _continued_sums(name, call)
        total = sums + operands["bias"] if "bias" in operands else sums
        return evaluate(as_op("fcvt", call, changes={"rmode": "rne"}), {"a": total})
    if len(call.type.shape) > 2:
        return evaluate(as_op(name, call), operands)
    batched = operands | {role: call[role][None] for role in "xw"}
    return evaluate(as_op(name, call, shape=(1, *call.type.shape)), batched).reshape(call.type.shape)


SEMANTICS: dict[str, Semantics] = dict.fromkeys(FLOAT_MATRIX_NAMES, _matrix)
