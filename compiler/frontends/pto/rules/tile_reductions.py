"""Tile operations that fold each row or column to one value, or spread one value along each."""

from functools import partial

import numpy as np

from tilewright.compiler.frontends.pto.rule import Operands, Rule
from tilewright.compiler.frontends.pto.rules.tile_elementwise import arithmetic, binary
from tilewright.compiler.library import integers
from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.exact.bits import as_bits
from tilewright.compiler.library.quantized.layout import concatenate
from tilewright.compiler.library.quantized.pooling import reduce
from tilewright.isa.pto.ir import FLOATS, Op, Value, dense_strides

#: The most floats that one pool folds, as its window must fit any scratchpad.
_WINDOW = 512


def _pool(name: str, e: Emitter, op: Op, operands: Operands) -> Value:
    a, axis = operands["a"], op.attributes["axis"]
    return _fold_floats(e, name, a, axis) if a.dtype in FLOATS else reduce(e, name, a, [axis])


def _fold_floats(e: Emitter, name: str, x: Value, axis: int) -> Value:
    """Each window starts with the result so far, so the order stays that of the elements."""
    length = x.shape[axis]
    total = reduce(e, name, _part(e, x, axis, 0, min(length, _WINDOW)), [axis])
    for start in range(_WINDOW, length, _WINDOW - 1):
        part = _part(e, x, axis, start, min(length - start, _WINDOW - 1))
        total = reduce(e, name, concatenate(e, [total, part], axis), [axis])
    if name == "pool_sum":
        # The sum starts from +0, which shows only when every element is -0.
        return e.elementwise("fadd", total, 0.0)
    return total if length > 1 else _canonical(e, total)


def _canonical(e: Emitter, x: Value) -> Value:
    """Changes only the bits of NaN."""
    return e.elementwise("fmul", x, 1.0)


def _part(e: Emitter, x: Value, axis: int, start: int, size: int) -> Value:
    strides = dense_strides(x.shape)
    return e.read(x, (*x.shape[:axis], size, *x.shape[axis + 1 :]), start * strides[axis], strides)


def _product(e: Emitter, op: Op, operands: Operands) -> Value:
    """An integer product is the same in any order, so each step halves the axis."""
    if operands["a"].dtype in FLOATS:
        return _pool("pool_prod", e, op, operands)
    x, axis, left_over = operands["a"], op.attributes["axis"], []
    e.note("lowering", "expansion into a tree of mul")
    while half := x.shape[axis] // 2:
        if x.shape[axis] % 2:
            left_over.append(_part(e, x, axis, 2 * half, 1))
        x = e.elementwise("mul", _part(e, x, axis, 0, half), _part(e, x, axis, half, half))
    for factor in left_over:
        x = e.elementwise("mul", x, factor)
    return x


def _position(name: str, e: Emitter, op: Op, operands: Operands) -> Value:
    a, axis = operands["a"], op.attributes["axis"]
    e.note("lowering", "expansion into two reductions and a comparison")
    extreme = _pool(name, e, op, operands)
    if a.dtype in FLOATS:
        # As bits, the two zeros differ and NaN equals itself.
        a, extreme = as_bits(e, _canonical(e, a)), as_bits(e, extreme)
    misses = integers.compare(e, "ne", a, extreme, "u32")
    indices = e.constant(np.expand_dims(np.arange(a.shape[axis], dtype=np.uint32), 1 - axis), "indices")
    # The top bit puts every other element behind those that equal the extreme.
    keys = e.elementwise("or", e.elementwise("shl", misses, 31), indices)
    return integers.cast(e, reduce(e, "pool_min", keys, [axis]), op.result.type.dtype)


def _repeat(e: Emitter, op: Op, operands: Operands) -> Value:
    return e.read(operands["v"], op.result.type.shape, 0, (1, 0) if op.attributes["axis"] else (0, 1))


def _spread(name: str, e: Emitter, op: Op, operands: Operands) -> Value:
    return binary(e, name, operands["a"], operands["v"])


def _exponential(e: Emitter, op: Op, operands: Operands) -> Value:
    e.note("lowering", "expansion into a difference and its exponential")
    return e.elementwise("fexp", e.elementwise("fsub", operands["a"], operands["v"], op.result.type.dtype))


_ARITHMETIC: dict[str, Rule] = {
    **{name: partial(_pool, f"pool_{name.lower()}") for name in ("SUM", "MAX", "MIN")},
    "PROD": _product,
    "ARGMAX": partial(_position, "pool_max"),
    "ARGMIN": partial(_position, "pool_min"),
    **{f"EXPAND{name}": partial(_spread, f"T{name}") for name in ("ADD", "SUB", "MUL", "DIV", "MAX", "MIN")},
    "EXPANDEXPDIF": _exponential,
}
_BY_SUFFIX: dict[str, Rule] = {
    **{suffix: arithmetic(rule) for suffix, rule in _ARITHMETIC.items()},
    "EXPAND": _repeat,
}
RULES = {prefix + suffix: rule for prefix in ("TROW", "TCOL") for suffix, rule in _BY_SUFFIX.items()}
COPIES = dict.fromkeys(("TROWEXPAND", "TCOLEXPAND"), True)
