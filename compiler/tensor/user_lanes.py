"""Fits the calls of an overlay's instructions to the machine."""

from dataclasses import replace

import numpy as np

from tilewright.compiler.tensor.rewriter import Rewriter, rewrite
from tilewright.isa.dtypes import DTYPES
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.isa.pto.ir import Function, Op
from tilewright.isa.spec.user_instructions import UserInstruction, called


def fit_user_lanes(function: Function, machine: Machine) -> Function:
    def pattern(rewriter: Rewriter, op: Op) -> None:
        if not (instruction := called(op.attributes)):
            return
        _require(instruction, machine, op)
        if "scalar" in op.attributes and not _takes_immediates(instruction):
            attributes = dict(op.attributes)
            scalar = attributes.pop("scalar")
            data = np.full((1,) * len(op.result.shape), scalar, DTYPES[instruction.scalar_dtype(scalar)])
            operands = {**op.operands, "b": rewriter.constant(data)}
            rewriter.ops.append(replace(op, operands=operands, attributes=attributes))

    return rewrite(function, "u", pattern)


def _require(instruction: UserInstruction, machine: Machine, op: Op) -> None:
    """A program may have been verified for another machine."""
    own = machine.instructions.get(instruction.spec.name)
    if (
        own is None
        or own.lane != instruction.spec.lane
        or own.fields.keys() != instruction.spec.fields.keys()
    ):
        problem = f"{machine.arch.name} has {'another' if own else 'no'} instruction {instruction}"
        hint = "give --spec the overlay that the program was written for"
        raise op.at.error(problem, hint) if op.at else InputError(f"{problem}; {hint}")


def _takes_immediates(instruction: UserInstruction) -> bool:
    """An integer immediate gets the narrowest type that holds it, which a lane must not see."""
    assert instruction.spec.lane is not None
    if instruction.is_float("a") != instruction.is_float("b"):
        return False
    return instruction.is_float("b") or "b_type" not in instruction.spec.lane.variables
