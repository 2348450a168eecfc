"""Lowers a checked model's operators one by one, and gathers what cannot run."""

import math
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from tilewright.compiler.frontends.custom import CustomCall, lower_custom, result_types
from tilewright.compiler.frontends.edits import WAYS_ROUND, Custom
from tilewright.compiler.frontends.host_macs import tflite_macs
from tilewright.compiler.frontends.tflite.dilation import dilated_operators
from tilewright.compiler.frontends.tflite.exact_floats import exact_float_lowering
from tilewright.compiler.frontends.tflite.fallback import as_declared, check_runnable, lower_to_host
from tilewright.compiler.frontends.tflite.float_chains import tabulated_operators
from tilewright.compiler.frontends.tflite.float_weights import widened
from tilewright.compiler.frontends.tflite.lowerings import LOWERINGS
from tilewright.compiler.frontends.tflite.model import ABSENT, Model, Operator, Tensor
from tilewright.compiler.frontends.tflite.node import Node
from tilewright.compiler.frontends.tflite.variables import DECLARATIONS
from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.floats.elementwise import cast
from tilewright.compiler.refusals import Malformed, NotExact, Unrunnable, require, supported
from tilewright.isa.binary.program import Layer, LayerOutput
from tilewright.isa.dtypes import DTYPES, FLOATS, item_bytes
from tilewright.isa.pto.ir import Function, Type, Value, tensor_info

_WIDEST_ELEMENT = 4


