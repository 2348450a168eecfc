"""Mistakes in a program, its dimensions, and the command line around them."""

import json

import numpy as np
import pytest

import tilewright
from tests.support.pto_checks import program, refusal
from tilewright.cli import main
from tilewright.compiler.frontends.pto import pipeline
from tilewright.sources import variant_cache

PARAMETERS = "%a: tensor<i32[8, 8]>, %r: in segment<i32[8, 8]>, %c: out segment<i32[8, 8]>"
TILE = "%t = TLOAD %a : tile<i32[4, 4]>\n"


@pytest.mark.parametrize(
    "body, place, said",
    [
        ("TSTORE %tile, %c", "3:8", "%tile is used before it is defined"),
        (TILE + TILE, "4:1", "%t is defined twice"),
        ("loop %i = 0 to 2 {\n" + TILE + "}\nTSTORE %t, %c", "6:8", "leaves it only by `yield`"),
        ("%t = TLAOD %a", "3:6", "did you mean 'TLOAD'"),
        ("%t = TLOAD %a", "3:6", "needs the type of its result"),
        ("%t = TLOAD %a {att=[0, 0]} : tile<i32[4, 4]>", "3:16", "did you mean 'at'"),
        ("%t = TLOAD %a : tile<i8[4, 4]>", "3:12", "no cast is implicit"),
        ("%t = TLOAD %a : tile<int33[4, 4]>", "3:17", "unknown element type"),
        ("%t = TLOAD %a : tile<i32[4, 0]>", "3:29", "a size cannot be 0"),
        ("%t = TLOAD %a : tile<i32[4, 4], valid=[5, 1]>", "3:17", "larger than the tile"),
        ("%t = TLOAD %a : tile<i32[4, 4], layout=nchw>", "3:17", "cannot have 2 axes"),
        ("%t = TLOAD %a : tensor<i32[4, 4]>", "3:17", "gives tile<i32[4, 4]>, not tensor"),
        ("%t = TLOAD %a {at=[5, 0]} : tile<i32[4, 4]>", "3:6", "leaves axis 0 of %a"),
        ("%t = TLOAD %a {offset=3, strides=[-4, 1]} : tile<i32[4, 4]>", "3:6", "leaves %a"),
        (TILE + "loop %i = 0 to 8 step 3 {\nTSTORE %t, %c {at=[0, %i]}\n}", "5:1", "it starts at 6"),
        (TILE + "TSTORE %t, %r", "4:12", "read only"),
        (TILE + "TSTORE %t, %a", "4:12", "takes a segment"),
        (TILE + "TSTORE %a, %c", "4:8", "takes a tile"),
        (TILE + "TSTORE %t, %c {offset=0, strides=[2, 1]}", "4:26", "may write an element twice"),
        (TILE + "%u = TSTORE %t, %c", "4:6", "gives 0 result(s)"),
        (TILE + "TSTORE %t", "4:1", "lacks its operand 'into'"),
        (TILE + "TSTORE %t, %c, %c", "4:16", "has no place for %c"),
        ("%t = TLOAD %a {clip=true} : tile<i32[9, 9]>\n%u = tw.whole %t", "4:15", "undefined padding"),
        ("%n = element %a {at=[0, 0]}\n%t = TLOAD %a : tile<i32[%n, 4]>", "4:26", "not on data"),
        ("%n = let %a + 1", "3:10", "not a scalar"),
        ("%n = let 1 / (2 - 2)", "3:12", "divides by zero"),
        ("%n = let K", "3:10", "--dim K=N"),
        ('shape_check {that=3 % 2 == 0, message="odd"}', "3:1", "shape_check failed: odd"),
        ("loop %i = 0 to 2 step 0 {\n}", "3:1", "step is 0"),
        (TILE + "%z = loop %i = 0 to 2 carry (%x = %t) {\nyield %a\n}", "5:7", "must be tile<i32[4, 4]>"),
        (TILE + "%n = element %a {at=[0, 0]}\n%z = if %n {\nyield %t\n}", "5:6", "a body yields 0"),
        ("yield %a", "3:1", "cannot stand here"),
        ("%z = fused {\n" + TILE + "yield %t\n}", "4:6", "only element-wise"),
        ("%k = constant {values=[1, 300]} : tensor<i8[2]>", "3:16", "no i8"),
        ("%k = constant {values=0} : tensor<i8[1000000, 1000000]>", "3:28", "too large"),
        (
            "".join(f"loop %i{level} = 0 to 2 {{\n" for level in range(9)) + "}\n" * 9,
            "11:1",
            "more than 8 deep",
        ),
        ("loop %i = 1 to 1000000 {\n%k = constant {values=0} : tensor<i8[%i]>\n}", "3:1", "change too often"),
    ],
)
def test_a_mistake_is_placed(body, place, said):
    message = str(refusal(program(PARAMETERS, body)))
    assert message.startswith(f"test.pto:{place}: ") and said in message


