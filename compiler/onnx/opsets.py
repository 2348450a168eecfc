"""Brings operators of an old opset to a newer one, through onnx's version converter."""

from collections.abc import Iterator, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tilewright.compiler.onnx import standard
from tilewright.compiler.onnx.graph import Operator, Tensor
from tilewright.compiler.refusals import Unrunnable

#: The oldest opset that is converted, and the oldest that the lowerings know.
OLDEST_OPSET, NATIVE_OPSET = 7, 11


def is_outdated(op: str, opset: int) -> bool:
    """Whether the operator has changed, or gone, between that opset and the native one."""
    schema = standard.schema_of(op, NATIVE_OPSET)
    return opset < NATIVE_OPSET and schema is not None and schema.since_version > opset


def upgraded(operator: Operator, inputs: Sequence[Tensor], opset: int) -> onnx.GraphProto:
    """The nodes and constants that take its place. New tensors are named after its result."""
    graph = converted(standard.model_of(operator, inputs, opset, most=-1), NATIVE_OPSET).graph
    known, prefix = {"", *operator.inputs, *operator.outputs}, next(filter(None, operator.outputs))
    for tensor in graph.initializer:
        tensor.name = f"{prefix}/{tensor.name}"
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [name if name in known else f"{prefix}/{name}" for name in names]
        node.name = operator.name
    return onnx.GraphProto(node=graph.node, initializer=graph.initializer)


def converted(model: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    old = next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
    try:
        result = onnx.version_converter.convert_version(model, opset)
    except Exception as error:  # The C++ library raises many kinds.
        reason = str(error).strip().rpartition("failed: ")[2]
        raise Unrunnable(f"onnx cannot convert it from opset {old} to {opset}: {reason}") from error
    if old < NATIVE_OPSET:
        nodes = [new for node in result.graph.node for new in _as_in_opset_10(node, may_shrink=old == 10)]
        result.graph.ClearField("node")
        result.graph.node.extend(nodes)
    return result


def _as_in_opset_10(node: onnx.NodeProto, may_shrink: bool) -> Iterator[onnx.NodeProto]:
    """There, the nearest pixel is the next on an axis that shrinks, which the converter loses."""
    if node.op_type != "Resize" or node.domain:
        yield node
        return
    mode = next((attribute.s for attribute in node.attribute if attribute.name == "mode"), b"nearest")
    (x, roi, scales), y = node.input[:3], node.output[0]

    def resize(source: str, by: str, result: str, name: str, rounding: str) -> onnx.NodeProto:
        more = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": rounding}
        return helper.make_node("Resize", [source, roi, by], [result], name, None, None, mode=mode, **more)

    if mode == b"nearest" and may_shrink:
        one = numpy_helper.from_array(np.ones((), np.float32))
        yield helper.make_node("Constant", [], [f"{y}/one"], value=one)
        yield helper.make_node("Min", [scales, f"{y}/one"], [f"{y}/down"])
        yield helper.make_node("Max", [scales, f"{y}/one"], [f"{y}/up"])
        yield resize(x, f"{y}/down", f"{y}/shrunk", "", "ceil")
        x, scales = f"{y}/shrunk", f"{y}/up"
    yield resize(x, scales, y, node.name, "floor")
