"""Checks of a whole model, which the lowerings rely on."""

import math

from tilewright.compiler.frontends.tflite.model import ABSENT, Model, Tensor
from tilewright.compiler.library.quantized.scaling import limits
from tilewright.compiler.refusals import Malformed, Unrunnable

MAX_ELEMENTS = 1 << 28
MAX_AXIS = 1 << 22
QUANTIZED = ("i8", "u8", "i16")
_OTHER_COMPILERS = {
    "ethos-u": "Vela has already compiled it for an Arm Ethos-U",
    "edgetpu-custom-op": "it is already compiled for an Edge TPU",
}


def check_not_compiled(model: Model) -> None:
    """Such a file holds another accelerator's commands where its layers were."""
    for operator in model.operators:
        if operator.name == "CUSTOM" and operator.custom_code in _OTHER_COMPILERS:
            raise Unrunnable(
                f"{_OTHER_COMPILERS[operator.custom_code]}, so its layers are no longer in the file\n"
                "  hint: give the .tflite file that it was compiled from"
            )


def check_model(model: Model, *, is_inner: bool = False) -> None:
    """Raises `Malformed` unless each tensor is sound, written once, and read only after that."""
    if not model.outputs and not is_inner:
        raise Malformed("it has no outputs")
    known = {at for at, tensor in enumerate(model.tensors) if is_given(tensor) and at not in model.inputs}
    used: set[int] = set()

    def read(index: int, reader: str) -> None:
        name = _tensor(model, index).name
        if index not in known:
            raise Malformed(f"{reader} reads tensor '{name}', which nothing before it writes")
        used.add(index)

    def write(index: int) -> None:
        tensor = _tensor(model, index)
        if index in used or tensor.data is not None:
            raise Malformed(f"tensor '{tensor.name}' has more than one source")
        if 0 in tensor.shape:
            raise Malformed(f"tensor '{tensor.name}' is empty: its shape is {list(tensor.shape)}")
        known.add(index)
        used.add(index)

    for index in model.inputs:
        write(index)
    for position, operator in enumerate(model.operators):
        for index in operator.inputs:
            if index != ABSENT:
                read(index, f"operator {position} ({operator.name})")
        for index in operator.outputs:
            write(index)
        for graph in operator.graphs:
            check_model(graph, is_inner=True)
    for index in model.outputs:
        read(index, "the list of outputs")
        if 0 in model.tensors[index].shape:
            raise Malformed(f"output '{model.tensors[index].name}' is empty")
    for index in sorted(used):
        check_size(model.tensors[index].name, model.tensors[index].shape)
        _check_quantization(model.tensors[index])


def is_given(tensor: Tensor) -> bool:
    """Whether a tensor has contents before any operator runs. An empty one needs no buffer."""
    return tensor.data is not None or tensor.variable or 0 in tensor.shape


def is_float_model(model: Model) -> bool:
    """Whether it computes on floats and never on quantised values, as also with quantised weights alone."""
    computed = [*model.inputs, *(index for operator in model.operators for index in operator.outputs)]
    tensors = [model.tensors[index] for index in computed]
    floats = any(tensor.dtype in ("f32", "f16", "bfloat16", "float64") for tensor in tensors)
    return floats and not any(tensor.dtype in QUANTIZED and tensor.scales for tensor in tensors)


def check_size(name: str, shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_ELEMENTS or max(shape, default=0) > MAX_AXIS:
        raise Malformed(
            f"tensor '{name}' of shape {list(shape)} is too large; "
            f"the limits are {MAX_ELEMENTS} elements and {MAX_AXIS} along an axis"
        )


def _tensor(model: Model, index: int) -> Tensor:
    if not 0 <= index < len(model.tensors):
        raise Malformed(f"it names tensor {index} of {len(model.tensors)}")
    return model.tensors[index]


def _check_quantization(tensor: Tensor) -> None:
    count = len(tensor.scales)
    if not count or tensor.dtype not in QUANTIZED:
        return
    if len(tensor.zeros) not in (1, count):
        raise Malformed(f"tensor '{tensor.name}' has {count} scales but {len(tensor.zeros)} zero points")
    if count > 1 and not (0 <= tensor.axis < len(tensor.shape) and tensor.shape[tensor.axis] == count):
        raise Malformed(f"tensor '{tensor.name}' has {count} scales, unlike the size of axis {tensor.axis}")
    for scale in tensor.scales:
        # Converters give a channel of pruned weights the scale zero.
        if not (0 < scale < math.inf or (scale == 0 and count > 1)):
            raise Malformed(f"tensor '{tensor.name}' has the scale {scale}")
    low, high = limits(tensor.dtype)
    for zero in tensor.zeros:
        if not low <= zero <= high:
            raise Malformed(f"tensor '{tensor.name}' has the zero point {zero}, which is no {tensor.dtype}")
