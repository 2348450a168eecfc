"""Draws mutants at random, and puts them all into one design."""

import linecache
import random
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from tilewright.isa.errors import InputError
from tilewright.verification.mutation.changes import Change, changes
from tilewright.verification.mutation.netlist import Item, Module, modules

#: Mutant N is on in a simulation with `+mutant=N`.
SWITCH_VERILOG = """\
module mutant_switch #(parameter NUMBER = 0) (output reg on);
  integer chosen;
  initial begin
    on = 0;
    if ($value$plusargs("mutant=%d", chosen)) on = chosen == NUMBER;
  end
endmodule
"""

_Place = tuple[str, str, str]


@dataclass(frozen=True)
class Mutant:
    """One change to one item of a module, and so to every instance of that module."""

    number: int
    module: Module
    item: Item
    change: Change

    @property
    def signal(self) -> str:
        return self.module.signal(self.item)

    @property
    def source(self) -> str:
        return self.item.source or self.module.source


def draw(design: str, count: int, seed: int) -> list[Mutant]:
    """Every place of the source is as likely as any other, however many copies of it the design has.

    Each place has its own random numbers, so an edit elsewhere leaves its mutant as it was.
    """
    places = find_places(design)
    if count > len(places):
        raise InputError(f"the design has {len(places)} places to mutate; --count cannot be more")
    dice = {place: random.Random(f"{seed} {place}") for place in places}
    mutants = []
    for number, place in enumerate(sorted(places, key=lambda place: dice[place].random())[:count], 1):
        module, item = dice[place].choice(places[place])
        mutants.append(Mutant(number, module, item, dice[place].choice(changes(item))))
    return mutants


def find_places(design: str) -> dict[_Place, list[tuple[Module, Item]]]:
    """A place is a component's line. A helper's line, or a declaration, is one for each signal's name."""
    places = defaultdict(list)
    for module in modules(design):
        component = module.source.partition(":")[0]
        for item in filter(changes, module.items):
            is_own = item.kind != "process" and item.source.partition(":")[0] == component
            stem = "" if is_own else re.sub(r"\d+", "", module.signal(item))
            places[component, _line(item.source), stem].append((module, item))
    return places


def _line(source: str) -> str:
    file, _, number = source.partition(":")
    return linecache.getline(str(source_root() / file), int(number)).strip() if number else ""


def source_root() -> Path:
    """The folder that holds `hw/`."""
    found = find_spec("tilewright.hw")
    assert found and found.origin
    return Path(found.origin).parent.parent


def with_mutants(design: str, mutants: Sequence[Mutant]) -> str:
    """Each mutant is a changed copy of its item, and a multiplexer on a `mutant_switch` picks the result."""
    by_start: dict[int, list[Mutant]] = defaultdict(list)
    for mutant in mutants:
        by_start[mutant.item.start].append(mutant)
    for start, together in sorted(by_start.items(), reverse=True):
        item = together[0].item
        assert item.output
        text, result = "", item.output
        for mutant in together:
            name = f"\\mutant{mutant.number}"
            text += (
                f"  wire {name}_on\n  wire width {item.width} {name}_wrong\n"
                f"  wire width {item.width} {name}_right\n"
                f"  cell \\mutant_switch {name}_switch\n    parameter \\NUMBER {mutant.number}\n"
                f"    connect \\on {name}_on\n  end\n"
                f"{_driving(mutant.change.text, f'{name}_wrong')}"
                f"  cell $mux {name}_choice\n    parameter \\WIDTH {item.width}\n    connect \\S {name}_on\n"
                f"    connect \\A {name}_right\n    connect \\B {name}_wrong\n"
                f"    connect \\Y {result}\n  end\n"
            )
            result = f"{name}_right"
        design = design[:start] + text + _driving(item.text, result) + design[start + len(item.text) :]
    return design


def _driving(text: str, wire: str) -> str:
    """The item under a new name, with `wire` as its output."""
    header, _, body = text.partition("\n")
    body = re.sub(r"(assign |connect \\Y )\S+", lambda found: found[1] + wire, body)
    return f"{header.rpartition(' ')[0]} {wire}_logic\n{body}"
