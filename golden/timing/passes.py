"""Cuts a matrix instruction into passes over the array."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from tilewright.golden.machine.sequencer import Issued
from tilewright.golden.timing.rates import matrix_passes, pass_bytes
from tilewright.golden.timing.walks import Stay, stays
from tilewright.isa.machine import Machine
from tilewright.isa.numbers import ceil_div


class Pass(NamedTuple):
    """One tile of weights, and the `slots` input lines that meet it.

    A pass that `continues` adds to sums in the accumulator. One that ends a group queues `results` pixels
    for the drain, the first of them with slot number `first_result`.
    """

    weights: list[Stay]
    inputs: list[Stay]
    slots: int
    continues: bool
    results: int
    first_result: int
    ends_instruction: bool


def split(machine: Machine, issued: Issued) -> Iterator[Pass]:
    arch, f, depthwise = machine.arch, issued.instruction.fields, issued.spec.action == "depthwise"
    passes, slots = matrix_passes(arch, issued.spec.action, f)
    keeps = f["start"] != machine.enums["start"].get("zero")
    # An instruction that keeps its sums sends the drain one pixel, to say that it is done.
    results = f["out_h"] * f["out_w"] if f["finish"] else 1
    first_result = (f["run"] - f["skip"] - 1 if depthwise else 0) if f["finish"] else slots - 1
    floats = issued.spec.action == "float_conv"
    depth = pass_bytes(arch, floats)
    elements = range(0, f["run"], f["run"] if depthwise else depth)
    # A row of float weights comes in two halves.
    halves = [(2, 2 * ceil_div(arch.cols, 2))] if floats else []
    for group in range(f["groups"]):
        for index, (ky, kx, i) in enumerate(product(range(f["kh"]), range(f["kw"]), elements)):
            w = f["w"] + group * f["w_group"] + ky * f["w_ky"] + kx * f["w_kx"] + (i >> floats) * f["w_row"]
            x = group * f["a_group"] + kx * f["dilation_x"] + i - f["pad_left"]
            yield Pass(
                weights=list(stays(arch, w, [*halves, (min(f["run"] - i, depth) >> floats, f["w_row"])])),
                inputs=_inputs(machine, issued, x, ky * f["dilation_y"] - f["pad_top"], slots // f["out_h"]),
                slots=slots,
                continues=keeps or index > 0,
                results=results if index == passes - 1 else 0,
                first_result=first_result,
                ends_instruction=index == passes - 1 and group == f["groups"] - 1,
            )


def _inputs(machine: Machine, issued: Issued, x: int, y: int, in_row: int) -> list[Stay]:
    """Padding is read too. Above the input its row number wraps, which may lead to any bank."""
    f = issued.instruction.fields
    above = 0 if y >= 0 else min(f["out_h"], -(y // f["stride_y"])) if f["stride_y"] else f["out_h"]
    wrap = 1 << issued.spec.fields["a_height"].bits
    result: list[Stay] = []
    for first, rows in ((y + wrap, above), (y + above * f["stride_y"], f["out_h"] - above)):
        if rows:
            dims = (in_row, f["stride_x"]), (rows, f["stride_y"] * f["a_pitch"])
            result += stays(machine.arch, f["a"] + x + first * f["a_pitch"], dims)
    return result
