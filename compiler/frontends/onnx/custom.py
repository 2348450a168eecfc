"""A custom operator that its user has given a kernel or a function."""

from collections.abc import Mapping, Sequence

import onnx

from tilewright.compiler.frontends.custom import CustomCall, lower_custom, result_types
from tilewright.compiler.frontends.edits import Custom, Edits
from tilewright.compiler.frontends.groups.graph import REALS, Operator, Tensor
from tilewright.compiler.frontends.onnx import standard
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.reader import all_nodes, op_of, opset_of
from tilewright.compiler.frontends.onnx.types import HELD_AS, NAMES
from tilewright.compiler.refusals import Unrunnable
from tilewright.isa.machine import Machine
from tilewright.isa.pto.ir import Type, Value


class CustomOperators:
    """An operator answers to its type, with or without its domain in front."""

    def __init__(self, model: onnx.ModelProto, edits: Edits, machine: Machine) -> None:
        opset, self._machine = opset_of(model), machine
        nodes = [node for node in all_nodes(model.graph) if not standard.schema_of(op_of(node), opset)]
        names = [(op_of(node), name) for node in nodes for name in (node.op_type, op_of(node))]
        edits.check_ops({name for _, name in names})
        self.given: Mapping[str, tuple[str, Custom]] = {
            op: (name, edits.ops[name]) for op, name in names if name in edits.ops
        }
        self.calls: list[CustomCall] = []
        infos = (*model.graph.value_info, *model.graph.output)
        self._declared = {info.name: info.type.tensor_type for info in infos}

    def infer(self, operator: Operator, inputs: Sequence[Tensor]) -> list[Tensor]:
        """As the model declares them. What it leaves open is the kernel's, in the first input's rank."""
        name, custom = self.given[operator.op]
        found = result_types(custom, name, list(map(_held, inputs)), self._machine)
        if len(found) != len(outputs := list(filter(None, operator.outputs))):
            raise Unrunnable(f"what is given for '{name}' has {len(found)} output(s), not {len(outputs)}")
        real = next((tensor.dtype for tensor in inputs if tensor.dtype in REALS), "f32")
        results = []
        for output, own in zip(outputs, found, strict=True):
            declared = self._declared.get(output, onnx.TypeProto.Tensor())
            shape = (1,) * (max((x.rank for x in inputs[:1]), default=0) - len(own.shape)) + own.shape
            if declared.HasField("shape") and all(size.dim_value for size in declared.shape.dim):
                shape = tuple(size.dim_value for size in declared.shape.dim)
            dtype = NAMES.get(declared.elem_type, real if own.dtype in REALS else own.dtype)
            if callable(custom) and (own.dtype, own.elements) != (dtype, Type(shape, own.dtype).elements):
                raise Unrunnable(f"the function for '{name}' gives {own}, not {dtype}{list(shape)}")
            results.append(Tensor(output, shape, dtype))
        return results

    def lower(self, node: Node) -> list[Value]:
        e, (name, custom) = node.builder, self.given[node.operator.op]
        given = [(at, node.input(at)) for at in range(len(node.operator.inputs)) if node.has(at)]
        operands = [e.reshape(node.value(at, dtype=_held(x).dtype), _held(x).shape) for at, x in given]
        declared = [Type(tensor.shape, tensor.dtype) for tensor in node.outputs]
        wanted = declared if callable(custom) else list(map(_held, node.outputs))
        call = lower_custom(e, custom, name, operands, wanted, [tensor.name for tensor in node.outputs])
        self.calls.append(CustomCall(call.kernel, call.operands, call.results, call.keys, tuple(declared)))
        return [
            e.host("convert", [value], [_held(x)], what=f"'{x.name}'")[0]
            if value.dtype in ("i64", "bool")
            else value
            for value, x in zip(call.results, node.outputs, strict=True)
        ]


def _held(tensor: Tensor) -> Type:
    if tensor.dtype not in HELD_AS or not tensor.elements:
        raise Unrunnable(f"tensor '{tensor.name}' is empty, or has the unsupported type {tensor.dtype}")
    return Type(tensor.shape or (1,), HELD_AS[tensor.dtype])
