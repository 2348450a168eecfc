"""Resolves the parts that recur all over a specification: expressions, bit fields and required names."""

import re
from collections.abc import Collection, Iterable, Mapping

from tilewright.isa.diagnostics import quote, suggest
from tilewright.isa.machine import WORD_BITS, Architecture, Field
from tilewright.isa.pipeline import LINE_SLOTS
from tilewright.isa.spec import expression, expression_parser
from tilewright.isa.spec.expression import Expr, ExpressionError
from tilewright.isa.spec.expression_parser import Macro
from tilewright.isa.spec.hardware_contract import ENUMS, FLOAT_CODES
from tilewright.isa.spec.schema import FieldEntry, Specification
from tilewright.isa.spec.yamlfile import Place, parse_integer

_SIGNATURE = re.compile(r"([a-z_]\w*)\s*\(\s*([a-z_]\w*(?:\s*,\s*[a-z_]\w*)*)?\s*\)", re.ASCII)


def require_names(
    found: Collection[str], needed: Collection[str], place: Place, *, only: bool = False
) -> None:
    """Refuses a table that lacks a needed name or, with `only`, has any other."""
    table = ".".join(map(str, place.keys))
    for name in found:
        if only and name not in needed:
            raise (place / name).error(
                f"the machine knows no {quote(name)} in {table}", suggest(name, needed)
            )
    if missing := [name for name in needed if name not in found]:
        raise place.error(f"{table} lacks {', '.join(missing)}, which the machine needs")


def check_disjoint(fields: Iterable[tuple[Field, Place]], owner: str) -> None:
    """Blames the later of two fields that share a bit."""
    earlier: list[tuple[Field, Place]] = []
    taken = 0
    for field, place in fields:
        if taken & _mask(field):
            other, other_place = next(entry for entry in earlier if _mask(entry[0]) & _mask(field))
            kind = "the header's " if other_place.keys[0] == "header" else ""
            victim = f"{kind}{_describe(other)} on {other_place.seen_from(place)}"
            raise place.error(f"in {owner}, {_describe(field)} overlaps {victim}", "move or narrow one")
        taken |= _mask(field)
        earlier.append((field, place))


def _mask(field: Field) -> int:
    return (1 << field.bits) - 1 << field.at


def _describe(field: Field) -> str:
    return f"{field.name} (bits {field.at}..{field.at + field.bits - 1})"


