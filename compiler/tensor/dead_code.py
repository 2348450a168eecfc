"""Drops what no output needs. An operation without results is there for its effect."""

from dataclasses import replace

from tilewright.isa.pto.ir import Function


def drop_dead_code(function: Function) -> Function:
    needed, kept = {value.name for value in function.outputs}, []
    for op in reversed(function.ops):
        if not op.results or any(result.name in needed for result in op.results):
            needed.update(value.name for value in op.operands.values())
            kept.append(op)
    constants = {name: data for name, data in function.constants.items() if name in needed}
    return replace(function, ops=tuple(reversed(kept)), constants=constants)
