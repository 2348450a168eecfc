"""How a window's taps are grouped into passes. The tile search and instruction selection both ask here."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from tilewright.compiler.options import Options
from tilewright.compiler.plan.cost import MATRIX_ISSUE_CYCLES
from tilewright.golden.timing.rates import depthwise_row_steps, pass_bytes, stacked_rows
from tilewright.isa.dtypes import FLOATS
from tilewright.isa.machine import InstructionSpec, Machine
from tilewright.isa.numbers import ceil_div
from tilewright.isa.pipeline import LINE_SLOTS
from tilewright.isa.pto.ir import Op


class Axis(NamedTuple):
    """One axis of a tile's window. `reach` counts its inputs and the `pad` positions before them."""

    outputs: int
    taps: int
    stride: int
    dilation: int
    pad: int
    reach: int

    def outputs_apart(self, phases: int, phase: int) -> "Axis":
        """For every so many outputs, from that one on. A negative `pad` skips inputs."""
        outputs = ceil_div(self.outputs - phase, phases)
        return self._replace(outputs=outputs, stride=self.stride * phases, pad=self.pad - phase * self.stride)

    def taps_apart(self, phases: int, phase: int) -> "Axis":
        """The same for the taps."""
        taps = ceil_div(self.taps - phase, phases)
        return self._replace(taps=taps, dilation=self.dilation * phases, pad=self.pad - phase * self.dilation)


class Window(NamedTuple):
    """A tile's work for one group of columns. A tap has `tap_bytes`; with `adjacent`, a row's taps are a run.

    It is `whole` if it starts and finishes its sums, and has `pairs` if two pixels fill the columns.
    """

    y: Axis
    x: Axis
    tap_bytes: int
    adjacent: bool
    whole: bool
    pairs: bool


class Arrangement(NamedTuple):
    """A depthwise run has `run` taps. The rest are as the instruction's fields, but for the phases.

    Taps far apart become adjacent if each phase of the outputs has an instruction, and kernel rows that
    lie a stride apart share a pass if each phase of them has one.
    """

    run: int = 1
    stack: int = 1
    pair: int = 0
    output_phases: tuple[int, int] = (1, 1)
    row_phases: int = 1
    cycles: int = 0


def depthwise_spec(machine: Machine, options: Options, dtype: str) -> InstructionSpec | None:
    key = "tw.depthwise" + ".float" * (dtype in FLOATS)
    return machine.selection.get(key) if options.depthwise_mode else None


def is_depthwise(machine: Machine, options: Options, op: Op) -> bool:
    """Whether a convolution has a group for each channel, and the machine an instruction for that."""
    one_each = op.attributes.get("groups", 1) == op.result.shape[-1] > 1 and op.operands["w"].shape[2] == 1
    return one_each and depthwise_spec(machine, options, op.operands["x"].dtype) is not None


@lru_cache(maxsize=1 << 15)
def arrange(machine: Machine, name: str, window: Window, *, packs: bool) -> Arrangement | None:
    """The fastest for that instruction, or None if the accumulator cannot hold the tile's sums."""
    spec = machine.instructions[name]
    most = spec.fields["stack"].high if "stack" in spec.fields and (packs or "slide" in spec.fields) else 1
    choices = _sliding(machine, spec, window, most) if "slide" in spec.fields else _dense(window, most)
    timed = (_timed(machine, spec, window, each) for each in choices)
    return min(filter(None, timed), key=lambda each: each.cycles, default=None)


