"""Finds what becomes of a tile operation on a machine, by verifying, lowering and timing its example."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from tilewright.analysis.profiling.run import profile
from tilewright.compiler.frontends.pto.lowering import lower_program
from tilewright.compiler.options import Options
from tilewright.compiler.tensor.expand_missing import expand_missing
from tilewright.isa.dtypes import DTYPES
from tilewright.isa.errors import SourceError
from tilewright.isa.machine import Machine
from tilewright.isa.pto.ir import FLOATS, NUMBERS, Function
from tilewright.isa.pto.parser import parse
from tilewright.isa.pto.signature import signatures
from tilewright.isa.pto.signatures.tile_matrix import ACCUMULATORS
from tilewright.isa.pto.verifier import verify
from tilewright.sources.pto_program import PtoProgram

_SHAPE = re.compile(r"(?<=\w)\[[\d, ]+\]")
_SCALE = 8
_TILE = re.compile(r"%(\w+): (tile<(\w+\[[^]]*\])[^>]*>)")


def public_operations() -> list[str]:
    """Only the reference's names are in capitals."""
    return sorted(name for name in signatures() if name.isupper())


def example_text(name: str, dtype: str, scale: int = 1) -> str:
    """A program that ends in the example, with `dtype` for T and its accumulator for A.

    Each size but 1 is multiplied by `scale`.
    """
    example = signatures()[name].example
    assert example, f"{name} has no example"
    types = {"T": dtype, "A": ACCUMULATORS.get(dtype, dtype)}
    parameters, use = (re.sub(r"\b[TA]\b", lambda letter: types[letter[0]], part) for part in example)
    parameters, use = (_SHAPE.sub(lambda shape: _scaled(shape[0], scale), part) for part in (parameters, use))
    loads = [f"%{tile[1]} = TLOAD %{tile[1]}_in : {tile[2]}" for tile in _TILE.finditer(parameters)]
    # A function needs an output, and not every operation gives one.
    header = [_TILE.sub(r"%\1_in: tensor<\3>", parameters), "%spare: out segment<i8[1]>"]
    ending = [f"return {use.partition(' = ')[0]}"] if use.startswith("%") else []
    return "\n".join(
        ["pto 1", f"func @example({', '.join(filter(None, header))}) {{", *loads, use, *ending, "}\n"]
    )


def _scaled(shape: str, scale: int) -> str:
    return re.sub(r"\d+", lambda size: str(int(size[0]) * (scale if size[0] != "1" else 1)), shape)


def examples(name: str) -> Iterator[tuple[str, Function]]:
    """For each element type that the verifier accepts."""
    for dtype in NUMBERS:
        module = parse(example_text(name, dtype), f"{name}.pto")
        with suppress(SourceError):
            yield dtype, verify(module)


def form(example: Function) -> str:
    """`float` if any operand or result is one, and else `integer`."""
    op = example.ops[-1]
    return "float" if any(v.type.dtype in FLOATS for v in (*op.operands.values(), *op.results)) else "integer"


def status(example: Function, machine: Machine) -> str:
    """`instruction`, `expansion` or `host`."""
    lowered = lower_program(example, machine, Options())
    if any(op.name == "host" for op in lowered.function.ops):
        return "host"
    says_so = any(note.kind == "lowering" and note.text.startswith("expansion") for note in lowered.notes)
    lacks_one = len(expand_missing(lowered.function, machine).ops) > len(lowered.function.ops)
    return "expansion" if says_so or lacks_one else "instruction"


def cost(name: str, dtype: str, machine: Machine) -> tuple[int, tuple[int, ...]]:
    """The cycles of the example's own line, and its largest tile's shape. It is scaled up if it can be."""
    example = PtoProgram(parse(example_text(name, dtype, _SCALE), f"{name}.pto"))
    try:
        bound = example.bind()
    except SourceError:
        bound = PtoProgram(parse(example_text(name, dtype), f"{name}.pto")).bind()
    op = bound.checked.ops[-1]
    # Zeros, ones or the rows' numbers are valid offsets, divisors or indices.
    for start, step in ((0, 0), (1, 0), (0, 1)):
        inputs = [(start + step * np.indices(one.shape)[0]).astype(DTYPES[one.dtype]) for one in bound.inputs]
        result = profile(bound, machine, inputs=inputs or None, what_ifs=0)
        if not result.report.fault:
            break
    assert not result.report.fault, f"{name}: {result.report.fault}"
    own = next((line for line in result.lines if line.line == op.at.line), None)
    tiles = [value.type for value in (*op.operands.values(), *op.results) if value.type.kind == "tile"]
    largest = max(tiles, key=lambda tile: tile.elements).shape if tiles else ()
    if own is None:
        return 0, largest
    # Loading a tile that is a whole input, and storing an output, count for the line too.
    work = own.busy.get("vector", 0) + own.busy.get("matrix", 0)
    loads = own.busy.get("load", 0) if work and "from" not in op.operands else 0
    stores = own.busy.get("store", 0) if "into" not in op.operands else 0
    return max(own.cycles - loads - stores, own.busy.get("vector", 0), own.busy.get("matrix", 0)), largest
