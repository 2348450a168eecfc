"""Holds each layer of the golden model against an oracle that rounds otherwise.

The oracle gets our own inputs for each layer, so that no error hides behind, or is blamed on, an earlier one.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from tilewright.isa.dtypes import DTYPES, FLOATS, Array
from tilewright.isa.machine import Machine
from tilewright.isa.program import LayerOutput, Program
from tilewright.report import Accuracy, Mismatch, OutputAccuracy
from tilewright.runtime.steps import Execution
from tilewright.verification import tolerance
from tilewright.verification.layers import Comparison, LayerTensors
from tilewright.verification.places import at_element, at_layer

#: A tensor with fewer elements may be small all over just because its sums happen to cancel.
_FEW_ELEMENTS = 16
_NUDGE, _NUDGED_RUNS = 2.0**-10, 3


class Oracle(Protocol):
    name: str
    #: Whether the model's integers of 8 and 16 bits are steps of a scale, rather than exact.
    quantized: bool

    def key(self, output: LayerOutput) -> Any:
        """What the model's file calls the tensor."""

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
    whole = oracle.run(stored, {})
    # A rewrite may make up a tensor, which is then checked as a part of the layer after it.
    tensors.outputs = [(index, output) for index, output in tensors.outputs if oracle.key(output) in whole]
    if not tensors.outputs and any(layer.outputs for layer in program.layers):
        return Comparison(
            0, Mismatch(oracle.name, "golden model", "the oracle has none of the layers' tensors")
        )
    for index, output in tensors.outputs:
        if problem := _misfit(output, whole[oracle.key(output)]):
            return Comparison(0, at_layer(Mismatch(oracle.name, "golden model", problem), program, index))
    ours = {key: _as_in_model(*stored[key], like) for key, like in whole.items()}
    return _Judge(program, tensors, oracle, ours, whole).compare()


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
        self._alone = oracle.run(ours, ours)

    def compare(self) -> Comparison:
        layers: dict[int, Accuracy] = {}
        outputs, failures, drifts = [], [], []
        labels = {tensor.label for tensor in self._program.outputs}
        for index, output in self._tensors.outputs:
            key = self._oracle.key(output)
            accuracy, worst = self._measure(index, output)
            if index not in layers or accuracy.excess > layers[index].excess:
                layers[index] = accuracy
            if accuracy.error > accuracy.tolerance:
                problem = f"given the same inputs, the layer is off by {accuracy}"
                failures.append(self._mismatch(problem, index, output, self._alone[key], worst))
            if output.tensor.label not in labels or accuracy.unit != "relative":
                continue
            ours, whole = self._ours[key], self._whole[key]
            outputs.append(
                OutputAccuracy(output.tensor.label, accuracy.total_error, tolerance.cosine(ours, whole))
            )
            allowed = tolerance.WHOLE_MODEL_FACTOR * accuracy.tolerance
            # Single steps of a quantised model add up to anything, and few elements may cancel.
            if accuracy.total_error > allowed and not self._oracle.quantized and ours.size >= _FEW_ELEMENTS:
                problem = (
                    f"the layers' errors add up to {accuracy.total_error:.2g}, and {allowed:.2g} is allowed"
                )
                worst = tolerance.float_distance(ours, whole, 1.0).worst
                drifts.append(self._mismatch(problem, index, output, whole, worst))
        agreed = len(self._tensors.outputs) - len(failures)
        return Comparison(agreed, next(iter(failures + drifts), None), layers, tuple(outputs))

    def _measure(self, index: int, output: LayerOutput) -> tuple[Accuracy, int]:
        key = self._oracle.key(output)
        ours, alone, whole = self._ours[key], self._alone[key], self._whole[key]
        if output.tensor.dtype not in FLOATS:
            steps, worst = tolerance.integer_distance(ours, alone)
            allowed = int(self._oracle.quantized and ours.dtype.kind != "b" and ours.itemsize <= 2)
            return Accuracy(steps, allowed, tolerance.integer_distance(ours, whole)[0], "steps"), worst
        types = (output.tensor.dtype, self._program.layers[index].narrowed or "f32")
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

        return [self._oracle.run(self._ours, self._ours, nudge) for _ in range(_NUDGED_RUNS)]

    def _mismatch(
        self, problem: str, index: int, output: LayerOutput, expected: Array, worst: int
    ) -> Mismatch:
        """The element is named as the model has it, whatever the order in which it is stored."""
        mismatch = Mismatch(
            self._oracle.name,
            "golden model",
            problem,
            expected=expected.flat[worst].item(),
            actual=self._ours[self._oracle.key(output)].flat[worst].item(),
        )
        mismatch = at_element(mismatch, replace(output.tensor, shape=expected.shape), worst)
        if output.axes:
            place = np.unravel_index(worst, expected.shape)
            order = output.axes
            worst = int(np.ravel_multi_index([place[a] for a in order], [expected.shape[a] for a in order]))
        return at_layer(self._tensors.at_writer(mismatch, output, worst), self._program, index)
