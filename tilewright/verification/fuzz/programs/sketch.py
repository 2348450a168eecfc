"""A random program before it has events, addresses of code or initial loads.

Those are worked out from it, so whatever shrinking leaves of a sketch is again free of races.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tilewright.isa.machine import InstructionSpec, Machine


@dataclass(frozen=True)
class Op:
    """An instruction, with `fields` as the unit is to see them and `patches` as (field, register).

    A patch by a loop's counter moves its field on in each round. One by a register whose value is known is
    made up for in the encoded field. The instruction waits for the units `after`, needed or not.
    """

    name: str
    fields: Mapping[str, int]
    patches: tuple[tuple[str, int], ...] = ()
    after: tuple[str, ...] = ()


@dataclass(frozen=True)
class Loop:
    """`head` is the `loop` instruction. The register `counter`, unless it is 0, goes from 0 up by `step`.

    With `closing`, a branch on that condition takes the place of `head`.
    """

    head: Op
    body: tuple["Statement", ...]
    counter: int = 0
    step: int = 1
    closing: str | None = None

    @property
    def span(self) -> int:
        return max(self.head.fields["count"] - 1, 0) * self.step


@dataclass(frozen=True)
class Skip:
    """`head` is a branch over the body."""

    head: Op
    body: tuple["Statement", ...]


@dataclass(frozen=True)
class Exchange:
    """Each of the cores `producers` posts to all of the `consumers`, which await them."""

    producers: tuple[int, ...]
    consumers: tuple[int, ...]


Statement = Op | Loop | Skip
#: A statement and its core, in an order in which one core could run them all.
Step = tuple[int, Statement | Exchange]


@dataclass(frozen=True)
class Tensor:
    """Random bytes in a segment of their own, which start at `phase` within a page of 4 KiB."""

    size: int
    phase: int
    writable: bool


@dataclass(frozen=True)
class Sketch:
    """`tensors` are by segment. The scratchpad starts with the bytes of `image`, over and over.

    If `skewed`, a tensor's segment starts where it does, which assembly cannot say. Otherwise the segment is
    aligned, and the tensor lies at an offset.
    """

    steps: tuple[Step, ...]
    tensors: Mapping[int, Tensor]
    image: int
    constant_bytes: int
    scratch_bytes: int
    data_seed: int
    skewed: bool
    #: The compressed streams, which follow the random constants.
    streams: bytes = b""


def ops_in(statements: Sequence[Statement | Exchange]) -> Iterator[Op]:
    for statement in statements:
        if isinstance(statement, Op):
            yield statement
        elif not isinstance(statement, Exchange):
            yield statement.head
            yield from ops_in(statement.body)


def with_action(machine: Machine, action: str, unit: str = "sequencer", field: str = "") -> InstructionSpec:
    """The plainest instruction that does this, and has the `field` if one is named."""
    specs = (spec for spec in machine.instructions.values() if (spec.action, spec.unit) == (action, unit))
    return min((s for s in specs if not field or field in s.fields), key=lambda spec: len(spec.fields))
