"""Writes a float model in QDQ form."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tilewright.compiler.frontends.onnx.cutting import reads
from tilewright.compiler.frontends.onnx.qdq.groups import PRODUCTS
from tilewright.compiler.frontends.onnx.recurrence import GATES
from tilewright.isa.dtypes import Array
from tilewright.quantization.placement import Placement, Range

#: A bias keeps to this many steps, so that its sums have room in 32 bits.
_MOST_BIAS_STEPS = 2**30


@dataclass(frozen=True)
class Site:
    """A tensor's integers, and the `restored` floats that its readers get."""

    integers: str
    restored: str
    scale: float
    zero: Array


class Editor:
    """Makes a changed copy of a model, node by node, with names that it does not have yet."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model, self.nodes = model, list[onnx.NodeProto]()
        self.constants = {tensor.name: tensor for tensor in model.graph.initializer}
        #: The float constant that each dequantised one stands for.
        self.origins: dict[str, str] = {}
        self._taken = {
            *self.constants,
            *(n for node in model.graph.node for n in (*node.input, *node.output)),
        }

    def fresh(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def constant(self, hint: str, data: Array) -> str:
        name = self.fresh(hint)
        self.constants[name] = numpy_helper.from_array(np.asarray(data), name)
        return name

    def add(self, op: str, inputs: Sequence[str], output: str, **attributes: int) -> str:
        self.nodes.append(
            helper.make_node(op, inputs, [output], f"{output}_{op}", None, None, None, **attributes)
        )
        return output

    def dequantized(
        self, name: str, integers: Array, scale: Array, zero: Array | None, **attributes: int
    ) -> str:
        parts = {"quantized": integers, "scale": scale.astype(np.float32), "zero_point": zero}
        inputs = [self.constant(f"{name}_{part}", data) for part, data in parts.items() if data is not None]
        result = self.add("DequantizeLinear", inputs, self.fresh(f"{name}_dequantized"), **attributes)
        self.origins[result] = name
        return result

    def model(self) -> onnx.ModelProto:
        """Without the constants that nothing reads any more."""
        old = self._model.graph
        read = {*(name for node in self.nodes for name in reads(node)), *(info.name for info in old.output)}
        kept = [tensor for name, tensor in self.constants.items() if name in read]
        graph = helper.make_graph(self.nodes, old.name, old.input, old.output, kept)
        return helper.make_model(
            graph, opset_imports=self._model.opset_import, ir_version=self._model.ir_version
        )


def channel_axis(node: onnx.NodeProto, rank: int) -> int | None:
    """That of a product's weights along which its outputs lie."""
    if node.op_type == "Gemm":
        return 0 if any(a.name == "transB" and a.i for a in node.attribute) else 1
    return 0 if node.op_type == "Conv" else None if node.op_type == "MatMul" and rank != 2 else 1


