"""ONNX Runtime as an oracle, with its graph optimisations off, so that each node runs as it is written."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tilewright.compiler.frontends.onnx.cutting import cut
from tilewright.compiler.frontends.onnx.evaluation import NEWEST_IR_VERSION, open_session, run_session
from tilewright.compiler.frontends.onnx.opsets import NATIVE_OPSET
from tilewright.isa.binary.program import LayerOutput, TensorInfo
from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError
from tilewright.sources.model import Model

#: The positions of the input's zero point, the weights and the weights' zero point.
_INTEGER_PRODUCTS = {
    "QLinearConv": (2, 3, 5),
    "QLinearMatMul": (2, 3, 5),
    "QGemm": (2, 3, 5),
    "MatMulInteger": (2, 1, 3),
}


def self_contained(path: Path) -> onnx.ModelProto:
    """The model with its external data inside."""
    try:
        return onnx.load(path, format="protobuf")
    except Exception as error:  # protobuf and onnx each have errors of their own.
        raise InputError(f"cannot read {path}: {error}") from None


class OnnxOracle:
    name = "ONNX Runtime"

    def __init__(
        self,
        source: Model,
        tensors: Sequence[TensorInfo],
        inputs: Sequence[Array],
        stand_ins: Mapping[Any, Array],
    ) -> None:
        self._path, self._model = source.path, self_contained(source.path)
        cut(self._model.graph, source.edits)
        _stand_in(self._model, stand_ins)
        self._model.ir_version = min(self._model.ir_version, NEWEST_IR_VERSION)
        _make_weights_unsigned(self._model.graph)
        self._inputs = {tensor.label: array for tensor, array in zip(tensors, inputs, strict=True)}
        self.quantized = any(
            node.op_type.startswith(("QLinear", "QGemm")) or node.op_type.endswith("QuantizeLinear")
            for node in self._model.graph.node
        )

    def key(self, output: LayerOutput) -> str:
        return output.tensor.label

    def output_key(self, position: int, label: str) -> str:
        return label

    def run(
        self,
        wanted: Collection[str],
        given: Mapping[str, Array],
        change: Callable[[Array], Array] = np.asarray,
    ) -> dict[str, Array]:
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        graph = model.graph
        del graph.output[:], graph.value_info[:]
        feeds, computed = dict(self._inputs), {}
        taken = {name for node in graph.node for name in (*node.input, *node.output)}
        for node in graph.node:
            for position, name in enumerate(node.output):
                if name not in wanted:
                    continue
                computed[name] = name
                if name in given:
                    # The node keeps its result under a new name, and its readers get an input.
                    while computed[name] in taken:
                        computed[name] += "'"
                    taken.add(computed[name])
                    node.output[position], feeds[name] = computed[name], given[name]
                    kind = helper.np_dtype_to_tensor_dtype(given[name].dtype)
                    graph.input.append(helper.make_tensor_value_info(name, kind, given[name].shape))
                graph.output.add(name=computed[name])
        if not computed:
            return {}
        feeds = {name: change(array) for name, array in feeds.items()}
        return dict(zip(computed, self._infer(model, list(computed.values()), feeds), strict=True))

    def _infer(self, model: onnx.ModelProto, outputs: list[str], feeds: Mapping[str, Array]) -> list[Array]:
        try:
            return [np.asarray(result) for result in run_session(open_session(model), outputs, feeds)]
        except Exception as error:  # Its errors share no base class.
            raise InputError(
                f"ONNX Runtime cannot run {self._path}: {' '.join(str(error).split())}"
            ) from None


def _stand_in(model: onnx.ModelProto, values: Mapping[str, Array]) -> None:
    """Constants take the place of the custom operators that give those tensors."""
    nodes: list[onnx.NodeProto] = []
    for node in model.graph.node:
        own = [name for name in node.output if name in values]
        constants = (
            helper.make_node("Constant", [], [n], value=numpy_helper.from_array(values[n])) for n in own
        )
        nodes += constants if own else [node]
    if values:
        model.graph.ClearField("node")
        model.graph.node.extend(nodes)
        if not any(entry.domain in ("", "ai.onnx") for entry in model.opset_import):
            model.opset_import.add(version=NATIVE_OPSET)


def _make_weights_unsigned(graph: onnx.GraphProto) -> None:
    """On x86 without VNNI, ONNX Runtime saturates sums of u8 x i8 products. Those of u8 x u8 are exact."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    types = {name: tensor.data_type for name, tensor in constants.items()}
    types |= {
        node.output[2]: onnx.TensorProto.UINT8
        for node in graph.node
        if node.op_type == "DynamicQuantizeLinear"
    }
    wanted = [onnx.TensorProto.UINT8, onnx.TensorProto.INT8, onnx.TensorProto.INT8]
    for number, node in enumerate(graph.node):
        positions = [at for at in _INTEGER_PRODUCTS.get(node.op_type, ()) if at < len(node.input)]
        if [types.get(node.input[at]) for at in positions] == wanted:
            for at in positions[1:]:
                tensor = constants[node.input[at]]
                node.input[at] = f"{tensor.name} + 128, input {at} of node {number}"
                shifted = np.asarray(numpy_helper.to_array(tensor).view(np.uint8) ^ 0x80)
                graph.initializer.append(numpy_helper.from_array(shifted, node.input[at]))
