"""Random networks, on the golden model."""

from collections import Counter

import numpy as np
import pytest

import tilewright
from tilewright.compiler.frontends.tflite.lowerings import LOWERINGS
from tilewright.compiler.frontends.tflite.reader import read_model
from tilewright.machines.sampling import random_machine
from tilewright.verification.fuzz.networks import case as networks
from tilewright.verification.fuzz.networks.case import make_case
from tilewright.verification.fuzz.networks.recipe import random_recipe


def operators(recipe):
    return read_model(recipe.content()).operators


def first_with(machine, name):
    cases = (make_case(machine, seed, 5) for seed in range(99))
    return next(
        c for c in cases if c.recipe.suffix == ".tflite" and name in [op.name for op in operators(c.recipe)]
    )


def test_a_case_depends_only_on_its_seed(tiny):
    assert make_case(tiny, 3).files() == make_case(tiny, 3).files() != make_case(tiny, 4).files()


def test_networks_branch_and_join_and_have_most_operators():
    models = [operators(random_recipe(seed, "i8", 6)) for seed in range(80)]
    assert len({op.name for model in models for op in model} & set(LOWERINGS)) >= 36
    shapes = Counter()
    for model in models:
        made = {index for op in model for index in op.outputs}
        reads = [made.intersection(op.inputs) for op in model]
        shapes["join"] += max(map(len, reads)) > 1
        shapes["fork"] += sum(map(len, reads)) > len(set().union(*reads))
    assert min(shapes.values()) > 30


@pytest.mark.parametrize("dtype", ["f32", "i8"])
def test_onnx_graphs(tiny, dtype):
    for seed in range(2):
        recipe = random_recipe(seed, dtype, 4, suffix=".onnx")
        assert networks.NetworkCase(tiny, make_case(tiny, 0).conditions, (), recipe).check(None) is None


@pytest.mark.full
@pytest.mark.parametrize("first", range(0, 400, 20))
def test_on_random_machines(first, tmp_path):
    machine, _ = random_machine(first, tmp_path)
    for seed in range(first, first + 20):
        assert make_case(machine, seed).check(None) is None, seed


def test_a_wrong_lowering_shrinks_to_its_layer_and_is_kept_with_its_pto(g1, monkeypatch, tmp_path):
    case = first_with(g1, "MINIMUM")
    monkeypatch.setitem(LOWERINGS, "MINIMUM", LOWERINGS["MAXIMUM"])
    assert case.check(None).reference == "LiteRT"
    while smaller := next((each for each in case.smaller() if each.check(None)), None):
        case = smaller
    assert [op.name for op in operators(case.recipe)] == ["MINIMUM"] and np.prod(case.recipe.shape) <= 4
    for name, content in case.files().items():
        (tmp_path / name).write_bytes(content)
    model, pto = (
        tilewright.run(tmp_path / name, g1, inputs=tmp_path / "inputs.npz").outputs.values()
        for name in ("model.tflite", "model.pto")
    )
    assert all(map(np.array_equal, model, pto))


def test_without_the_oracle_it_says_so_and_uses_the_interpreter(g1, monkeypatch, caplog):
    def no_oracle(*given, **options):
        pytest.fail("LiteRT was run")

    case = first_with(g1, "CONV_2D")
    monkeypatch.setattr(networks, "find_spec", lambda module: None)
    monkeypatch.setattr(networks, "_has_oracle", networks._has_oracle.__wrapped__)
    monkeypatch.setattr("tilewright.verification.compare.litert_oracle.run_reference", no_oracle)
    assert case.check(None) is None
    assert "held against the PTO interpreter" in caplog.text
