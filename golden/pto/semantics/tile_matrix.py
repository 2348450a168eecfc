"""Matrix products of tiles."""

import numpy as np

from tilewright.golden.pto.call import Call, Semantics
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.signatures.tile_matrix import MATRIX_NAMES
from tilewright.isa.pto.typed import FLOATS


def _integer_sums(call: Call) -> Array:
    # Doubles add 2**20 products of 32 bits exactly, and far faster than NumPy's integers do.
    a, b, run = call["a"].astype(np.float64), call["b"].astype(np.float64), 1 << 20
    sums = sum((a[:, k : k + run] @ b[k : k + run]).astype(np.int64) for k in range(0, len(b), run))
    return np.asarray(sums + call.operands.get("c", 0) + call.operands.get("bias", 0)).astype(np.int32)


def _float_sums(call: Call) -> Array:
    a, b = call["a"].astype(np.float32), call["b"].astype(np.float32)
    sums = call.operands.get("c", np.zeros(call.type.shape, np.float32))
    for k in range(len(b)):
        sums = sums + a[:, k, None] * b[k]
    sums = sums + call["bias"] if "bias" in call.operands else sums
    return np.where(np.isnan(sums), np.float32("nan"), sums)


def _product(call: Call) -> Array:
    return call.wrapped(
        _float_sums(call) if call.op.operands["a"].type.dtype in FLOATS else _integer_sums(call)
    )


SEMANTICS: dict[str, Semantics] = dict.fromkeys(MATRIX_NAMES, _product)
