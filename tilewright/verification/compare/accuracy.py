"""Holds each layer of the golden model against an oracle that rounds otherwise.

The oracle gets our own inputs for each layer, so that no error hides behind, or is blamed on, an earlier one.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from tilewright.isa.binary.program import LayerOutput, Program, TensorInfo
from tilewright.isa.binary.state import source_outputs
from tilewright.isa.dtypes import DTYPES, FLOATS, Array
from tilewright.isa.machine import Machine
from tilewright.report import Accuracy, Mismatch, OutputAccuracy
from tilewright.runtime.steps import Execution
from tilewright.verification.compare import tolerance
from tilewright.verification.compare.layers import Comparison, LayerTensors
from tilewright.verification.compare.places import at_element, at_layer

#: A tensor with fewer elements may be small all over just because its sums happen to cancel.
_FEW_ELEMENTS = 16
_NUDGE, _NUDGED_RUNS = 2.0**-10, 3


class Oracle(Protocol):
    name: str
    #: Whether the model's integers of 8 and 16 bits are steps of a scale, rather than exact.
    quantized: bool

    def key(self, output: LayerOutput) -> Any:
        """What the model's file calls the tensor."""

    def output_key(self, position: int, label: str) -> Any:
        """The same for an output of the model."""

    def run(
        self,
        wanted: Collection[Any],
        given: Mapping[Any, Array],
        change: Callable[[Array], Array] = np.asarray,
    ) -> dict[Any, Array]:
        """Computes the `wanted` tensors, while whatever reads one of those `given` reads that instead.

        `change` is applied to those given and to the model's inputs.
        """


def compare_within_tolerance(
    machine: Machine,
    program: Program,
    golden: Execution,
    oracle: Oracle,
    unfused: tuple[Program, Execution] | None = None,
) -> Comparison:
    """`unfused` is a run of the same model that supplies the tensors which fusion removed from this one."""
    tensors = LayerTensors(machine, program, golden)
    if mismatch := tensors.first_flaw():
        return Comparison(0, mismatch)
    stored = {oracle.key(output): (output, tensors.array(output)) for _, output in tensors.outputs}
    if unfused and not (more := LayerTensors(machine, *unfused)).first_flaw():
        stored = {oracle.key(output): (output, more.array(output)) for _, output in more.outputs} | stored
    results = {
        oracle.output_key(position, tensor.label): (tensor, array)
        for position, (tensor, array) in enumerate(
            zip(source_outputs(program), golden.source_outputs(program), strict=True)
        )
    }
    whole = oracle.run({*stored, *results}, {})
    # A rewrite may make up a tensor, which is then checked as a part of the layer after it.
    tensors.outputs = [(index, output) for index, output in tensors.outputs if oracle.key(output) in whole]
    if not tensors.outputs and any(layer.outputs for layer in program.layers):
        return Comparison(
            0, Mismatch(oracle.name, "golden model", "the oracle has none of the layers' tensors")
        )
    for index, output in tensors.outputs:
        if problem := _misfit(output, whole[oracle.key(output)]):
            return Comparison(0, at_layer(Mismatch(oracle.name, "golden model", problem), program, index))
    ours = {key: _as_in_model(*stored[key], like) for key, like in whole.items() if key in stored}
    judge = _Judge(program, tensors, oracle, ours, whole)
    layers, failures = judge.layers()
    outputs, wrong = judge.outputs({key: result for key, result in results.items() if key in whole})
    agreed = len(tensors.outputs) - len(failures)
    return Comparison(agreed, next(iter(failures + wrong), None), layers, outputs)


def _misfit(output: LayerOutput, expected: Array) -> str | None:
    tensor = output.tensor
    if expected.size != np.prod(tensor.shape) or (expected.dtype.kind in "iub") == (tensor.dtype in FLOATS):
        return f"the tensor is {DTYPES[tensor.dtype]} {tensor.shape}, not {expected.dtype} {expected.shape}"
    return None


def _as_in_model(output: LayerOutput, stored: Array, like: Array) -> Array:
    """With the axis order, shape and type that the model gives the tensor."""
    if output.axes:
        stored = stored.reshape([like.shape[axis] for axis in output.axes]).transpose(np.argsort(output.axes))
    if {stored.dtype, like.dtype} == {DTYPES["i8"], DTYPES["u8"]}:
        stored = stored.view(np.uint8) ^ 0x80
    with np.errstate(over="ignore"):
        return stored.astype(like.dtype, order="C").reshape(like.shape)


