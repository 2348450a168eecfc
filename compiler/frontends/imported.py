"""What a model's front end gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from tilewright.compiler.frontends.custom import CustomCall
from tilewright.compiler.notes import Note
from tilewright.isa.binary.program import TensorInfo
from tilewright.isa.pto.ir import Function, labelled

Span = tuple[int, ...]


@dataclass(frozen=True)
class Imported:
    """`spans` and `aliases` are empty, or have each input's as in `TensorInfo`."""

    function: Function
    notes: tuple[Note, ...] = ()
    spans: tuple[Span | None, ...] = ()
    aliases: tuple[str | None, ...] = ()
    calls: tuple[CustomCall, ...] = ()

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        infos = labelled(self.function.inputs, self.function.input_labels)
        return described(infos, self.spans, self.aliases)


def described(
    inputs: Sequence[TensorInfo], spans: Sequence[Span | None], aliases: Sequence[str | None]
) -> tuple[TensorInfo, ...]:
    """The inputs, with what their PTO does not say."""
    return tuple(
        replace(info, span=span, alias=None if alias == info.label else alias)
        for info, span, alias in zip_longest(inputs, spans, aliases)
    )
