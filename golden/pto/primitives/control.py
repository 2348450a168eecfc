"""Loops, choices, checks and the tensors that change."""

from collections.abc import Iterator, Sequence

import numpy as np

from tilewright.isa.dtypes import DTYPES, Array
from tilewright.isa.errors import InputError
from tilewright.isa.pto.ir import Op
from tilewright.isa.pto.operations import CONTROL, MEMORY


def in_order_of_execution(ops: Sequence[Op], values: dict[str, Array]) -> Iterator[Op]:
    """Carries out the control and memory primitives on `values`, and leaves each other one to the caller."""
    partners = _partners(ops)
    counters: dict[str, int] = {}
    counts: dict[str, int] = {}
    at = 0
    while at < len(ops):
        op = ops[at]
        if op.name in MEMORY:
            _access(op, values, _scalar(op, values, counters))
        elif op.name not in CONTROL:
            yield op
        elif op.name == "check":
            if not op.attributes["low"] <= _scalar(op, values, counters) <= op.attributes["high"]:
                raise InputError(op.attributes["message"])
        elif op.name == "loop":
            counter = op.attributes["counter"]
            counts[counter], counters[counter] = _scalar(op, values, counters), 0
            at = at if counts[counter] > 0 else partners[at]
        elif op.name == "end_loop":
            counter = ops[partners[at]].attributes["counter"]
            counters[counter] += 1
            at = partners[at] if counters[counter] < counts[counter] else at
        elif op.name == "else" or (op.name == "if" and not _scalar(op, values, counters)):
            at = partners[at]
        at += 1


def _partners(ops: Sequence[Op]) -> dict[int, int]:
    """From each marker to the one that ends its body, and from an end back to the body's start."""
    partners: dict[int, int] = {}
    opened: list[int] = []
    for at, op in enumerate(ops):
        if op.name in ("else", "end_if", "end_loop"):
            start = opened.pop()
            partners[start], partners[at] = at, start
        if op.name in ("loop", "if", "else"):
            opened.append(at)
    return partners


def _scalar(op: Op, values: dict[str, Array], counters: dict[str, int]) -> int:
    if (moving := op.attributes.get("moving")) is None:
        return int(op.attributes.get("fill", 0))
    total = moving.constant + sum(counters[name] * factor for name, factor in moving.steps)
    total += values[op.operands["at"].name].item() if "at" in op.operands else 0
    return int((total + (1 << 31)) % (1 << 32) - (1 << 31))


def _access(op: Op, values: dict[str, Array], scalar: int) -> None:
    if op.name == "variable":
        dtype = DTYPES[op.result.dtype]
        if "over" in op.operands:
            start = values[op.operands["over"].name].copy().reshape(-1)
        else:
            start = np.full(op.result.shape or 1, scalar, np.int64).astype(f"u{dtype.itemsize}")
        values[op.result.name] = start.view(dtype).reshape(op.result.shape)
        return
    is_read = op.name == "read"
    moved, memory = (op.result, op.operands["x"]) if is_read else (op.operands["x"], op.operands["into"])
    places = np.asarray(op.attributes["offset"] + scalar)
    for size, stride in zip(moved.shape, op.attributes["strides"], strict=True):
        places = places[..., None] + stride * np.arange(size)
    elements = values[memory.name].reshape(-1).view(DTYPES[moved.dtype])
    if is_read:
        values[moved.name] = np.asarray(elements[places])
    else:
        elements[places] = values[moved.name]
