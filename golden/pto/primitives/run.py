"""Runs a tensor-level function."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tilewright.golden.pto.primitives import control, elementwise, floats, matrix, movement, windows
from tilewright.golden.pto.primitives.results import Operands, Semantics
from tilewright.isa.dtypes import DTYPES, FLOATS, Array
from tilewright.isa.errors import InputError
from tilewright.isa.pto.ir import Function, Op, Value

Host = Callable[[Op, list[Array]], Sequence[Array]]

SEMANTICS: Mapping[str, Semantics] = (
    matrix.SEMANTICS | elementwise.SEMANTICS | windows.SEMANTICS | movement.SEMANTICS | floats.SEMANTICS
)


def interpret(function: Function, inputs: Sequence[Array], *, host: Host | None = None) -> dict[str, Array]:
    """Every value of `function` by name. `host` computes the results of `host` operations."""
    if len(inputs) != len(function.inputs):
        raise InputError(f"the program takes {len(function.inputs)} inputs, but {len(inputs)} were given")
    values = dict(function.constants)
    for value, data in zip(function.inputs, inputs, strict=True):
        values[value.name] = _checked(value, data)
    for op in control.in_order_of_execution(function.ops, values):
        operands = {role: values[value.name] for role, value in op.operands.items()}
        if op.name != "host":
            values[op.result.name] = evaluate(op, operands)
            continue
        if host is None:
            raise InputError(f"layer {op.layer} runs on the host, but the interpreter was given none")
        results = host(op, [operands[f"x{index}"] for index in range(len(operands))])
        for value, data in zip(op.results, results, strict=True):
            values[value.name] = _checked(value, data)
    return values


def evaluate(op: Op, operands: Operands) -> Array:
    """The result of one primitive, given its operands by role."""
    of_floats = op.name in floats.OF_FLOATS and op.operands["x"].dtype in FLOATS
    table = floats.OF_FLOATS if of_floats else SEMANTICS
    if op.name not in table:
        raise InputError(f"`{op.name}` is not a tensor-level primitive")
    with np.errstate(all="ignore"):
        return _checked(op.result, table[op.name](op, operands))


def _checked(value: Value, data: Array) -> Array:
    data, dtype = np.asarray(data), DTYPES[value.dtype]
    if data.shape != value.shape or data.dtype != dtype:
        raise InputError(
            f"%{value.name} must be {dtype} {list(value.shape)}, not {data.dtype} {list(data.shape)}"
        )
    return data
