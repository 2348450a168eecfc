"""Spells out a standard operator by the function that the standard defines it with."""

from collections.abc import Sequence

import onnx
from onnx import helper

from tilewright.compiler.frontends.groups.graph import Operator, Tensor
from tilewright.compiler.frontends.onnx import standard
from tilewright.compiler.frontends.onnx.types import CODES
from tilewright.compiler.refusals import Malformed

EXPANDED = ("Attention", "RotaryEmbedding")


def expansion(operator: Operator, inputs: Sequence[Tensor | None], opset: int) -> onnx.GraphProto:
    """Its inner tensors and layers are named after the operator."""
    schema, call = standard.schema_of(operator.op, opset), standard.node_proto(operator, opset)
    assert schema is not None
    types = [
        helper.make_tensor_type_proto(CODES[t.dtype], t.shape) if t else onnx.TypeProto() for t in inputs
    ]
    version = max(v for v in schema.context_dependent_function_opset_versions if v <= opset)  # type: ignore[attr-defined]
    try:
        body = onnx.FunctionProto.FromString(
            schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
                version, call.SerializeToString(), [kind.SerializeToString() for kind in types]
            )
        )
    except Exception as error:  # The C++ library raises many kinds.
        raise Malformed(f"its inputs or attributes do not fit it: {error}") from error
    if not body.node:
        raise Malformed("its inputs or attributes do not fit it")
    names = dict.fromkeys(("", *body.input), "") | dict(zip(body.input, call.input, strict=False))
    names |= {inner: outer for inner, outer in zip(body.output, call.output, strict=False) if outer}
    given = {name: a.default_value for name, a in schema.attributes.items() if a.default_value.type}
    given |= {attribute.name: attribute for attribute in call.attribute}
    prefix = next(filter(None, operator.outputs))
    for node in body.node:
        node.name = f"{operator.label}/{node.output[0]}"
        for tensors in (node.input, node.output):
            tensors[:] = [names.get(name, f"{prefix}/{name}") for name in tensors]
        for attribute in [attribute for attribute in node.attribute if attribute.ref_attr_name]:
            node.attribute.remove(attribute)
            if attribute.ref_attr_name in given:
                node.attribute.append(given[attribute.ref_attr_name])
                node.attribute[-1].name = attribute.name
    return onnx.GraphProto(node=body.node)
