"""Each unit of the golden model against the manual's wording, in plain loops or plain NumPy."""

from itertools import product

import numpy as np
import pytest

from tilewright.golden.machine.core import Core
from tilewright.isa.binary import encoding
from tilewright.isa.dtypes import DTYPES
from tilewright.verification.fuzz.programs.instructions import random_instruction

RAW_SUMS = {
    "d_type": 4,
    "has_bias": 0,
    "per_channel": 0,
    "has_table": 0,
    "multiplier": 1,
    "shift": 0,
    "zero": 0,
}
RAW_SUMS |= {"low": -(2**31), "high": 2**31 - 1}


def execute(core, name, **fields):
    spec = core.machine.instructions[name]
    return core.execute(encoding.Instruction(name, encoding.with_defaults(spec, fields)))


def nine_bits(byte, signed, zero):
    return ((byte - 256 if signed and byte > 127 else byte) - zero + 256) % 512 - 256


def sums_by_loops(name, f, sram):
    for g, oy, ox, c in product(*(range(f[key]) for key in ("groups", "out_h", "out_w", "n"))):
        total = 0
        for ky, kx, i in product(range(f["kh"]), range(f["kw"]), range(f["run"])):
            y = oy * f["stride_y"] + ky * f["dilation_y"] - f["pad_top"]
            position, lane = (ox, i) if name == "conv" else (ox * f["slide"] + i - f["skip"], c)
            x = position * f["stride_x"] + kx * f["dilation_x"] + g * f["a_group"] + lane - f["pad_left"]
            inside = 0 <= y < f["a_height"] and 0 <= x < f["a_width"] and position >= 0
            a = sram[f["a"] + y * f["a_pitch"] + x] if inside else f["pad_value"]
            w = sram[f["w"] + g * f["w_group"] + ky * f["w_ky"] + kx * f["w_kx"] + i * f["w_row"] + c]
            total += nine_bits(a, f["a_signed"], f["a_zero"]) * nine_bits(w, f["w_signed"], f["w_zero"])
        yield total


@pytest.mark.parametrize("name", ["conv", "dwconv"])
def test_matrix_sums(tiny, name):
    rng = np.random.default_rng(1)
    for _ in range(40):
        core = Core(tiny)
        core.sram[:] = rng.integers(0, 256, core.sram.size)
        instruction = random_instruction(tiny, rng, name, fixed=RAW_SUMS)
        expected = list(sums_by_loops(name, instruction.fields, core.sram.tolist()))
        assert core.execute(instruction).view("<i4").tolist() == expected


def test_sums_continue_shifted_and_the_drain_finishes_them(tiny):
    core = Core(tiny)
    core.sram[:4] = [2, 3, 10, 20]  # A high byte, a low byte, and two weights.
    core.sram[8:16] = np.array([-150, 700], "<i4").view(np.uint8)
    core.sram[256:512] = np.arange(256)[::-1]
    shape = {"a_width": 1, "run": 1, "n": 2, "w": 2}
    assert execute(core, "conv", a=0, finish=0, **shape).size == 0
    drain = {"has_bias": 1, "bias": 8, "shift": 7, "zero": 1, "high": 80, "has_table": 1, "table": 256}
    execute(core, "conv", a=1, start=2, d=100, **shape, **drain)
    # 515 * 10 - 150 = 5000 gives 39 + 1; 515 * 20 + 700 = 11000 gives 85 + 1, which the clamp makes 80.
    assert core.sram[100:102].tolist() == [255 - 40, 255 - 80]


@pytest.mark.parametrize("dtype", ["i8", "u8", "i16", "u16", "i32", "u32"])
@pytest.mark.parametrize(
    "name, function",
    {
        "vadd": np.add,
        "vsub": np.subtract,
        "vmul": np.multiply,
        "vmax": np.maximum,
        "vmin": np.minimum,
        "vand": np.bitwise_and,
        "vor": np.bitwise_or,
        "vxor": np.bitwise_xor,
        "vshl": lambda a, b: a << (b & 8 * a.itemsize - 1),
        "vshr": lambda a, b: a >> (b & 8 * a.itemsize - 1),
    }.items(),
)
def test_binary_lanes_equal_numpy(tiny, name, function, dtype):
    core, code = Core(tiny), tiny.enums["dtype"][dtype]
    core.sram[:512] = np.random.default_rng(2).integers(0, 256, 512)
    a, b = core.sram[:512].view(DTYPES[dtype]).reshape(2, -1)
    written = execute(core, name, a=0, b=256, d=512, n0=len(a), a_type=code, b_type=code, d_type=code)
    assert written.tobytes() == function(a, b).tobytes()


def test_splats_immediates_folds_and_tables(tiny):
    core = Core(tiny)
    core.sram[:6] = [1, 2, 3, 100, 100, 100]
    rows = {"n0": 3, "n1": 2, "a": 0, "a1": 3, "d": 64, "d1": 3}
    assert execute(core, "vsub", b=1, b1=1, b_source=1, **rows).tolist() == [255, 0, 1, 97, 97, 97]
    assert execute(core, "vmax", imm=0x1FF, b_source=2, **rows).tolist() == [1, 2, 3, 100, 100, 100]
    window = {"a": 0, "d": 64, "n0": 1, "n1": 2, "a1": 3, "d1": 2, "k0": 3, "ak0": 1}
    assert execute(core, "vfoldsum", d_type=2, **window).view("<i2").tolist() == [6, 300]
    assert execute(core, "vfoldsum", **window).tolist() == [6, 300 - 256]
    assert execute(core, "vlookup", a=0, d=64, n0=4, table=0, entries=3).tolist() == [2, 3, 3, 3]
