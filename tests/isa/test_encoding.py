import random
import struct

import pytest

from tilewright.isa.binary.encoding import (
    EncodingError,
    Instruction,
    Patch,
    TruncatedError,
    decode,
    encode,
    illegality,
    length,
    with_defaults,
)
from tilewright.isa.footprint import footprints


def test_an_encoding_worked_by_hand(g2):
    add = Instruction(
        "add", {"rd": 1, "ra": 2, "imm": -2}, frozenset({"load"}), frozenset({"vector"}), (Patch(3, 32, 32),)
    )
    first = 0x08 | 0b10 << 8 | 0b10000 << 13 | 1 << 18 | 1 << 21 | 2 << 25
    assert encode(g2, add) == struct.pack("<3I", first, 0xFFFFFFFE, 3 | 32 << 4 | 32 << 14)


def test_every_instruction_round_trips_at_its_extremes(g2):
    rng = random.Random(0)
    for name, spec in list(g2.instructions.items()) * 10:
        fields = {k: rng.choice([f.low, f.high, rng.randint(f.low, f.high)]) for k, f in spec.fields.items()}
        wait, signal = (frozenset(rng.sample(list(g2.units), rng.randrange(6))) for _ in range(2))
        patches = tuple(Patch(rng.randrange(16), f.at, f.bits) for f in list(spec.fields.values())[:2])
        instruction = Instruction(name, fields, wait, signal, patches)
        code = encode(g2, instruction)
        assert decode(g2, bytes(4) + code, 1) == instruction
        assert len(code) == 4 * length(g2, instruction)


@pytest.mark.parametrize("added, expected", [(5, 15), (-4, 6), (0xFFFF, 9), (1 << 16, 10)])
def test_a_patch_wraps_within_its_field_and_spares_its_neighbours(g2, added, expected):
    n1 = g2.instructions["load"].fields["n1"]
    fields = {"segment": 3, "offset": 0, "sram": 0, "size": 7, "n1": 10, "n2": 2}
    code = encode(g2, Instruction("load", fields, patches=(Patch(1, n1.at, n1.bits),)))
    patched = decode(g2, code, 0, [0, added]).fields
    assert patched == with_defaults(g2.instructions["load"], fields | {"n1": expected})


@pytest.mark.parametrize(
    "fields, message",
    [
        ({"rd": 16, "ra": 0}, "does not fit"),
        ({"rd": 1}, "needs ra"),
        ({"rd": 1, "ra": 1, "x": 0}, "no field x"),
    ],
)
def test_values_that_cannot_be_encoded_are_refused(g2, fields, message):
    with pytest.raises(EncodingError, match=message):
        encode(g2, Instruction("add", fields))


def test_words_that_are_no_instruction_are_refused(g2):
    with pytest.raises(EncodingError, match="unknown opcode"):
        decode(g2, bytes(4), 0)
    with pytest.raises(TruncatedError):
        decode(g2, struct.pack("<I", 0x08), 0)
    with pytest.raises(EncodingError, match="outside its instruction"):
        decode(g2, encode(g2, Instruction("halt", patches=(Patch(1, 30, 3),))), 0)


def test_illegality_names_the_range_or_the_rule(g2):
    spec = g2.instructions["dwconv"]
    legal = with_defaults(spec, {"a": 0, "a_width": 1, "n": 16, "w": 0, "run": 2})
    assert illegality(spec, legal) is None
    assert illegality(spec, legal | {"n": 17}) == "n=17 is outside 1..16"
    assert illegality(spec, legal | {"skip": 2}) == "run=2, skip=2 cannot go together"


def test_footprints_follow_strides_types_and_conditions(g2):
    spec = g2.instructions["vadd"]
    values = {"d": 100, "d_type": 2, "n0": 2, "n1": 2, "d1": 10, "a": 0, "b_source": 2}
    places = footprints(spec, with_defaults(spec, values))
    assert set(places) == {"a", "d"}
    assert places["d"].addresses().tolist() == [100, 101, 102, 103, 110, 111, 112, 113]
    assert places["d"].end == 114
