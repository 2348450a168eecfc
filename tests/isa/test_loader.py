import random
import re

import pytest
import yaml

from tilewright.isa.errors import InputError, SourceError
from tilewright.isa.spec.loader import DEFAULT_SPEC, load_machine

# Each row replaces a text of the specification, and the error must be on the line of the replacement.
MISTAKES = [
    ("version: 1", "version: 2", "unknown version '2'"),
    ("opcode: 0x01", "opcod: 0x01", "did you mean 'opcode'"),
    ("when: finish}", "wen: finish}", "did you mean 'when'"),
    ("doc: Sum.}", "doc: Sum, or total.}", "quote text that holds a comma"),
    ("  vsub:", "  vadd:", "duplicate key 'vadd'"),
    ("opcode: 0x01", "opcode: one", "valid integer"),
    ("opcode: 0x01", "opcode: true", "valid integer"),
    ("  vsub:", "  v-sub*/:", "not a safe name"),
    ("  load_bytes:", "  Load Bytes:", "not a safe name"),
    ("  vsub:", "  load_sync:", "both give the identifier load_sync"),
    ("opcode: 0x44", "opcode: 0x43", "both have opcode 0x43"),
    ("opcode: 0x44", "opcode: 0x100", "too wide for 8 bits"),
    ("[TSUB,", "[TADD,", "both implement TADD"),
    ("ra: {at: 25", "ra: {at: 24", "overlaps rd (bits 21..24)"),
    ("rd: {at: 21", "rd: {at: 20", "overlaps the header's patches"),
    ("signal: {at: 13", "signal: {at: 12", "overlaps the header's wait"),
    ("patches: {at: 18", "patches: {at: 30", "leaves its 32-bit word"),
    ("wait: {at: 8, bits: 5", "wait: {at: 8, bits: 4", "too narrow to name every unit"),
    ("at: {at: 4, bits: 10", "at: {at: 4, bits: 9", "too narrow to reach"),
    ("register: {at: 0, bits: 4", "register: {at: 0, bits: 3", "names 8 registers"),
    ("sram: {at: 128, bits: 22", "sram: {at: 128, bits: 17", "too narrow for 256 KiB"),
    ("n: {at: 292, bits: 7", "n: {at: 292, bits: 4", "too narrow for 16"),
    ("segment: {at: 21, bits: 4", "segment: {at: 21, bits: 3", "too narrow to name one of 16"),
    ("max: cols", "max: 64", "the array takes 16"),
    ("max: cols", "max: colls", "did you mean 'cols'"),
    ("min: 1, default: 1", "min: 1, default: 0", "default 0 of n1 is outside"),
    ("max: 62", "min: 63, max: 62", "no legal value"),
    ("enum: dtype", "enum: dtyp", "did you mean 'dtype'"),
    ("default: i8", "default: int8", "did you mean 'i8'"),
    ("lt: 2", "lt: 1", "no gap or duplicate"),
    ("i8: 0, u8: 1", "i8: 1, u8: 0", "in that order"),
    ("format: scalar", "format: scalr", "did you mean 'scalar'"),
    ("extends: unary", "extends: binary", "cycle: binary -> binary"),
    ("bytes(type):", "bytes(type:", "signature"),
    ("1 << (type >> 1)", "1 << (type >>", "cannot parse"),
    ("lane: a * b", "lane: a << b", "shift amount"),
    ("lane: clz(a)", "lane: clz(b)", "no operand b"),
    ("lane: a + imm", "lane: a * imm", "must not multiply"),
    ("[tw.pool_sum], lane: a + b", "[tw.pool_sum], lane: a * b", "must not multiply"),
    ("skip < run", "skip * 2 < run", "must not multiply"),
    ("size: n << 2", "size: n * 4", "must not multiply"),
    ("size: n << 2", "size: n - 2", "may be negative"),
    ("drain: clamp(", "drain: clam(", "did you mean 'clamp'"),
    ("unit: vector, action: map", "unit: load, action: map", "load unit cannot run the action map"),
    ("action: map", "action: mop", "did you mean 'map'"),
    ("action: fold, format: fold", "action: fold, format: unary", "needs: k0, k1, ak0, ak1"),
    (" lane: a - b,", "", "lacks the `lane`"),
    ("name: value, read: sram", "name: value, write: sram", "must have `read: sram`"),
    ("name: value,", "name: valu,", "yet to declare value"),
    ("code: 2,", "code: 1,", "both have fault code 1"),
    ("code: 2,", "code: 256,", "too wide"),
    ("offset: 0x014", "offset: 0x010", "both lie at offset 0x010"),
    ("offset: 0x200", "offset: 0x1f0", "both lie at offset 0x1f0"),
    ("offset: 0x014", "offset: 0x015", "multiple of 4"),
    ("  store: {doc", "  stor: {doc", "did you mean 'store'"),
    ("rows: 16,", "rows: 65,", "nearest legal value is 64"),
    ("rows: 8,", "row: 8,", "did you mean 'array.rows'"),
    ("extends: g2", "extends: g2f", "unknown generation"),
    ("lane: a + imm", 'lane: "fadd(a, imm)"', "must not use floats"),
    ("lane: a - b,", "lane: fsqrt(a),", "add `needs: float`"),
    ("lane: clz(a)", 'lane: "fwiden(a, a_type)"', "must be a float type"),
    ("f16: 2, bf16: 3", "f16: 3, bf16: 2", "must number f16 2"),
    ("default_generation: g2", "default_generation: g9", "unknown generation"),
]


