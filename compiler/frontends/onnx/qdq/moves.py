"""Lets operators that only move or pick elements work on the integers."""

from dataclasses import replace

import numpy as np

from tilewright.compiler.frontends.groups.graph import Graph, Operator
from tilewright.compiler.frontends.onnx.qdq.editing import Sweep
from tilewright.compiler.frontends.onnx.qdq.encoding import DEQUANTIZE, QUANTIZE, encoding_of, plain_encoding
from tilewright.compiler.library.quantized.affine import Target
from tilewright.isa.dtypes import DTYPES

MOVES = frozenset(
    """Identity Reshape Flatten Squeeze Unsqueeze Transpose Slice Split Gather GatherElements Expand Tile
    DepthToSpace SpaceToDepth Pad Resize MaxPool ReduceMax ReduceMin""".split()
)


def sink_dequantize(graph: Graph) -> Graph:
    """A move of dequantised values becomes a move of the integers, which are dequantised after it."""
    sweep = Sweep(graph)
    for operator in graph.operators:
        source = sweep.makers.get(operator.inputs[0]) if operator.inputs else None
        if source and operator.op in (*MOVES, "ArgMax", "ArgMin"):
            _sink(sweep, source, operator)
        sweep.add(operator)
    return sweep.finish()


def hoist_quantize(graph: Graph) -> Graph:
    """A move whose result is only quantised becomes a move of the integers, which are quantised before it."""
    sweep = Sweep(graph)
    for operator in graph.operators:
        encoding = plain_encoding(graph, operator, QUANTIZE)
        moves: list[Operator] = []
        while encoding and (move := graph.producer(operator.inputs[0])) and len(move.outputs) == 1:
            x = graph.tensors[move.inputs[0]]
            on_integers = graph.only_user(move.outputs[0]) and _on_integers(sweep, move, encoding)
            if not on_integers:
                break
            name = sweep.tensor(f"{x.name}/quantized", x.shape, encoding.dtype)
            moves.append(
                replace(on_integers, inputs=(name, *on_integers.inputs[1:]), outputs=operator.outputs)
            )
            operator = replace(operator, inputs=(x.name, *operator.inputs[1:]), outputs=(name,))
        for each in (operator, *reversed(moves)):
            sweep.add(each)
    return sweep.finish()


def _sink(sweep: Sweep, source: Operator, move: Operator) -> None:
    graph, encoding = sweep.graph, encoding_of(sweep.graph, source, DEQUANTIZE)
    if encoding is None or not (encoding.is_plain or move.op == "Transpose"):
        return
    if move.op not in MOVES:
        return sweep.add(replace(move, inputs=source.inputs[:1]))
    if not (on_integers := _on_integers(sweep, move, encoding.target)):
        return
    attributes = dict(source.attributes)
    if encoding.axis is not None:
        rank = graph.tensors[move.inputs[0]].rank
        attributes["axis"] = list(move.attributes.get("perm", range(rank)[::-1])).index(encoding.axis)
    elif any(graph.tensors[name].elements > 1 for name in source.inputs[1:] if name):
        # Equal scales along an axis, which may not survive the move.
        return
    outputs = {}
    for name in filter(None, move.outputs):
        # The model's own name for the integers, if it has one, lets `verify` compare them.
        named = [
            user.outputs[0]
            for user in graph.users(name)
            if encoding.is_plain and plain_encoding(graph, user, QUANTIZE) == encoding.target
        ]
        shape = graph.tensors[name].shape
        outputs[name] = named[0] if named else sweep.tensor(f"{name}/quantized", shape, encoding.dtype)
    sweep.add(
        replace(on_integers, inputs=(source.inputs[0], *on_integers.inputs[1:]), outputs=(*outputs.values(),))
    )
    for name, integers in outputs.items():
        sweep.add(Operator(DEQUANTIZE, (integers, *source.inputs[1:]), (name,), attributes, name))


def _on_integers(sweep: Sweep, move: Operator, encoding: Target) -> Operator | None:
    """The operator as it must be for integers, if it commutes with quantisation."""
    attributes = move.attributes
    if move.op not in MOVES or (move.op == "MaxPool" and any(move.outputs[1:])):
        return None
    if move.op == "Resize":
        crops = attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize"
        return None if crops or attributes.get("mode", "nearest") != "nearest" else move
    if move.op != "Pad" or attributes.get("mode", "constant") != "constant":
        return move
    x, pads, value, *axes = (*move.inputs, "") if len(move.inputs) == 2 else move.inputs
    real = sweep.graph.constant(value) if value else np.zeros(())
    if real is None or real.size != 1:
        return None
    fill = encoding.quantize(real.reshape(()))
    if np.float32(encoding.scale) * np.float32(fill - encoding.zero) != real:
        return None
    return replace(
        move, inputs=(x, pads, sweep.constant("fill", np.array(fill, DTYPES[encoding.dtype])), *axes)
    )