class Writer(Editor):
    """`wide` names the tensors and weights of 16 bits. `sites` has each quantised run-time tensor's."""

    def __init__(
        self, model: onnx.ModelProto, placement: Placement, ranges: Mapping[str, Range], wide: Collection[str]
    ) -> None:
        super().__init__(model)
        self._placement, self._ranges, self._wide = placement, ranges, wide
        self._outputs = {info.name for info in model.graph.output}
        self._biases: dict[str, str] = {}
        self.sites: dict[str, Site] = {}
        for info in (info for info in model.graph.input if info.name in placement.scales):
            self._store(info.name, info.name)
        for at, original in enumerate(model.graph.node):
            self._rewrite(at, original)

    def _rewrite(self, at: int, original: onnx.NodeProto) -> None:
        node = onnx.NodeProto()
        node.CopyFrom(original)
        node.input[:] = [self.sites[name].restored if name in self.sites else name for name in node.input]
        for index in self._placement.operands.get(at, ()):
            if (name := original.input[index]) in self.constants:
                is_weight = index > 0 and node.op_type in (*PRODUCTS, *GATES)
                node.input[index] = self._weights(at, node, name) if is_weight else self._operand(name, node)
        if at in self._placement.biases.values():
            node.input[:] = [self._biases.get(name, name) for name in node.input]
        stored = [name for name in original.output if name in self._placement.scales]
        # An output's name passes to its last conversion.
        node.output[:] = [
            self.fresh(f"{n}_float") if n in stored and n in self._outputs else n for n in node.output
        ]
        self.nodes.append(node)
        for name, made in zip(original.output, node.output, strict=True):
            if name in stored:
                self._store(name, made)

    def _encoding(self, name: str, is_wide: bool) -> tuple[float, Array]:
        if step := self._placement.masks.get(name):
            return float(np.float32(step)), np.array(127, np.int8)
        data = numpy_helper.to_array(self.constants[name]) if name in self.constants else self._ranges[name]
        low, high, limits = (
            float(np.min(data, initial=0)),
            float(np.max(data, initial=0)),
            np.iinfo("i2" if is_wide else "i1"),
        )
        # A tensor that is always zero may have any scale, and a fine one leaves its neighbours theirs.
        scale = float(
            np.float32(max((high - low) / (limits.max - limits.min), 2.0**-40) if high > low else 2.0**-16)
        )
        return scale, np.array(np.clip(round(limits.min - low / scale), limits.min, limits.max), limits.dtype)

    def _store(self, name: str, made: str) -> None:
        source = self._placement.scales[name]
        scale, zero = self._encoding(source, source in self._wide)
        given = [
            self.constant(f"{name}_scale", np.array(scale, np.float32)),
            self.constant(f"{name}_zero_point", zero),
        ]
        integers = self.add("QuantizeLinear", [made, *given], self.fresh(f"{name}_quantized"))
        restored = name if made != name else self.fresh(f"{name}_dequantized")
        self.sites[name] = Site(
            integers, self.add("DequantizeLinear", [integers, *given], restored), scale, zero
        )

    def _operand(self, name: str, node: onnx.NodeProto) -> str:
        scale, zero = self._encoding(name, name in self._wide or node.output[0] in self._wide)
        steps, limits = (
            np.rint(numpy_helper.to_array(self.constants[name]) / scale) + zero,
            np.iinfo(zero.dtype),
        )
        return self.dequantized(
            name, steps.clip(limits.min, limits.max).astype(zero.dtype), np.array(scale), zero
        )

    def _weights(self, at: int, node: onnx.NodeProto, name: str) -> str:
        """Symmetric, by output channel. The product's bias becomes int32 in the steps of its sums."""
        real, dtype = (
            numpy_helper.to_array(self.constants[name]),
            np.dtype("i2" if name in self._wide else "i1"),
        )
        axis = channel_axis(node, real.ndim)
        others = tuple(each for each in range(real.ndim) if each != axis)
        scale = np.abs(real).max(axis=others, keepdims=True, initial=2.0**-40) / np.iinfo(dtype).max
        bias, x = self._bias_of(at, node), self.sites.get(self._model.graph.node[at].input[0])
        values = numpy_helper.to_array(self.constants[bias]) if bias else np.zeros(0)
        if x and values.shape == (scale.size,) and dtype.itemsize == x.zero.itemsize == 1:
            least = np.abs(values).reshape(scale.shape) / x.scale / _MOST_BIAS_STEPS
            scale = np.maximum(scale, least).astype(np.float32)
            steps = np.maximum(scale.reshape(-1) * np.float32(x.scale), np.finfo(np.float32).tiny)
            self._biases[bias] = self.dequantized(
                bias, np.rint(values / steps).astype(np.int32), steps, None, axis=0
            )
            node.input[2:] = [self._biases[bias] for _ in node.input[2:]]
        else:
            self._biases.pop(bias, None)
        shape = () if axis is None else (scale.size,)
        integers, attributes = np.rint(real / scale).astype(dtype), {} if axis is None else {"axis": axis}
        return self.dequantized(name, integers, scale.reshape(shape), np.zeros(shape, dtype), **attributes)

    def _bias_of(self, at: int, node: onnx.NodeProto) -> str:
        added = self._placement.biases.get(at)
        is_scaled = any(a.name in ("alpha", "beta") and a.f != 1 for a in node.attribute)
        names = node.input[2:3] if added is None else self._model.graph.node[added].input
        found = (
            name for name in names if name in self.constants and node.op_type in PRODUCTS and not is_scaled
        )
        return next(found, "")


def with_integer_edges(model: onnx.ModelProto, sites: Mapping[str, Site]) -> None:
    """The quantised inputs and outputs become their integers, under the same names."""
    graph, renamed = model.graph, dict[str, str]()
    for info in (info for info in (*graph.input, *graph.output) if info.name in sites):
        site = sites[info.name]
        info.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(site.zero.dtype)
        renamed |= {site.integers: info.name, info.name: f"{info.name}_restored"}
    inputs = {info.name for info in graph.input}
    kept = [
        node
        for node in graph.node
        if not (node.op_type == "QuantizeLinear" and node.input[0] in inputs & sites.keys())
    ]
    for node in kept:
        for names in (node.input, node.output):
            names[:] = [renamed.get(name, name) for name in names]
    graph.ClearField("node")
    graph.node.extend(kept)
