"""Chooses the tile sizes and loop order of a matrix stage with a cost model."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product

from tilewright.compiler.options import Options
from tilewright.compiler.plan.array_mapping import keeps_no_sums
from tilewright.compiler.tile.boxes import even_size
from tilewright.compiler.tile.matrix_cost import estimate
from tilewright.compiler.tile.matrix_plan import Plan, Problem
from tilewright.isa.machine import Machine
from tilewright.isa.numbers import ceil_div
from tilewright.isa.pipeline import LINE_SLOTS

_MOST_CHANNELS = 2048
_MOST_LEAD = 4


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


def largest_tiles(machine: Machine, p: Problem) -> list[tuple[int, int]]:
    """Rows and columns. A pass over a whole window may need no accumulator; the last tile fits that."""
    arch, width = machine.arch, even_size(p.out_w, machine.arch.accumulator_rows)
    fitting = even_size(p.out_h, arch.accumulator_rows // width), width
    if not keeps_no_sums(spec := p.spec(machine)) or p.kh * p.kw * p.channels > arch.rows:
        return [fitting]
    widest = (LINE_SLOTS - p.kw) // p.x.stride if p.kh > 1 else spec.fields["out_w"].high
    return [(p.out_h, even_size(p.out_w, widest)), fitting]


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
    unit = p.spec(machine).fields["n"].high if p.depthwise else min(arch.cols, p.group_outputs)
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
    if whole_sum and (large := largest_tiles(machine, p)[:-1]):
        wide = large[0][1]
        shapes = [(h, wide) for h in _sizes(p.out_h, tall) if h * wide > arch.accumulator_rows] + shapes
    for double, (out_h, out_w), count, order in product(
        (True, False)[not options.ping_pong :], shapes, counts, orders
    ):
        grows = double and order[1] and p.loads_both and p.batch == 1
        for lead in range(1, _MOST_LEAD + 1 if grows else 2):
            plan = Plan(out_h, out_w, min(count * unit, span), *sum_sizes, *order, double, lead)
            yield plan
            if lead > 1 and p.plain_sums and p.kh == p.kw == 1 and p.channels % (2 * arch.rows) == 0:
                yield replace(plan, addends=2)
