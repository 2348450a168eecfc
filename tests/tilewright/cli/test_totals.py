"""What the reports say of the host's work, of MACs and of a program's size."""

import json

import numpy as np
import pytest

import tilewright
from tests.support.onnx_text import save
from tests.support.pto_checks import program
from tilewright.compiler.frontends.host_macs import onnx_macs, tflite_macs
from tilewright.isa.binary import twx

PRODUCT = 4 * 8 * 8
RUN_TIME = program(
    "%a: tensor<i8[4, 8]>, %b: tensor<i8[8, 8]>, %n: tensor<i32[1]>, %y: out segment<i32[4, 8]>",
    """
    %count = element %n {at=[0]}
    %x = TLOAD %a : tile<i8[4, 8]>
    %w = TLOAD %b : tile<i8[8, 8]>
    loop %i = 0 to 3 {
      loop %j = 0 to %count + %i {
        %p = TMATMUL %x, %w
        TSTORE %p, %y
      }
      if %i < %count {
        %q = TMATMUL %x, %w
        %r = TMATMUL_ACC %q, %x, %w
        TSTORE %r, %y
      } else {
        %s = TMATMUL %x, %w
        TSTORE %s, %y
      }
      if %i == 0 {
        %t = TMATMUL %x, %w
        TSTORE %t, %y
      }
    }
    """,
)


@pytest.mark.parametrize("on", ["pto", "golden", "cycle"])
@pytest.mark.parametrize("count, products", [(0, 3 + 3 + 1), (2, 9 + 5 + 1)])
def test_products_count_as_often_as_they_ran(g1, tmp_path, on, count, products):
    inputs = [np.ones((4, 8), np.int8), np.ones((8, 8), np.int8), np.array([count], np.int32)]
    stored = tmp_path / "stored.twx"
    stored.write_bytes(twx.dumps(tilewright.compile(RUN_TIME, g1)))
    report = tilewright.run(RUN_TIME if on == "pto" else stored, g1, on=on, inputs=inputs)
    assert report.macs == products * PRODUCT


@pytest.fixture
def half_on_host(tmp_path):
    graph = """(float[2, 8] x) => (float[2, 2, 2] y) {
        h = MatMul(x, w)
        y = Einsum<equation="ij,jk,jl->ikl">(h, v, v)
    }"""
    return save(tmp_path, graph, w=np.ones((8, 4), np.float32), v=np.ones((4, 2), np.float32))


def test_totals_give_the_share_of_the_host(cli, half_on_host):
    found = json.loads(cli("run", half_on_host, "--arch", "g2f", "--json").out)
    assert (found["macs"], found["host_macs"], found["host_share"]) == (128, 64, 0.5)
    assert "layers and 64 of 128 MACs (50.0%)" in cli("run", half_on_host, "--arch", "g2f").out


def test_verify_does_not_credit_rtl_that_ran_nothing(cli, tmp_path):
    model = save(tmp_path, "(float[2, 3, 3] x) => (float[2] y) { y = Det(x) }")
    ending = cli("verify", model, "--arch", "g2f")
    assert ending.status == 0 and "no instruction ran on the RTL" in ending.out
    assert "RTL = golden" not in ending.out


def test_compile_gives_the_sizes_and_host_steps_of_what_it_wrote(cli, half_on_host, g2f, tmp_path):
    ending = cli("compile", half_on_host, "--arch", "g2f", "-o", "m.twx", "--json")
    found, kernel = json.loads(ending.out), twx.loads((tmp_path / "m.twx").read_bytes(), g2f).steps[0]
    sizes = [found[f"{part}_bytes"] for part in ("code", "constant", "workspace")]
    assert sizes == [len(kernel.code), len(kernel.constants), kernel.scratch_bytes]
    assert found["host_ops"] == ["Einsum (y)"]
    assert f"code {sizes[0]:,} bytes" in ending.err and "Einsum (y)" in ending.err


@pytest.mark.parametrize(
    "count, name, inputs, result, expected",
    [
        (tflite_macs, "CONV_2D", [(1, 8, 8, 3), (5, 3, 3, 3)], (1, 6, 6, 5), 36 * 5 * 27),
        (tflite_macs, "DEPTHWISE_CONV_2D", [(1, 8, 8, 3), (1, 3, 3, 6)], (1, 6, 6, 6), 36 * 6 * 9),
        (tflite_macs, "TRANSPOSE_CONV", [(4,), (5, 2, 2, 3), (1, 4, 4, 3)], (1, 8, 8, 5), 16 * 60),
        (tflite_macs, "BATCH_MATMUL", [(2, 3, 4), (2, 4, 5)], (2, 3, 5), 120),
        (tflite_macs, "RNN", [(2, 3), (4, 3), (4, 4), (4,), None], (2, 4), 2 * 28),
        (tflite_macs, "ADD", [(2, 3), (2, 3)], (2, 3), 0),
        (onnx_macs, "ConvTranspose", [(1, 4, 3, 3), (4, 1, 2, 2)], (1, 4, 4, 4), 36 * 4),
        (onnx_macs, "Gemm", [(4, 2), (4, 3)], (2, 3), 24),
        (onnx_macs, "LSTM", [(5, 2, 3), (2, 16, 3), (2, 16, 4), None], (5, 2, 2, 4), 10 * 2 * 16 * 7),
    ],
)
def test_the_macs_of_a_host_operator(count, name, inputs, result, expected):
    assert count(name, inputs, result) == expected
