"""The records that pass between the parts of the matrix unit."""

from collections.abc import Sequence

from amaranth import Cat, Mux, Value, signed
from amaranth.hdl import ShapeLike
from amaranth.lib import data

from tilewright.hw.ports import address_bits, command_layout
from tilewright.isa.machine import Architecture, Machine

#: What a processing element multiplies, and what it adds to.
FACTOR = signed(9)
SUM = signed(32)

#: How a byte becomes a factor.
CODING = data.StructLayout({"signed": 1, "zero": FACTOR})

#: What a pass does with its sums: where they start, and whether they go to the drain or the accumulator.
ROUTE = data.StructLayout({"from_zero": 1, "shifted": 1, "to_drain": 1})


def to_factor(byte: Value, coding: data.View) -> Value:
    return (Cat(byte, byte[-1] & coding.signed) - coding.zero)[: FACTOR.width].as_signed()


def paired(columns: Sequence[Value], pair: Value) -> list[Value]:
    """With `pair`, the upper half of the columns have the channels of the lower, for the next pixel."""
    half = len(columns) // 2
    return [*columns[:half], *(Mux(pair, columns[n], own) for n, own in enumerate(columns[half:]))]


def add_sticky(position: Value, stride: Value | int) -> Value:
    """A sum whose top bit, once set, stays set: the position is then beyond any row, however far it goes."""
    return position + stride | Mux(position[-1], 1 << len(position) - 1, 0)


def float_flags(arch: Architecture) -> dict[str, int]:
    """Whether a pass is one of floats, and whether those are bf16. An integer machine has neither."""
    return {"floats": 1, "bf16": 1} if arch.floats else {}


def _if_stacked(arch: Architecture, **members: ShapeLike) -> dict[str, ShapeLike]:
    return members if arch.window_lines > 1 else {}


def _pair_flag(arch: Architecture) -> dict[str, int]:
    return {"pair": 1} if arch.depthwise_pairs else {}


def weight_pass(arch: Architecture) -> data.StructLayout:
    """The weights of a pass: `depth` array rows, `stride` bytes apart, or each `run` of them `leap` apart."""
    return data.StructLayout(
        {
            "address": address_bits(arch),
            "stride": address_bits(arch),
            "depth": range(arch.rows + 1),
            "coding": CODING,
            **float_flags(arch),
            **_if_stacked(arch, run=range(arch.rows + 1), leap=address_bits(arch)),
            **_pair_flag(arch),
        }
    )


def pass_control(arch: Architecture) -> data.StructLayout:
    """What a pass's slots have in common. `reports` marks the last pass of a command that keeps its sums.

    Its `depth` rows of the array take a `run` of each of `lines` input rows.
    """
    return data.StructLayout(
        {
            "depth": range(arch.rows + 1),
            "depthwise": 1,
            "coding": CODING,
            "pad_value": 8,
            "route": ROUTE,
            "reports": 1,
            **float_flags(arch),
            **_if_stacked(arch, run=range(arch.rows + 1), lines=range(arch.window_lines + 1)),
            **_pair_flag(arch),
        }
    )


def input_pass(machine: Machine) -> data.StructLayout:
    """The inputs of a pass.

    `x` counts bytes from the start of the left padding, so the row's data lies from `left` to `right`, and
    `origin` is the address of x = y = 0. A row's first pixel takes `lead` slots and each other one `slide`.
    Likewise, the first row of pixels takes `lead_rows` input rows and each other one `rise`.
    """
    fields = command_layout(machine, "matrix")

    def bits(name: str) -> int:
        return fields[name].width if name in fields.members else 1

    x_bits = (
        max(max(bits("pad_left"), bits("a_width")) + 1, *map(bits, ("stride_x", "dilation_x", "a_group"))) + 1
    )
    y_bits = max(bits("out_h") + bits("stride_y"), bits("kh") + bits("dilation_y"), bits("pad_top")) + 2
    return data.StructLayout(
        {
            "control": pass_control(machine.arch),
            "origin": address_bits(machine.arch),
            "a_pitch": address_bits(machine.arch),
            "x": x_bits,
            "left": x_bits,
            "right": x_bits,
            "y": signed(max(y_bits, bits("a_height") + 1)),
            "lead": range(machine.arch.depthwise_taps + 1),
            **{name: bits(name) for name in ("a_height", "stride_x", "stride_y", "out_w", "out_h", "slide")},
            **_if_stacked(machine.arch, lead_rows=range(machine.arch.window_lines + 1), rise=2),
        }
    )


def slot(arch: Architecture) -> data.StructLayout:
    """One cycle of a pass. `present` marks the bytes of its line that are not padding.

    Only a slot that `emits` makes a pixel's sums; the others just fill the window. `earlier` counts the
    input rows that the pass has read before this one, as far as the line buffers hold them.
    """
    return data.StructLayout(
        {"control": pass_control(arch), "present": arch.line_bytes, "starts_row": 1, "emits": 1, "last": 1}
        | _if_stacked(arch, earlier=range(arch.window_lines))
    )