class _Judge:
    """`whole` has the oracle's tensors from the model's inputs alone."""

    def __init__(
        self,
        program: Program,
        tensors: LayerTensors,
        oracle: Oracle,
        ours: Mapping[Any, Array],
        whole: Mapping[Any, Array],
    ) -> None:
        self._program, self._tensors, self._oracle = program, tensors, oracle
        self._ours, self._whole = ours, whole
        self._alone = oracle.run(whole, ours)

    def layers(self) -> tuple[dict[int, Accuracy], list[Mismatch]]:
        layers: dict[int, Accuracy] = {}
        failures = []
        for index, output in self._tensors.outputs:
            key = self._oracle.key(output)
            accuracy, worst = self._measure(key, self._ours[key], output.tensor.dtype)
            if index not in layers or accuracy.excess > layers[index].excess:
                layers[index] = accuracy
            if accuracy.excess > 1:
                problem = f"given the same inputs, the layer is off by {accuracy}"
                mismatch = self._mismatch(problem, output.tensor, self._ours[key], self._alone[key], worst)
                element = _as_stored(worst, self._alone[key].shape, output.axes)
                failures.append(
                    at_layer(self._tensors.at_writer(mismatch, output, element), self._program, index)
                )
        return layers, failures

    def outputs(
        self, results: Mapping[Any, tuple[TensorInfo, Array]]
    ) -> tuple[tuple[OutputAccuracy, ...], list[Mismatch]]:
        """What the user gets, which a last transpose or cast may have made of a layer's tensor."""
        measured, failures = [], []
        for key, (tensor, ours) in results.items():
            whole = self._whole[key]
            if (ours.dtype, ours.shape) != (whole.dtype, whole.shape):
                problem = (
                    f"output '{tensor.label}' is {ours.dtype} {ours.shape}, not {whole.dtype} {whole.shape}"
                )
                failures.append(Mismatch(self._oracle.name, "golden model", problem))
                continue
            if not ours.size:
                continue
            accuracy, worst = self._measure(key, ours, tensor.dtype)
            if accuracy.excess > 1:
                problem = f"an output is off by {accuracy}"
                failures.append(self._mismatch(problem, tensor, ours, self._alone[key], worst))
            if accuracy.unit == "steps":
                continue
            measured.append(OutputAccuracy(tensor.label, accuracy.total_error, tolerance.cosine(ours, whole)))
            allowed = tolerance.WHOLE_MODEL_FACTOR * accuracy.tolerance
            # Single steps of a quantised model add up to anything, and few elements may cancel.
            if accuracy.total_error > allowed and not self._oracle.quantized and ours.size >= _FEW_ELEMENTS:
                problem = (
                    f"the layers' errors add up to {accuracy.total_error:.2g}, and {allowed:.2g} is allowed"
                )
                worst = tolerance.float_distance(ours, whole, 1.0).worst
                failures.append(self._mismatch(problem, tensor, ours, whole, worst))
        return tuple(measured), failures

    def _measure(self, key: Any, ours: Array, held_as: str) -> tuple[Accuracy, int]:
        alone, whole = self._alone[key], self._whole[key]
        if held_as not in FLOATS:
            steps, worst = tolerance.integer_distance(ours, alone)
            allowed = int(self._oracle.quantized and ours.dtype.kind != "b" and ours.itemsize <= 2)
            return Accuracy(steps, allowed, tolerance.integer_distance(ours, whole)[0], "steps"), worst
        types = {held_as, *(layer.narrowed or "f32" for layer in self._program.layers)}
        dtype = max(types, key=tolerance.TOLERANCES.__getitem__)
        limit, scale = tolerance.TOLERANCES[dtype], tolerance.SMALLEST_SCALES[dtype]
        distance = tolerance.float_distance(ours, alone, scale)
        if distance.error > limit and ours.size < _FEW_ELEMENTS:
            scale = max(scale, self._size_of_terms(key))
            distance = tolerance.float_distance(ours, alone, scale)
        total = tolerance.float_distance(ours, whole, scale).rms
        return Accuracy(distance.error, limit, total, "relative"), distance.worst

    def _size_of_terms(self, key: Any) -> float:
        """How large a tensor would be had its sums not cancelled, told by how it answers to small changes."""
        with np.errstate(invalid="ignore"):
            moves = np.abs([run[key].astype(np.float64) - self._alone[key] for run in self._nudged])
        return float(moves.max(initial=0.0, where=np.isfinite(moves))) / _NUDGE

    @cached_property
    def _nudged(self) -> list[dict[Any, Array]]:
        generator = np.random.default_rng(0)

        def nudge(array: Array) -> Array:
            if array.dtype.kind != "f":
                return array
            with np.errstate(over="ignore"):
                return np.asarray(array * generator.uniform(1 - _NUDGE, 1 + _NUDGE, array.shape), array.dtype)

        return [self._oracle.run(self._whole, self._ours, nudge) for _ in range(_NUDGED_RUNS)]

    def _mismatch(
        self, problem: str, tensor: TensorInfo, ours: Array, expected: Array, worst: int
    ) -> Mismatch:
        """The element is named as the model has it, whatever the order in which it is stored."""
        mismatch = Mismatch(self._oracle.name, "golden model", problem)
        mismatch = replace(mismatch, expected=expected.flat[worst].item(), actual=ours.flat[worst].item())
        return at_element(mismatch, replace(tensor, shape=expected.shape), worst)


def _as_stored(element: int, shape: tuple[int, ...], axes: tuple[int, ...]) -> int:
    if not axes:
        return element
    place = np.unravel_index(element, shape)
    return int(np.ravel_multi_index([place[axis] for axis in axes], [shape[axis] for axis in axes]))
