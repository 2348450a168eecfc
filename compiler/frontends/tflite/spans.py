"""The values that a model's integer inputs may take, so that random ones are valid."""

from tilewright.compiler.frontends.imported import Span
from tilewright.compiler.frontends.tflite.model import Model

_PASSING = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "CAST", "SLICE", "STRIDED_SLICE", "TRANSPOSE")
#: For what a loop may count up to, and for a position.
_SMALL = 0, 8


def input_spans(model: Model) -> tuple[Span | None, ...]:
    spans = (
        _span(model, at) if model.tensors[at].dtype in ("i16", "i32", "i64") else None for at in model.inputs
    )
    return tuple(spans)


def _span(model: Model, index: int) -> Span | None:
    names, found = {index}, list[Span]()
    for op in model.operators:
        if names.isdisjoint(op.inputs) or not op.outputs:
            continue
        first, is_second = model.tensors[op.inputs[0]].shape, op.inputs[0] not in names
        if op.name in _PASSING and not is_second:
            names.update(op.outputs)
        elif op.name == "TRANSPOSE_CONV" and op.inputs[0] == index:
            return tuple(size for size in model.tensors[op.outputs[0]].shape for _ in range(2))
        elif op.name == "GATHER" and is_second and first:
            found.append((0, first[op.options.get("axis", 0) % len(first)] - 1))
        elif op.name == "GATHER_ND" and is_second:
            found.append((0, min(first[: sum(model.tensors[op.inputs[1]].shape[-1:])], default=1) - 1))
        elif op.name == "EMBEDDING_LOOKUP" and not is_second:
            found.append((0, sum(model.tensors[op.inputs[-1]].shape[:1]) - 1))
        elif op.name in ("WHILE", "DYNAMIC_UPDATE_SLICE") and not model.tensors[index].scales:
            found.append(_SMALL)
    return min(found, default=None)
