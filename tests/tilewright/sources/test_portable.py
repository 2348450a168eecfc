"""A `.twx` file that carries its PTO."""

import json
import shutil
import struct
import subprocess
import zlib
from dataclasses import replace

import numpy as np
import pytest

import tilewright
from tests.support import onnx_text
from tests.support.paths import PTO_EXAMPLES, ROOT
from tilewright import pto
from tilewright.fpga.driver.sources import driver_files
from tilewright.isa.binary import embedded_pto as twx_pto
from tilewright.isa.binary import twx
from tilewright.isa.errors import InputError
from tilewright.isa.spec.header import c_header
from tilewright.sources import variant_cache
from tilewright.sources.pto_program import Variant

GEMM = PTO_EXAMPLES / "gemm.pto"
DIMS = {"M": 5, "K": 9, "N": 3}


def bits(report):
    assert report.outputs
    return {name: (x.dtype, x.shape, x.tobytes()) for name, x in report.outputs.items()}


def stored(folder, program):
    path = folder / "program.twx"
    path.write_bytes(twx.dumps(program))
    return path


def packed(content, version=1):
    return struct.pack("<I", version) + zlib.compress(content)


@pytest.fixture(scope="module")
def gemm(g2):
    return tilewright.compile(GEMM, g2, dims=DIMS, embed_pto=True)


def test_another_generation_recompiles_and_says_so(cli, tmp_path):
    assert cli("compile", GEMM, "--dim", "M=5", "--embed-pto", "-o", "a.twx").status == 0
    own, other = cli("run", "a.twx", "-o", "own.npz"), cli("run", "a.twx", "--arch", "g1", "-o", "other.npz")
    assert (own.status, own.err, other.status) == (0, "", 0)
    assert "recompiling the PTO that it carries for 'g1'" in other.err
    assert cli("run", "a.twx", "--on", "pto", "-o", "pto.npz").status == 0
    own, other, interpreted = (dict(np.load(tmp_path / f"{name}.npz")) for name in ("own", "other", "pto"))
    assert own["c"].shape == (5, 64)
    np.testing.assert_equal([other, interpreted], [own, own])


def test_without_it_the_refusal_names_the_flag(cli, tmp_path, gemm, add_five):
    ending = cli("run", stored(tmp_path, replace(gemm, pto=b"")), "--arch", "g1")
    assert ending.status == 2 and "--embed-pto" in ending.err
    assert "no PTO to carry" in cli("compile", add_five, "--embed-pto", "-o", "a.twx").err


def test_the_file_round_trips_and_its_listing_assembles(cli, tmp_path, gemm, g2):
    assert twx.loads(twx.dumps(gemm), g2) == gemm
    assert cli("disasm", stored(tmp_path, gemm), "-o", "a.s").status == 0
    assert cli("asm", "a.s", "-o", "b.twx").status == 0
    assert tilewright.compile(tmp_path / "b.twx", g2).steps[0].code == gemm.steps[0].code


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_the_c_driver_reads_it(tmp_path, gemm, g2):
    for name, text in (driver_files() | {"tilewright.h": c_header(g2)}).items():
        (tmp_path / name).write_text(text)
    mock = ROOT / "tests" / "fpga" / "driver_mock.c"
    build = ["gcc", "-I.", "-DTW_DRAIN_POLLS=100", mock, "tilewright_driver.c", "-o", "mock"]
    subprocess.run(build, cwd=tmp_path, check=True)
    files = [twx.dumps(gemm), twx.dumps(replace(gemm, pto=b"")), twx.dumps(gemm)[:-1]]
    data = b"".join(struct.pack("=I", len(file)) + file for file in files)
    carrying, plain, cut = subprocess.check_output([tmp_path / "mock", "files"], input=data).splitlines()
    fine = subprocess.check_output([tmp_path / "mock", "texts"], input=b"").splitlines()[0]
    assert carrying == plain == fine != cut


