"""Turns one statement's operands into a checked instruction."""

from collections.abc import Collection, Iterable, Mapping

from tilewright.isa.asm.symbols import Symbols, names_register, split_registers
from tilewright.isa.asm.syntax import AssemblyError, Operand, Statement, Term
from tilewright.isa.binary.encoding import EncodingError, Instruction, Patch, extract, with_defaults
from tilewright.isa.diagnostics import quote, suggest
from tilewright.isa.machine import Field, InstructionSpec, Machine
from tilewright.isa.spec.expression import evaluate


def by_field(operands: Iterable[Operand], known: Collection[str], owner: str) -> dict[str, Term]:
    """The operands' values by name, in the order written."""
    terms = {}
    for field, at, value in operands:
        if field not in known:
            raise AssemblyError(at, f"{owner} has no field {quote(field)}", suggest(field, known))
        if field in terms:
            raise AssemblyError(at, f"{field} is given twice", "keep one")
        terms[field] = value
    return terms


def statement_words(machine: Machine, statement: Statement) -> int:
    """The instruction's length, which needs no label's value."""
    spec = _spec(machine, statement)
    return spec.words + sum(
        len(split_registers(value)[1])
        for field, _, value in statement.operands
        if not names_register(spec, field)
    )


def build_instruction(machine: Machine, symbols: Symbols, statement: Statement) -> Instruction:
    spec = _spec(machine, statement)
    terms = by_field(statement.operands, dict.fromkeys([*spec.fields, "wait", "signal"]), spec.name)
    wait, signal = (_units(machine, terms.pop(key, None)) for key in ("wait", "signal"))
    values, patches, patched = {}, [], set()
    for name, term in terms.items():
        field = spec.fields[name]
        if names_register(spec, name):
            value, registers = symbols.register(term), list[Term]()
        else:
            constant, registers = split_registers(term)
            own = symbols.segments if name == "segment" else field.enum
            value = symbols.evaluate(constant, own, jump=field.label)
        values[name] = _patch_base(field, value, term) if registers else _legal(field, value, term)
        for register in registers:
            patches.append(Patch(symbols.register(register), field.at, field.bits))
            patched.add(name)
    if len(patches) > (most := machine.header["patches"].high):
        message = f"an instruction can add at most {most} registers, not {len(patches)}"
        raise AssemblyError(statement.at, message, "sum some of them with `add` first")
    try:
        values = with_defaults(spec, values)
    except EncodingError as error:
        raise AssemblyError(statement.at, str(error), "a field without a default must be given") from None
    _check_rules(spec, values, patched, statement.at)
    return Instruction(spec.name, values, wait, signal, tuple(patches))


def _spec(machine: Machine, statement: Statement) -> InstructionSpec:
    name = statement.names[0].text
    if name.lower() not in machine.instructions:
        raise AssemblyError(
            statement.at, f"unknown instruction {quote(name)}", suggest(name, machine.instructions)
        )
    return machine.instructions[name.lower()]


def _units(machine: Machine, term: Term | None) -> frozenset[str]:
    if term is None:
        return frozenset()
    if term.kind == "+":
        left, right = (_units(machine, arg) for arg in term.args)
        if left & right:
            hint = "an instruction moves one token for each unit; add a sync for another"
            raise AssemblyError(term.args[1].at, "the unit is named twice", hint)
        return left | right
    if term.kind != "name":
        raise AssemblyError(term.at, "expected units", "join their names with +, as in `wait=load+matrix`")
    if term.text.lower() not in machine.units:
        raise AssemblyError(term.at, f"unknown unit {quote(term.text)}", suggest(term.text, machine.units))
    return frozenset([term.text.lower()])


def _legal(field: Field, value: int, term: Term) -> int:
    if field.low <= value <= field.high:
        return value
    hint = f"choose from {', '.join(field.enum)}" if field.enum else f"{field.name}: {field.doc}"
    if field.signed and field.high < value < 1 << field.bits:
        hint = f"the field is signed; for these bits write {value - (1 << field.bits)}"
    raise AssemblyError(term.at, f"{field.name}={value} is outside {field.low}..{field.high}", hint)


def _patch_base(field: Field, value: int, term: Term) -> int:
    """Only the sum with the register must be legal, and that sum wraps."""
    if abs(value) >= 1 << field.bits:
        message = f"{value} does not fit the {field.bits} bits of {field.name}"
        raise AssemblyError(term.at, message, "the sum with the register wraps at that width")
    return extract(field, value << field.at)


def _check_rules(spec: InstructionSpec, values: Mapping[str, int], patched: set[str], at: int) -> None:
    for rule, text in zip(spec.requires, spec.requires_text, strict=False):
        if not evaluate(rule, values) and not rule.variables & patched:
            involved = ", ".join(f"{name}={values[name]}" for name in sorted(rule.variables))
            raise AssemblyError(at, f"{involved} cannot go together", f"{spec.name} requires {text}")
