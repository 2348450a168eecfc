"""An ONNX model that grows by random layers: of floats, or quantised as pairs of Q and DQ nodes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from tilewright.isa.dtypes import DTYPES, Array
from tilewright.verification.fuzz.networks.draw import KERNELS, MACS_PER_ELEMENT, Draw

_OPSET, _IR_VERSION = 21, 10
_MOST_RMS = 30
_QUANTIZED_FUNCTIONS = ("Relu", "Sigmoid", "Tanh", "LeakyRelu", "HardSwish")
_FLOAT_FUNCTIONS = (*_QUANTIZED_FUNCTIONS, "Gelu", "Erf", "Elu", "Neg", "Abs", "Softplus", "Softmax")


@dataclass(frozen=True)
class _Value:
    name: str
    shape: tuple[int, ...]
    rms: float
    #: The names of its scale and zero point, if it is quantised.
    steps: tuple[str, ...] = ()


class OnnxGraph:
    """`dtype` is that of its activations. `shape` has its channels last, and the model has them second."""

    def __init__(self, dtype: str, shape: Sequence[int], seed: int, room: int, widest: int) -> None:
        self._dtype, self._room, self._widest = dtype, room, widest
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._rng = np.random.default_rng(seed)
        self._input = _Value("x", _channels_second(shape), 0.6)
        self._values = [self._stored(self._input)]
        self._steps: dict[str, Callable[[_Value, Draw], _Value | None]] = {
            "convolution": self._convolution,
            "matmul": self._matmul,
            "pool": self._pool,
            "arithmetic": self._arithmetic,
            "function": self._function,
            "join": self._join,
            "move": self._move,
        }
        self.kinds = [*self._steps, "convolution", "convolution"]
        if dtype == "f32":
            self._steps |= {"normalisation": self._normalisation, "reduction": self._reduction}
            self.kinds += ["normalisation", "reduction"]

    def shape(self, value: int) -> tuple[int, ...]:
        shape = self._values[value].shape
        return (shape[0], *shape[2:], shape[1]) if len(shape) == 4 else shape

    def add(self, kind: str, source: int, seed: int) -> bool:
        nodes, constants = len(self._nodes), len(self._constants)
        self._rng = np.random.default_rng([seed, 1])
        y = self._steps[kind](self._values[source], Draw([seed, 0], self._room, self._widest))
        if y is None or min(y.shape) < 1 or math.prod(y.shape) > self._room or y.rms > _MOST_RMS:
            del self._nodes[nodes:], self._constants[constants:]
            return False
        self._values.append(self._stored(y))
        return True

    def content(self) -> bytes:
        read = {name for node in self._nodes for name in node.input}
        ends = [value for value in reversed(self._values) if value.name not in read]
        inputs, outputs = (
            [helper.make_tensor_value_info(value.name, TensorProto.FLOAT, value.shape) for value in values]
            for values in ([self._input], ends)
        )
        graph = helper.make_graph(self._nodes, "random", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION).SerializeToString()

    def _node(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op}{len(self._nodes)}"
        self._nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def _constant(self, data: Any) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(data), f"c{len(self._constants)}"))
        return self._constants[-1].name

    def _stored(self, y: _Value) -> _Value:
        if self._dtype == "f32":
            return y
        zero = np.array(self._rng.integers(-30, 30) + 128 * (self._dtype == "u8"), DTYPES[self._dtype])
        scale = np.float32(y.rms * self._rng.uniform(5, 8) / 255)
        steps = y.steps or (self._constant(scale), self._constant(zero))
        name = self._node("DequantizeLinear", self._node("QuantizeLinear", y.name, *steps), *steps)
        return _Value(name, y.shape, y.rms, steps)

    def _weights(self, shape: Sequence[int], rms: float) -> str:
        data: Array = self._rng.normal(0, rms, shape).astype(np.float32)
        if self._dtype == "f32":
            return self._constant(data)
        scale = np.abs(data).max() / np.float32(127)
        parts = np.round(data / scale).astype(np.int8), scale, np.int8(0)
        return self._node("DequantizeLinear", *map(self._constant, parts))

    def _window(self, x: _Value, draw: Draw, dilations: Sequence[int]) -> tuple[dict[str, Any], list[int]]:
        kernel, strides = draw.pair(KERNELS), draw.pair((1, 1, 2, 3))
        pads = [draw.number(0, size // 2) for size in kernel * 2]
        sizes = [
            (x.shape[2 + i] + pads[i] + pads[2 + i] - (kernel[i] - 1) * dilations[i] - 1) // strides[i] + 1
            for i in range(2)
        ]
        return {"kernel_shape": kernel, "strides": strides, "pads": pads}, sizes

    def _convolution(self, x: _Value, draw: Draw) -> _Value | None:
        if len(x.shape) != 4:
            return None
        dilations, groups = draw.pair((1, 1, 1, 2)), draw.choice((1, 1, x.shape[1]))
        window, sizes = self._window(x, draw, dilations)
        w = (draw.channels() if groups == 1 else groups, x.shape[1] // groups, *window["kernel_shape"])
        if x.shape[0] * math.prod(sizes) * math.prod(w) > self._room * MACS_PER_ELEMENT:
            return None
        bias = [self._weights(w[:1], x.rms / 2)] if self._dtype == "f32" and draw.chance() else []
        weights = self._weights(w, math.prod(w[1:]) ** -0.5)
        name = self._node("Conv", x.name, weights, *bias, dilations=dilations, group=groups, **window)
        return _Value(name, (x.shape[0], w[0], *sizes), x.rms)

    def _matmul(self, x: _Value, draw: Draw) -> _Value:
        depth, columns = x.shape[-1], draw.channels()
        name = self._node("MatMul", x.name, self._weights((depth, columns), depth**-0.5))
        return _Value(name, (*x.shape[:-1], columns), x.rms)

    def _pool(self, x: _Value, draw: Draw) -> _Value | None:
        if len(x.shape) != 4:
            return None
        window, sizes = self._window(x, draw, (1, 1))
        if draw.chance():
            return _Value(self._node("MaxPool", x.name, **window), (*x.shape[:2], *sizes), x.rms, x.steps)
        name = self._node("AveragePool", x.name, count_include_pad=draw.number(0, 1), **window)
        return _Value(name, (*x.shape[:2], *sizes), x.rms)

    def _arithmetic(self, x: _Value, draw: Draw) -> _Value:
        op = draw.choice(("Add", "Add", "Sub", "Mul"))
        other = draw.choice([value for value in self._values if value.shape == x.shape])
        if self._dtype == "f32" and draw.chance(0.3):
            other = _Value(self._weights([draw.choice((1, size)) for size in x.shape], 1), (), 1)
        rms = 1.7 * x.rms * other.rms if op == "Mul" else x.rms + other.rms
        return _Value(self._node(op, x.name, other.name), x.shape, rms)

    def _function(self, x: _Value, draw: Draw) -> _Value:
        op = draw.choice(_FLOAT_FUNCTIONS if self._dtype == "f32" else _QUANTIZED_FUNCTIONS)
        return _Value(self._node(op, x.name), x.shape, max(x.rms, 0.5))

    def _join(self, x: _Value, draw: Draw) -> _Value:
        axis = draw.number(0, len(x.shape) - 1)
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        peers = [y for y in self._values if len(y.shape) == len(x.shape)]
        other = draw.choice([y for y in peers if (y.shape[:axis], y.shape[axis + 1 :]) == (before, after)])
        shape = (*before, x.shape[axis] + other.shape[axis], *after)
        return _Value(self._node("Concat", x.name, other.name, axis=axis), shape, max(x.rms, other.rms))

    def _move(self, x: _Value, draw: Draw) -> _Value:
        axis, probe = draw.number(0, len(x.shape) - 1), np.empty(x.shape, bool)
        match draw.number(0, 2):
            case 0:
                order = draw.rng.permutation(len(x.shape)).tolist()
                name, shape = self._node("Transpose", x.name, perm=order), probe.transpose(order).shape
            case 1:
                name = self._node("Flatten", x.name, axis=axis)
                shape = probe.reshape(math.prod(x.shape[:axis]), -1).shape
            case _:
                start, step = draw.number(0, x.shape[axis] // 2), draw.number(1, 2)
                bounds = [self._constant([number]) for number in (start, x.shape[axis], axis, step)]
                name = self._node("Slice", x.name, *bounds)
                shape = probe.take(range(start, x.shape[axis], step), axis).shape
        return _Value(name, shape, x.rms, x.steps)

    def _normalisation(self, x: _Value, draw: Draw) -> _Value:
        # A row of near-equal values would magnify the rounding of its input without a large epsilon.
        affine = [self._weights(x.shape[-1:], 1) for _ in range(draw.number(1, 2))]
        return _Value(self._node("LayerNormalization", x.name, *affine, epsilon=0.1), x.shape, 1.5)

    def _reduction(self, x: _Value, draw: Draw) -> _Value:
        op, axis = draw.choice(("ReduceMean", "ReduceMax", "ReduceMin")), draw.number(0, len(x.shape) - 1)
        shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        return _Value(self._node(op, x.name, self._constant([axis])), shape, x.rms)


def random_input(shape: Sequence[int], seed: int) -> Array:
    return np.random.default_rng(seed).uniform(-1, 1, _channels_second(shape)).astype(np.float32)


def _channels_second(shape: Sequence[int]) -> tuple[int, ...]:
    return (shape[0], shape[3], *shape[1:3]) if len(shape) == 4 else tuple(shape)
