"""Groups a kernel's operations into stages, each of which fills one tensor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tilewright.compiler.tensor.partition import copy_of
from tilewright.compiler.tensor.rewriter import count_uses
from tilewright.isa.pto.ir import Function, Op, Value
from tilewright.isa.pto.operations import CONTROL, ELEMENTWISE, MEMORY, MOVES

LONGEST_STAGE = 13


@dataclass(frozen=True)
class Stage:
    """An operation, and the element-wise ones that take each of its tiles in turn."""

    ops: tuple[Op, ...]

    @property
    def result(self) -> Value:
        return self.ops[-1].result

    @property
    def made(self) -> tuple[Value, ...]:
        """The new tensor, unless the stage is one of control or writes to an old one."""
        return self.ops[-1].results

    @property
    def chain(self) -> tuple[Op, ...]:
        return tuple(op for op in self.ops if op.name in ELEMENTWISE)

    @property
    def operands(self) -> list[Value]:
        """The tensors that the stage reads."""
        own = {value.name for op in self.ops for value in op.results}
        return [value for op in self.ops for value in op.operands.values() if value.name not in own]


@dataclass(frozen=True)
class Staged:
    """A kernel as stages. Reshapes are gone: `storage` gives the tensor whose bytes a value is."""

    function: Function
    stages: tuple[Stage, ...]
    aliases: Mapping[str, Value]

    def storage(self, value: Value) -> Value:
        return self.aliases.get(value.name, value)


def make_stages(function: Function, *, fuse: bool) -> Staged:
    ops, aliases = _resolve_reshapes(function)
    uses = count_uses(function)
    stages, start = [], 0
    while start < len(ops):
        length = _stage_length(ops[start : start + LONGEST_STAGE], uses) if fuse else 1
        stages.append(Stage(tuple(ops[start : start + length])))
        start += length
    return Staged(function, tuple(stages), aliases)


def _stage_length(ops: Sequence[Op], uses: Mapping[str, int]) -> int:
    """The most operations, from the first on, of which only the last has a result that any other reads."""
    if ops[0].name in (*MOVES, *MEMORY, *CONTROL):
        return 1
    longest, unread = 1, {ops[0].result.name: uses[ops[0].result.name]}
    for length, op in enumerate(ops[1:], 2):
        if op.name not in ELEMENTWISE or op.result.shape != ops[0].result.shape:
            break
        for value in (op.operands[role] for role in "ab" if role in op.operands):
            if value.name in unread:
                unread[value.name] -= 1
        if not any(unread.values()):
            longest = length
        unread[op.result.name] = uses[op.result.name]
    return longest


def _resolve_reshapes(function: Function) -> tuple[list[Op], dict[str, Value]]:
    """An output lends its bytes to the tensor that it reshapes, unless that one has a home already."""
    outputs = {value.name for value in function.outputs}
    housed = {value.name for value in function.inputs} | function.constants.keys() | outputs
    roots: dict[str, Value] = {}
    homes: dict[str, Value] = {}
    ops = []
    for op in function.ops:
        if op.name != "reshape":
            ops.append(op)
            continue
        root = roots.get(op.operands["x"].name, op.operands["x"])
        if op.result.name in outputs and root.name in housed:
            ops.append(copy_of(op.operands["x"], op.result, op.layer, op.at))
            continue
        roots[op.result.name] = root
        if op.result.name in outputs:
            homes[root.name] = op.result
            housed.add(root.name)
    return ops, homes | {name: homes.get(root.name, root) for name, root in roots.items()}