@pytest.mark.parametrize("old, new, message", MISTAKES)
def test_a_mistake_is_reported_on_its_line(edited_spec, old, new, message):
    path = edited_spec(old, new)
    with pytest.raises(SourceError, match=re.escape(message)) as caught:
        load_machine(spec=path)
    line = DEFAULT_SPEC.read_text().partition(old)[0].count("\n") + 1
    assert (caught.value.path, caught.value.line) == (str(path), line)


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("  halt:", "  stop:", "halt, with the action halt, cannot be removed"),
        ("  vector: {doc", "  # {doc", "units lacks vector"),
        ("  deadlock:", "  # deadlock:", "faults lacks deadlock"),
        ("  fault_pc:", "  # fault_pc:", "registers lacks fault_pc"),
        ("      busy:", "      idle:", "registers.status.fields lacks busy"),
        ("    unit: sequencer\n", "", "instructions.halt lacks 'unit'"),
        (
            "- {name: multipliers",
            "# {name: multipliers",
            "conv lacks accesses that its action makes: multipliers",
        ),
    ],
)
def test_what_the_machine_needs_cannot_be_left_out(edited_spec, old, new, message):
    with pytest.raises(SourceError, match=message):
        load_machine(spec=edited_spec(old, new))


def test_fields_resolve_for_the_architecture():
    conv = load_machine("g1").instructions["conv"]
    assert (conv.words, conv.fields["n"].high, conv.fields["a_zero"].low) == (23, 8, -256)
    assert (conv.fields["rounding"].high, conv.fields["rounding"].default, conv.fields["a"].default) == (
        3,
        0,
        None,
    )


def test_a_widened_register_field_names_only_real_registers(edited_spec):
    machine = load_machine(spec=edited_spec("ra: {at: 25, bits: 4", "ra: {at: 25, bits: 6"))
    assert machine.instructions["add"].fields["ra"].high == 15


def test_every_instruction_but_halt_can_be_removed(tmp_path):
    text = re.sub(r"\n  sync:\n.*?\nfaults:", "\nfaults:", DEFAULT_SPEC.read_text(), flags=re.DOTALL)
    (tmp_path / "spec.yaml").write_text(text)
    assert list(load_machine(spec=tmp_path / "spec.yaml").instructions) == ["halt"]


def test_an_instruction_can_be_added(edited_spec):
    entry = (
        '  vabsdiff: {opcode: 0x70, unit: vector, action: map, format: binary, lane: "max(a - b, b - a)"}\n'
    )
    machine = load_machine(spec=edited_spec("  vmov:", f"{entry}  vmov:"))
    assert machine.by_opcode[0x70].lane.variables == {"a", "b"}


def test_the_digest_ignores_docs_names_formatting_and_other_generations(g2, edited_spec):
    path = edited_spec(
        *("doc: Sum.", "doc: Total.", "lane: a + b", "lane: (a+b)", "rows: 8,", "rows: 4,", "0x43", "67"),
        *(
            "  g2:",
            "  mine:",
            "generation: g2",
            "generation: mine",
            "Bytes loaded, as they are on the bus.",
            "Bytes.",
        ),
        *("extends: g2", "extends: g1") * 2,
    )
    data = yaml.load(path.read_text(), yaml.BaseLoader)
    data["instructions"] = dict(reversed(data["instructions"].items()))
    path.write_text(yaml.safe_dump(data, sort_keys=False))
    assert load_machine(spec=path).digest == g2.digest


@pytest.mark.parametrize(
    "change",
    [
        ("opcode: 0x44", "opcode: 0x74"),
        ("ra: {at: 25", "ra: {at: 26"),
        ("lane: a - b", "lane: b - a"),
        ("queue_depth: 16", "queue_depth: 8"),
        ("banks: 8}\n    bus: {bits: 64", "banks: 4}\n    bus: {bits: 64"),
        ("  load_bytes:", "  swap:", "  store_bytes:", "  load_bytes:", "  swap:", "  store_bytes:"),
    ],
)
def test_the_digest_follows_behaviour(g2, edited_spec, change):
    assert load_machine(spec=edited_spec(*change)).identity != g2.identity


def test_a_mutated_specification_loads_or_gives_an_input_error(tmp_path):
    rng, refused = random.Random(7), 0
    tokens = re.findall(r"\w+|\s+|.", DEFAULT_SPEC.read_text())
    values = [index for index in range(2, len(tokens)) if tokens[index - 2] == ":"]
    for _ in range(50):
        mutant = list(tokens)
        mutant[rng.choice(values)] = rng.choice(["[]", "{}", "~", "-1", "1e99", "9" * 25, "*x", *tokens[:9]])
        (tmp_path / "spec.yaml").write_text("".join(mutant))
        try:
            load_machine(spec=tmp_path / "spec.yaml")
        except InputError:
            refused += 1
    assert refused > 25
