"""Fills in what an overlay leaves out of an instruction: its opcode, format, and the places of its fields."""

import ast
import keyword
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from tilewright.isa.diagnostics import quote, suggest
from tilewright.isa.dtypes import float_bits
from tilewright.isa.machine import WORD_BITS
from tilewright.isa.spec.expression import ExpressionError
from tilewright.isa.spec.expression_parser import check_syntax
from tilewright.isa.spec.hardware_contract import ACTIONS, PEER_FIELDS
from tilewright.isa.spec.schema import (
    Code,
    Entry,
    Expression,
    FieldEntry,
    InstructionEntry,
    Name,
    Specification,
)
from tilewright.isa.spec.user_instructions import PLACEMENT_FIELDS, TYPE_FIELDS
from tilewright.isa.spec.yamlfile import Place

FIRST_OPCODE = 0x70
MOST_BITS = 512
#: The vector unit, the compiler or PTO gives these a meaning of its own.
_RESERVED_FIELDS = {
    *PLACEMENT_FIELDS.difference(TYPE_FIELDS),
    *" ".join(ACTIONS[action].fields for action in ("fold", "lookup")).split(),
    *PEER_FIELDS,
    *("instruction", "scalar", "dtype", "type", "broadcast", "moving", "shifted", "window", "macs"),
    *keyword.kwlist,
}.difference(TYPE_FIELDS)


def _field(given: object) -> object:
    return {"bits": given} if isinstance(given, int) else {"type": given} if isinstance(given, str) else given


def _listed(given: object) -> object:
    return [] if given is None else given if isinstance(given, list) else [given]


class AddedField(Entry):
    """`type` is `f32`, an enum, or a signedness and a width, such as `i9`."""

    type: str | None = None
    at: int | None = Field(default=None, ge=0)
    bits: int | None = Field(default=None, ge=1, le=WORD_BITS)
    signed: bool = False
    min: Expression | None = None
    max: Expression | None = None
    default: Expression | None = None
    enum: str | None = None
    doc: str = ""


class AddedInstruction(Entry):
    lane: Expression
    replaces: Annotated[list[Expression], BeforeValidator(_listed)] = Field(default=[], max_length=16)
    fields: dict[Name, Annotated[AddedField, BeforeValidator(_field)]] = Field(default={})
    types: Annotated[list[str], BeforeValidator(_listed)] = Field(default=[])
    opcode: Code | None = Field(default=None, ge=0)
    needs: Literal["float"] | None = None
    format: str | None = None
    unit: Literal["vector"] = "vector"
    action: Literal["map"] = "map"
    doc: str | None = None


def complete_instructions(
    added: Mapping[str, AddedInstruction], table: Place, base: Specification, root: Place
) -> dict[str, InstructionEntry]:
    taken = {entry.opcode for entry in base.instructions.values()} | {each.opcode for each in added.values()}
    count = 1 << base.header["opcode"].bits if "opcode" in base.header else 0
    ranges = range(FIRST_OPCODE, count), range(1, min(FIRST_OPCODE, count))
    free = (code for codes in ranges for code in codes if code not in taken)
    entries = {}
    for name, given in added.items():
        place = table / name
        opcode = next(free, None) if given.opcode is None else given.opcode
        if opcode is None:
            raise place.error(
                f"no opcode is left for {name}", f"widen it on {(root / 'header').seen_from(place)}"
            )
        lane, is_binary = _lane(given, place / "lane")
        layout = given.format or "float_" * bool(given.needs) + ("binary" if is_binary else "unary")
        entries[name] = InstructionEntry(
            opcode=opcode,
            needs=given.needs,
            unit=given.unit,
            action=given.action,
            format=layout,
            doc=given.doc or "",
            fields=_fields(given, _inherited(layout, base, place / "format"), base, place / "fields"),
            # These may be longer than what a user can write.
        ).model_copy(update={"lane": lane, "implements": [f"tw.{name}"]})
    return entries


