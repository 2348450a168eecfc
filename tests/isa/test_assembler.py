import random
import re

import pytest

from tilewright.isa.asm.assembler import assemble
from tilewright.isa.binary.encoding import Patch, decode
from tilewright.isa.binary.program import Binding, TensorInfo
from tilewright.isa.errors import InputError, SourceError
from tilewright.isa.spec.loader import load_machine

COPY = "load segment=1 offset=0 sram=0"
CONV = "conv a=0 a_width=1 w=0 run=1"


def kernel_of(machine, text):
    return assemble(machine, text, "t.s").steps[0]


def first(machine, text):
    return decode(machine, kernel_of(machine, text).code, 0)


def test_the_documented_program(g2, documented_assembly):
    program = assemble(g2, documented_assembly + ".macs 32\n.scratch 64", "dir/ramp.s")
    (kernel,), (layer,) = program.steps, program.layers
    assert (program.arch, program.identity, layer.name, layer.macs) == ("g2", g2.identity, "ramp", 32)
    assert kernel.inputs == (Binding(TensorInfo("x", (4, 8), "i8"), 3),)
    assert kernel.outputs == (Binding(TensorInfo("y", (4, 8), "i8"), 4),)
    assert program.outputs == (TensorInfo("y", (4, 8), "i8", "y"),)
    assert (kernel.constants, kernel.scratch_bytes) == (bytes(range(8)), 64)
    assert list(kernel.origins) == [0, 8, 11, 20, 30, 39, 41]
    assert decode(g2, kernel.code, 8).fields == {"count": 4, "end": 41}
    assert decode(g2, kernel.code, 30).fields["segment"] == 4


def test_case_spacing_commas_and_line_ends_do_not_matter(g2):
    plain = f"{CONV} n=cols rounding=double wait=load+matrix"
    odd = "\ufeff\tCONV A = 0, A_Width=1 \\ ; why\r\n"
    odd += " W=0\u00a0RUN=1 N=COLS Rounding=DOUBLE WAIT=Matrix + LOAD # \\\r"
    assert first(g2, odd) == first(g2, plain)
    assert (first(g2, plain).fields["rounding"], first(g2, plain).wait) == (3, {"load", "matrix"})


@pytest.mark.parametrize(
    "text, value",
    [
        ("2+3*4", 14),
        ("(2+3)*4", 20),
        ("1<<2+1", 8),
        ("10-3-2", 5),
        ("-7/2", -4),
        ("7 % 4 - -1", 4),
        ("0x1_0 + 0b11 + 010", 29),
        ("sram_bytes/bank_bytes*rows + accumulator_rows >> 1", 320),
        ("LATER", 9),
    ],
)
def test_constant_expressions(g2, text, value):
    assert first(g2, f"add rd=r1 ra=R2 imm={text}\n.equ LATER 9").fields == {"rd": 1, "ra": 2, "imm": value}


@pytest.mark.parametrize(
    "text, base, registers",
    [
        ("r3+128", 128, [3]),
        ("2*4+r3", 8, [3]),
        ("r3", 0, [3]),
        ("r3-1", (1 << 22) - 1, [3]),
        ("r2+r1", 0, [2, 1]),
    ],
)
def test_registers_become_patch_words(g2, text, base, registers):
    load, size = first(g2, f"{COPY} size={text}"), g2.instructions["load"].fields["size"]
    assert (load.fields["size"], load.patches) == (
        base,
        tuple(Patch(r, size.at, size.bits) for r in registers),
    )


def test_a_rule_over_a_patched_field_is_left_to_the_machine(g2):
    assert first(g2, f"{CONV} n=1 finish=0 groups=r1").fields["groups"] == 0


def test_data_is_little_endian_and_its_labels_are_offsets(g2):
    text = """
        load segment=constants offset=b sram=0 size=c-b
        a: .data i8 -1, 2,
        b: .align 4
           .data i32 -2
           .data HEX 0aff 01
        c: .data zero 2
           .data u16 b
    """
    assert kernel_of(g2, text).constants.hex() == "ff020000feffffff0aff0100000400"
    assert (first(g2, text).fields["offset"], first(g2, text).fields["size"]) == (4, 7)


def test_labels_count_raw_words_and_patches(g2):
    code = kernel_of(g2, "branch target=end imm=r1\n.word 1, -1\nend:").code
    assert (decode(g2, code, 0).fields["target"], code[16:].hex()) == (6, "01000000ffffffff")


def test_the_specification_decides_mnemonics_and_opcodes(edited_spec):
    machine = load_machine(spec=edited_spec("  sub: {opcode: 0x09", "  minus: {opcode: 0x7f"))
    assert kernel_of(machine, "minus rd=r0 ra=r0").code == b"\x7f" + bytes(7)