class Translator:
    def __init__(self, model: Model, builder: Emitter, allow_host: bool, ops: Mapping[str, Custom]) -> None:
        self._builder, self._allow_host, self._ops = builder, allow_host, ops
        self.calls: list[CustomCall] = []
        self._is_inner = False
        self._open(model)

    def _open(self, model: Model) -> None:
        self._model, self._tensors = model, list(map(widened, model.tensors))
        self._values: dict[int, Value] = {}
        self._problems: list[str] = []
        #: By position, what is lowered in an operator's place. None is a part of a later one.
        self._fused = tabulated_operators(model) | dilated_operators(model)

    def run(self) -> Function:
        model, e = self._model, self._builder
        for index in model.inputs:
            self._values[index] = e.input(model.tensors[index].shape, model.tensors[index].dtype)
        layers = [self._layer(at, operator) for at, operator in enumerate(model.operators)]
        self._check_edges()
        if self._problems:
            raise Unrunnable("cannot be compiled:\n  " + "\n  ".join([*self._problems, WAYS_ROUND]))
        return e.finish(
            [as_declared(e, value, model.tensors[at]) for at in model.outputs if (value := self._value(at))],
            layers=layers,
            input_labels=self._labels(model.inputs, "input"),
            output_labels=self._labels(model.outputs, "output"),
        )

    def _call(self, graph: Model, values: Sequence[Value]) -> list[Value]:
        """Lowers a graph into the layer at hand."""
        inner, e, subject = copy(self), self._builder, self._builder.subject
        inner._is_inner = True
        inner._open(graph)
        for index, value in zip(graph.inputs, values, strict=True):
            tensor = inner._tensors[index]
            fits = _holds(value, tensor) and value.type.elements == math.prod(tensor.shape)
            supported(
                fits,
                f"its graph's input '{tensor.name}' is not a fixed {value.dtype} {list(value.shape)}",
            )
            inner._values[index] = e.reshape(value, tensor.shape)
            data = e.data(inner._values[index])
            inner._tensors[index] = replace(tensor, data=data)
        e.count_macs(sum(inner._layer(at, operator).macs for at, operator in enumerate(graph.operators)))
        e.subject = subject
        if inner._problems:
            raise Unrunnable("in its graph, " + "; ".join(inner._problems))
        outputs = inner._node(Operator("", graph.outputs, ()))
        return [outputs.value(at) for at in range(len(graph.outputs))]

    def _node(self, operator: Operator) -> Node:
        return Node(
            operator,
            self._builder,
            [self._input(index) for index in operator.inputs],
            [self._value(index) for index in operator.inputs],
            [self._tensors[index] for index in operator.outputs],
            self._call,
            [self._tensors[index] for index in operator.intermediates],
        )

    def _check_edges(self) -> None:
        for role, indices in (("input", self._model.inputs), ("output", self._model.outputs)):
            for tensor in (self._tensors[index] for index in indices):
                if tensor.dtype not in DTYPES:
                    self._problems.append(f"{role} '{tensor.name}': the type {tensor.dtype} is not supported")
                elif tensor.encoding:
                    self._problems.append(f"{role} '{tensor.name}': it is {tensor.encoding}")
                elif role == "input" and any(
                    axis and tensor.shape[axis] == 1 for axis in tensor.dynamic_axes
                ):
                    self._problems.append(f"input '{tensor.name}': it has a dynamic shape; fix its sizes")

    def _layer(self, position: int, operator: Operator) -> Layer:
        if operator.name in DECLARATIONS and not (operator.outputs or operator.graphs):
            return Layer(f"layer{position}", operator.name)
        if group := self._fused.get(position, operator):
            return self._import_operator(position, group)
        name = self._tensors[operator.outputs[0]].name if operator.outputs else ""
        return Layer(name or f"layer{position}", f"{operator.name} (fused)")

    def _import_operator(self, position: int, operator: Operator) -> Layer:
        if not self._is_inner:
            self._builder.layer = position
        node = self._node(operator)
        outputs = node.outputs
        name = (outputs[0].name if outputs else "") or f"layer{position}"
        self._builder.subject = f"operator {position} ({operator.name}, '{name.partition(';')[0]}')"
        where = f"operator {position} ({operator.name}, '{name}')"
        try:
            results = self._lower(node)
        except Malformed as error:
            # After a refusal, shapes are the file's placeholders and may disagree for that reason alone.
            if not self._problems:
                raise Malformed(f"{where}: {error}") from error
            results = self._placeholders(node)
        except Unrunnable as error:
            self._problems.append(f"{where}: {error}")
            results = self._placeholders(node)
        visible = []
        for index, tensor, value in zip(operator.outputs, outputs, results, strict=True):
            data = self._builder.data(value)
            self._values[index] = value
            self._tensors[index] = replace(tensor, shape=value.shape, data=data)
            if data is None:
                info = tensor_info(value, tensor.name)
                visible.append(
                    LayerOutput(
                        replace(info, dtype="bool") if tensor.dtype == "bool" else info, value.name, index
                    )
                )
        return Layer(
            name, operator.custom_code or operator.name, node.macs + self._builder.take_macs(), tuple(visible)
        )

    def _lower(self, node: Node) -> Sequence[Value]:
        if node.operator.custom_code in self._ops:
            return self._lower_custom(node)
        if "parts" not in node.operator.options:
            check_runnable(node)
        start = len(self._builder.ops)
        try:
            return self._lower_to_primitives(node, start)
        except NotExact as reason:
            self._builder.take_back(start)
            results = self._lower_to_host(node, reason)
            if all(self._builder.data(result) is not None for result in results):
                node.macs = 0
                return results
            shapes = [tensor.shape if tensor else None for tensor in node.inputs]
            node.macs = tflite_macs(node.operator.name, shapes, results[0].shape, adj_x=node.option("adj_x"))
            if not self._allow_host:
                raise Unrunnable(f"{reason}, so it needs the host") from reason
            return results

    def _lower_to_host(self, node: Node, reason: NotExact) -> Sequence[Value]:
        return lower_to_host(node, reason)

    def _lower_custom(self, node: Node) -> Sequence[Value]:
        e, name = self._builder, node.operator.custom_code
        custom, operands = self._ops[name], self._custom_operands(node)
        if callable(custom) and not self._allow_host:
            raise Unrunnable(f"'{name}' is given as a function, so it needs the host")
        found = result_types(custom, name, [value.type for value in operands], e.machine)
        # A converter that does not know an operator may declare no shapes for its results.
        types = [
            Type(tensor.shape or (found[at].shape if at < len(found) else ()), tensor.dtype)
            for at, tensor in enumerate(node.outputs)
        ]
        if callable(custom) and found != types:
            given, wanted = (", ".join(map(str, each)) for each in (found, types))
            raise Unrunnable(f"the function for '{name}' gives {given}, not {wanted}")
        self.calls.append(call := lower_custom(e, custom, name, operands, types, node.operator.outputs))
        return [
            cast(e, e.reshape(value, kind.shape), kind.dtype)
            for value, kind in zip(call.results, types, strict=True)
        ]

    def _custom_operands(self, node: Node) -> list[Value]:
        """In their declared types and shapes."""
        e, given = self._builder, zip(node.inputs, node.values, strict=True)
        return [
            cast(e, value, tensor.dtype) if tensor.dtype in FLOATS else value
            for tensor, value in given
            if tensor and value
        ]

    def _apply_lowering(self, node: Node) -> Sequence[Value]:
        if self._builder.machine.arch.floats and (exact := exact_float_lowering(node)):
            return [exact(node)]
        supported(node.operator.name in LOWERINGS, "the accelerator has no such operator")
        lowered = LOWERINGS[node.operator.name](node)
        return [lowered] if isinstance(lowered, Value) else lowered

    def _lower_to_primitives(self, node: Node, start: int) -> Sequence[Value]:
        values = self._apply_lowering(node)
        results = [self._builder.reshape(v, shape) for v, shape in zip(values, node.shapes, strict=True)]
        for value, tensor in zip(results, node.outputs, strict=True):
            require(_holds(value, tensor), f"it gives {value.dtype}, not the declared {tensor.dtype}")
        for op in self._builder.ops[start:]:
            if op.name != "host":
                widest = max((item_bytes(value.dtype) for value in op.results), default=0)
                supported(
                    op.name in ("bitcast", "reshape") or widest <= _WIDEST_ELEMENT,
                    "its elements have 64 bits",
                )
            elif not self._allow_host:
                source = op.operands["x0"].dtype
                raise Unrunnable(f"converting {source} to {op.result.dtype} needs the host")
        return results

    def _placeholders(self, node: Node) -> list[Value]:
        """Stand-ins for the results of a refused operator, so that the later ones can be judged too."""
        shapes = node.shapes or [tensor.shape for tensor in node.outputs]
        return [self._builder.fresh("refused", s, t.dtype) for s, t in zip(shapes, node.outputs, strict=True)]

    def _input(self, index: int) -> Tensor | None:
        if index == ABSENT:
            return None
        tensor = self._tensors[index]
        if 0 in tensor.shape and tensor.dtype in DTYPES:
            return replace(tensor, data=np.zeros(tensor.shape, DTYPES[tensor.dtype]))
        return tensor

    def _value(self, index: int) -> Value | None:
        """None for what PTO has no value for: an absent input, or an empty or packed constant."""
        if index != ABSENT and index not in self._values:
            tensor = self._tensors[index]
            if tensor.data is not None and tensor.dtype in DTYPES and not tensor.encoding:
                self._values[index] = self._builder.constant(tensor.data)
        return self._values.get(index)

    def _labels(self, indices: Sequence[int], role: str) -> list[str]:
        """The tensors' names, made distinct so that they can be the keys of an `.npz` file."""
        labels: dict[str, None] = {}
        for position, index in enumerate(indices):
            label = self._tensors[index].name or f"{role}{position}"
            while label in labels:
                label += f"_{position}"
            labels[label] = None
        return list(labels)


def _holds(value: Value, tensor: Tensor) -> bool:
    types = {value.dtype, tensor.dtype}
    return len(types) == 1 or types <= set(FLOATS) or (value.dtype, tensor.dtype) == ("u8", "bool")
