"""Fills in where a mismatch lies."""

from dataclasses import replace

import numpy as np

from tilewright.isa.binary.program import Kernel, Program, TensorInfo
from tilewright.isa.machine import Machine
from tilewright.report import Mismatch
from tilewright.runtime.listing import instruction_text


def at_layer(mismatch: Mismatch, program: Program, index: int | None) -> Mismatch:
    if index is None or index >= len(program.layers):
        return mismatch
    layer = program.layers[index]
    return replace(mismatch, layer=index, layer_name=f"{layer.op} {layer.name}")


def at_instruction(mismatch: Mismatch, machine: Machine, kernel: Kernel, pc: int) -> Mismatch:
    return replace(mismatch, pc=pc, instruction=instruction_text(machine, kernel, pc))


def at_element(mismatch: Mismatch, tensor: TensorInfo, flat_index: int) -> Mismatch:
    element = tuple(map(int, np.unravel_index(flat_index, tensor.shape)))
    name = f"{tensor.label or tensor.name} ({tensor.dtype} {'x'.join(map(str, tensor.shape))})"
    return replace(mismatch, tensor=name, element=element)
