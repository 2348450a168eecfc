"""What the debugger needs of a program, at either level."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tilewright.isa.diagnostics import quote, suggest
from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError
from tilewright.isa.pto.ir import Type

#: How many lines or instructions a listing shows on each side.
CONTEXT = 4


class UsageError(InputError):
    """A request that the debugger cannot follow. The program's state is unchanged."""

    def __init__(self, problem: str, hint: str) -> None:
        super().__init__(f"{problem}\n  hint: {hint}")
        self.problem, self.hint = problem, hint


@dataclass(frozen=True)
class Place:
    """An operation with its `line` and its loops' `indices`, an instruction with its `pc`, or a host step.

    `depth` counts the bodies or hardware loops around it, and `step` numbers its kernel or host step.
    `core` is given once a kernel has started a second.
    """

    name: str
    text: str
    depth: int = 0
    line: int | None = None
    indices: Mapping[str, int] = field(default_factory=dict)
    step: int | None = None
    pc: int | None = None
    layer: int | None = None
    core: int | None = None

    @property
    def position(self) -> str:
        if self.line is not None:
            return ", ".join([f"line {self.line}", *(f"%{name}={n}" for name, n in self.indices.items())])
        if self.pc is None:
            return f"step {self.step}"
        step = f"step {self.step}, " if self.step else ""
        return step + ("" if self.core is None else f"core {self.core}, ") + f"pc {self.pc}"

    def __str__(self) -> str:
        return f"{self.position}: {self.text}"

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value not in (None, {})}


@dataclass(frozen=True)
class Variable:
    """What a name stands for: `array`, which lies from byte `base` of `memory`. A scalar has no axes.

    `known` marks the elements that have been computed, if not all have.
    """

    name: str
    type: Type
    array: Array
    memory: str
    base: int = 0
    known: Array | None = None
    origin: str = ""


@dataclass(frozen=True)
class Definition:
    """A name gets a value. `old` is the one that it had, if any."""

    new: Variable
    old: Variable | None = None


@dataclass(frozen=True)
class Write:
    """Bytes of a memory, with what each held before and after. `old_known` marks those that held anything."""

    memory: str
    addresses: Array
    old: Array
    new: Array
    old_known: Array | None = None


@dataclass(frozen=True)
class Event:
    """An operation or an instruction has run."""

    place: Place
    results: tuple[Definition, ...] = ()
    writes: tuple[Write, ...] = ()


class Target(ABC):
    """One run of a program. `place` is what runs next, or what faulted, or None at the end."""

    place: Place | None = None
    fault: str | None = None
    #: Called with the state as the event left it. Without one, writes are not worked out.
    observer: Callable[[Event], None] | None = None

    @abstractmethod
    def advance(self) -> None:
        """Runs what is at `place`."""

    @abstractmethod
    def condition(self, words: str) -> tuple[str, Callable[[Place], bool]]:
        """A breakpoint's description and its test, which holds for later runs too."""

    @abstractmethod
    def find(self, name: str) -> Variable:
        """Raises `UsageError` for a name that the program lacks."""

    @abstractmethod
    def names(self) -> list[str]:
        """Those that have a value by now."""

    @abstractmethod
    def operands(self) -> tuple[dict[str, Any], dict[str, Variable]]:
        """The attributes or fields at `place`, and the operands by role."""

    @abstractmethod
    def frames(self) -> list[str]:
        """What lies around `place`, outermost first."""

    @abstractmethod
    def listing(self, around: int | None) -> list[str]:
        """The lines or instructions near that one, or near `place`."""

    @abstractmethod
    def intermediates(self) -> tuple[dict[str, Array], int]:
        """All that has been computed, and how many values were too many to keep."""

    @abstractmethod
    def outputs(self) -> dict[str, Array]:
        """Of a run that has finished."""


def whole_number(text: str, what: str) -> int:
    if not re.fullmatch(r"[-+]?(0x[0-9a-f]{1,15}|[0-9]{1,18})", text := text.strip().lower()):
        raise UsageError(f"{what} must be a whole number, not {quote(text)}", "write it as 64 or 0x40")
    return int(text, 16 if "x" in text else 10)


def unknown(what: str, word: str, choices: Iterable[str]) -> UsageError:
    return UsageError(f"there is no {what} {quote(word)}", suggest(word, choices) or "the program has none")