@pytest.mark.parametrize(
    "text, message",
    [
        ("^lod size=1", "did you mean 'load'"),
        (f"{COPY} ^sise=1", "did you mean 'size'"),
        (f"{COPY} \\\n  size=^0", "size=0 is outside 1.."),
        (f"{COPY} size=1 ^size=2", "given twice"),
        (f"^{COPY}", "load needs size"),
        (f"{COPY} size=^4kb", "not a number"),
        (f"{COPY} size=^1.5", "not a number"),
        (f"{COPY} size=1/^0", "division by zero"),
        (f"{COPY} size=1<<^999", "shift of 999"),
        (f"{COPY} size=^1<<64<<64", "more than 64 bits"),
        (f"{COPY} size=2*^r1", "can only be added"),
        (f"{COPY} size=2-^r1", "can only be added"),
        (f"{COPY} size=^r16", "r0 to r15"),
        (f"{COPY} size=^r1+(1<<22)", "does not fit"),
        (f"^{COPY} size={'+'.join(['r1'] * 8)}", "at most 7 registers"),
        (f"{COPY} size=(1^", "close the parenthesis"),
        (f"{COPY} size=^\u22121", "outside ASCII"),
        (f"here: {COPY} size=^here", "cannot be used here"),
        (f"{CONV} n=^17", "outside 1..16"),
        (f"{CONV} n=1 rounding=^dubble", "did you mean 'double'"),
        (f"^{CONV} n=1 groups=2 finish=0", "requires groups == 1"),
        ("add rd=^1 ra=r0", "expected a register"),
        ("add ^r1, r2, 3", "field=value"),
        ("add rd=r1 ra=r0 imm=^0xffffffff", "write -1"),
        ("halt wait=^lod", "did you mean 'load'"),
        ("halt wait=load+^load", "named twice"),
        ("branch target=^nowhere", "unknown name"),
        ("branch target=^d\nd: .data i8 1", "labels data"),
        ("x:\n^x: halt", "defined twice"),
        (".equ ^rows 4", "built-in"),
        (".equ A ^A", "unknown name"),
        (".version ^2", "reads version 1"),
        ("^.scrach 4", "did you mean '.scratch'"),
        (".scratch ^1<<40", "cannot be"),
        ("^.scratch 1,024", "one value"),
        ("^.word", "needs a value"),
        (".data i8 ^128", "from -128 to 127"),
        (".data i8 1 ^2", "commas"),
        (".data hex ^abc", "pairs of hexadecimal"),
        (".data zero ^1<<40", "cannot be"),
        (".input x ^int8[4]", "unknown type"),
        (".input ^scratch i8[4]", "built-in"),
        (".input x i8[4]\n.output ^x i8[4]", "defined twice"),
        ("^.input x i8[65536,65536]", "larger than the limit"),
        ("^.output x i8[4] segment=scratch", "leaves the 0 bytes"),
        (".input x i8[4]\n^.input y i8[4] segment=x offset=3", "overlap"),
        (".input x i8[1] segment=15\n^.input y i8[1]", "segments are taken"),
        (".kernel 0\n^.kernel 1", "only one kernel"),
    ],
)
def test_a_mistake_is_reported_where_the_caret_stands(g2, text, message):
    before = f"sync\n{text}".partition("^")[0].split("\n")
    with pytest.raises(SourceError, match=re.escape(message)) as caught:
        assemble(g2, f"sync\n{text.replace('^', '')}", "t.s")
    assert str(caught.value).startswith(f"t.s:{len(before)}:{len(before[-1]) + 1}: ")
    assert f"\n  {before[-1]}".rstrip() in str(caught.value)


@pytest.mark.parametrize(
    "text, message",
    [
        ("# nothing", "no instructions"),
        ("\n" * 4_000_001, "4,000,000 lines"),
        (".word " + "(\\\n" * 50_000, "100,000 characters"),
        (".word " + "-" * 5000 + "1", "100 operators deep"),
        (".word " + "9" * 5000, "not a number"),
    ],
    ids=range(5),
)
def test_limits_are_refused_with_a_short_message(g2, text, message):
    with pytest.raises(InputError, match=message) as caught:
        assemble(g2, text, "t.s")
    assert len(str(caught.value)) < 500


def test_mutated_source_assembles_or_gives_a_located_error(g2, documented_assembly):
    rng, refused = random.Random(3), 0
    tokens = re.findall(r"\w+|\s+|.", documented_assembly)
    spare = [*tokens, *'"\\()-/\0é', "<<", "99999999999999999999", "hex", "zero", ".word ", '"\\ud800"']
    for _ in range(600):
        mutant = list(tokens)
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(mutant))
            mutant[at : at + rng.randrange(3)] = rng.choices(spare, k=rng.randrange(3))
        try:
            assemble(g2, "".join(mutant), "t.s")
        except SourceError as error:
            refused += 1
            assert 1 <= error.line <= "".join(mutant).count("\n") + 1
    assert 300 < refused < 600


def test_extreme_expressions_assemble_or_give_a_short_error(g2, documented_assembly):
    extremes = ["(" * 3000, "~" * 3000 + "1", "min(" * 3000, "1<<" * 90 + "1", "1<<99999999999", "2**99999"]
    extremes += ["0x" + "f" * 5000, "4294967296", "-1", "1/0", "1%0", "1>>-1", "1e9", "²", "٣"]
    rng, refused = random.Random(4), 0
    numbers = list(re.finditer(r"\b\d+\b", documented_assembly))
    for extreme in extremes * 10:
        start, end = rng.choice(numbers).span()
        try:
            assemble(g2, documented_assembly[:start] + extreme + documented_assembly[end:], "t.s")
        except InputError as error:
            refused += 1
            assert len(str(error)) < 500
    assert refused > 80
