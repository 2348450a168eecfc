"""Finds what becomes of a tile operation on a machine, by verifying and lowering its example."""

import re
from collections.abc import Iterator
from contextlib import suppress

from tilewright.compiler.frontends.pto.lowering import lower_program
from tilewright.compiler.options import Options
from tilewright.compiler.tensor.expand_missing import expand_missing
from tilewright.isa.errors import SourceError
from tilewright.isa.machine import Machine
from tilewright.isa.pto.ir import FLOATS, NUMBERS, Function
from tilewright.isa.pto.parser import parse
from tilewright.isa.pto.signature import signatures
from tilewright.isa.pto.signatures.tile_matrix import ACCUMULATORS
from tilewright.isa.pto.verifier import verify

_TILE = re.compile(r"%(\w+): (tile<(\w+\[[^]]*\])[^>]*>)")


def public_operations() -> list[str]:
    """Only the reference's names are in capitals."""
    return sorted(name for name in signatures() if name.isupper())


def example_text(name: str, dtype: str) -> str:
    """A program that ends in the example, with `dtype` for T and its accumulator for A."""
    example = signatures()[name].example
    assert example, f"{name} has no example"
    types = {"T": dtype, "A": ACCUMULATORS.get(dtype, dtype)}
    parameters, use = (re.sub(r"\b[TA]\b", lambda letter: types[letter[0]], part) for part in example)
    loads = [f"%{tile[1]} = TLOAD %{tile[1]}_in : {tile[2]}" for tile in _TILE.finditer(parameters)]
    # A function needs an output, and not every operation gives one.
    header = [_TILE.sub(r"%\1_in: tensor<\3>", parameters), "%spare: out segment<i8[1]>"]
    ending = [f"return {use.partition(' = ')[0]}"] if use.startswith("%") else []
    return "\n".join(
        ["pto 1", f"func @example({', '.join(filter(None, header))}) {{", *loads, use, *ending, "}\n"]
    )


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
