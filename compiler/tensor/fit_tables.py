"""Looks a table up piece by piece if it is too long for the scratchpad."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tilewright.compiler.library import integers
from tilewright.compiler.library.quantized.scaling import rescale
from tilewright.compiler.library.quantized.wide_tables import LONG_SHARE, look_up
from tilewright.isa.machine import Machine
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import Function, Op, map_blocks


def fit_tables(function: Function, machine: Machine) -> Function:
    b, room = Builder(prefix="piece."), int(LONG_SHARE * machine.arch.sram_bytes)

    def fitted(ops: Sequence[Op]) -> Iterator[Op]:
        for op in ops:
            table = function.constants.get(op.operands["table"].name) if op.name == "lookup" else None
            if table is None or table.nbytes <= room:
                yield map_blocks(op, fitted)
                continue
            b.layer, b.at, b.ops = op.layer, op.at, []
            index, length = op.operands["a"], room // table.itemsize
            result = look_up(b, index, table[:length])
            for first in range(length, table.size, length):
                own = look_up(
                    b, rescale(b, index, 1, dtype="u16", a_zero=first), table[first : first + length]
                )
                result = integers.select(b, integers.compare(b, "ge", index, first), own, result)
            yield from (*b.ops[:-1], replace(b.ops[-1], results=op.results))

    ops = tuple(fitted(function.ops))
    return replace(function, ops=ops, constants={**function.constants, **b.constants})
