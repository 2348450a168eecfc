"""One standard operator: its schema, its result's shape and its value."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tilewright.compiler.frontends.groups.graph import Operator, Tensor
from tilewright.compiler.frontends.onnx.evaluation import evaluate
from tilewright.compiler.frontends.onnx.types import CODES, NAMES, numpy_type, tensor_of
from tilewright.compiler.refusals import Malformed

# Inference reads the values of shapes, axes and the like, which are never larger.
_MOST_SHOWN = 4096
# Inference divides by these.
_POSITIVE = ("strides", "dilations", "kernel_shape", "group", "blocksize", "num_outputs", "num_groups")


@cache
def schema_of(op: str, opset: int) -> onnx.defs.OpSchema | None:
    try:
        return onnx.defs.get_schema(op, opset)
    except (onnx.defs.SchemaError, TypeError):
        return None


def node_proto(operator: Operator, opset: int) -> onnx.NodeProto:
    schema = schema_of(operator.op, opset)
    assert schema is not None
    node = helper.make_node(operator.op, operator.inputs, operator.outputs, operator.name)
    for name, value in operator.attributes.items():
        plain = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        kind = onnx.AttributeProto.AttributeType.Value(schema.attributes[name].type.name)  # type: ignore[attr-defined]
        try:
            node.attribute.append(helper.make_attribute(name, plain, attr_type=kind))
        except (TypeError, ValueError, AssertionError) as error:
            raise Malformed(f"its attribute '{name}' has the wrong type") from error
    return node


def model_of(
    operator: Operator, inputs: Sequence[Tensor], opset: int, most: float = np.inf
) -> onnx.ModelProto:
    """A model of the one operator. Constants of up to `most` elements are in it, and the rest are inputs."""
    given = {tensor.name: tensor for tensor in inputs}
    inside = {name: t.data for name, t in given.items() if t.data is not None and t.elements <= most}
    graph = helper.make_graph(
        [node_proto(operator, opset)],
        operator.op,
        [
            helper.make_tensor_value_info(n, CODES[t.dtype], t.shape)
            for n, t in given.items()
            if n not in inside
        ],
        [helper.make_empty_tensor_value_info(name) for name in operator.outputs if name],
        [numpy_helper.from_array(data, name) for name, data in inside.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


def infer(operator: Operator, inputs: Sequence[Tensor], opset: int) -> list[Tensor | None]:
    """Each output that is not absent, or None if its shape depends on data or it is no tensor."""
    model = model_of(operator, inputs, opset, _MOST_SHOWN)
    for name in _POSITIVE:
        if np.min(operator.attributes.get(name, 1), initial=1) < 1:
            raise Malformed(f"its attribute '{name}' must be positive, not {operator.attributes[name]}")
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {"": opset}
    try:
        # The checker refuses every deprecated operator, though ONNX Runtime runs some.
        if not onnx.defs.get_schema(operator.op, opset).deprecated:
            onnx.checker.check_node(model.graph.node[0], context)
        inferred = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except Exception as error:  # The C++ library raises many kinds.
        raise Malformed(str(error).strip().splitlines()[0].rpartition("Error] ")[2]) from error
    if operator.op == "GroupNormalization":  # Its deprecated version has no inference.
        return [Tensor(operator.outputs[0], inputs[0].shape, inputs[0].dtype)]
    return [_static(output) for output in inferred.graph.output]


def fold(
    operator: Operator, inputs: Sequence[Tensor], outputs: Sequence[Tensor | None], opset: int
) -> list[Tensor]:
    """The results of an operator whose inputs are all constant."""
    feeds = {t.name: t.data for t in inputs if t.data is not None and t.elements > _MOST_SHOWN}
    results = evaluate(model_of(operator, inputs, opset, _MOST_SHOWN), feeds)
    return [
        tensor_of(name, data.astype(numpy_type(known.dtype), copy=False) if known else data)
        for name, known, data in zip(filter(None, operator.outputs), outputs, results, strict=True)
    ]


def _static(info: onnx.ValueInfoProto) -> Tensor | None:
    kind = info.type.tensor_type
    if not kind.HasField("shape") or not all(size.HasField("dim_value") for size in kind.shape.dim):
        return None
    return Tensor(info.name, tuple(size.dim_value for size in kind.shape.dim), NAMES[kind.elem_type])