def _lane(given: AddedInstruction, place: Place) -> tuple[str, bool]:
    """A float lane that names no operand's type works in f32. Also says whether the lane reads `b`."""
    text = given.lane.strip()
    try:
        check_syntax(text)
    except ExpressionError as error:
        raise place.value_error(str(error), "quote a lane that holds a comma") from None
    tree = ast.parse(text)
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    if not given.needs and any(isinstance(getattr(node, "value", 0), float) for node in ast.walk(tree)):
        raise place.value_error("an integer lane cannot hold a float", "use scale(), or add `needs: float`")
    if given.needs and names.isdisjoint(TYPE_FIELDS) and tree.body and isinstance(tree.body[-1], ast.Expr):
        *lines, last = (ast.get_source_segment(text, statement) for statement in tree.body)
        widened = [f"{role} = fwiden({role}, {role}_type)" for role in "ab" if role in names]
        text = "\n".join([*widened, *map(str, lines), f"fnarrow({last}, d_type, RMODE_RNE)"])
    return text, "b" in names


def _inherited(layout: str, base: Specification, place: Place) -> dict[str, FieldEntry]:
    if layout not in base.formats:
        raise place.value_error(f"unknown format {quote(layout)}", suggest(layout, base.formats))
    fields: dict[str, FieldEntry] = {}
    # The resolver reports a cycle.
    for _ in base.formats:
        if entry := base.formats.get(layout):
            fields, layout = entry.fields | fields, entry.extends or ""
    if "a_splat" not in fields:
        raise place.value_error("this format is not element-wise", "leave `format` out")
    return fields


def _fields(
    given: AddedInstruction, inherited: Mapping[str, FieldEntry], base: Specification, table: Place
) -> dict[str, FieldEntry]:
    end = max(entry.at + entry.bits for entry in inherited.values())
    room = min(1 << base.patch["at"].bits, MOST_BITS) if "at" in base.patch else end
    fields = {}
    for name, added in given.fields.items():
        place = table / name
        if name in _RESERVED_FIELDS or (name in TYPE_FIELDS and name not in inherited):
            raise place.error(f"the name {name} is reserved", "choose another")
        if (is_float := added.type == "f32") and not given.needs:
            raise place.error(f"{name} is a float, which not every machine has", "add `needs: float`")
        if given.needs and name in ("low", "high") and not is_float:
            raise place.error(f"in a float instruction, {name} must be an f32", "or choose another name")
        keys = added.model_dump(exclude={"type"}) | _typed(added, base, place)
        fits = name in inherited and keys["bits"] <= inherited[name].bits
        keys["at"] = added.at if added.at is not None else inherited[name].at if fits else end
        if keys["at"] + keys["bits"] > room:
            raise place.error(
                f"{name} would end beyond an instruction's {room} bits", "narrow or drop a field"
            )
        fields[name], end = FieldEntry(**keys), max(end, keys["at"] + keys["bits"])
    return fields


def _typed(added: AddedField, base: Specification, place: Place) -> dict[str, Any]:
    if added.type and (added.bits or added.signed or added.enum):
        raise place.error("a field with a `type` cannot have bits, signed or enum")
    if enum := added.enum or (added.type if added.type in base.enums else None):
        highest = max(base.enums.get(enum, {}).values(), default=1)
        return {"enum": enum, "bits": added.bits or max(highest.bit_length(), 1)}
    if added.type == "f32":
        if added.min or added.max:
            raise place.error("an f32 field cannot have min or max")
        try:
            default = None if added.default is None else str(float_bits(float(added.default)))
        except ValueError:
            raise (place / "default").value_error("the default must be a number, such as 0.5") from None
        return {"bits": WORD_BITS, "default": default}
    if any(re.search(r"\d\.|\.\d", text or "") for text in (added.min, added.max, added.default)):
        raise place.error("this field holds whole numbers", "for a float, give it `type: f32`")
    if added.type is None:
        return {"bits": added.bits or WORD_BITS}
    if not (match := re.fullmatch(r"([iu])([1-9]|[12]\d|3[012])", added.type)):
        hint = f"write u1 to u32, i1 to i32, f32, or one of {', '.join(base.enums)}"
        raise (place / "type").value_error(f"unknown type {quote(added.type)}", hint)
    return {"bits": int(match[2]), "signed": match[1] == "i"}
