"""Estimates the cycles of a matrix stage under one plan."""

import math
from itertools import product

from tilewright.compiler.options import Options
from tilewright.compiler.plan.array_mapping import Axis, Window, arrange
from tilewright.compiler.plan.cost import (
    DRAIN_OVERHEAD,
    STEP_CODE_BYTES,
    STEP_CYCLES,
    STEP_ISSUE_CYCLES,
    load_word_cycles,
    store_word_cycles,
    unpack_overhead,
)
from tilewright.compiler.plan.residency import granule_bytes
from tilewright.compiler.tile.boxes import WindowAxis
from tilewright.compiler.tile.matrix_plan import Plan, Problem
from tilewright.golden.timing.rates import drain_steps, vector_lanes
from tilewright.isa.machine import Architecture, Machine
from tilewright.isa.numbers import ceil_div
from tilewright.isa.pipeline import float_lanes


def estimate(machine: Machine, p: Problem, plan: Plan, options: Options) -> float | None:
    """Cycles for the stage, or None if its tiles do not fit."""
    arch = machine.arch
    row_tiles, column_tiles = ceil_div(p.out_h, plan.out_h), ceil_div(p.out_w, plan.out_w)
    pixel_tiles = p.batch * row_tiles * column_tiles
    within_group = plan.outputs < p.group_outputs
    channel_tiles = (
        p.groups * ceil_div(p.group_outputs, plan.outputs)
        if within_group
        else ceil_div(p.outputs, plan.outputs)
    )
    parts = ceil_div(p.kh, plan.kh) * ceil_div(p.kw, plan.kw) * ceil_div(p.channels, plan.channels) * p.planes
    steps = pixel_tiles * channel_tiles * parts

    in_h, in_w = p.y.most_inputs(plan.out_h, plan.kh), p.x.most_inputs(plan.out_w, plan.kw)
    in_channels = plan.channels * max(plan.outputs // p.group_outputs, 1)
    x_bytes = in_h * in_w * in_channels * p.element_bytes * p.loads_input
    w_bytes = plan.outputs * (
        plan.kh * plan.kw * plan.channels * p.element_bytes * p.loads_weights + p.parameter_bytes
    )
    elements = plan.out_h * plan.out_w * plan.outputs

    # How many different tiles each operand has, and whether each is loaded only once.
    x_tiles = pixel_tiles * parts * (channel_tiles if p.groups > 1 else 1)
    w_tiles = channel_tiles * parts * (p.batch if p.weights_by_batch else 1)
    reuses = options.load_reuse and parts == 1
    x_once = reuses and (plan.pixels_outermost or plan.keep or x_tiles == 1)
    w_once = reuses and (not plan.pixels_outermost or plan.keep or w_tiles == 1)
    copies = 1 + plan.double_buffered
    x_held = (
        x_tiles
        if plan.keep and not plan.pixels_outermost
        else min(copies * p.planes + plan.lead - 1, x_tiles)
    )
    w_held = w_tiles if plan.keep and plan.pixels_outermost else min(copies + plan.lead - 1, w_tiles)
    results_held = min(copies, pixel_tiles * channel_tiles)
    granule = granule_bytes(arch)
    kept = (x_held + w_held) * plan.addends * granule if plan.keep else 0
    if plan.addends > 1:
        # The corner's first sums wait for their second, and either kind has a slot to spare.
        kept += (plan.lead**2 + 3) * (elements * p.result_bytes + granule)
    if x_held * x_bytes + w_held * w_bytes + results_held * elements * p.epilogue.held + kept > p.budget:
        return None

    def bus(size: int, row: int) -> float:
        return (
            size / row * (row + arch.bus_bytes - math.gcd(row, arch.bus_bytes)) * p.sharers / arch.bus_bytes
            if size
            else 0
        )

    x_row = in_channels // plan.addends * p.element_bytes
    x_row *= in_w if in_channels == p.channels * p.groups * plan.addends else 1
    result_row = plan.outputs * (plan.out_w if plan.outputs == p.outputs else 1)
    # A constant's tiles are stored as they are wanted, each as one row.
    w_row = (
        w_bytes if p.constant_weights and plan.outputs < arch.bus_bytes else plan.outputs * p.element_bytes
    )
    tensor_word, constant_word = load_word_cycles(arch), load_word_cycles(arch, constants=True)
    x_cycles = bus(x_bytes, x_row) * tensor_word
    w_cycles = bus(w_bytes, w_row) * (constant_word if p.constant_weights else tensor_word)
    if p.constant_weights and not p.floats and options.compression and "tw.unpack" in machine.selection:
        w_cycles += min(unpack_overhead(arch), w_cycles / 4)
    side_cycles = bus(elements * p.epilogue.loaded, result_row) * tensor_word
    store_cycles = bus(elements * p.epilogue.stored, result_row) * store_word_cycles(arch)
    code_cycles = STEP_CODE_BYTES * plan.addends * p.sharers / arch.bus_bytes * constant_word
    loading = (
        x_cycles * (x_tiles if x_once else steps)
        + w_cycles * (w_tiles if w_once else steps)
        + (side_cycles / parts + code_cycles) * steps
    )
    if (one_part := array_cycles(machine, p, plan, options)) is None:
        return None
    summing = one_part * parts
    vector_cycles = (
        p.epilogue.vector_operations * elements / (float_lanes(arch) if p.floats else arch.vector_lanes)
    )
    vector_cycles += (plan.addends - 1) * elements / vector_lanes(arch, p.result_bytes)
    are_there = p.weights_are_there and w_once
    first = x_cycles + w_cycles * (0 if are_there else 0.25 if p.weights_come_early else 1)
    if plan.keep and p.loads_both:
        outer, inner = ((x_tiles, x_cycles), (w_tiles, w_cycles))[:: 1 if plan.pixels_outermost else -1]
        first = _first_sweep_stall(plan, outer, inner, summing / steps)
        if plan.addends > 1:
            # The corner's results all come with its second half.
            first += plan.lead**2 * max(store_cycles - summing / steps / plan.addends, 0)
    last = vector_cycles + store_cycles
    if not plan.double_buffered and steps > 1:
        return summing + loading + (last / parts + 3 * arch.memory.latency) * steps
    issue_cycles = STEP_ISSUE_CYCLES * plan.addends
    busiest = max(summing, steps * max(issue_cycles, vector_cycles / parts, store_cycles / parts))
    if reuses and x_tiles > 1 and w_tiles > 1 and p.groups == 1 and not p.constant_weights:
        busiest += _turning_stalls(p, plan, summing, x_cycles, w_cycles)
        if _banks(arch, x_held, x_bytes) + _banks(arch, w_held, w_bytes) > arch.banks:
            # Inputs and weights in one bank take turns.
            busiest += steps * w_bytes / arch.cols / 2
    # The small charge on loading leaves the bus free for the next layer's weights, which fit the scratchpad.
    has_time = p.loads_both and busiest - loading > arch.sram_bytes * p.sharers / arch.bus_bytes * tensor_word
    charges = (0.01 if has_time else 0.05) * loading + STEP_CYCLES * steps * plan.addends
    waited_for = loading - (w_cycles * w_tiles + code_cycles * steps if are_there else 0)
    return max(first + busiest, waited_for + summing / steps) + last + charges


def _first_sweep_stall(plan: Plan, outer: tuple[int, float], inner: tuple[int, float], step: float) -> float:
    """The most that loading is ever behind. Each operand is given as its tiles and the cycles to load one."""

    def behind(outers: int, inners: int, steps_done: int) -> float:
        return outers * outer[1] + inners * inner[1] - steps_done * step

    lead, count = min(plan.lead, outer[0]), inner[0]
    side = min(lead, count)
    # The corner grows once for each addend, on top of what the ones before left undone.
    growing = max(behind(i + 1, i + 1, i * (i + 1)) for i in range(side))
    carried = (plan.addends - 1) * max(behind(lead, side, lead * side), 0)
    stalls = [(growing + carried) / plan.addends]
    stalls += [behind(lead, i + 1, i * lead) for i in (side, count - 1) if side <= i < count]
    return max(*stalls, behind(lead + 1, count, lead * count) if outer[0] > lead else 0)


def _turning_stalls(p: Problem, plan: Plan, summing: int, x_cycles: float, w_cycles: float) -> float:
    """An outer tile has a step to load in, behind the inner ones; or a sweep, if those are kept."""
    pixels = p.batch * ceil_div(p.out_h, plan.out_h) * ceil_div(p.out_w, plan.out_w)
    if plan.pixels_outermost:
        turns, outer, inner = pixels, x_cycles, w_cycles
        last_share = _cuts(p.outputs, plan.outputs)[-1][0] / p.outputs
    else:
        turns, outer, inner = ceil_div(p.outputs, plan.outputs), w_cycles, x_cycles
        last_pixels = _cuts(p.out_h, plan.out_h)[-1][0] * _cuts(p.out_w, plan.out_w)[-1][0]
        last_share = last_pixels / (p.batch * p.out_h * p.out_w)
    if plan.keep:
        return max(turns - plan.lead, 0) * max(outer - summing / turns, 0)
    return (turns - 1) * max(outer + inner - summing / turns * last_share, 0)


def _banks(arch: Architecture, slots: int, size: int) -> int:
    """How many banks that many slots touch."""
    if size > arch.bank_bytes:
        return slots * ceil_div(size, arch.bank_bytes)
    return ceil_div(slots * size, arch.bank_bytes)


def array_cycles(machine: Machine, p: Problem, plan: Plan, options: Options) -> int | None:
    """For one part of the sum, over all tiles. None if the accumulator cannot hold a tile."""
    arch, spec = machine.arch, p.spec(machine)
    cols, whole = (
        spec.fields["n"].high,
        (plan.kh, plan.kw, plan.channels, 1) == (p.kh, p.kw, p.channels, p.planes),
    )
    adjacent = options.tap_packing and p.x.dilation == 1 and p.groups == 1
    adjacent = adjacent and (p.loads_input or plan.channels == p.channels)
    column_groups = ceil_div(p.outputs, cols) if p.depthwise else p.groups * ceil_div(p.group_outputs, cols)
    total = 0
    for (out_h, rows), (out_w, columns) in product(_cuts(p.out_h, plan.out_h), _cuts(p.out_w, plan.out_w)):
        y, x = _axis(p.y, out_h, p.out_h, plan.kh), _axis(p.x, out_w, p.out_w, plan.kw)
        window = Window(y, x, plan.channels * p.element_bytes, adjacent, whole, 2 * p.outputs == cols)
        if not (chosen := arrange(machine, spec.name, window, packs=options.tap_packing)):
            return None
        beats = drain_steps(arch, min(plan.outputs, cols) << chosen.pair, p.result_bytes)
        draining = (out_h * out_w >> chosen.pair) * beats + DRAIN_OVERHEAD
        total += rows * columns * max(chosen.cycles, draining * plan.addends)
    return total * column_groups * p.batch


def _axis(axis: WindowAxis, outputs: int, of: int, taps: int) -> Axis:
    """Most tiles of an axis that is cut have no padding."""
    pad = axis.pad if outputs == of else 0
    steps = axis.stride if outputs > 1 else 1, axis.dilation if taps > 1 else 1
    return Axis(outputs, taps, *steps, pad, pad + axis.most_inputs(outputs, taps))


def _cuts(length: int, size: int) -> list[tuple[int, int]]:
    """Each size of piece, with how many there are."""
    return [(size, length // size), *([(length % size, 1)] if length % size else [])]
