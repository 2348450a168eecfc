"""The operators that keep state or hold graphs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tilewright.compiler.frontends.tflite import schema
from tilewright.verification.fuzz.networks.builder.model import Handle, ModelBuilder

Body = Callable[[Handle], Handle]


def _weights(x: Handle, shape: Sequence[int], rms: float, dtype: str = "i8") -> Handle:
    real = x.builder.rng.normal(0, rms, shape).astype(np.float32)
    if x.dtype == "f32":
        return x.builder.constant(real)
    scale = float(np.abs(real).max()) / (2 ** (int(dtype[1:]) - 1) - 1)
    return x.builder.constant(np.rint(real / scale).astype(f"int{dtype[1:]}"), scale, 0)


def _bias(x: Handle, size: int, scale: float) -> Handle:
    real = x.builder.rng.normal(0, 0.5, size)
    if x.dtype == "f32":
        return x.builder.constant(real.astype(np.float32))
    steps = np.rint(real / scale).clip(-(1 << 24), 1 << 24).astype(np.int64 if x.dtype == "i16" else np.int32)
    return x.builder.constant(steps, scales=(scale,), zeros=(0,))


def lstm(
    x: Handle,
    cells: int,
    *,
    coupled: bool = False,
    peepholes: bool = False,
    projection: int = 0,
    norms: bool = False,
    cell_bits: int = -11,
    **options: Any,
) -> Handle:
    """Of a sequence with three axes, or of one step with two. `options` are the operator's."""
    b, is_float, outputs = x.builder, x.dtype == "f32", projection or cells
    batch, gates = x.shape[bool(options.get("time_major"))], range(coupled, 4)

    def each(make: Callable[[int], Handle], wanted: Sequence[int] = gates) -> list[Handle | None]:
        return [make(gate) if gate in wanted else None for gate in range(4)]

    from_input = each(lambda _: _weights(x, (cells, x.shape[-1]), 1 / x.rms / math.sqrt(x.shape[-1])))
    from_output = each(lambda _: _weights(x, (cells, outputs), outputs**-0.5))
    peeps = each(lambda _: _weights(x, (cells,), 0.5, "i16"), gates if peepholes else ())
    biases = [w and _bias(x, cells, 1 if is_float else x.scale * w.scale) for w in from_input]
    hidden = b.tensor((0,), x.dtype, rms=0.3)
    projected: list[Handle | None] = [None, None]
    if projection:
        w = _weights(x, (outputs, cells), cells**-0.5)
        projected = [w, _bias(x, outputs, 1 if is_float else w.scale * hidden.scale)]
    result = (b.tensor((), x.dtype, rms=0.5) if projection else hidden).like((*x.shape[:-1], outputs))
    h = b.tensor((batch, outputs), x.dtype, result.scale, result.zero, variable=True)
    c = b.tensor((batch, cells), "f32" if is_float else "i16", 2.0**cell_bits, 0, variable=True)
    gains = each(lambda _: _weights(x, (cells,), 1, "i16"), gates if norms else ())
    inputs = [x, *from_input, *from_output, *peeps[:2], peeps[3], *biases, *projected, h, c, *gains]
    inner = [] if is_float else [*(b.tensor((0,), "i16", 2.0**-12, 0) for _ in range(4)), hidden]
    b.operator(
        "LSTM" if len(x.shape) == 2 else "UNIDIRECTIONAL_SEQUENCE_LSTM",
        inputs,
        result,
        {"fused_activation_function": schema.TANH, **options},
        intermediates=tuple(tensor.index for tensor in inner),
    )
    return replace(result, rms=0.5)


def rnn(x: Handle, units: int, activation: int = schema.TANH, **options: Any) -> Handle:
    """In floats."""
    b, depth = x.builder, x.shape[-1]
    weights = _weights(x, (units, depth), depth**-0.5 / x.rms), _weights(x, (units, units), 0.7 * units**-0.5)
    state = b.tensor((x.shape[bool(options.get("time_major"))], units), "f32", variable=True)
    return b.operator(
        "RNN" if len(x.shape) == 2 else "UNIDIRECTIONAL_SEQUENCE_RNN",
        [x, *weights, _bias(x, units, 1), state],
        b.tensor((*x.shape[:-1], units), "f32", rms=1.0),
        {"fused_activation_function": activation, **options},
    )


def svdf(x: Handle, units: int, rank: int, memory: int) -> Handle:
    b, (batch, depth), filters = x.builder, x.shape, units * rank
    features = _weights(x, (filters, depth), depth**-0.5 / x.rms)
    taps = _weights(x, (filters, memory), (rank * memory) ** -0.5, "i16")
    state = b.tensor(
        (batch, filters * memory), "f32" if x.dtype == "f32" else "i16", 2.0**-8, 0, variable=True
    )
    bias = _bias(x, units, 1 if x.dtype == "f32" else state.scale * taps.scale)
    result, options = b.tensor((batch, units), x.dtype, rms=1.0), {"rank": rank}
    return b.operator(
        "SVDF", [x, features, taps, bias, state], result, options | {"fused_activation_function": schema.RELU}
    )


def history(x: Handle, calls: int, axis: int = 0) -> Handle:
    """`x` after its values in so many calls before, along an axis. A resource variable keeps those."""
    b, size = x.builder, x.shape[axis]
    shape = (*x.shape[:axis], calls * size, *x.shape[axis + 1 :])
    options = {"container": b"", "shared_name": f"v{len(b.tensors)}".encode()}

    def handle(graph: ModelBuilder) -> Handle:
        return graph.operator("VAR_HANDLE", [], graph.tensor((), "resource"), options)

    first = ModelBuilder(int(b.rng.integers(1 << 31)))
    first.operator(
        "ASSIGN_VARIABLE", [handle(first), first.random_constant(shape, x.dtype, x.scale, x.zero)], []
    )
    b.operator("CALL_ONCE", [], [], graphs=(first.model(),))
    variable = handle(b)
    joined = b.operator("READ_VARIABLE", [variable], x.like(shape)).concatenate(x, axis=axis)
    kept = joined.slice([size * (at == axis) for at in range(len(shape))], shape)
    b.operator("ASSIGN_VARIABLE", [variable, kept], [])
    return joined.move("RESHAPE", joined.shape, joined.shape)


def _graph(x: Handle) -> tuple[ModelBuilder, Handle]:
    graph = ModelBuilder(int(x.builder.rng.integers(1 << 31)))
    return graph, replace(graph.input(x.shape, x.dtype, x.scale, x.zero), rms=x.rms)


def repeat(x: Handle, count: Handle | int, body: Body) -> Handle:
    """A `WHILE` that counts down. `body` must keep the shape, the scale and the zero point."""
    (test, _), (step, inner) = _graph(x), _graph(x)
    left = [graph.input((), "i32") for graph in (test, step)]
    goes_on = test.operator("GREATER", [left[0], 0], test.tensor((), "bool"))
    graphs = test.model(goes_on), step.model(body(inner), left[1].add(step.constant(-1)))
    results = [x.like(), x.builder.tensor((), "i32")]
    return x.builder.operator("WHILE", [x, count], results, graphs=graphs)[0]


def choose(x: Handle, condition: Handle, then: Body, otherwise: Body) -> Handle:
    """An `IF`. Each branch must keep the shape, the scale and the zero point."""
    branches = ((*_graph(x), body) for body in (then, otherwise))
    graphs = tuple(graph.model(body(inner)) for graph, inner, body in branches)
    return x.builder.operator("IF", [condition, x], x.like(), graphs=graphs)
