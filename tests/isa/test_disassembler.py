import random
from dataclasses import replace

import pytest

from tilewright.isa.asm.assembler import assemble
from tilewright.isa.asm.disassembler import disassemble, format_instruction
from tilewright.isa.binary.encoding import Instruction, Patch, decode, encode, encode_all, illegality
from tilewright.isa.binary.program import Binding, HostStep, Kernel, Layer, Origin, Program, TensorInfo
from tilewright.isa.errors import SourceError


def program_of(machine, kernel, layers=()):
    inputs, outputs = (tuple(b.tensor for b in bindings) for bindings in (kernel.inputs, kernel.outputs))
    return Program(machine.arch.name, machine.identity, inputs, outputs, (kernel,), layers)


def round_trip(machine, program):
    text = disassemble(machine, program)
    again = assemble(machine, text, "listing.s")
    assert replace(again.steps[0], origins={}) == replace(program.steps[0], origins={})
    assert (again.inputs, again.outputs) == (program.inputs, program.outputs)
    return text


def random_legal(machine, name, rng):
    spec = machine.instructions[name]
    while True:
        fields = {k: rng.choice([f.low, f.high, rng.randint(f.low, f.high)]) for k, f in spec.fields.items()}
        if not illegality(spec, fields):
            break
    patchable = [f for f in spec.fields.values() if f.name not in ("rd", "ra")]
    patched = rng.sample(patchable, min(len(patchable), rng.randrange(4)))
    patches = tuple(Patch(rng.randrange(16), f.at, f.bits) for f in patched)
    return Instruction(name, fields, frozenset(rng.sample(list(machine.units), 2)), patches=patches)


@pytest.mark.parametrize(
    "line",
    [
        "halt",
        "add rd=r1 ra=r2 imm=r3-4 wait=load+matrix signal=store",
        "load segment=constants offset=r1+r2+0x80 sram=0x100 size=16",
        "vadd d_type=i32 d=0 n0=8 a=0x40 b_source=immediate imm=-1",
    ],
)
def test_an_instruction_prints_as_it_was_written(g2, line):
    assert format_instruction(g2, decode(g2, assemble(g2, line).steps[0].code, 0)) == line


def test_a_patch_across_fields_is_noted(g2):
    text = format_instruction(g2, Instruction("halt", patches=(Patch(2, 20, 4),)))
    assert text == "halt  # r2 is added to 4 bits at 20"


def test_every_legal_instruction_round_trips_without_raw_words(g2):
    rng = random.Random(4)
    code = encode_all(g2, (random_legal(g2, name, rng) for name in list(g2.instructions) * 5))
    assert ".word" not in round_trip(g2, program_of(g2, Kernel(code, rng.randbytes(200), 77)))


def test_damaged_code_round_trips_through_raw_words(g2):
    rng = random.Random(5)
    code = bytearray(encode_all(g2, (random_legal(g2, name, rng) for name in list(g2.instructions) * 8)))
    for _ in range(400):
        code[rng.randrange(len(code))] ^= 1 << rng.randrange(8)
    assert ".word" in round_trip(g2, program_of(g2, Kernel(bytes(code[:-4]))))


def test_jumps_get_labels(g2, documented_assembly):
    text = round_trip(g2, assemble(g2, documented_assembly))
    assert "loop count=4 end=L41" in text and "L41:\n    halt" in text
    round_trip(g2, assemble(g2, "loop count=2 end=4\nsync\n.data i8 1"))


def test_awkward_names_stay_inert_and_bindings_survive(g2):
    nasty = 'a"b\\\nsync\r.word 1\u2028\x1b[2J # \\'
    inputs = (
        Binding(TensorInfo("%0", (2, 3), "i16"), 7, 64),
        Binding(TensorInfo("scratch", (), "i32"), 7),
        Binding(TensorInfo("r1", (0,), "u8"), 3),
    )
    outputs = (Binding(TensorInfo(nasty, (4,), "i8"), 2, 4), inputs[0])
    kernel = Kernel(encode(g2, Instruction("halt")), b"", 8, inputs, outputs, {0: Origin(0)})
    program = program_of(g2, kernel, (Layer(nasty, nasty),))
    labelled = tuple(replace(tensor, label=nasty + tensor.dtype) for tensor in reversed(program.inputs))
    text = round_trip(g2, replace(program, inputs=labelled))
    assert '# Layer 0: a"b' in text and text.replace("\n", "").isprintable()


def test_several_kernels_are_listed_but_never_assemble_into_one(g2):
    kernel, tensor = Kernel(encode(g2, Instruction("halt"))), TensorInfo("t", (1,), "i8")
    steps = (kernel, HostStep("softmax", 0, (tensor,), (tensor,)), kernel)
    text = disassemble(g2, replace(program_of(g2, kernel), steps=steps))
    assert text.count("halt") == 2 and "# Step 1 runs on the host: softmax(t) -> t" in text
    with pytest.raises(SourceError, match="only one kernel"):
        assemble(g2, text)
