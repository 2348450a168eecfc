"""Code grows with a program's layers, not with their sizes; and every pass leaves a valid program."""

import pytest

import tilewright
from tests.support.paths import DIGITS, PTO_EXAMPLES
from tests.support.pto_checks import assert_compiles_right, program
from tests.support.tiers import sampled
from tilewright.compiler.frontends.pto.lowering import lower_program
from tilewright.compiler.frontends.tflite.importer import import_tflite
from tilewright.compiler.options import Options
from tilewright.compiler.pipeline import compile_function, passes
from tilewright.isa.pto.ir import walk
from tilewright.isa.pto.unparser import unparse
from tilewright.isa.pto.verifier import verify
from tilewright.verification.fuzz.networks.builder import ModelBuilder
from tilewright.verification.fuzz.networks.recipe import random_model

MOST_CODE = 256 << 10
IMAGES = {
    "flip": lambda x: x[:, :, ::-1],
    "bilinear": lambda x: x.resize((x.shape[1] * 2, x.shape[2] * 2), bilinear=True, half_pixel=True),
}


def code_bytes(compiled):
    return sum(len(step.code) for step in compiled.steps)


def image_model(folder, name, height, width):
    model = ModelBuilder(seed=1)
    (folder / "model.tflite").write_bytes(model.build(IMAGES[name](model.input((1, height, width, 3)))))
    return folder / "model.tflite"


def assert_valid_after_every_pass(function, machine):
    lowered = function
    for each in passes(machine, Options(), []):
        lowered = each(lowered)
        assert len(verify(unparse(lowered), machine=machine).outputs) == len(function.outputs)
    tiles = compile_function(function, machine).tile
    assert len(verify(unparse(tiles), machine=machine).outputs) == len(function.outputs)


@pytest.mark.parametrize("seed", sampled(range(40), 8))
def test_passes_keep_a_model_valid(seed, tiny, tmp_path):
    (tmp_path / "model.tflite").write_bytes(random_model(seed))
    assert_valid_after_every_pass(import_tflite(tmp_path / "model.tflite").function, tiny)


@pytest.mark.parametrize("path", sorted(PTO_EXAMPLES.glob("*.pto")), ids=lambda path: path.stem)
def test_passes_keep_a_kernel_valid(path, g2f):
    checked = tilewright.PtoProgram.read(path).bind().checked
    assert_valid_after_every_pass(lower_program(checked, g2f, Options()).function, g2f)


def test_a_huge_product_is_a_little_code(g2):
    dims = dict.fromkeys("MNK", 4096)
    assert code_bytes(tilewright.compile(PTO_EXAMPLES / "gemm.pto", g2, dims=dims)) <= MOST_CODE


@pytest.mark.parametrize(("name", "height", "width"), [("flip", 1080, 1920), ("bilinear", 540, 960)])
def test_a_huge_image_is_a_little_code(g2, tmp_path, name, height, width):
    assert code_bytes(tilewright.compile(image_model(tmp_path, name, height, width), g2)) <= MOST_CODE


@pytest.mark.parametrize(
    "body",
    [
        "%c = matmul %a, %b {accum_dtype=i32}",
        "%t = transpose %b {order=[1, 0]}\n%c = add %a, %t",
    ],
)
def test_the_tiler_s_loops_are_right_with_ragged_edges(tiny, body):
    source = program("%a: tensor<i8[1211, 1003]>, %b: tensor<i8[1003, 1211]>", body + "\nreturn %c")
    assert any(op.name == "loop" for op in walk(source.bind().compilation(tiny).tile.ops))
    assert_compiles_right(source, tiny)


def test_the_tile_level_compiles_again_as_fast(g2):
    first = compile_function(import_tflite(DIGITS).function, g2)
    again = tilewright.PtoProgram(unparse(first.tile))
    cycles = [tilewright.run(each, g2, on="cycle").cycles for each in (first.program, again)]
    assert cycles[1] <= 1.03 * cycles[0]