class SpecContext:
    """A specification, where it stands in its file, and the names that its expressions can use."""

    def __init__(self, spec: Specification, root: Place, arch: Architecture) -> None:
        self.spec, self.root, self.arch = spec, root, arch
        self.counters = {
            name: each.doc for name, each in spec.counters.items() if each.needs in arch.features
        }
        self._macros = self._read_functions()
        self._constants = {
            "rows": arch.rows,
            "cols": arch.cols,
            "taps": arch.depthwise_taps,
            "cores": arch.cores,
            "lines": arch.window_lines,
            "line": arch.line_bytes,
            "line_slots": LINE_SLOTS,
            "sram_bytes": arch.sram_bytes,
        }
        self._read_enums()
        self._scope = {name: expression.const(value) for name, value in self._constants.items()}

    def parse(self, text: str, variables: Mapping[str, Expr], place: Place) -> Expr:
        try:
            return expression_parser.parse(text, self._scope | dict(variables), self._macros)
        except ExpressionError as error:
            raise place.value_error(str(error), error.hint) from None

    def fields(self, entries: Mapping[str, FieldEntry], place: Place) -> dict[str, Field]:
        return {name: self._field(name, entry, place / name) for name, entry in entries.items()}

    def word_fields(self, entries: Mapping[str, FieldEntry], place: Place) -> dict[str, Field]:
        """The fields of one 32-bit word."""
        fields = self.fields(entries, place)
        for name, field in fields.items():
            if field.at + field.bits > WORD_BITS:
                raise (place / name).error(f"{_describe(field)} leaves its {WORD_BITS}-bit word")
        check_disjoint(
            ((field, place / name) for name, field in fields.items()), ".".join(map(str, place.keys))
        )
        return fields

    def _read_functions(self) -> dict[str, Macro]:
        macros = {}
        for signature, body in self.spec.functions.items():
            place = self.root / "functions" / signature
            if not (match := _SIGNATURE.fullmatch(signature)):
                raise place.error(f"{quote(signature)} is not a function's signature", "write `name(x, y)`")
            name, parameters = match[1], tuple(re.findall(r"\w+", match[2] or ""))
            if name in macros or name in expression.BUILTIN_ARITY:
                raise place.error(f"there already is a function {name}", "choose another name")
            if len(set(parameters)) != len(parameters):
                raise place.error(f"{name} has two parameters of one name")
            try:
                expression_parser.check_syntax(body)
            except ExpressionError as error:
                raise place.value_error(str(error)) from None
            macros[name] = Macro(parameters, body)
        return macros

    def _read_enums(self) -> None:
        require_names(self.spec.enums, ENUMS, self.root / "enums")
        for name, codes in self.spec.enums.items():
            place = self.root / "enums" / name
            if name in ENUMS:
                require_names(codes, ENUMS[name], place, only=True)
            if name == "ftype" and codes != FLOAT_CODES:
                numbers = ", ".join(f"{member} {code}" for member, code in FLOAT_CODES.items())
                raise place.error(f"the enum ftype must number {numbers}")
            # A field's legal values are one range, so an enum can have no holes.
            if name != "ftype" and (not codes or sorted(codes.values()) != list(range(len(codes)))):
                raise place.error(f"the enum {name} must count from 0, with no gap or duplicate")
            if name in ("dtype", "rmode") and tuple(sorted(codes, key=codes.__getitem__)) != ENUMS[name]:
                raise place.error(f"the enum {name} must number {', '.join(ENUMS[name])} in that order")
            for member, code in codes.items():
                constant = f"{name}_{member}".upper()
                if constant in self._constants:
                    raise (place / member).error(f"two enums give the constant {constant}", "rename one")
                self._constants[constant] = code

    def _constant(self, text: str, place: Place) -> int:
        number = parse_integer(text)
        return self.parse(text, {}, place).low if number is None else number

    def _field(self, name: str, entry: FieldEntry, place: Place) -> Field:
        lowest = -(1 << entry.bits - 1) if entry.signed else 0
        highest = lowest + (1 << entry.bits) - 1
        enum = self._enum(entry, place)
        low = lowest if entry.min is None else self._constant(entry.min, place / "min")
        high = highest if entry.max is None else self._constant(entry.max, place / "max")
        low, high = (min(enum.values()), max(enum.values())) if enum else (low, high)
        if low < lowest or high > highest:
            value = low if low < lowest else high
            hint = f"its {entry.bits} bits hold {lowest}..{highest}; widen it"
            raise place.error(f"{name} is too narrow for {value} on {self.arch.name}", hint)
        if low > high:
            raise place.error(f"{name} has no legal value: its range is {low}..{high}")
        default = None if entry.default is None else self._default(entry.default, enum, place / "default")
        if default is not None and not low <= default <= high:
            raise (place / "default").value_error(f"the default {default} of {name} is outside {low}..{high}")
        return Field(
            name, entry.at, entry.bits, entry.signed, low, high, default, enum, entry.label, entry.doc
        )

    def _enum(self, entry: FieldEntry, place: Place) -> Mapping[str, int] | None:
        if entry.enum is None:
            return None
        if entry.enum not in self.spec.enums:
            hint = suggest(entry.enum, self.spec.enums)
            raise (place / "enum").value_error(f"unknown enum {quote(entry.enum)}", hint)
        if entry.signed or entry.label or entry.min is not None or entry.max is not None:
            raise place.error("a field with an enum cannot have signed, label, min or max")
        return self.spec.enums[entry.enum]

    def _default(self, text: str, enum: Mapping[str, int] | None, place: Place) -> int:
        if enum is None:
            return self._constant(text, place)
        if text not in enum:
            raise place.value_error(
                f"the default {quote(text)} is not in the field's enum", suggest(text, enum)
            )
        return enum[text]
