"""The multiply-accumulates of an operator that the host computes, counted as the lowerings count theirs."""

import math
from collections.abc import Sequence

Shape = Sequence[int]

#: The inputs that hold a recurrent layer's weights, each of which meets every step of every sequence once.
_TFLITE_RECURRENT = {
    "RNN": (1, 2),
    "UNIDIRECTIONAL_SEQUENCE_RNN": (1, 2),
    "BIDIRECTIONAL_SEQUENCE_RNN": (1, 2, 5, 6),
    "SVDF": (1, 2),
    "LSTM": (*range(1, 9), 16),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (*range(1, 9), 16),
    "BIDIRECTIONAL_SEQUENCE_LSTM": (*range(1, 9), 16, *range(18, 26), 33),
}


def tflite_macs(name: str, inputs: Sequence[Shape | None], result: Shape, *, adj_x: bool = False) -> int:
    """An absent input is None."""
    x, w, third, *_ = (*(shape or () for shape in inputs), (), (), ())
    elements = math.prod(result)
    match name:
        case "CONV_2D" | "FULLY_CONNECTED":
            return elements * math.prod(w[1:])
        case "DEPTHWISE_CONV_2D" | "CONV_3D":
            return elements * math.prod(w[:-1])
        case "TRANSPOSE_CONV" | "CONV_3D_TRANSPOSE":
            return math.prod(third[:-1]) * math.prod(w)
        case "BATCH_MATMUL":
            return elements * math.prod(x[-2:-1] if adj_x else x[-1:])
    weights = (inputs[at] for at in _TFLITE_RECURRENT.get(name, ()) if at < len(inputs))
    return math.prod(x[:-1]) * sum(math.prod(shape) for shape in weights if shape)


def onnx_macs(name: str, inputs: Sequence[Shape | None], result: Shape, *, equation: str = "") -> int:
    """An absent input is None."""
    x, w, third, fourth, *_ = (*(shape or () for shape in inputs), (), (), (), ())
    elements = math.prod(result)
    match name:
        case "Conv" | "ConvInteger" | "DeformConv":
            return elements * math.prod(w[1:])
        case "QLinearConv":
            return elements * math.prod(fourth[1:])
        case "ConvTranspose":
            return math.prod(x) * math.prod(w[1:])
        case "MatMul" | "MatMulInteger" | "QLinearMatMul":
            return elements * math.prod(x[-1:])
        case "Gemm":
            return math.prod(x) * math.prod(result[1:])
        case "RNN" | "GRU" | "LSTM":
            return math.prod(x[:-1]) * (math.prod(w) + math.prod(third))
        case "Attention":
            return (math.prod(x) + elements) * math.prod(w[-2:-1])
        case "Einsum":
            return _einsum_macs(equation, [shape or () for shape in inputs])
    return 0


def _einsum_macs(equation: str, shapes: Sequence[Shape]) -> int:
    """One product for each value of the indices and each operand after the first."""
    sizes: dict[str | int, int] = {}
    for term, shape in zip(equation.replace(" ", "").partition("->")[0].split(","), shapes, strict=False):
        before, _, after = term.partition("...")
        unnamed = range(len(shape) - len(before) - len(after), 0, -1)
        indices: list[str | int] = [*before, *unnamed, *after]
        for index, size in zip(indices, shape, strict=False):
            sizes[index] = max(size, sizes.get(index, 0))
    return math.prod(sizes.values()) * (len(shapes) - 1)
