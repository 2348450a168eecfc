"""Finds the dilated convolutions that a converter spelt as a plain one between two rearrangements."""

from collections import Counter
from dataclasses import replace

from tilewright.compiler.frontends.tflite import schema
from tilewright.compiler.frontends.tflite.model import Model, Operator

_PLAIN = {
    "padding": schema.VALID,
    "stride_h": 1,
    "stride_w": 1,
    "dilation_h_factor": 1,
    "dilation_w_factor": 1,
}


def dilated_operators(model: Model) -> dict[int, Operator | None]:
    """By position. The convolution takes the place of the `BATCH_TO_SPACE_ND`, and None in the others'."""
    makers = {at: position for position, op in enumerate(model.operators) for at in op.outputs}
    uses = Counter([*model.outputs, *(at for op in model.operators for at in op.inputs)])

    def before(op: Operator, *names: str) -> int | None:
        position = makers.get(op.inputs[0]) if op.inputs and uses[op.inputs[0]] == 1 else None
        return position if position is not None and model.operators[position].name in names else None

    found: dict[int, Operator | None] = {}
    for last, op in enumerate(model.operators):
        middle = before(op, "CONV_2D", "DEPTHWISE_CONV_2D") if op.name == "BATCH_TO_SPACE_ND" else None
        first = None if middle is None else before(model.operators[middle], "SPACE_TO_BATCH_ND")
        if first is not None and middle is not None:
            if dilated := _dilated(model, model.operators[first], model.operators[middle], op):
                found |= {first: None, middle: None, last: dilated}
    return found


def _dilated(model: Model, split: Operator, conv: Operator, join: Operator) -> Operator | None:
    given = [model.tensors[at].data for op in (split, join) for at in op.inputs[1:]]
    numbers = [data.reshape(-1).tolist() for data in given if data is not None and data.dtype.kind == "i"]
    if list(map(len, numbers)) != [2, 4, 2, 4] or any(conv.options.get(k) != v for k, v in _PLAIN.items()):
        return None
    block, pads, other, crops = numbers
    margins = [pad - crop for pad, crop in zip(pads, crops, strict=True)]
    ends = [(model.tensors[op.inputs[0]], model.tensors[op.outputs[0]]) for op in (split, join)]
    if block != other or min(margins) < 0 or any((x.scales, x.zeros) != (y.scales, y.zeros) for x, y in ends):
        return None
    options = {"dilation_h_factor": block[0], "dilation_w_factor": block[1], "margins": margins}
    return replace(
        conv,
        inputs=(split.inputs[0], *conv.inputs[1:]),
        outputs=join.outputs,
        options={**conv.options, **options, "parts": f"{split.name}, {conv.name}, {join.name}"},
    )
