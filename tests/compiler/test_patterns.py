"""The compiler uses an overlay's instructions where their patterns stand, and only if they are right."""

import numpy as np
import pytest

import tilewright
from tests.support import onnx_text
from tests.support.overlays import machine_with
from tests.support.paths import OVERLAYS
from tests.support.pto_checks import program
from tilewright.isa.errors import SourceError
from tilewright.isa.spec.loader import load_machine
from tilewright.sources.model import Model
from tilewright.verification.fuzz.networks.builder import ModelBuilder

DISTANCE = "%p = max %b, %a\n%q = min %a, %b\n%y = sub %p, %q\n"


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    return machine_with(
        tmp_path_factory.mktemp("overlay"),
        "vabsdiff: {lane: 'max(a - b, b - a)', replaces: 'sub(max(a, b), min(a, b))'}",
        "vmad: {lane: a * k + b, fields: {k: i5}, replaces: a * k + b}",
        'vsquare: {lane: int32(a - b) * int32(a - b), replaces: "d = a - b\\nd * d"}',
        "vhalf: {lane: a >> n, fields: {n: 3}, replaces: 'requantize(a, 1, shift=n)'}",
        "vleaky: {lane: 'fmax(a, fmul(a, k))', needs: float, fields: {k: f32}, replaces: 'max(a, a * k)'}",
        "vfma: {lane: 'fadd(fmul(a, a), b)', needs: float, replaces: a * a + b}",
        arch="g2f",
    )


def pair(dtype, body):
    ending = "" if "return" in body else "\nreturn %y"
    return program(f"%a: tensor<{dtype}[6, 40]>, %b: tensor<{dtype}[40]>", body + ending)


def used(compilation):
    return [str(op.attributes["instruction"]) for op in compilation.tensor.ops if op.name == "lane"]


@pytest.mark.parametrize(
    ("dtype", "body", "expected"),
    [
        *((dtype, DISTANCE, ["vabsdiff"]) for dtype in ("i8", "u16", "i32")),
        ("i8", "%p = max %a {scalar=9}\n%q = min %a {scalar=9}\n%y = sub %p, %q", ["vabsdiff"]),
        ("i8", "%p = max %a {scalar=9}\n%q = min %a {scalar=8}\n%y = sub %p, %q", []),
        ("i8", DISTANCE.replace("%p, %q", "%q, %p"), []),
        ("i8", DISTANCE + "return %y, %p", []),
        ("i16", "%p = mul %a {scalar=-7}\n%y = add %b, %p", ["vmad"]),
        ("i16", "%p = mul %a {scalar=16}\n%y = add %b, %p", []),
        ("i16", "%k = constant {values=3} : tensor<i16[40]>\n%p = mul %k, %a\n%y = add %p, %b", ["vmad"]),
        (
            "i16",
            "%d = sub %a, %b\n%p = mul %d, %d\n%q = mul %p {scalar=2}\n%y = add %q, %a",
            ["vsquare", "vmad"],
        ),
        ("i8", "%y = requantize %a {scalar=1, shift=2}", ["vhalf"]),
        ("i8", "%y = requantize %a {scalar=1, shift=2, zero=1}", []),
        ("f32", "%p = mul %a {scalar=0.2}\n%y = max %p, %a", ["vleaky"]),
        ("f32", "%p = mul %a, %a\n%y = add %p, %b", ["vfma"]),
    ],
)
def test_matches(machine, dtype, body, expected):
    source = pair(dtype, body)
    compilation = source.bind(machine=machine).compilation(machine)
    assert used(compilation) == expected
    assert [note.op for note in compilation.notes if note.text.startswith("replaces")] == expected
    wanted, found = (tilewright.run(source, machine, on=on).outputs for on in ("pto", "golden"))
    np.testing.assert_equal(found, wanted)


def test_floats_that_round_differently_are_left_alone(machine):
    compilation = pair("f16", "%p = mul %a, %a\n%y = add %p, %b").bind().compilation(machine)
    assert not used(compilation)
    assert any("inner floats round differently" in note.text for note in compilation.notes)


def test_nothing_is_replaced_without_fusion(machine):
    assert not used(pair("i8", DISTANCE).bind().compilation(machine, disable=["fusion"]))


@pytest.mark.parametrize(
    ("dtype", "lane", "example"),
    [
        (
            "u8",
            "a + b + (a == 201 and b == 77)",
            r"a = 201 \(u8\), b = 77 \(u8\), the pattern gives 22 and the lane 23",
        ),
        ("i32", "a + b + (a == 123456789)", "a = 123456789"),
        ("i16", "min(a + b, 32767)", "the lane 32767"),
        ("i32", "a + b + ((a ^ b) & 1023 == 600)", "the pattern gives"),
    ],
)
def test_a_wrong_pattern_is_refused_with_a_counter_example(tmp_path, dtype, lane, example):
    source = pair(dtype, "%y = add %a, %b")
    right = machine_with(tmp_path, f"vx: {{lane: '{lane}', replaces: a + b, types: u32}}")
    assert not used(source.bind().compilation(right))
    with pytest.raises(SourceError, match=f"mine.yaml:3:.*{example}"):
        tilewright.compile(source, machine_with(tmp_path, f"vx: {{lane: '{lane}', replaces: a + b}}"))


@pytest.mark.parametrize("arch", ["g1", "g3"])
def test_prelu_of_a_tflite_model(tmp_path, arch):
    builder, path = ModelBuilder(seed=3), tmp_path / "prelu.tflite"
    features = builder.input((1, 16, 16, 8)).conv(16, 3)
    path.write_bytes(builder.build(features.prelu(builder.random_constant((1, 1, 16), scale=0.004))))
    plain, extended = load_machine(arch), load_machine(arch, spec=OVERLAYS / "prelu.yaml")
    assert used(Model(path).compilation(extended)) == ["vprelu"]
    np.testing.assert_equal(tilewright.run(path, extended).outputs, tilewright.run(path, plain).outputs)
    assert tilewright.run(path, extended, on="cycle").cycles < tilewright.run(path, plain, on="cycle").cycles


def test_leaky_relu_of_an_onnx_model(tmp_path):
    path = onnx_text.save(tmp_path, "(float[4, 50] x) => (float[4, 50] y) { y = LeakyRelu<alpha = 0.2>(x) }")
    machine = load_machine("g2f", spec=OVERLAYS / "leaky_relu.yaml")
    assert used(Model(path).compilation(machine)) == ["vleaky"]
    onnx_text.assert_agrees(path, machine, [onnx_text.normal(4, 50)])
