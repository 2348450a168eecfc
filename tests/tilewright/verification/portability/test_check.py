"""`tilewright check`."""

import json
from dataclasses import replace

import pytest

import tilewright
from tests.support import onnx_text
from tests.support.paths import PTO_EXAMPLES
from tilewright.isa.binary import twx
from tilewright.isa.spec.loader import DEFAULT_SPEC
from tilewright.verification.portability import run as checking

ADD = PTO_EXAMPLES / "add.pto"
FLOAT_GRAPH = "(float[2,4] x) => (float[2,4] y) { h = MatMul(x, w) y = Asin(h) }"


def checked(cli, *arguments):
    ending = cli("check", *arguments, "--json")
    return ending.status, json.loads(ending.out)


def results(found):
    return {name: each["result"] for name, each in found["generations"].items()}


def test_every_generation_is_checked_without_a_simulator(cli, g1):
    status, found = checked(cli, ADD)
    assert (status, results(found)) == (
        0,
        dict.fromkeys(["g0", "g1", "g2", "g2f", "g3", "g4", "g4f"], "match"),
    )
    assert (found["cycles_from"], found["reference"], found["same_bits"]) == (
        "cycle model",
        "PTO interpreter",
        True,
    )
    first = found["generations"]["g1"]
    assert (first["ok"], first["host_ops"], first["reason"]) == (True, [], None)
    assert first["cycles"] == tilewright.run(ADD, g1, on="cycle").cycles


def test_a_model_is_compared_at_every_layer(demo_model, g2):
    (found,) = tilewright.check(demo_model, g2).generations.values()
    assert found.ok and found.tensors_compared > 2 and 0 < found.utilization < 1


def test_a_float_model_maps_on_some_generations(cli, tmp_path):
    path = onnx_text.save(tmp_path, FLOAT_GRAPH, w=onnx_text.normal(4, 4) / 50)
    status, found = checked(cli, path, "--arch", "g1,g2f")
    g1, g2f = found["generations"].values()
    assert (status, g1["ok"], g1["cycles"], g2f["ok"]) == (0, False, None, True)
    assert "has no floats" in g1["reason"] and "Asin" in g2f["host_ops"][0]
    table = cli("check", path, "--arch", "g1,g2f", "--no-host")
    assert table.status == 1
    assert all(
        text in table.out for text in ("cycles (cycle model)", "no floats", "--no-host", "No generation")
    )


def test_machines_are_lists_repeats_and_files(cli, tmp_path):
    (tmp_path / "a,b.yaml").write_text("extends: g1\nname: wide\narray.cols: 16\n")
    _, found = checked(
        cli, ADD, "--arch", "G2, g1,", "--arch", "a,b.yaml", "--arch", "g1", "--set", "cores=2"
    )
    assert list(found["generations"]) == ["g2+cores=2", "g1+cores=2", "wide+cores=2"]


def test_a_wrong_lane_fails_validation(cli, tmp_path):
    (tmp_path / "wrong.yaml").write_text(
        DEFAULT_SPEC.read_text().replace("lane: a + b, doc: Sum", "lane: a ^ b, doc: Sum")
    )
    status, found = checked(cli, ADD, "--spec", "wrong.yaml", "--arch", "g1,g2")
    assert (status, results(found)) == (1, {"g1": "mismatch", "g2": "mismatch"})
    assert "differs from PTO interpreter" in found["generations"]["g1"]["reason"]
    assert "[0, 0] of %c" in found["generations"]["g1"]["reason"]


def test_a_binary_is_held_against_the_pto_that_it_carries(cli, tmp_path, g1):
    (tmp_path / "sub.pto").write_text(ADD.read_text().replace("= add", "= sub"))
    wrong = tilewright.compile(tmp_path / "sub.pto", g1)
    carried = tilewright.compile(ADD, g1, embed_pto=True).pto
    (tmp_path / "a.twx").write_bytes(twx.dumps(replace(wrong, pto=carried)))
    status, found = checked(cli, "a.twx", "--arch", "g1,g2")
    assert (status, results(found)) == (1, {"g1": "mismatch", "g2": "match"})


def test_machine_code_is_only_run(cli, tmp_path, add_five):
    assert cli("asm", add_five, "-o", "a.twx").status == 0
    status, found = checked(cli, "a.twx", "--arch", "g1,g2")
    assert (status, found["reference"], results(found)) == (0, None, {"g1": "unmapped", "g2": "ran"})
    assert "no PTO to validate against" in cli("check", add_five, "--arch", "g1").out


def test_a_failing_tool_does_not_stop_the_other_generations(monkeypatch, add_five, g1, g2):
    real = checking.run_cycle_model
    monkeypatch.setattr(checking, "run_cycle_model", lambda m, job: 1 / 0 if m is g1 else real(m, job))
    report = tilewright.check(add_five, [g1, g2])
    assert (report.ok, results(report.to_json())) == (False, {"g1": "error", "g2": "ran"})


def test_a_fault_or_a_race_is_a_failure_of_that_generation(cli, tmp_path, add_five):
    (tmp_path / "far.s").write_text(add_five.read_text().replace("=100", "=200000"))
    status, found = checked(cli, "far.s", "--arch", "g1,g2")
    assert (status, results(found)) == (1, {"g1": "fault", "g2": "ran"})
    assert "sram_range" in found["generations"]["g1"]["reason"]
    (tmp_path / "racy.s").write_text(add_five.read_text().replace(" wait=load", ""))
    status, found = checked(cli, "racy.s", "--arch", "g1")
    assert (status, results(found)) == (1, {"g1": "fault"})


@pytest.mark.parametrize(
    "arguments",
    [
        ["junk.tflite"],
        ["junk.pto"],
        ["junk.s"],
        ["junk.twx"],
        ["missing.onnx"],
        [ADD, "--arch", "g1,g9"],
        [ADD, "--arch", ","],
        [ADD, "--dim", "Q=1"],
        [ADD, "--sim", "spice"],
        [ADD, "--input", "junk.s"],
    ],
    ids=range(10),
)
def test_bad_input_gives_no_table(cli, tmp_path, arguments):
    for suffix in ("tflite", "pto", "s", "twx"):
        (tmp_path / f"junk.{suffix}").write_text("junk\n")
    ending = cli("check", *arguments, "--arch", "g1")
    assert (ending.status, ending.out) == (2, "") and "error: " in ending.err
