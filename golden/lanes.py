"""The specification's expressions on NumPy arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tilewright.golden import numerics
from tilewright.isa.dtypes import Array
from tilewright.isa.expression import ARITHMETIC, COMPARISONS, Expr
from tilewright.isa.machine import Machine


def evaluate_lanes(machine: Machine, expr: Expr, values: Mapping[str, ArrayLike]) -> Array:
    """The low 64 bits of the expression, broadcast over its variables."""

    def visit(node: Expr) -> Any:
        if node.op == "const":
            return np.asarray(node.low, np.int64)
        if node.op == "var":
            return np.asarray(values[node.name], np.int64)
        args = [visit(arg) for arg in node.args]
        if node.op in ARITHMETIC:
            return ARITHMETIC[node.op](*args)
        if node.op in COMPARISONS:
            return np.asarray(COMPARISONS[node.op](*args), np.int64)
        if node.op == "scale":
            return _scale(machine, *args)
        return _FUNCTIONS[node.op](*args)

    with np.errstate(over="ignore"):
        return np.asarray(visit(expr), np.int64)


def _scale(machine: Machine, x: Array, multiplier: Array, shift: Array, rounding: Array) -> Array:
    result = np.zeros((), np.int64)
    for name, code in machine.enums["rounding"].items():
        chosen = rounding == code
        if chosen.any():
            result = np.where(chosen, numerics.scale(x, multiplier, shift, name), result)
    return result


_FUNCTIONS: Mapping[str, Any] = {
    "select": np.where,
    "min": np.minimum,
    "max": np.maximum,
    "int32": lambda value: numerics.wrap(value, 32),
    "clz": numerics.leading_zeros,
}
