"""The verdict that `stats` gives without compiling is the compiler's."""

import pytest

import tilewright
from tests.support import onnx_text
from tests.support.operator_cases import OPERATOR_CASES
from tests.support.paths import DIGITS, PTO_EXAMPLES
from tilewright.analysis.model_stats.verdicts import judge
from tilewright.isa.binary.program import HostStep
from tilewright.isa.spec.loader import DEFAULT_SPEC
from tilewright.sources.model import Model
from tilewright.verification.fuzz.networks.builder import ModelBuilder
from tilewright.verification.fuzz.networks.case import make_case


def agreed_verdict(path, machine):
    verdict = judge(path, machine, {}, None)
    try:
        program = tilewright.compile(path, machine)
    except tilewright.InputError as error:
        assert verdict.reason == str(error)
        return verdict
    hosted = {step.layer for step in program.steps if isinstance(step, HostStep)}
    assert verdict.ok and [(x.name, x.op, x.macs, x.on_host) for x in verdict.layers] == [
        (x.name, x.op, x.macs, index in hosted) for index, x in enumerate(program.layers)
    ]
    return verdict


def check_random_network(folder, machine, seed):
    files = make_case(machine, seed, None).files()
    name = next(name for name in files if name.endswith((".tflite", ".onnx")))
    (folder / name).write_bytes(files[name])
    agreed_verdict(folder / name, machine)


def test_an_ordinary_model_is_not_compiled(g3, monkeypatch):
    monkeypatch.delattr(Model, "compiled")
    assert judge(DIGITS, g3, {}, None).macs == 42_752


@pytest.mark.parametrize("seed", range(3))
def test_random_networks(tmp_path, tiny, seed):
    check_random_network(tmp_path, tiny, seed)


@pytest.mark.parametrize("name", ["gemm_tiles.pto", "attention_unfused.pto"])
def test_pto_programs(g1, name):
    assert agreed_verdict(PTO_EXAMPLES / name, g1).macs > 0


def test_host_work_that_no_output_needs_is_dropped(tmp_path, g1):
    model, path = ModelBuilder(), tmp_path / "m.tflite"
    x = model.input((1, 8))
    model.operator("DEQUANTIZE", [x], model.tensor((1, 8), "f32"))
    path.write_bytes(model.build(x.dense(4)))
    assert agreed_verdict(path, g1).host_ops == []


def test_a_window_that_only_the_back_end_refuses(tmp_path, tiny, g2f):
    graph = "(float[1, 1, 20001] x) => (float[1, 1, 2] y) { y = MaxPool<kernel_shape=[20000]>(x) }"
    path = onnx_text.save(tmp_path, graph)
    assert "fit the scratchpad" in agreed_verdict(path, tiny).reason
    assert agreed_verdict(path, g2f).ok


def test_an_instruction_that_another_specification_lacks(tmp_path):
    spec = tmp_path / "spec.yaml"
    spec.write_text(DEFAULT_SPEC.read_text().replace("implements: [tw.pool_max]", "implements: []"))
    assert "pool_max" in agreed_verdict(DIGITS, tilewright.load_machine("g1", spec=spec)).reason


@pytest.mark.full
def test_every_operator_and_many_networks_on_the_smallest_machine(tmp_path, tiny):
    for build in OPERATOR_CASES.values():
        (tmp_path / "m.tflite").write_bytes(build())
        assert agreed_verdict(tmp_path / "m.tflite", tiny).ok
    for seed in range(3, 60):
        check_random_network(tmp_path, tiny, seed)


@pytest.mark.full
@pytest.mark.parametrize("generation", ["g1", "g2", "g2f", "g3"])
def test_the_mlperf_tiny_models(models, generation):
    paths = sorted(models.glob("*.tflite"))
    assert paths
    for path in paths:
        agreed_verdict(path, tilewright.load_machine(generation))
