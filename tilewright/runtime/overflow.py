"""Watches a float model run, so that an activation beyond fp16 never becomes a silently wrong number."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tilewright.golden.machine.memory import window
from tilewright.golden.machine.sequencer import Issued
from tilewright.isa.binary.program import Kernel, Layer
from tilewright.isa.dtypes import DTYPES, FLOATS, Array
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.isa.numbers import FP16_MAX
from tilewright.isa.pto.ir import Op
from tilewright.isa.pto.operations import CONTROL, MEMORY
from tilewright.runtime.golden import Observer

log = logging.getLogger(__name__)

#: Their infinity at a last operand of zero is the right answer, in any type.
_POLES = frozenset({"fdiv", "frecip", "frsqrt", "flog"})
#: A mask that was saturated to fp16's lowest number stands for minus infinity, give or take a score.
_MASK, _MASK_SLACK = -FP16_MAX, 512.0
_HINT = "hint: use --dtype bf16, which has the range of f32"


class OverflowWatch:
    """An overflow of fp16 is an error at once: a later ReLU or division could hide it.

    Any other infinity or NaN may be a step to a right answer, and is named only if an output has one.
    """

    def __init__(self, layers: Sequence[Layer]) -> None:
        self._layers = layers
        self._first: int | None = None

    @property
    def wanted(self) -> bool:
        """A PTO program's types are its author's choice, and so are its infinities."""
        return any(layer.narrowed for layer in self._layers)

    def observer(self, machine: Machine, kernel: Kernel) -> Observer:
        def observe(issued: Issued, sram: Array, replaced: Array, data: Array) -> None:
            dtype = _type_of(issued, "d")
            if dtype not in FLOATS or np.isfinite(data.view(DTYPES[dtype])).all():
                return
            if origin := kernel.origins.get(issued.pc):
                result = data.reshape(issued.places["d"].shape).view(DTYPES[dtype])
                name = next(iter(issued.spec.implements), "").removeprefix("tw.")
                operands = _operands(machine, issued, sram, replaced)
                self._judge(origin.layer, name, operands, result, lanewise=issued.spec.action == "map")

        return observe

    def see_primitive(self, op: Op, values: Mapping[str, Array]) -> None:
        """Of an operation in a loop, `values` has the last turn."""
        if (
            op.name not in ("host", *MEMORY, *CONTROL)
            and op.result.dtype in FLOATS
            and op.result.name in values
        ):
            operands = [values[value.name] for value in op.operands.values()]
            operands += [np.asarray(op.attributes["scalar"])] if "scalar" in op.attributes else []
            if operands and not np.isfinite(result := values[op.result.name]).all():
                self._judge(op.layer, op.name, operands, result, lanewise="a" in op.operands)

    def see_outputs(self, outputs: Iterable[Array]) -> None:
        if self._first is None or all(np.isfinite(array).all() for array in outputs):
            return
        hint = f"\n  {_HINT}" if self._layers[self._first].narrowed == "f16" else ""
        log.warning(
            "warning: an output holds an infinity or NaN; the first to give one from finite inputs is %s%s",
            self._name(self._first),
            hint,
        )

    def _judge(self, layer: int, name: str, operands: list[Array], result: Array, *, lanewise: bool) -> None:
        fresh = ~np.isfinite(result)
        for operand in operands:
            with np.errstate(invalid="ignore"):
                wide = operand.astype(np.float32)
                excused = ~np.isfinite(wide)
                if name in ("fadd", "fsub", "fcvt"):
                    excused |= np.abs(wide - _MASK) <= _MASK_SLACK
            fresh &= ~(excused if lanewise else excused.any())
        if not fresh.any():
            return
        self._first = layer if self._first is None else self._first
        overflowed = fresh & np.isinf(result)
        if name in _POLES:
            overflowed &= operands[-1] != 0
        if result.dtype == DTYPES["f16"] and overflowed.any():
            raise InputError(
                f"{self._name(layer)} overflows fp16: its finite inputs gave a value beyond 65504, "
                f"which became an infinity\n  {_HINT}"
            )

    def _name(self, index: int) -> str:
        return f"layer {index} ({self._layers[index].op}, '{self._layers[index].name}')"


def _type_of(issued: Issued, operand: str) -> str | None:
    fields = issued.instruction.fields
    if f"{operand}_bf16" in fields:
        return "bf16" if fields[f"{operand}_bf16"] else "f16"
    field = issued.spec.fields.get(f"{operand}_type")
    if field is None or field.enum is None:
        return "f32" if operand == "bias" else None
    return next(name for name, code in field.enum.items() if code == fields[f"{operand}_type"])


def _operands(machine: Machine, issued: Issued, sram: Array, replaced: Array) -> list[Array]:
    """As they were before the instruction, which may have worked in place."""
    operands = []
    for name, place in issued.places.items():
        if not place.writes and (dtype := _type_of(issued, name)):
            in_place = replace(place, writes=True) == issued.places["d"]
            data = replaced.reshape(place.shape) if in_place else np.ascontiguousarray(window(sram, place))
            operands.append(data.view(DTYPES[dtype]))
    fields = issued.instruction.fields
    if fields.get("b_source") == machine.enums["source"]["immediate"]:
        operands.append(np.array(fields["imm"] & 0xFFFFFFFF, np.uint32).view(np.float32))
    return operands
