"""What quantisation costs: each layer's error, each output's, and which tensors cause that."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from tilewright.compiler.frontends.onnx.evaluation import open_session, run_session
from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError
from tilewright.isa.spec.loader import load_machine
from tilewright.quantization.placement import Placement
from tilewright.quantization.ranges import exposing
from tilewright.quantization.report import LayerError, OutputError, decibels
from tilewright.quantization.writing import Site, Writer
from tilewright.runtime.samples import Sample
from tilewright.session import Session
from tilewright.sim.progress import Progress

log = logging.getLogger(__name__)

#: An output, or one of its channels, is lost if its relative RMS error is greater.
LOST = 0.5
#: A channel with fewer values may be small all over by chance, and counts only as a part of its output.
_FEW_VALUES = 32
#: Each output by name, for each sample.
Results = Mapping[str, Sequence[Array]]


def layer_errors(
    original: onnx.ModelProto,
    quantized: onnx.ModelProto,
    sites: Mapping[str, Site],
    masks: Collection[str],
    samples: Sequence[Sample],
) -> tuple[LayerError, ...]:
    makers = {
        name: node
        for node in original.graph.node
        for name in node.output
        if name in sites and name not in masks
    }
    if not makers:
        return ()
    wanted = list(makers), [sites[name].restored for name in makers]
    sessions = [open_session(exposing(*pair)) for pair in zip((original, quantized), wanted, strict=True)]
    signal, noise, worst = np.zeros((3, len(makers)))
    for sample in samples:
        results = (
            run_session(session, names, sample) for session, names in zip(sessions, wanted, strict=True)
        )
        for at, (exact, got) in enumerate(zip(*results, strict=True)):
            error = np.abs(got - exact)
            signal[at] += np.square(exact, dtype=np.float64).sum()
            noise[at] += np.square(error, dtype=np.float64).sum()
            worst[at] = max(worst[at], error.max(initial=0))
    layers = []
    for at, name in enumerate(makers):
        node, site = layer_of(original, name), sites[name]
        ratio = decibels(signal[at], noise[at])
        layers.append(
            LayerError(label(node), node.op_type, site.scale, int(site.zero), float(worst[at]), ratio)
        )
    return tuple(layers)


def label(node: onnx.NodeProto) -> str:
    return str(node.name or node.output[0])


def layer_of(model: onnx.ModelProto, tensor: str) -> onnx.NodeProto:
    """The node that makes it, before any limit; or for weights and inputs, the first that reads it."""
    makers = {name: node for node in model.graph.node for name in node.output}
    node = makers.get(tensor) or next(node for node in model.graph.node if tensor in node.input)
    while node.op_type in ("Relu", "Clip") and node.input[0] in makers:
        node = makers[node.input[0]]
    return node


def by_runtime(model: onnx.ModelProto, samples: Iterable[Sample]) -> Results:
    return _results(open_session(model), samples)


def reference(model: onnx.ModelProto, samples: Sequence[Sample], masks: Collection[str] = ()) -> Results:
    """The float model's outputs. A sequence's padding, which the attention `masks` show, is hidden."""
    found, constants = by_runtime(model, samples), {tensor.name for tensor in model.graph.initializer}
    if not (name := next((name for name in masks if name not in constants), None)):
        return found

    def hidden(x: Array, mask: Array) -> Array:
        if (
            not isinstance(x, np.ndarray)
            or x.ndim != 3
            or mask.ndim < 2
            or x.shape[:2] != (len(mask), mask.shape[-1])
        ):
            return x
        padding = np.asarray((mask < 0).all(axis=tuple(range(1, mask.ndim - 1))))
        return np.ma.masked_where(np.broadcast_to(padding[..., None], x.shape), x)

    given = by_runtime(exposing(model, [name]), samples)[name]
    return {output: list(map(hidden, arrays, given)) for output, arrays in found.items()}


def _results(session: Any, samples: Iterable[Sample]) -> Results:
    names = [output.name for output in session.get_outputs()]
    runs = [run_session(session, names, sample) for sample in samples]
    return dict(zip(names, zip(*runs, strict=True), strict=True))


def by_our_arithmetic(path: Path, samples: Sequence[Sample]) -> Results | None:
    """By the PTO interpreter, whose bits are the accelerator's. None if the compiler refuses the model."""
    try:
        session = Session(path, load_machine(settings=["float=true"]), on="pto", inputs=samples[0])
        runs = [session.run(sample).outputs for sample in samples]
    except InputError as error:
        reason = " ".join(str(error).replace(str(path), "the result").split())
        log.warning("warning: the outputs are measured under ONNX Runtime instead, as %s", reason)
        return None
    return {name: [run[name] for run in runs] for name in runs[0]}


