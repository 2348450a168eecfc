"""Work on the host: an operator as a model of its own, and the types that the accelerator lacks."""

from collections.abc import Sequence

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from tilewright.compiler.frontends.narrowing import converted
from tilewright.compiler.frontends.onnx import standard
from tilewright.compiler.frontends.onnx.evaluation import evaluate, rehearse
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.types import HELD_AS, NAMES, numpy_type
from tilewright.compiler.refusals import Unrunnable
from tilewright.isa.binary.program import HostStep
from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError
from tilewright.isa.pto.ir import Type, Value


def lower_to_host(node: Node) -> tuple[Value, ...]:
    places = {name: index for index, name in enumerate(node.operator.inputs) if name}
    inputs = [node.input(index) for index in places.values()]
    model = standard.model_of(node.operator, inputs, node.opset)
    for tensor, result in zip(node.outputs, rehearse(model), strict=True):
        if result.shape != tensor.shape:
            raise Unrunnable(
                f"the host gives '{tensor.name}' the shape {list(result.shape)}, "
                f"but the standard gives it {list(tensor.shape)}"
            )
    fed = [node.value(places[info.name]) for info in model.graph.input]
    types = [Type(tensor.shape or (1,), HELD_AS[tensor.dtype]) for tensor in node.outputs]
    return node.builder.host("onnx", fed, types, payload=model.SerializeToString())


def run_step(step: HostStep, inputs: Sequence[Array]) -> list[Array]:
    """Runs the payload in its declared types."""
    try:
        model = onnx.ModelProto.FromString(step.payload)
        (node,), feeds = model.graph.node, {}
        if node.domain or any(a.HasField("g") or a.t.external_data for a in node.attribute):
            raise ValueError("not a plain operator")
        if len(model.opset_import) != 1:
            raise ValueError("no opset")
        if any(tensor.external_data for tensor in model.graph.initializer):
            raise ValueError("external data")
        for info, array in zip(model.graph.input, inputs, strict=True):
            kind = info.type.tensor_type
            shape = [size.dim_value for size in kind.shape.dim]
            feeds[info.name] = array.astype(numpy_type(NAMES[kind.elem_type])).reshape(shape)
    except (DecodeError, ValueError, KeyError) as error:
        raise InputError(f"layer {step.layer} holds a damaged ONNX operator: {error}") from error
    where = f"layer '{node.name or node.output[0]}' ({node.op_type}) on the host"
    try:
        results = evaluate(model, feeds)
    except Unrunnable as error:
        raise InputError(f"{where}: {error}") from error
    return [
        converted(np.atleast_1d(result), tensor.dtype, f"the result of {where}")
        for result, tensor in zip(results, step.outputs, strict=False)
    ]
