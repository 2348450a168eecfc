"""LiteRT's reference kernels as the oracle: exact for an int8 model, and layer by layer for a float one."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tilewright.compiler.tflite.float_weights import with_float_weights
from tilewright.compiler.tflite.reader import read_model
from tilewright.compiler.tflite.writer import write_model
from tilewright.files import File, read_bytes
from tilewright.isa.dtypes import Array
from tilewright.isa.program import LayerOutput
from tilewright.runtime.litert import run_reference


class LiteRtOracle:
    name = "LiteRT"
    quantized = False

    def __init__(self, path: Path, inputs: Sequence[Array]) -> None:
        # Given int8 weights, LiteRT would quantise the activations too, and be the less exact of the two.
        self._model = with_float_weights(read_model(read_bytes(path)))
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


def reference_tensors(model_path: File, inputs: Sequence[Array]) -> dict[int, Array]:
    """The inputs and every operator's results under LiteRT's reference kernels, by index in the file."""
    tensors, _ = run_reference(read_bytes(Path(model_path)), inputs, what=str(model_path))
    return tensors