def output_errors(exact: Results, got: Results) -> tuple[OutputError, ...]:
    """Of the float outputs, whose channels are axis 1."""
    found = []
    for name, arrays in exact.items():
        if not isinstance(arrays[0], np.ndarray) or arrays[0].dtype.kind != "f" or not arrays[0].size:
            continue
        shapes = {x.shape for x in (*arrays, *got[name])}
        if len(shapes) > 1:
            continue
        shown = ~np.stack(list(map(np.ma.getmaskarray, arrays)))
        wanted = np.stack(list(map(np.asarray, arrays))).astype(np.float64)
        others = tuple(axis for axis in range(wanted.ndim) if axis != 2)
        signal, noise = (
            np.square(x).sum(axis=others, where=shown).reshape(-1)
            for x in (wanted, np.stack(got[name]) - wanted)
        )
        is_judged = wanted.size // signal.size >= _FEW_VALUES
        channels = (
            _relative(noise, signal) if is_judged else _relative(noise.sum(keepdims=True), signal.sum())
        )
        lost = tuple(np.flatnonzero(channels > LOST).tolist()) if is_judged else ()
        found.append(
            OutputError(name, float(_relative(noise.sum(), signal.sum())), float(channels.max()), lost)
        )
    return tuple(found)


def _relative(noise: Array, signal: Array) -> Array:
    """What is not finite counts as all lost."""
    with np.errstate(all="ignore"):
        return np.asarray(np.where(noise == 0, 0, np.nan_to_num(np.sqrt(noise / signal), nan=1, posinf=1)))


def worst_error(exact: Results, got: Results) -> float:
    return max((each.worst_channel for each in output_errors(exact, got)), default=0)


def harm(
    original: onnx.ModelProto, writer: Writer, placement: Placement, samples: Sequence[Sample]
) -> dict[str, float]:
    """For each scale and each constant, the worst error of an output when nothing else is quantised.

    A switch before each reader picks its floats.
    """
    model, floats = writer.model(), {tensor.name: tensor for tensor in original.graph.initializer}
    restored = {site.restored: name for name, site in writer.sites.items()}
    made = {node.output[0]: node.input[0] for node in model.graph.node if node.op_type == "QuantizeLinear"}
    nodes, switches, present = [], dict[str, str](), {tensor.name for tensor in model.graph.initializer}
    for node in model.graph.node:
        nodes.append(node)
        if node.op_type != "DequantizeLinear":
            continue
        result = node.output[0]
        name = placement.scales[restored[result]] if result in restored else writer.origins[result]
        if result not in restored and name not in present:
            present.add(name)
            model.graph.initializer.append(floats[name])
        switch, node.output[0] = switches.setdefault(name, f"{name} is quantised"), f"{result} rounded"
        nodes.append(
            helper.make_node("Where", [switch, node.output[0], made.get(node.input[0], name)], [result])
        )
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    model.graph.input.extend(
        helper.make_tensor_value_info(each, onnx.TensorProto.BOOL, []) for each in switches.values()
    )
    session, exact, found = (
        open_session(model),
        reference(original, samples, placement.masks),
        dict[str, float](),
    )
    progress = Progress("finding the worst layers", lambda: f"{len(found)} of {len(switches)}")
    for name, switch in switches.items():
        flags = {each: np.array(each == switch) for each in switches.values()}
        found[name] = worst_error(exact, _results(session, ({**sample, **flags} for sample in samples)))
        progress.tick()
    return found
