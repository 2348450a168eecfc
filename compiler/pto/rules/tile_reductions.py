"""Tile operations that fold each row or column to one value, or spread one value along each."""

from functools import partial

import numpy as np

from tilewright.compiler.pto import integers
from tilewright.compiler.pto.emitter import Emitter
from tilewright.compiler.pto.rule import Operands, Rule
from tilewright.compiler.pto.rules.tile_elementwise import binary, needs_floats, on_integers
from tilewright.compiler.quantized.pooling import reduce
from tilewright.isa.pto.ir import Value, dense_strides
from tilewright.isa.pto.typed import Op


def _pool(name: str, e: Emitter, op: Op, operands: Operands) -> Value:
    return reduce(e, name, operands["a"], [op.attributes["axis"]])


def _part(e: Emitter, x: Value, axis: int, start: int, size: int) -> Value:
    strides = dense_strides(x.shape)
    return e.read(x, (*x.shape[:axis], size, *x.shape[axis + 1 :]), start * strides[axis], strides)


def _product(e: Emitter, op: Op, operands: Operands) -> Value:
    """A product that wraps is the same in any order, so each step halves the axis."""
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
    misses = integers.compare(e, "ne", a, reduce(e, name, a, [axis]), "u32")
    indices = e.constant(np.expand_dims(np.arange(a.shape[axis], dtype=np.uint32), 1 - axis), "indices")
    # The top bit puts every other element behind those that equal the extreme.
    keys = e.elementwise("or", e.elementwise("shl", misses, 31), indices)
    return integers.cast(e, reduce(e, "pool_min", keys, [axis]), op.result.type.dtype)


def _repeat(e: Emitter, op: Op, operands: Operands) -> Value:
    return e.read(operands["v"], op.result.type.shape, 0, (1, 0) if op.attributes["axis"] else (0, 1))


def _spread(name: str, e: Emitter, op: Op, operands: Operands) -> Value:
    return binary(e, name, operands["a"], operands["v"])


_ON_INTEGERS: dict[str, Rule] = {
    **{name: partial(_pool, f"pool_{name.lower()}") for name in ("SUM", "MAX", "MIN")},
    "PROD": _product,
    "ARGMAX": partial(_position, "pool_max"),
    "ARGMIN": partial(_position, "pool_min"),
    **{f"EXPAND{name}": partial(_spread, f"T{name}") for name in ("ADD", "SUB", "MUL", "DIV", "MAX", "MIN")},
}
_BY_SUFFIX: dict[str, Rule] = {
    **{suffix: on_integers(rule) for suffix, rule in _ON_INTEGERS.items()},
    "EXPAND": _repeat,
    "EXPANDEXPDIF": needs_floats,
}
RULES = {prefix + suffix: rule for prefix in ("TROW", "TCOL") for suffix, rule in _BY_SUFFIX.items()}
COPIES = dict.fromkeys(("TROWEXPAND", "TCOLEXPAND"), True)
