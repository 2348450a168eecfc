"""Matrix products of tiles."""

import numpy as np

from tilewright.golden.pto.call import Call, Semantics
from tilewright.golden.pto.tile_numbers import widen
from tilewright.golden.rounding import to_float, to_integer
from tilewright.isa.dtypes import DTYPES, Array
from tilewright.isa.pto.ir import FLOATS
from tilewright.isa.pto.post_process import STAGE_BITS
from tilewright.isa.pto.signatures.tile_matrix import MATRIX_NAMES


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


def _scaled(call: Call, sums: Array) -> Array:
    given, dtype = call.attributes, DTYPES[call.type.dtype]
    scaled = widen(sums) * np.where(sums < 0, given["slope"], given["scale"])
    if call.type.dtype in FLOATS:
        return to_float(scaled, dtype, given["rmode"], saturate=given["sat"])
    half = 1 << STAGE_BITS[call.type.dtype] - 1
    staged = np.clip(to_integer(scaled, DTYPES["i32"], given["rmode"], saturate=True), -half, half - 1)
    return to_integer(staged + float(given["offset"]), dtype, "rne", saturate=given["sat"])


def _product(call: Call) -> Array:
    given = call.attributes
    sums = _float_sums(call) if call.op.operands["a"].type.dtype in FLOATS else _integer_sums(call)
    if given["scale"] is not None:
        return _scaled(call, sums)
    if given["shift"]:
        return call.wrapped(np.clip(sums >> given["shift"], -(1 << 15), (1 << 15) - 1))
    return np.maximum(call.wrapped(sums), 0) if given["relu"] else call.wrapped(sums)


SEMANTICS: dict[str, Semantics] = dict.fromkeys(MATRIX_NAMES, _product)
