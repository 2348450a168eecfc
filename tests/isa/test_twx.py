import random
import struct
import zlib
from dataclasses import replace

import numpy as np
import pytest

from tilewright.isa.binary.program import (
    Binding,
    HostStep,
    Kernel,
    Layer,
    LayerOutput,
    Origin,
    Probe,
    Program,
    TensorInfo,
)
from tilewright.isa.binary.twx import dumps, loads
from tilewright.isa.errors import InputError
from tilewright.isa.spec.loader import load_machine

X, Y, Z = TensorInfo("x", (2, 4), "i8", "imagé"), TensorInfo("y", (3,), "i32"), TensorInfo("z", (3,), "f32")
PROBE = Probe("y", 0, (3,), (1,), 64, (4,))
ORIGINS = {0: Origin(0), 1: Origin(0, PROBE)}
KERNEL = Kernel(b"\2\0\0\0\1\0\0\0", b"weights", 100, (Binding(X, 3),), (Binding(Y, 4, 16),), ORIGINS)
HOST = HostStep(
    "softmax", 1, (Y,), (Z,), {"axis": 1, "beta": 1.0, "top": float("inf"), "mode": "1"}, b"model"
)
LAYERS = (Layer("dense", "FULLY_CONNECTED", 24, (LayerOutput(Y, "y", 5),)), Layer("end", "SOFTMAX"))


@pytest.fixture
def program(g2):
    return Program("g2", g2.identity, (X,), (Z,), (KERNEL, HOST), LAYERS)


def resealed(data):
    """The bytes with a length and a checksum that are right again."""
    body = struct.pack("<I", len(data)) + data[20:]
    return bytes(data[:12]) + struct.pack("<I", zlib.crc32(body)) + body


def with_metadata(data, change):
    (at,) = struct.unpack_from("<I", data, 52)
    packed = zlib.compress(change(zlib.decompress(data[at:])), 1)
    return resealed(data[:56] + struct.pack("<I", len(packed)) + data[60:at] + packed)


def test_a_program_round_trips_with_its_types(g2, program):
    again = loads(dumps(program), g2, "p.twx")
    assert again == program
    assert [type(again.steps[1].attributes[key]) for key in ("axis", "beta", "mode")] == [int, float, str]


def test_equal_programs_give_equal_files(program):
    kernel = replace(KERNEL, scratch_bytes=np.int64(100), origins=dict(reversed(ORIGINS.items())))
    assert dumps(replace(program, steps=(kernel, HOST))) == dumps(program)


def test_a_driver_finds_everything_by_the_documented_offsets(g2, program):
    data = dumps(program)
    identity, steps_at, steps, tensors_at, *counts, name_at = struct.unpack_from("<7I", data, 20)
    assert (identity, steps, counts, data[name_at : name_at + 3]) == (g2.identity, 2, [1, 1], b"g2\0")
    assert struct.unpack_from("<4I", data, tensors_at) == (0, 8, 1, 12)
    kind, code_at, code_bytes, at, size, scratch, bindings_at, *counts = struct.unpack_from(
        "<9I", data, steps_at
    )
    assert (kind, code_at % 64, at % 64, scratch, counts) == (0, 0, 0, 100, [1, 1])
    assert (data[code_at : code_at + code_bytes], data[at : at + size]) == (KERNEL.code, b"weights")
    assert struct.unpack_from("<8I", data, bindings_at) == (0, 8, 3, 0, 2, 12, 4, 16)


def test_the_debug_data_of_a_large_program_is_compact(g2, program):
    origins = {pc: Origin(0, replace(PROBE, address=pc)) for pc in range(50_000)}
    large = replace(program, steps=(replace(KERNEL, code=bytes(200_000), origins=origins), HOST))
    data = dumps(large)
    assert len(data) < 200_000 + 10 * 50_000
    assert loads(data, g2, "p.twx") == large


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda data: b"", "is empty"),
        (lambda data: b"\x1c\0\0\0TFL3" + data, "not a .twx file"),
        (lambda data: data[:5], "cut off"),
        (lambda data: data[:-1], "cut off"),
        (lambda data: data + b"\0", "damaged"),
        (lambda data: data.replace(b"\r\n", b"\n"), "transfer as text"),
        (lambda data: data.replace(b"weights", b"Weights"), "checksum"),
        (lambda data: data[:8] + b"\3" + data[9:], "version 3.*upgrade"),
        (lambda data: resealed(data[:28] + b"\xff" * 4 + data[32:]), "steps"),
        (lambda data: resealed(data[:84] + b"\1" + data[85:]), "tables and its metadata disagree"),
        (lambda data: with_metadata(data, lambda text: b" " * (49 << 20)), "larger than the limit"),
        (lambda data: with_metadata(data, lambda text: b"[" * 100_000), "metadata is invalid"),
        (lambda data: with_metadata(data, lambda text: text.replace(b"label", b"lapel")), "lapel"),
        (lambda data: with_metadata(data, lambda text: text.replace(b"[2,4]", b"[65536,65536]")), "limit"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(g2, program, damage, message):
    with pytest.raises(InputError, match=f"^p.twx .*{message}"):
        loads(damage(dumps(program)), g2, "p.twx")


def test_a_file_for_another_machine_names_both(program):
    with pytest.raises(InputError, match=r"built for 'g2'.*this machine is 'g1'"):
        loads(dumps(program), load_machine("g1"), "p.twx")


@pytest.mark.parametrize(
    "change, message",
    [
        ({"code": b"\1\0\0\0\0"}, "whole words"),
        ({"scratch_bytes": (1 << 32) - 1}, "more memory"),
        ({"inputs": (Binding(X, 0),)}, "segment 0"),
        ({"inputs": (Binding(X, 16),)}, "segment 16"),
        ({"inputs": (Binding(Z, 3),)}, "nothing before it gives"),
        ({"inputs": (Binding(replace(X, shape=(9,)), 3),)}, "another size"),
        ({"outputs": (Binding(Y, 2, 96),)}, "leaves the 100 bytes"),
        ({"origins": {2: Origin(0)}}, "outside the code"),
        ({"origins": {0: Origin(2)}}, "layer that does not exist"),
        ({"origins": {0: Origin(0, replace(PROBE, offset=1))}}, "leaves its tensor"),
        ({"origins": {0: Origin(0, replace(PROBE, byte_strides=(-64,)))}}, "leaves its memory"),
        ({"origins": {0: Origin(0, replace(PROBE, strides=()))}}, "do not match"),
        ({"origins": {0: Origin(0, replace(PROBE, shape=(1 << 40,), strides=(0,)))}}, "impossible shape"),
    ],
)
def test_an_inconsistent_program_is_refused(g2, program, change, message):
    with pytest.raises(InputError, match=message):
        loads(dumps(replace(program, steps=(replace(KERNEL, **change), HOST))), g2, "p.twx")


def test_no_changed_byte_goes_unnoticed(g2, program):
    data = dumps(program)
    for at in range(len(data)):
        with pytest.raises(InputError):
            loads(data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :], g2, "p.twx")


def test_damage_behind_a_good_checksum_gives_no_traceback(g2, program):
    rng, data, refused = random.Random(6), dumps(program), 0

    def mutate(text):
        at = rng.randrange(len(text))
        return text[:at] + rng.choice([b"-", b"9" * 12, b"\xff", b"0", b""]) + text[at + rng.randrange(2) :]

    for _ in range(500):
        for mutant in (resealed(mutate(data)), with_metadata(data, mutate)):
            try:
                loads(mutant, g2, "p.twx")
            except InputError:
                refused += 1
    assert refused > 700
