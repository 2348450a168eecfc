"""Cuts a matrix instruction into passes over the array."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from tilewright.golden.machine.sequencer import Issued
from tilewright.golden.timing.rates import RowBlock, drain_beats, row_blocks, row_slots, run_chunk
from tilewright.golden.timing.walks import Stay, stays
from tilewright.isa.machine import Machine
from tilewright.isa.numbers import ceil_div
from tilewright.isa.spec.hardware_contract import FLOAT_ACTIONS, SLIDING_ACTIONS


class Pass(NamedTuple):
    """One tile of weights, and the `slots` input lines that meet it.

    A pass that `continues` adds to sums in the accumulator. One that ends a group queues `results` pixels
    for the drain, the first of them with slot number `first_result`.
    """

    weights: list[Stay]
    inputs: list[Stay]
    slots: int
    depthwise: bool
    continues: bool
    results: int
    first_result: int
    ends_instruction: bool


def split(machine: Machine, issued: Issued) -> Iterator[Pass]:
    arch, f, action = machine.arch, issued.instruction.fields, issued.spec.action
    depthwise, floats = action in SLIDING_ACTIONS, action in FLOAT_ACTIONS
    keeps, in_row = f["start"] != machine.enums["start"].get("zero"), row_slots(action, f)
    # An instruction that keeps its sums sends the drain one pixel, to say that it is done.
    results = drain_beats(arch, f)[0] if f["finish"] else 1
    lead = in_row - (f["out_w"] // (1 + f.get("pair", 0)) - 1) * f.get("slide", 1)
    chunk, size = run_chunk(arch, action, f), 2 if floats and not depthwise else 1
    parts = list(product(row_blocks(f), range(f["kw"]), range(0, f["run"], chunk)))
    # A row of float weights comes in two halves.
    halves = [(2, 2 * ceil_div(arch.cols, 2))] if floats else []
    for group in range(f["groups"]):
        for index, (block, kx, i) in enumerate(parts):
            w = f["w"] + group * f["w_group"] + block.ky * f["w_ky"] + kx * f["w_kx"] + i // size * f["w_row"]
            rows = [*halves, (min(f["run"] - i, chunk) // size, f["w_row"]), (block.lines, f["w_ky"])]
            x = group * f["a_group"] + kx * f["dilation_x"] + i - f["pad_left"]
            slots, is_last = block.rows * in_row, index == len(parts) - 1
            rows_ahead = block.rows - 1 - (f["out_h"] - 1) * (1 if block.step == f["stride_y"] else 2)
            yield Pass(
                weights=list(stays(arch, w, rows)),
                inputs=_inputs(machine, issued, x, block, in_row),
                slots=slots,
                depthwise=depthwise,
                continues=keeps or index > 0,
                results=results if is_last else 0,
                first_result=rows_ahead * in_row + lead - 1 if f["finish"] else slots - 1,
                ends_instruction=is_last and group == f["groups"] - 1,
            )


def _inputs(machine: Machine, issued: Issued, x: int, block: RowBlock, in_row: int) -> list[Stay]:
    """Padding is read too. Above the input its row number wraps, which may lead to any bank."""
    f, (_, _, y, step, count) = issued.instruction.fields, block
    above = 0 if y >= 0 else min(count, -(y // step)) if step else count
    wrap = 1 << issued.spec.fields["a_height"].bits
    result: list[Stay] = []
    for first, rows in ((y + wrap, above), (y + above * step, count - above)):
        if rows:
            dims = (in_row, f["stride_x"] << f.get("pair", 0)), (rows, step * f["a_pitch"])
            result += stays(machine.arch, f["a"] + x + first * f["a_pitch"], dims)
    return result
