"""The block of memory in which a program keeps its state between calls."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from tilewright.isa.binary.program import Program, State, TensorInfo
from tilewright.isa.dtypes import DTYPES, Array, item_bytes
from tilewright.isa.numbers import round_up

T = TypeVar("T")

#: The block's name among a kernel's inputs and outputs.
BLOCK = "state"
#: The block's first bytes are the driver's. A ring's position, an int32, has as many before its elements.
HEAD_BYTES = 64


def stored_bytes(state: State) -> int:
    size = math.prod(state.before.shape) * item_bytes(state.before.dtype)
    return round_up(HEAD_BYTES + 2 * size if state.ring else size, HEAD_BYTES)


def block_of(states: Sequence[State]) -> TensorInfo:
    return TensorInfo(
        BLOCK, (max((state.offset + stored_bytes(state) for state in states), default=0),), "u8"
    )


def initial_block(program: Program, values: Mapping[str, Array] | None = None) -> Array:
    """`values` replaces some of the first values, by label."""
    block = np.zeros(block_of(program.state).shape, np.uint8)
    block[: len(program.initial_state)] = np.frombuffer(program.initial_state, np.uint8)
    for state in program.state:
        if values and state.before.label in values:
            write_state(state, block, values[state.before.label])
    return block


def read_state(state: State, block: Array) -> Array:
    """A view of the block."""
    tensor, start = state.before, state.offset
    count, dtype = math.prod(tensor.shape), DTYPES[tensor.dtype]
    if state.ring:
        start += HEAD_BYTES + int(block[start : start + 4].view("<i4")[0]) % count * dtype.itemsize
    return block[start : start + count * dtype.itemsize].view(dtype).reshape(tensor.shape)


def write_state(state: State, block: Array, value: Array) -> None:
    data = value.tobytes()
    data = bytes(HEAD_BYTES) + 2 * data if state.ring else data
    block[state.offset : state.offset + len(data)] = np.frombuffer(data, np.uint8)


def with_entries(items: Sequence[T], entries: Mapping[int, T]) -> list[T]:
    """The items, with the entries put in at their positions."""
    rest = iter(items)
    return [entries[at] if at in entries else next(rest) for at in range(len(items) + len(entries))]


def with_inputs(program: Program, inputs: Sequence[TensorInfo]) -> Program:
    """With its inputs described as these, which are the source's and so include the state."""
    kept = {state.input for state in program.state}
    states = tuple(replace(state, before=inputs[state.input]) for state in program.state)
    return replace(program, inputs=tuple(x for at, x in enumerate(inputs) if at not in kept), state=states)


def source_inputs(program: Program) -> list[TensorInfo]:
    return with_entries(program.inputs, {state.input: state.before for state in program.state})


def source_outputs(program: Program) -> list[TensorInfo]:
    return with_entries(program.outputs, {state.output: state.after for state in program.state})