def _sliding(machine: Machine, spec: InstructionSpec, window: Window, most: int) -> Iterator[Arrangement]:
    y, x, rows = window.y, window.x, machine.arch.rows >> spec.needs_floats
    phases = [
        sorted(
            {
                1,
                axis.dilation
                if window.whole and axis.stride == 1 and axis.dilation <= min(axis.reach, axis.outputs)
                else 1,
            }
        )
        for axis in (y, x)
    ]
    for apart, run in product(product(phases[0], phases[1]), range(1, spec.fields["run"].high + 1)):
        slide, rest = divmod(x.stride * apart[1], x.dilation)
        if x.taps % run or (run > 1 and (rest or slide > spec.fields["slide"].high)):
            continue
        pairs = window.pairs and window.whole and "pair" in spec.fields and (x.stride, x.dilation) == (1, 1)
        pairs = pairs and run > 1 and run % 2 == 1 and x.outputs % 2 == 0 and apart == (1, 1)
        # Float sums go along whole kernel rows.
        stacks = (
            1
            if (run > 1 and slide > 2) or (spec.needs_floats and run < x.taps)
            else min(most, rows // run, y.taps)
        )
        for stack, pair in product(range(1, stacks + 1), range(1 + pairs)):
            yield Arrangement(run, stack, pair, apart)


def _dense(window: Window, most: int) -> Iterator[Arrangement]:
    y = window.y
    for stack in range(1, min(most, y.taps) + 1):
        yield Arrangement(stack=stack)
        if stack > 1 and y.dilation == 1 and 1 < y.stride <= min(y.reach, y.taps):
            yield Arrangement(stack=stack, row_phases=y.stride)


def _timed(machine: Machine, spec: InstructionSpec, window: Window, a: Arrangement) -> Arrangement | None:
    """With its cycles, unless it breaks a rule of the instruction."""
    arch, cycles = machine.arch, 0
    for phases in product(*map(range, (*a.output_phases, a.row_phases))):
        y = window.y.outputs_apart(a.output_phases[0], phases[0]).taps_apart(a.row_phases, phases[2])
        x = window.x.outputs_apart(a.output_phases[1], phases[1])
        if "slide" in spec.fields:
            slide, skip = sliding_steps(x, a)
            passes, run, needed = x.taps // a.run, a.run, x.outputs * slide + a.run
            slots = (x.outputs + a.run) // 2 if a.pair else depthwise_row_steps(x.outputs, slide, a.run, skip)
        else:
            runs, run = (1, x.taps * window.tap_bytes) if window.adjacent else (x.taps, window.tap_bytes)
            passes = runs * ceil_div(run, pass_bytes(arch, spec.needs_floats) // a.stack)
            slots = needed = x.outputs
        rises = y.stride == y.dilation or (y.stride, y.dilation) == (2, 1)
        if a.stack > 1 and not (rises and slots > 1 and needed <= LINE_SLOTS):
            return None
        is_one_pass = window.whole and passes == a.row_phases == 1 and a.stack >= y.taps
        keeps_none = is_one_pass and run <= arch.rows >> min(a.stack - 1, 2) and keeps_no_sums(spec)
        if y.outputs * x.outputs > arch.accumulator_rows and not keeps_none:
            return None
        if a.stack == 1:
            cycles += passes * y.taps * max(y.outputs * slots, arch.rows)
            continue
        for ky in range(0, y.taps, a.stack):
            above = max(ceil_div(y.pad, y.dilation) - ky, 0)
            rows = stacked_rows(y.outputs, min(a.stack, y.taps - ky), y.stride // y.dilation, above)
            cycles += passes * max(rows * slots, arch.rows)
    instructions = a.output_phases[0] * a.output_phases[1] * a.row_phases
    return a._replace(cycles=cycles + (instructions - 1) * MATRIX_ISSUE_CYCLES // 2)


def keeps_no_sums(spec: InstructionSpec) -> bool:
    """Whether an instruction of one pass leaves the accumulator alone, and so has no limit on pixels."""
    return any(access.space == "accumulator" and access.when.op != "const" for access in spec.accesses)


def sliding_steps(x: Axis, a: Arrangement) -> tuple[int, int]:
    """A depthwise instruction's `slide` and `skip`."""
    if a.run == 1 or a.pair:
        return 1, 0
    return x.stride // x.dilation, min(max(x.pad, 0) // x.dilation, a.run - 1) if a.run == x.taps else 0
