"""Cuts a command into passes over the array."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hw.matrix.layouts import add_sticky, input_pass, weight_pass
from tilewright.hw.parts.commands import field_or, is_one_of, optional_field
from tilewright.hw.parts.logic import named, registered
from tilewright.hw.parts.loops import loop_nest, strided
from tilewright.hw.ports import command_layout, float_products, unit_instructions
from tilewright.isa.machine import Machine


class PassSplitter(wiring.Component):
    """Gives one pass for each group, kernel row, run and chunk of `rows` bytes of the run, in that order.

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

        chunk, w_chunk = rows, command.w_row[: len(weights.address)] * rows
        reach = Signal(max(len(command.run), rows.bit_length()) + 1, init=rows)
        if arch.floats:
            floats = named(m, is_one_of(command, float_products(self._machine)), "floats")
            chunk = Mux(floats, 2 * arch.float_rows, rows)
            w_chunk = Mux(floats, command.w_row[: len(weights.address)] * arch.float_rows, w_chunk)
            m.d.comb += [weights.floats.eq(floats), weights.bf16.eq(optional_field(command, "w_bf16"))]
            m.d.comb += [
                inputs.control.floats.eq(floats),
                inputs.control.bf16.eq(optional_field(command, "a_bf16")),
            ]
        # `reach` counts all the rows for the chunk at hand, but floats leave out an odd last one.
        end = named(m, reach - (rows - chunk), "end", len(reach)) if arch.floats else reach
        ends_run = named(m, end >= command.run, "ends_run")
        depth = named(m, Mux(ends_run, command.run + rows - reach, chunk), "depth", len(weights.depth))
        counts = {name: command[name] for name in ("kw", "kh", "groups")}
        lasts = [ends_run, *loop_nest(m, counts, step=step & ends_run)]
        ends_group, ends_command = Cat(lasts[:3]).all(), Cat(lasts).all()
        with m.If(start):
            m.d.sync += busy.eq(1)
        with m.If(step):
            m.d.sync += [
                reach.eq(Mux(ends_run, rows, reach + chunk)),
                starts_group.eq(ends_group),
                busy.eq(~ends_command),
            ]

        w_strides = [w_chunk, command.w_kx, command.w_ky, command.w_group]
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
            m.d.sync += y.eq(Mux(lasts[2], 0, y + command.dilation_y))

        m.d.comb += [
            weights.address.eq(w),
            weights.stride.eq(command.w_row),
            weights.depth.eq(depth),
            weights.coding.signed.eq(optional_field(command, "w_signed")),
            weights.coding.zero.eq(optional_field(command, "w_zero")),
            inputs.x.eq(x),
            inputs.y.eq(y - command.pad_top),
            inputs.control.depth.eq(depth),
            inputs.control.route.from_zero.eq(starts_group & self._starts(command, "zero")),
            inputs.control.route.shifted.eq(starts_group & self._starts(command, "shifted")),
            inputs.control.route.to_drain.eq(ends_group & command.finish),
            inputs.control.reports.eq(ends_command & ~command.finish),
        ]
        self._describe_window(m, command)
        return m

    def _starts(self, command: data.View, name: str) -> Value:
        codes = self._machine.enums["start"]
        return command.start.matches(*([codes[name]] if name in codes else []))

    def _describe_window(self, m: Module, command: data.View) -> None:
        """The part of `inputs` that is the same for every pass of a command."""
        inputs = self.inputs.payload
        sliding = [spec for spec in unit_instructions(self._machine, "matrix") if spec.action == "depthwise"]
        depthwise = named(m, is_one_of(command, sliding), "depthwise")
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
