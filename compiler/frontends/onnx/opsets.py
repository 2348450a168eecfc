"""Brings operators of an old opset to a newer one, through onnx's version converter."""

from collections.abc import Sequence

import onnx
from onnx import helper, numpy_helper

from tilewright.compiler.frontends.groups.graph import Operator, Tensor
from tilewright.compiler.frontends.onnx import standard
from tilewright.compiler.frontends.onnx.types import CODES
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
    if operator.op == "Dropout" and opset < 10 and any(operator.outputs[1:]):
        # The mask then had the input's type.
        graph.node[-1].output[1] = flags = f"{operator.outputs[1]}/flags"
        graph.node.append(helper.make_node("Cast", [flags], operator.outputs[1:], to=CODES[inputs[0].dtype]))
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
        _keep_resizing(result.graph, may_shrink=old == 10)
    return result


def _keep_resizing(graph: onnx.GraphProto, may_shrink: bool) -> None:
    """In opset 10 the nearest pixel is the next one on an axis that shrinks, which the converter loses.

    ONNX Runtime keeps that rule under an empty `nearest_mode`.
    """
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    for node in graph.node:
        if node.op_type == "Resize":
            scales = constants.get(node.input[2])
            grows = not may_shrink or (scales is not None and (numpy_helper.to_array(scales) >= 1).all())
            rules = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor" if grows else ""}
            kept = [attribute for attribute in node.attribute if attribute.name not in rules]
            node.ClearField("attribute")
            node.attribute.extend([*kept, *(helper.make_attribute(*rule) for rule in rules.items())])
