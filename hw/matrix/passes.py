"""Cuts a command into passes over the array."""

from collections.abc import Callable

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hw.matrix.layouts import add_sticky, input_pass, weight_pass
from tilewright.hw.parts.commands import field_or, is_one_of, optional_field
from tilewright.hw.parts.logic import named, pick, registered
from tilewright.hw.parts.loops import loop_nest, strided
from tilewright.hw.ports import command_layout, float_products, unit_instructions, with_action
from tilewright.isa.machine import Machine
from tilewright.isa.spec.hardware_contract import SLIDING_ACTIONS


class PassSplitter(wiring.Component):
    """Gives one pass for each group, kernel row, run and chunk of `rows` bytes of the run, in that order.

    With a `stack`, a pass takes up to so many kernel rows, which share the array's rows equally.

    Each pass goes to both outputs in the same cycle. Latency 1; the next command is taken in the cycle after
    the last pass has left.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        super().__init__(
            {
                "command": In(stream.Signature(command_layout(machine, "matrix"))),
                "weights": Out(stream.Signature(weight_pass(machine.arch))),
                "inputs": Out(stream.Signature(input_pass(machine))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, arch, rows = Module(), self._machine.arch, self._machine.arch.rows
        weights, inputs = self.weights.payload, self.inputs.payload
        busy, starts_group = Signal(), Signal(init=1)
        start = named(m, self.command.valid & ~busy, "start")
        step = named(m, busy & self.weights.ready & self.inputs.ready, "step")
        m.d.comb += [self.command.ready.eq(~busy), self.weights.valid.eq(step), self.inputs.valid.eq(step)]
        command = registered(m, self.command.payload, "fields", enable=start)

        specs, lines = unit_instructions(self._machine, "matrix"), arch.window_lines
        stack = registered(m, field_or(self.command.payload, specs, "stack", 1), "stack", enable=start)

        def by_stack(value: Callable[[int], Value | int]) -> Value:
            choices = [Value.cast(value(count)) for count in range(1, lines + 1)]
            return pick([choices[0], *choices], stack) if lines > 1 else choices[0]

        w_row = command.w_row[: len(weights.address)]
        chunk, w_chunk = by_stack(lambda n: rows // n), by_stack(lambda n: w_row * (rows // n))
        depthwise = named(m, is_one_of(command, with_action(self._machine, *SLIDING_ACTIONS)), "depthwise")
        halves: Value = Const(0)
        if arch.floats:
            floats = named(m, is_one_of(command, float_products(self._machine)), "floats")
            chunk = Mux(floats, 2 * arch.float_rows, chunk)
            w_chunk, halves = Mux(floats, w_row * arch.float_rows, w_chunk), floats & depthwise
            m.d.comb += [weights.floats.eq(floats), weights.bf16.eq(optional_field(command, "w_bf16"))]
            m.d.comb += [
                inputs.control.floats.eq(floats),
                inputs.control.bf16.eq(optional_field(command, "a_bf16")),
            ]
        left = Signal.like(command.run, name="run_left", reset_less=True)
        ends_run = named(m, left <= chunk, "ends_run")
        run = named(m, Mux(ends_run, left, chunk), "run", len(weights.depth))
        (last_run,) = loop_nest(m, {"kw": command.kw}, step=step & ends_run)
        rows_left = Signal.like(command.kh, name="rows_left", reset_less=True)
        last_rows = named(m, rows_left <= by_stack(lambda n: n), "last_rows")
        lasts = [ends_run, last_run, last_rows]
        lasts += loop_nest(m, {"groups": command.groups}, step=step & Cat(lasts).all())
        ends_group, ends_command = Cat(lasts[:3]).all(), Cat(lasts).all()
        with m.If(start):
            m.d.sync += [busy.eq(1), left.eq(self.command.p.run), rows_left.eq(self.command.p.kh)]
        with m.If(step):
            m.d.sync += [
                left.eq(Mux(ends_run, command.run, left - chunk)),
                starts_group.eq(ends_group),
                busy.eq(~ends_command),
            ]

        w_strides = [w_chunk, command.w_kx, by_stack(lambda n: command.w_ky * n), command.w_group]
        w = strided(
            m,
            "w",
            len(weights.address),
            base=self.command.payload.w,
            strides=w_strides,
            lasts=lasts,
            start=start,
            step=step,
        )
        # A new kernel row goes back to the group's first byte; only a new group moves on from there.
        x_strides = [chunk, command.dilation_x, Mux(lasts[2], command.a_group, 0)]
        x = strided(
            m,
            "x",
            len(inputs.x),
            base=0,
            strides=x_strides,
            lasts=lasts,
            start=start,
            step=step,
            add=add_sticky,
        )
        y = Signal(len(command.kh) + len(command.dilation_y))
        with m.If(step & ends_run & lasts[1]):
            m.d.sync += y.eq(Mux(last_rows, 0, y + by_stack(lambda n: command.dilation_y * n)))
            m.d.sync += rows_left.eq(Mux(last_rows, command.kh, rows_left - by_stack(lambda n: n)))

        m.d.comb += [
            weights.address.eq(w),
            weights.stride.eq(command.w_row),
            weights.depth.eq(inputs.control.depth << halves),
            weights.coding.signed.eq(optional_field(command, "w_signed")),
            weights.coding.zero.eq(optional_field(command, "w_zero")),
            inputs.x.eq(x),
            inputs.y.eq(y - command.pad_top),
            inputs.control.depth.eq(run),
            inputs.control.route.from_zero.eq(starts_group & self._starts(command, "zero")),
            inputs.control.route.shifted.eq(starts_group & self._starts(command, "shifted")),
            inputs.control.route.to_drain.eq(ends_group & command.finish),
            inputs.control.reports.eq(ends_command & ~command.finish),
        ]
        self._describe_window(m, command, depthwise)
        if lines > 1:
            m.d.comb += [weights.run.eq(run << halves), weights.leap.eq(command.w_ky)]
            self._describe_stack(m, command, run, Mux(last_rows, rows_left, stack), y - command.pad_top)
        return m

    def _describe_stack(self, m: Module, command: data.View, run: Value, count: Value, y: Value) -> None:
        """A pass of `count` kernel rows reads each input row once. Padding above the input costs no slots."""
        inputs, most = self.inputs.payload, self._machine.arch.window_lines
        control, y = inputs.control, named(m, y, "first_row")
        m.d.comb += [control.run.eq(run), control.lines.eq(count), control.depth.eq(run * control.lines)]
        m.d.comb += [inputs.lead_rows.eq(control.lines), inputs.rise.eq(1)]
        with m.If(control.lines > 1):
            m.d.comb += inputs.stride_y.eq(command.dilation_y)
            m.d.comb += inputs.rise.eq(Mux(command.stride_y == command.dilation_y, 1, 2))
        for skipped in range(1, most):
            above, y = y < 0, named(m, y + command.dilation_y, f"row{skipped}", inputs.y.shape())
            with m.If((control.lines > skipped) & above):
                m.d.comb += [inputs.y.eq(y), inputs.lead_rows.eq(control.lines - skipped)]

    def _starts(self, command: data.View, name: str) -> Value:
        codes = self._machine.enums["start"]
        return command.start.matches(*([codes[name]] if name in codes else []))

    def _describe_window(self, m: Module, command: data.View, depthwise: Value) -> None:
        """The part of `inputs` that is the same for every pass of a command."""
        inputs = self.inputs.payload
        sliding = with_action(self._machine, *SLIDING_ACTIONS)
        copied = ("a_pitch", "a_height", "stride_x", "stride_y", "out_w", "out_h")
        m.d.comb += [
            *(inputs[name].eq(command[name]) for name in copied),
            inputs.origin.eq(command.a - command.pad_left),
            inputs.left.eq(command.pad_left),
            inputs.right.eq(command.pad_left + command.a_width),
            inputs.lead.eq(Mux(depthwise, command.run - optional_field(command, "skip"), 1)),
            inputs.slide.eq(field_or(command, sliding, "slide", 1)),
            inputs.control.depthwise.eq(depthwise),
            inputs.control.coding.signed.eq(optional_field(command, "a_signed")),
            inputs.control.coding.zero.eq(optional_field(command, "a_zero")),
            inputs.control.pad_value.eq(optional_field(command, "pad_value")),
        ]
        if self._machine.arch.depthwise_pairs:
            with m.If(field_or(command, sliding, "pair", 0)):
                m.d.comb += [inputs.control.pair.eq(1), self.weights.p.pair.eq(1)]
                m.d.comb += [inputs.out_w.eq(command.out_w >> 1), inputs.lead.eq((command.run >> 1) + 1)]
                m.d.comb += inputs.stride_x.eq(self._machine.arch.cols)
