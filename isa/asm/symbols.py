"""The names of an assembly file, and the values of expressions over them."""

import operator
import re
from collections.abc import Callable, Mapping

from tilewright.isa.asm.syntax import MAX_VALUE_BITS, AssemblyError, Term
from tilewright.isa.binary.program import CONSTANT_SEGMENT, PROGRAM_SEGMENT, SCRATCH_SEGMENT
from tilewright.isa.diagnostics import quote, suggest
from tilewright.isa.machine import InstructionSpec, Machine

SEGMENT_NAMES = {"program": PROGRAM_SEGMENT, "constants": CONSTANT_SEGMENT, "scratch": SCRATCH_SEGMENT}
MACHINE_SIZES = ("rows", "cols", "banks", "bank_bytes", "sram_bytes", "line_bytes", "accumulator_rows")

_REGISTER = re.compile(r"[rR][0-9]{1,4}")
_OPERATORS: Mapping[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
    "<<": operator.lshift,
    ">>": operator.rshift,
}


def is_register_name(name: str) -> bool:
    return _REGISTER.fullmatch(name) is not None


def names_register(spec: InstructionSpec, field: str) -> bool:
    """Whether the field holds a register's number, so that `r1` in it is no patch."""
    return spec.unit == "sequencer" and field in ("rd", "ra")


def split_registers(term: Term) -> tuple[Term, list[Term]]:
    """Takes the added registers out of an expression, leaving zeros in their places."""
    if term.kind == "name" and is_register_name(term.text):
        return Term("number", term.at), [term]
    if term.kind not in ("+", "-"):
        return term, []
    left, registers = split_registers(term.args[0])
    right, more = split_registers(term.args[1]) if term.kind == "+" else (term.args[1], [])
    return term._replace(args=(left, right)), registers + more


class Symbols:
    """Constants and data labels are `values`; `code_labels` and `segments` serve only their own fields."""

    def __init__(self, machine: Machine) -> None:
        self._sizes = {name: getattr(machine.arch, name) for name in MACHINE_SIZES}
        self._registers = machine.limits.scalar_registers
        self._declared: set[str] = set()
        self.values: dict[str, int] = {}
        self.data_labels: set[str] = set()
        self.code_labels: dict[str, int] = {}
        self.segments = dict(SEGMENT_NAMES)

    def declare(self, name: Term) -> None:
        if name.text in self._sizes or is_register_name(name.text):
            raise AssemblyError(name.at, f"{quote(name.text)} is a built-in name", "choose another")
        if name.text in self._declared:
            raise AssemblyError(name.at, f"{quote(name.text)} is defined twice", "rename one of them")
        self._declared.add(name.text)

    def register(self, term: Term) -> int:
        if term.kind != "name" or not is_register_name(term.text) or int(term.text[1:]) >= self._registers:
            raise AssemblyError(term.at, "expected a register", f"they are r0 to r{self._registers - 1}")
        return int(term.text[1:])

    def evaluate(self, term: Term, own: Mapping[str, int] | None = None, *, jump: bool = False) -> int:
        """The value of a constant expression. `own` has the field's own names; a `jump` is a code address."""
        if term.kind == "number":
            return term.number
        if term.kind == "name":
            return self._look_up(term, own or {}, jump)
        if term.kind == "string":
            raise AssemblyError(term.at, "expected a number, not quoted text", "remove the quotes")
        left, right = (self.evaluate(arg, own, jump=jump) for arg in term.args)
        if term.kind in ("/", "%") and right == 0:
            raise AssemblyError(term.args[1].at, "division by zero")
        if term.kind in ("<<", ">>") and not 0 <= right <= MAX_VALUE_BITS:
            raise AssemblyError(term.args[1].at, f"a shift of {right} is outside 0..{MAX_VALUE_BITS}")
        value = _OPERATORS[term.kind](left, right)
        if value.bit_length() > MAX_VALUE_BITS:
            raise AssemblyError(term.at, f"the value has more than {MAX_VALUE_BITS} bits")
        return value

    def evaluate_within(self, term: Term, low: int, high: int, what: str) -> int:
        value = self.evaluate(term)
        if not low <= value <= high:
            raise AssemblyError(term.at, f"{what} cannot be {value}", f"it must be from {low} to {high}")
        return value

    def _look_up(self, term: Term, own: Mapping[str, int], jump: bool) -> int:
        name = term.text
        if jump and name in self.data_labels:
            hint = "a label names what follows it; move the .data away from it"
            raise AssemblyError(term.at, f"{quote(name)} labels data, not an instruction", hint)
        tables = [own, self.values, self._sizes, *([self.code_labels] if jump else [])]
        for table in tables:
            if name in table:
                return table[name]
        for table in (own, self._sizes):
            if name.lower() in table:
                return table[name.lower()]
        if is_register_name(name):
            hint = "a register can only be added to an instruction's field, as in `offset=r3+128`"
            raise AssemblyError(term.at, f"{name} is not a constant", hint)
        if name in self._declared:
            hint = "only a jump takes an instruction's label, and a directive sees only the data above it"
            raise AssemblyError(term.at, f"the label {quote(name)} cannot be used here", hint)
        known = own or [known for table in tables for known in table]
        raise AssemblyError(term.at, f"unknown name {quote(name)}", suggest(name, known))
