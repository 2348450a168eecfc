"""The activations of a recurrent layer, and the layer's integer form in a quantised model."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tilewright.compiler.frontends.groups.graph import Graph, Operator
from tilewright.compiler.frontends.onnx.qdq.editing import Sweep
from tilewright.compiler.frontends.onnx.qdq.encoding import DEQUANTIZE, QUANTIZE, encoding_of, plain_encoding
from tilewright.compiler.frontends.onnx.qdq.groups import Group
from tilewright.compiler.library.quantized.scaling import reach
from tilewright.compiler.refusals import Malformed, require

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
#: Of the states and gates of an integer form.
FRACTION_BITS = 16
UNIT = 2.0**-FRACTION_BITS

_USUAL = {"RNN": ("Tanh",), "GRU": ("Sigmoid", "Tanh"), "LSTM": ("Sigmoid", "Tanh", "Tanh")}
#: The defaults of the parameters that each has.
_PARAMETERS: dict[str, tuple[float, ...]] = {
    **dict.fromkeys(("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"), ()),
    "LeakyRelu": (0.01,),
    "ThresholdedRelu": (0.0,),
    "Elu": (1.0,),
    "Affine": (0.0, 0.0),
    "ScaledTanh": (0.0, 0.0),
    "HardSigmoid": (0.2, 0.5),
}
_BOUNDED = ("Sigmoid", "Tanh", "HardSigmoid")
#: The hidden state has room for so many times its expected range, as a first state may lie outside that.
_HEADROOM = 4


class Activation(NamedTuple):
    name: str
    alpha: float = 0.0
    beta: float = 0.0


def activations_of(kind: str, attributes: Mapping[str, Any]) -> list[list[Activation]]:
    """For each direction. Each activation takes as many of the parameters as it has."""
    direction, usual = attributes.get("direction", "forward"), _USUAL[kind]
    require(direction in ("forward", "reverse", "bidirectional"), f"its direction '{direction}' is unknown")
    count = len(usual) * (1 + (direction == "bidirectional"))
    names, known = attributes.get("activations") or usual * 2, {name.lower(): name for name in _PARAMETERS}
    require(len(names) in (count, 2 * len(usual)), f"it needs {count} activation(s)")
    given = [iter(attributes.get(f"activation_{name}", ())) for name in ("alpha", "beta")]
    found = []
    for name in names[:count]:
        require(name.lower() in known, f"its activation '{name}' is unknown")
        defaults = _PARAMETERS[known[name.lower()]]
        found.append(Activation(known[name.lower()], *map(next, given, defaults)))
    return [found[at : at + len(usual)] for at in range(0, count, len(usual))]


def to_fixed_point(graph: Graph) -> Graph:
    """A layer whose sequence is quantised computes in integers, and its results are dequantised after it."""
    sweep = Sweep(graph)
    for operator in graph.operators:
        if operator.op in GATES and (scale := _hidden_scale(graph, operator)):
            _convert(sweep, operator, scale)
        sweep.add(operator)
    return sweep.finish()


def _hidden_scale(graph: Graph, layer: Operator) -> float | None:
    """That of its hidden state as 16 bits, if the layer has an integer form."""
    try:
        names = {each.name for own in activations_of(layer.op, layer.attributes) for each in own}
    except Malformed:
        return None  # Its lowering names it.
    weights = [_integers(graph, name) for name in (*layer.inputs[1:4], *layer.inputs[7:]) if name]
    if (
        not plain_encoding(graph, graph.producer(layer.inputs[0]), DEQUANTIZE)
        or graph.tensors[layer.inputs[0]].dtype != "f32"
        or any(graph.constant(name) is None for name in weights)
        or not names <= {*_BOUNDED, "Relu"}
    ):
        return None
    results = (
        plain_encoding(graph, user, QUANTIZE) for name in layer.outputs[:2] for user in graph.users(name)
    )
    ranges = (
        [each.scale * reach(each.dtype, each.zero) for each in results if each] if "Relu" in names else [1]
    )
    return _HEADROOM * max(ranges) / 2**15 if ranges else None


def _integers(graph: Graph, name: str) -> str:
    source = graph.producer(name)
    return source.inputs[0] if source and encoding_of(graph, source, DEQUANTIZE) else name


def _convert(sweep: Sweep, layer: Operator, hidden_scale: float) -> None:
    graph, unit = sweep.graph, sweep.constant("unit", np.array(UNIT, np.float32))

    def fixed(name: str) -> str:
        return name and sweep.tensor(f"{name}/fixed", graph.tensors[name].shape, "i32")

    inputs, encodings = [], []
    for at, name in enumerate(layer.inputs):
        encoding, source = encoding_of(graph, graph.producer(name), DEQUANTIZE), _integers(graph, name)
        if at in (5, 6) and name and graph.constant(source) is None and not (encoding and encoding.is_plain):
            sweep.add(made := Operator(QUANTIZE, (name, unit), (source := fixed(name),), name=name))
            encoding = encoding_of(graph, made, QUANTIZE)
        inputs.append(source)
        encodings.append(encoding)
    outputs = tuple(map(fixed, layer.outputs))
    attributes = {**layer.attributes, "qdq": Group(tuple(encodings), None), "hidden_scale": hidden_scale}
    sweep.add(Operator(f"tw.Q{layer.op}", tuple(inputs), outputs, attributes, layer.label))
    for name, integers in zip(layer.outputs, outputs, strict=True):
        sweep.add(Operator(DEQUANTIZE, (integers, unit), (name,), name=name))
