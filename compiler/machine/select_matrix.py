"""Instruction fields for the matrix unit."""

from collections.abc import Iterator, Mapping

from tilewright.compiler.machine.ir import Place
from tilewright.compiler.machine.select_vector import Fields, attribute_fields, type_code
from tilewright.compiler.plan.array_mapping import depthwise_run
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
    fields = _ends(machine, spec, op, operands) | _rows(op, x, w, d)
    if result:
        fields |= {"d_type": type_code(spec, "d_type", d.dtype), "d_x": d.strides[2], "d_y": d.strides[1]}
    fields["finish"] = int(result is not None)
    fields |= _depthwise_runs(machine, op, x, w, d) if op.name == "tw.depthwise" else _runs(op, x, w, d, pack)

    size = item_bytes(x.dtype)
    for first, groups, n, first_input, a_group in _column_groups(machine, op, w):
        starts = {
            "w": w.address + first * size,
            "a": x.address + first_input * size,
            "a_width": fields["a_width"] - first_input * size,
        }
        if result:
            starts["d"] = d.address + first * d.strides[3]
        for role in operands.keys() & {"bias", "multipliers", "shifts"}:
            starts[role] = operands[role].address + first * item_bytes(operands[role].dtype)
        yield fields | starts | {"groups": groups, "n": n, "w_group": n * size, "a_group": a_group * size}


def _ends(machine: Machine, spec: InstructionSpec, op: Op, operands: Mapping[str, Place]) -> Fields:
    """How bytes enter the array, how sums start, and what the drain does."""
    attributes = {key: value for key, value in op.attributes.items() if key != "groups"}
    start = "zero" if "sums" not in op.operands else "shifted" if attributes.get("sums_shift") else "keep"
    fields = attribute_fields(spec, attributes) | {"start": machine.enums["start"][start]}
    x_type, w_type = operands["x"].dtype, operands["w"].dtype
    if spec.action == "float_conv":
        fields |= {"a_bf16": int(x_type == "bf16"), "w_bf16": int(w_type == "bf16")}
    else:
        fields |= {"a_zero": attributes["x_zero"], "pad_value": attributes["x_zero"] & 0xFF}
        fields |= {"a_signed": int(x_type == "i8"), "w_signed": int(w_type == "i8")}
    for role in operands.keys() & _PARAMETER_FLAGS.keys():
        fields |= {role: operands[role].address, _PARAMETER_FLAGS[role]: 1}
    return fields


def _geometry(op: Op, axis: int, outputs: int, taps: int) -> tuple[int, int, int]:
    """Stride, dilation and padding; a step that is never taken is 1, which fits any field."""
    stride, dilation = (op.attributes.get(key, (1, 1))[axis] for key in ("stride", "dilation"))
    return (
        stride if outputs > 1 else 1,
        dilation if taps > 1 else 1,
        op.attributes.get("padding", (0, 0))[axis],
    )


def _rows(op: Op, x: Place, w: Place, d: Place) -> Fields:
    stride, dilation, pad = _geometry(op, 0, d.shape[1], w.shape[0])
    return {
        "a_height": x.shape[1],
        "a_pitch": x.strides[1] if x.shape[1] > 1 else 0,
        "a_width": (x.shape[2] - 1) * x.strides[2] + x.shape[3] * item_bytes(x.dtype),
        "out_h": d.shape[1],
        "out_w": d.shape[2],
        "kh": w.shape[0],
        "w_ky": w.strides[0] if w.shape[0] > 1 else 0,
        "stride_y": stride,
        "dilation_y": dilation,
        "pad_top": pad,
    }


def _runs(op: Op, x: Place, w: Place, d: Place, pack: bool) -> Fields:
    (_, kw, channels, _), pitch = w.shape, x.strides[2]
    stride, dilation, pad = _geometry(op, 1, d.shape[2], kw)
    fields = {"stride_x": stride * pitch, "pad_left": pad * pitch, "w_row": w.strides[2]}
    run = channels * item_bytes(x.dtype)
    if pack and dilation == 1 and pitch == run and w.strides[1] == channels * w.strides[2]:
        return fields | {"run": kw * run}
    return fields | {"run": run, "kw": kw, "dilation_x": dilation * pitch, "w_kx": w.strides[1]}


def _depthwise_runs(machine: Machine, op: Op, x: Place, w: Place, d: Place) -> Fields:
    kw, pitch = w.shape[1], x.strides[2]
    stride, dilation, pad = _geometry(op, 1, d.shape[2], kw)
    run = depthwise_run(machine, kw, stride, dilation, d.shape[2])
    skip = min(pad, run - 1) if run == kw else 0
    return {
        "run": run,
        "kw": kw // run,
        "skip": skip,
        "slide": stride if run > 1 else 1,
        "stride_x": pitch if run > 1 else stride * pitch,
        "dilation_x": run * dilation * pitch,
        "pad_left": (pad - skip) * pitch,
        "w_row": w.strides[1],
        "w_kx": run * w.strides[1],
    }


def _column_groups(machine: Machine, op: Op, w: Place) -> Iterator[tuple[int, int, int, int, int]]:
    """Each instruction as its first output, groups, outputs a group, first input and inputs a group."""
    cols, (_, _, channels, outputs), groups = machine.arch.cols, w.shape, op.attributes.get("groups", 1)
    depthwise = op.name == "tw.depthwise"
    if not depthwise and outputs // groups <= cols:
        yield 0, groups, outputs // groups, 0, channels if groups > 1 else 0
        return
    span = outputs if depthwise else outputs // groups
    whole, rest = divmod(span, cols)
    for start in range(0, outputs, span):
        for first, count, n in ((start, whole, cols), (start + whole * cols, 1, rest)):
            if count and n:
                yield first, count, n, first if depthwise else start // span * channels, n if depthwise else 0
