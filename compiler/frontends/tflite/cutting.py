"""Ends a model at some of its tensors."""

from collections.abc import Hashable
from dataclasses import replace

from tilewright.compiler.frontends.edits import Edits
from tilewright.compiler.frontends.tflite.model import Model
from tilewright.compiler.frontends.tflite.variables import RECURRENT, resource_of


def cut(model: Model, edits: Edits) -> Model:
    """With only the operators and inputs that those need, in this call or through a variable in the next."""
    if not edits.until:
        return model
    known = {model.tensors[at].name: at for op in model.operators for at in op.outputs}
    known |= {name: at for at, name in (model.signature.outputs if model.signature else {}).items()}
    outputs = tuple(dict.fromkeys(known[name] for name in edits.ends(known)))
    handles = {at: resource_of(op) for op in model.operators if op.name == "VAR_HANDLE" for at in op.outputs}
    needed: set[Hashable] = set(outputs)
    kept: set[int] = set()
    before = -1
    while before < len(kept):
        before = len(kept)
        for position, op in reversed(list(enumerate(model.operators))):
            changed = [handles.get(at) for at in op.inputs[:1] if op.name == "ASSIGN_VARIABLE"]
            variables = [at for at in op.inputs if op.name in RECURRENT and model.tensors[at].variable]
            if op.name == "CALL_ONCE" or not needed.isdisjoint([*op.outputs, *changed, *variables]):
                kept.add(position)
                needed.update(op.inputs, (handles[at] for at in op.inputs if at in handles))
    operators = tuple(op for position, op in enumerate(model.operators) if position in kept)
    return replace(
        model, operators=operators, inputs=tuple(at for at in model.inputs if at in needed), outputs=outputs
    )