COLUMNS = """pto 1
func @columns(%a "left": tensor<i16[M, N]>, %b: tensor<i16[N, 2], layout=col>) {
  shape_hint {M=3, N=2 * M}
  shape_check {that=N % 2 == 0, message="N must be even"}
  %half = read %a : tensor<i16[M, N / 2]>
  return "half"=%half
}
"""


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "columns.PTO").write_text(COLUMNS)
    np.savez("in.npz", left=np.ones((5, 8), np.int16), b=np.ones((2, 8), np.int16))
    np.savez("unequal.npz", left=np.ones((5, 8), np.int16), b=np.ones((2, 6), np.int16))
    return lambda verb, *flags: (main([verb, "columns.PTO", *flags]), *capfd.readouterr())


@pytest.mark.parametrize(
    "flags, shape",
    [([], (3, 3)), (["--dim", "M=4"], (4, 4)), (["--input", "in.npz", "--dim", "N = 8"], (5, 4))],
)
@pytest.mark.parametrize("on", ["golden", "pto"])
def test_dimensions_come_from_flags_inputs_or_hints(cli, flags, shape, on):
    assert cli("run", "--on", on, "-o", "out.npz", *flags)[0] == 0
    assert np.load("out.npz")["half"].shape == shape


@pytest.mark.parametrize(
    "flags, said",
    [
        (["--dim", "N=7"], "columns.PTO:4:3: shape_check failed: N must be even"),
        (["--dim", "m=7"], "did you mean 'M'"),
        (["--dim", "M"], "as in M=64"),
        (["--dim", "M=0"], "a size cannot be 0"),
        (["--input", "in.npz", "--dim", "M=4"], "makes M 5, but --dim makes it 4"),
        (["--input", "unequal.npz"], "the input 'b' makes N 6, but the input 'left' makes it 8"),
    ],
)
def test_dimensions_that_cannot_be_are_refused(cli, flags, said):
    status, out, err = cli("run", *flags)
    assert (status, out) == (2, "") and said in err


def test_the_report_is_printed_and_in_the_json(cli):
    assert json.loads(cli("compile", "-o", "out.twx", "--json")[1])["report"] == []
    with open("columns.PTO", "w") as file:
        file.write(COLUMNS.replace('"half"=%half', "%b"))
    assert "# line 2: an input or output: copy: 24 bytes, as i16[6, 2]" in cli("compile", "--report")[1]


def test_variants_are_compiled_once(tiny, g2, tmp_path, monkeypatch):
    compiled, compile_program = [], pipeline.compile_program
    monkeypatch.setattr(
        pipeline, "compile_program", lambda *a, **k: compiled.append(a[0].dims) or compile_program(*a, **k)
    )
    monkeypatch.setenv("TILEWRIGHT_CACHE", str(tmp_path))
    monkeypatch.setattr(variant_cache, "WORTH_KEEPING_SECONDS", 1000)
    path = tmp_path / "columns.pto"
    path.write_text(COLUMNS)
    source = tilewright.PtoProgram.read(path)
    for machine, size in ((tiny, 2), (tiny, 4), (tiny, 2), (g2, 2)):
        tilewright.run(source, machine, dims={"M": size})
    assert [dims["M"] for dims in compiled] == [2, 4, 2]

    monkeypatch.setattr(variant_cache, "WORTH_KEEPING_SECONDS", 0)
    first, second = (tilewright.compile(path, tiny) for _ in range(2))
    assert first == second and len(compiled) == 4
    path.write_text(COLUMNS.replace("N / 2", "1"))
    assert tilewright.compile(path, tiny).outputs[0].shape == (3, 1)
    for kept in tmp_path.glob("programs/*/program.twx"):
        kept.write_bytes(b"damaged")
    assert tilewright.compile(path, tiny).outputs[0].shape == (3, 1)
