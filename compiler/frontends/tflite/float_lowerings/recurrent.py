"""Float LSTMs, RNNs and SVDF. States and gates are f32, and only the operands of products are narrowed."""

from collections.abc import Callable, Sequence

import numpy as np

from tilewright.compiler.frontends.tflite import schema
from tilewright.compiler.frontends.tflite.float_node import FloatLowering, FloatNode, rounded
from tilewright.compiler.frontends.tflite.lowerings.recurrent import (
    CELL,
    FORGET,
    INPUT,
    OUTPUT,
    Lstm,
    produces_with_state,
    remembered,
    stacked,
    steps_of,
    svdf_sizes,
)
from tilewright.compiler.frontends.tflite.node import ACTIVATION_RANGES
from tilewright.compiler.library.floats import norms
from tilewright.compiler.library.floats.activations import sigmoid
from tilewright.compiler.library.floats.elementwise import apply, cast, clamp
from tilewright.compiler.library.floats.products import matmul
from tilewright.compiler.library.floats.reductions import reduce
from tilewright.compiler.library.quantized import layout
from tilewright.compiler.library.sequences import Steps, as_rows, scan, split_gates
from tilewright.compiler.refusals import require, supported
from tilewright.isa.pto.ir import Value

_NORM_EPSILON = 1e-8
#: One direction's outputs, and its last states.
Run = tuple[Value, list[Value]]


def _activated(node: FloatNode, x: Value) -> Value:
    kind = node.option("fused_activation_function")
    supported(kind == schema.TANH or kind in ACTIVATION_RANGES, f"it has the activation {kind}")
    return (
        apply(node.builder, "ftanh", x)
        if kind == schema.TANH
        else clamp(node.builder, x, *ACTIVATION_RANGES[kind])
    )


def _product(node: FloatNode, weights: Sequence[int], biases: Sequence[int] = ()) -> Callable[[Value], Value]:
    """By those inputs' matrices, side by side."""
    e = node.builder
    w = e.constant(rounded(stacked(node, weights, "weights").T[None], node.dtype, "its weights"))
    bias = e.constant(stacked(node, biases, "bias").astype(np.float32)) if biases else None
    return lambda x: matmul(e, cast(e, as_rows(e, x), node.dtype), w, bias)


