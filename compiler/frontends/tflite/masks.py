"""Attention masks, whose stand-in for minus infinity is beyond fp16."""

from tilewright.compiler.frontends.tflite.model import ABSENT, Model, Operator, Tensor
from tilewright.isa.dtypes import FLOATS
from tilewright.isa.numbers import FP16_MAX

_PASSING = ("ADD", "MUL", "RESHAPE", "EXPAND_DIMS", "SQUEEZE", "TRANSPOSE", "SLICE", "STRIDED_SLICE")


def masked_tensors(model: Model) -> set[int]:
    """The tensors that carry such a constant, and whose every use leads to a softmax."""
    readers: dict[int, list[Operator]] = {}
    for operator in model.operators:
        for index in operator.inputs:
            readers.setdefault(index, []).append(operator)
    feeding: set[int] = set()

    def feeds_softmax(operator: Operator) -> bool:
        return operator.name == "SOFTMAX" or (
            operator.name in _PASSING and feeding.issuperset(operator.outputs)
        )

    for operator in reversed(model.operators):
        feeding.update(
            at for at in operator.outputs if at in readers and all(map(feeds_softmax, readers[at]))
        )
    masked: set[int] = set()
    for operator in model.operators:
        if operator.name in _PASSING and feeding.issuperset(operator.outputs):
            inputs = [index for index in operator.inputs if index != ABSENT]
            if any(index in masked or _is_mask(model.tensors[index]) for index in inputs):
                masked.update(operator.outputs)
    return masked


def _is_mask(tensor: Tensor) -> bool:
    if tensor.data is None or tensor.dtype not in FLOATS or tensor.encoding:
        return False
    return bool((tensor.data < -FP16_MAX).any())
