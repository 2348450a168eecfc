"""Works out every tensor's shape and type, and the value of all that does not depend on the inputs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from tilewright.compiler.frontends.edits import WAYS_ROUND
from tilewright.compiler.frontends.groups.graph import Graph, Operator, Tensor
from tilewright.compiler.frontends.onnx import control_flow, registry, standard
from tilewright.compiler.frontends.onnx.custom import CustomOperators
from tilewright.compiler.frontends.onnx.dimensions import Shapes, bind_inputs
from tilewright.compiler.frontends.onnx.expanding import EXPANDED, expansion
from tilewright.compiler.frontends.onnx.folding_budget import Allowance
from tilewright.compiler.frontends.onnx.initializers import check_size
from tilewright.compiler.frontends.onnx.opsets import NATIVE_OPSET, is_outdated, upgraded
from tilewright.compiler.frontends.onnx.reader import constants_of, fed_inputs, operator_of, opset_of
from tilewright.compiler.frontends.onnx.sampling import Sampling
from tilewright.compiler.frontends.onnx.types import numpy_type, tensor_of
from tilewright.compiler.refusals import Malformed, Unrunnable

_REFUSED = {
    "sequences of tensors are not supported": "SequenceMap",
    "random results cannot be verified": """RandomNormal RandomNormalLike RandomUniform RandomUniformLike
        Multinomial Bernoulli""",
}
_REASONS = {name: reason for reason, names in _REFUSED.items() for name in names.split()}
_CONSTANT_TYPES = {"value_float": "f32", "value_floats": "f32", "value_int": "i64", "value_ints": "i64"}


def build_graph(
    model: onnx.ModelProto,
    folder: Path,
    custom: CustomOperators,
    dims: Mapping[str, int] | None = None,
    shapes: Shapes | None = None,
) -> Graph:
    """A `DequantizeLinear` of constants stays an operator, so that a rewrite can see its integers."""
    opset = opset_of(model)
    folding = _Folding(folder, max(opset, NATIVE_OPSET), Allowance(model, folder), custom)
    inputs = bind_inputs(fed_inputs(model), dims or {}, shapes)
    folding.define(inputs)
    folding.add_graph(model.graph, opset)
    outputs = folding.outputs_of(model.graph)
    if (empty := [t.name for t in inputs if not t.elements]) and not any(
        folding.tensors[n].elements for n in outputs
    ):
        raise Unrunnable(f"input '{empty[0]}' has a size of 0, which leaves every output empty")
    names = tuple(tensor.name for tensor in inputs)
    return Graph(folding.tensors, tuple(folding.operators), names, outputs, folding.opset).pruned()


class _Folding:
    def __init__(self, folder: Path, opset: int, allowance: Allowance, custom: CustomOperators) -> None:
        self.folder, self.opset, self.allowance, self.custom = folder, opset, allowance, custom
        self.tensors: dict[str, Tensor] = {}
        self.operators: list[Operator] = []

    def define(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors:
            if tensor.name in self.tensors:
                raise Malformed(f"tensor '{tensor.name}' has more than one source")
            self.tensors[tensor.name] = tensor

    def outputs_of(self, graph: onnx.GraphProto) -> tuple[str, ...]:
        for info in graph.output:
            if info.name not in self.tensors:
                raise Malformed(f"nothing gives its output '{info.name}'")
        return tuple(info.name for info in graph.output)

    def add_graph(self, graph: onnx.GraphProto, opset: int) -> None:
        operators = [operator_of(node, self.folder, self.allowance) for node in graph.node]
        if problems := [f"{op}: {problem}" for op in operators if (problem := self._problem(op, opset))]:
            more = [f"and {len(problems) - 20} more"] if len(problems) > 20 else []
            raise Unrunnable("cannot be compiled:\n  " + "\n  ".join([*problems[:20], *more, WAYS_ROUND]))
        self.define(constants_of(graph, self.folder, self.allowance))
        for operator in operators:
            try:
                self._add(operator, opset)
            except (Malformed, Unrunnable) as error:
                # An operator that was converted has already said its name.
                raise type(error)(f"{operator}: {str(error).removeprefix(f'{operator}: ')}") from error

    def _problem(self, operator: Operator, opset: int) -> str:
        schema, lowering = standard.schema_of(operator.op, opset), registry.lowerings().get(operator.op)
        if operator.op in self.custom.given:
            return ""
        if operator.op in _REASONS:
            return _REASONS[operator.op]
        if schema:
            known = set(schema.attributes)
        elif lowering and lowering.infer:
            known = set(lowering.attributes)
        else:
            where, reads = (
                f" in opset {opset}" * ("." not in operator.op),
                list(filter(None, operator.inputs)),
            )
            return (
                f"the operator '{operator.op}' is unknown{where}"
                + f"; it reads {', '.join(map(repr, reads))}" * bool(reads)
            )
        unknown = sorted(operator.attributes.keys() - known)
        return f"the attribute {', '.join(map(repr, unknown))} is unknown" if unknown else ""

    def _add(self, operator: Operator, opset: int) -> None:
        for name in filter(None, operator.inputs):
            if name not in self.tensors:
                raise Malformed(f"it reads tensor '{name}', which nothing before it gives")
        if not any(operator.outputs):
            raise Malformed("it has no outputs")
        inputs = [self.tensors[name] for name in operator.inputs if name]
        if operator.op == "If":
            return self._choose(operator, inputs, opset)
        if operator.op in ("Loop", "Scan"):
            if operator.op == "Scan" and opset < 9:
                raise Unrunnable("its form of opset 8 is not supported; export the model again")
            make = control_flow.loop if operator.op == "Loop" else control_flow.scan
            return self._add_made(*make(operator, self.tensors, partial(self._inner, opset)))
        if operator.op in self.custom.given:
            return self._add_made(operator, self.custom.infer(operator, inputs))
        if operator.op != "Constant" and is_outdated(operator.op, opset):
            return self.add_graph(upgraded(operator, inputs, opset), self.opset)
        if operator.op in EXPANDED:
            standard.infer(operator, inputs, self.opset)
            given = [self.tensors[name] if name else None for name in operator.inputs]
            return self.add_graph(expansion(operator, given, self.opset), self.opset)
        results = [self._constant(operator)] if operator.op == "Constant" else self._results(operator, inputs)
        self.define(results)
        if any(result.data is None for result in results):
            self.operators.append(operator)

    def _results(self, operator: Operator, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        is_standard = standard.schema_of(operator.op, self.opset) is not None
        inferred = standard.infer(operator, inputs, self.opset) if is_standard else self._infer(operator)
        results = [tensor for tensor in inferred if tensor]
        for tensor in results:
            check_size(tensor.name, tensor.shape)
        if operator.op == "Resize" and results and inputs[0].elements:
            results = [replace(results[0], shape=Sampling(operator, self.tensors, self.opset).result_shape())]
        if operator.op in ("Shape", "Size"):
            sizes = inputs[0].shape[operator.attributes.get("start") : operator.attributes.get("end")]
            data = np.array(sizes if operator.op == "Shape" else inputs[0].elements, np.int64)
            return [tensor_of(operator.outputs[0], data)]
        if operator.op == "CastLike" and inputs[0].data is not None:
            self.allowance.fold(replace(operator, op="Cast"), inputs[:1], results)
            with np.errstate(all="ignore"):
                return [tensor_of(operator.outputs[0], inputs[0].data.astype(numpy_type(inputs[1].dtype)))]
        if is_standard and operator.op != "DequantizeLinear" and all(t.data is not None for t in inputs):
            self.allowance.fold(operator, inputs, results)
            return standard.fold(operator, inputs, inferred, self.opset)
        if len(results) < len(inferred):
            raise Unrunnable("its result is no tensor, or has a shape that depends on run-time values")
        return [t if t.elements else replace(t, data=np.zeros(t.shape, numpy_type(t.dtype))) for t in results]

    def _infer(self, operator: Operator) -> list[Tensor | None]:
        infer = registry.lowerings()[operator.op].infer
        assert infer is not None
        try:
            types = infer(operator, [self.tensors[name] if name else None for name in operator.inputs])
            return [Tensor(name, tuple(s), t) for name, (s, t) in zip(operator.outputs, types, strict=True)]
        except (ValueError, IndexError, AttributeError, TypeError) as error:
            raise Malformed(f"its inputs, outputs or attributes do not fit it: {error}") from error

    def _constant(self, operator: Operator) -> Tensor:
        if len(operator.attributes) != 1:
            raise Malformed("it must have exactly one value")
        ((kind, value),) = operator.attributes.items()
        if not isinstance(value, np.ndarray):
            if kind not in _CONSTANT_TYPES or np.asarray(value).dtype.kind not in "if":
                raise Unrunnable(f"its {kind} is not a number, and only numbers are supported")
            value = np.array(value, numpy_type(_CONSTANT_TYPES[kind]))
        return tensor_of(operator.outputs[0], value)

    def _add_made(self, operator: Operator, results: Sequence[Tensor]) -> None:
        for tensor in results:
            check_size(tensor.name, tensor.shape)
        self.define(results)
        self.operators.append(operator)

    def _inner(self, opset: int, graph: onnx.GraphProto, like: Sequence[Tensor]) -> Graph:
        """Its own names hide those around it."""
        inner = _Folding(self.folder, self.opset, self.allowance, self.custom)
        inputs = tuple(info.name for info in graph.input)
        own = {
            *inputs,
            *(t.name for t in graph.initializer),
            *(n for node in graph.node for n in node.output),
        }
        around = {name: tensor for name, tensor in self.tensors.items() if name not in own}
        inner.tensors |= around
        inner.define(Tensor(name, x.shape, x.dtype) for name, x in zip(inputs, like, strict=True))
        inner.add_graph(graph, opset)
        made = Graph(
            inner.tensors, tuple(inner.operators), inputs, inner.outputs_of(graph), self.opset
        ).pruned()
        read = dict.fromkeys((*(name for op in made.operators for name in op.inputs), *made.outputs))
        taken = tuple(name for name in read if name in around and around[name].data is None)
        # Quantised weights stay behind their DequantizeLinear, where a rewrite can see them.
        weights = [op for op in self.operators if op.outputs[0] in taken and self._is_constant(op)]
        taken = tuple(name for name in taken if all(op.outputs[0] != name for op in weights))
        return replace(made, operators=(*weights, *made.operators), inputs=inputs + taken)

    def _is_constant(self, operator: Operator) -> bool:
        given = (self.tensors[name].data is not None for name in operator.inputs if name)
        return operator.op == "DequantizeLinear" and all(given)

    def _choose(self, operator: Operator, inputs: Sequence[Tensor], opset: int) -> None:
        """Exporters leave an `If` on a shape, which is constant by now, and branches for other shapes."""
        if len(inputs) != 1 or (inputs[0].dtype, inputs[0].elements) != ("bool", 1):
            raise Malformed("its condition is not one bool")
        names = {True: "then_branch", False: "else_branch"}
        protos = {
            holds: control_flow.graph_of(operator, n, 0, len(operator.outputs)) for holds, n in names.items()
        }
        if inputs[0].data is not None:
            return self._inline(operator, protos[bool(inputs[0].data.item())], opset)
        graphs, errors = {}, []
        for holds, proto in protos.items():
            try:
                graphs[holds] = self._inner(opset, proto, [])
            except Malformed as error:
                errors.append(error)
        if not errors:
            return self._add_made(*control_flow.conditional(operator, graphs[True], graphs[False]))
        if not graphs:
            raise errors[0]
        (holds,) = graphs
        problem = f"{operator} takes its {names[not holds]}, which does not fit these shapes"
        self._inline(operator, protos[holds], opset, {"holds": holds, "problem": problem})

    def _inline(
        self,
        operator: Operator,
        branch: onnx.GraphProto,
        opset: int,
        check: Mapping[str, object] | None = None,
    ) -> None:
        self.add_graph(branch, opset)
        for inner, name in zip(self.outputs_of(branch), operator.outputs, strict=True):
            if check and name and inner != name:
                passed = Operator(
                    control_flow.CHECKED, (inner, operator.inputs[0]), (name,), check, operator.name
                )
                self._add_made(passed, [replace(self.tensors[inner], name=name, data=None)])
            elif name and inner != name:
                self._add(Operator("Identity", (inner,), (name,)), self.opset)
