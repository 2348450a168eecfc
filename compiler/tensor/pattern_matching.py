"""Finds an overlay's pattern among the primitives."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tilewright.isa.dtypes import FLOATS, Array, float_bits
from tilewright.isa.pto.ir import Op, Value
from tilewright.isa.pto.patterns import attribute_rules
from tilewright.isa.pto.requantizing import type_limits
from tilewright.isa.spec.user_instructions import Name, Term, UserInstruction

_COMMUTATIVE = ("add", "mul", "max", "min", "and", "or", "xor", "qmul", "fadd", "fmul", "fmax", "fmin")
_SWAPPED = {"a_zero": "b_zero", "b_zero": "a_zero"}


@dataclass(frozen=True)
class Step:
    """A matched primitive without its shapes. An operand is a step, a `Name`, or a type and its bytes."""

    name: str
    dtype: str
    operands: tuple[tuple[str, Any], ...]
    attributes: tuple[tuple[str, Any], ...]


@dataclass(frozen=True)
class Match:
    """`bound` has a value or a number for each operand, and what the pattern says of the fields."""

    bound: Mapping[str, Any] = field(default_factory=dict)
    ops: tuple[Op, ...] = ()


@dataclass(frozen=True)
class Matcher:
    """`makers` has, by its result, each operation that may be part of a match.

    `reshaped` has the tensor behind each reshape.
    """

    instruction: UserInstruction
    makers: Mapping[str, Op]
    constants: Mapping[str, Array]
    reshaped: Mapping[str, str]

    def matches(self, term: Term, op: Op, match: Match) -> Iterator[tuple[Match, Step]]:
        if op.name != term.primitive or not _has_type(term, op, is_root=not match.ops):
            return
        found = [
            (role, op.operands.get(role, op.attributes.get("scalar"))) for role in "ab"[: len(term.operands)]
        ]
        for is_swapped in (False, True) if op.name in _COMMUTATIVE else (False,):
            start = self._attributes(term, op, replace(match, ops=(*match.ops, op)), is_swapped)
            pairs = list(zip(term.operands, found[::-1] if is_swapped else found, strict=True))
            for whole, operands in self._operands(pairs, start) if start else ():
                yield whole, Step(op.name, op.result.dtype, operands, tuple(op.attributes.items()))

    def _attributes(self, term: Term, op: Op, start: Match, is_swapped: bool) -> Match | None:
        """One that the pattern leaves out must have its default."""
        match: Match | None = start
        for key, rule in attribute_rules(op.name).items():
            is_limit = rule.default is None and key in ("low", "high")
            default = type_limits(op.result.dtype)[key == "high"] if is_limit else rule.default
            value = op.attributes.get(_SWAPPED.get(key, key) if is_swapped else key, default)
            value = value if rule.kind == "word" else float(value) if rule.kind == "float" else int(value)
            match = match and self._constant(term.attributes.get(key, default), value, match)
        return match

    def _operands(
        self, pairs: Sequence[tuple[Any, tuple[str, Any]]], match: Match
    ) -> Iterator[tuple[Match, tuple[tuple[str, Any], ...]]]:
        if not pairs:
            yield match, ()
            return
        (part, (role, given)), *rest = pairs
        for further, step in self._operand(part, given, match):
            for whole, others in self._operands(rest, further):
                yield whole, ((role, step),) * isinstance(given, Value) + others

    def _operand(self, part: Any, given: Any, match: Match) -> Iterator[tuple[Match, Any]]:
        is_value = isinstance(given, Value)
        if isinstance(part, Term):
            if is_value and given.name in self.makers:
                yield from self.matches(part, self.makers[given.name], match)
        elif isinstance(part, Name) and part.text not in self.instruction.fields:
            fits = given.dtype in self.instruction.dtypes(part.text) if is_value else part.text == "b"
            earlier = match.bound.get(part.text, given)
            if fits and _same(self._identity(earlier), self._identity(given)):
                yield replace(match, bound={**match.bound, part.text: earlier}), part
        elif not is_value:
            if found := self._constant(part, given, match):
                yield found, None
        elif (data := self.constants.get(given.name)) is not None:
            first = data.reshape(-1)[:1]
            number = float(first[0]) if given.dtype in FLOATS else int(first[0])
            if data.tobytes() == first.tobytes() * data.size and (
                found := self._constant(part, number, match)
            ):
                yield found, (given.dtype, first.tobytes())

    def _identity(self, given: Any) -> Any:
        """Each operation that broadcasts a tensor has reshaped it anew."""
        return (self.reshaped.get(given.name, given.name), given.type) if isinstance(given, Value) else given

    def _constant(self, part: Any, value: Any, match: Match) -> Match | None:
        if not isinstance(part, Name):
            return match if _same(part, value) else None
        if self.instruction.code(part.text, value) is None or not _same(
            match.bound.get(part.text, value), value
        ):
            return None
        return replace(match, bound={**match.bound, part.text: value})


def _has_type(term: Term, op: Op, *, is_root: bool) -> bool:
    """Unless the pattern says otherwise, an integer within it keeps the type of its first operand."""
    if term.dtype or term.gives_float != (op.result.dtype in FLOATS):
        return term.dtype == op.result.dtype
    source = op.operands["a"].dtype
    return is_root or term.gives_float or source in FLOATS or op.name == "cast" or op.result.dtype == source


def _same(x: Any, y: Any) -> bool:
    if isinstance(x, float | np.floating) and isinstance(y, float | np.floating):
        return float_bits(float(x)) == float_bits(float(y))
    return bool(x == y)
