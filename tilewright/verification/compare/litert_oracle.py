"""LiteRT's reference kernels as the oracle: exact for an int8 model, and layer by layer for a float one."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tilewright.compiler.frontends.tflite.float_weights import with_float_weights
from tilewright.compiler.frontends.tflite.litert import run_reference, run_signature
from tilewright.compiler.frontends.tflite.reader import read_graph, read_model
from tilewright.compiler.frontends.tflite.writer import write_model
from tilewright.compiler.refusals import Malformed, Unrunnable
from tilewright.files import File, read_bytes
from tilewright.isa.binary.program import LayerOutput
from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError


class LiteRtOracle:
    name = "LiteRT"
    quantized = False

    def __init__(self, path: Path, inputs: Sequence[Array], signature: str | None = None) -> None:
        # Given int8 weights, LiteRT would quantise the activations too, and be the less exact of the two.
        self._model = with_float_weights(read_model(read_bytes(path), signature))
        self._path, self._inputs = path, inputs

    def key(self, output: LayerOutput) -> int:
        return output.source_index

    def output_key(self, position: int, label: str) -> int:
        return self._model.outputs[position]

    def run(
        self,
        wanted: Collection[int],
        given: Mapping[int, Array],
        change: Callable[[Array], Array] = np.asarray,
    ) -> dict[int, Array]:
        model = self._model
        stand_ins = {index: len(model.tensors) + number for number, index in enumerate(given)}
        added = [replace(model.tensors[i], shape=data.shape, dynamic_axes=()) for i, data in given.items()]
        cut = replace(
            model,
            tensors=(*model.tensors, *added),
            operators=tuple(
                replace(op, inputs=tuple(stand_ins.get(index, index) for index in op.inputs))
                for op in model.operators
            ),
            inputs=(*model.inputs, *stand_ins.values()),
        )
        inputs = [change(array) for array in (*self._inputs, *given.values())]
        tensors, _ = run_reference(write_model(cut), inputs, what=str(self._path))
        return {index: tensors[index] for index in wanted if index in tensors}


def reference_tensors(
    model_path: File, inputs: Sequence[Array], signature: str | None = None
) -> dict[int, Array]:
    """The inputs and every operator's results under LiteRT's reference kernels, by `read_model`'s indices.

    LiteRT runs the file itself. It keeps no tensor from inside a composite, so those alone come from a
    second run of the decomposed graph.
    """
    content, what = read_bytes(Path(model_path)), str(model_path)
    try:
        graph, model = read_graph(content, signature), read_model(content, signature)
    except (Malformed, Unrunnable) as error:
        raise InputError(f"LiteRT cannot run {what}: {error}") from error
    if graph.signature and graph.signature.graph:
        wanted = {*graph.inputs, *graph.outputs, *(at for op in graph.operators for at in op.outputs)}
        given = dict(zip(graph.inputs, inputs, strict=True))
        tensors = run_signature(content, graph.signature, given, wanted, what=what)
    else:
        tensors, _ = run_reference(content, inputs, what=what)
    if len(model.tensors) > len(graph.tensors):
        return run_reference(write_model(model), inputs, what=what)[0] | tensors
    return tensors
