"""A PTO program as lines of text, which are easy to add and to take away, with its inputs."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from tilewright.isa.dtypes import Array
from tilewright.isa.errors import SourceError
from tilewright.isa.machine import Machine
from tilewright.isa.pto.parser import parse
from tilewright.sources.pto_program import PtoProgram, Variant

FILE_NAME = "kernel.pto"


def names_in(text: str) -> list[str]:
    return re.findall(r"%(\w+)", text)


def results_of(line: str) -> list[str]:
    head = re.match(r"%[\w%, ]+ = ", line)
    return names_in(head[0]) if head else []


@dataclass(frozen=True, eq=False)
class Source:
    """`parameters` has the type of each name, and `data` the array of each that is an input.

    The function takes the parameters that its `lines` use, and returns the values that they leave unread.
    """

    machine: Machine
    parameters: Mapping[str, str]
    lines: tuple[str, ...]
    data: Mapping[str, Array] = field(repr=False)

    @cached_property
    def text(self) -> str:
        uses = Counter(names_in("\n".join(self.lines)))
        parameters = [f"  %{name}: {kind}," for name, kind in self.parameters.items() if uses[name]]
        body, returned = [], []
        for depth, line in self.nested():
            body.append("  " * (depth + 1) + line)
            results = [] if depth else results_of(line)
            returned += [f"%{name}" for name in results if uses[name] == 1 or " = segment " in line]
        ending = [f"  return {', '.join(returned)}"] if returned else []
        return "\n".join(["pto 1", "func @random(", *parameters, ") {", *body, *ending, "}", ""])

    @cached_property
    def variant(self) -> Variant:
        return PtoProgram(parse(self.text, FILE_NAME)).bind(machine=self.machine)

    @property
    def inputs(self) -> list[Array]:
        return [self.data[tensor.label] for tensor in self.variant.inputs]

    def nested(self) -> Iterator[tuple[int, str]]:
        """Each line, with the number of bodies around it."""
        depth = 0
        for line in self.lines:
            depth -= line.startswith("}")
            yield depth, line
            depth += line.endswith("{")

    def is_valid(self) -> bool:
        """Whether it verifies, and the interpreter runs it without a fault."""
        try:
            self.variant.interpreter(self.inputs).run()
        except SourceError:
            return False
        return True
