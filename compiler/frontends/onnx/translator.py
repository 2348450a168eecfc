"""Rewrites a graph, lowers its operators one by one, and gathers what cannot run."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

from tilewright.compiler.frontends.edits import WAYS_ROUND
from tilewright.compiler.frontends.groups.graph import REALS, Graph, Operator, Tensor
from tilewright.compiler.frontends.host_macs import onnx_macs
from tilewright.compiler.frontends.onnx import registry, standard
from tilewright.compiler.frontends.onnx.axis_order import Held
from tilewright.compiler.frontends.onnx.custom import CustomOperators
from tilewright.compiler.frontends.onnx.fallback import lower_to_host
from tilewright.compiler.frontends.onnx.masks import saturate_masks
from tilewright.compiler.frontends.onnx.node import Node, Target
from tilewright.compiler.frontends.onnx.simplifying import drop_identities
from tilewright.compiler.frontends.onnx.types import HELD_AS
from tilewright.compiler.library.emitter import Emitter, NeedsHost
from tilewright.compiler.library.quantized import layout
from tilewright.compiler.refusals import Malformed, NotExact, Unrunnable, supported
from tilewright.isa.binary.program import Layer, LayerOutput
from tilewright.isa.pto.ir import Function, Op, Type, Value, tensor_info, walk
from tilewright.isa.pto.operations import MEMORY, MOVES

_NO_ARITHMETIC = (*MOVES, *MEMORY, "reshape", "host")
_MOST_PROBLEMS = 20


class _NoFloats(Exception):
    """A float model meets a machine without floats."""


class Translator:
    def __init__(self, graph: Graph, target: Target, custom: CustomOperators, allow_host: bool) -> None:
        self._target, self._custom, self._allow_host = target, custom, allow_host
        self.builder = Emitter(target.machine, target.options)
        self._quantized = self._is_inner = False
        self._open(graph)

    def _open(self, graph: Graph) -> None:
        graph = drop_identities(graph)
        graph, notes = saturate_masks(graph) if self._target.dtype == "f16" else (graph, [])
        self.builder.notes |= dict.fromkeys(notes)
        #: Before the rewrites.
        self.original = graph
        self._quantized |= any("Linear" in op.op or "Integer" in op.op for op in graph.operators)
        for rewrite in registry.rewrites():
            graph = rewrite.apply(graph, self._target)
        self._tensors = dict(graph.tensors)
        self._graph = replace(graph, tensors=self._tensors)
        self._forms: dict[str, list[Held]] = {}
        self._layers: list[Layer] = []
        self._problems: list[str] = []

    def run(self) -> Function:
        graph = self._graph
        for name in graph.inputs:
            self._take_input(graph.tensors[name])
        for operator in graph.operators:
            self._import(operator)
        if self._problems:
            raise Unrunnable(
                "cannot be compiled:\n  " + "\n  ".join([*self._problems[:_MOST_PROBLEMS], WAYS_ROUND])
            )
        if not self._layers:
            self._layers.append(Layer(graph.outputs[0], "Identity"))
        names = list(dict.fromkeys(graph.outputs))
        # All work for the accelerator comes before the host widens any output.
        held = [self._declared_form(graph.tensors[name]) for name in names]
        outputs = [self._widened(graph.tensors[name], x) for name, x in zip(names, held, strict=True)]
        # The integer form of a recurrent layer is about as exact as 16-bit floats.
        rounds = any("hidden_scale" in operator.attributes for operator in graph.operators)
        narrowed = self._target.dtype if rounds or any(map(_computes_floats, walk(self.builder.ops))) else ""
        layers = [replace(layer, narrowed=narrowed) for layer in self._layers]
        return self.builder.finish(outputs, layers=layers, input_labels=graph.inputs, output_labels=names)

    def _call(self, graph: Graph, values: Sequence[Value]) -> list[Value]:
        """Lowers a graph into the layer at hand. Its results are in their declared types."""
        inner, e, subject = copy(self), self.builder, self.builder.subject
        inner._is_inner = True
        inner._open(graph)
        for name, value in zip(graph.inputs, values, strict=False):
            shape = graph.tensors[name].shape
            inner._forms[name] = [Held(e.reshape(value, shape or (1,)), tuple(range(len(shape))))]
        # What it makes of a tensor from around it does not outlast it.
        inner._forms |= {name: list(self._forms[name]) for name in graph.inputs[len(values) :]}
        for operator in inner._graph.operators:
            inner._import(operator)
        if inner._problems:
            raise Unrunnable("in its graph, " + "; ".join(inner._problems))
        results = inner._node(Operator("Identity", graph.outputs, graph.outputs))
        e.subject = subject
        e.count_macs(sum(layer.macs for layer in inner._layers))
        return [results.value(at, dtype=HELD_AS.get(x.dtype, "")) for at, x in enumerate(results.outputs)]

    def _node(self, operator: Operator) -> Node:
        self.builder.subject = str(operator)
        return Node(operator, self._graph, self.builder, self._target.dtype, self._forms, call=self._call)

    def _take_input(self, tensor: Tensor) -> None:
        value = self.builder.input(tensor.shape, tensor.dtype)
        is_used = self.original.users(tensor.name) or tensor.name in self._graph.outputs
        if is_used and tensor.elements == 1 and tensor.dtype in ("i64", "bool"):
            value = self._narrowed_scalar(tensor, value)
        elif HELD_AS[tensor.dtype] != tensor.dtype and is_used and tensor.elements:
            value = self._convert(
                "Narrow", "input", tensor, value, Type(tensor.shape or (1,), HELD_AS[tensor.dtype])
            )
        self._forms[tensor.name] = [Held(value, tuple(range(tensor.rank)))]

    def _narrowed_scalar(self, tensor: Tensor, x: Value) -> Value:
        """A count or a flag is not worth a step on the host."""
        e = self.builder
        e.layer, e.subject = len(self._layers), f"input '{tensor.name}'"
        self._layers.append(Layer(tensor.name, "Narrow"))
        if tensor.dtype == "bool":
            return e.emit("bitcast", (1,), "u8", {"x": x})
        halves = e.emit("bitcast", (2,), "i32", {"x": x})
        low, high = (layout.select_along(e, halves, 0, range(at, at + 1)) for at in range(2))
        excess = e.as_scalar(e.elementwise("xor", e.elementwise("shr", low, 31), high))
        e.check(excess, 0, 0, f"{e.subject} does not fit the accelerator's 32 bits")
        return e.reshape(low, tensor.shape or (1,))

    def _convert(self, op: str, role: str, tensor: Tensor, x: Value, result: Type) -> Value:
        what = f"{role} '{tensor.name}'"
        if not self._allow_host:
            raise Unrunnable(f"--no-host is given, but the host converts {what}, which is {tensor.dtype}")
        self.builder.layer, self.builder.subject = len(self._layers), what
        self.builder.note("cast", f"from {x.dtype} to {result.dtype}, on the host")
        self._layers.append(Layer(tensor.name, op))
        return self.builder.host("convert", [x], [result], what=what)[0]

    def _declared_form(self, tensor: Tensor) -> Value | None:
        if tensor.dtype not in HELD_AS:
            raise Unrunnable(f"output '{tensor.name}' has the unsupported type {tensor.dtype}")
        if not tensor.elements:
            return None
        node = self._node(Operator("Identity", (tensor.name,), (tensor.name,)))
        self.builder.layer, self.builder.subject = len(self._layers) - 1, f"output '{tensor.name}'"
        try:
            value = node.value(0, dtype=HELD_AS[tensor.dtype])
        except NotExact as reason:
            raise Unrunnable(f"output '{tensor.name}': {reason}") from reason
        if tensor.dtype == "bool":
            value = self.builder.emit("bitcast", value.shape, "bool", {"x": value})
        return self.builder.reshape(value, tensor.shape)

    def _widened(self, tensor: Tensor, x: Value | None) -> Value:
        if x is None:
            self.builder.layer = len(self._layers)
            self._layers.append(Layer(tensor.name, "Empty"))
            return self.builder.host("empty", [], [Type(tensor.shape, tensor.dtype)])[0]
        if x.dtype == tensor.dtype:
            return x
        return self._convert("Widen", "output", tensor, x, Type(tensor.shape, tensor.dtype))

    def _import(self, operator: Operator) -> None:
        node = self._node(operator)
        if not self._is_inner:
            self.builder.layer = len(self._layers)
        try:
            results = self._lower(node)
        except Malformed as error:
            raise Malformed(f"{operator}: {error}") from error
        except _NoFloats:
            raise Unrunnable(
                f"{operator} computes in floating point, and the machine {self._target.machine.arch.name} "
                "has no floats\n  hint: use --arch g2f, or make an int8 model with `tilewright quantize`"
            ) from None
        except Unrunnable as error:
            self._problems.append(f"{operator}: {error}")
            results = [
                self.builder.fresh("refused", t.shape, HELD_AS.get(t.dtype, "f32")) for t in node.outputs
            ]
        if results is not None:
            outputs = [self._keep(node, *pair) for pair in zip(node.outputs, results, strict=True)]
            op = operator.op.rpartition(".")[2]
            self._layers.append(
                Layer(operator.label, op, node.macs + self.builder.take_macs(), tuple(filter(None, outputs)))
            )

    def _keep(self, node: Node, tensor: Tensor, result: registry.Result) -> LayerOutput | None:
        if not tensor.elements:
            return None
        order = result.order if isinstance(result, Held) else tuple(range(tensor.rank))
        value = result.value if isinstance(result, Held) else result
        assert value.type.elements == tensor.elements, (
            f"{node.operator} gives {value.shape} for {tensor.shape}"
        )
        value = self.builder.reshape(value, [tensor.shape[axis] for axis in order] or (1,))
        self._forms[tensor.name] = [Held(value, order)]
        if tensor.dtype in REALS and value.dtype != tensor.dtype:
            node.note("cast", f"'{tensor.name}' is stored as {value.dtype}, not {tensor.dtype}")
        if self.builder.data(value) is not None:
            return None
        moved = order if list(order) != sorted(order) else ()
        return LayerOutput(tensor_info(value, tensor.name), value.name, len(self._forms) - 1, moved)

    def _lower(self, node: Node) -> Sequence[registry.Result] | None:
        """None if the operator needs no layer of its own."""
        operator, e = node.operator, self.builder
        inputs = [self._tensors[name] for name in operator.inputs if name]
        is_standard = standard.schema_of(operator.op, node.opset) is not None
        if is_standard and all(tensor.data is not None for tensor in inputs):
            self._tensors |= {t.name: t for t in standard.fold(operator, inputs, node.outputs, node.opset)}
            return None
        for tensor in node.outputs:
            if tensor.dtype not in HELD_AS:
                raise Unrunnable(f"tensor '{tensor.name}' has the unsupported type {tensor.dtype}")
        if operator.op in self._custom.given:
            return self._lower_custom(node)
        count, notes = len(e.ops), dict(e.notes)
        forms = {t.name: list(self._forms[t.name]) for t in inputs if t.name in self._forms}
        try:
            return self._lower_to_primitives(node)
        except (NotExact, NeedsHost) as reason:
            e.take_back(count)
            e.notes = notes
            self._forms |= forms
            if operator.parts:
                self._import_parts(operator.parts)
                return None
            if not (e.machine.arch.floats or self._quantized) and any(t.dtype in REALS for t in inputs):
                raise _NoFloats from reason
            if not is_standard:
                raise Unrunnable(str(reason)) from reason
            if not self._allow_host:
                raise Unrunnable(f"{reason}, so it needs the host, and --no-host is given") from reason
            node.note("lowering", f"host, as {reason}")
            shapes = [self._tensors[name].shape if name else None for name in operator.inputs]
            equation = operator.attributes.get("equation", "")
            node.macs = onnx_macs(operator.op, shapes, node.outputs[0].shape, equation=equation)
            return lower_to_host(node)

    def _lower_custom(self, node: Node) -> Sequence[Value]:
        start = len(self.builder.ops)
        try:
            results = self._custom.lower(node)
        except (NotExact, NeedsHost) as reason:
            raise Unrunnable(str(reason)) from reason
        if not self._allow_host and any(op.name == "host" for op in self.builder.ops[start:]):
            raise Unrunnable("it needs the host, and --no-host is given")
        return results

    def _import_parts(self, parts: Sequence[Operator]) -> None:
        """With any operator that only the parts read, which the rewrite left dead."""
        for part in parts:
            for name in part.inputs:
                if not self._is_known(name) and (producer := self.original.producer(name)):
                    self._import_parts([producer])
            if not all(map(self._is_known, part.outputs)):
                self._import(part)

    def _is_known(self, name: str) -> bool:
        return not name or name in self._forms or self._tensors[name].data is not None

    def _lower_to_primitives(self, node: Node) -> Sequence[registry.Result]:
        lowering, start = registry.lowerings().get(node.operator.op), len(self.builder.ops)
        has_floats = self._target.machine.arch.floats
        if lowering is None:
            raise NotExact("the accelerator has no such operator")
        for name in node.operator.attributes:
            supported(name in lowering.attributes, f"the accelerator has no form of its attribute '{name}'")
        lowered = lowering.lower(node)
        if not has_floats and any(map(_computes_floats, walk(self.builder.ops[start:]))):
            if not self._quantized:
                raise _NoFloats
            raise NotExact("it computes in floating point, which needs a machine such as g2f")
        if not self._allow_host and any(op.name == "host" for op in self.builder.ops[start:]):
            raise Unrunnable("it needs the host, and --no-host is given")
        return [lowered] if isinstance(lowered, Value | Held) else lowered


def _computes_floats(op: Op) -> bool:
    values = (*op.operands.values(), *op.results)
    return op.name not in _NO_ARITHMETIC and any(value.dtype in REALS for value in values)
