"""RNN, GRU and LSTM. The input's products come first, for all steps; a hardware loop does the rest."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tilewright.compiler.frontends.groups.graph import Operator
from tilewright.compiler.frontends.onnx.axis_order import Held
from tilewright.compiler.frontends.onnx.lowerings import functions
from tilewright.compiler.frontends.onnx.node import Node
from tilewright.compiler.frontends.onnx.qdq.operands import encoding_at, group_of, real_constant, standing_for
from tilewright.compiler.frontends.onnx.recurrence import (
    FRACTION_BITS,
    GATES,
    UNIT,
    Activation,
    activations_of,
)
from tilewright.compiler.frontends.onnx.registry import Lowering
from tilewright.compiler.library import integers
from tilewright.compiler.library.floats import activations, products
from tilewright.compiler.library.floats.elementwise import apply, clamp, constant, select
from tilewright.compiler.library.quantized import affine, layout, matrix, tables, wide_tables
from tilewright.compiler.library.quantized.affine_products import Weights, sums_in_units
from tilewright.compiler.library.quantized.scaling import rescale
from tilewright.compiler.library.recurrent import Cell, Function
from tilewright.compiler.library.sequences import Steps, as_rows, scan, split_gates
from tilewright.compiler.refusals import require
from tilewright.isa.dtypes import Array
from tilewright.isa.pto.ir import Value
from tilewright.isa.pto.scalars import Number

X, W, R, BIAS, LENGTHS, FIRST_H, FIRST_C, PEEPHOLES = range(8)
_ATTRIBUTES = "activation_alpha activation_beta activations clip direction hidden_size layout".split()
_OWN_ATTRIBUTES = {"RNN": (), "GRU": ("linear_before_reset",), "LSTM": ("input_forget",)}
_FORMULAS = {
    "LeakyRelu": functions.leaky_relu,
    "ThresholdedRelu": functions.thresholded_relu,
    "HardSigmoid": functions.hard_sigmoid,
    "Elu": functions.exponential_unit,
    "Softsign": functions.softsign,
    "Softplus": functions.softplus,
}
#: Each with the magnitude beyond which it is constant to 16 bits, as a power of two.
_TABULATED = {"Sigmoid": (tables.logistic, 4), "Tanh": (tables.tanh, 3)}


class _Floats:
    """States and gates are f32, and only the operands of products are narrowed."""

    def __init__(self, node: Node) -> None:
        self._node, self._e, self.dtype = node, node.builder, "f32"

    def add(self, a: Value, b: Value) -> Value:
        return apply(self._e, "fadd", a, b)

    def multiply(self, a: Value, b: Value) -> Value:
        return apply(self._e, "fmul", a, b)

    def complement(self, x: Value) -> Value:
        return apply(self._e, "fsub", 1.0, x)

    def clip(self, x: Value, limit: float) -> Value:
        return clamp(self._e, x, -limit, limit)

    def activation(self, activation: Activation) -> Function:
        e, (name, alpha, beta) = self._e, activation
        own = replace(self._node, operator=Operator(name, (), (), {"alpha": alpha, "beta": beta}))
        others: dict[str, Function] = {
            "Sigmoid": partial(activations.sigmoid, e),
            "Tanh": partial(apply, e, "ftanh"),
            "Relu": lambda x: clamp(e, x, 0.0, math.inf),
            "Affine": lambda x: apply(e, "fadd", apply(e, "fmul", x, alpha), beta),
            "ScaledTanh": lambda x: apply(e, "fmul", apply(e, "ftanh", apply(e, "fmul", x, beta)), alpha),
        }
        return others.get(name) or (lambda x: _FORMULAS[name](own, x, "f32"))

    def operand(self, index: int, order: Sequence[int] | None = None) -> Value:
        return self._node.value(index, order, "f32")

    def sequence(self) -> Value:
        return self._node.narrow(X)

    def product(self, index: int, direction: int, columns: range, bias: Value | None) -> Function:
        e, w = self._e, self._node.narrow(index, (0, 2, 1))
        w = layout.select(e, w, [range(direction, direction + 1), range(w.shape[1]), columns])
        return lambda x: products.matmul(e, self._node.cast(x, w.dtype, "its hidden state"), w, bias)


class _Fixed:
    """States and gates are i32 in steps of `UNIT`. The hidden state meets its weights in 16 bits."""

    def __init__(self, node: Node) -> None:
        self._node, self._e, self.dtype = node, node.builder, "i32"

    def add(self, a: Value, b: Value) -> Value:
        return self._e.elementwise("add", a, b)

    def multiply(self, a: Value, b: Value) -> Value:
        return rescale(self._e, a, b, FRACTION_BITS, "away")

    def complement(self, x: Value) -> Value:
        return self._line(x, -1, 1)

    def clip(self, x: Value, limit: float) -> Value:
        bound = min(round(limit / UNIT), 1 << 30)
        return rescale(self._e, x, 1, bounds=(-bound, bound))

    def activation(self, activation: Activation) -> Function:
        e, (name, alpha, beta) = self._e, activation
        if name == "Relu":
            return lambda x: e.elementwise("max", x, 0)
        if name == "HardSigmoid":
            return lambda x: rescale(e, self._line(x, alpha, beta), 1, bounds=(0, 1 << FRACTION_BITS))
        function, reach = _TABULATED[name]
        results = function(np.arange(-(1 << 15), 1 << 15) * 2.0 ** (reach - 15)).astype(np.float64) / UNIT
        table = wide_tables.Interpolation.within(results, 0, error=4)
        assert table is not None
        return lambda x: table.apply(
            e, rescale(e, x, 1, FRACTION_BITS + reach - 15, "away", dtype="i16"), "i32"
        )

    def operand(self, index: int, order: Sequence[int] | None = None) -> Value:
        node, order = self._node, order or range(self._node.input(index).rank)
        if node.input(index).data is not None:
            steps = np.rint(real_constant(node, index, "weights").transpose(order) / UNIT)
            return self._e.constant(steps.clip(-(1 << 29), 1 << 29).astype(np.int32))
        x = standing_for(node, index, node.value(index, order))
        return rescale(self._e, x.value, *affine.factor(x.scale / UNIT), "away", a_zero=x.zero)

    def sequence(self) -> Value:
        return self._node.value(X)

    def product(self, index: int, direction: int, columns: range, bias: Value | None) -> Function:
        e, node = self._e, self._node
        values, zeros, scales = self._weights(index, direction, columns)
        w, known = e.constant(values.T[None], "weights"), e.data(bias) if bias else None
        scale, zero = (node.attribute("hidden_scale"), 0) if index == R else _scale_and_zero(node)
        weights = Weights(w, w.shape[1], zeros, scales * scale, None if known is None else known * UNIT)

        def function(x: Value) -> Value:
            x = rescale(e, x, *affine.factor(UNIT / scale), "away", dtype="i16") if index == R else x
            return sums_in_units(e, partial(matrix.matmul, e), x, zero, weights, UNIT)

        return function

    def _weights(self, index: int, direction: int, rows: range) -> tuple[Array, Array, Array]:
        """With the zero point and the scale of each row. Floats become 16-bit integers."""
        data, encoding = self._node.constant(index, "weights"), group_of(self._node).encodings[index]
        if encoding and encoding.axis in (None, 1) and encoding.dtype != "i32":
            zeros, scales = (np.broadcast_to(x, data.shape[1])[rows] for x in (encoding.zero, encoding.scale))
            return data[direction][rows], zeros, scales
        real = real_constant(self._node, index, "weights")[direction][rows]
        scales = np.maximum(np.abs(real).max(axis=1), UNIT) / 32767
        return np.rint(real / scales[:, None]).astype(np.int16), np.zeros(len(rows), np.int64), scales

    def _line(self, x: Value, slope: float, offset: float) -> Value:
        return self._e.elementwise(
            "add", rescale(self._e, x, *affine.factor(slope), "away"), round(offset / UNIT)
        )


def _scale_and_zero(node: Node) -> tuple[float, int]:
    encoding = encoding_at(node, X).target
    return encoding.scale, encoding.zero


def recurrent(kind: str, node: Node) -> list[Held]:
    e, numbers = node.builder, (_Fixed if node.attribute("qdq") else _Floats)(node)
    by_direction, batch_first = activations_of(kind, node.operator.attributes), node.attribute("layout", 0)
    count, batch = node.input(X).shape[1::-1] if batch_first else node.input(X).shape[:2]
    width = _checked_width(node, GATES[kind], len(by_direction), batch)
    node.macs = count * batch * (node.input(W).elements + node.input(R).elements)
    lengths = _lengths(node, count)
    runs = []
    for direction, chosen in enumerate(by_direction):
        steps = Steps(
            count, batch, not batch_first, direction > 0 or node.attribute("direction") == "reverse"
        )
        firsts = [
            _of_direction(node, numbers.operand(at, (1, 0, 2) if batch_first else (0, 1, 2)), direction)
            if node.has(at)
            else constant(e, np.zeros((1, batch, width)), numbers.dtype)
            for at in (FIRST_H, FIRST_C)[: 1 + (kind == "LSTM")]
        ]
        from_input, step = _step(kind, node, numbers, direction, chosen)
        sequence = from_input(as_rows(e, numbers.sequence()))
        runs.append(_run(node, steps, sequence, firsts, step, lengths))
    # The directions lie one after the other, whatever the layout.
    orders = [(2, 0, 1, 3), (1, 0, 2), (1, 0, 2)] if batch_first else [(1, 0, 2, 3), (0, 1, 2), (0, 1, 2)]
    results = zip(node.operator.outputs, zip(*runs, strict=True), orders, strict=False)
    return [Held(layout.concatenate(e, parts, 0), order) for name, parts, order in results if name]


def _checked_width(node: Node, gates: int, directions: int, batch: int) -> int:
    width, depth = node.input(R).shape[-1], node.input(X).shape[-1]
    state = (batch, directions, width) if node.attribute("layout") else (directions, batch, width)
    rows = gates * width
    shapes = [(directions, rows, depth), (directions, rows, width), (directions, 2 * rows), (batch,)]
    for index, shape in enumerate([*shapes, state, state, (directions, 3 * width)], W):
        if node.has(index) and node.input(index).shape != shape:
            require(False, f"input {index} is {list(node.input(index).shape)}, not {list(shape)}")
    require(node.attribute("hidden_size", width) == width, "its hidden_size is not that of its weights")
    return width


def _of_direction(node: Node, x: Value, direction: int) -> Value:
    return layout.select_along(node.builder, x, 0, range(direction, direction + 1))


def _lengths(node: Node, count: int) -> Value | None:
    """As 1 x batch x 1, unless every sequence is whole."""
    e, known = node.builder, node.input(LENGTHS).data if node.has(LENGTHS) else np.array(count)
    if known is not None and (known == count).all():
        return None
    lengths, problem = e.reshape(node.value(LENGTHS), (1, node.input(LENGTHS).elements, 1)), "sequence length"
    require(
        known is None or 0 <= known.min() <= known.max() <= count, f"a {problem} is not from 0 to {count}"
    )
    too_long = integers.compare(e, "gt", integers.cast(e, lengths, "u32"), count)
    e.check_none(too_long, f"has a {problem} that is not from 0 to {count}")
    return lengths


Step = Callable[[Value, Sequence[Value]], list[Value]]


def _step(
    kind: str, node: Node, numbers: _Floats | _Fixed, direction: int, chosen: Sequence[Activation]
) -> tuple[Function, Step]:
    """The product of the inputs, and the cell."""
    e, (_, rows, width) = node.builder, node.input(R).shape

    def bias(first: int, columns: range) -> Value | None:
        if not node.has(BIAS):
            return None
        own = layout.select_along(
            e, _of_direction(node, numbers.operand(BIAS), direction), 1, range(first, first + rows)
        )
        return e.reshape(layout.select_along(e, own, 1, columns), (len(columns),))

    def product(gates: range) -> Function:
        columns = range(gates.start * width, gates.stop * width)
        return numbers.product(R, direction, columns, bias(rows, columns))

    made = {each: numbers.activation(each) for each in chosen}
    cell = Cell(e, numbers, [made[each] for each in chosen], product, node.attribute("clip", math.inf))
    require(cell.limit > 0, "its clip is not positive")
    from_input = numbers.product(W, direction, range(rows), bias(0, range(rows)))
    if kind != "LSTM":
        return from_input, cell.rnn() if kind == "RNN" else cell.gru(
            bool(node.attribute("linear_before_reset"))
        )
    peepholes = []
    if node.has(PEEPHOLES):
        own = _of_direction(node, numbers.operand(PEEPHOLES), direction)
        peepholes = split_gates(e, layout.with_rank(e, own, 3), [width] * 3)
    return from_input, cell.lstm(peepholes, bool(node.attribute("input_forget")))


def _run(
    node: Node, steps: Steps, sequence: Value, firsts: list[Value], step: Step, lengths: Value | None
) -> list[Value]:
    """The outputs, then the last states. Beyond its length a sequence gives zeros, and keeps its states."""
    e, zeros = node.builder, constant(node.builder, np.zeros(firsts[0].shape), firsts[0].dtype)

    def cell(at: Number, inputs: Sequence[Value], states: Sequence[Value]) -> list[Value]:
        if lengths is None:
            return step(inputs[0], states)
        goes_on = integers.compare(e, "gt", lengths, e.reshape(e.as_tensor(at), (1, 1, 1)))
        nexts = step(inputs[0], states[1:])
        pairs = zip([nexts[0], *nexts], [zeros, *states[1:]], strict=True)
        return [select(e, goes_on, new, old) for new, old in pairs]

    outputs, lasts = scan(e, steps, [sequence], [zeros] * (lengths is not None) + firsts, cell)
    if lengths is not None:
        lasts = [select(e, lengths, last, zeros) for last in lasts[1:]]
    return [e.reshape(outputs, (1, steps.count * steps.batch, outputs.shape[-1])), *lasts]


LOWERINGS = {
    prefix + kind: Lowering(partial(recurrent, kind), (*_ATTRIBUTES, *own, *more))
    for kind, own in _OWN_ATTRIBUTES.items()
    for prefix, more in (("", ()), ("tw.Q", ("qdq", "hidden_scale")))
}
