"""Small programs for the tests of the sequencer, the DMA and the registers."""

import numpy as np

from tilewright.isa.binary.encoding import Instruction, Patch, encode_all, length
from tilewright.isa.execution import Job, Segment

SOURCE, RESULT = 1, 2
DATA_BYTES = 12_000


def op(name, *, wait="", signal="", patches=(), **fields):
    return Instruction(name, fields, frozenset(wait.split()), frozenset(signal.split()), tuple(patches))


def patch(machine, instruction, field, register):
    spec = machine.instructions[instruction].fields[field]
    return Patch(register, spec.at, spec.bits)


def link(machine, program):
    """Encodes a list of instructions and labels. A label is a string, in the list and in a field."""
    labels, pc = {}, 0
    for item in program:
        if isinstance(item, str):
            labels[item] = pc
        else:
            pc += length(machine, item)
    resolved = [
        Instruction(i.name, {k: labels.get(v, v) for k, v in i.fields.items()}, i.wait, i.signal, i.patches)
        for i in program
        if not isinstance(i, str)
    ]
    return encode_all(machine, resolved)


def make_job(machine, program, *, seed=0):
    """The program, a read-only segment of noise and a writable one, both at odd addresses."""
    code = program if isinstance(program, bytes) else link(machine, program)
    source = 64 + len(code) + 3
    result = source + DATA_BYTES + 6
    memory = np.random.default_rng(seed).integers(0, 256, (result + DATA_BYTES + 127) // 64 * 64, np.uint8)
    memory[64 : 64 + len(code)] = np.frombuffer(code, np.uint8)
    segments = Segment(64, len(code)), Segment(source, DATA_BYTES), Segment(result, DATA_BYTES, writable=True)
    return Job(memory, segments)


def random_copies(machine, rng, count):
    """Strided loads, each followed by a store of the same bytes with other strides."""
    program = []
    for _ in range(count):
        size = int(rng.choice([1, 2, 3, 5, 8, 17, 63, 64, 65, 200]))
        n1, n2 = (int(n) for n in rng.integers(1, 4, 2))
        sram1 = size + int(rng.integers(4))
        sram2 = n1 * sram1 + int(rng.integers(4))
        # The first and last bytes of the scratchpad are where an aligned beat sticks out of it.
        top = machine.arch.sram_bytes - (n2 - 1) * sram2 - (n1 - 1) * sram1 - size
        sram = int(rng.choice([0, top, rng.integers(top), machine.arch.bank_bytes - 3]))
        inside = {"size": size, "n1": n1, "n2": n2, "sram": sram, "sram1": sram1, "sram2": sram2}

        def outside(n1=n1, size=size):
            offset1 = size + int(rng.integers(40))
            # Some rows cross a 4 KiB boundary.
            return {"offset": int(rng.integers(2500, 4200)), "offset1": offset1, "offset2": n1 * offset1 + 7}

        program += [
            op("load", segment=SOURCE, wait="store" * bool(program), signal="store", **inside, **outside()),
            op("store", segment=RESULT, wait="load", signal="load", **inside, **outside()),
        ]
    return [*program, op("halt")]


def assert_same(actual, expected):
    """Holds an outcome of the RTL against the golden model's."""
    assert (actual.fault, actual.fault_pc) == (expected.fault, expected.fault_pc)
    for unit, retired in expected.trace.items():
        assert [r.pc for r in actual.trace[unit]] == [r.pc for r in retired], unit
        for got, wanted in zip(actual.trace[unit], retired, strict=True):
            np.testing.assert_array_equal(got.addresses, wanted.addresses, f"{unit} at pc {got.pc}")
            np.testing.assert_array_equal(got.data, wanted.data, f"{unit} at pc {got.pc}")
    np.testing.assert_array_equal(actual.memory, expected.memory)
