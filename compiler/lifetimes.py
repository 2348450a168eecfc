"""When each tensor of a kernel is needed, and how much it matters where it lives."""

from dataclasses import dataclass, field
from itertools import accumulate

from tilewright.compiler.stages import Staged
from tilewright.isa.pto.ir import Value
from tilewright.isa.pto.operations import MATRIX

# A guess, as the count may be known only at run time.
_TURNS_OF_A_LOOP = 8


@dataclass
class Lifetime:
    """`depth` counts the loops around its making, and `traffic` the bytes moved if it is not resident.

    It `waits` if it lives through a matrix stage that does not use it.
    """

    tensor: Value
    stages: range
    alignment: int
    depth: int
    traffic: int
    waits: bool = False
    read_with: set[str] = field(default_factory=set)

    @property
    def name(self) -> str:
        return self.tensor.name


def lifetimes(staged: Staged) -> list[Lifetime]:
    """In the order of their making. A tensor from before a loop that uses it is needed to the loop's end."""
    alignments = {
        staged.aliases[name].name if name in staged.aliases else name: multiple
        for name, multiple in staged.function.alignments.items()
    }
    lives: dict[str, Lifetime] = {}
    matrix_uses: dict[str, int] = {}
    loops: list[tuple[int, set[str]]] = []
    for index, stage in enumerate(staged.stages):
        kind = stage.ops[0].name
        read = {staged.storage(value).name for value in stage.operands} & lives.keys()
        made = [staged.storage(value) for value in stage.made]
        for tensor in made:
            lives[tensor.name] = Lifetime(
                tensor, range(index, index), alignments.get(tensor.name, 1), len(loops), 0
            )
        used = read | {tensor.name for tensor in made}
        for name in used:
            # In a loop, a stage mostly takes a part of an outer tensor.
            lives[name].traffic += lives[name].tensor.type.bytes * _TURNS_OF_A_LOOP ** lives[name].depth
            matrix_uses[name] = matrix_uses.get(name, 0) + (kind in MATRIX)
        for name in read:
            lives[name].read_with |= read
        if kind == "end_loop":
            start, inside = loops.pop()
            used |= {name for name in inside if lives[name].stages.start < start}
        if loops:
            loops[-1][1].update(used)
        if kind == "loop":
            loops.append((index, set()))
        for name in used:
            lives[name].stages = range(lives[name].stages.start, index + 1)

    before = [0, *accumulate(stage.ops[0].name in MATRIX for stage in staged.stages)]
    for name, life in lives.items():
        life.waits = before[life.stages.stop] - before[life.stages.start] > matrix_uses[name]
    return list(lives.values())
