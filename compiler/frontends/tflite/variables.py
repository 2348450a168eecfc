"""Turns a model's variables into inputs and outputs, so that each tensor is written once."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from tilewright.compiler.frontends.tflite.model import ABSENT, Model, Operator, Tensor
from tilewright.compiler.refusals import Unrunnable, require
from tilewright.isa.dtypes import DTYPES, Array
from tilewright.isa.pto.ir import Carried

#: These change each of their inputs that is a variable tensor.
RECURRENT = (
    *("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN", "SVDF"),
    *("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM"),
)
ACCESSES = ("READ_VARIABLE", "ASSIGN_VARIABLE")
#: Once the state is explicit, these have no inputs and no outputs.
DECLARATIONS = ("VAR_HANDLE", "CALL_ONCE")


@dataclass(frozen=True)
class Explicit:
    """`sources` has, for each tensor that was added, the one in which LiteRT has its value after a call."""

    model: Model
    carried: tuple[Carried, ...]
    sources: dict[int, int]


def resource_of(handle: Operator) -> tuple[bytes, bytes]:
    return handle.options.get("container") or b"", handle.options.get("shared_name") or b""


def real_zeros(tensor: Tensor) -> Array:
    return np.full(tensor.shape, tensor.zeros[0] if tensor.zeros else 0, DTYPES[tensor.dtype])


def with_explicit_state(model: Model) -> Explicit:
    """Operators and tensors keep their indices. The state comes after the model's inputs and outputs."""
    rewriter = _Rewriter(model)
    operators = tuple(map(rewriter.rewritten, model.operators))
    outputs = tuple(map(rewriter.latest_of, model.outputs))
    firsts, lasts = rewriter.firsts, rewriter.latest
    carried = tuple(
        Carried(len(model.inputs) + at, len(outputs) + at, rewriter.initial(key))
        for at, key in enumerate(firsts)
    )
    inputs, outputs = (*model.inputs, *firsts.values()), (*outputs, *(lasts[key] for key in firsts))
    explicit = replace(
        model, tensors=tuple(rewriter.tensors), operators=operators, inputs=inputs, outputs=outputs
    )
    return Explicit(explicit, carried, rewriter.sources)


def for_litert(model: Model) -> tuple[Model, dict[int, int]]:
    """An explicit model in the format's own operators, and the variable that each update is written to."""
    homes: dict[int, int] = {}
    operators = []
    for op in model.operators:
        inputs, count = tuple(homes.get(at, at) for at in op.inputs), len(op.outputs) - len(op.updates)
        homes |= {new: inputs[at] for at, new in zip(op.updates, op.outputs[count:], strict=True)}
        if op.name in ACCESSES:
            shape = model.tensors[op.outputs[0]].shape
            operators.append(Operator("RESHAPE", inputs, op.outputs, {"new_shape": shape}))
        elif op.name not in DECLARATIONS:
            operators.append(replace(op, inputs=inputs, outputs=op.outputs[:count], updates=()))
    outputs = tuple(homes.get(at, at) for at in model.outputs)
    return replace(model, operators=tuple(operators), outputs=outputs), homes


class _Rewriter:
    """A variable goes by its tensor's index, or by its resource's name."""

    def __init__(self, model: Model) -> None:
        self._model, self.tensors = model, list(model.tensors)
        self.firsts: dict[Hashable, int] = {}
        self.latest: dict[Hashable, int] = {}
        self.sources: dict[int, int] = {}
        self._handles: dict[int, tuple[bytes, bytes]] = {}
        self._initial: dict[Hashable, Array] = {}

    def rewritten(self, op: Operator) -> Operator:
        if op.name == "VAR_HANDLE":
            self._handles |= dict.fromkeys(op.outputs, resource_of(op))
        elif op.name == "CALL_ONCE":
            self._initialise(op.graphs[0])
        elif op.name in ACCESSES:
            return self._access(op)
        else:
            inputs = tuple(map(self.latest_of, op.inputs))
            updates = tuple(at for at, x in enumerate(op.inputs) if x in self.latest and op.name in RECURRENT)
            news = (self._next(op.inputs[at], op.inputs[at]) for at in updates)
            return replace(op, inputs=inputs, outputs=(*op.outputs, *news), updates=updates)
        return Operator(op.name, (), ())

    def latest_of(self, index: int) -> int:
        if index != ABSENT and self.tensors[index].variable and index not in self._model.inputs:
            self.firsts.setdefault(index, index)
            return self.latest.setdefault(index, index)
        return index

    def initial(self, key: Hashable) -> Array | None:
        tensor = self.tensors[self.firsts[key]]
        if tensor.dtype not in DTYPES or 0 in tensor.shape:
            raise Unrunnable(f"the variable '{tensor.name}' is empty, or has the type {tensor.dtype}")
        # LiteRT starts only a variable of int8 at its zero point.
        first = self._initial.get(key, real_zeros(tensor) if tensor.dtype == "i8" else None)
        if first is not None and (first.shape, first.dtype) != (tensor.shape, DTYPES[tensor.dtype]):
            raise Unrunnable(f"the variable '{tensor.name}' changes its shape or its type")
        return first

    def _access(self, op: Operator) -> Operator:
        reads = op.name == "READ_VARIABLE"
        is_sound = (len(op.inputs), len(op.outputs)) == (
            (1, 1) if reads else (2, 0)
        ) and ABSENT not in op.inputs
        require(
            is_sound and op.inputs[0] in self._handles, f"a {op.name} does not name a variable and a tensor"
        )
        key, other = self._handles[op.inputs[0]], op.outputs[0] if reads else op.inputs[1]
        like = replace(self.tensors[other], data=None, dynamic_axes=(), variable=False)
        if key not in self.firsts:
            self.firsts[key] = self.latest[key] = len(self.tensors)
            self.tensors.append(replace(like, name=key[1].decode(errors="replace")))
        own = self.tensors[self.firsts[key]]
        if (own.shape, own.dtype) != (like.shape, like.dtype):
            raise Unrunnable(f"the variable '{own.name}' changes its shape or its type")
        if reads:
            self.sources.setdefault(self.latest[key], other)
            return Operator(op.name, (self.latest[key],), op.outputs)
        return Operator(op.name, (self.latest_of(other),), (self._next(key, other),))

    def _next(self, key: Hashable, source: int) -> int:
        first = self.tensors[self.firsts[key]]
        self.latest[key] = len(self.tensors)
        self.sources[len(self.tensors)] = source
        self.tensors.append(replace(first, name=f"{first.name}/next"))
        return self.latest[key]

    def _initialise(self, graph: Model) -> None:
        handles = {
            at: resource_of(op) for op in graph.operators if op.name == "VAR_HANDLE" for at in op.outputs
        }
        for op in (op for op in graph.operators if op.name != "VAR_HANDLE"):
            is_plain = op.name == "ASSIGN_VARIABLE" and len(op.inputs) == 2 and op.inputs[0] in handles
            if not is_plain or (data := graph.tensors[op.inputs[1]].data) is None:
                raise Unrunnable(f"its CALL_ONCE has a {op.name}, but may only give constants to variables")
            self._initial[handles[op.inputs[0]]] = data
