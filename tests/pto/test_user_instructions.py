"""An overlay's instructions as operations of PTO and of Python kernels."""

import numpy as np
import pytest

import tilewright
from tests.support.overlays import machine_with
from tests.support.pto_checks import program
from tilewright import pto
from tilewright.isa.errors import InputError
from tilewright.isa.pto.parser import parse
from tilewright.isa.pto.printer import print_module
from tilewright.isa.pto.unparser import unparse
from tilewright.sources.pto_program import PtoProgram

A = np.random.default_rng(0).integers(-128, 128, (5, 24)).astype(np.int8)
B = np.random.default_rng(1).integers(0, 60_000, 24).astype(np.uint16)
X = np.random.default_rng(2).standard_normal((5, 24)).astype(np.float16)
WIDE = A.astype(np.int32)
PARAMETERS = "%a: tensor<i8[5, 24]>, %b: tensor<u16[24]>, %x: tensor<f16[5, 24]>, %n: tensor<i32[1]>"
INPUTS = [A, B, X, np.int32([300])]


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    return machine_with(
        tmp_path_factory.mktemp("overlay"),
        "vmix: {lane: (a << k) - b, fields: {k: {bits: 3, default: 1}}}",
        "vhalf: {lane: 'scale(a, 1, 1, how)', fields: {how: rounding}, types: [i8]}",
        "vsize: {lane: b + bytes(b_type)}",
        "vaxpy: {lane: 'fadd(fmul(a, gain), b)', needs: float, fields: {gain: f32}}",
        "vsign: {lane: 'fwiden(a, a_type) >> 31', needs: float, fields: {d_type: dtype}}",
        arch="g2f",
    )


def axpy(gain, b):
    return X.astype(np.float32) * np.float32(gain) + np.float32(b)


CASES = [
    ("%y = vmix %a, %b {k=3} : tensor<i32[5, 24]>", (WIDE << 3) - B),
    ("%y = vmix %a {scalar=300, dtype=i16}", (2 * WIDE - 300).astype(np.int16)),
    ("%s = element %n\n%y = vmix %a {scalar=%s}", (2 * WIDE - 300).astype(np.int8)),
    ("%y = vhalf %a {how=up}", (WIDE + 1 >> 1).astype(np.int8)),
    ("%y = vsize %a {scalar=1}", np.full_like(A, 5)),
    ("%y = fused {\n%h = relu %a\n%z = vmix %h, %h\nyield %z\n}", np.maximum(A, 0)),
    (
        "%t = TLOAD %a {at=[1, 8]} : tile<i8[4, 16]>\n%u = vmix %t, %t {k=2}\n"
        "%y = segment : segment<i8[4, 16]>\nTSTORE %u, %y {at=[0, 0]}",
        A[1:, 8:] * np.int8(3),
    ),
    ("%y = vaxpy %x, %x {gain=0.1}", axpy(0.1, X).astype(np.float16)),
    ("%y = vaxpy %x {gain=2, scalar=0.3, dtype=f32}", axpy(2, 0.3)),
    ("%y = vsign %x", np.signbit(X).astype(np.int32)),
]


@pytest.mark.parametrize(("body", "expected"), CASES, ids=range(len(CASES)))
def test_calls_agree_with_numpy_and_survive_being_printed(machine, body, expected):
    source = program(PARAMETERS, f"{body}\nreturn %y")
    compilation = source.bind(machine=machine).compilation(machine, allow_host=False)
    printed = [print_module(module) for module in (unparse(compilation.tensor), unparse(compilation.tile))]
    for each in (source, *(PtoProgram(parse(text, "emitted.pto")) for text in printed)):
        for on in ("pto", "golden"):
            (output,) = tilewright.run(each, machine, on=on, inputs=INPUTS).outputs.values()
            np.testing.assert_array_equal(output, expected, strict=True)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("vmix %a, %b {k=8}", "from 0 to 7"),
        ("vmix %a", "second operand"),
        ("vmix %a, %n {j=1}", "no attribute 'j'"),
        ("vmix %a, %x", "%x is tensor<f16"),
        ("vhalf %a", "needs the attribute 'how'"),
        ("vhalf %b {how=up}", "takes i8"),
    ],
)
def test_bad_calls_are_refused(machine, line, problem):
    with pytest.raises(InputError, match=problem):
        tilewright.run(program(PARAMETERS, f"%y = {line}\nreturn %y"), machine)


def test_a_machine_without_the_instruction_says_so(machine, g1, tmp_path):
    source = program(PARAMETERS, "%y = vsign %x\nreturn %y")
    bound = source.bind(machine=machine)
    with pytest.raises(InputError, match=r"(?s)unknown operation 'vsign'.*--spec"):
        tilewright.run(source, g1, on="pto")
    with pytest.raises(InputError, match="g1 has no instruction vsign"):
        tilewright.compile(bound, g1)
    with pytest.raises(InputError, match="needs a machine with floats"):
        tilewright.run(source, machine_with(tmp_path, "vsign: {lane: a, needs: float}"))


def test_python_kernels_call_them_on_tensors_and_tiles(machine, g1):
    @pto.kernel
    def mixed(a: pto.Tensor[pto.i8, 5, 24], out: pto.Out[pto.i8, 5, 24]):
        for row in range(5):
            tile = pto.load(a, at=(row, 0), shape=(1, 24))
            pto.store(pto.instruction("vmix")(tile, row, k=0), out, at=(row, 0))
        return pto.instruction("vmix")(pto.instruction("vhalf")(a, how="floor"), B, dtype=pto.i32)

    for on in ("pto", "golden"):
        rows, whole = mixed(A, machine=machine, on=on)
        np.testing.assert_array_equal(rows, A - np.arange(5, dtype=np.int8)[:, None], strict=True)
        np.testing.assert_array_equal(whole, (WIDE & ~1) - B, strict=True)
    with pytest.raises(InputError, match=r"test_user_instructions.py:\d+.*unknown operation 'vmix'"):
        mixed(A, machine=g1)