def test_a_recompilation_is_cached(tmp_path, monkeypatch, gemm, g1):
    monkeypatch.setenv("TILEWRIGHT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(variant_cache, "WORTH_KEEPING_SECONDS", 0)
    first = tilewright.compile(stored(tmp_path, gemm), g1)
    monkeypatch.delattr(Variant, "compilation")
    assert tilewright.compile(stored(tmp_path, gemm), g1) == first
    assert (first.identity, first.pto) == (g1.identity, gemm.pto)


def test_a_model_keeps_its_bits_labels_and_layers(demo_model, g1, g3):
    program = tilewright.compile(demo_model, g3, embed_pto=True)
    direct, again = tilewright.run(demo_model, g1), tilewright.run(program, g1)
    assert bits(again) == bits(direct)
    assert again.layers == direct.layers
    assert tilewright.compile(demo_model, g1, embed_pto=True).pto == program.pto


def test_host_steps_and_the_spans_of_inputs_are_kept(tmp_path, g2f, tiny):
    graph = "(int64[6] ids) => (float[6,4] y) { rows = Gather(table, ids) y = Asin(rows) }"
    path = onnx_text.save(tmp_path, graph, table=np.tanh(onnx_text.normal(9, 4)))
    program = tilewright.compile(path, g2f, embed_pto=True)
    own, other = tilewright.run(program, g2f), tilewright.run(stored(tmp_path, program), tiny)
    assert bits(other) == bits(own)
    assert other.host_ops == own.host_ops and any("Asin" in op for op in own.host_ops)
    with pytest.raises(InputError, match="host"):
        tilewright.compile(program, tiny, allow_host=False)


def test_floats_go_to_the_host_of_a_machine_without_them(g1, g2f):
    program = tilewright.compile(
        GEMM.with_name("attention_unfused.pto"), g2f, dims={"S": 4, "D": 4}, embed_pto=True
    )
    own, other = tilewright.run(program, g2f), tilewright.run(program, g1)
    assert bits(other) == bits(own) and other.host_ops and not own.host_ops


def test_an_overflow_of_fp16_is_still_found(tmp_path, g2f, tiny):
    graph = "(float[2,4] x) => (float[2,4] y) { h = MatMul(x, w) y = MatMul(h, w) }"
    program = tilewright.compile(
        onnx_text.save(tmp_path, graph, w=np.full((4, 4), 300, np.float32)), g2f, embed_pto=True
    )
    with pytest.raises(InputError, match="overflows fp16"):
        tilewright.run(program, tiny, inputs=np.full((2, 4), 300, np.float32))


def test_a_python_kernel_is_carried_as_text(g1, g2):
    @pto.kernel
    def twice(a: pto.Tensor[pto.i32, 7]):
        return a + a

    program = tilewright.compile(twice, g2, embed_pto=True)
    assert bits(tilewright.run(program, g1)) == bits(tilewright.run(twice, g2))


@pytest.mark.parametrize(
    ("carried", "message"),
    [
        (b"\1", "is cut off"),
        (packed(b"{}\n", version=2), "has version 2"),
        (b"\1\0\0\0junk", "does not decompress"),
        (packed(b"{}\n")[:-2], "wrong length"),
        (packed(b"{}\n" + b" " * 5000), "larger than the limit"),
        (packed(b"{}\n\xff"), "not UTF-8"),
        (packed(b'{"narrowed": "i8"}\n'), "invalid first line"),
        (packed(b"{}\npto 1\nfunc @f("), r"is refused: .*\(its PTO\):2"),
        (packed(json.dumps({"spans": [[5, 500]]}).encode() + b"\n" + GEMM.read_bytes()), "impossible ranges"),
    ],
    ids=range(9),
)
def test_damaged_pto_is_refused(tmp_path, monkeypatch, gemm, g1, carried, message):
    monkeypatch.setattr(twx_pto, "MAX_PTO_BYTES", 4096)
    path = stored(tmp_path, replace(gemm, pto=carried))
    for load in (tilewright.compile, tilewright.check):
        with pytest.raises(InputError, match=f"program.twx: the PTO that it carries .*{message}"):
            load(path, g1)


def test_too_much_pto_is_not_written(monkeypatch, g1):
    monkeypatch.setattr(twx_pto, "MAX_PTO_BYTES", 100)
    with pytest.raises(InputError, match="drop --embed-pto"):
        tilewright.compile(GEMM, g1, dims=DIMS, embed_pto=True)