def _state(node: FloatNode, index: int, batch: int) -> Value:
    x = cast(node.builder, node.real(index), "f32")
    return node.builder.reshape(x, (1, batch, x.type.elements // batch))


def _clipped(node: FloatNode, x: Value, option: str) -> Value:
    limit = float(node.option(option))
    return clamp(node.builder, x, -limit, limit) if limit > 0 else x


def _lstm_run(node: FloatNode, own: Lstm, steps: Steps) -> Run:
    e, order, has_norms = node.builder, own.gates, node.has(own.norms + FORGET)
    biases = [] if has_norms else [own.bias(gate) for gate in order]
    from_output = _product(node, [own.from_output(gate) for gate in order])
    at = own.projection
    project = _product(node, [at], [at + 1] * node.has(at + 1)) if node.has(at) else None

    def cell(_: object, inputs: Sequence[Value], states: Sequence[Value]) -> list[Value]:
        h, c = states
        parts = split_gates(e, apply(e, "fadd", from_output(h), inputs[0]), [c.shape[-1]] * len(order))
        sums = dict(zip(order, parts, strict=True))

        def gate(which: int, c: Value) -> Value:
            x = sums[which]
            if peephole := own.peephole(which):
                x = apply(e, "fadd", x, apply(e, "fmul", c, node.real(peephole)))
            if has_norms:
                x = norms.layer_norm(
                    e, x, node.real(own.norms + which), node.real(own.bias(which)), _NORM_EPSILON, "f32", 1
                )
            return _activated(node, x) if which == CELL else sigmoid(e, x)

        forget = gate(FORGET, c)
        taken = gate(INPUT, c) if INPUT in sums else apply(e, "fsub", 1.0, forget)
        c = apply(e, "fadd", apply(e, "fmul", forget, c), apply(e, "fmul", taken, gate(CELL, c)))
        c = _clipped(node, c, "cell_clip")
        h = apply(e, "fmul", gate(OUTPUT, c), _activated(node, c))
        return [_clipped(node, project(h), "proj_clip") if project else h, c]

    sequence = _product(node, [own.from_input(gate) for gate in order], biases)(node.real(0))
    return scan(e, steps, [sequence], [_state(node, own.states + at, steps.batch) for at in range(2)], cell)


def _rnn_run(node: FloatNode, first: int, steps: Steps) -> Run:
    """Its weights, recurrent weights, bias and state are four inputs in a row."""
    e, units, depth = node.builder, node.input(first, rank=2).shape[0], node.input(0).shape[-1]
    shapes = [node.input(first + at).shape for at in range(4)]
    require(
        shapes == [(units, depth), (units, units), (units,), (steps.batch, units)],
        "its inputs do not fit together",
    )
    node.macs += steps.count * steps.batch * units * (depth + units)
    from_output = _product(node, [first + 1])

    def cell(_: object, inputs: Sequence[Value], states: Sequence[Value]) -> list[Value]:
        return [_activated(node, apply(e, "fadd", from_output(states[0]), inputs[0]))]

    sequence = _product(node, [first], [first + 2])(node.real(0))
    return scan(e, steps, [sequence], [_state(node, first + 3, steps.batch)], cell)


def _results(node: FloatNode, runs: Sequence[Run]) -> list[Value]:
    outputs, states = [run[0] for run in runs], [state for run in runs for state in run[1]]
    require(len(states) == len(node.operator.updates), "its states are not variables")
    if node.option("merge_outputs"):
        outputs = [layout.concatenate(node.builder, outputs, 2)]
    produces_with_state(node, *((*node.input(0).shape[:-1], x.shape[-1]) for x in outputs))
    return [*outputs, *states]


def lstm(node: FloatNode) -> list[Value]:
    directions = [Lstm(node)]
    if node.operator.name.startswith("BIDIRECTIONAL"):
        supported(not node.has(39), "it has an auxiliary input")
        directions = [Lstm(node, 1, 35, len(node.inputs)), Lstm(node, 18, 37, len(node.inputs))]
    supported(
        not node.option("kernel_type") and not node.option("diagonal_recurrent_tensors"),
        "it is not a full LSTM",
    )
    runs: list[Run] = []
    for own in directions:
        own.checked_sizes(steps := steps_of(node, reverse=bool(runs)))
        runs.append(_lstm_run(node, own, steps))
    return _results(node, runs)


def rnn(node: FloatNode) -> list[Value]:
    firsts = (1, 5) if node.operator.name.startswith("BIDIRECTIONAL") else (1,)
    supported(not node.has(9), "it has an auxiliary input")
    return _results(node, [_rnn_run(node, first, steps_of(node, reverse=first > 1)) for first in firsts])


def svdf(node: FloatNode) -> list[Value]:
    e, (batch, units, rank, memory) = node.builder, svdf_sizes(node)
    rows = remembered(e, cast(e, node.real(4), "f32"), _product(node, [1])(node.real(0)), memory)
    taps = e.reshape(node.real(2), (units, rank * memory))
    sums = reduce(e, "sum", apply(e, "fmul", e.reshape(rows, (batch, units, rank * memory)), taps), [2])
    if node.has(3):
        sums = apply(e, "fadd", sums, e.reshape(node.real(3), (units, 1)))
    return [_activated(node, sums), rows]


LOWERINGS: dict[str, FloatLowering] = {
    **dict.fromkeys(("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM"), lstm),
    **dict.fromkeys(("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN"), rnn),
    "SVDF": svdf,
}
