"""Instruction fields for the matrix unit."""

from collections.abc import Iterator, Mapping
from itertools import product

from tilewright.compiler.machine.ir import Place
from tilewright.compiler.machine.select_vector import Fields, attribute_fields, type_code
from tilewright.compiler.plan.array_mapping import Arrangement, Axis, Window, arrange, sliding_steps
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.machine import InstructionSpec, Machine
from tilewright.isa.pto.ir import Op
from tilewright.isa.pto.operations import TILE_PRODUCTS

_PARAMETER_FLAGS = {
    "bias": "has_bias",
    "multipliers": "per_channel",
    "shifts": "per_channel",
    "table": "has_table",
}


def matrix_fields(
    machine: Machine,
    spec: InstructionSpec,
    op: Op,
    result: Place | None,
    operands: Mapping[str, Place],
    *,
    pack: bool,
) -> Iterator[Fields]:
    """Without a `result`, the sums stay in the accumulator."""
    x, w, d = operands["x"], operands["w"], result or Place.dense(0, op.result.type)
    if op.name in TILE_PRODUCTS:
        x, w, d = x.with_unit_axis(1), w.with_unit_axis(0), d.with_unit_axis(1)
    fields = _ends(machine, spec, op, operands)
    if result:
        fields["d_type"] = type_code(spec, "d_type", d.dtype)
    window, size = (
        _window(machine, op, x, w, d, has_result=result is not None, pack=pack),
        item_bytes(x.dtype),
    )
    # Without one, the instruction is refused for its sums.
    plan = arrange(machine, spec.name, window, packs=pack) or Arrangement()
    fields |= {name: getattr(plan, name) for name in ("stack", "pair") if name in spec.fields}
    groups = list(_column_groups(spec, op, w, singly=plan.row_phases > 1))
    all_phases = product(*map(range, (*plan.output_phases, plan.row_phases)))
    for (first, count, n, first_input, a_group), phases in product(groups, all_phases):
        rows = window.y.outputs_apart(plan.output_phases[0], phases[0]).taps_apart(plan.row_phases, phases[2])
        columns = window.x.outputs_apart(plan.output_phases[1], phases[1])
        own = fields | _input(x, rows, columns, first_input * size)
        own |= _sliding_runs(columns, plan, x, w) if "slide" in spec.fields else _runs(columns, window, x, w)
        own |= {"w": w.address + first * size + phases[2] * w.strides[0]}
        own["w_ky"] = plan.row_phases * w.strides[0] if rows.taps > 1 else 0
        own["finish"] = int(result is not None and phases[2] == plan.row_phases - 1)
        if phases[2]:
            own["start"] = machine.enums["start"]["keep"]
        if result:
            own["d"] = d.address + phases[0] * d.strides[1] + phases[1] * d.strides[2] + first * d.strides[3]
            own |= {"d_y": plan.output_phases[0] * d.strides[1], "d_x": plan.output_phases[1] * d.strides[2]}
        for role in operands.keys() & {"bias", "multipliers", "shifts"}:
            own[role] = operands[role].address + first * item_bytes(operands[role].dtype)
        yield own | {"groups": count, "n": n, "w_group": n * size, "a_group": a_group * size}


def _ends(machine: Machine, spec: InstructionSpec, op: Op, operands: Mapping[str, Place]) -> Fields:
    """How bytes enter the array, how sums start, and what the drain does."""
    attributes = {key: value for key, value in op.attributes.items() if key != "groups"}
    start = "zero" if "sums" not in op.operands else "shifted" if attributes.get("sums_shift") else "keep"
    fields = attribute_fields(spec, attributes) | {"start": machine.enums["start"][start]}
    x_type, w_type = operands["x"].dtype, operands["w"].dtype
    if spec.needs_floats:
        fields |= {"a_bf16": int(x_type == "bf16"), "w_bf16": int(w_type == "bf16")}
    else:
        fields |= {"a_zero": attributes["x_zero"], "pad_value": attributes["x_zero"] & 0xFF}
        fields |= {"a_signed": int(x_type == "i8"), "w_signed": int(w_type == "i8")}
    for role in operands.keys() & _PARAMETER_FLAGS.keys():
        fields |= {role: operands[role].address, _PARAMETER_FLAGS[role]: 1}
    return fields


