"""What a user changes in a model: where it ends, which outputs are its state, and its custom operators."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tilewright.compiler.refusals import Unrunnable
from tilewright.isa.diagnostics import quote, suggest
from tilewright.isa.dtypes import DTYPES, Array
from tilewright.isa.pto.ir import Carried, Function, Value
from tilewright.isa.pto.syntax import Module

#: A kernel, or a function of arrays for the host.
Custom = Module | Callable[..., Any]

WAYS_ROUND = (
    "hint: --until TENSOR ends the model before an operator, and --op NAME=FILE gives a custom operator a "
    "kernel; in Python, `ops` also takes a function for the host. `tilewright stats` lists the layers"
)


@dataclass(frozen=True)
class Edits:
    """`state` maps an input's name to an output's, and `ops` a custom operator's name to what computes it."""

    state: Mapping[str, str] = field(default_factory=dict)
    until: Sequence[str] = ()
    ops: Mapping[str, Custom] = field(default_factory=dict)

    def ends(self, known: Collection[str]) -> list[str]:
        """The outputs of the model once it is cut. `known` has its tensors' names."""
        for name in self.until:
            if name not in known:
                raise Unrunnable(
                    f"--until: the model computes no tensor {quote(name)}; {suggest(name, known)}"
                )
        return list(dict.fromkeys([*self.until, *(name for name in self.state.values() if name in known)]))

    def check_ops(self, present: Collection[str]) -> None:
        for name in self.ops:
            if name not in present:
                near = suggest(name, present) if present else "it has none"
                raise Unrunnable(f"--op: the model has no custom operator {quote(name)}; {near}")


def with_state(
    function: Function,
    pairs: Mapping[str, str],
    aliases: tuple[Mapping[str, int], Mapping[str, int]] = ({}, {}),
    initial: Callable[[int], Array | None] = lambda position: None,
) -> Function:
    """`aliases` has further names for the positions of the inputs, and of the outputs."""
    carried = list(function.carried)
    for old, new in pairs.items():
        at = _position(old, "input", function.input_labels, aliases[0])
        to = _position(new, "output", function.output_labels, aliases[1])
        types = [_described(value) for value in (function.inputs[at], function.outputs[to])]
        if types[0] != types[1]:
            raise Unrunnable(
                f"--state: input {quote(old)} is {types[0]}, but output {quote(new)} is {types[1]}"
            )
        if any(at == each.input or to == each.output for each in carried):
            raise Unrunnable(f"--state: {quote(old)} or {quote(new)} is already a part of the state")
        if not function.inputs[at].type.elements or function.inputs[at].type.layout != "row":
            raise Unrunnable(f"--state: input {quote(old)} must have elements, in row-major order")
        carried.append(Carried(at, to, initial(at)))
    return replace(function, carried=tuple(carried))


def _position(name: str, role: str, labels: Sequence[str], aliases: Mapping[str, int]) -> int:
    known = {**aliases, **{label: at for at, label in enumerate(labels)}}
    if name not in known:
        raise Unrunnable(f"--state: there is no {role} {quote(name)}; {suggest(name, known)}")
    return known[name]


def _described(value: Value) -> str:
    return f"{DTYPES[value.dtype].name} {list(value.shape)}"
