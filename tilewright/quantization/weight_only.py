"""Quantises a model's large matrices, and leaves its activations in floats."""

from collections.abc import Collection

import ml_dtypes
import numpy as np
import onnx
from onnx import numpy_helper

from tilewright.quantization.report import LayerError, decibels
from tilewright.quantization.writing import Editor, channel_axis

#: For each type, NumPy's, and the number of steps on the longer side of zero.
TYPES = {"int8": (np.int8, 127), "int4": (ml_dtypes.int4, 8)}
#: Shares of a block's largest weight at which its range may end. Clipping a few makes the others finer.
_CLIPS = np.linspace(1, 0.7, 7, dtype=np.float32)


def with_small_weights(
    model: onnx.ModelProto, kind: str, block: int, excluded: Collection[int]
) -> tuple[onnx.ModelProto, list[LayerError]]:
    """A `block` of inputs shares a scale, or with 0 all of a channel's. The errors are the weights'."""
    editor, errors = Editor(model), []
    made: dict[tuple[str, int], str] = {}
    transposes = {node.output[0]: node for node in model.graph.node if node.op_type == "Transpose"}

    def quantized(name: str, axis: int, user: onnx.NodeProto) -> str:
        if (name, axis) not in made:
            real = numpy_helper.to_array(editor.constants[name])
            integers, scale, error = _rounded(np.moveaxis(real, axis, 1), kind, block)
            attributes = (
                {"axis": axis, "block_size": min(block, real.shape[axis])} if block else {"axis": 1 - axis}
            )
            scales = np.moveaxis(scale, 1, axis) if block else scale[:, 0]
            made[name, axis] = editor.dequantized(
                name, np.moveaxis(integers, 1, axis), scales, None, **attributes
            )
            ratio = decibels(
                float(np.square(real, dtype=np.float64).sum()),
                float(np.square(error, dtype=np.float64).sum()),
            )
            errors.append(
                LayerError(
                    user.name or name,
                    user.op_type,
                    float(np.abs(scale).max()),
                    0,
                    float(np.abs(error).max()),
                    ratio,
                )
            )
        return made[name, axis]

    def is_matrix(name: str) -> bool:
        tensor = editor.constants.get(name)
        return tensor is not None and len(tensor.dims) == 2 and tensor.data_type == onnx.TensorProto.FLOAT

    for at, original in enumerate(model.graph.node):
        node = onnx.NodeProto()
        node.CopyFrom(original)
        if at in excluded:
            pass
        elif node.op_type in ("MatMul", "Gemm") and is_matrix(node.input[1]):
            node.input[1] = quantized(node.input[1], int(channel_axis(node, 2) == 0), node)
        elif node.op_type == "Gather" and is_matrix(node.input[0]) and not any(a.i for a in node.attribute):
            node.input[0] = quantized(node.input[0], 1, node)
        elif node.output[0] in transposes and is_matrix(node.input[0]):
            # A tied embedding, whose rows are the last product's channels.
            node.input[0] = quantized(node.input[0], 1, node)
        editor.nodes.append(node)
    return editor.model(), errors


def _rounded(rows: np.ndarray, kind: str, block: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The integers, a scale for each block of a row, and the errors. A scale is exact in fp16's precision."""
    (dtype, reach), length = TYPES[kind], rows.shape[1]
    size = min(block or length, length)
    blocks = np.pad(rows, ((0, 0), (0, -length % size))).reshape(len(rows), -1, size)
    largest = np.take_along_axis(blocks, np.abs(blocks).argmax(axis=2, keepdims=True), 2)
    # A signed scale puts the largest weight on the longer side.
    full = np.where(largest == 0, 1, -largest if kind == "int4" else np.abs(largest)) / np.float32(reach)

    def steps(scale: np.ndarray) -> np.ndarray:
        return np.asarray(np.rint(blocks / scale).clip(-reach, reach - (kind == "int4")))

    best, least = full, np.full(full.shape, np.inf, np.float32)
    for clip in _CLIPS if kind == "int4" else _CLIPS[:1]:
        fraction, exponent = np.frexp(full * clip)
        scale = np.ldexp(fraction.astype(np.float16).astype(np.float32), exponent)
        loss = np.square(steps(scale) * scale - blocks).sum(axis=2, keepdims=True)
        best, least = np.where(loss < least, scale, best), np.minimum(loss, least)
    integers = steps(best)
    return integers.reshape(len(rows), -1)[:, :length].astype(dtype), best[..., 0], integers * best - blocks