def _window(
    machine: Machine, op: Op, x: Place, w: Place, d: Place, *, has_result: bool, pack: bool
) -> Window:
    axes = []
    for axis in range(2):
        stride, dilation = (op.attributes.get(key, (1, 1))[axis] for key in ("stride", "dilation"))
        outputs, taps, pad = d.shape[1 + axis], w.shape[axis], op.attributes.get("padding", (0, 0))[axis]
        # A step that is never taken is 1, which fits any field.
        steps = stride if outputs > 1 else 1, dilation if taps > 1 else 1
        axes.append(Axis(outputs, taps, *steps, pad, pad + x.shape[1 + axis]))
    channels, tap_bytes = w.shape[2], w.shape[2] * item_bytes(x.dtype)
    adjacent = (
        pack
        and axes[1].dilation == 1
        and x.strides[2] == tap_bytes
        and w.strides[1] == channels * w.strides[2]
    )
    pairs = (
        2 * d.shape[3] == machine.arch.cols == 2 * x.strides[2] and d.strides[2] == d.shape[3] * d.strides[3]
    )
    return Window(axes[0], axes[1], tap_bytes, adjacent, has_result and "sums" not in op.operands, pairs)


def _input(x: Place, rows: Axis, columns: Axis, skipped: int) -> Fields:
    """Without the first `skipped` bytes of each pixel."""
    above, before = max(-rows.pad, 0), max(-columns.pad, 0) * x.strides[2] + skipped
    return {
        "a": x.address + above * x.strides[1] + before,
        "a_height": x.shape[1] - above,
        "a_pitch": x.strides[1] if x.shape[1] > 1 else 0,
        "a_width": (x.shape[2] - 1) * x.strides[2] + x.shape[3] * item_bytes(x.dtype) - before,
        "out_h": rows.outputs,
        "out_w": columns.outputs,
        "kh": rows.taps,
        "stride_y": rows.stride,
        "dilation_y": rows.dilation,
        "pad_top": max(rows.pad, 0),
    }


def _runs(columns: Axis, window: Window, x: Place, w: Place) -> Fields:
    pitch = x.strides[2]
    fields = {"stride_x": columns.stride * pitch, "pad_left": columns.pad * pitch, "w_row": w.strides[2]}
    if window.adjacent:
        return fields | {"run": columns.taps * window.tap_bytes}
    steps = {"dilation_x": columns.dilation * pitch, "w_kx": w.strides[1]}
    return fields | steps | {"run": window.tap_bytes, "kw": columns.taps}


def _sliding_runs(columns: Axis, plan: Arrangement, x: Place, w: Place) -> Fields:
    (slide, skip), pitch, run = sliding_steps(columns, plan), x.strides[2], plan.run
    return {
        "run": run,
        "kw": columns.taps // run,
        "skip": skip,
        "slide": slide,
        "stride_x": (columns.dilation if run > 1 else columns.stride) * pitch,
        "dilation_x": run * columns.dilation * pitch,
        "pad_left": (max(columns.pad, 0) - skip * columns.dilation) * pitch,
        "w_row": w.strides[1],
        "w_kx": run * w.strides[1],
    }


def _column_groups(
    spec: InstructionSpec, op: Op, w: Place, *, singly: bool
) -> Iterator[tuple[int, int, int, int, int]]:
    """Each instruction as its first output, groups, outputs a group, first input and inputs a group."""
    cols, (_, _, channels, outputs), groups = spec.fields["n"].high, w.shape, op.attributes.get("groups", 1)
    depthwise = "slide" in spec.fields
    if not depthwise and not singly and outputs // groups <= cols:
        yield 0, groups, outputs // groups, 0, channels if groups > 1 else 0
        return
    span = outputs if depthwise else outputs // groups
    whole, rest = divmod(span, cols)
    for start in range(0, outputs, span):
        runs = [(start + n * cols, 1, cols) for n in range(whole)] if singly else [(start, whole, cols)]
        for first, count, n in (*runs, (start + whole * cols, 1, rest)):
            if count and n:
                yield first, count, n, first if depthwise else start // span * channels, n if depthwise else 0
