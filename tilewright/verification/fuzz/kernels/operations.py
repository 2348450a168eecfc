"""Adds a random use of any operation that has a signature."""

import re
from collections.abc import Mapping
from contextlib import suppress

from tilewright.isa.dtypes import item_bytes
from tilewright.isa.errors import SourceError
from tilewright.isa.machine import Machine
from tilewright.isa.pto.ir import FLOATS, Value
from tilewright.isa.pto.signature import Signature, signatures
from tilewright.isa.pto.user_signatures import user_signature
from tilewright.isa.spec.user_instructions import user_instructions
from tilewright.verification.fuzz.kernels.draft import Draft
from tilewright.verification.fuzz.kernels.forms import form_of
from tilewright.verification.fuzz.kernels.operands import with_room
from tilewright.verification.fuzz.kernels.use import Use

#: They come about otherwise: as operands, and as the statements of `statements.py`.
MADE_ELSEWHERE = ("constant", "segment", "element", "write", "TSTORE", "barrier", "hint")
#: They make no instruction that another does not.
LEFT_OUT = ("host", "layer", "shape_hint", "shape_check", "last_iteration")

#: These take a hundred cycles or more for an element or a step, so they get few.
_SLOW = re.compile(r"M[GS].*|T(GATHER|SCATTER|SORT|MRGSORT|HISTOGRAM|REMS?|DIVS?|FMA|.*_ACC|.*EXPANDDIV)")
_FEW, _USUAL, _MANY = 30, 400, 30_000
_MOST_WORK = 300_000
_ATTEMPTS = 30


def operations(machine: Machine) -> Mapping[str, Signature]:
    """Those that are drawn by name, with the instructions of the machine's overlay."""
    added = {name: user_signature(instruction) for name, instruction in user_instructions(machine).items()}
    known = {**signatures(), **added}
    return {name: known[name] for name in sorted(known) if name not in (*MADE_ELSEWHERE, *LEFT_OUT)}


def add_operation(d: Draft, name: str, signature: Signature, *, may_be_large: bool = False) -> bool:
    """Whether a use was found that the signature accepts. It may still fault when it runs."""
    is_large = may_be_large and (signature.elementwise or signature.kind == "tensor") and d.chance(0.05)
    d.room = _FEW if _SLOW.fullmatch(name) else _MANY if is_large else _USUAL
    for _ in range(_ATTEMPTS):
        mark, use = d.mark(), Use(name, signature, signature.kind or d.rng.choice(("tensor", "tile")))
        with suppress(SourceError):
            form_of(name)(d, use)
            if all(_suits(d, value) for value in _emit(d, use)) and _work(use) <= _MOST_WORK:
                return True
        d.take_back(mark)
    return False


def _emit(d: Draft, use: Use) -> list[Value]:
    """A tile's result is at times declared again, with room around its valid region."""
    # By position where that is possible, as most people write it.
    ordered = [use.operands[role] for role in use.roles[: len(use.operands)] if role in use.operands]
    operands, mark = ordered if len(ordered) == len(use.operands) else use.operands, d.mark()
    results = d.emit(use.name, operands, use.attributes, use.declared, results=use.results)
    if len(results) == 1 and results[0].type.kind == "tile" and d.chance(0.25):
        d.take_back(mark)
        return d.emit(
            use.name, operands, use.attributes, with_room(d, results[0].type, pads=use.signature.pads)
        )
    return results


def _suits(d: Draft, result: Value) -> bool:
    kind = result.type
    return kind.elements <= max(4 * d.room, 1024) and (d.machine.arch.floats or kind.dtype not in FLOATS)


def _work(use: Use) -> int:
    """Roughly the byte products of a matrix operation, and nothing for any other."""
    if not re.search("matmul|gemv|conv2d|attention", use.name.lower()):
        return 0
    left, right = (value.type for value in list(use.operands.values())[:2])
    passes = item_bytes(left.dtype) * item_bytes(right.dtype) * (10 if use.name == "attention" else 1)
    return left.elements * max(right.shape[-2:]) * passes
