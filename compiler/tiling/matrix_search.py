"""Chooses the tile sizes and loop order of a matrix stage with a cost model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product

from tilewright.compiler.array_mapping import depthwise_run
from tilewright.compiler.memory_plan import granule_bytes
from tilewright.compiler.options import Options
from tilewright.compiler.tiling.boxes import WindowAxis, even_size, pieces
from tilewright.compiler.tiling.builder import Ending
from tilewright.golden.timing.rates import (
    MEMORY_LATENCY,
    ceil_div,
    depthwise_row_steps,
    drain_steps,
    vector_lanes,
)
from tilewright.isa.machine import Architecture, Machine
from tilewright.isa.pipeline import float_lanes

_MOST_CHANNELS = 2048
_MOST_LEAD = 4
# Sequencer cycles, and bytes fetched, for the instructions of one step.
_STEP_ISSUE_CYCLES = 80
_STEP_CODE_BYTES = 128
# Each step risks a stall, so fewer are better when all else is equal.
_STEP_CYCLES = 12


@dataclass(frozen=True)
class Problem:
    """A convolution; a matrix product is one with a single row and a 1x1 kernel.

    `channels` counts the inputs of one group. `planes` is 2 when an input takes two byte passes.
    With `plain_sums`, the results are the int32 sums themselves, so the vector unit can add up parts of them.
    `sharers` cores have such a problem at once, and take turns on the bus.
    """

    batch: int
    out_h: int
    out_w: int
    outputs: int
    kh: int
    kw: int
    channels: int
    groups: int
    y: WindowAxis
    x: WindowAxis
    depthwise: bool
    planes: int
    floats: bool
    loads_input: bool
    loads_weights: bool
    weights_by_batch: bool
    constant_weights: bool
    weights_come_early: bool
    parameter_bytes: int
    result_bytes: int
    plain_sums: bool
    ending: Ending
    budget: int
    sharers: int = 1

    @property
    def group_outputs(self) -> int:
        return self.outputs // self.groups

    @property
    def element_bytes(self) -> int:
        return 2 if self.floats else 1

    @property
    def loads_both(self) -> bool:
        """Whether neither operand can be there, or on its way, before the stage starts."""
        return self.loads_input and self.loads_weights and not self.constant_weights and self.groups == 1

    def pass_depth(self, arch: Architecture) -> int:
        return arch.float_rows if self.floats else arch.rows


@dataclass(frozen=True)
class Plan:
    """Tile sizes. A sum is split where `kh`, `kw` or `channels` is less than the problem's.

    With `keep`, every tile of the inner loop's operand stays in the scratchpad. The first `lead` tiles of the
    outer loop then take turns with those as they arrive, so that the array has work sooner. With two
    `addends`, each half of the channels has tiles and sums of its own, so the first tiles come sooner still.
    """

    out_h: int
    out_w: int
    outputs: int
    kh: int
    kw: int
    channels: int
    pixels_outermost: bool
    keep: bool
    double_buffered: bool
    lead: int = 1
    addends: int = 1


def output_tiles(problem: Problem, size: int) -> list[range]:
    """A tile holds whole groups, or lies within one."""
    span = problem.group_outputs if size < problem.group_outputs else problem.outputs
    return [piece for start in range(0, problem.outputs, span) for piece in pieces(span, size, start)]


@lru_cache(maxsize=2048)
def choose_plan(machine: Machine, problem: Problem, options: Options) -> Plan | None:
    """The plan with the fewest estimated cycles; without `search`, the first that fits."""
    best: tuple[float, Plan] | None = None
    for sum_sizes in _sum_sizes(machine, problem):
        found = False
        for plan in _plans(machine, problem, sum_sizes, options):
            cycles = estimate(machine, problem, plan, options)
            if cycles is not None and not options.search:
                return plan
            if cycles is not None and (best is None or cycles < best[0]):
                best, found = (cycles, plan), True
        # Splitting the sum further helps only while it keeps helping.
        if best and (not found or best[1].double_buffered):
            break
    return best and best[1]


def _sizes(length: int, limit: int) -> list[int]:
    """Even cuts of `length`, from the largest within `limit` down to 1, each about a quarter smaller."""
    sizes = [even_size(length, limit)]
    while sizes[-1] > 1:
        sizes.append(even_size(length, sizes[-1] * 3 // 4))
    return sizes


def _sum_sizes(machine: Machine, p: Problem) -> Iterator[tuple[int, int, int]]:
    fields, rows = machine.selection["tw.conv2d"].fields, p.pass_depth(machine.arch)
    kh = even_size(p.kh, fields["kh"].high if p.y.dilation <= fields["dilation_y"].high else 1)
    kw = even_size(p.kw, fields["kw"].high)
    channels = p.channels
    while True:
        # Float sums go over kh, kw and the channels, so an axis splits only when those before it are single.
        in_order = not p.floats or kh == 1 or kw == p.kw
        if (
            in_order
            and kw * channels * p.element_bytes <= fields["run"].high
            and p.y.extent(1, kh) <= fields["pad_top"].high
        ):
            yield kh, kw, channels
        if channels > rows and (not p.floats or kh == kw == 1):
            channels = ceil_div(channels, 2 * rows) * rows
        elif kh > 1:
            kh = ceil_div(kh, 2)
        elif kw > 1:
            kw = ceil_div(kw, 2)
        else:
            return


def _plans(machine: Machine, p: Problem, sum_sizes: tuple[int, int, int], options: Options) -> Iterator[Plan]:
    arch, fields = machine.arch, machine.selection["tw.conv2d"].fields
    whole_sum = sum_sizes == (p.kh, p.kw, p.channels) and p.planes == 1
    # An instruction that leaves its sums in the accumulator has one group of columns.
    unit = arch.cols if p.depthwise else min(arch.cols, p.group_outputs)
    span = p.outputs if p.depthwise or p.group_outputs <= arch.cols else p.group_outputs
    counts = _sizes(ceil_div(span, unit), _MOST_CHANNELS // unit) if whole_sum else [1]
    orders = [(True, False), (False, False)]
    if options.load_reuse and whole_sum:
        orders += [(True, True), (False, True)]
    tall = 1 if p.y.stride > fields["stride_y"].high else fields["pad_top"].high // (2 * p.y.stride)
    widths = _sizes(p.out_w, arch.accumulator_rows)
    shapes = [(h, widths[0]) for h in _sizes(p.out_h, min(tall, arch.accumulator_rows // widths[0]))]
    shapes += [
        (h, w) for w in widths[1:] for h in {1, even_size(p.out_h, min(tall, w, arch.accumulator_rows // w))}
    ]
    for double, (out_h, out_w), count, order in product(
        (True, False)[not options.ping_pong :], shapes, counts, orders
    ):
        grows = double and order[1] and p.loads_both and p.batch == 1
        for lead in range(1, _MOST_LEAD + 1 if grows else 2):
            plan = Plan(out_h, out_w, min(count * unit, span), *sum_sizes, *order, double, lead)
            yield plan
            if lead > 1 and p.plain_sums and p.kh == p.kw == 1 and p.channels % (2 * arch.rows) == 0:
                yield replace(plan, addends=2)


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
    if x_held * x_bytes + w_held * w_bytes + results_held * elements * p.ending.held + kept > p.budget:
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
    x_cycles, w_cycles = bus(x_bytes, x_row), bus(w_bytes, w_row)
    side_cycles, store_cycles = (
        bus(elements * size, result_row) for size in (p.ending.loaded, p.ending.stored)
    )
    loading = (
        x_cycles * (x_tiles if x_once else steps)
        + w_cycles * (w_tiles if w_once else steps)
        + (side_cycles / parts + _STEP_CODE_BYTES * plan.addends * p.sharers / arch.bus_bytes) * steps
    )
    summing = _array_cycles(machine, p, plan, options) * parts
    vector_cycles = (
        p.ending.vector_operations * elements / (float_lanes(arch) if p.floats else arch.vector_lanes)
    )
    vector_cycles += (plan.addends - 1) * elements / vector_lanes(arch, p.result_bytes)
    first = x_cycles + w_cycles * (0.25 if p.weights_come_early else 1)
    if plan.keep and p.loads_both:
        outer, inner = ((x_tiles, x_cycles), (w_tiles, w_cycles))[:: 1 if plan.pixels_outermost else -1]
        first = _first_sweep_stall(plan, outer, inner, summing / steps)
        if plan.addends > 1:
            # The corner's results all come with its second half.
            first += plan.lead**2 * max(store_cycles - summing / steps / plan.addends, 0)
    last = vector_cycles + store_cycles
    if not plan.double_buffered and steps > 1:
        return summing + loading + (last / parts + 3 * MEMORY_LATENCY) * steps
    issue_cycles = _STEP_ISSUE_CYCLES * plan.addends
    busiest = max(summing, steps * max(issue_cycles, vector_cycles / parts, store_cycles / parts))
    if reuses and x_tiles > 1 and w_tiles > 1 and p.groups == 1 and not p.constant_weights:
        busiest += _turning_stalls(p, plan, summing, x_cycles, w_cycles)
        if _banks(arch, x_held, x_bytes) + _banks(arch, w_held, w_bytes) > arch.banks:
            # Inputs and weights in one bank take turns.
            busiest += steps * w_bytes / arch.cols / 2
    # The small charge on loading leaves the bus free for the next layer's weights, which fit the scratchpad.
    has_time = p.loads_both and busiest - loading > arch.sram_bytes * p.sharers / arch.bus_bytes
    charges = (0.01 if has_time else 0.05) * loading + _STEP_CYCLES * steps * plan.addends
    return max(first + busiest, loading + summing / steps) + last + charges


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


def _array_cycles(machine: Machine, p: Problem, plan: Plan, options: Options) -> int:
    """For one part of the sum, over all tiles."""
    arch = machine.arch
    packs = options.tap_packing and p.x.dilation == 1 and p.groups == 1
    packs = packs and (p.loads_input or plan.channels == p.channels)
    runs = (
        ceil_div(plan.kw * plan.channels, p.pass_depth(arch))
        if packs
        else plan.kw * ceil_div(plan.channels, p.pass_depth(arch))
    )
    column_groups = (
        ceil_div(p.outputs, arch.cols) if p.depthwise else p.groups * ceil_div(p.group_outputs, arch.cols)
    )
    total = 0
    for (out_h, rows), (out_w, columns) in product(_cuts(p.out_h, plan.out_h), _cuts(p.out_w, plan.out_w)):
        row_steps = out_w
        if p.depthwise:
            run = depthwise_run(machine, plan.kw, p.x.stride, p.x.dilation, out_w)
            runs, row_steps = plan.kw // run, depthwise_row_steps(out_w, p.x.stride if run > 1 else 1, run, 0)
        draining = out_h * out_w * drain_steps(arch, min(plan.outputs, arch.cols), p.result_bytes) + 24
        passes = plan.kh * runs * max(out_h * row_steps, arch.rows)
        total += rows * columns * max(passes, draining * plan.addends)
    return total * column_groups * p.batch


def _cuts(length: int, size: int) -> list[tuple[int, int]]:
    """Each size of piece, with how many there are."""
    return [(size, length // size), *([(length % size, 1)] if length % size else [])]
