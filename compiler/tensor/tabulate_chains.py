"""Makes one look-up of element-wise operations that are a function of one 8-bit tensor."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tilewright.compiler.tensor.rewriter import count_uses, in_each_body
from tilewright.golden.pto.interpreter import evaluate
from tilewright.golden.timing.rates import vector_lanes
from tilewright.isa.dtypes import DTYPES, FLOATS, Array, item_bytes
from tilewright.isa.machine import Machine
from tilewright.isa.pipeline import TABLE_ENTRIES
from tilewright.isa.pto.ir import Function, Op, Type, Value
from tilewright.isa.pto.operations import ELEMENTWISE, LANE, MATRIX


class _Chain(NamedTuple):
    """`ops` lead from `root` to a value, which the last of them gives."""

    root: Value
    ops: tuple[Op, ...]


def tabulate_chains(function: Function, machine: Machine) -> Function:
    """Where that is no slower. After a matrix operation a table of bytes is free, as the drain takes it."""
    uses, constants = count_uses(function), dict(function.constants)

    def tabulated(ops: Sequence[Op]) -> Iterator[Op]:
        chains = _find_chains(ops, constants)
        drained = {op.result.name for op in ops if op.name in MATRIX and "table" not in op.operands}
        replaced: dict[Op, Op | None] = {}
        for op in reversed(ops):
            chain = chains.get(op.results[0].name) if op.results and op not in replaced else None
            if chain is None or op.result.dtype in FLOATS:
                continue
            spared, reads = _spared(chain, uses)
            root = chain.root
            is_free = root.name in drained and reads[root.name] == uses[root.name] and _is_byte(op.result)
            cycles = 0 if is_free else _table_cycles(machine, op.result)
            if len(spared) > 1 and cycles <= sum(_cycles(machine, each) for each in spared):
                table = Value(f"{op.result.name}.table", Type((TABLE_ENTRIES,), op.result.dtype))
                constants[table.name] = _entries(chain, constants)
                replaced |= dict.fromkeys(spared)
                replaced[op] = replace(op, name="lookup", operands={"a": root, "table": table}, attributes={})
        return filter(None, (replaced.get(op, op) for op in ops))

    if "tw.lookup" not in machine.selection:
        return function
    return replace(in_each_body(function, tabulated), constants=constants)


def fold_offsets(function: Function) -> Function:
    """A chain that only adds a number, as from unsigned to signed, moves a convolution's zero point."""
    constants = dict(function.constants)

    def folded(ops: Sequence[Op]) -> Iterator[Op]:
        chains = _find_chains(ops, constants)
        for op in ops:
            chain = chains.get(op.operands["x"].name) if op.name == "qconv2d" and not op.on_tiles else None
            if chain and _is_byte(op.operands["x"]):
                given = np.arange(TABLE_ENTRIES).astype(DTYPES[chain.root.dtype])
                offsets = _entries(chain, constants).astype(int) - given
                if not np.ptp(offsets):
                    zero = op.attributes["x_zero"] - int(offsets[0])
                    op = replace(
                        op,
                        operands={**op.operands, "x": chain.root},
                        attributes={**op.attributes, "x_zero": zero},
                    )
            yield op

    return in_each_body(function, folded)


def _is_byte(value: Value) -> bool:
    return value.dtype in ("i8", "u8")


def _find_chains(ops: Sequence[Op], constants: dict[str, Array]) -> dict[str, _Chain]:
    """By the value that each gives. A chain starts as early as it can."""
    chains: dict[str, _Chain] = {}
    for op in ops:
        if op.name not in ELEMENTWISE or op.name == LANE or op.on_tiles or "at" in op.operands:
            continue
        varying = [
            value
            for role, value in op.operands.items()
            if value.name not in constants or (role != "table" and value.type.elements > 1)
        ]
        if not varying or any(v.shape != op.result.shape or v == op.operands.get("table") for v in varying):
            continue
        before = [chains.get(value.name) or _Chain(value, ()) for value in varying]
        if len({chain.root for chain in before}) == 1 and _is_byte(root := before[0].root):
            steps = dict.fromkeys(step for chain in before for step in chain.ops)
            if len(steps) < TABLE_ENTRIES:
                chains[op.result.name] = _Chain(root, (*steps, op))
    return chains


def _spared(chain: _Chain, uses: Counter[str]) -> tuple[list[Op], Counter[str]]:
    """The operations that nothing else needs, and how often they read each value."""
    spared, reads = [], Counter[str]()
    for op in reversed(chain.ops):
        if op is chain.ops[-1] or reads[op.result.name] == uses[op.result.name]:
            spared.append(op)
            reads.update(value.name for value in op.operands.values())
    return spared, reads


def _cycles(machine: Machine, op: Op) -> float:
    """For one element."""
    if op.name == "lookup":
        return _table_cycles(machine, op.result)
    wide = [value for value in (op.result, *op.operands.values()) if value.shape == op.result.shape]
    return 1 / vector_lanes(machine.arch, max(item_bytes(value.dtype) for value in wide))


def _table_cycles(machine: Machine, result: Value) -> float:
    if "tw.lookup.lines" not in machine.selection:
        return 1
    by_lines = item_bytes(result.dtype) / machine.arch.line_bytes
    return min(by_lines + max(by_lines / 2, TABLE_ENTRIES / result.type.elements), 1)


def _entries(chain: _Chain, constants: dict[str, Array]) -> Array:
    """What the chain makes of each byte."""

    def flat(value: Value) -> Value:
        return replace(value, type=Type(known[value.name].shape, value.dtype))

    known = {chain.root.name: np.arange(TABLE_ENTRIES).astype(DTYPES[chain.root.dtype])}
    for op in chain.ops:
        known |= {v.name: constants[v.name].reshape(-1) for v in op.operands.values() if v.name not in known}
        result = replace(op.result, type=Type((TABLE_ENTRIES,), op.result.dtype))
        on_entries = replace(
            op, results=(result,), operands={role: flat(v) for role, v in op.operands.items()}
        )
        known[result.name] = evaluate(on_entries, {role: known[v.name] for role, v in op.operands.items()})
    return known[chain.ops[-1].result.name]
